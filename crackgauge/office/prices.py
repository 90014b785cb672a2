"""The user's prices, and the treatment rules and cross-sections that the work order applies."""

from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from crackgauge.office.roads.measures import METERS_PER_UNIT
from crackgauge.office.units import KG_PER_LB
from crackgauge_core.fileio.yaml_config import Settings, read_settings

_ALTERNATIVE_KEYS = (("seal_per_m", "seal_per_ft"), ("fill_per_m", "fill_per_ft"), ("sealant_per_kg", "sealant_per_lb"))


class Prices(Settings):
    """The contents of the `--prices` file, which docs/work-order.md describes. The field names are its keys."""

    currency: str = ""
    seal_per_m: NonNegativeFloat | None = None
    seal_per_ft: NonNegativeFloat | None = None
    fill_per_m: NonNegativeFloat | None = None
    fill_per_ft: NonNegativeFloat | None = None
    sealant_per_kg: NonNegativeFloat | None = None
    sealant_per_lb: NonNegativeFloat | None = None
    per_stretch: NonNegativeFloat = 0

    max_seal_width_mm: PositiveFloat = 19  # FHWA-RD-99-147, as are the reservoir and the overband.
    max_crack_m_per_100_m: PositiveFloat = 135  # Unverified.
    reservoir_width_mm: float = Field(default=12.7, ge=3, le=100)
    reservoir_depth_mm: float = Field(default=12.7, ge=3, le=100)
    fill_depth_mm: float = Field(default=20, ge=3, le=200)  # An assumption, because the camera measures no depth.
    overband_width_mm: NonNegativeFloat = 75
    overband_thickness_mm: NonNegativeFloat = 3
    sealant_kg_per_l: float = Field(default=1.222, gt=0, le=5)
    waste_pct: NonNegativeFloat = 15

    @model_validator(mode="after")
    def _validate_prices(self) -> "Prices":
        counts = [sum(getattr(self, key) is not None for key in keys) for keys in _ALTERNATIVE_KEYS]
        for (metric_key, us_key), count in zip(_ALTERNATIVE_KEYS, counts, strict=True):
            if count > 1:
                raise ValueError(f"set {metric_key} or {us_key}, not both")
        if counts[0] != counts[1]:
            raise ValueError("set a price by length for both seal and fill, or for neither")
        return self

    @property
    def has_prices(self) -> bool:
        return self.per_stretch > 0 or any(getattr(self, key) is not None for keys in _ALTERNATIVE_KEYS for key in keys)

    def compute_kg_per_m(self, treatment: str, width_mm: np.ndarray) -> np.ndarray:
        """Return the sealant mass, with waste. Sealing fills a routed reservoir; filling adds an overband."""
        if treatment == "seal":
            cross_section_mm2 = np.maximum(width_mm, self.reservoir_width_mm) * self.reservoir_depth_mm
        else:
            cross_section_mm2 = width_mm * self.fill_depth_mm + self.overband_width_mm * self.overband_thickness_mm
        liters_per_m = cross_section_mm2 / 1000
        return liters_per_m * self.sealant_kg_per_l * (1 + self.waste_pct / 100)

    def compute_cost_per_m(self, treatment: str, kg_per_m: np.ndarray) -> np.ndarray:
        """Return NaN if no price is set."""
        if not self.has_prices:
            return np.full_like(kg_per_m, np.nan)
        per_m, per_ft = (getattr(self, f"{treatment}_per_{unit}") or 0 for unit in ("m", "ft"))
        per_kg = self.sealant_per_kg or (self.sealant_per_lb or 0) / KG_PER_LB
        return per_m + per_ft / METERS_PER_UNIT["ft"] + per_kg * kg_per_m


def load_prices(path: Path | None) -> Prices:
    return read_settings(Prices, path) if path else Prices()
