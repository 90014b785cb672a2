import numpy as np
import pytest

from edge.doctor import self_test
from edge.doctor.self_test import run_self_test
from edge.survey.frame_analysis import analyze_frame
from engines.openvino_runtime import OpenVinoRuntime


@pytest.fixture(autouse=True)
def select_cpu_runtime(monkeypatch):
    monkeypatch.setenv("CRACKGAUGE_RUNTIME", "cpu")


def test_default_model_passes():
    result, throughput = run_self_test(None, frames_per_worker=1)
    assert result.state == "go"
    assert throughput.cracked_pixels_per_s >= throughput.worst_pixels_per_s > 0


def test_every_timed_frame_gets_the_full_analysis_of_a_survey(monkeypatch):
    analyses = []

    def record_analysis(*args, **kwargs):
        analysis = analyze_frame(*args, **kwargs)
        analyses.append(analysis)
        return analysis

    monkeypatch.setattr(self_test, "analyze_frame", record_analysis)
    run_self_test(None, frames_per_worker=1)
    assert analyses
    assert all(analysis.cracks and analysis.features and analysis.thumbnail for analysis in analyses)


def test_runtime_that_segments_nothing_fails(monkeypatch):
    monkeypatch.setattr(
        OpenVinoRuntime, "segment_windows", lambda self, tiles: np.zeros((len(tiles), *tiles.shape), np.uint8)
    )
    result, throughput = run_self_test(None, frames_per_worker=1)
    assert result.state == "no-go"
    assert "width 100.0%" in result.message
    assert throughput is None


def test_missing_weights_file_fails(tmp_path):
    result, _ = run_self_test(tmp_path / "missing.zip")
    assert result.state == "no-go"
    assert "missing.zip" in result.message
