import cv2
import numpy as np
import pytest

import crackgauge
from crackgauge_core.imaging.image_io import write_image
from tests.support.simulated_calibration import compute_profile_error_px

WIDTHS_PX = range(3, 9)
# At 0.5 mm/px, each crack is one pixel wider in its image than its gauge measurement.
VALID_ROWS = [f"images\\{width_px}.png;{(width_px - 1) / 2}" for width_px in WIDTHS_PX]


@pytest.fixture
def run_width_step(cli, tmp_path):
    """Write six crack images with masks. Return a function that runs `calibrate width` on CSV rows."""
    for width_px in WIDTHS_PX:
        mask = np.zeros((64, 64), np.uint8)
        mask[:, 30 : 30 + width_px] = 255
        image = cv2.GaussianBlur(np.where(mask, 20, 140).astype(np.uint8), (0, 0), 0.6)
        write_image(tmp_path / f"images/{width_px}.png", image)
        write_image(tmp_path / f"masks/{width_px}.png", mask)

    def run_command(rows):
        (tmp_path / "widths.csv").write_text("\n".join(["Image;Width mm", *rows]))
        options = ("--use-masks", tmp_path / "masks", "--mm-per-px", 0.5, "--rig", tmp_path / "rig.yaml")
        return cli("calibrate", "width", tmp_path / "widths.csv", *options)

    return run_command


def test_gauge_calibration_corrects_measured_width(run_width_step, tmp_path):
    assert "cross-validated" in run_width_step(VALID_ROWS).stdout
    (result,) = crackgauge.measure(tmp_path / "images/6.png", rig=tmp_path / "rig.yaml", use_masks=tmp_path / "masks")
    assert result.cracks[0].width_mean_px == pytest.approx(5, abs=0.15)


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        (VALID_ROWS[:3], "too few"),
        ([*VALID_ROWS, "missing.png;1"], "line 8"),
        ([*VALID_ROWS, "images/3.png;-1"], "greater than 0"),
        ([f"images/{width_px}.png;{5 * width_px}" for width_px in WIDTHS_PX], "inconsistent with the images"),
    ],
)
def test_invalid_gauge_table_is_rejected(run_width_step, tmp_path, rows, expected_message):
    assert expected_message in run_width_step(rows).stderr
    assert not (tmp_path / "rig.yaml").exists()


def test_calibrated_width_error_on_real_profiles(data):
    assert compute_profile_error_px(data / "profiles") <= 0.33
