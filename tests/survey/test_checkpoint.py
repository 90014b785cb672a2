import base64
import io
import json

import numpy as np
import pytest

from crackgauge_core.errors import InputError
from edge.survey.checkpoint import decode_checkpoint, encode_checkpoint


def encode_array(values):
    buffer = io.BytesIO()
    np.save(buffer, np.array(values))
    return base64.b64encode(buffer.getvalue()).decode()


@pytest.fixture
def document():
    """A checkpoint with the literal keys of commit 70d0f93. The values differ, to detect exchanged fields."""
    pose = {"number": 4, "time_ns": 5, "chainage_m": 1.5, "by_wheel": True, "lon": 2.5, "lat": 51.5}
    pose |= {"heading_deg": 90.0, "fix": "rtk", "position_uncertainty_m": 0.04}
    observation = {"place": pose, "scale": {"mm_per_px": 0.8, "source": "lasers", "uncertainty": 0.01}}
    observation |= {"confidence": 0.9, "width_uncertainty_px": 0.3, "below_resolution": False}
    observation |= {"evidence": {"jpeg": "_9j_", "packed": "AAEC", "shrink": 2}}
    polyline = encode_array([[1.5, 2.5, 3.5, 8, 3], [4.5, 5.5, 6.5, 8, 3]])
    progress = {"last_frame": 4, "frames": 5, "started_ns": 1, "ended_ns": 9, "from_m": 0.1, "to_m": 0.2}
    progress |= {"width_m": 0.3, "finished": False, "cracks": 0, "kept": 2, "cracked_not_kept": 3}
    coverage = {"from_m": -0.2, "to_m": 1.7, "centre_m": 1.5, "step_m": 0.4, "half_m": 0.2, "reached_m": 1.9}
    coverage |= {"causes": [[1.8, "blurred"]], "width_sum_m": 3.2, "widths": 5}
    return {
        "progress": progress,
        "coverage": coverage,
        "joiner": {
            "clusters": {"9": {"strokes": [polyline], "sightings": {"8": observation}, "segments": {"3": 1}}},
            "in_view": encode_array([1 + 2j]),
            "stored_at": encode_array([3 + 4j]),
            "owners": encode_array([9]),
            "last": pose,
            "keys": 9,
        },
        "scale": [1.5, 0.8],
        "width_m": 0.64,
        "last": pose,
        "tracked_m": 0.0,
        "cracks": 3,
        "rows": 6,
    }


def test_released_checkpoint_round_trips_with_same_keys(document):
    state = decode_checkpoint(json.dumps(document).encode())
    encoded_text = encode_checkpoint(state).decode()
    assert '"filled":false' in encoded_text
    encoded_document = json.loads(
        encoded_text, object_hook=lambda fields: {key: fields[key] for key in fields.keys() - {"filled"}}
    )
    assert encoded_document.items() >= (document | {"version": 2}).items()
    assert state.tracker.points.frame_points_mm.tolist() == [[1, 2]]
    assert state.tracker.clusters[9].polylines[0].crack_numbers.tolist() == [3, 3]
    assert state.allocate_row_id() == 7
    assert state.allocate_crack_number() == 4


@pytest.mark.parametrize(
    ("modify_document", "expected_message"),
    [
        (lambda document: document.pop("rows"), "'rows': Field required"),
        (lambda document: document.update(row_count=6), "'row_count': Extra inputs"),
        (lambda document: document["joiner"]["last"].update(camera=1), r"\.camera': Extra inputs"),
        (lambda document: document["coverage"].pop("to_m"), "'coverage.to_m': Field required"),
        (lambda document: document.update(version=99), "has version 99"),
    ],
)
def test_schema_mismatch_is_rejected(document, modify_document, expected_message):
    modify_document(document)
    with pytest.raises(InputError, match=expected_message):
        decode_checkpoint(json.dumps(document).encode())
