"""A survey's detected cracks merged with its reviewers' decisions, additions and splits."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from crackgauge.office.correction_transfer import find_duplicate_ids, transfer_corrections
from crackgauge.office.crack_table import SurveyCracks
from crackgauge_core.crack_types import CRACK_TYPES
from edge.store.corrections import MANUAL_IDS, REJECTION_REASONS, VERDICTS, Correction, ManualCrack
from edge.store.reader import Store, Survey

CRACK_COLUMNS = (
    *("id", "chainage_m", "from_m", "to_m", "length_mm", "width_mean_mm"),
    *("offset_m", "width_uncertainty_mm", "area_m2", "fragment_mm", "confidence", "type"),
)

CrackKey = tuple[str, int]  # (edition, row id). The edition of a manual crack is empty.


class CorrectedCracks(NamedTuple):
    cracks: SurveyCracks
    manual_cracks: dict[int, ManualCrack]  # By row id; each is a row of `cracks`.
    omitted_ids: set[int]  # Cracks that were split, or that duplicate another.


def get_crack_key(edition: str, row_id: int) -> CrackKey:
    return "" if row_id in MANUAL_IDS else edition, row_id


def get_origin(manual_crack: ManualCrack | None) -> str:
    if manual_crack is None:
        return "detected"
    return "added" if manual_crack.parent_id is None else "split"


def resolve_manual_cracks(corrections: Sequence[Correction]) -> tuple[list[tuple[ManualCrack, str]], set[CrackKey]]:
    """Return each current manual crack with the edition that it was made on, and the cracks that were split.

    If several reviewers split one crack, the latest split applies.
    """
    removed_ids = {correction.crack for correction in corrections if correction.verdict == "removed"}
    creations = [
        (item, crack) for item in corrections if (crack := item.manual_crack) and item.crack not in removed_ids
    ]
    split_times_ns = {
        get_crack_key(item.edition, crack.parent_id): item.time_ns
        for item, crack in creations
        if crack.parent_id is not None
    }
    valid_cracks: dict[int, tuple[ManualCrack, str]] = {}
    for item, crack in creations:
        if crack.parent_id is not None:
            is_latest = split_times_ns[get_crack_key(item.edition, crack.parent_id)] == item.time_ns
            if not is_latest or (crack.parent_id in MANUAL_IDS and crack.parent_id not in valid_cracks):
                continue
        valid_cracks[item.crack] = (crack, item.edition)
    return [pair for row_id, pair in valid_cracks.items() if ("", row_id) not in split_times_ns], set(split_times_ns)


def build_corrected_cracks(
    store: Store, survey: Survey, detected_rows: np.ndarray, corrections: list[Correction]
) -> CorrectedCracks:
    """`detected_rows` has the `CRACK_COLUMNS` of the survey's current edition."""
    detected_cracks = _create_table(detected_rows)
    manual_pairs, split_keys = resolve_manual_cracks(corrections)
    omitted_ids = {row_id for edition, row_id in split_keys if edition == survey.results.name}
    if earlier_cracks := [crack for crack, edition in manual_pairs if edition != survey.results.name]:
        omitted_ids |= find_duplicate_ids(store, survey, earlier_cracks, detected_cracks)
    manual_cracks = {crack.record.id: crack for crack, _ in manual_pairs if crack.record.id not in omitted_ids}
    cracks = detected_cracks
    if manual_cracks or omitted_ids:
        remaining_rows = detected_rows[~np.isin(detected_rows[:, 0], list(omitted_ids))]
        cracks = _create_table(np.vstack([remaining_rows, *map(_create_row, manual_cracks.values())]))
    apply_decisions(transfer_corrections(store, survey, corrections, detected_cracks), cracks)
    return CorrectedCracks(cracks, manual_cracks, omitted_ids)


def apply_decisions(corrections: Iterable[Correction], cracks: SurveyCracks) -> None:
    """Set the verdict, reason and type in place. A correction of a crack that `cracks` lacks is ignored."""
    for correction in corrections:
        row = np.searchsorted(cracks.id, correction.crack)
        if row < len(cracks) and cracks.id[row] == correction.crack:
            cracks.verdict[row] = VERDICTS.index(correction.verdict)
            cracks.reason[row] = REJECTION_REASONS.index(correction.reason) if correction.reason else 0
            cracks.type[row] = CRACK_TYPES.index(correction.type) if correction.type else cracks.detected_type[row]


def _create_row(crack: ManualCrack) -> np.ndarray:
    values = vars(crack.record) | {"type": CRACK_TYPES.index(crack.record.type)}
    return np.array([values[name] for name in CRACK_COLUMNS], float)


def _create_table(rows: np.ndarray) -> SurveyCracks:
    columns = dict(zip(CRACK_COLUMNS, rows[np.argsort(rows[:, 0], kind="stable")].T, strict=True))
    return SurveyCracks(
        id=columns["id"].astype(np.int64),
        survey_chainage_m=columns["chainage_m"],
        survey_from_m=columns["from_m"],
        survey_to_m=columns["to_m"],
        offset_m=columns["offset_m"],
        length_mm=columns["length_mm"],
        width_mean_mm=columns["width_mean_mm"].round(3),  # Graded at the exported precision.
        width_uncertainty_mm=columns["width_uncertainty_mm"].round(3),
        area_m2=columns["area_m2"],
        fragment_mm=columns["fragment_mm"],
        confidence=columns["confidence"],
        detected_type=columns["type"].astype(np.int8),
        type=columns["type"].astype(np.int8),
        verdict=np.zeros(len(rows), np.int8),
        reason=np.zeros(len(rows), np.int8),
    )
