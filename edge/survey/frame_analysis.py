"""The processing of one frame that depends on no other frame. It is stateless, so any thread or host can run it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import simplejpeg

from calibration.scale import ScaleEstimate
from crackgauge_core.errors import InputError
from crackgauge_core.imaging.color import to_gray, to_srgb
from crackgauge_core.imaging.image_io import decode_image
from crackgauge_core.imaging.pyramid import GrayPyramid
from edge.cameras import MountedCamera
from edge.imagery.thumbnail import Thumbnail, create_thumbnail
from edge.measure.crack import Crack
from edge.measure.pipeline import measure_frame
from edge.store.records import pack_polylines
from edge.survey.frame_quality import detect_quality_defect
from edge.survey.frames import REASON_LOST_FRAME, REASON_OBSCURED, Frame
from edge.survey.obstruction import is_view_obscured
from edge.survey.odometry.features import TextureFeatures, extract_features
from edge.survey.seam_texture import SeamTexture, create_seam_texture
from engines.segmentation import Joint, Segmenter

ImageDecoder = Callable[[bytes], np.ndarray]  # Raises InputError.

CROP_MARGIN_PX = 64
MAX_CROP_PIXEL_COUNT = 450_000  # A larger crop is downscaled by an integer factor.
CROP_JPEG_QUALITY = 85


@dataclass(frozen=True)
class CrackCrop:
    """The region of a frame around one crack."""

    jpeg: bytes
    packed_polylines: bytes  # in the crop's pixel coordinates
    downscale_factor: int


@dataclass(frozen=True)
class FrameAnalysis:
    """The result of analyzing one frame."""

    frame: Frame
    gap_reason: str | None = None  # the gap reason, if the frame is unusable
    read_error: str | None = None  # the error message, if its image could not be read
    encoded_image: bytes = b""
    image_shape: tuple[int, int] = (0, 0)  # rows, columns
    scale_estimate: ScaleEstimate | None = None  # None if the frame was not measured
    cracks: tuple[tuple[Crack, CrackCrop], ...] = ()
    joints: tuple[Joint, ...] = ()
    thumbnail: Thumbnail | None = None  # None if the frame was not measured
    features: TextureFeatures | None = None  # None if the frame was not measured
    seam_texture: SeamTexture | None = None  # only for a measured frame of one of several cameras
    warnings: Mapping[str, str] = field(default_factory=dict)  # by topic; set by the stages that compare frames


FrameMapper = Callable[[Callable[[Frame], FrameAnalysis], Iterable[Frame]], Iterator[FrameAnalysis]]


def analyze_frame(
    frame: Frame, cameras: Sequence[MountedCamera], segmenter: Segmenter, decoder: ImageDecoder = decode_image
) -> FrameAnalysis:
    """Decode, check and measure one frame.

    An unreadable image becomes a lost frame. An image size that differs from the rig's raises InputError, because it
    would affect every frame.
    """
    if frame.load_image is None:
        return FrameAnalysis(frame, frame.gap_reason)
    rig = cameras[frame.camera_index].rig
    try:
        encoded_image = frame.load_image()
        image = decoder(encoded_image)
    except (InputError, OSError) as error:
        return FrameAnalysis(frame, REASON_LOST_FRAME, str(error))
    if quality_defect := detect_quality_defect(image, rig.tone):
        return FrameAnalysis(frame, quality_defect, encoded_image=encoded_image)
    pyramid = GrayPyramid(image)
    if is_view_obscured(pyramid, rig.tone):
        return FrameAnalysis(frame, REASON_OBSCURED, encoded_image=encoded_image)
    measurement = measure_frame(image, rig, segmenter)
    cracks = tuple((crack, _crop_crack(image, crack, rig.tone)) for crack in measurement.cracks)
    return FrameAnalysis(
        frame,
        encoded_image=encoded_image,
        image_shape=measurement.shape,
        scale_estimate=measurement.scale_estimate,
        cracks=cracks,
        joints=measurement.segmentation.joints,
        thumbnail=create_thumbnail(pyramid, rig, measurement.scale_estimate, len(cameras)),
        features=extract_features(pyramid, rig),
        seam_texture=create_seam_texture(pyramid, rig.tone) if len(cameras) > 1 else None,
    )


def _crop_crack(image: np.ndarray, crack: Crack, tone: str) -> CrackCrop:
    points_px = np.concatenate(crack.polylines)[:, :2]
    left, top = np.maximum(points_px.min(axis=0) - CROP_MARGIN_PX, 0).astype(int)
    right, bottom = (points_px.max(axis=0) + CROP_MARGIN_PX).astype(int)
    crop = to_srgb(to_gray(image[top:bottom, left:right]), tone)
    downscale_factor = int(np.ceil((crop.size / MAX_CROP_PIXEL_COUNT) ** 0.5))
    crop = GrayPyramid(crop).get_level(downscale_factor)
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(crop)[..., None], CROP_JPEG_QUALITY, "GRAY", "Gray", True)

    pixel_center_offset = (downscale_factor - 1) / 2
    origin_px = np.array([left + pixel_center_offset, top + pixel_center_offset, 0])
    crop_polylines_px = [(polyline - origin_px) / downscale_factor for polyline in crack.polylines]
    return CrackCrop(jpeg, pack_polylines(crop_polylines_px), downscale_factor)
