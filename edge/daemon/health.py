"""`STORE/health.json`: the running daemon's state, written periodically for `crackgauge status`."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edge.daemon.snapshots import PAUSED

HEALTH_FILE_NAME = "health.json"
KM_H_PER_M_S = 3.6


class Health(BaseModel):
    """The aliases are the keys in the file and in `status --json`."""

    model_config = ConfigDict(frozen=True, populate_by_name=True)

    survey_id: str = Field(validation_alias="survey", serialization_alias="survey")
    alarm_reason: str | None = Field(validation_alias="missing", serialization_alias="missing")
    speed_m_s: float | None
    fix_quality: str = Field(validation_alias="fix", serialization_alias="fix")
    devices: dict[str, str]  # Device name to "ok", "starting" or an error message.
    warnings: list[str]

    def format_summary(self) -> str:
        if self.alarm_reason is None:
            state = "surveying"
        elif self.alarm_reason == PAUSED:
            state = "paused"
        else:
            state = f"MISSING ROAD: {self.alarm_reason}"
        speed = "unknown" if self.speed_m_s is None else f"{KM_H_PER_M_S * self.speed_m_s:.0f} km/h"
        return f"{state}; speed {speed}; fix {self.fix_quality}"


def write_health(store_path: Path, health: Health) -> None:
    """Replace the file atomically. There is no fsync, because the content is obsolete after a power failure."""
    temporary_path = store_path / f".{HEALTH_FILE_NAME}"
    with suppress(OSError):
        temporary_path.write_text(health.model_dump_json(by_alias=True), "utf-8")
        temporary_path.replace(store_path / HEALTH_FILE_NAME)


def delete_health(store_path: Path) -> None:
    (store_path / HEALTH_FILE_NAME).unlink(missing_ok=True)


def read_health(store_path: Path) -> Health | None:
    """Return None if the file is missing or invalid."""
    with suppress(OSError, ValidationError):
        return Health.model_validate_json((store_path / HEALTH_FILE_NAME).read_bytes())
    return None
