"""Discovery, decoding and writing of images and masks. Every failure is an `InputError`."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from crackgauge_core.errors import InputError, prefix_errors
from crackgauge_core.imaging.bayer import demosaic_if_raw
from crackgauge_core.imaging.color import GRAYSCALE_NDIM, to_gray
from crackgauge_core.imaging.jpeg import decode_jpeg, verify_tiff_jpeg_data

SUPPORTED_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp"}
UNSUPPORTED_SUFFIXES = {".heic", ".heif", ".avif", ".webp"}  # Listed too, so that each file is reported as an error.
MAX_PIXEL_COUNT = 70_000_000
MAX_SIDE_PX = 32_000
MAX_IMAGE_BYTES = 512 << 20

MASK_FOREGROUND = 255
MAX_FOREGROUND_FRACTION = 0.75  # A mask with more foreground is assumed to be inverted.
SAME_CLASS_RATIO = 0.9  # Gray values above this fraction of the maximum belong to one class.
# Antialiasing produces many gray values, class labels few. Downscaling a white mask by 2 produces the fewest: 4.
MIN_ANTIALIASED_VALUE_COUNT_WHITE = 4
MIN_ANTIALIASED_VALUE_COUNT = 16

_TOO_LARGE_MESSAGE = (
    f"the image is too large; the limits are {MAX_PIXEL_COUNT // 10**6} Mpx and {MAX_SIDE_PX} px per side"
)
_CORRUPT_MESSAGE = "the image is truncated or corrupt"
_EXIF_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
_EXIF_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # Orientation to cv2.flip code, applied after transposing.


def find_images(paths: Iterable[Path], extra_suffixes: Iterable[str] = ()) -> Iterator[Path]:
    """Yield each file in `paths`, and the non-hidden images under each directory, recursively and sorted by path."""
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        for candidate in sorted(path.rglob("*")):
            is_hidden = any(part.startswith(".") for part in candidate.relative_to(path).parts)
            has_image_suffix = candidate.suffix.lower() in {*SUPPORTED_SUFFIXES, *UNSUPPORTED_SUFFIXES, *extra_suffixes}
            if has_image_suffix and not is_hidden and not candidate.is_dir():
                yield candidate


def list_images(paths: Sequence[Path]) -> list[Path]:
    """Return the result of `find_images`, and raise `InputError` if it is empty."""
    if not (image_paths := list(find_images(paths))):
        raise InputError(f"no JPEG, PNG, TIFF or BMP image in {', '.join(map(str, paths))}")
    return image_paths


def _decode_upright_jpeg(content: bytes, header: Image.Image) -> np.ndarray:
    image = decode_jpeg(content, is_gray=header.mode == "L")
    orientation = header.getexif().get(ExifTags.Base.Orientation, 1)
    image = image[..., 0] if image.shape[2] == 1 else image
    image = cv2.transpose(image) if orientation in _EXIF_TRANSPOSED_ORIENTATIONS else image
    return cv2.flip(image, _EXIF_FLIP_CODES[orientation]) if orientation in _EXIF_FLIP_CODES else image


def _decode_with_opencv(content: bytes, header: Image.Image) -> np.ndarray:
    if isinstance(header, TiffImagePlugin.TiffImageFile) and header.info.get("compression") != "raw":
        if header.info.get("compression") == "jpeg":
            verify_tiff_jpeg_data(content, header.tag_v2)
        header.load()  # Pillow raises on a corrupt strip, which OpenCV would decode as black.
        header.close()
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if image is None:
        raise InputError(_CORRUPT_MESSAGE)
    return _convert_to_uint8(image)


def _convert_to_uint8(image: np.ndarray) -> np.ndarray:
    if image.dtype == np.uint16:
        # Cameras with 10 to 14 bits store unscaled values in 16 bits, so infer the bit depth from the maximum.
        max_value = int(image.max())
        bit_depth = next(bit_depth for bit_depth in (8, 10, 12, 14, 16) if max_value < 1 << bit_depth)
        return cv2.convertScaleAbs(image, alpha=255 / ((1 << bit_depth) - 1))
    if image.dtype != np.uint8:
        raise InputError(f"the pixel type is {image.dtype}; save the image with 8 or 16 bits per channel")
    return image


@contextmanager
def _open_header(source: io.BytesIO | Path) -> Iterator[Image.Image]:
    """Open the image lazily and check its size. Decoder exceptions raised in the block become `InputError`."""
    try:
        with Image.open(source, formats=("JPEG", "PNG", "BMP", "TIFF")) as header:
            if header.width * header.height > MAX_PIXEL_COUNT or max(header.size) > MAX_SIDE_PX:
                raise InputError(_TOO_LARGE_MESSAGE)
            yield header
    except UnidentifiedImageError:
        raise InputError("the file is not a valid JPEG, PNG, TIFF or BMP image") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(_TOO_LARGE_MESSAGE) from None
    except (OSError, ValueError, SyntaxError, cv2.error) as error:
        raise InputError(getattr(error, "strerror", None) or f"{_CORRUPT_MESSAGE} ({error})") from None


@contextmanager
def _wrap_file_errors(path: Path) -> Iterator[None]:
    """Convert `OSError` to `InputError`, and prefix the message with `path`."""
    try:
        with prefix_errors(path):
            yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def decode_image(content: bytes) -> np.ndarray:
    """Return a uint8 image, grayscale (rows, columns) or BGR (rows, columns, 3), with its EXIF orientation applied."""
    if not content:
        raise InputError("the file is empty")
    with _open_header(io.BytesIO(content)) as header:
        is_jpeg = header.format in ("JPEG", "MPO")
        image = _decode_upright_jpeg(content, header) if is_jpeg else _decode_with_opencv(content, header)
    return demosaic_if_raw(image, search_patches=not is_jpeg) if image.ndim == GRAYSCALE_NDIM else image


def read_image(path: Path) -> np.ndarray:
    """Read `path` and decode it with `decode_image`. Error messages start with `path`."""
    with _wrap_file_errors(path):
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise InputError(f"the file is over {MAX_IMAGE_BYTES >> 20} MB, the limit for an image")
        return decode_image(path.read_bytes())


def read_image_shape(path: Path) -> tuple[int, int]:
    """Return (rows, columns) from the file's header, with its EXIF orientation applied."""
    with _wrap_file_errors(path), _open_header(path) as header:
        # Pillow has already applied the orientation to the size of a TIFF.
        is_transposed = (
            header.format != "TIFF" and header.getexif().get(ExifTags.Base.Orientation) in _EXIF_TRANSPOSED_ORIENTATIONS
        )
        return header.size if is_transposed else header.size[::-1]


def read_label_image(path: Path, image_shape: tuple[int, ...]) -> np.ndarray:
    """Read a label image as uint8 (rows, columns): its alpha channel if the background is transparent, else gray."""
    label_image = to_gray(read_image(path))
    if label_image.shape != image_shape[:2]:
        raise InputError(
            f"{path} is {label_image.shape[1]}x{label_image.shape[0]} px, "
            f"but its image is {image_shape[1]}x{image_shape[0]}"
        )
    with _wrap_file_errors(path), _open_header(path) as header:
        if header.has_transparency_data:
            alpha = np.array(ImageOps.exif_transpose(header).convert("RGBA").getchannel("A"))
            if alpha.min() == 0 < alpha.max():
                return alpha
    return label_image


def list_gray_values(gray_image: np.ndarray) -> list[int]:
    """Return the distinct values of a uint8 image in ascending order."""
    return np.flatnonzero(cv2.calcHist([gray_image], [0], None, [256], [0, 256])).tolist()


def binarize_mask(label_image: np.ndarray, path: Path) -> np.ndarray:
    """Return 255 for crack pixels and 0 elsewhere. `path` is only used in error messages.

    Accepts any single foreground value, including one antialiased by JPEG compression or resizing.
    Rejects multi-class and inverted masks.
    """
    gray_values = list_gray_values(label_image)
    foreground_values = gray_values[1:] or gray_values
    max_value = gray_values[-1]
    min_value_count = MIN_ANTIALIASED_VALUE_COUNT_WHITE if max_value == MASK_FOREGROUND else MIN_ANTIALIASED_VALUE_COUNT
    if foreground_values[0] < SAME_CLASS_RATIO * max_value and len(foreground_values) < min_value_count:
        raise InputError(
            f"{path} has several classes, with the gray values {gray_values}; a mask must be white cracks on black"
        )
    mask = cv2.threshold(label_image, max_value // 2, MASK_FOREGROUND, cv2.THRESH_BINARY)[1]
    if cv2.countNonZero(mask) > MAX_FOREGROUND_FRACTION * mask.size:
        raise InputError(
            f"{path} marks over {MAX_FOREGROUND_FRACTION:.0%} of the image as crack; "
            "a mask must be white cracks on black"
        )
    return mask


def read_mask(path: Path, image_shape: tuple[int, ...]) -> np.ndarray:
    """Read a binary crack mask, uint8 (rows, columns) with values 0 and 255, for an image of `image_shape`."""
    return binarize_mask(read_label_image(path, image_shape), path)


def write_image(path: Path, image: np.ndarray) -> None:
    """Encode `image` in the format of the suffix of `path`. cv2.imwrite fails on non-ASCII paths on Windows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
