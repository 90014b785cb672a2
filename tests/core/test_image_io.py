import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from crackgauge_core.errors import InputError
from crackgauge_core.imaging.image_io import (
    decode_image,
    find_images,
    read_image,
    read_image_shape,
    read_mask,
    write_image,
)

COLOR_IMAGE = cv2.resize(np.random.default_rng(0).integers(30, 256, (6, 8, 3), np.uint8), (128, 96))
GRAY_IMAGE = cv2.cvtColor(COLOR_IMAGE, cv2.COLOR_BGR2GRAY)


def encode_image(suffix, image=COLOR_IMAGE):
    return cv2.imencode(suffix, image)[1].tobytes()


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
@pytest.mark.parametrize("image", [COLOR_IMAGE, GRAY_IMAGE])
def test_lossless_formats_round_trip(suffix, image):
    assert np.array_equal(decode_image(encode_image(suffix, image)), image)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bit_depth", [10, 12, 16])
def test_high_bit_depths_are_scaled_to_uint8(suffix, bit_depth):
    uint16_image = (COLOR_IMAGE / 255 * (2**bit_depth - 1)).round().astype(np.uint16)
    assert np.array_equal(decode_image(encode_image(suffix, uint16_image)), COLOR_IMAGE)


def test_alpha_channel_is_dropped():
    bgra_image = cv2.cvtColor(COLOR_IMAGE, cv2.COLOR_BGR2BGRA)
    assert np.array_equal(decode_image(encode_image(".png", bgra_image)), COLOR_IMAGE)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, image_format, orientation):
    path = tmp_path / "image"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(GRAY_IMAGE).save(path, image_format, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes()))))
    assert np.abs(read_image(path) - expected.astype(int)).max() <= 1
    assert read_image_shape(path) == expected.shape


@pytest.mark.parametrize(
    ("mode", "options"), [("RGB", {"progressive": True}), ("RGB", {"subsampling": 0}), ("CMYK", {})]
)
def test_jpeg_variants_with_trailing_data_are_decoded(mode, options):
    file = io.BytesIO()
    Image.fromarray(COLOR_IMAGE[..., ::-1]).convert(mode).save(file, "JPEG", quality=95, **options)
    assert np.abs(decode_image(file.getvalue() + b"trailing data") - COLOR_IMAGE.astype(int)).mean() < 4


@pytest.mark.parametrize("padding", [bytes(3000), bytes(range(1, 13))], ids=["zeros", "arbitrary"])
def test_padding_before_jpeg_end_marker_is_accepted(padding):
    content = encode_image(".jpg")
    assert np.abs(decode_image(content[:-2] + padding + content[-2:]) - COLOR_IMAGE.astype(int)).mean() < 4


@given(suffix=st.sampled_from([".jpg", ".png", ".tif", ".bmp"]), fraction=st.floats(0, 0.95))
def test_truncated_file_is_rejected(suffix, fraction):
    content = encode_image(suffix)
    with pytest.raises(InputError, match=r"empty|truncated|not a valid"):
        decode_image(content[: int(fraction * len(content))])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_file_with_zeroed_block_is_rejected(suffix):
    content = encode_image(suffix, np.random.default_rng(0).integers(0, 256, (256, 256), np.uint8))
    with pytest.raises(InputError, match="corrupt"):
        decode_image(content[:8192] + bytes(4096) + content[12288:])


@pytest.mark.parametrize("size_px", [(9000, 9000), (40_000, 10), (60_000, 60_000)])
def test_oversized_image_is_rejected_from_header(size_px):
    png = encode_image(".png")
    header = b"IHDR" + struct.pack(">II", *size_px) + png[24:29]
    with pytest.raises(InputError, match="too large"):
        decode_image(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


def test_missing_file_error_names_path(tmp_path):
    with pytest.raises(InputError, match=r"missing\.jpg: No such file"):
        read_image(tmp_path / "missing.jpg")


def test_find_images_skips_hidden_and_other_files(tmp_path):
    for name in ("b.JPG", "a.png", "sub/路 面.tiff", "Thumbs.db", "._b.JPG", ".trash/c.jpg", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in find_images([tmp_path])] == ["a.png", "b.JPG", "路 面.tiff"]


@pytest.mark.parametrize(("suffix", "foreground"), [(".png", 1), (".png", 255), (".jpg", 255), (".png", (0, 0, 128))])
def test_mask_with_any_foreground_value_is_binarized(tmp_path, suffix, foreground):
    path = tmp_path / f"mask{suffix}"
    mask = np.zeros((32, 32, 3), np.uint8)
    mask[8:16] = foreground
    write_image(path, mask)
    assert np.array_equal(read_mask(path, (32, 32)) == 255, mask.any(axis=2))


@pytest.mark.parametrize("gray_value", [0, 255])
def test_mask_with_transparent_background_uses_alpha(tmp_path, gray_value):
    bgra_mask = np.full((32, 32, 4), (gray_value, gray_value, gray_value, 0), np.uint8)
    bgra_mask[8:16, :, 3] = 255
    write_image(tmp_path / "mask.png", bgra_mask)
    assert np.array_equal(read_mask(tmp_path / "mask.png", (32, 32)), bgra_mask[..., 3])


def test_inverted_mask_is_rejected(tmp_path):
    write_image(tmp_path / "mask.png", 255 - 255 * np.eye(32, dtype=np.uint8))
    with pytest.raises(InputError, match="white cracks on black"):
        read_mask(tmp_path / "mask.png", (32, 32))


def test_mask_with_wrong_size_is_rejected(tmp_path):
    write_image(tmp_path / "mask.png", np.eye(32, dtype=np.uint8))
    with pytest.raises(InputError, match="its image is 64x32"):
        read_mask(tmp_path / "mask.png", (32, 64))


@pytest.mark.parametrize("class_values", [(1, 2), (30, 210), ((0, 0, 128), (0, 128, 0)), (1, 255)])
def test_multi_class_mask_is_rejected(tmp_path, class_values):
    mask = np.zeros((32, 32, 3), np.uint8)
    mask[4:8], mask[16:20] = class_values
    write_image(tmp_path / "mask.png", mask)
    with pytest.raises(InputError, match="several classes"):
        read_mask(tmp_path / "mask.png", (32, 32))
