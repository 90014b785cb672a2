import numpy as np
import pypdfium2
import pytest

from calibration.fitting.charuco import detect_board


@pytest.mark.parametrize(("paper", "ruler_mm"), [("letter", 200), ("a1", 560)])
def test_detected_scale_matches_printed_target(cli, tmp_path, paper, ruler_mm):
    pdf_path = tmp_path / "target.pdf"
    assert cli("calibrate", "target", "--paper", paper, "--out", pdf_path).exit_code == 0
    ruler_px = 1500
    mm_per_px = ruler_mm / ruler_px
    bitmap = pypdfium2.PdfDocument(pdf_path)[0].render(25.4 / 72 / mm_per_px, grayscale=True)
    page_image = np.squeeze(bitmap.to_numpy().copy())

    board = detect_board(page_image)
    assert board.compute_mm_per_px(None) == pytest.approx(mm_per_px, rel=1e-3)
    reduced_board = detect_board(page_image, 0.96 * ruler_mm)
    assert reduced_board.compute_mm_per_px(None) == pytest.approx(0.96 * mm_per_px, rel=1e-3)
    _, tick_y_px = board.board_to_pixel(np.array([0, 183.5]), None)
    tick_columns = np.flatnonzero(page_image[round(tick_y_px)] < 200)
    assert np.ptp(tick_columns) == pytest.approx(ruler_px, abs=2)
