"""The distress ratio (DR) and pavement condition index of JTG 5210 for asphalt, from cracks only."""

import numpy as np

from crackgauge.office.grading import LINEAR_TYPES, Standard
from crackgauge.office.indices.constants import JtgConstants
from crackgauge.office.sections import RoadSections, divide_or_nan
from crackgauge_core.crack_types import CRACK_TYPES
from crackgauge_core.errors import SetupError


def compute_distress_ratio(sections: RoadSections, constants: JtgConstants, standard: Standard) -> np.ndarray:
    """Return each section's weighted distress area as a percentage of the observed area."""
    chunks = sections.chunks
    probabilities = chunks.compute_severity_probabilities(standard)[:-1]
    weights = np.zeros(len(chunks.rows))
    for type_name in CRACK_TYPES:
        for severity, probability in zip(standard.severities, probabilities * chunks.has_type(type_name), strict=True):
            if not probability.any():
                continue
            if severity not in constants.weights.get(type_name, {}):
                raise SetupError(f"--index-constants: jtg.weights has no weight for {severity} {type_name} cracks")
            weights += constants.weights[type_name][severity] * probability
    area_m2 = np.where(chunks.has_type(*LINEAR_TYPES), chunks.length_m * standard.band_m, chunks.damaged_area_m2)
    return np.minimum(100 * divide_or_nan(chunks.sum_by_section(weights * area_m2), sections.totals["seen_m2"]), 100)


def compute_jtg_pci(distress_ratio_pct: np.ndarray, constants: JtgConstants) -> np.ndarray:
    """JTG 5210-2018, clause 7.4.5."""
    return np.maximum(100 - constants.a0 * distress_ratio_pct**constants.a1, 0)
