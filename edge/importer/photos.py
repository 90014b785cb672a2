"""Selection of the usable photos, and their conversion to the frames of a recording."""

import hashlib
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pillow_heif import register_heif_opener
from tqdm import tqdm

from crackgauge_core.errors import InputError, prefix_errors
from crackgauge_core.imaging.image_io import MAX_IMAGE_BYTES, MAX_PIXEL_COUNT, decode_image
from crackgauge_core.parallel import map_in_order
from edge.importer.clip import SECOND_NS, Clip, Geotag, ImageStep
from edge.importer.exif import PhotoMetadata, parse_photo_metadata
from edge.importer.frames import FrameWriter, compute_features, encode_jpeg, measure_step_px
from edge.importer.timestamps import spread_whole_seconds
from edge.survey.odometry.features import TextureFeatures

PHOTO_FORMATS = ("JPEG", "HEIF", "PNG", "TIFF")
_CLOCKWISE_TURNS_BY_ORIENTATION = {1: 0, 6: 1, 3: 2, 8: 3}
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError)

ErrorHandler = Callable[[str], None]


@dataclass(frozen=True)
class Photo:
    path: Path
    image_format: str
    metadata: PhotoMetadata
    time_ns: int  # UTC if any photo states its zone, and otherwise the camera's clock


def _describe_decoder_error(error: Exception) -> str:
    return getattr(error, "strerror", None) or "the file is not a complete JPEG, HEIC, PNG or TIFF image"


def _read_header(path: Path, requires_geotag: bool) -> tuple[str, PhotoMetadata]:
    try:
        with Image.open(path, formats=PHOTO_FORMATS) as image:
            if image.width * image.height > MAX_PIXEL_COUNT or path.stat().st_size > MAX_IMAGE_BYTES:
                raise InputError(f"the photo is over {MAX_PIXEL_COUNT // 10**6} Mpx or {MAX_IMAGE_BYTES >> 20} MB")
            image_format = image.format or ""
            metadata = parse_photo_metadata(image)
    except _DECODER_ERRORS as error:
        raise InputError(_describe_decoder_error(error)) from None
    if requires_geotag and metadata.geotag is None:
        raise InputError("the photo has no geotag; pass --track, or use the camera's original file")
    if metadata.local_time_ns is None:
        raise InputError("the photo has no capture time in its EXIF data; use the camera's original file")
    return image_format, metadata


def _get_natural_sort_key(path: Path) -> str:
    """Order IMG_9 before IMG_10."""
    return re.sub(r"\d+", lambda match: match[0].zfill(20), str(path))


def scan_photos(paths: Sequence[Path], requires_geotag: bool, report_error: ErrorHandler) -> list[Photo]:
    """Return the photos that have a time and the most common size, in capture order. Report each of the others."""
    register_heif_opener()
    headers = {}
    for path in sorted(paths, key=_get_natural_sort_key):
        try:
            headers[path] = _read_header(path, requires_geotag)
        except InputError as error:
            report_error(f"{path}: {error}")
    if not headers:
        return []
    sizes_px = Counter(tuple(sorted(metadata.size_px)) for _, metadata in headers.values())
    [(common_size_px, _)] = sizes_px.most_common(1)
    zone_offsets_s = [metadata.zone_offset_s for _, metadata in headers.values() if metadata.zone_offset_s is not None]
    default_zone_offset_s = Counter(zone_offsets_s or [0]).most_common(1)[0][0]

    photos = []
    for path, (image_format, metadata) in headers.items():
        if tuple(sorted(metadata.size_px)) != common_size_px:
            report_error(
                f"{path}: the photo is {metadata.size_px[0]}x{metadata.size_px[1]} px, unlike most of the others, "
                "so its scale differs; import each camera's photos separately"
            )
            continue
        assert metadata.local_time_ns is not None
        zone_offset_s = default_zone_offset_s if metadata.zone_offset_s is None else metadata.zone_offset_s
        photos.append(Photo(path, image_format, metadata, metadata.local_time_ns - zone_offset_s * SECOND_NS))
    return sorted(photos, key=lambda photo: photo.time_ns)


@dataclass(frozen=True)
class _ConvertedPhoto:
    content: bytes
    suffix: str
    features: TextureFeatures


def _count_correction_turns(metadata: PhotoMetadata, reference: PhotoMetadata) -> int:
    """Return the counterclockwise quarter turns that give a photo the orientation of `reference`.

    A camera that faces down cannot detect its orientation from gravity, so its orientation tag changes at random.
    """
    turns = _CLOCKWISE_TURNS_BY_ORIENTATION
    if metadata.size_px != reference.size_px or not {metadata.orientation, reference.orientation} <= turns.keys():
        return 0
    return (turns[metadata.orientation] - turns[reference.orientation]) % 4


def _decode_photo(content: bytes, image_format: str) -> np.ndarray:
    if image_format != "HEIF":
        return decode_image(content)
    with Image.open(io.BytesIO(content), formats=["HEIF"]) as image:
        return np.ascontiguousarray(np.asarray(image.convert("RGB"))[..., ::-1])


def _convert_photo(photo: Photo, reference: PhotoMetadata) -> _ConvertedPhoto | str:
    """Return the frame, which is the unchanged file where possible, or an error message."""
    try:
        with prefix_errors(photo.path):
            content = photo.path.read_bytes()
            image = _decode_photo(content, photo.image_format)
    except InputError as error:
        return str(error)
    except _DECODER_ERRORS as error:
        return f"{photo.path}: {_describe_decoder_error(error)}"
    suffix = photo.path.suffix.lower() if photo.image_format in ("PNG", "TIFF") else ".jpg"
    turn_count = _count_correction_turns(photo.metadata, reference)
    if turn_count or photo.image_format == "HEIF":
        image = np.ascontiguousarray(np.rot90(image, turn_count))
        content = encode_jpeg(image)
        suffix = ".jpg"
    return _ConvertedPhoto(content, suffix, compute_features(image))


def _select_reference(photos: Sequence[Photo]) -> PhotoMetadata:
    """Return the metadata of a photo with the most common orientation."""
    [(orientation, _)] = Counter(photo.metadata.orientation for photo in photos).most_common(1)
    return next(photo.metadata for photo in photos if photo.metadata.orientation == orientation)


def write_photos(
    photos: Sequence[Photo], writer: FrameWriter, report_error: ErrorHandler
) -> tuple[Clip, list[Geotag | None]]:
    """Write each intact photo once. Return their clip and their geotags."""
    convert = partial(_convert_photo, reference=_select_reference(photos))
    results = tqdm(map_in_order(convert, photos), total=len(photos), unit=" photos", disable=None, leave=False)
    unique_photos = []  # with the unreadable ones, which also took a position in their second
    image_names: dict[int, str] = {}  # by index into `unique_photos`
    digests = set()
    steps = []
    previous_features = None
    for photo, result in zip(photos, results, strict=True):
        if isinstance(result, str):
            report_error(result)
            unique_photos.append(photo)
            continue
        digest = (photo.time_ns, hashlib.sha256(result.content).digest())
        if digest in digests:
            continue
        digests.add(digest)
        if previous_features:
            step_px = measure_step_px(previous_features, result.features)
            if step_px is not None:
                steps.append(ImageStep(len(image_names) - 1, len(image_names), step_px))
        previous_features = result.features
        image_names[len(unique_photos)] = writer.write_frame(result.content, result.suffix)
        unique_photos.append(photo)

    times_ns = np.array([photo.time_ns for photo in unique_photos])
    uncertainty_s = 0.0
    if not (times_ns % SECOND_NS).any():
        times_ns, uncertainty_s = spread_whole_seconds(times_ns)
    clip = Clip(
        name="the photos",
        image_names=list(image_names.values()),
        camera_times_ns=times_ns[list(image_names)],
        has_zone=any(photo.metadata.zone_offset_s is not None for photo in photos),
        frame_uncertainty_s=uncertainty_s,
        steps=steps,
    )
    return clip, [unique_photos[index].metadata.geotag for index in image_names]
