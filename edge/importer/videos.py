"""Decoding of videos into the frames of a recording. One frame at a time is in memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from tqdm import tqdm

from crackgauge_core.errors import InputError
from crackgauge_core.timestamps import to_time_ns
from edge.importer.clip import MAX_TIME_NS, SECOND_NS, Clip, ImageStep
from edge.importer.frames import FrameWriter, compute_features, encode_jpeg, measure_step_px
from edge.survey.odometry.features import TextureFeatures

VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".mkv", ".avi", ".mts", ".m2ts", ".webm"}
# FFmpeg selects a demuxer by content. Playlists are excluded, because they open other files and URLs.
_OPEN_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpegts", "protocol_whitelist": "file"}
MIN_STEP_FRACTION = 0.25  # of the shorter image side. A frame that has moved less since the last one is redundant.
MIN_FINAL_STEP_PX = 8
START_UNCERTAINTY_S = 1.0  # A container's creation time has whole seconds.
MAX_CHAPTER_GAP_NS = 3 * SECOND_NS // 2
MAX_MISSING_END_NS = SECOND_NS


@dataclass(frozen=True)
class Video:
    path: Path
    start_ns: int | None  # The camera's clock, as if it showed UTC.
    has_zone: bool
    duration_ns: int
    size_px: tuple[int, int]


@contextmanager
def _open_video(path: Path) -> Iterator[InputContainer]:
    """Convert the FFmpeg errors of the block to `InputError`."""
    try:
        with av.open(str(path.absolute()), options=_OPEN_OPTIONS) as container:
            if not container.streams.video:
                raise InputError(f"{path}: the file has no video stream")
            yield container
    except av.FFmpegError as error:
        raise InputError(f"{path}: the video is unreadable or incomplete ({error.strerror})") from None


def _parse_time_ns(text: str | None) -> int | None:
    """FFmpeg joins the values of a repeated key with semicolons."""
    for time_format in ("%Y-%m-%dT%H:%M:%S.%f%z", "%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M:%S"):
        with suppress(ValueError):
            time_ns = to_time_ns(datetime.strptime((text or "").partition(";")[0], time_format))
            return time_ns if 0 < time_ns < MAX_TIME_NS else None
    return None


def probe_video(path: Path) -> Video:
    """`creation_time` should be UTC, but most cameras other than phones write their local time."""
    with _open_video(path) as container:
        stream = container.streams.video[0]
        metadata = {key.lower(): value for key, value in (stream.metadata | container.metadata).items()}
        duration_ns = (container.duration or 0) * SECOND_NS // av.time_base
        if stream.duration and stream.time_base:
            duration_ns = round(stream.duration * stream.time_base * SECOND_NS)
        size_px = (stream.codec_context.width, stream.codec_context.height)
    if start_ns := _parse_time_ns(metadata.get("com.apple.quicktime.creationdate")):
        return Video(path, start_ns, True, duration_ns, size_px)
    start_ns = _parse_time_ns(metadata.get("creation_time"))
    if start_ns and "com.android.version" in metadata:  # Android writes the time at which the recording ended.
        return Video(path, start_ns - duration_ns, True, duration_ns, size_px)
    return Video(path, start_ns, False, duration_ns, size_px)


def group_chapters(videos: Sequence[Video]) -> list[list[Video]]:
    """Group the files into which a camera split one recording: each has the first one's time, or starts at its end."""
    groups: list[list[Video]] = []
    for video in sorted(videos, key=lambda video: (video.start_ns or 0, video.path)):
        first_start_ns = groups[-1][0].start_ns if groups else None
        if first_start_ns and video.start_ns:
            end_ns = first_start_ns + sum(chapter.duration_ns for chapter in groups[-1])
            if video.start_ns == first_start_ns or abs(video.start_ns - end_ns) <= MAX_CHAPTER_GAP_NS:
                groups[-1].append(video)
                continue
        groups.append([video])
    return groups


def _decode_video(video: Video) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each frame's time since the first frame, and its upright BGR image."""
    time_ns = 0
    first_time_s = None
    with (
        _open_video(video.path) as container,
        tqdm(desc=video.path.name, total=round(video.duration_ns / 1e9), unit=" s", disable=None, leave=False) as bar,
    ):
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        for frame in container.decode(stream):
            if frame.time is None or frame.is_corrupt:
                continue
            if first_time_s is None:
                first_time_s = frame.time
            time_ns = round((frame.time - first_time_s) * SECOND_NS)
            bar.update(time_ns // SECOND_NS - bar.n)
            yield time_ns, np.rot90(frame.to_ndarray(format="bgr24"), round(frame.rotation / 90))
        last_frame_duration_ns = round(SECOND_NS / (stream.average_rate or 1))
    if first_time_s is None or time_ns + last_frame_duration_ns + MAX_MISSING_END_NS < video.duration_ns:
        raise InputError(f"{video.path}: the video ends at {time_ns / 1e9:.1f} s of {video.duration_ns / 1e9:.1f} s")


def _decode_chapters(
    chapters: Sequence[Video], report_error: Callable[[str], None]
) -> Iterator[tuple[int, np.ndarray]]:
    chapter_start_ns = 0
    for chapter in chapters:
        try:
            for time_ns, image in _decode_video(chapter):
                yield chapter_start_ns + time_ns, np.ascontiguousarray(image)
        except InputError as error:
            report_error(str(error))
        chapter_start_ns += chapter.duration_ns


def _select_frames(frames: Iterator[tuple[int, np.ndarray]]) -> Iterator[tuple[int, np.ndarray, float | None]]:
    """Skip redundant frames. Yield the others with their step from the previous selected frame, if it is known."""
    selected_features: TextureFeatures | None = None
    previous_image = None
    skipped_frame = None
    for time_ns, image in frames:
        if previous_image is not None and np.array_equal(image, previous_image):
            continue
        previous_image = image
        features = compute_features(image)
        step_px = measure_step_px(selected_features, features) if selected_features else None
        if step_px is not None and step_px < MIN_STEP_FRACTION * min(image.shape[:2]):
            skipped_frame = (time_ns, image, step_px) if step_px > MIN_FINAL_STEP_PX else None
            continue
        if step_px is None and skipped_frame:  # It shows road that the next frame may not.
            yield skipped_frame
        selected_features = features
        skipped_frame = None
        yield time_ns, image, step_px
    if skipped_frame:
        yield skipped_frame


def write_video(chapters: Sequence[Video], writer: FrameWriter, report_error: Callable[[str], None]) -> Clip:
    """Write the frames that show new road. The frames before a decoding error are retained."""
    image_names: list[str] = []
    times_ns = []
    steps = []
    for time_ns, image, step_px in _select_frames(_decode_chapters(chapters, report_error)):
        if step_px is not None:
            steps.append(ImageStep(len(image_names) - 1, len(image_names), step_px))
        image_names.append(writer.write_frame(encode_jpeg(image)))
        times_ns.append(time_ns)
    first_chapter = chapters[0]
    return Clip(
        name=str(first_chapter.path),
        image_names=image_names,
        camera_times_ns=np.array(times_ns, np.int64) + (first_chapter.start_ns or 0),
        has_zone=first_chapter.has_zone,
        has_date=first_chapter.start_ns is not None,
        start_uncertainty_s=START_UNCERTAINTY_S,
        steps=steps,
    )
