"""The data of `crackgauge status`: a store's surveys, the daemon's health and the upload backlog.

The dictionaries are the `--json` output, which docs/store.md specifies.
"""

import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from edge.daemon.health import read_health
from edge.daemon.spool import list_spools
from edge.store.disk_space import is_daemon_running
from edge.store.parts import list_parts
from edge.store.reader import Store, Survey
from edge.store.records import Gap, StripGap


def _format_utc(time_ns: int | None) -> str | None:
    return None if time_ns is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time_ns // 10**9))


def _round_to_mm(length_m: float | None) -> float | None:
    return None if length_m is None else round(length_m, 3)


def _describe_gap(gap: Gap) -> dict[str, Any]:
    fields = {"from_m": _round_to_mm(gap.from_m), "to_m": _round_to_mm(gap.to_m), "reason": gap.reason}
    if isinstance(gap, StripGap):
        fields |= {"camera": gap.camera, "left_m": _round_to_mm(gap.left_m), "right_m": _round_to_mm(gap.right_m)}
    return fields


def summarize_survey(store: Store, survey: Survey) -> dict[str, Any]:
    """Return one entry of "surveys"."""
    metadata = survey.drive.heading
    progress = survey.drive.progress
    gaps = store.gaps(survey)
    traveled_m = (progress.to_m or 0.0) - (progress.from_m or 0.0)
    return {
        "id": survey.id,
        "frames": progress.frame_count,
        "cracks": store.count_cracks(survey),
        "gaps": [_describe_gap(gap) for gap in sorted([*gaps, *store.strip_gaps(survey)], key=lambda gap: gap.from_m)],
        "finished": progress.finished,
        "started": _format_utc(progress.started_ns),
        "ended": _format_utc(progress.ended_ns),
        "from_m": _round_to_mm(progress.from_m),
        "to_m": _round_to_mm(progress.to_m),
        "measured_m": _round_to_mm(traveled_m - sum(gap.to_m - gap.from_m for gap in gaps)),
        "width_m": _round_to_mm(progress.width_m),
        "vehicle": metadata.vehicle,
        "camera": metadata.camera,
        "route": metadata.route,
        "lane": metadata.lane,
        "weights": survey.results.heading.weights,
        "software": survey.results.heading.software,
    }


def _sum_file_sizes(paths: Iterable[Path]) -> int:
    total_bytes = 0
    for path in paths:
        with suppress(FileNotFoundError):  # The daemon can rename or delete a file concurrently.
            total_bytes += path.stat().st_size
    return total_bytes


def get_status(store_path: Path) -> dict[str, Any]:
    store = Store(store_path)
    is_running = is_daemon_running(store_path)
    survey_summaries = [summarize_survey(store, survey) for survey in store.surveys()]
    unsent_paths = [part.path for part in list_parts(store_path) if not part.read_receipts()]
    damaged_paths = store.list_damaged_paths()
    health = read_health(store_path) if is_running else None
    return {
        "surveys": survey_summaries,
        "running": is_running,
        "health": health.model_dump(by_alias=True) if health else None,
        "unmeasured_bytes": sum(_sum_file_sizes(spool.list_segment_paths()) for spool in list_spools(store_path)),
        "unsent": {"parts": len(unsent_paths), "bytes": _sum_file_sizes(unsent_paths)},
        "free_bytes": shutil.disk_usage(store_path).free,
        "damaged": [str(path) for path in damaged_paths],
    }
