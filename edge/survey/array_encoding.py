"""Lossless encoding of arrays for the checkpoint, as base64-encoded `.npy` files."""

import base64
import io

import numpy as np


def encode_array(array: np.ndarray) -> str:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return base64.b64encode(buffer.getvalue()).decode()


def decode_array(encoded_array: str) -> np.ndarray:
    return np.load(io.BytesIO(base64.b64decode(encoded_array)))
