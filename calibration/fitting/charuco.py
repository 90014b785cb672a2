"""Detection of the printed target in an image. `calibration.fitting.target` defines board coordinates."""

from dataclasses import dataclass

import cv2
import numpy as np

from calibration.fitting.target import MARKER_COUNT, MARKER_DICTIONARY, PRINT_SCALES, RULER_LENGTH_MM, create_board
from calibration.lens import ImageShape, Lens, rectify_points, unrectify_points
from calibration.points import as_complex, as_pairs
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.imaging.color import to_gray

DETECTION_SIDE_PX = 2600  # Larger images are downscaled to about this size.
MIN_CORNER_COUNT = 12
MIN_VISIBLE_EXTENT_MM = 20
MIN_RULER_RATIO = 0.8  # of the measured length to the nominal length
MAX_RULER_RATIO = 1.2


@dataclass(frozen=True)
class BoardDetection:
    """The chessboard corners in one image. All points have shape (..., 2)."""

    shape: ImageShape
    corners_px: np.ndarray  # image coordinates
    board_corners_mm: np.ndarray  # the same corners in board coordinates
    print_scale: float  # physical millimeters per unit of board coordinates

    def compute_residuals_px(self, lens: Lens | None) -> np.ndarray:
        """Return the vector from each corner's fitted position to its observed position, in rectified coordinates."""
        multiplier, translation = self._fit_similarity(lens)
        fitted_corners = as_pairs((as_complex(self.board_corners_mm) - translation) / multiplier)
        return rectify_points(self.corners_px, self.shape, lens) - fitted_corners

    def compute_mm_per_px(self, lens: Lens | None) -> float:
        """Return the scale in the plane of the board, at the image center."""
        multiplier, _ = self._fit_similarity(lens)
        return abs(multiplier) * self.print_scale

    def pixel_to_board(self, points_px: np.ndarray, lens: Lens | None) -> np.ndarray:
        """Convert image coordinates to board coordinates."""
        multiplier, translation = self._fit_similarity(lens)
        return as_pairs(multiplier * as_complex(rectify_points(points_px, self.shape, lens)) + translation)

    def board_to_pixel(self, board_points_mm: np.ndarray, lens: Lens | None) -> np.ndarray:
        """Convert board coordinates to image coordinates."""
        multiplier, translation = self._fit_similarity(lens)
        return unrectify_points(as_pairs((as_complex(board_points_mm) - translation) / multiplier), self.shape, lens)

    def _fit_similarity(self, lens: Lens | None) -> tuple[complex, complex]:
        """Fit board = multiplier * rectified + translation by least squares. The multiplier rotates and scales."""
        rectified_corners = as_complex(rectify_points(self.corners_px, self.shape, lens))
        board_corners = as_complex(self.board_corners_mm)
        centered_corners = rectified_corners - rectified_corners.mean()
        multiplier = complex(np.vdot(centered_corners, board_corners) / np.vdot(centered_corners, centered_corners))
        return multiplier, complex(board_corners.mean() - multiplier * rectified_corners.mean())


def detect_board(image: np.ndarray, ruler_mm: float | None = None) -> BoardDetection:
    """Detect the target, or raise `InputError`. `ruler_mm` is the measured length of the printed ruler."""
    gray_image = to_gray(image)
    downscale_factor = max(1, round(max(gray_image.shape) / DETECTION_SIDE_PX + 0.4))
    if downscale_factor > 1:
        resize_ratio = 1 / downscale_factor
        gray_image = cv2.resize(gray_image, None, fx=resize_ratio, fy=resize_ratio, interpolation=cv2.INTER_AREA)
    scale_index = _detect_scale_index(gray_image)
    board = create_board(scale_index)
    corners, corner_ids = cv2.aruco.CharucoDetector(board).detectBoard(gray_image)[:2]
    if corner_ids is None or len(corner_ids) < MIN_CORNER_COUNT:
        raise InputError(
            "the printed target was not detected; it must be in focus, not overexposed, with squares of 25 px or more"
        )
    board_corners_mm = np.reshape(board.getChessboardCorners(), (-1, 3))[np.ravel(corner_ids), :2].astype(float)
    if (extent_mm := np.ptp(board_corners_mm, axis=0).min()) < MIN_VISIBLE_EXTENT_MM:
        raise InputError(
            f"the visible part of the printed target is {extent_mm:.0f} mm wide, below the minimum of "
            f"{MIN_VISIBLE_EXTENT_MM} mm; move the target into the field of view"
        )
    # Scale about the top-left corner of the image, which is at (-0.5, -0.5).
    corners_px = (np.reshape(corners, (-1, 2)).astype(float) + 0.5) * downscale_factor - 0.5
    return BoardDetection(image.shape[:2], corners_px, board_corners_mm, _resolve_print_scale(scale_index, ruler_mm))


def _detect_scale_index(gray_image: np.ndarray) -> int:
    """Return the index into `PRINT_SCALES` to which the most detected marker IDs belong."""
    marker_ids = cv2.aruco.ArucoDetector(MARKER_DICTIONARY).detectMarkers(gray_image)[1]
    scale_indices = np.ravel([] if marker_ids is None else marker_ids).astype(int) // MARKER_COUNT
    return int(np.bincount(scale_indices, minlength=len(PRINT_SCALES))[: len(PRINT_SCALES)].argmax())


def _resolve_print_scale(scale_index: int, ruler_mm: float | None) -> float:
    if ruler_mm is None:
        return PRINT_SCALES[scale_index]
    nominal_ruler_mm = RULER_LENGTH_MM * PRINT_SCALES[scale_index]
    if not MIN_RULER_RATIO < ruler_mm / nominal_ruler_mm < MAX_RULER_RATIO:
        raise SetupError(
            f"--ruler-mm is {ruler_mm:g}, but this target's ruler is nominally {nominal_ruler_mm:g} mm; "
            "measure it again"
        )
    return ruler_mm / RULER_LENGTH_MM
