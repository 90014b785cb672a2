"""Formats the dictionaries of `edge.daemon.status` as text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edge.daemon.health import Health
from edge.daemon.status import summarize_survey
from edge.store.reader import Store

MAX_LISTED_GAPS = 10


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _format_survey_lines(summary: dict[str, Any]) -> Iterator[str]:
    gaps = summary["gaps"]
    state = "" if summary["finished"] else " (not finished)"
    labels = ", ".join(f"{key} {summary[key]}" for key in ("vehicle", "route", "lane") if summary[key])
    yield f"{summary['id']}{state}  {summary['started']}  {labels}".rstrip()
    width = "no scale" if summary["width_m"] is None else f"{summary['width_m']:.2f} m wide"
    reviewed_count = summary.get("cracks_after_review", summary["cracks"])
    review_text = "" if reviewed_count == summary["cracks"] else f" ({reviewed_count:,} after review)"
    counts = (
        _format_count(summary["frames"], "frame"),
        _format_count(summary["cracks"], "crack") + review_text,
        _format_count(len(gaps), "gap"),
    )
    yield f"  {summary['measured_m']:,.1f} m measured, {width}: {', '.join(counts)}"
    for gap in gaps[:MAX_LISTED_GAPS]:
        strip = f" in the strip of camera {gap['camera']}" if "camera" in gap else ""
        yield f"  gap from {gap['from_m']:,.2f} to {gap['to_m']:,.2f} m{strip}: {gap['reason']}"
    if len(gaps) > MAX_LISTED_GAPS:
        yield f"  and {len(gaps) - MAX_LISTED_GAPS:,} more gaps, which `status --json` lists"


def format_survey(store_path: Path, survey_id: str) -> str:
    """Read one survey from the store, and return its summary."""
    store = Store(store_path)
    summaries = [summarize_survey(store, survey) for survey in store.surveys(survey_id)]
    return "\n".join(line for summary in summaries for line in _format_survey_lines(summary)) or "No road was surveyed."


def _format_health_lines(health: Health) -> Iterator[str]:
    yield f"Daemon: {health.format_summary()}"
    yield from (f"  {name}: {description}" for name, description in health.devices.items() if description != "ok")
    yield from (f"  warning: {warning}" for warning in health.warnings)


def format_status_lines(status: dict[str, Any]) -> Iterator[str]:
    for summary in status["surveys"]:
        yield from _format_survey_lines(summary)
    yield "" if status["surveys"] else "No surveys yet."
    if status["health"]:
        yield from _format_health_lines(Health.model_validate(status["health"]))
    else:
        yield f"Daemon: {'running' if status['running'] else 'not running'}"
    if status["unmeasured_bytes"]:
        yield f"Unprocessed frames in the spool: {status['unmeasured_bytes'] / 1e6:,.1f} MB"
    unsent = status["unsent"]
    yield f"Pending upload: {_format_count(unsent['parts'], 'part')}, {unsent['bytes'] / 1e6:,.1f} MB"
    yield f"Free disk space: {status['free_bytes'] / 1e9:,.1f} GB"
    yield from (f"Damaged and excluded: {path}" for path in status["damaged"])
