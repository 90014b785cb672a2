"""View data for individual cracks: properties, image with measured edges, and width profile."""

import base64
import io
from itertools import chain

import numpy as np
import shapely
from PIL import Image

from crackgauge.office.crack_geometry import CROP_MARGIN_M, crop_road_image, read_polylines
from crackgauge.office.crack_table import REJECTED
from crackgauge.office.export.table_builders import CRACK_COLUMNS, STORED_FIELDS, build_crack_batch
from crackgauge.office.inventory import Inventory
from crackgauge.office.survey_data import SurveyData
from crackgauge.office.units import format_width, get_unit
from crackgauge.office.web.charts import Axes, format_simplified_path, format_svg_path
from crackgauge.office.web.formatting import UnitFormatter
from crackgauge.office.web.metadata import ViewData, build_road_label
from edge.store.records import CrackImage, unpack_polylines

MAX_PATH_POINT_COUNT = 600
THUMBNAIL_SIZE_PX = (720, 480)
PLAN_SIZE_PX = (1200, 1200)
JPEG_QUALITY = 90
MIN_SCALE_BAR_FRACTION = 1 / 8  # Of the image width.
CARD_PROFILE_SIZE = (330, 104)  # SVG (width, height).
PANEL_PROFILE_SIZE = (1000, 130)


def get_crack_path(survey_data: SurveyData, row_id: int) -> str:
    """Return the identifier of a crack in URLs."""
    return f"{survey_data.survey.id}/{survey_data.survey.results.name}/{row_id}"


def read_crack_views(inventory: Inventory, row_indices: np.ndarray) -> list[ViewData]:
    """Return the export columns of the cracks at `row_indices`, in that order, omitting any that cannot be read.

    Each view also has `id`, `survey_index`, `path` and `road_label`.
    """
    cracks = inventory.cracks
    view_by_row: dict[int, ViewData] = {}
    for survey_index in np.unique(cracks.survey_index[row_indices]).tolist():
        survey_data = inventory.surveys[survey_index]
        survey_rows = row_indices[cracks.survey_index[row_indices] == survey_index]
        row_by_id = dict(zip(cracks.id[survey_rows].tolist(), survey_rows.tolist(), strict=True))
        for records in survey_data.read_crack_batches(STORED_FIELDS, list(row_by_id)):
            batch_rows = [row_by_id[row_id] for row_id, *_ in records]
            batch = build_crack_batch(inventory, np.array(batch_rows), records)
            columns = {column.name: column.to_list(batch) for column in CRACK_COLUMNS}
            for batch_index, row in enumerate(batch_rows):
                view_by_row[row] = {name: values[batch_index] for name, values in columns.items()} | {
                    "id": int(cracks.id[row]),
                    "survey_index": survey_index,
                    "path": get_crack_path(survey_data, cracks.id[row]),
                    "road_label": build_road_label(inventory, cracks.road_index[row]),
                }
    return [view_by_row[row] for row in row_indices.tolist() if row in view_by_row]


def add_graphics(inventory: Inventory, crack_view: ViewData, thumbnail: bool) -> ViewData:
    """Return `crack_view` with a close-up `image`, and the `plan` and width `profile` of all its segments.

    Each is None if its records are missing or corrupt.
    """
    survey_data = inventory.surveys[crack_view["survey_index"]]
    row_id = crack_view["id"]
    segment_ids = np.array(survey_data.get_segment_ids(row_id))
    is_rejected = survey_data.cracks.verdict[np.searchsorted(survey_data.cracks.id, segment_ids)] == REJECTED
    visible_ids = segment_ids[~is_rejected | (crack_view["review"] == "rejected")].tolist()
    crop = survey_data.store.picture(survey_data.survey, row_id) or crop_road_image(survey_data, [row_id])
    try:
        image_view = _build_image_view(crop, thumbnail, inventory.selection.units) if crop else None
    except OSError:
        image_view = None
    packed_by_id = dict(chain.from_iterable(survey_data.read_profile_batches(visible_ids)))
    polylines = [
        polyline
        for segment_id in visible_ids
        for polyline in sorted(unpack_polylines(packed_by_id.get(segment_id, b"")), key=len, reverse=True)
        if len(polyline) > 1
    ]
    units = "metric" if crack_view["length_mm"] is None else inventory.selection.units
    return crack_view | {
        "segment_count": len(segment_ids),
        "image": image_view,
        "plan": _build_plan_view(survey_data, visible_ids),
        "profile": _build_profile_view(polylines, CARD_PROFILE_SIZE if thumbnail else PANEL_PROFILE_SIZE, units),
    }


def _encode_data_url(image: Image.Image, max_size_px: tuple[int, int]) -> str:
    image.thumbnail(max_size_px)
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _build_plan_view(survey_data: SurveyData, row_ids: list[int]) -> ViewData | None:
    """Draw all of `row_ids` in millimeters with its longer side horizontal, over the road image if there is one."""
    polylines = [line[:, :2] * (1, -1) for lines in read_polylines(survey_data, row_ids).values() for line in lines]
    if not polylines:
        return None
    points = np.concatenate(polylines)
    origin = points.min(axis=0) - 1000 * CROP_MARGIN_M
    width, height = (np.ptp(points, axis=0) + 2000 * CROP_MARGIN_M).round().tolist()
    crop = crop_road_image(survey_data, row_ids)
    return {
        "width": width,
        "height": height,
        "data_url": crop and _encode_data_url(Image.open(io.BytesIO(crop.jpeg)), PLAN_SIZE_PX),
        "path": format_simplified_path([polyline - origin for polyline in polylines], max(width, height) / 2000),
    }


def _build_edge_path(polyline: np.ndarray) -> str:
    """Return SVG path data for both edges of a center line with rows of (x, y, width) in pixels."""
    tangents = np.gradient(polyline[:, :2], axis=0)
    normals = tangents[:, ::-1] * (-1, 1) / np.maximum(np.hypot(*tangents.T), 1e-9)[:, None]
    edge_offsets = normals * polyline[:, 2:] / 2
    centers = polyline[:, :2] + 0.5  # In SVG, a pixel's center is at +0.5.
    stride = len(polyline) // MAX_PATH_POINT_COUNT + 1
    return "".join(format_svg_path((centers + side * edge_offsets)[::stride]) for side in (-1, 1))


def _compute_crop_box(image_size: tuple[int, int], polylines: list[np.ndarray]) -> tuple[int, int, int, int]:
    """Return the largest (left, top, right, bottom) with the thumbnail's aspect ratio around the widest point."""
    box_size = np.maximum(np.array(THUMBNAIL_SIZE_PX) * min(np.array(image_size) / THUMBNAIL_SIZE_PX), 1).astype(int)
    points = np.concatenate(polylines) if polylines else np.zeros((1, 3))
    widest_point = points[points[:, 2].argmax(), :2]
    top_left = np.clip(widest_point - box_size / 2, 0, image_size - box_size).astype(int)
    return (*top_left.tolist(), *(top_left + box_size).tolist())


def _build_image_view(crop: CrackImage, thumbnail: bool, units: str) -> ViewData:
    """Sizes and paths are in pixels of the stored image, even if the thumbnail is downscaled."""
    polylines = [polyline for polyline in crop.strokes if len(polyline) > 1]
    image: Image.Image = Image.open(io.BytesIO(crop.jpeg), formats=["JPEG"])
    if thumbnail:
        crop_box = _compute_crop_box(image.size, polylines)
        polylines = [polyline - (*crop_box[:2], 0) for polyline in polylines]
        image = image.crop(crop_box)
    width_px, height_px = image.size
    visible_lines = shapely.clip_by_rect(
        shapely.MultiLineString([line[:, :2] for line in polylines]), 0, 0, *image.size
    )
    scale_bar = None
    if crop.mm_per_px:
        length_mm = UnitFormatter(units).round_up_distance(
            width_px * crop.mm_per_px * MIN_SCALE_BAR_FRACTION, "width_mm"
        )
        scale_bar = {"label": format_width(length_mm, units), "length_px": length_mm / crop.mm_per_px}
    return {
        "data_url": _encode_data_url(image, THUMBNAIL_SIZE_PX if thumbnail else image.size),
        "visible_length_mm": crop.mm_per_px and visible_lines.length * crop.mm_per_px,
        "width": width_px,
        "height": height_px,
        "edge_path": "".join(map(_build_edge_path, polylines)),
        "scale_bar": scale_bar,
    }


def _build_profile_view(polylines: list[np.ndarray], chart_size: tuple[int, int], units: str) -> ViewData | None:
    """Plot width against arc length for polylines of (x, y, width) rows, concatenated."""
    arc_lengths = [np.r_[0, np.hypot(*np.diff(polyline[:, :2], axis=0).T).cumsum()] for polyline in polylines]
    total_length = sum(arc_length[-1] for arc_length in arc_lengths)
    if not total_length:
        return None
    factors = [get_unit(name, units).factor for name in ("length_mm", "width_mm")]
    axes = Axes(*chart_size, 0, total_length, max(polyline[:, 2].max() for polyline in polylines), *factors)
    paths = []
    x_offset = 0.0
    for arc_length, polyline in zip(arc_lengths, polylines, strict=True):
        # Downsample by averaging bins, because decimation would alias noise into peaks.
        _, bin_starts = np.unique((arc_length / total_length * MAX_PATH_POINT_COUNT).astype(int), return_index=True)
        bin_sizes = np.diff([*bin_starts, len(arc_length)])
        x = axes.project_x(x_offset + np.add.reduceat(arc_length, bin_starts) / bin_sizes)
        y = axes.project_y(np.add.reduceat(polyline[:, 2], bin_starts, dtype=float) / bin_sizes)
        paths.append(format_svg_path(np.vstack([(x[0], axes.bottom), np.column_stack([x, y]), (x[-1], axes.bottom)])))
        x_offset += arc_length[-1]
    return {"axes": axes, "paths": paths}
