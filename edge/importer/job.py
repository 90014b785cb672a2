"""The steps of an import. The recording appears complete or not at all."""

import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from loguru import logger

from crackgauge_core.errors import InputError, SetupError
from crackgauge_core.fileio.atomic import TEMPORARY_PREFIX
from crackgauge_core.imaging.image_io import find_images
from crackgauge_core.timestamps import to_utc_datetime
from edge.importer.clip import SECOND_NS, Clip
from edge.importer.clock import ClockOptions, apply_clock_options, synchronize_clip
from edge.importer.frames import FrameWriter
from edge.importer.photo_distances import fit_geotag_distances_m, refine_whole_second_times
from edge.importer.photos import ErrorHandler, scan_photos, write_photos
from edge.importer.timestamps import make_times_increasing
from edge.importer.track import Track
from edge.importer.track_sources import create_geotag_track, read_track
from edge.importer.videos import VIDEO_SUFFIXES, Video, group_chapters, probe_video, write_video
from edge.survey.recording import FRAME_TABLE_NAME, TRACK_NAME, RecordingMetadata, write_metadata

NOTHING_IMPORTED_MESSAGE = "no photo or video could be imported"


@dataclass(frozen=True)
class ImportedFrames:
    """The contents of a recording, other than its images."""

    image_names: list[str]
    times_ns: np.ndarray  # UTC, increasing
    track: Track
    time_uncertainty_s: float = 0.0
    distances_m: np.ndarray | None = None

    @property
    def length_m(self) -> float:
        if self.distances_m is not None:
            return float(self.distances_m[-1])
        times_s = (self.times_ns[[0, -1]] - self.track.start_ns) / SECOND_NS
        return float(np.ptp(np.interp(times_s, self.track.times_s, self.track.distances_m)))


def import_media(
    input_paths: Sequence[Path],
    output_directory: Path,
    track_paths: Sequence[Path],
    clock_options: ClockOptions,
    report_error: ErrorHandler,
) -> ImportedFrames:
    """Write a recording. An unusable file is passed to `report_error`, and the others are still imported."""
    photo_paths, video_paths = _list_media(input_paths)
    if video_paths and not photo_paths and not track_paths:
        raise SetupError("a video needs --track, a GPX or NMEA file of the same drive")
    if video_paths and photo_paths and track_paths:
        raise SetupError(
            f"found both photos ({photo_paths[0]}) and videos ({video_paths[0]}), whose scales differ; "
            "import them separately"
        )
    with _create_directory_atomically(output_directory) as directory:
        writer = FrameWriter(directory)
        if photo_paths:
            for path in video_paths:
                report_error(f"{path}: a video needs --track, and a separate import")
            frames = _import_photos(photo_paths, track_paths, clock_options, writer, report_error)
        else:
            frames = _import_videos(video_paths, track_paths, clock_options, writer, report_error)
        _write_tables(frames, directory)
    return frames


def _list_media(input_paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Return the photos and the videos. The video of a Live Photo, which has the photo's name, is omitted."""
    paths = list(dict.fromkeys(find_images(input_paths, extra_suffixes=VIDEO_SUFFIXES)))
    if not paths:
        raise InputError(f"no photo or video in {', '.join(map(str, input_paths))}")
    photo_paths = [path for path in paths if path.suffix.lower() not in VIDEO_SUFFIXES]
    photo_stems = {path.with_suffix("") for path in photo_paths}
    return photo_paths, [path for path in paths if path.with_suffix("") not in photo_stems]


@contextmanager
def _create_directory_atomically(directory: Path) -> Iterator[Path]:
    directory = directory.resolve()
    if directory.exists() and any(directory.iterdir()):
        raise SetupError(f"--out {directory} is not empty; delete it, or name a new directory")
    temporary_directory = directory.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(6)}")
    temporary_directory.mkdir(parents=True)
    try:
        yield temporary_directory
        if directory.exists():
            directory.rmdir()
        temporary_directory.rename(directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _import_photos(
    paths: Sequence[Path],
    track_paths: Sequence[Path],
    clock_options: ClockOptions,
    writer: FrameWriter,
    report_error: ErrorHandler,
) -> ImportedFrames:
    photos = scan_photos(paths, not track_paths, report_error)
    if not photos:
        raise InputError(NOTHING_IMPORTED_MESSAGE)
    track = read_track(track_paths, photos[0].time_ns) if track_paths else None
    clip, geotags = write_photos(photos, writer, report_error)
    if not clip.image_names:
        raise InputError(NOTHING_IMPORTED_MESSAGE)
    if track:
        frames = _synchronize_clips([clip], track, clock_options)
        return replace(frames, times_ns=make_times_increasing(refine_whole_second_times(clip, frames.times_ns, track)))

    if not (clip.has_zone or clock_options.zone):
        logger.warning("the photos state no time zone, so their times are stored as UTC; pass --time-zone to convert")
    times_ns = make_times_increasing(apply_clock_options(clip, clock_options))
    track = create_geotag_track(times_ns, list(filter(None, geotags)))
    # Without `distance_m`, a replay would classify motion at walking speed as the drift of a stationary receiver.
    return ImportedFrames(clip.image_names, times_ns, track, distances_m=fit_geotag_distances_m(clip, times_ns, track))


def _probe_videos(paths: Sequence[Path], report_error: ErrorHandler) -> Iterator[Video]:
    for path in paths:
        try:
            yield probe_video(path)
        except InputError as error:
            report_error(str(error))


def _import_videos(
    paths: Sequence[Path],
    track_paths: Sequence[Path],
    clock_options: ClockOptions,
    writer: FrameWriter,
    report_error: ErrorHandler,
) -> ImportedFrames:
    videos = list(_probe_videos(paths, report_error))
    if not videos:
        raise InputError(NOTHING_IMPORTED_MESSAGE)
    for video in videos:
        if video.size_px != videos[0].size_px:
            raise SetupError(f"{video.path} and {videos[0].path} differ in image size; import them separately")
    track = read_track(track_paths, videos[0].start_ns or 0)
    clips = [write_video(chapters, writer, report_error) for chapters in group_chapters(videos)]
    if not any(clip.image_names for clip in clips):
        raise InputError(NOTHING_IMPORTED_MESSAGE)
    return _synchronize_clips([clip for clip in clips if clip.image_names], track, clock_options)


def _synchronize_clips(clips: Sequence[Clip], track: Track, clock_options: ClockOptions) -> ImportedFrames:
    timed_clips = [(clip, *synchronize_clip(clip, track, clock_options)) for clip in clips]
    timed_clips.sort(key=lambda timed_clip: timed_clip[1][0])
    for (earlier_clip, earlier_times_ns, _), (later_clip, later_times_ns, _) in pairwise(timed_clips):
        if later_times_ns[0] < earlier_times_ns[-1]:
            raise InputError(
                f"{earlier_clip.name} and {later_clip.name} overlap in time; import each camera's videos separately"
            )
    times_ns = make_times_increasing(np.concatenate([times_ns for _, times_ns, _ in timed_clips]))
    if outside_count := np.count_nonzero(~track.contains_times((times_ns - track.start_ns) / SECOND_NS)):
        logger.warning(f"{outside_count} of {len(times_ns)} frames are outside the track, and will have no position")
    image_names = [name for clip, _, _ in timed_clips for name in clip.image_names]
    return ImportedFrames(image_names, times_ns, track, max(uncertainty_s for _, _, uncertainty_s in timed_clips))


def _write_tables(frames: ImportedFrames, directory: Path) -> None:
    times_ns = frames.times_ns.tolist()
    columns = {
        "file": frames.image_names,
        "time_utc": [f"{to_utc_datetime(time_ns):%Y-%m-%dT%H:%M:%S.%fZ}" for time_ns in times_ns],
    }
    if frames.distances_m is not None:
        columns["distance_m"] = [f"{distance_m:.4f}" for distance_m in frames.distances_m]
        write_metadata(directory, RecordingMetadata(distance_source="geotags"))
    rows = [tuple(columns), *zip(*columns.values(), strict=True)]
    (directory / FRAME_TABLE_NAME).write_text("".join(f"{','.join(row)}\n" for row in rows), "utf-8")
    with (directory / TRACK_NAME).open("wb") as file:
        file.writelines(frames.track.format_nmea(times_ns[0], times_ns[-1], frames.time_uncertainty_s))
