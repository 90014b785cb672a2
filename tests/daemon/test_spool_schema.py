"""The literal lines and keys in this file are the released format: do not change them."""

import json

import pytest
from hypothesis import given, strategies

from edge.daemon.spool_schema import CaptureRecord, EndMarker, JpegLocation, SpoolManifest, decode_record, encode_record
from edge.devices.nmea import Fix

FIX = Fix(
    timestamp_ns=1,
    time_ns=2,
    lon=8.5,
    lat=47.5,
    quality="rtk",
    uncertainty_m=0.04,
    speed_m_s=4.0,
    course_deg=90.0,
    timestamp_uncertainty_s=0.1,
    has_date=False,
)
RECORDS_AND_LINES = [
    (CaptureRecord(7, 1000, 2.5, None, JpegLocation(3, 40, 50)), b'{"shot":[7,1000,2.5],"at":[3,40,50]}\n'),
    (CaptureRecord(8, 2000, None), b'{"shot":[8,2000,null]}\n'),
    (CaptureRecord(9, 3000, 2.5, "paused"), b'{"shot":[9,3000,2.5],"fault":"paused"}\n'),
    (FIX, b'{"fix":[1,2,8.5,47.5,"rtk",0.04,4.0,90.0,0.1,false]}\n'),
    (EndMarker(), b'{"end":true}\n'),
]


@pytest.mark.parametrize(("record", "line"), RECORDS_AND_LINES)
def test_record_encoding(record, line):
    assert encode_record(record) == line
    assert decode_record(line) == record


@given(strategies.sampled_from([line for _, line in RECORDS_AND_LINES]), strategies.data())
def test_truncated_line_decodes_to_none(line, data):
    length = data.draw(strategies.integers(0, len(line) - 2))
    null_byte_count = data.draw(strategies.integers(0, 8))
    assert decode_record(line[:length] + b"\0" * null_byte_count + b"\n") is None


def test_manifest_keys():
    fields = {"version": 1, "survey": {"route": "A1"}, "rig": {}, "gnss": True, "utc_offset_ns": 5, "record": "drive"}
    manifest = SpoolManifest.model_validate_json(json.dumps(fields))
    assert manifest.survey_config.route == "A1"
    assert manifest.has_gnss
    assert manifest.recording_directory.name == "drive"
    assert list(json.loads(manifest.encode_json())) == list(fields)
