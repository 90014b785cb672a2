"""Export of corrections as training labels, in the directory layout that `engines train` reads."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from crackgauge.office.corrected_cracks import CrackKey, get_crack_key, resolve_manual_cracks
from crackgauge.office.crack_geometry import crop_road_image
from crackgauge.office.inventory import Inventory
from crackgauge.office.survey_data import SurveyData
from crackgauge_core.fileio.atomic import write_atomically
from crackgauge_core.imaging.image_io import decode_image
from edge.store.corrections import MANUAL_IDS
from edge.store.records import CrackImage
from engines.labels.shapes import CRACK, DISTRACTOR, UNKNOWN

BACKGROUND = 0
EDGE_UNCERTAINTY_PX = 2  # On both sides of a measured edge.
BACKGROUND_MARGIN_PX = 16  # Beside an accepted crack. The rest of the crop was not reviewed, so it is unknown.
_SUBPIXEL_BITS = 4


def export_labels(inventory: Inventory, output_directory: Path) -> tuple[int, int]:
    """Write the reviewed crop and a mask for each corrected crack, and delete those of cleared corrections.

    Return the number of labels written and the number of corrections whose crop is missing from the store.
    """
    written_count = 0
    missing_count = 0
    for survey_data in inventory.surveys:
        survey = survey_data.survey
        for (edition_name, row_id), verdict in _list_verdicts(survey_data).items():
            stem = f"{survey.id}-{edition_name or 'manual'}-{row_id}"
            image_path = output_directory / "images" / f"{stem}.jpg"
            mask_path = output_directory / "masks" / f"{stem}.png"
            if verdict not in ("accepted", "rejected"):
                image_path.unlink(missing_ok=True)
                mask_path.unlink(missing_ok=True)
                continue
            crop = _read_crop(survey_data, edition_name, row_id)
            if not crop:
                missing_count += 1
                continue
            mask = render_label_mask(crop, is_accepted=verdict == "accepted")
            write_atomically(mask_path, cv2.imencode(".png", mask)[1].tobytes())
            write_atomically(image_path, crop.jpeg)
            written_count += 1
    return written_count, missing_count


def _list_verdicts(survey_data: SurveyData) -> dict[CrackKey, str]:
    """Return the latest verdict on each corrected crack. It is "removed" if the crack was split or no longer counts."""
    verdicts = {get_crack_key(item.edition, item.crack): item.verdict for item in survey_data.corrections}
    obsolete_keys = [key for key in verdicts if key[1] in MANUAL_IDS and key[1] not in survey_data.manual_cracks]
    _, split_keys = resolve_manual_cracks(survey_data.corrections)
    return verdicts | dict.fromkeys([*obsolete_keys, *split_keys], "removed")


def _read_crop(survey_data: SurveyData, edition_name: str, row_id: int) -> CrackImage | None:
    if row_id in MANUAL_IDS:
        return crop_road_image(survey_data, [row_id])
    survey = survey_data.survey
    edition = next((edition for edition in survey.editions if edition.name == edition_name), None)
    return survey_data.store.picture(replace(survey, results=edition), row_id) if edition else None


def render_label_mask(crop: CrackImage, is_accepted: bool) -> np.ndarray:
    """Return a uint8 label mask with the crop's shape (rows, columns)."""
    mask = np.full(decode_image(crop.jpeg).shape[:2], UNKNOWN, np.uint8)
    polylines = crop.strokes
    if not is_accepted:
        _draw_polylines(mask, polylines, DISTRACTOR, EDGE_UNCERTAINTY_PX)
        return mask
    # The crack can continue beyond its detected endpoints, so the margin there is unknown.
    endpoints = [polyline[[index, index]] for polyline in polylines for index in (0, -1)]
    _draw_polylines(mask, polylines, BACKGROUND, BACKGROUND_MARGIN_PX)
    _draw_polylines(mask, endpoints, UNKNOWN, BACKGROUND_MARGIN_PX + 1)
    _draw_polylines(mask, polylines, UNKNOWN, EDGE_UNCERTAINTY_PX)
    _draw_polylines(mask, polylines, CRACK)
    return mask


def _draw_polylines(mask: np.ndarray, polylines: list[np.ndarray], label_value: int, margin_px: float = 0) -> None:
    """Draw polylines with rows of (x, y, width) in pixels, widened by `margin_px` on each side."""
    for polyline in polylines:
        points = np.rint(polyline[:, :2] * (1 << _SUBPIXEL_BITS)).astype(int).tolist()
        # OpenCV draws a thick line about one pixel wider than `thickness`.
        thicknesses = np.maximum(np.rint(polyline[1:, 2] + 2 * margin_px - 1), 1).astype(int).tolist()
        for start, end, thickness in zip(points, points[1:], thicknesses, strict=False):
            cv2.line(mask, start, end, label_value, thickness, cv2.LINE_8, _SUBPIXEL_BITS)
