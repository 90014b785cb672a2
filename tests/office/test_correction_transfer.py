import hashlib
import shutil

import pytest

from edge.store.corrections import Correction, save_correction
from edge.store.reader import Store


@pytest.fixture
def save_verdict(office_cli):
    def save_for_current_edition(row_id, verdict, root=office_cli.store, **correction_fields):
        save_correction(
            root, Correction("s1", Store(root).surveys()[0].results.name, row_id, verdict, **correction_fields)
        )

    return save_for_current_edition


def export_reviews(office_cli):
    return [
        (row["review"], row["reject_reason"], row["type"]) for row in office_cli.export_rows("cracks", "--uncounted")
    ]


def test_corrections_apply_to_every_table_without_modifying_parts(office_cli, save_verdict):
    office_cli.write_standard_survey()
    original_contents = {path: path.read_bytes() for path in office_cli.store.glob("surveys/*/*")}
    save_verdict(1, "accepted")
    save_verdict(3, "rejected", reason="sealed")
    save_verdict(4, "accepted", type="transverse")
    assert [(row["crack_id"], row["review"], row["type"], row["detected_type"]) for row in office_cli.export_csv()] == [
        ("s1-1", "accepted", "transverse", "transverse"),
        ("s1-2", "unreviewed", "transverse", "transverse"),
        ("s1-4", "accepted", "transverse", "alligator"),
        ("s1-5", "unreviewed", "transverse", "transverse"),
    ]
    assert export_reviews(office_cli)[2] == ("rejected", "sealed", "longitudinal")
    section = office_cli.export_rows("sections")[1]
    assert (section["crack_m"], section["rejected"], section["damaged_area_m2"], section["condition"]) == (
        12,
        1,
        2.4,
        "good",
    )
    assert [row["seal_m"] for row in office_cli.export_rows("sealing")] == [12, 2]
    assert {path: path.read_bytes() for path in office_cli.store.glob("surveys/*/*")} == original_contents


def test_merged_stores_apply_the_latest_correction(office_cli, save_verdict):
    office_cli.write_standard_survey()
    other_store = shutil.copytree(office_cli.store, office_cli.directory / "other")
    save_verdict(1, "rejected", reason="joint", time_ns=9)
    save_verdict(2, "accepted", type="block", time_ns=9)
    save_verdict(1, "accepted", other_store, time_ns=8)
    save_verdict(2, "cleared", other_store, time_ns=10)
    shutil.copytree(other_store, office_cli.store, dirs_exist_ok=True)
    assert export_reviews(office_cli)[:2] == [("rejected", "joint", "transverse"), ("unreviewed", None, "transverse")]


def test_corrections_transfer_to_a_reprocessed_edition(office_cli, save_verdict):
    make_crack = office_cli.make_crack
    office_cli.write_survey(
        "s1", [make_crack(10, 5.0, 8.0, "longitudinal", 0.8), make_crack(50), make_crack(70, length_m=0.2)]
    )
    save_verdict(1, "rejected", reason="joint")
    save_verdict(2, "accepted", type="block")
    save_verdict(3, "rejected", reason="shadow")
    reprocessed_cracks = [
        make_crack(50.01),  # The same crack with another id.
        make_crack(10, 5.0, 3.0, "longitudinal", 0.82),  # The joint, split in two and rescaled.
        make_crack(14, 5.0, 4.0, "longitudinal", 0.82),
        make_crack(10, 5.0, 8.0, "longitudinal", 0.5),  # A parallel crack.
        make_crack(12, length_m=2.0),  # A crossing crack.
        make_crack(70, length_m=2.0),  # Ten times the length of the rejected crack.
    ]
    office_cli.write_survey("s1", reprocessed_cracks, source="reprocess")
    assert [row[0] for row in export_reviews(office_cli)] == ["accepted", "rejected", "rejected", *["unreviewed"] * 3]
    assert export_reviews(office_cli)[0][2] == "block"
    save_verdict(2, "cleared")
    assert [row[0] for row in export_reviews(office_cli)[1:3]] == ["unreviewed", "rejected"]


def test_corrupt_correction_is_skipped_and_newer_version_is_rejected(office_cli, save_verdict):
    office_cli.write_standard_survey()
    save_verdict(1, "rejected", reason="other")
    (path,) = office_cli.store.glob("corrections/s1/*.json")
    path.write_bytes(path.read_bytes().replace(b'"crack": 1', b'"crack": 2'))
    assert len(office_cli.export_rows()) == 5
    newer_content = b'{"version": 3}'
    path.with_name(f"1-{hashlib.md5(newer_content).hexdigest()}.json").write_bytes(newer_content)
    result = office_cli.run_command("export", "--out", office_cli.directory / "a.csv")
    assert result.exit_code == 2
    assert "version 3" in result.stderr
