"""The schema of constants.yaml, which documents each key."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from crackgauge_core.crack_types import CRACK_TYPES
from crackgauge_core.fileio.yaml_config import Settings, read_settings

DEFAULT_CONSTANTS_PATH = Path(__file__).with_name("constants.yaml")


def _validate_type_name(name: str) -> str:
    if name not in CRACK_TYPES:
        raise ValueError(f"{name} is not one of the types {', '.join(CRACK_TYPES)}")
    return name


TypeName = Annotated[str, AfterValidator(_validate_type_name)]


class ZoneConstants(Settings):
    wheel_path_inner_m: PositiveFloat
    wheel_path_outer_m: PositiveFloat = Field(le=5)
    first_zone_side: Literal["left", "right"]
    min_linear_length_m: NonNegativeFloat
    max_longitudinal_deg: float = Field(ge=0, le=45)
    min_transverse_deg: float = Field(ge=45, le=90)

    @model_validator(mode="after")
    def _validate_order(self) -> "ZoneConstants":
        if self.wheel_path_inner_m >= self.wheel_path_outer_m:
            raise ValueError(
                f"wheel_path_inner_m is {self.wheel_path_inner_m:g}; "
                f"expected less than wheel_path_outer_m, {self.wheel_path_outer_m:g}"
            )
        return self


class RatedConstants(Settings):
    rating_floors: dict[str, NonNegativeFloat]

    def rate_values(self, values: np.ndarray) -> np.ndarray:
        """Return the name of the highest floor that each value reaches; None for NaN."""
        names = sorted(self.rating_floors, key=self.rating_floors.__getitem__)
        floors = [self.rating_floors[name] for name in names]
        return np.array([None, *names], object)[np.searchsorted(floors, np.nan_to_num(values, nan=-1), "right")]


class HpmsConstants(RatedConstants):
    crack_types: tuple[TypeName, ...]
    wheel_path_width_m: PositiveFloat = Field(le=5)
    min_wheel_path_seen_pct: float = Field(ge=0, le=100)


class PciConstants(RatedConstants):
    standard: str
    curves: Path | None
    sample_unit_m2: float = Field(ge=10)


class JtgConstants(RatedConstants):
    standard: str
    a0: PositiveFloat
    a1: PositiveFloat
    weights: dict[TypeName, dict[str, NonNegativeFloat]]


class IndexConstants(Settings):
    zones: ZoneConstants
    hpms: HpmsConstants
    pci: PciConstants
    jtg: JtgConstants


def load_constants(path: Path | None) -> IndexConstants:
    return read_settings(IndexConstants, path or DEFAULT_CONSTANTS_PATH)
