import atexit
import gc
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from crackgauge.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"no test may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    """The shared data directory, with images, NMEA logs and rendered scenes."""
    if not SHARED_DATA_DIRECTORY.is_dir():
        pytest.skip("needs ../shared/data")
    return SHARED_DATA_DIRECTORY


@pytest.fixture(scope="session")
def program():
    """A function that returns the path of a system program, or skips the test if it is not installed."""
    return lambda name: shutil.which(name) or pytest.skip(f"needs the program {name}")


@pytest.fixture(scope="session")
def cli():
    """A function that runs a command in this process, as in `cli("measure", path)`, and returns click's result."""
    yield lambda *args: CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
    atexit.unregister(gc.freeze)  # With `fast_exit`, PyTorch's extensions report leaks at exit.
