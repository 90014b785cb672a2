"""The printed calibration target: three ChArUco pages, for the lens, the lasers and the width response.

Board coordinates are millimeters of the A4 print, from the board's top-left corner, with y down. Larger paper scales
them uniformly and uses different marker IDs, so the print size can be detected in an image.
"""

import io
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

BOARD_SIZE = (24, 16)  # (column_count, row_count) of squares
SQUARE_MM = 11.0
MARKER_MM = 8.25
MARKER_COUNT = BOARD_SIZE[0] * BOARD_SIZE[1] // 2
MARKER_DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_1000)
MARKER_SIDE_BITS = 6  # including the border

WINDOW_MM = (55.0, 55.0, 209.0, 121.0)  # (left, top, right, bottom) of the marker-free area on pages 2 and 3
WINDOW_GRAY_LEVEL = 0.45  # on page 2; similar to asphalt, so that spots have the same appearance as on the road
LINE_WIDTHS_MM = (0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.3, 1.6, 2.0, 3.0)  # of the vertical lines on page 3
LINE_X_MM = 66.0 + 12 * np.arange(len(LINE_WIDTHS_MM))
LINE_Y_RANGE_MM = (61.0, 115.0)
RULER_LENGTH_MM = 200

_RULER_Y_MM = 181
_RULER_LINE_WIDTH_MM = 0.15
_CAPTION_Y_MM = 190
_CONTENT_HEIGHT_MM = 192

Rectangle = tuple[float, float, float, float]  # (left, top, width, height) in board coordinates


class PaperSize(NamedTuple):
    width_mm: float
    height_mm: float
    scale_index: int  # into PRINT_SCALES


PRINT_SCALES = (1.0, 1.4, 2.0, 2.8, 4.0)  # relative to A4
PAPER_SIZES = {
    "a4": PaperSize(297, 210, 0),
    "letter": PaperSize(279.4, 215.9, 0),
    "a3": PaperSize(420, 297, 1),
    "a2": PaperSize(594, 420, 2),
    "a1": PaperSize(841, 594, 3),
    "a0": PaperSize(1189, 841, 4),
}
PAGE_STEPS = ("lens", "lasers", "width")  # the calibration step that uses each page


def create_board(scale_index: int) -> cv2.aruco.CharucoBoard:
    """Create the board whose marker IDs identify `PRINT_SCALES[scale_index]`."""
    marker_ids = scale_index * MARKER_COUNT + np.arange(MARKER_COUNT)
    return cv2.aruco.CharucoBoard(BOARD_SIZE, SQUARE_MM, MARKER_MM, MARKER_DICTIONARY, marker_ids)


def _generate_board_rectangles(scale_index: int) -> Iterator[Rectangle]:
    """Yield the black bits of every marker, then the black squares."""
    board = create_board(scale_index)
    bit_mm = MARKER_MM / MARKER_SIDE_BITS
    for marker_id, corners_mm in zip(np.ravel(board.getIds()).tolist(), board.getObjPoints(), strict=True):
        left, top = np.reshape(corners_mm, (4, 3))[0, :2].tolist()
        marker_image = MARKER_DICTIONARY.generateImageMarker(marker_id, MARKER_SIDE_BITS)
        for row, column in np.argwhere(marker_image == 0).tolist():
            yield left + column * bit_mm, top + row * bit_mm, bit_mm, bit_mm
    for column, row in np.ndindex(BOARD_SIZE):
        if (column + row) % 2 == 0:
            yield column * SQUARE_MM, row * SQUARE_MM, SQUARE_MM, SQUARE_MM


def _generate_ruler_rectangles() -> Iterator[Rectangle]:
    yield 0, _RULER_Y_MM, RULER_LENGTH_MM, _RULER_LINE_WIDTH_MM
    for x_mm in range(0, RULER_LENGTH_MM + 1, 10):
        tick_length_mm = 3 if x_mm % 50 == 0 else 1.5
        yield x_mm - _RULER_LINE_WIDTH_MM / 2, _RULER_Y_MM, _RULER_LINE_WIDTH_MM, tick_length_mm


def _generate_line_rectangles() -> Iterator[Rectangle]:
    top, bottom = LINE_Y_RANGE_MM
    for x_mm, width_mm in zip(LINE_X_MM, LINE_WIDTHS_MM, strict=True):
        yield x_mm - width_mm / 2, top, width_mm, bottom - top


def render_target_pdf(paper: str) -> bytes:
    """Render the three pages as a PDF. `paper` is a key of `PAPER_SIZES`."""
    from reportlab.lib.units import mm
    from reportlab.pdfgen.canvas import Canvas

    paper_size = PAPER_SIZES[paper]
    print_scale = PRINT_SCALES[paper_size.scale_index]
    margin_x_mm = (paper_size.width_mm - print_scale * BOARD_SIZE[0] * SQUARE_MM) / 2
    margin_y_mm = (paper_size.height_mm - print_scale * _CONTENT_HEIGHT_MM) / 2
    ruler_mm = RULER_LENGTH_MM * print_scale
    instruction = f"Print at 100%. If this ruler is not {ruler_mm:g} mm long, pass its length as --ruler-mm."
    left, top, right, bottom = WINDOW_MM

    buffer = io.BytesIO()
    canvas = Canvas(buffer, (paper_size.width_mm * mm, paper_size.height_mm * mm), bottomup=False)
    canvas.setTitle("crackgauge target")
    canvas.setViewerPreference("PrintScaling", "None")

    def fill_rectangles(rectangles: list[Rectangle], gray_level: float = 0) -> None:
        path = canvas.beginPath()  # A single path prevents antialiasing artifacts between adjacent rectangles.
        for rectangle in rectangles:
            path.rect(*rectangle)
        canvas.setFillGray(gray_level)
        canvas.drawPath(path, stroke=0, fill=1, fillMode=1)

    for page_number, step in enumerate(PAGE_STEPS, 1):
        canvas.translate(margin_x_mm * mm, margin_y_mm * mm)
        canvas.scale(print_scale * mm, print_scale * mm)
        fill_rectangles([*_generate_board_rectangles(paper_size.scale_index), *_generate_ruler_rectangles()])
        canvas.setFont("Helvetica", 3.2)
        canvas.drawString(0, _CAPTION_Y_MM, f"Page {page_number}, for crackgauge calibrate {step}. {instruction}")
        if step != "lens":
            fill_rectangles([(left, top, right - left, bottom - top)], WINDOW_GRAY_LEVEL if step == "lasers" else 1)
        if step == "width":
            fill_rectangles(list(_generate_line_rectangles()))
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()
