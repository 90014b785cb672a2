from edge.store.parts import Part, compute_file_md5, list_parts
from tests.store.multipart_survey import write_multipart_survey


def test_closed_parts_are_single_files_named_by_checksum(tmp_path):
    write_multipart_survey(tmp_path)
    assert sorted(path for path in tmp_path.rglob("*") if path.is_file()) == sorted(
        part.path for part in list_parts(tmp_path)
    )
    for part in list_parts(tmp_path):
        assert compute_file_md5(part.path) == part.md5
        assert Part.parse_name(tmp_path, part.name) == part
    assert Part.parse_name(tmp_path, list_parts(tmp_path)[0].name.replace("/s/", "/../")) is None
