"""Transfer of corrections from earlier editions of a survey to the matching cracks of its current edition."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import shapely
from loguru import logger

from crackgauge.office.crack_table import SurveyCracks
from edge.store.corrections import MANUAL_IDS, Correction, ManualCrack
from edge.store.crack_queries import read_scaled_profiles
from edge.store.reader import Store, Survey
from edge.store.records import Profile

MATCH_TOLERANCE_M = 0.03
MAX_SCALE_CHANGE = 0.03  # A recalibration moves a crack by up to this fraction of its lateral offset.
MIN_OVERLAP_FRACTION = 0.7  # Of the current crack's length, that must lie on the corrected crack.
OVERLAP_SAMPLE_COUNT = 24


def transfer_corrections(
    store: Store, survey: Survey, corrections: list[Correction], cracks: SurveyCracks
) -> list[Correction]:
    """Return the corrections that apply to `cracks`, the survey's current edition, oldest first."""
    current_edition = survey.results.name
    applicable = [item for item in corrections if item.edition == current_edition or item.crack in MANUAL_IDS]
    for edition in survey.editions:
        latest_by_id = {
            item.crack: item for item in corrections if item.edition == edition.name and item.crack not in MANUAL_IDS
        }
        if edition.name == current_edition or not latest_by_id:
            continue
        corrected_lines = _read_center_lines(store, replace(survey, results=edition), latest_by_id)
        for corrected_id, current_id, current_line in _find_neighbors(store, survey, cracks, corrected_lines):
            if _is_overlapping(current_line, corrected_lines[corrected_id]):
                applicable.append(replace(latest_by_id[corrected_id], edition=current_edition, crack=current_id))
        if skipped_count := len(latest_by_id) - len(corrected_lines):
            logger.warning(
                f"{survey.id}: {skipped_count} corrections of edition {edition.name} were not transferred, "
                "because their cracks have no scale or center line"
            )
    return sorted(applicable, key=lambda correction: correction.time_ns)


def find_duplicate_ids(
    store: Store, survey: Survey, manual_cracks: list[ManualCrack], cracks: SurveyCracks
) -> set[int]:
    """Return the ids to omit so that nothing counts twice. `manual_cracks` were made on another edition than `cracks`.

    A detected crack that lies on manual ones is omitted. So is a manual crack that lies on a longer detected one.
    """
    manual_lines = {crack.record.id: _build_center_line(crack.profile, crack.record.from_m) for crack in manual_cracks}
    neighbors = _find_neighbors(store, survey, cracks, manual_lines)
    all_manual_lines = shapely.multilinestrings(shapely.get_parts(list(manual_lines.values())))
    detected_ids = {current_id for _, current_id, line in neighbors if _is_overlapping(line, all_manual_lines)}
    return detected_ids | {
        manual_id
        for manual_id, current_id, line in neighbors
        if current_id not in detected_ids and _is_overlapping(manual_lines[manual_id], line)
    }


def _build_center_line(profile: Profile, from_m: float) -> shapely.MultiLineString:
    return shapely.MultiLineString([line[:, :2] / 1000 + (0, from_m) for line in profile.strokes if len(line) > 1])


def _read_center_lines(store: Store, survey: Survey, row_ids: Iterable[int]) -> dict[int, shapely.MultiLineString]:
    """Return center lines by row id, as (lateral offset, survey chainage) in metres. Unscaled cracks are omitted."""
    profiles = read_scaled_profiles(store, survey, row_ids)
    return {profile.id: _build_center_line(profile, from_m) for profile, from_m in profiles}


def _find_neighbors(
    store: Store, survey: Survey, cracks: SurveyCracks, corrected_lines: dict[int, shapely.MultiLineString]
) -> list[tuple[int, int, shapely.MultiLineString]]:
    """Return (corrected id, current id, current line) for each current crack at the chainage of a corrected one."""
    candidate_ids = {row_id: _find_candidate_ids(cracks, line) for row_id, line in corrected_lines.items()}
    current_lines = _read_center_lines(store, survey, {row_id for ids in candidate_ids.values() for row_id in ids})
    return [
        (corrected_id, current_id, current_lines[current_id])
        for corrected_id, current_ids in candidate_ids.items()
        for current_id in current_ids
        if current_id in current_lines
    ]


def _find_candidate_ids(cracks: SurveyCracks, line: shapely.MultiLineString) -> list[int]:
    """Return the ids of the cracks whose chainage interval overlaps that of `line`."""
    _, from_m, _, to_m = line.bounds
    mask = (cracks.survey_to_m >= from_m - MATCH_TOLERANCE_M) & (cracks.survey_from_m <= to_m + MATCH_TOLERANCE_M)
    return cracks.id[mask].tolist()


def _is_overlapping(current_line: shapely.MultiLineString, corrected_line: shapely.MultiLineString) -> bool:
    points = shapely.line_interpolate_point(current_line, np.linspace(0, 1, OVERLAP_SAMPLE_COUNT), normalized=True)
    tolerance_m = MATCH_TOLERANCE_M + MAX_SCALE_CHANGE * np.abs(shapely.get_x(points))
    return bool((shapely.distance(points, corrected_line) <= tolerance_m).mean() >= MIN_OVERLAP_FRACTION)
