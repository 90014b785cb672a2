from dataclasses import asdict

from crackgauge.office.image_results import CrackResult, ImageResult


def test_image_result_has_the_released_json_keys():
    expected_keys = ["image", "mm_per_px", "scale_source", "spots", "cracks", "warnings", "error"]
    assert list(asdict(ImageResult("a.jpg"))) == expected_keys


def test_crack_result_has_the_released_json_keys_and_allows_key_access():
    sizes_px = {"length_px": 90.0, "width_mean_px": 4.0, "width_max_px": 6.0, "width_uncertainty_px": 0.2}
    result = CrackResult(
        type="block", confidence=0.9, bbox=[0, 0, 9, 9], below_resolution=False, interior="open", **sizes_px
    )
    assert list(asdict(result)) == [
        *("type", "severity", "confidence", "bbox", "length_px", "width_mean_px", "width_max_px"),
        *("width_uncertainty_px", "length_mm", "width_mean_mm", "width_max_mm", "width_uncertainty_mm"),
        *("below_resolution", "interior", "damaged_area_m2", "area_m2", "fragment_mm", "severity_range"),
    ]
    assert result["width_mean_px"] == result.width_mean_px == 4.0
