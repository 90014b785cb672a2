"""The rig file: the calibration of one camera, its lasers and the wheel encoder.

The field names of every `Settings` class here are YAML keys. Their names, order and defaults determine `Rig.id`.
"""

import hashlib
import math
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from calibration.lens import Lens
from calibration.width_response import WidthResponse
from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.fileio.atomic import write_atomically
from crackgauge_core.fileio.yaml_config import Settings, read_settings, validate_settings

FORMAT_VERSION = 1
TRIANGLE_INEQUALITY_TOLERANCE = 1.02  # allows for measurement error in collinear spots

Point = tuple[float, float]


class ImageSizeError(InputError):
    """An image's size differs from the rig's `image_size_px`. Both sizes are (width, height)."""

    def __init__(self, expected_size_px: tuple[int, int], actual_size_px: tuple[int, int]) -> None:
        super().__init__(expected_size_px, actual_size_px)
        self.expected_size_px = expected_size_px
        self.actual_size_px = actual_size_px

    @property
    def description(self) -> str:
        """The mismatch, without a remedy."""
        expected = "x".join(map(str, self.expected_size_px))
        actual = "x".join(map(str, self.actual_size_px))
        return f"the rig was calibrated for an image size of {expected} px, and this image is {actual}"

    def __str__(self) -> str:
        return f"{self.description}; use that camera's rig file, or calibrate a new one"


class Lasers(Settings):
    """The laser fixture. Values for pairs of spots are in the order 1-2, 2-3, 1-3."""

    spacings_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # D12, D23 and D13 of Eq 9, at `Rig.mm_per_px`
    fixture: Literal["dots", "lines"] = "dots"
    spread_px: tuple[float, float, float] | None = None  # beam divergence: d(spacing_mm) / d(mm_per_px)
    spots_px: tuple[Point, Point, Point] | None = None  # image coordinates of spots 1, 2 and 3 at calibration
    uncertainty: NonNegativeFloat = 0.0  # of the spacings; relative, at 95% confidence

    @model_validator(mode="after")
    def _validate_triangle_inequality(self) -> "Lasers":
        min_mm, median_mm, max_mm = sorted(self.spacings_mm)
        if max_mm > TRIANGLE_INEQUALITY_TOLERANCE * (min_mm + median_mm):
            raise ValueError(
                f"no three points are {min_mm:g}, {median_mm:g} and {max_mm:g} mm apart; correct spacings_mm"
            )
        return self


class Wheel(Settings):
    """The wheel encoder."""

    mm_per_pulse: PositiveFloat


class CalibrationRecord(Settings):
    """The date, method and fit residual of one calibration step."""

    date: datetime
    method: str
    residual: float | None = None
    unit: str | None = None


class Rig(Settings):
    """The contents of a rig file."""

    version: Literal[1] = 1
    image_size_px: tuple[PositiveInt, PositiveInt] | None = None  # (width, height)
    travel: Literal["up", "down", "left", "right"] = "up"  # the direction of travel in the image
    tone: Literal["srgb", "linear"] = "srgb"  # the camera's transfer function
    mm_per_px: PositiveFloat | None = None  # the scale without lasers; with lasers, the fallback if detection fails
    lasers: Lasers | None = None
    lens: Lens | None = None
    width: WidthResponse | None = None
    wheel: Wheel | None = None
    records: dict[Literal["lasers", "lens", "width", "wheel"], CalibrationRecord] = {}  # noqa: RUF012 (pydantic copies it)

    @model_validator(mode="before")
    @classmethod
    def _validate_version(cls, values: Any) -> Any:
        version = values.get("version") if isinstance(values, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(
                f"this rig file is version {version}, and this crackgauge supports version {FORMAT_VERSION}; "
                "upgrade crackgauge"
            )
        return values

    @model_validator(mode="after")
    def _validate_dependent_keys(self) -> "Rig":
        if self.lens and not self.image_size_px:
            raise ValueError("lens requires image_size_px; add the image size that it was calibrated for")
        if self.lasers and self.lasers.spread_px and not self.mm_per_px:
            raise ValueError("lasers.spread_px requires mm_per_px; add the scale at which spacings_mm was measured")
        return self

    @property
    def id(self) -> str:
        """A hash of the values that identifies this calibration in results. The file's formatting has no effect."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:12]

    def validate_image_size(self, shape: tuple[int, ...]) -> None:
        """Raise `ImageSizeError` if `shape`, (row_count, column_count, ...), does not match `image_size_px`."""
        actual_size_px = (shape[1], shape[0])
        if self.image_size_px is not None and self.image_size_px != actual_size_px:
            raise ImageSizeError(self.image_size_px, actual_size_px)

    def copy_with(self, **overrides: object) -> "Rig":
        """Return a validated copy in which `overrides` replace the fields of the same names."""
        return validate_settings(Rig, {**dict(self), **overrides}, "the rig")

    def copy_with_record(self, step: str, method: str, residual: float | None = None, unit: str | None = None) -> "Rig":
        """Return a copy whose `records[step]` describes a calibration at the current time."""
        record = CalibrationRecord(
            date=datetime.now(timezone.utc).replace(microsecond=0),
            method=method,
            residual=None if residual is None else round(float(residual), 4),
            unit=unit,
        )
        return self.copy_with(records=dict([*self.records.items(), (step, record)]))


def resolve_rig(path: Path | None, laser_spacing_mm: float | None, mm_per_px: float | None) -> Rig:
    """Return the rig that the options --rig, --laser-spacing-mm and --mm-per-px specify. At most one may be set."""
    if sum(option is not None for option in (path, laser_spacing_mm, mm_per_px)) > 1:
        raise SetupError("specify only one of --rig, --laser-spacing-mm and --mm-per-px")
    if path is not None:
        return read_settings(Rig, path)
    if laser_spacing_mm is not None:
        if not 0 < laser_spacing_mm < math.inf:
            raise SetupError(f"--laser-spacing-mm must be a number greater than 0, not {laser_spacing_mm:g}")
        return Rig(lasers=Lasers(spacings_mm=(laser_spacing_mm, laser_spacing_mm, 2 * laser_spacing_mm)))
    return validate_settings(Rig, {"mm_per_px": mm_per_px}, "--mm-per-px")


def load_rig_or_default(path: Path) -> Rig:
    """Read the rig file at `path`, or return an uncalibrated rig if it does not exist."""
    return read_settings(Rig, path) if path.exists() else Rig()


def save_rig(rig: Rig, path: Path) -> None:
    """Write `rig` atomically, and back up any existing file as `<name>.previous`."""
    path = path.resolve()  # Replace a symlink's target, not the symlink.
    if path.exists():
        write_atomically(path.with_name(f"{path.name}.previous"), path.read_bytes())
    write_atomically(path, encode_rig(rig))


def encode_rig(rig: Rig) -> bytes:
    """Return the contents of a rig file."""
    values = rig.model_dump(mode="json", exclude_none=True)
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, width=120).encode()
