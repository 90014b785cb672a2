import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge_core.errors import InputError
from crackgauge_core.fileio.csv_reader import read_csv_rows


def read_widths(path):
    return [row.get_number("width_mm") for row in read_csv_rows(path, ["image", "width_mm"])]


@given(
    widths=st.lists(st.integers(1, 9999).map(lambda hundredths: hundredths / 100), min_size=1, max_size=5),
    separators=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ",")]),
    preamble=st.sampled_from(["", "\ufeff", "Readings\n\n", "sep=;\n"]),
    line_ending=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_csv_dialects_give_same_values(tmp_path_factory, widths, separators, preamble, line_ending):
    delimiter, decimal_separator = separators
    rows = [f"a.jpg{delimiter} {str(width).replace('.', decimal_separator)}" for width in widths]
    text = preamble + "\n".join([f"Image{delimiter}Width mm", *rows, delimiter, ""])
    path = tmp_path_factory.getbasetemp() / "widths.csv"
    path.write_bytes(text.replace("\n", line_ending).encode())
    assert read_widths(path) == widths


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"image,width\na,1", "no header"),
        (b"image,width_mm,width_mm\na,1,2", "width_mm twice"),
        (b"image,width_mm\na,1,5", "line 2 has more cells"),
        (b'image,width_mm\na,"1,250"', "decimals or thousands"),
        (b"Title\nimage,width_mm\na,nan", "line 3: width_mm is 'nan'"),
        ("image,width_mm\na,1".encode("utf-16"), "UTF-8"),
    ],
)
def test_invalid_csv_error_names_reason(tmp_path, content, expected_message):
    (tmp_path / "widths.csv").write_bytes(content)
    with pytest.raises(InputError, match=expected_message):
        read_widths(tmp_path / "widths.csv")
