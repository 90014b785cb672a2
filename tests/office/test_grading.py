import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackgauge.office.grading import STANDARDS_DIRECTORY, Grade, list_builtin_standards, load_standard
from crackgauge_core.errors import SetupError

DEFAULT_TEXT = (STANDARDS_DIRECTORY / "default.yaml").read_text()

sizes = st.none() | st.floats(0, 2000)


@pytest.mark.parametrize(
    ("standard_name", "expected"),
    [
        (None, {0.2: "light", 5: "light", 5.001: "heavy"}),
        ("jtg-5210", {3: "light", 3.001: "heavy"}),
        ("ASTM-D6433", {9.999: "low", 10: "medium", 74.9: "medium", 75: "high"}),
        ("ltpp", {6: "low", 6.001: "moderate", 19: "moderate", 19.001: "high"}),
    ],
)
@pytest.mark.parametrize("crack_type", ["transverse", "longitudinal"])
def test_linear_cracks_are_graded_by_width(standard_name, expected, crack_type):
    standard = load_standard(standard_name)
    assert {width: standard.grade_crack(crack_type, width, 1000).severity for width in expected} == expected


@pytest.mark.parametrize(
    ("crack_type", "expected"),
    [
        ("block", {600: "heavy", 1000: "heavy", 1001: "light"}),
        ("alligator", {199: "heavy", 200: "medium", 299: "medium", 300: "light"}),
    ],
)
def test_networks_are_graded_by_fragment_size_and_outline_area(crack_type, expected):
    for fragment, severity in expected.items():
        assert load_standard().grade_crack(crack_type, 30, 9000, 2.5, fragment) == Grade(severity, 2.5)


def test_damaged_area_of_a_linear_crack_is_length_times_band():
    assert load_standard().grade_crack("transverse", 2, 3500).damaged_area_m2 == pytest.approx(0.7)


@pytest.mark.parametrize("crack_type", ["transverse", "longitudinal", "block", "alligator"])
def test_unscaled_crack_is_ungraded(crack_type):
    assert load_standard().grade_crack(crack_type, None, None) == Grade(None, None)


@pytest.mark.parametrize(
    ("standard_name", "crack_type", "expected"),
    [
        ("jtg-5210", "block", {2: "light", 2.1: "heavy"}),
        ("jtg-5210", "alligator", {1.9: "light", 2: "medium", 5: "medium", 5.1: "heavy"}),
        ("astm-d6433", "block", {9: "low", 10: "medium", 75: "high"}),
        ("astm-d6433", "alligator", {1: "medium", 10: "high"}),
        ("ltpp", "block", {6: "low", 19: "moderate", 20: "high"}),
        ("ltpp", "alligator", {6: "moderate", 7: "high"}),
    ],
)
def test_width_standards_grade_networks_and_declare_their_scope(standard_name, crack_type, expected):
    standard = load_standard(standard_name)
    assert "secondary sources" in standard.source
    assert {width: standard.grade_crack(crack_type, width, 9000, 2.5, 150).severity for width in expected} == expected


@pytest.mark.parametrize(
    ("width_mm", "expected_severity", "expected_range"),
    [(4.4, "light", None), (4.8, None, "light to heavy"), (5.2, "heavy", "light to heavy"), (5.6, "heavy", None)],
)
def test_severity_is_set_only_if_the_uncertainty_excludes_a_higher_one(width_mm, expected_severity, expected_range):
    grade = load_standard().grade_crack("transverse", width_mm, 1000, width_uncertainty_mm=0.5)
    assert (grade.severity, grade.severity_range) == (expected_severity, expected_range)


@given(st.sampled_from(list_builtin_standards()), st.lists(st.tuples(st.integers(0, 3), sizes, sizes, sizes)))
def test_severity_probabilities_sum_to_one(standard_name, cracks):
    types, *size_columns = np.array(cracks, float).reshape(-1, 4).T
    probabilities = load_standard(standard_name).compute_probabilities(types.astype(int), *size_columns)
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=0), 1)


def test_standard_with_byte_order_mark_and_crlf_is_loaded(tmp_path):
    edited_text = DEFAULT_TEXT.replace("up_to_mm: 5,", "up_to_mm: 2,").replace("band_m: 0.2", "band_m: 0.5")
    (tmp_path / "custom.yaml").write_text(edited_text, encoding="utf-8-sig", newline="\r\n")
    assert load_standard(tmp_path / "custom.yaml").grade_crack("transverse", 3, 2000) == Grade("heavy", 1.0)


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("under_mm: 300", "under_mm: 100", "alligator_by_fragment: each threshold"),
        ("up_to_mm: 5, ", "", "linear_by_width: each threshold"),
        ("{severity: heavy}", "{up_to_mm: 50, severity: heavy}", "last threshold"),
        ("{severity: heavy}", "{severity: hevy}", "hevy is not one of"),
        ("up_to_mm: 5,", "up_to_mm: 5, under_mm: 6,", "not both"),
        ("up_to_mm: 5,", "up_to_mm: 2,5,", "linear_by_width.0.5"),
        ("up_to_mm: 5,", "up_to_mm: -5,", "greater than 0"),
        ("band_m: 0.2", "band_m: 0.2\nblock_by_width: [{severity: light}]", "block_by_fragment, not both"),
        ("band_m: 0.2", "band_m: 200", "band_m"),
        ("band_m", "band_mm", "band_mm: unknown key"),
        ("[light, medium,", "[light, light, medium,", "duplicate"),
    ],
)
def test_invalid_standard_is_rejected(tmp_path, old_text, new_text, expected_message):
    (tmp_path / "custom.yaml").write_text(DEFAULT_TEXT.replace(old_text, new_text))
    with pytest.raises(SetupError, match=expected_message):
        load_standard(tmp_path / "custom.yaml")


def test_unknown_name_error_lists_builtin_standards():
    with pytest.raises(SetupError, match="astm-d6433, default, jtg-5210, ltpp"):
        load_standard("astm")
