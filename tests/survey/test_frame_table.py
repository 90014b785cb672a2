import numpy as np
import pytest

from crackgauge_core.errors import InputError
from edge.survey.frame_table import read_frame_table

CANONICAL_CSV = """\
file,time_utc,distance_m
frames/a.jpg,2026-06-30T23:59:59.5Z,0.0
frames/b.jpg,2026-06-30T23:59:59.9Z,0.4
frames/c.jpg,2026-07-01T00:00:00.3Z,0.8
frames/d.jpg,2026-07-01T00:00:00.7Z,1.2
"""
HEADER, *ROWS = CANONICAL_CSV.splitlines()

EQUIVALENT_CSVS = {
    "Windows": "\ufeff" + CANONICAL_CSV.replace("\n", "\r\n").replace("frames/", "frames\\"),
    "semicolons": CANONICAL_CSV.replace(",", ";").replace(";0.", ";0,").replace(";1.", ";1,"),
    "no time zone": CANONICAL_CSV.replace("T", " ").replace("Z", ""),
    "positive UTC offset": CANONICAL_CSV.replace("2026-06-30T23:59:59.5Z", "2026-07-01T01:59:59.500+02:00"),
    "negative UTC offset": CANONICAL_CSV.replace("2026-06-30T23:59:59.5Z", "2026-06-30T20:29:59.500-03:30"),
    "reversed rows": "\n".join([HEADER, *reversed(ROWS)]),
    "forward clock jump": CANONICAL_CSV.replace("2026-06-30T23:59:59", "1970-01-01T00:00:40"),
    "backward clock jump": CANONICAL_CSV.replace("2026-06-30", "2036-06-30"),
}


def parse_csv(directory, csv_text):
    path = directory / "frames.csv"
    path.write_bytes(csv_text.encode())
    table = read_frame_table(path)
    return table.image_names, table.timestamps_ns.tolist(), table.distances_m.tolist()


@pytest.mark.parametrize("csv_text", EQUIVALENT_CSVS.values(), ids=EQUIVALENT_CSVS)
def test_equivalent_formats_give_same_table(tmp_path, csv_text):
    image_names, timestamps_ns, distances_m = parse_csv(tmp_path, csv_text)
    assert (image_names, timestamps_ns, distances_m) == parse_csv(tmp_path, CANONICAL_CSV)
    assert np.diff(timestamps_ns).tolist() == [400_000_000] * 3


@pytest.mark.parametrize(
    ("csv_text", "expected_message"),
    [
        (CANONICAL_CSV.replace("2026-06-30T23:59:59.5Z", "30/06/2026 23:59"), "line 2: time_utc"),
        (CANONICAL_CSV.replace("2026-06-30T23:59:59.5Z", "59:59.5"), "keep that column as text"),
        (CANONICAL_CSV.replace(".5Z", "Z").replace(".9Z", "Z").replace(".3Z", "Z").replace(".7Z", "Z"), "fractions"),
        (CANONICAL_CSV.replace(",0.8", ","), "line 4: distance_m"),
        (CANONICAL_CSV.replace("distance_m", "distance_ft"), "in metres"),
        (CANONICAL_CSV.replace(",0.4", ",400").replace(",0.8", ",0.0"), "distance_m decreases by 400.0 m"),
        (HEADER, "no frames"),
    ],
)
def test_invalid_table_is_rejected_with_reason(tmp_path, csv_text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_csv(tmp_path, csv_text)
