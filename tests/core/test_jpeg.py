import io

import cv2
import numpy as np
import pytest
from PIL import Image

from crackgauge_core.errors import InputError
from crackgauge_core.imaging.image_io import decode_image

RNG = np.random.default_rng(0)
IMAGE = cv2.resize(RNG.integers(30, 256, (96, 128, 3), np.uint8), (384, 256))
TRAILERS = {
    "empty": b"",
    "text": b"device-id=0123;" * 40,
    "zeros": bytes(30_000),
    "binary": RNG.bytes(5000),
    "binary without markers": RNG.bytes(5000).replace(b"\xff", b""),
}
ENCODER_OPTIONS = [{}, {"progressive": True}, {"restart_marker_rows": 1}]


def encode_image(file_format="JPEG", mode="RGB", **options):
    Image.fromarray(IMAGE).convert(mode).save(file := io.BytesIO(), file_format, quality=92, **options)
    return file.getvalue()


@pytest.mark.parametrize("options", ENCODER_OPTIONS)
@pytest.mark.parametrize("end_marker", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("trailer_name", TRAILERS)
def test_data_after_complete_scans_is_ignored(trailer_name, end_marker, options):
    content = encode_image(**options)
    image = decode_image(content[:-2] + TRAILERS[trailer_name] + end_marker)
    assert np.array_equal(image, decode_image(content))


@pytest.mark.parametrize("options", ENCODER_OPTIONS)
@pytest.mark.parametrize("end_marker", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("trailer_name", ["empty", "text", "zeros", "binary"])
@pytest.mark.parametrize("fraction", [0.3, 0.9, 0.98])
def test_truncated_scan_is_rejected_despite_trailer(fraction, trailer_name, end_marker, options):
    content = encode_image(**options)
    with pytest.raises(InputError, match="truncated or corrupt"):
        decode_image(content[: int(fraction * len(content))] + TRAILERS[trailer_name] + end_marker)


def test_progressive_image_without_last_scan_is_rejected():
    content = encode_image(progressive=True)
    with pytest.raises(InputError, match="scan is missing"):
        decode_image(content[: content.rindex(b"\xff\xda")])


def test_header_warning_does_not_hide_truncation():
    content = encode_image().replace(b"JFIF\x00\x01", b"JFIF\x00\x02")
    assert decode_image(content).shape == IMAGE.shape
    with pytest.raises(InputError, match="truncated or corrupt"):
        decode_image(content[: len(content) // 2] + b"\xff\xd9")


@pytest.mark.parametrize("mode", ["L", "RGB", "YCbCr", "CMYK"])
@pytest.mark.parametrize("replacement", [bytes(600), RNG.bytes(600), b"\xff\xd9"], ids=["zeros", "binary", "marker"])
def test_corrupt_jpeg_strip_in_tiff_is_rejected(mode, replacement):
    content = encode_image("TIFF", mode, compression="jpeg")
    assert decode_image(content).shape[:2] == IMAGE.shape[:2]
    offset = len(content) // 2
    with pytest.raises(InputError, match="truncated or corrupt"):
        decode_image(content[:offset] + replacement + content[offset + len(replacement) :])
