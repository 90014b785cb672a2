from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from crackgauge_core.imaging.file_names import generate_output_names


@given(st.lists(st.from_regex(r"([ab]/){1,2}(x|X|a_x_jpg|a_x_jpg_2)\.(jpg|png)", fullmatch=True), unique=True))
def test_output_names_never_collide(paths):
    names = generate_output_names([Path(path) for path in paths])
    assert len({name.casefold() for name in names}) == len(paths)


def test_unique_stem_is_unchanged():
    assert generate_output_names([Path("a/x.jpg"), Path("b/x.jpg"), Path("b/y.jpg")]) == ["a_x_jpg", "b_x_jpg", "y"]
