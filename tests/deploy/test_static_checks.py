"""Static checks of the shell scripts and the systemd units."""

import subprocess
import sys
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[2]


def run_linter(*command):
    """Return the exit status and the combined output."""
    result = subprocess.run(command, cwd=PROJECT_ROOT, text=True, capture_output=True)
    return result.returncode, result.stdout + result.stderr


def test_scripts_pass_shellcheck(program):
    scripts = ("deploy.sh", "systemd/launcher.sh", ".ci/floor", ".ci/tensorrt-types")
    assert run_linter(program("shellcheck"), *scripts) == (0, "")


def test_each_service_sets_numba_cache_directory():
    """Under ProtectSystem=strict, Numba's default directories are read-only, so no compiled kernel would be cached."""
    for name in ("crackgauge.service", "crackgauge-preview.service"):
        assert "NUMBA_CACHE_DIR=/" in (PROJECT_ROOT / "systemd" / name).read_text()


def test_units_pass_systemd_analyze(program, tmp_path):
    for unit_path in (*PROJECT_ROOT.glob("systemd/*.service"), *PROJECT_ROOT.glob("systemd/*.timer")):
        # systemd-analyze requires the executables to exist.
        text = unit_path.read_text().replace("/opt/crackgauge/current/bin", str(Path(sys.executable).parent))
        (tmp_path / unit_path.name).write_text(text)
    unit_paths = sorted(tmp_path.iterdir())
    assert len(unit_paths) >= 3
    assert run_linter(program("systemd-analyze"), "verify", "--recursive-errors=no", *unit_paths) == (0, "")
