"""Writes the photos, videos and GPX files that cameras and phones produce."""

import io
from datetime import timedelta
from fractions import Fraction

import av
import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational
from pillow_heif import register_heif_opener

from crackgauge_core.imaging.image_io import read_image
from crackgauge_core.simulation.asphalt import render_asphalt
from crackgauge_core.simulation.camera import Camera
from crackgauge_core.timestamps import to_utc_datetime
from edge.importer.track_sources import read_track
from edge.survey.recording import Recording

register_heif_opener()


def _to_sexagesimal(value):
    minutes, seconds = divmod(abs(value) * 3600, 60)
    return (IFDRational(int(minutes // 60)), IFDRational(int(minutes % 60)), IFDRational(round(seconds * 1e6), 10**6))


def create_exif(local_time, position=None, has_fraction=True, zone=None, gps_time=None, orientation=None):
    """`position` is (lon, lat), and `zone` is text such as "+01:00"."""
    exif = Image.Exif()
    tags = exif.get_ifd(IFD.Exif)
    if local_time:
        tags[Base.DateTimeOriginal] = f"{local_time:%Y:%m:%d %H:%M:%S}"
        if has_fraction:
            tags[Base.SubsecTimeOriginal] = f"{local_time:%f}"[:3]
    if zone:
        tags[Base.OffsetTimeOriginal] = zone
    if orientation:
        exif[Base.Orientation] = orientation
    gps_tags = exif.get_ifd(IFD.GPSInfo)
    if position:
        lon, lat = position
        gps_tags |= {GPS.GPSLongitude: _to_sexagesimal(lon), GPS.GPSLongitudeRef: "W" if lon < 0 else "E"}
        gps_tags |= {GPS.GPSLatitude: _to_sexagesimal(lat), GPS.GPSLatitudeRef: "S" if lat < 0 else "N"}
    if gps_time:
        gps_tags[GPS.GPSDateStamp] = f"{gps_time:%Y:%m:%d}"
        gps_tags[GPS.GPSTimeStamp] = tuple(map(IFDRational, (gps_time.hour, gps_time.minute, gps_time.second)))
    return exif


def write_photo(path, image, exif):
    """`image` is gray or BGR. The suffix of `path` selects JPEG or HEIC."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"enc_params": {"preset": "ultrafast"}, "quality": 70} if path.suffix == ".heic" else {"quality": 95}
    Image.fromarray(image if image.ndim == 2 else image[..., ::-1]).save(path, exif=exif.tobytes(), **options)
    return path


def write_video(path, timed_images, metadata, rotation_deg=0):
    """Encode (time in seconds, gray or BGR image) pairs as H.264, with those exact times."""
    time_base = Fraction(1, 90_000)
    with av.open(str(path), "w", options={"movflags": "use_metadata_tags+faststart"}) as container:
        container.metadata.update(metadata)
        stream = container.add_stream("libx264", rate=30, options={"crf": "16", "preset": "ultrafast"})
        stream.codec_context.time_base = time_base
        if rotation_deg:
            stream.set_display_rotation(rotation_deg)
        for index, (time_s, image) in enumerate(timed_images):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "gray" if image.ndim == 2 else "bgr24")
            frame.pts = round(time_s / time_base)
            frame.time_base = time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def create_road_strip(shape):
    """Return a function from a distance in pixels to a gray frame of `shape`, on a road that repeats."""
    period_px = 8 * shape[0]
    rng = np.random.default_rng(0)
    road = Camera(blur_px=0.7).capture_image(rng, render_asphalt(rng, (period_px, shape[1]), 7.0))
    return lambda distance_px: road.take(np.arange(shape[0]) - round(distance_px), axis=0, mode="wrap")


def write_gpx(path, points):
    """`points` are (aware datetime, lon, lat)."""
    text = io.StringIO()
    text.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    text.write('<gpx version="1.1" creator="test" xmlns="http://www.topografix.com/GPX/1/1">\n<trk><trkseg>\n')
    for time, lon, lat in points:
        text.write(f'<trkpt lat="{lat:.8f}" lon="{lon:.8f}"><time>{time.isoformat()}</time></trkpt>\n')
    path.write_text(f"{text.getvalue()}</trkseg></trk>\n</gpx>\n")
    return path


class RecordingMedia:
    """Converts a recording to what a camera and a GNSS logger would have written on the same drive."""

    def __init__(self, directory):
        recording = Recording(directory)
        track = read_track([recording.track_path], int(recording.timestamps_ns[0]))
        self.images = [read_image(directory / name) for name in recording.image_names]
        self.times = [to_utc_datetime(time_ns) for time_ns in recording.timestamps_ns.tolist()]
        self.track_points = [(to_utc_datetime(fix.time_ns), fix.lon, fix.lat) for fix in track.fixes]
        times_s = (recording.timestamps_ns - track.start_ns) / 1e9
        _, lons, lats = zip(*self.track_points, strict=True)
        self.positions = np.column_stack(
            [np.interp(times_s, track.times_s, values) for values in (lons, lats)]
        ).tolist()

    def write_photos(self, directory, suffix=".jpg", clock_error_s=0, has_geotags=True, **exif_options):
        for index, (image, time, position) in enumerate(zip(self.images, self.times, self.positions, strict=True)):
            exif = create_exif(
                time + timedelta(seconds=clock_error_s), position if has_geotags else None, **exif_options
            )
            write_photo(directory / f"IMG_{index + 1}{suffix}", image, exif)
        return directory

    def write_video(self, path, clock_error_s=0):
        """The creation time is truncated to whole seconds, as in every MP4 file."""
        creation_time = f"{self.times[0] + timedelta(seconds=clock_error_s):%Y-%m-%dT%H:%M:%SZ}"
        times_s = [(time - self.times[0]).total_seconds() for time in self.times]
        return write_video(path, zip(times_s, self.images, strict=True), {"creation_time": creation_time})

    def write_gpx(self, path):
        return write_gpx(path, self.track_points)
