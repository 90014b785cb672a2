import json
import subprocess
import threading

import cv2
import numpy as np
import pytest
import shapely
from pyproj import Transformer

from calibration.rig import resolve_rig
from crackgauge_core.simulation.drive import SimulatedDrive
from crackgauge_core.simulation.scenarios import create_linear_crack
from edge.config import Config, StoreConfig
from edge.daemon.replay import replay_recording
from edge.store.disk_space import DiskSpaceMonitor, lock_store
from edge.store.parts import list_parts
from edge.store.reader import Store
from edge.store.road_image import NO_DATA, RoadImage, RoadWindow
from tests.support.fake_segmenter import ThresholdSegmenter
from tests.support.simulated_survey import replay_drive

DRIVE = SimulatedDrive(
    speeds=((0, 8), (2, 8)),
    curvatures=((0, 1 / 30),),
    cracks=[create_linear_crack((-0.8, chainage_m), (0.9, chainage_m + 0.4), 24) for chainage_m in (2, 7, 14)],
    shape=(256, 700),
    mm_per_px=6.0,
    laser_spacing_mm=900,
    step_m=1.2,
    dropped_frames=(9,),
    wander_m=0.3,
    lane_width_m=3.7,
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return replay_drive(DRIVE, tmp_path_factory.mktemp("drive"), ThresholdSegmenter())


def render_road(store):
    (survey,) = store.surveys()
    progress = survey.drive.progress
    return RoadImage(store, survey).render(RoadWindow(progress.from_m, progress.to_m, -1.9, 1.9), 10)


def test_image_covers_all_road_but_the_gap(store):
    (gap,) = store.gaps(store.surveys()[0])
    empty_row_count = (render_road(store) == NO_DATA).any(axis=1).sum()
    assert empty_row_count == pytest.approx(100 * (gap.to_m - gap.from_m), abs=3)


def test_lane_offset_is_within_50_mm_under_wander(store, cli, tmp_path):
    cli("export", "--store", store.root, "--out", tmp_path / "cracks.geojson")
    cracks = [feature["properties"] for feature in json.loads((tmp_path / "cracks.geojson").read_text())["features"]]
    assert [crack["lane_offset_m"] for crack in cracks] == pytest.approx([0.05] * 3, abs=0.05)
    assert [crack["lane_source"] for crack in cracks] == ["markings"] * 3
    assert cracks[1]["offset_m"] < -0.15


def test_gdal_shows_the_cracks_at_their_exported_positions(store, cli, program, tmp_path):
    assert cli("export", "--store", store.root, "--road-image", tmp_path / "road.gpkg").exit_code == 0
    metadata = json.loads(subprocess.check_output([program("gdalinfo"), "-json", tmp_path / "road.gpkg"]))
    assert metadata["bands"][0]["overviews"]
    subprocess.run([program("gdal_translate"), "-q", tmp_path / "road.gpkg", tmp_path / "road.png"], check=True)
    pixels = cv2.imread(str(tmp_path / "road.png"), cv2.IMREAD_UNCHANGED)
    west_m, pixel_size_m, _, north_m, _, _ = metadata["geoTransform"]
    assert (pixels[..., 3] > 0).sum() * pixel_size_m**2 == pytest.approx(4.2 * 16.3, rel=0.05)

    is_dark = (pixels[..., 0] < 70) & (pixels[..., 3] > 0)
    distances_m = pixel_size_m * cv2.distanceTransform((~is_dark).astype(np.uint8), cv2.DIST_L2, 5)
    transformer = Transformer.from_crs(4326, metadata["coordinateSystem"]["wkt"], always_xy=True)
    for crack in store.cracks(store.surveys()[0]):
        east_m, crack_north_m = transformer.transform(*shapely.get_coordinates(shapely.from_wkb(crack.line)).T)
        rows, columns = (np.array([north_m - crack_north_m, east_m - west_m]) / pixel_size_m).astype(int)
        assert distances_m[rows, columns].max() < 0.05


def test_image_is_unchanged_by_sync_and_reprocess(store, cli, tmp_path):
    assert cli("sync", "--store", store.root, "--to", tmp_path).exit_code == 0
    assert cli("reprocess", "--store", tmp_path, "--workers", 1, "--laser-spacing-mm", 901).exit_code == 0
    assert len(Store(tmp_path).surveys()[0].editions) == 2
    assert np.array_equal(render_road(Store(tmp_path)), render_road(store))
    assert len({part.edition for part in list_parts(tmp_path) if part.kind == "imagery"}) == 1


def test_store_without_imagery_is_an_error_and_keeps_the_previous_file(store, cli, tmp_path):
    cli("sync", "--store", store.root, "--to", tmp_path / "archive", "--up-to", "pictures")
    (tmp_path / "road.gpkg").write_text("previous")
    result = cli("export", "--store", tmp_path / "archive", "--road-image", tmp_path / "road.gpkg")
    assert result.exit_code == 1
    assert "no selected survey has a road image" in result.stderr
    assert (tmp_path / "road.gpkg").read_text() == "previous"


@pytest.mark.parametrize("name", ["road.tif", "cracks.gpkg"])
def test_unsuitable_path_is_rejected(store, cli, tmp_path, name):
    result = cli("export", "--store", store.root, "--out", tmp_path / "cracks.gpkg", "--road-image", tmp_path / name)
    assert result.exit_code == 2
    assert not list(tmp_path.iterdir())


def test_low_disk_evicts_the_sent_image_and_keeps_results(store, cli, tmp_path):
    cli("sync", "--store", store.root, "--to", tmp_path / "vehicle")
    config = StoreConfig(path=tmp_path / "vehicle", low_gb=1e9, stop_gb=0)
    with lock_store(config):
        DiskSpaceMonitor(config).check_capacity()
        assert "imagery" in {part.kind for part in list_parts(config.path)}
        for part in list_parts(config.path):
            part.add_receipt("archive")
        DiskSpaceMonitor(config).check_capacity()
    assert {part.kind for part in list_parts(config.path)} == {"results"}


def test_low_disk_stops_the_image_but_not_the_measurements(store, tmp_path):
    config = Config.model_validate({"store": {"path": tmp_path, "low_gb": 1e9, "stop_gb": 0}})
    rig = resolve_rig(None, DRIVE.laser_spacing_mm, None)
    replay_recording(store.root.parent / "recording", config, rig, ThresholdSegmenter(), threading.Event())
    assert {part.kind for part in list_parts(tmp_path)} == {"results", "pictures"}
    assert Store(tmp_path).surveys()[0].results.progress.crack_count == 3
