"""JPEG decoding that tolerates data around the scans, and rejects truncated or corrupt scans (ITU-T T.81).

OpenCV and Pillow silently fill the missing part of a corrupt scan, so this module uses simplejpeg's strict mode.
"""

import io
import re
from collections.abc import Iterator

import numpy as np
import simplejpeg
from PIL import Image, TiffImagePlugin

START_OF_IMAGE = b"\xff\xd8"
END_OF_IMAGE = b"\xff\xd9"
_STUFFED_BYTE = b"\xff\x00"
_MARKER_PATTERN = re.compile(rb"\xff+[^\x00\xd0-\xd7\xff]")  # Restart markers are part of a scan.
_START_OF_SCAN_CODE = 0xDA
_START_OF_FRAME_CODES = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)
_PROGRESSIVE_CODES = (0xC2, 0xCA)
_COEFFICIENT_COUNT = 64
_SEQUENTIAL_SCAN_PARAMETERS = bytes([0, _COEFFICIENT_COUNT - 1, 0])
_JFIF_VERSION_PATTERN = re.compile(rb"(?<=^\xff\xe0..JFIF\x00).", re.DOTALL)

_EXTRANEOUS_BYTES_ERROR = re.compile(r"(\d+) extraneous bytes before marker 0xd([0-79])")
_UNSUPPORTED_FORMAT_ERROR = re.compile("subsampling|colorspace|color conversion")  # Pillow supports more formats.
_MAX_ARBITRARY_BYTES = 16  # Some webcams append a few bytes to a scan. It also covers the decoder's read-ahead.
_SAMPLE_BYTES = 64
_MAX_TEXT_DISTINCT_FRACTION = 0.6  # Entropy-coded data has about 0.9 distinct values per byte in such a sample.
_MIN_COMMON_BYTE_FRACTION = 0.9
_MIN_EXPECTED_STUFFING_COUNT = 5  # With this expectation, 99% of entropy-coded data contains a stuffed byte.


def decode_jpeg(content: bytes, is_gray: bool) -> np.ndarray:
    """Return uint8 (rows, columns, 1) or BGR (rows, columns, 3). Raise `ValueError` if the scans are incomplete."""
    color_space = "GRAY" if is_gray else "BGR"
    try:
        return simplejpeg.decode_jpeg(content, color_space, fastupsample=True)
    except ValueError:
        stream, has_end_marker = _extract_image_stream(content)
    try:
        return simplejpeg.decode_jpeg(stream + END_OF_IMAGE, color_space, fastupsample=True)
    except ValueError as error:
        if _has_only_trailing_data(str(error), stream, has_end_marker):
            return simplejpeg.decode_jpeg(stream + END_OF_IMAGE, color_space, fastupsample=True, strict=False)
        if not _UNSUPPORTED_FORMAT_ERROR.search(str(error)):
            raise
    with Image.open(io.BytesIO(stream + END_OF_IMAGE)) as image:
        pixels = np.atleast_3d(np.asarray(image.convert("L" if is_gray else "RGB")))
    return np.ascontiguousarray(pixels[..., ::-1])


def _split_segments(content: bytes) -> Iterator[tuple[bytes, int]]:
    """Yield each marker segment, with its marker, and its end offset. Data between segments is skipped."""
    offset = len(START_OF_IMAGE)
    while (marker := _MARKER_PATTERN.search(content, offset)) and not marker[0].endswith(END_OF_IMAGE):
        offset = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2], "big")
        if offset > len(content):
            return
        yield content[marker.end() - 2 : offset], offset


def _extract_image_stream(content: bytes) -> tuple[bytes, bool]:
    """Return the stream up to the end of the scan that completes the image, and whether the end marker follows."""
    parts = [START_OF_IMAGE]
    pending_coefficients: set[tuple[int, int]] = set()  # (component id, coefficient index)
    is_progressive = False
    for segment, end_offset in _split_segments(content):
        if segment[1] in _START_OF_FRAME_CODES:
            is_progressive = segment[1] in _PROGRESSIVE_CODES
            pending_coefficients = {
                (component_id, index) for component_id in segment[10::3] for index in range(_COEFFICIENT_COUNT)
            }
        if segment[1] != _START_OF_SCAN_CODE:
            parts.append(_JFIF_VERSION_PATTERN.sub(b"\x01", segment))  # The decoder rejects other major versions.
            continue
        # A sequential scan ignores these parameters, and some phones write zeros.
        parameters = segment[-3:] if is_progressive else _SEQUENTIAL_SCAN_PARAMETERS
        first_index, last_index, bit_positions = parameters
        next_marker = _MARKER_PATTERN.search(content, end_offset)
        parts += [segment[:-3], parameters, content[end_offset : next_marker.start() if next_marker else None]]
        if bit_positions % 16 == 0:  # The scan includes the least significant bit.
            indices = range(first_index, last_index + 1)
            pending_coefficients -= {(component_id, index) for component_id in segment[5:-3:2] for index in indices}
        if not pending_coefficients:
            return b"".join(parts), bool(next_marker and next_marker[0].endswith(END_OF_IMAGE))
    raise ValueError("a scan is missing")


def _has_only_trailing_data(message: str, stream: bytes, has_end_marker: bool) -> bool:
    """Return whether all pixels of `stream` are intact, although the strict decoder reported `message`."""
    match = _EXTRANEOUS_BYTES_ERROR.search(message)
    if match is None:
        return False
    byte_count = int(match[1])
    if byte_count <= _MAX_ARBITRARY_BYTES:
        return True
    is_after_last_block = match[2] == "9"
    return is_after_last_block and _is_foreign_data(stream[:-byte_count], stream[-byte_count:], has_end_marker)


def _is_foreign_data(decoded: bytes, remainder: bytes, has_end_marker: bool) -> bool:
    """Distinguish appended data from the rest of a scan in which the decoder lost synchronization."""
    sample = remainder[:_SAMPLE_BYTES]
    last_decoded = decoded[:-_MAX_ARBITRARY_BYTES][-_SAMPLE_BYTES:]
    if sum(value in sample for value in last_decoded) > _MIN_COMMON_BYTE_FRACTION * len(last_decoded):
        return False  # The last blocks were decoded from the same kind of data, such as a zero-filled region.
    if not has_end_marker:
        return True
    if _STUFFED_BYTE in remainder:
        return False
    is_text_or_padding = len(set(sample)) < _MAX_TEXT_DISTINCT_FRACTION * len(sample)
    expected_stuffing_count = decoded.count(_STUFFED_BYTE) * len(remainder) / len(decoded)
    return is_text_or_padding or expected_stuffing_count > _MIN_EXPECTED_STUFFING_COUNT


def verify_tiff_jpeg_data(content: bytes, tags: TiffImagePlugin.ImageFileDirectory_v2) -> None:
    """Raise `ValueError` if a JPEG-compressed strip or tile is corrupt. libtiff only logs a warning."""
    shared_tables = tags.get(TiffImagePlugin.JPEGTABLES, START_OF_IMAGE).removesuffix(END_OF_IMAGE)
    offsets = tags.get(TiffImagePlugin.TILEOFFSETS) or tags.get(TiffImagePlugin.STRIPOFFSETS, ())
    byte_counts = tags.get(TiffImagePlugin.TILEBYTECOUNTS) or tags.get(TiffImagePlugin.STRIPBYTECOUNTS, ())
    for offset, byte_count in zip(offsets, byte_counts, strict=True):
        try:
            simplejpeg.decode_jpeg(shared_tables + content[offset + len(START_OF_IMAGE) : offset + byte_count], "GRAY")
        except ValueError as error:
            if not _UNSUPPORTED_FORMAT_ERROR.search(str(error)):
                raise
