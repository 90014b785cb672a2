"""The agency's routes: center lines grouped by name, with their measures converted to metres."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyproj

from crackgauge.office.roads import measures
from crackgauge.office.roads.line_chains import chain_lines, compute_distances_m
from crackgauge.office.roads.line_files import LineFeature, read_line_features
from crackgauge.office.roads.linear_referencing import LinearReference
from crackgauge.office.roads.route_calibration import MeasuredLines, calibrate_route
from crackgauge.office.selection import Selection
from crackgauge_core.errors import SetupError

# Measures that disagree with a line's length by both limits are a typing or unit error.
MAX_LENGTH_RATIO = 2.0
MAX_LENGTH_DIFFERENCE_M = 100.0


@dataclass(frozen=True)
class Route:
    name: str
    reference: LinearReference


class RouteFile(NamedTuple):
    routes: list[Route]
    measure_unit: str | None  # A key of `METERS_PER_UNIT`; None if the file has no measures.


class _Span(NamedTuple):
    """Consecutive lines of one feature, with measures in the file's unit."""

    feature_number: int
    lines: list[np.ndarray]
    from_measure: float | None
    to_measure: float | None
    has_m_values: bool = False

    @property
    def length_m(self) -> float:
        return sum(compute_distances_m(line)[-1] for line in self.lines)


def read_routes(path: Path, selection: Selection) -> RouteFile:
    """Read one route per distinct name. `selection` supplies the layer, field names and unit, where given."""
    try:
        features = read_line_features(path, selection.route_layer)
        keys = {key for feature in features for key in feature.properties}
        name_key = _resolve_name_key(keys, selection.route_field, len(features))
        from_key, to_key = _resolve_measure_keys(keys, selection.measure_fields)
        spans_by_name: dict[str, list[_Span]] = defaultdict(list)
        for feature in features:
            name = measures.normalize_name(feature.properties.get(name_key)) or f"feature {feature.number}"
            spans_by_name[name] += _create_spans(feature, from_key, to_key)
        unit = selection.measure_unit or _infer_unit(list(spans_by_name.values()), from_key)
        meters_per_unit = measures.METERS_PER_UNIT[unit or "m"]
        routes = [
            Route(name, calibrate_route(name, _convert_spans(spans, meters_per_unit)))
            for name, spans in spans_by_name.items()
            if spans
        ]
    except (ValueError, pyproj.exceptions.ProjError) as error:
        raise SetupError(f"{path}: {error}") from None
    return RouteFile(routes, unit)


def _resolve_name_key(keys: set[str], requested_key: str | None, feature_count: int) -> str:
    """Return the property that holds the route name. A single feature needs none, which gives an empty string."""
    name_key = measures.normalize_key(requested_key or next((key for key in measures.NAME_KEYS if key in keys), ""))
    if name_key not in keys and (requested_key or feature_count > 1):
        raise ValueError(f"set --route-field to the property that holds the route name; {_format_available_keys(keys)}")
    return name_key


def _resolve_measure_keys(keys: set[str], requested_keys: tuple[str, str] | None) -> tuple[str | None, str | None]:
    if not requested_keys:
        # Without a unit or a noun, `from` and `to` usually name cross streets or nodes.
        candidate_keys = keys - {"from", "frm", "start", "begin", "beg", "to", "end"}
        measure_keys = measures.find_measure_keys(candidate_keys)
        if measure_keys[0] is None and (unpaired_key := measures.find_to_key(candidate_keys)):
            raise ValueError(
                f"{unpaired_key} is a to measure without a from measure; set --measure-fields FROM TO, "
                f"or remove the property; {_format_available_keys(keys)}"
            )
        return measure_keys
    from_key, to_key = map(measures.normalize_key, requested_keys)
    if not {from_key, to_key} <= keys:
        raise ValueError(
            f"--measure-fields {' '.join(requested_keys)} names a missing property; {_format_available_keys(keys)}"
        )
    return from_key, to_key


def _format_available_keys(keys: set[str]) -> str:
    return f"available: {', '.join(sorted(keys)) or 'none'}"


def _create_spans(feature: LineFeature, from_key: str | None, to_key: str | None) -> list[_Span]:
    """M values take precedence over properties. Unset M values are null, or all equal."""
    end_m_values = np.array([line[[0, -1], 2] for line in feature.lines])
    if np.isfinite(end_m_values).all() and np.diff(end_m_values).all():
        return [span for line in feature.lines for span in _split_by_m_values(feature.number, line)]
    lines = [line[np.r_[True, np.diff(line[:, :2], axis=0).any(axis=1)]] for line in feature.lines]
    from_measure = _parse_measure(feature, from_key)
    to_measure = _parse_measure(feature, to_key)
    if from_measure is None and to_measure is not None:
        raise ValueError(f"feature {feature.number}: {to_key} is set, but {from_key} is empty")
    if from_measure == to_measure == 0:  # Shapefiles often store an unset number as 0.
        return [_Span(feature.number, lines, None, None)]
    if from_measure is not None and from_measure == to_measure:  # The line is shorter than the measures' rounding.
        _validate_length(_Span(feature.number, lines, from_measure, to_measure), 0)
        return []
    return [_Span(feature.number, lines, from_measure, to_measure)]


def _split_by_m_values(feature_number: int, line: np.ndarray) -> Iterator[_Span]:
    """Interpolate null M values, and split the line where its M value jumps at a repeated vertex."""
    distances_m = compute_distances_m(line)
    has_m_value = np.isfinite(line[:, 2])
    m_values = np.where(has_m_value, line[:, 2], np.interp(distances_m, distances_m[has_m_value], line[has_m_value, 2]))
    for part in np.split(np.column_stack([line[:, :2], m_values]), np.flatnonzero(np.diff(distances_m) == 0) + 1):
        steps = np.diff(part[:, 2])
        if (steps > 0).any() and (steps < 0).any():
            raise ValueError(f"feature {feature_number}: its M values are not monotonic; recalibrate the route")
        if steps.any():
            yield _Span(feature_number, [part], part[0, 2], part[-1, 2], has_m_values=True)


def _parse_measure(feature: LineFeature, key: str | None) -> float | None:
    if key is None or key not in feature.properties:
        return None
    value = feature.properties[key]
    try:
        measure = float(value)
    except (ValueError, TypeError):
        measure = math.nan
    if not math.isfinite(measure):
        raise ValueError(f"feature {feature.number}: {key} is {value!r}; expected a number, such as 12500 or 12.5")
    return measure


def _infer_unit(spans_by_route: list[list[_Span]], from_key: str | None) -> str | None:
    """Compare the measures with the geodesic lengths. A unit in the field name applies where that is inconclusive."""
    if all(span.from_measure is None for spans in spans_by_route for span in spans):
        return None
    named_unit = measures.get_key_unit(from_key or "")
    ratios = []
    for spans in spans_by_route:
        started_spans = [(span.from_measure, span) for span in spans if span.from_measure is not None]
        started_spans.sort(key=lambda pair: pair[0])
        ratios += [
            span.length_m / abs(span.to_measure - start) for start, span in started_spans if span.to_measure is not None
        ]
        if not named_unit:
            ratios += [
                span.length_m / (next_start - start)
                for (start, span), (next_start, _) in pairwise(started_spans)
                if span.to_measure is None and next_start > start
            ]
    unit = (measures.infer_unit(float(np.median(ratios))) if ratios else None) or named_unit
    if unit is None:
        detail = f"one unit of measure spans {np.median(ratios):.4g} m of line" if ratios else f"{from_key} has no unit"
        raise ValueError(f"{detail}; set --measure-unit to one of {', '.join(measures.METERS_PER_UNIT)}")
    return unit


def _convert_spans(spans: list[_Span], meters_per_unit: float) -> list[MeasuredLines]:
    """Among start-only spans, one without a start continues from the previous. A route without measures starts at 0."""
    if all(span.from_measure is None for span in spans):
        return [MeasuredLines(chain_lines([line for span in spans for line in span.lines]), 0.0, None)]
    has_to_measures = any(span.to_measure is not None for span in spans)
    blocks: list[MeasuredLines] = []
    for span in spans:
        lines = [line * (1, 1, meters_per_unit) for line in chain_lines(span.lines)]
        if span.from_measure is None and has_to_measures:
            raise ValueError(f"feature {span.feature_number} has no measures, unlike the other lines of its route")
        if span.from_measure is None:
            blocks.append(MeasuredLines(lines, blocks[-1].end_m if blocks else 0.0, None))
        elif span.to_measure is None:
            blocks.append(MeasuredLines(lines, span.from_measure * meters_per_unit, None))
        else:
            from_m, to_m = sorted((span.from_measure * meters_per_unit, span.to_measure * meters_per_unit))
            _validate_length(span, to_m - from_m)
            block = MeasuredLines(lines, from_m, to_m, span.has_m_values)
            blocks.append(block if span.from_measure < span.to_measure else block.reverse_lines())
    return blocks


def _validate_length(span: _Span, measured_length_m: float) -> None:
    shorter_m, longer_m = sorted((span.length_m, measured_length_m))
    if longer_m > max(MAX_LENGTH_RATIO * shorter_m, shorter_m + MAX_LENGTH_DIFFERENCE_M):
        raise ValueError(
            f"feature {span.feature_number}: its measures {span.from_measure:g} to {span.to_measure:g} span "
            f"{measured_length_m:.0f} m, but its line is {span.length_m:.0f} m long; correct them or --measure-unit"
        )
