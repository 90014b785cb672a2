"""The summary that `crackgauge compare` prints."""

import json
from collections import Counter

from crackgauge.office.compare.changes import CHANGES, NOT_COMPARED, ChangeTable
from crackgauge.office.compare.repeatability import Repeatability
from crackgauge.office.units import get_unit


def _count_changes(changes: ChangeTable) -> dict[str, int]:
    return {name: int((changes.change == index).sum()) for index, name in enumerate(CHANGES)}


def format_json_summary(changes: ChangeTable, metrics: Repeatability) -> str:
    return json.dumps(
        {
            "changes": _count_changes(changes),
            "compared_m": metrics.compared_m,
            "matched_pct": metrics.matched_pct,
            "changed_length_pct": metrics.changed_length_pct,
            "length_bias_pct": metrics.length_bias_pct,
            "sections": metrics.section_count,
            "section_length_sd_pct": metrics.section_length_sd_pct,
            "width_bias_mm": metrics.width_bias_mm,
            "width_sd_mm": metrics.width_sd_mm,
        }
    )


def format_text_summary(changes: ChangeTable, metrics: Repeatability, units: str) -> str:
    length_unit = get_unit("compared_m", units)
    width_unit = get_unit("width_mm", units)
    lines = [f"Road compared: {metrics.compared_m * length_unit.factor:,.0f} {length_unit.symbol}"]
    lines.append(
        "Cracks: " + ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in _count_changes(changes).items())
    )
    if reasons := Counter(changes.reason[changes.change == NOT_COMPARED].tolist()):
        lines.append("Not compared: " + ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common()))
    width_format = f".{3 if units == 'us' else 2}f"
    rows = [
        ("Cracks matched", metrics.matched_pct, 1, ".1f", "%"),
        ("Crack length new, grown or gone", metrics.changed_length_pct, 1, ".1f", "%"),
        ("Difference in total crack length", metrics.length_bias_pct, 1, "+.1f", "%"),
        (f"Section length SD ({metrics.section_count} sections)", metrics.section_length_sd_pct, 1, ".1f", "%"),
        ("Mean difference in width", metrics.width_bias_mm, width_unit.factor, f"+{width_format}", width_unit.symbol),
        ("SD of the differences in width", metrics.width_sd_mm, width_unit.factor, width_format, width_unit.symbol),
    ]
    if metrics.crack_count:
        lines.append("\nAgreement, which is the repeatability if both sides are passes of one day:")
        lines += [
            f"  {label:40}{format(value * factor, spec):>8} {symbol}"
            for label, value, factor, spec, symbol in rows
            if value is not None
        ]
    return "\n".join(lines)
