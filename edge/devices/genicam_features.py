"""Configuration of a GenICam camera, with names chosen from the features and entries that it offers.

`camera` is an `Aravis.Camera`. A value that it does not offer raises `InputError`, which lists the available ones.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

from crackgauge_core.errors import InputError
from edge.config import CameraConfig, TriggerConfig

GIGE_RATE_BYTES_S = 110e6
USB3_RATE_BYTES_S = 350e6
SRGB_GAMMA = 0.45
GAMMA_TOLERANCE = 0.05
PREFERRED_TRIGGER_LINE = "Line1"
FRAME_TRIGGER_SELECTORS = ("FrameStart", "FrameBurstStart", "AcquisitionStart")  # In the order that Aravis uses.
OUTPUT_LINE_MODES = ("Output", "Strobe")  # Hikrobot has the second.
EXPOSURE_LINE_SOURCES = ("ExposureActive", "ExposureStartActive")  # Hikrobot has the second.
# Set wherever the camera offers the entry. Another program may have saved different values in the camera.
STANDARD_ENTRIES = {"AcquisitionMode": "Continuous", "ExposureMode": "Timed", "ExposureAuto": "Off", "GainAuto": "Off"}


def configure_camera(camera: Any, config: CameraConfig, trigger_config: TriggerConfig) -> None:
    """Set the image format, the trigger, the strobe output and finally `config.features`."""
    _select_entry(camera, "PixelFormat", (config.pixel_format, f"{config.pixel_format}Packed"), "pixel_format")
    if config.size_px:
        camera.set_region(0, 0, *config.size_px)
    for feature_name, entry in STANDARD_ENTRIES.items():
        _set_entry_if_offered(camera, feature_name, entry)
    if trigger_config.source == "free":
        camera.set_frame_rate(trigger_config.rate_hz)
    else:
        _configure_trigger(camera, config.trigger_line)
    if config.strobe_line:
        _configure_strobe(camera, config.strobe_line)
    for feature_name, value in config.features.items():
        _set_feature(camera, feature_name, value)


def _list_entries(camera: Any, feature_name: str) -> list[str]:
    if not camera.is_feature_available(feature_name):
        return []
    return list(camera.dup_available_enumerations_as_strings(feature_name))


def _set_entry_if_offered(camera: Any, feature_name: str, entry: str) -> None:
    """Do not write an unchanged value, because a feature with one entry can be read-only."""
    if entry in _list_entries(camera, feature_name) and camera.get_string(feature_name) != entry:
        camera.set_string(feature_name, entry)


def _select_entry(camera: Any, feature_name: str, candidates: Sequence[str], config_key: str) -> None:
    """Set the first of `candidates` that the camera offers. The error message names `config_key`."""
    entries = _list_entries(camera, feature_name)
    entry = next((candidate for candidate in candidates if candidate in entries), None)
    if entry is None:
        raise InputError(
            f"camera.{config_key} requires {feature_name} {' or '.join(candidates)}, "
            f"but the camera offers {', '.join(entries) or 'no such feature'}"
        )
    _set_entry_if_offered(camera, feature_name, entry)


def _can_be_input(camera: Any, trigger_source: str) -> bool:
    if trigger_source not in _list_entries(camera, "LineSelector"):
        return True
    camera.set_string("LineSelector", trigger_source)
    line_modes = _list_entries(camera, "LineMode")
    return not line_modes or "Input" in line_modes


def _configure_trigger(camera: Any, line_name: str | None) -> None:
    if camera.is_feature_available("TriggerSelector"):  # The available sources depend on it.
        _select_entry(camera, "TriggerSelector", FRAME_TRIGGER_SELECTORS, "trigger_line")
    sources = [source for source in _list_entries(camera, "TriggerSource") if _can_be_input(camera, source)]
    if line_name is None:
        input_lines = [source for source in sources if source.startswith("Line")]
        line_name = PREFERRED_TRIGGER_LINE if PREFERRED_TRIGGER_LINE in sources else min(input_lines, default=None)
    if line_name is None or line_name not in sources:
        raise InputError(f"camera.trigger_line must be a trigger input of the camera, which has {', '.join(sources)}")
    if line_name in _list_entries(camera, "LineSelector"):
        camera.set_string("LineSelector", line_name)
        _set_entry_if_offered(camera, "LineMode", "Input")
    # Without an overlap, a FLIR camera ignores triggers during readout, which can halve its frame rate.
    _set_entry_if_offered(camera, "TriggerOverlap", "ReadOut")
    camera.set_trigger(line_name)
    if camera.is_feature_available("AcquisitionBurstFrameCount"):  # Hikrobot's only trigger starts a burst.
        camera.set_integer("AcquisitionBurstFrameCount", 1)


def _configure_strobe(camera: Any, line_name: str) -> None:
    """Make the output `line_name` active during each exposure."""
    if camera.is_feature_available("SyncOutSelector"):  # Allied Vision's Mako and Manta
        _select_entry(camera, "SyncOutSelector", (line_name,), "strobe_line")
        _select_entry(camera, "SyncOutSource", ("Exposing",), "strobe_line")
        return
    _select_entry(camera, "LineSelector", (line_name,), "strobe_line")
    if camera.is_feature_available("LineMode"):
        _select_entry(camera, "LineMode", OUTPUT_LINE_MODES, "strobe_line")
    _select_entry(camera, "LineSource", EXPOSURE_LINE_SOURCES, "strobe_line")
    if camera.is_feature_available("StrobeEnable"):  # Hikrobot
        camera.set_boolean("StrobeEnable", True)
    if camera.is_feature_available("StrobeLineDuration"):
        camera.set_integer("StrobeLineDuration", 0)  # 0 selects the exposure time.


def _set_feature(camera: Any, feature_name: str, value: bool | float | str) -> None:
    if not camera.is_feature_available(feature_name):
        raise InputError(f"camera.features has {feature_name}, which the camera does not offer")
    node = camera.get_device().get_feature(feature_name)
    if isinstance(value, bool) and node.get_node_name() == "Enumeration":
        value = "On" if value else "Off"  # YAML reads these two words as booleans.
    node.set_value_from_string(str(value).lower() if isinstance(value, bool) else str(value))


def read_link_rate_bytes_s(camera: Any) -> float:
    """Return the camera's own throughput limit if it has one, and otherwise the nominal rate of its interface."""
    for feature_name in ("DeviceLinkThroughputLimit", "StreamBytesPerSecond"):
        if camera.is_feature_available(feature_name) and (rate_bytes_s := camera.get_integer(feature_name)):
            return rate_bytes_s
    return GIGE_RATE_BYTES_S if camera.is_gv_device() else USB3_RATE_BYTES_S


def read_tone(camera: Any) -> Literal["srgb", "linear"] | None:
    """Return the camera's transfer function, or None if it is unknown or neither of the two."""
    if camera.is_feature_available("LUTEnable") and camera.get_boolean("LUTEnable"):
        return None
    if camera.is_feature_available("BslColorSpace") and camera.get_string("BslColorSpace") != "Off":
        return None  # Basler applies this in addition to Gamma.
    if camera.is_feature_available("GammaEnable") and not camera.get_boolean("GammaEnable"):
        return "linear"
    if camera.is_feature_available("GammaSelector") and camera.get_string("GammaSelector") == "sRGB":
        return "srgb"
    if not camera.is_feature_available("Gamma"):
        return None
    gamma = camera.get_float("Gamma")
    if math.isclose(gamma, 1, abs_tol=GAMMA_TOLERANCE):
        return "linear"
    return "srgb" if math.isclose(gamma, SRGB_GAMMA, abs_tol=GAMMA_TOLERANCE) else None
