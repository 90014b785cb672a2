"""Kills a replay with SIGKILL at random times, and verifies the store after every kill."""

import multiprocessing
import random
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

from loguru import logger

from calibration.rig import resolve_rig
from crackgauge_core.simulation.drive import SimulatedDrive
from crackgauge_core.simulation.scene import render_scene
from edge.config import Config
from edge.daemon.replay import replay_recording
from edge.store import writer
from edge.store.reader import Store
from edge.store.records import RoadTile
from edge.survey import processor
from engines.factory import open_segmenter
from engines.segmentation import Segmenter

SegmenterFactory = Callable[[], Segmenter]


def _replay_in_child(
    recording_path: Path, store_path: Path, create_segmenter: SegmenterFactory, ready_sender: Connection
) -> None:
    logger.remove()
    # Commit every frame and use small parts, so that most kills interrupt a store operation.
    processor.COMMIT_INTERVAL_S = 0
    writer.MAX_PART_BYTES = 200_000
    segmenter = create_segmenter()
    segmenter.segment_image(render_scene(0, shape=SimulatedDrive.shape, color=None).image)  # Compiles the networks.
    config = Config.model_validate({"store": {"path": store_path}})
    rig = resolve_rig(None, SimulatedDrive.laser_spacing_mm, None)
    ready_sender.send("ready")
    replay_recording(recording_path, config, rig, segmenter, threading.Event())


def _run_replay(
    recording_path: Path, store_path: Path, create_segmenter: SegmenterFactory, kill_after_s: float | None
) -> tuple[bool, float]:
    """Return whether the replay was killed, and its duration in seconds without start-up."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["edge.daemon.replay", "engines.factory"])
    ready_receiver, ready_sender = context.Pipe(duplex=False)
    child = context.Process(target=_replay_in_child, args=(recording_path, store_path, create_segmenter, ready_sender))
    child.start()
    ready_sender.close()
    ready_receiver.recv()
    start_time_s = time.monotonic()
    child.join(kill_after_s)
    child.kill()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0, time.monotonic() - start_time_s


def read_store_contents(store_path: Path) -> list[list]:
    """Return the last survey's cracks, profiles with crops, gaps, track, road tiles and retained frames."""
    store = Store(store_path)
    tables: list[list] = [[], [], [], [], [], []]
    for survey in store.surveys():
        cracks = list(store.cracks(survey))
        details = [(store.profile(survey, crack.id), store.picture(survey, crack.id)) for crack in cracks]
        tiles = list(dict.fromkeys(store.records(survey, RoadTile)))  # A crash can store a tile in two parts.
        tables = [cracks, details, store.gaps(survey), store.track(survey), tiles, list(store.kept_frames(survey))]
    assert not store.damaged, store.damaged
    return tables


def verify_crash_recovery(
    recording_path: Path, directory: Path, kill_count: int, create_segmenter: SegmenterFactory = open_segmenter
) -> int:
    """Kill and resume replays `kill_count` times in total. Return the number of replays that were completed.

    After each kill, every table must retain its committed rows and be a prefix of the uninterrupted replay's table.
    """
    rng = random.Random(0)
    _, duration_s = _run_replay(recording_path, directory / "reference", create_segmenter, kill_after_s=None)
    expected_tables = read_store_contents(directory / "reference")
    assert all(expected_tables)
    remaining_kill_count = kill_count
    replay_count = 0
    while remaining_kill_count:
        store_path = directory / str(replay_count)
        store_path.mkdir()
        previous_tables = read_store_contents(store_path)
        was_killed = True
        while was_killed:
            kill_after_s = rng.uniform(0, 0.6 * duration_s) if remaining_kill_count else None
            was_killed, _ = _run_replay(recording_path, store_path, create_segmenter, kill_after_s)
            remaining_kill_count -= was_killed
            tables = read_store_contents(store_path)
            for previous, actual, expected in zip(previous_tables, tables, expected_tables, strict=True):
                assert len(previous) <= len(actual), "committed rows were lost"
                assert actual == expected[: len(actual)], "the rows differ from the uninterrupted replay"
            previous_tables = tables
        assert previous_tables == expected_tables
        replay_count += 1
        duration_s *= 0.98  # Guarantees termination if the reference replay was unusually slow.
    return replay_count
