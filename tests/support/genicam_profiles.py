"""GenICam descriptions with the feature sets of real cameras, for Aravis's in-process fake device.

The real Aravis library interprets them, so its own handling of each vendor is tested too.
A feature is a list of enumeration entries, a (min, max) range of integers or floats, a boolean, or a `PerLine`.
"""

from typing import NamedTuple


class PerLine(NamedTuple):
    """An enumeration whose entries, and whose value, depend on LineSelector."""

    entries_by_line: dict[str, list[str]]


AUTO_ENTRIES = ["Continuous", "Once", "Off"]
COMMON_FEATURES = {
    "AcquisitionMode": ["SingleFrame", "Continuous"],
    "ExposureAuto": AUTO_ENTRIES,
    "GainAuto": AUTO_ENTRIES,
    "TriggerMode": ["Off", "On"],
    "TriggerActivation": ["FallingEdge", "RisingEdge"],
}
BASLER_ACE_GIGE = COMMON_FEATURES | {
    "PixelFormat": ["Mono8", "BayerBG8"],
    "ExposureTimeAbs": (20.0, 1e6),
    "ExposureTimeRaw": (20, 1_000_000),
    "GainRaw": (136, 542),
    "AcquisitionFrameRateEnable": False,
    "AcquisitionFrameRateAbs": (0.1, 100.0),
    "TriggerSelector": ["AcquisitionStart", "FrameStart"],
    "TriggerSource": ["Software", "Line1", "Line3"],
    "LineSelector": ["Line1", "Line2", "Line3"],
    "LineMode": PerLine({"Line1": ["Input"], "Line2": ["Output"], "Line3": ["Input", "Output"]}),
    "LineSource": ["UserOutput1", "ExposureActive"],
    "LineInverter": False,
    "GammaEnable": False,
}
FLIR_BLACKFLY_S = COMMON_FEATURES | {
    "PixelFormat": ["Mono8", "RGB8Packed"],
    "ExposureTime": (6.0, 3e7),
    "Gain": (0.0, 48.0),
    "AcquisitionFrameRateEnable": False,
    "AcquisitionFrameRate": (1.0, 100.0),
    "TriggerSelector": ["AcquisitionStart", "FrameStart", "FrameBurstStart"],
    "TriggerSource": ["Software", "Line0", "Line1", "Line2", "Line3"],
    "TriggerOverlap": ["Off", "ReadOut"],
    "LineSelector": ["Line0", "Line1", "Line2", "Line3"],
    "LineMode": PerLine({"Line0": ["Input"], "Line1": ["Output"], "Line2": ["Output", "Input"], "Line3": ["Input"]}),
    "LineSource": ["Off", "ExposureActive"],
    "GammaEnable": True,
    "Gamma": (0.8, 4.0),
}
HIKROBOT_MV = COMMON_FEATURES | {
    "PixelFormat": ["Mono8", "RGB8Packed"],
    "ExposureTime": (15.0, 1e7),
    "Gain": (0.0, 17.0),
    "AcquisitionFrameRateEnable": True,
    "AcquisitionFrameRate": (0.1, 100.0),
    "AcquisitionBurstFrameCount": (0, 1023),
    "TriggerSelector": ["FrameBurstStart"],
    "TriggerSource": ["Software", "Line0", "Line2", "Counter0"],
    "LineSelector": ["Line0", "Line1", "Line2"],
    "LineMode": PerLine({"Line0": ["Input"], "Line1": ["Strobe"], "Line2": ["Input", "Strobe"]}),
    "LineSource": ["SoftTriggerActive", "ExposureStartActive"],
    "StrobeEnable": False,
    "GammaEnable": False,
}
ALLIED_VISION_MAKO = COMMON_FEATURES | {
    "PixelFormat": ["Mono8", "RGB8Packed", "BGR8Packed"],
    "ExposureTimeAbs": (10.0, 6e7),
    "Gain": (0.0, 40.0),
    "AcquisitionFrameRateAbs": (0.1, 100.0),
    "TriggerSelector": ["FrameStart", "AcquisitionStart", "AcquisitionEnd"],
    "TriggerSource": ["Freerun", "Line1", "FixedRate", "Software"],
    "SyncOutSelector": ["SyncOut1", "SyncOut2", "SyncOut3"],
    "SyncOutSource": ["GPO", "Exposing"],
    "StreamBytesPerSecond": (115_000_000, 124_000_000),
    "Gamma": (1.0, 4.0),
}
PROFILES = {  # by DeviceVendorName: (DeviceModelName, features)
    "Basler": ("acA1300-75gc", BASLER_ACE_GIGE),
    "FLIR": ("Blackfly S BFS-PGE-50S5C", FLIR_BLACKFLY_S),
    "Hikrobot": ("MV-CS050-10GC", HIKROBOT_MV),
    "Allied Vision Technologies": ("Mako G-507C", ALLIED_VISION_MAKO),
}

# These reach the registers from which the fake device generates frames.
_REGISTER_ADDRESSES = {"Width": 0x100, "Height": 0x104, "AcquisitionCommand": 0x124}
_FIXED_NODES = """
<Command Name="AcquisitionStart"><pValue>AcquisitionCommand</pValue><CommandValue>1</CommandValue></Command>
<Command Name="AcquisitionStop"><pValue>AcquisitionCommand</pValue><CommandValue>0</CommandValue></Command>
<IntSwissKnife Name="PayloadSize"><pVariable Name="W">Width</pVariable><pVariable Name="H">Height</pVariable>
<Formula>W * H</Formula></IntSwissKnife>
<Port Name="Device"/>
"""


def _describe_enumeration(name, entries, value_xml, has_availability=False):
    entries_xml = ""
    for value, entry in enumerate(entries):
        availability_xml = f"<pIsAvailable>{name}{entry}Available</pIsAvailable>" if has_availability else ""
        entries_xml += f'<EnumEntry Name="{entry}">{availability_xml}<Value>{value}</Value></EnumEntry>'
    storage_xml = f'<Integer Name="{name}Value">{value_xml}</Integer>'
    return f'<Enumeration Name="{name}">{entries_xml}<pValue>{name}Value</pValue></Enumeration>{storage_xml}'


def _describe_per_line(name, entries_by_line):
    entries = sorted({entry for line_entries in entries_by_line.values() for entry in line_entries})
    value_xml = "<pIndex>LineSelectorValue</pIndex><ValueDefault>0</ValueDefault>"
    for line_index, line_entries in enumerate(entries_by_line.values()):
        value_xml += f'<ValueIndexed Index="{line_index}">{entries.index(line_entries[0])}</ValueIndexed>'
    xml = _describe_enumeration(name, entries, value_xml, has_availability=True)
    for entry in entries:
        terms = [f"(LINE = {index})" for index, items in enumerate(entries_by_line.values()) if entry in items]
        xml += f'<IntSwissKnife Name="{name}{entry}Available"><pVariable Name="LINE">LineSelectorValue</pVariable>'
        xml += f"<Formula>{' + '.join(terms)}</Formula></IntSwissKnife>"
    return xml


def _describe_feature(name, feature):
    """The initial value is the first entry, or the minimum."""
    if isinstance(feature, PerLine):
        return _describe_per_line(name, feature.entries_by_line)
    if isinstance(feature, list):
        return _describe_enumeration(name, feature, "<Value>0</Value>")
    if isinstance(feature, bool):
        storage_xml = f'<Integer Name="{name}Value"><Value>{int(feature)}</Value></Integer>'
        return f'<Boolean Name="{name}"><pValue>{name}Value</pValue></Boolean>{storage_xml}'
    minimum, maximum = feature
    tag = "Float" if isinstance(minimum, float) else "Integer"
    return f'<{tag} Name="{name}"><Value>{minimum}</Value><Min>{minimum}</Min><Max>{maximum}</Max></{tag}>'


def create_genicam_xml(vendor_name, **feature_overrides):
    model_name, features = PROFILES[vendor_name]
    nodes = [_describe_feature(name, feature) for name, feature in (features | feature_overrides).items()]
    for name, text in (("DeviceVendorName", vendor_name), ("DeviceModelName", model_name)):
        nodes.append(f'<String Name="{name}"><Value>{text}</Value></String>')
    for name, address in _REGISTER_ADDRESSES.items():
        nodes.append(
            f'<IntReg Name="{name}"><Address>{address}</Address><Length>4</Length><AccessMode>RW</AccessMode>'
            "<pPort>Device</pPort><Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>"
        )
    header = '<?xml version="1.0"?><RegisterDescription SchemaMajorVersion="1" SchemaMinorVersion="1">'
    return f"{header}{''.join(nodes)}{_FIXED_NODES}</RegisterDescription>"
