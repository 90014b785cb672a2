"""All indices of each section."""

import numpy as np

from crackgauge.office.grading import load_standard
from crackgauge.office.indices.constants import load_constants
from crackgauge.office.indices.hpms import compute_cracking_pct
from crackgauge.office.indices.jtg import compute_distress_ratio, compute_jtg_pci
from crackgauge.office.indices.pci import DeductCurves, compute_section_pci
from crackgauge.office.inventory import Inventory
from crackgauge.office.sections import Columns, RoadSections, collect_sections

INDEX_BASIS = "open cracking only, asphalt; no conformance claimed"
_SECTION_KEYS = ("road", "section_id", "from_m", "to_m", "coverage_pct", "lane_seen_pct", "time_ns")


def compute_indices(inventory: Inventory) -> Columns:
    """An index is NaN where `null_reason` applies. Crack filters and `--standard` do not affect any index."""
    constants = load_constants(inventory.selection.index_constants_path)
    pci_standard = load_standard(constants.pci.standard)
    jtg_standard = load_standard(constants.jtg.standard)
    curves = DeductCurves(constants.pci.curves)

    def build_table(sections: RoadSections) -> Columns:
        has_evidence = sections.totals["has_evidence"]
        hpms_columns = compute_cracking_pct(sections, constants)
        pci = np.where(has_evidence, compute_section_pci(sections, constants.pci, pci_standard, curves), np.nan).round(
            1
        )
        distress_ratio_pct = np.where(
            has_evidence, compute_distress_ratio(sections, constants.jtg, jtg_standard), np.nan
        )
        jtg_pci = compute_jtg_pci(distress_ratio_pct, constants.jtg).round(1)
        return {
            **{name: sections.totals[name] for name in _SECTION_KEYS},
            **hpms_columns,
            "hpms_rating": constants.hpms.rate_values(hpms_columns["hpms_cracking_pct"]),
            "pci_cracking": pci,
            "pci_rating": constants.pci.rate_values(pci),
            "jtg_dr_pct": distress_ratio_pct,
            "jtg_pci": jtg_pci,
            "jtg_rating": constants.jtg.rate_values(jtg_pci),
        }

    return collect_sections(inventory, inventory.selection.effective_section_m, build_table)
