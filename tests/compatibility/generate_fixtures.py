"""Write `fixtures_70d0f93.tar.xz`. This script runs against a checkout of commit 70d0f93, not against today's code.

    cd CHECKOUT && PYTHONPATH=$PWD python PATH/TO/generate_fixtures.py OUTPUT.tar.xz

The committed archive is frozen. All of its images are simulated. It contains:

    rig.yaml            a rig file with all four calibrations
    recording/          written by `run --record`
    store/              a replayed survey, a reprocessed edition, corrections, sync receipts and a sync state database
    interrupted_store/  a live survey killed with one crack open: open parts, checkpoint and spool
    short_recording/    two frames, for the replay camera of the daemon that resumes the interrupted survey
    expected/           the output of `status --json` and `export` for these stores
"""

import multiprocessing
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
from edge.daemon.keeper import heading_of
from edge.survey.placing import place_shots
from engines.choice import open_finder
from simulation.drive import Drive
from simulation.drive_plans import line_crack

from calibration.rig import Rig, save_rig
from edge.config import SurveyConfig
from edge.daemon.spool import Plan, Spool, SpoolWriter
from edge.store.corrections import Correction, save_correction
from edge.store.reader import Store
from edge.store.writer import Writer
from edge.survey import surveyor
from edge.survey.recording import Recording

INTERRUPTED_SURVEY_ID = "20260512-093000-van-7-0a1b2c"
LAST_COMMITTED_FRAME = 7
SURVEY_CONFIG = SurveyConfig(vehicle="van 7", camera="rear", route="A1 Zürich", lane="2", lane_width_m=3.5)
DRIVE = Drive(
    speeds=((0, 4), (1.4, 4)),
    cracks=(
        line_crack((-0.25, 0.4), (0.22, 0.43), 10),
        line_crack((-0.07, 1.7), (-0.06, 3.5), 11),
        line_crack((-0.2, 4.4), (0.25, 4.38), 9),
    ),
    shape=(256, 320),
    mm_per_px=2.0,
    lost=(13,),
)


def run_cli(*args):
    command = [sys.executable, "-m", "crackgauge", *map(str, args)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def create_rig():
    rig = Rig(
        image_size_px=(320, 256),
        mm_per_px=2.0,
        lasers={
            "spacings_mm": (150, 150, 300),
            "spread_px": (0.02, 0.01, 0.03),
            "spots_px": ((84.5, 165), (159.5, 165), (234.5, 165)),
            "uncertainty": 0.004,
        },
        lens={"radial": (0.002, 0.001, 0), "axis": (0.01, -0.01), "perspective": (0.001, 0), "stretch": (0, 0.001)},
        width={
            "offset_px": 0.05,
            "slopes": (0.01, -0.01, 0.02, 0.005),
            "least": (1, 0, 0.3),
            "most": (8, 2, 0.95),
            "error_px": 0.12,
        },
        wheel={"mm_per_pulse": 2.0},
    )
    for calibration in ("lasers", "lens", "width", "wheel"):
        rig = rig.recorded(calibration, "simulated", 0.1, "px")
    return rig


def write_recording(root, scratch_directory):
    """Also replays it into `store/`."""
    source_directory = DRIVE.record(scratch_directory / "drive")
    for path in source_directory.glob("frames/*"):
        cv2.imwrite(str(path), cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), [cv2.IMWRITE_JPEG_QUALITY, 85])
    config_path = scratch_directory / "config.yaml"
    config_path.write_text(f"survey: {SURVEY_CONFIG.model_dump_json()}", "utf-8")
    options = ("--config", config_path, "--rig", root / "rig.yaml")
    record_options = ("--record", root / "recording", "--store", scratch_directory / "store")
    run_cli("run", "--replay", source_directory, *record_options, *options)
    run_cli("run", "--replay", root / "recording", "--store", root / "store", *options)


def write_corrections(store_directory):
    """Two corrections apply to the first edition, and one to the reprocessed edition."""
    (survey,) = Store(store_directory).surveys()
    save_correction(store_directory, Correction(survey.id, survey.results.name, 1, "rejected", reason="joint"))
    save_correction(store_directory, Correction(survey.id, survey.results.name, 2, "accepted", type="block"))
    run_cli("reprocess", "--store", store_directory, "--force", "--workers", 1)
    (survey,) = Store(store_directory).surveys()
    save_correction(store_directory, Correction(survey.id, survey.results.name, 3, "accepted"))


class KillAfterCommit(surveyor.Overseer):
    def keeps(self, cracked):
        return cracked

    def committed(self, progress):
        if progress.last_frame == LAST_COMMITTED_FRAME:
            os._exit(0)


def write_interrupted_survey(root, rig):
    """Runs in a child process, which exits without closing the spool or the open parts."""
    recording = Recording(root / "recording")
    plan = Plan(survey=SURVEY_CONFIG, rig=rig, gnss=True, utc_offset_ns=0)
    spool = Spool.create(root / "interrupted_store", INTERRUPTED_SURVEY_ID, plan)
    with closing(SpoolWriter(spool)) as spool_writer:
        for event in recording.events():
            if not hasattr(event, "load"):
                spool_writer.fix(event)
            elif event.number == 3:
                spool_writer.shot(event.stamp_ns, event.distance_m, fault="lost frame")
            else:
                spool_writer.shot(event.stamp_ns, event.distance_m, event.load())
        spool_writer.save()
    segmenter = open_finder()
    metadata = surveyor.signed(heading_of(INTERRUPTED_SURVEY_ID, SURVEY_CONFIG, "live"), rig, segmenter)
    surveyor.COMMIT_EVERY_S = 0
    frames = place_shots(spool.events(lambda: False), SURVEY_CONFIG, plan.utc_offset_ns, plan.gnss)
    writer = Writer(root / "interrupted_store", metadata, "001")
    surveyor.survey_frames(frames, rig, segmenter, writer, KillAfterCommit())


def write_expected_output(store_directory, output_directory, *selection):
    output_directory.mkdir(parents=True)
    (output_directory / "status.json").write_bytes(run_cli("status", "--store", store_directory, "--json"))
    export = ("export", "--store", store_directory, "--uncounted", *selection)
    run_cli(*export, "--out", output_directory / "cracks.geojson")
    for table in ("cracks", "sections", "gaps", "sealing"):
        run_cli(*export, "--table", table, "--out", output_directory / f"{table}.csv")


def write_fixtures(root, scratch_directory):
    rig = create_rig()
    save_rig(rig, root / "rig.yaml")
    write_recording(root, scratch_directory)
    write_corrections(root / "store")
    run_cli("sync", "--store", root / "store", "--to", scratch_directory / "archive")
    write_expected_output(root / "store", root / "expected/store")
    (root / "expected/rig_id.txt").write_text(rig.id)

    process = multiprocessing.get_context("spawn").Process(target=write_interrupted_survey, args=(root, rig))
    process.start()
    process.join()
    assert process.exitcode == 0
    resumed_directory = shutil.copytree(root / "interrupted_store", scratch_directory / "resumed_store")
    write_expected_output(resumed_directory, root / "expected/interrupted_store")
    short_recording = replace(DRIVE, speeds=((0, 4), (0.15, 4)), cracks=()).record(root / "short_recording")
    config_path = scratch_directory / "live.yaml"
    config_path.write_text(f"camera: {{driver: replay, device: {short_recording}}}")
    run_cli("run", "--config", config_path, "--store", resumed_directory, "--rig", root / "rig.yaml")
    write_expected_output(resumed_directory, root / "expected/resumed_store", "--survey", INTERRUPTED_SURVEY_ID)


def main():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as temporary_directory:
        root = Path(temporary_directory) / "fixtures"
        root.mkdir()
        write_fixtures(root, Path(temporary_directory))
        with tarfile.open(sys.argv[1], "w:xz") as archive:
            archive.add(root, ".")


if __name__ == "__main__":
    main()
