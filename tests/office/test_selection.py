def get_column(rows, name):
    return [row[name] for row in rows]


def test_filters_select_the_expected_cracks(office_cli):
    office_cli.write_standard_survey()
    office_cli.write_survey("s2", [office_cli.make_crack(5)], day=9, route="B2")
    for args, expected_ids in {
        "--survey s2": ["s2-1"],
        "--since 2026-05-09": ["s2-1"],
        "--until 2026-05-01 --type alligator --type longitudinal": ["s1-3", "s1-4"],
        "--route B2": ["s2-1"],
        "--route A1 --min-width-mm 4 --max-width-mm 6": ["s1-2", "s1-4"],
    }.items():
        assert get_column(office_cli.export_rows("cracks", *args.split()), "crack_id") == expected_ids


def test_type_filter_changes_totals_but_not_condition(office_cli):
    office_cli.write_standard_survey()
    row = office_cli.export_rows("sections", "--type", "transverse")[1]
    assert (row["crack_m"], row["condition"]) == (0, "poor")
