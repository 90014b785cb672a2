"""Schema and loader for the vehicle's configuration file. `systemd/crackgauge.yaml` is a commented example."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from crackgauge_core.errors import SetupError
from crackgauge_core.fileio.yaml_config import Settings, read_settings

DEFAULT_CONFIG_PATH = Path("/etc/crackgauge/crackgauge.yaml")
MAX_CAMERA_COUNT = 4
PLAYBACK_DRIVERS = ("replay", "simulated")

Pin = Annotated[str, Field(pattern=r"^(gpiochip\d+:\d+|[A-Za-z][\w.-]*)$")]  # A GPIO line name, or chip:offset.
Label = Annotated[str, Field(max_length=200)]


class StoreConfig(Settings):
    path: Path = Path("/var/lib/crackgauge/store")
    mount: Path | None = None  # If set, the store is written only while this path is a mount point.
    keep_frames: Literal["cracked", "all", "none"] = "cracked"
    low_gb: NonNegativeFloat = 5.0
    stop_gb: NonNegativeFloat = 0.5

    @model_validator(mode="after")
    def _validate_thresholds(self) -> "StoreConfig":
        if self.stop_gb > self.low_gb:
            raise ValueError(f"stop_gb ({self.stop_gb:g}) must not exceed low_gb ({self.low_gb:g})")
        return self


class SurveyConfig(Settings):
    vehicle: Label = ""
    camera: Label = ""
    route: Label = ""
    lane: Label = ""
    lane_width_m: PositiveFloat | None = None
    antenna_ahead_m: Annotated[float, Field(ge=-30, le=30)] = (
        0.0  # Relative to the frame center, or the cameras' origin.
    )
    antenna_right_m: Annotated[float, Field(ge=-5, le=5)] = 0.0


class CameraConfig(Settings):
    driver: Literal["aravis", "opencv", "replay", "simulated"]
    device: str | None = None
    trigger_line: str | None = None  # The default is Line1 if that is an input, and otherwise the first input.
    strobe_line: str | None = None
    features: dict[str, bool | int | float | str] = Field(default_factory=dict)  # GenICam features, set last.
    pixel_format: Literal["Mono8", "BayerRG8", "BayerGR8", "BayerGB8", "BayerBG8", "RGB8", "BGR8"] = "Mono8"
    size_px: tuple[PositiveInt, PositiveInt] | None = None
    latency_ms: NonNegativeFloat | None = None  # From exposure to arrival. By default, the driver estimates it.
    max_blur_mm: PositiveFloat | None = None  # See `get_max_blur_mm`.
    max_gain_db: NonNegativeFloat = 18.0
    target_level: Annotated[int, Field(ge=30, le=200)] = 110
    jpeg_quality: Annotated[int, Field(ge=80, le=100)] = 92

    @model_validator(mode="after")
    def _validate_device(self) -> "CameraConfig":
        if self.device is None and self.driver != "simulated":
            raise ValueError(f"device is required with the {self.driver} driver")
        return self

    def get_max_blur_mm(self, mm_per_px: float | None) -> float:
        """Return `max_blur_mm`. The default is one pixel at the rig's nominal scale, and at most 1 mm."""
        return self.max_blur_mm or min(mm_per_px or 1.0, 1.0)


class CameraMount(Settings):
    """The position of a frame's center relative to the point that the antenna offsets start from."""

    name: Annotated[str, Field(pattern=r"^\w[\w .-]*$", max_length=40)]
    offset_right_m: Annotated[float, Field(ge=-5, le=5)] = 0.0
    offset_ahead_m: Annotated[float, Field(ge=-30, le=30)] = 0.0
    yaw_deg: Annotated[float, Field(ge=-20, le=20)] = 0.0  # Clockwise, seen from above, in addition to `Rig.travel`.


class CameraEntry(CameraMount):
    """One entry of `cameras` in recording.yaml."""

    rig: Path | None = None


class MountedCameraConfig(CameraConfig, CameraEntry):
    """One entry of `cameras` in the configuration."""


EntryT = TypeVar("EntryT", bound=CameraEntry)


def _validate_camera_list(cameras: Sequence[CameraMount]) -> Sequence[CameraMount]:
    for first_camera, second_camera in combinations(cameras, 2):
        if first_camera.name.casefold() == second_camera.name.casefold():
            raise ValueError(f"two cameras have the name {second_camera.name!r}")
        if (first_camera.offset_right_m, first_camera.offset_ahead_m) == (
            second_camera.offset_right_m,
            second_camera.offset_ahead_m,
        ):
            raise ValueError(
                f"the cameras {first_camera.name} and {second_camera.name} have the same offset_right_m; set each one"
            )
    return cameras


CameraList = Annotated[tuple[EntryT, ...], Field(max_length=MAX_CAMERA_COUNT), AfterValidator(_validate_camera_list)]


class TriggerConfig(Settings):
    source: Literal["wheel", "pwm", "free"] = "free"
    pin: Pin | None = None  # The input that is connected to the camera's trigger line.
    rate_hz: Annotated[float, Field(gt=0, le=1000)] = 30.0
    pwm_chip: Path | None = None  # The default is the chip of the Orin Nano's header pin 33.
    pwm_channel: NonNegativeInt = 0


class GnssConfig(Settings):
    port: str
    baud: PositiveInt = 115200
    latency_ms: Annotated[float, Field(ge=0, le=900)] = 100.0
    latency_uncertainty_ms: NonNegativeFloat = 100.0


class PinsConfig(Settings):
    wheel: Pin | None = None
    pps: Pin | None = None
    lasers: Pin | None = None
    interlock: Pin | None = None
    button: Pin | None = None
    lamp: Pin | None = None
    buzzer: Pin | None = None

    @model_validator(mode="after")
    def _validate_pins(self) -> "PinsConfig":
        if self.lasers and not self.interlock:
            raise ValueError("pins.lasers requires pins.interlock")
        for (first_key, first_line), (second_key, second_line) in combinations(self, 2):
            if first_line and first_line == second_line:
                raise ValueError(f"GPIO line {first_line!r} is assigned to both pins.{first_key} and pins.{second_key}")
        return self


class PreviewConfig(Settings):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8750
    token: str | None = Field(default=None, repr=False)


class Config(Settings):
    store: StoreConfig = StoreConfig()
    rig: Path | None = None
    weights: Path | None = None
    required_speed_km_h: PositiveFloat = 30.0  # `doctor` reports no-go if the top speed is lower.
    survey: SurveyConfig = SurveyConfig()
    camera: CameraConfig | None = None
    cameras: CameraList[MountedCameraConfig] = ()
    trigger: TriggerConfig = TriggerConfig()
    gnss: GnssConfig | None = None
    pins: PinsConfig = PinsConfig()
    preview: PreviewConfig = PreviewConfig()

    @model_validator(mode="after")
    def _validate_wiring(self) -> "Config":
        if self.trigger.source == "wheel" and not self.pins.wheel:
            raise ValueError("trigger.source: wheel requires pins.wheel")
        if self.trigger.source == "pwm" and not self.trigger.pin:
            raise ValueError("trigger.source: pwm requires trigger.pin, so that the triggers can be counted")
        for key, line_name in self.pins:
            if line_name and line_name == self.trigger.pin and key != "wheel":
                raise ValueError(f"GPIO line {line_name!r} is assigned to both trigger.pin and pins.{key}")
        if self.pins.pps and not self.gnss:
            raise ValueError("pins.pps requires the gnss section")
        return self

    @model_validator(mode="after")
    def _validate_cameras(self) -> "Config":
        if self.camera and self.cameras:
            raise ValueError("camera and cameras are both set; list every camera under cameras")
        for first_camera, second_camera in combinations(self.cameras, 2):
            is_same_device = (first_camera.driver, first_camera.device) == (second_camera.driver, second_camera.device)
            if first_camera.driver in PLAYBACK_DRIVERS or second_camera.driver in PLAYBACK_DRIVERS:
                if not is_same_device:
                    raise ValueError("with the replay or simulated driver, all cameras need the same driver and device")
            elif is_same_device:
                raise ValueError(
                    f"the cameras {first_camera.name} and {second_camera.name} "
                    f"have the same device {first_camera.device!r}"
                )
        return self

    def list_camera_configs(self) -> Sequence[CameraConfig]:
        """Return the entries of `cameras`, or `camera` alone."""
        return [self.camera] if self.camera else self.cameras

    def split_by_camera(self) -> list["Config"]:
        """Return a single-camera configuration for each camera."""
        return [self.select_camera(entry.name) for entry in self.cameras] or [self]

    def select_camera(self, name: str | None) -> "Config":
        """Return the configuration with only the entry `name` of `cameras`, as `camera` and with its rig.

        `name` must be None if there is no such list.
        """
        if name is None and not self.cameras:
            return self
        for entry in self.cameras:
            if entry.name == name:
                return self.model_copy(update={"camera": entry, "cameras": (), "rig": entry.rig or self.rig})
        names = ", ".join(entry.name for entry in self.cameras) or "none"
        raise SetupError(f"--camera must name one of the configuration's cameras, which are: {names}")


class _OutputPinsConfig(Settings, extra="ignore"):
    lasers: Pin | None = None
    buzzer: Pin | None = None
    lamp: Pin | None = None


class _OutputOnlyConfig(Settings, extra="ignore"):
    pins: _OutputPinsConfig = _OutputPinsConfig()


def _resolve_config_path(path: Path | None) -> Path:
    if path is None and not DEFAULT_CONFIG_PATH.exists():
        raise SetupError(f"no configuration file exists at {DEFAULT_CONFIG_PATH}; specify one with --config")
    return path or DEFAULT_CONFIG_PATH


def read_output_pins(path: Path | None) -> list[str]:
    """Return the output line names, lasers first. Other keys are not validated, so they cannot block a shutdown."""
    return [pin for _, pin in read_settings(_OutputOnlyConfig, _resolve_config_path(path)).pins if pin]


def read_config(path: Path | None) -> Config:
    """Load `path`, or `DEFAULT_CONFIG_PATH` if it is None. Relative paths are resolved against the file's directory."""
    path = _resolve_config_path(path)
    config = read_settings(Config, path)

    def resolve_path(configured_path: Path | None) -> Path | None:
        return configured_path and path.parent / configured_path.expanduser()

    def resolve_camera_paths(camera: CameraConfig) -> CameraConfig:
        resolved_paths: dict[str, object] = {}
        if camera.driver == "replay":
            resolved_paths["device"] = str(resolve_path(Path(camera.device or "")))
        if isinstance(camera, CameraEntry):
            resolved_paths["rig"] = resolve_path(camera.rig)
        return camera.model_copy(update=resolved_paths)

    store = config.store.model_copy(
        update={"path": resolve_path(config.store.path), "mount": resolve_path(config.store.mount)}
    )
    if store.mount and not store.path.resolve().is_relative_to(store.mount.resolve()):
        raise SetupError(f"{path}: store.path ({store.path}) must be under store.mount ({store.mount})")
    resolved_fields = {
        "rig": resolve_path(config.rig),
        "weights": resolve_path(config.weights),
        "store": store,
        "camera": config.camera and resolve_camera_paths(config.camera),
        "cameras": tuple(map(resolve_camera_paths, config.cameras)),
    }
    return config.model_copy(update=resolved_fields)
