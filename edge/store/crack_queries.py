"""Bulk queries over a survey's cracks, so that the office code contains no SQL."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from crackgauge_core.crack_types import CRACK_TYPES
from edge.store.reader import Store, Survey
from edge.store.records import Profile, StoredCrack

_TYPE_CASES = " ".join(f"WHEN {name!r} THEN {index}" for index, name in enumerate(CRACK_TYPES))
_TYPE_INDEX_EXPRESSION = f"CASE type {_TYPE_CASES} END"


def build_membership_filter(column: str, values: Iterable[int | str]) -> tuple[str, tuple[str]]:
    """Return the SQL condition and parameters that select rows whose `column` is in `values`, of any length."""
    return f"{column} IN (SELECT value FROM json_each(?))", (json.dumps(list(values)),)


def read_numeric_columns(store: Store, survey: Survey, record_type: type, columns: Sequence[str]) -> np.ndarray:
    """Return a float array of shape (row_count, column_count), with NaN for null.

    The column `type` is returned as an index into `CRACK_TYPES`.
    """
    expressions = [_TYPE_INDEX_EXPRESSION if column == "type" else column for column in columns]
    rows = chain.from_iterable(store.batches(survey, record_type, expressions))
    return np.fromiter(chain.from_iterable(rows), float).reshape(-1, len(columns))


def read_segment_groups(store: Store, survey: Survey) -> list[list[int]]:
    """Return the row ids of each crack that is stored as more than one segment."""
    groups: dict[str, list[int]] = {
        crack_id: [] for (crack_id,) in _select_cracks(store, survey, ("crack_id",), "segment > 0")
    }
    if groups:
        condition, parameters = build_membership_filter("crack_id", groups)
        for crack_id, row_id in _select_cracks(store, survey, ("crack_id", "id"), condition, parameters):
            groups[crack_id].append(row_id)
    return list(groups.values())


def read_scaled_profiles(store: Store, survey: Survey, row_ids: Iterable[int]) -> list[tuple[Profile, float]]:
    """Return the profile and `from_m` of each crack in `row_ids` that has a scale."""
    condition, parameters = build_membership_filter("id", row_ids)
    rows = _select_cracks(store, survey, ("id", "from_m"), f"{condition} AND length_mm IS NOT NULL", parameters)
    from_m_by_id = {row[0]: row[1] for row in rows}
    profiles = store.records(survey, Profile, condition, parameters)
    return [(profile, from_m_by_id[profile.id]) for profile in profiles if profile.id in from_m_by_id]


def _select_cracks(
    store: Store, survey: Survey, columns: Sequence[str], condition: str, parameters: Sequence[object] = ()
) -> Iterator[tuple[Any, ...]]:
    return chain.from_iterable(store.batches(survey, StoredCrack, columns, condition, parameters))
