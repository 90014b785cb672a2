"""Formats the results of `measure` as a text table."""

from collections.abc import Iterator

from crackgauge.office.image_results import CrackResult, ImageResult

ROW_FORMAT = "{:>5}  {:<12}  {:<14}  {:>11}  {:>17}  {:>10}  {:>10}"
TABLE_HEADER = ROW_FORMAT.format("crack", "type", "severity", "length", "mean width", "max width", "confidence")
MESSAGE_INDENT = " " * 7


def _format_crack_row(crack_number: int, crack: CrackResult) -> str:
    unit = "px" if crack.length_mm is None else "mm"
    length = crack[f"length_{unit}"]
    mean_width = crack[f"width_mean_{unit}"]
    width_uncertainty = crack[f"width_uncertainty_{unit}"]
    max_width = crack[f"width_max_{unit}"]
    row = ROW_FORMAT.format(
        crack_number,
        crack.type,
        crack.severity_range or crack.severity or "-",
        f"{length:.0f} {unit}",
        f"{mean_width:.2f} ± {width_uncertainty:.2f} {unit}",
        f"{max_width:.2f} {unit}",
        f"{crack.confidence:.2f}",
    )
    return f"{row}  below resolution: an estimate" if crack.below_resolution else row


def format_image_rows(result: ImageResult) -> Iterator[str]:
    if result.error:
        yield f"{result.image}  FAILED"
        yield MESSAGE_INDENT + result.error.removeprefix(f"{result.image}: ")
        return
    scale = f"{result.mm_per_px:.4g} mm/px ({result.scale_source})" if result.mm_per_px else "no scale"
    yield f"{result.image}  {scale}{'' if result.cracks else ', no cracks'}"
    for warning in result.warnings:
        yield f"{MESSAGE_INDENT}warning: {warning}"
    for crack_number, crack in enumerate(result.cracks, 1):
        yield _format_crack_row(crack_number, crack)
