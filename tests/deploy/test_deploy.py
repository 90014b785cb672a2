"""Runs deploy.sh against a temporary root, in a namespace with no network and a read-only file system elsewhere."""

import fcntl
import json
import os
import re
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).resolve().parents[2]
RELEASED_COMMIT = "70d0f93"
SANDBOX_SCRIPT = 'mount --bind "$0" "$0" && mount -o remount,bind,ro / && cd "$0" && exec "$@"'
# The daemon starts unless its unit contains BROKEN. The preview never starts, which must not fail a deployment.
FAKE_SYSTEMCTL = """#!/bin/sh
cd {directory} && echo "$*" >> calls
case $1 in
restart) rm -f running; ! grep -q BROKEN root/etc/systemd/system/crackgauge.service && touch running ;;
start) test "$2" != crackgauge-preview.service ;;
is-active) test -e running ;;
esac
"""
FAKE_SSH = """#!/bin/sh
[ "$1" = -t ] && shift
echo "$1" >> {directory}/hosts
exec bash -c "$2"
"""
FAKE_SUDO = '#!/bin/sh\nexec "$@"\n'
DISABLE_SEGMENTATION = (
    "OpenVinoRuntime.segment_windows = lambda self, tiles: np.zeros((len(tiles), *tiles.shape), np.uint8)\n"
)


class DeployHarness:
    """A copy of the source tree, a target root, and fakes for systemctl, ssh and sudo."""

    def __init__(self, directory):
        self.directory = directory
        self.root = directory / "root"
        self.source = directory / "my source"
        self.install_directory = self.root / "opt/crackgauge"
        self.unit_path = self.root / "etc/systemd/system/crackgauge.service"
        for name in ("bin", "tmp", "dependencies"):
            (directory / name).mkdir()
        for name, script in (("fake-systemctl", FAKE_SYSTEMCTL), ("ssh", FAKE_SSH), ("sudo", FAKE_SUDO)):
            (directory / "bin" / name).write_text(script.format(directory=directory))
            (directory / "bin" / name).chmod(0o755)
        # Reuse this environment's packages. As on JetPack, cv2 has no dist-info.
        for path in Path(site.getsitepackages()[0]).iterdir():
            if not re.search(r"crackgauge|opencv.*dist-info", path.name):
                (directory / "dependencies" / path.name).symlink_to(path)

    def copy_source(self, project_root, version):
        shutil.rmtree(self.source, ignore_errors=True)
        packages_line = re.search(r"^packages = (.*)", (project_root / "pyproject.toml").read_text(), re.M)[1]
        for name in (*json.loads(packages_line), "systemd"):
            shutil.copytree(project_root / name, self.source / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("deploy.sh", "pyproject.toml", "README.md"):
            shutil.copy(project_root / name, self.source)
        self.set_source_version(version)
        # Aravis is not installed, because apt does not run with --root.
        self.edit_source("systemd/crackgauge.yaml", "driver: aravis", "driver: opencv")

    def set_source_version(self, version):
        path = self.source / "pyproject.toml"
        path.write_text(re.sub(r'(?m)^version = ".*"', f'version = "{version}"', path.read_text()))

    def edit_source(self, name, old_text, new_text):
        text = (self.source / name).read_text()
        assert old_text in text
        (self.source / name).write_text(text.replace(old_text, new_text, 1))

    def run_in_sandbox(self, *command):
        environment = os.environ | {
            "PATH": f"{self.directory}/bin:{os.environ['PATH']}",
            "PYTHONPATH": str(self.directory / "dependencies"),
            "PYTHONPYCACHEPREFIX": str(self.directory / "bytecode"),
            "TMPDIR": str(self.directory / "tmp"),
            "SYSTEMCTL": "fake-systemctl",
            "STARTUP_CHECK_S": "0",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": "",
            "PIP_NO_BUILD_ISOLATION": "0",  # pip stores this value as `build_isolation`, so 0 disables isolation.
            "PIP_NO_COMPILE": "0",
        }
        sandbox_command = ["unshare", "--mount", "--net", "sh", "-c", SANDBOX_SCRIPT, self.directory, *command]
        return subprocess.run(sandbox_command, env=environment, text=True, capture_output=True, timeout=900)

    def run_deploy(self, *args):
        return self.run_in_sandbox(self.source / "deploy.sh", "--root", self.root, "--python", sys.executable, *args)

    def check_deploy(self, *args):
        """Run deploy.sh and assert that it succeeds."""
        result = self.run_deploy(*args)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def simulate_running_survey(self):
        (self.root / "etc/crackgauge/crackgauge.yaml").write_text("survey: {vehicle: van 7}\n")
        (self.root / "etc/crackgauge/sync.env").write_text("TO=/media/usb\n")
        (self.root / "var/lib/crackgauge/store").mkdir()
        (self.root / "var/lib/crackgauge/store/part").write_text("survey data")
        (self.directory / "running").touch()

    def snapshot_files(self, *directories):
        """Return the content and modification time of each file under `directories`."""
        paths = [path for directory in directories for path in (self.root / directory).rglob("*") if path.is_file()]
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}

    def snapshot_user_files(self):
        return self.snapshot_files("etc/crackgauge", "var/lib")

    def get_version(self, link_name="current"):
        return (self.install_directory / link_name).resolve().name.partition("-")[0]

    def list_versions(self):
        return sorted(path.name.partition("-")[0] for path in (self.install_directory / "releases").iterdir())

    def count_restarts(self):
        return (self.directory / "calls").read_text().count("restart crackgauge.service")


@pytest.fixture
def harness(tmp_path, program):
    for name in ("unshare", "systemd-sysusers", "systemd-tmpfiles", "systemctl"):
        program(name)
    if os.geteuid():
        pytest.skip("needs root, to create files owned by the daemon's user")
    harness = DeployHarness(tmp_path)
    harness.copy_source(PROJECT_ROOT, "1.0")
    return harness


@pytest.fixture
def released_source(tmp_path_factory, program):
    """The source tree of the last release, from the git history."""
    archive = subprocess.run([program("git"), "archive", RELEASED_COMMIT], cwd=PROJECT_ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {RELEASED_COMMIT} in the git history")
    directory = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    return directory


def test_first_install_over_ssh_is_complete_and_idempotent(harness):
    root = harness.root
    assert "GO" in harness.check_deploy("driver@jetson").stdout
    assert (harness.directory / "hosts").read_text() == "driver@jetson\n" * 2
    assert not list((harness.directory / "tmp").iterdir())
    assert harness.get_version() == "1.0"
    user_id = int(re.search(r"^crackgauge:x:(\d+)", (root / "etc/passwd").read_text(), re.M)[1])
    assert (root / "var/lib/crackgauge").stat().st_uid == user_id != 0
    assert re.search(r"^gpio:.*:crackgauge$", (root / "etc/group").read_text(), re.M)
    assert (root / "etc/crackgauge/sync.env").stat().st_mode & 0o777 == 0o600
    assert (root / "etc/udev/rules.d/99-crackgauge.rules").exists()
    assert not list(harness.install_directory.glob("current/lib/*/site-packages/cv2"))
    enabled_units = {path.name for path in root.glob("etc/systemd/system/*.wants/*")}
    assert enabled_units == {"crackgauge.service", "crackgauge-preview.service", "crackgauge-sync.timer"}

    harness.simulate_running_survey()
    expected_files = harness.snapshot_files("etc", "usr", "opt", "var/lib")
    harness.check_deploy()
    assert harness.snapshot_files("etc", "usr", "opt", "var/lib") == expected_files
    assert harness.count_restarts() == 0


def test_upgrade_from_released_version_and_roll_back(harness, released_source):
    harness.copy_source(released_source, "0.1")
    harness.check_deploy()
    harness.simulate_running_survey()
    expected_user_files = harness.snapshot_user_files()
    released_unit = harness.unit_path.read_text()

    harness.copy_source(PROJECT_ROOT, "1.0")
    harness.edit_source("systemd/crackgauge.service", "[Service]", "[Service]\n# upgraded")
    harness.check_deploy()
    assert (harness.get_version(), harness.get_version("previous")) == ("1.0", "0.1")
    assert harness.count_restarts() == 1
    assert "# upgraded" in harness.unit_path.read_text()
    assert "\nstart crackgauge-preview.service" in (harness.directory / "calls").read_text()
    (site_packages,) = harness.install_directory.glob("current/lib/*/site-packages")
    assert (site_packages / "crackgauge_core").is_dir()
    assert not (site_packages / "office").exists()
    assert harness.run_in_sandbox(harness.install_directory / "current/bin/crackgauge", "--help").returncode == 0
    assert harness.snapshot_user_files() == expected_user_files

    harness.check_deploy("--roll-back")
    assert (harness.get_version(), harness.get_version("previous")) == ("0.1", "1.0")
    assert harness.unit_path.read_text() == released_unit
    assert "stop crackgauge-preview.service" in (harness.directory / "calls").read_text()
    assert harness.snapshot_user_files() == expected_user_files


def test_failed_upgrades_keep_active_version(harness):
    harness.check_deploy()
    harness.simulate_running_survey()
    expected_user_files = harness.snapshot_user_files()
    expected_unit = harness.unit_path.read_text()
    harness.set_source_version("2.0")

    # A version that fails the self-test is never started.
    with (harness.source / "engines/openvino_runtime.py").open("a") as file:
        file.write(DISABLE_SEGMENTATION)
    result = harness.run_deploy()
    assert result.returncode == 1
    assert "NO-GO: engines" in result.stdout
    assert "1.0" in result.stderr.splitlines()[-1]
    assert (harness.get_version(), harness.list_versions(), harness.count_restarts()) == ("1.0", ["1.0"], 0)

    # A version whose daemon fails to start is reverted, together with its units.
    harness.edit_source("engines/openvino_runtime.py", DISABLE_SEGMENTATION, "")
    harness.edit_source("systemd/crackgauge.service", "[Service]", "[Service]\n# BROKEN")
    (harness.source / "systemd/crackgauge-new.timer").touch()
    assert harness.run_deploy().returncode == 1
    assert (harness.get_version(), harness.list_versions(), harness.count_restarts()) == ("1.0", ["1.0"], 2)
    assert harness.unit_path.read_text() == expected_unit
    assert not harness.unit_path.with_name("crackgauge-new.timer").exists()
    assert (harness.directory / "running").exists()
    assert harness.snapshot_user_files() == expected_user_files


@pytest.mark.parametrize("host_args", [(), ("driver@jetson",)])
def test_dry_run_changes_nothing(harness, host_args):
    assert "would: check health" in harness.check_deploy("--dry-run", *host_args).stdout
    assert not harness.root.exists()


def test_failed_first_install_leaves_no_program_or_unit(harness):
    harness.edit_source("pyproject.toml", "[project]", "[project")
    assert harness.run_deploy("driver@jetson").returncode == 1
    assert harness.list_versions() == []
    assert not harness.snapshot_files("etc", "usr")


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [(["--roll-back"], "no earlier"), (["--python", "false"], "3.10"), (["-oX"], "unknown"), (["a", "b"], "one USER")],
)
def test_invalid_arguments_are_rejected(harness, args, expected_message):
    result = harness.run_deploy(*args)
    assert result.returncode == 2
    assert expected_message in result.stderr


def test_concurrent_deployment_is_rejected(harness):
    harness.install_directory.mkdir(parents=True)
    lock_descriptor = os.open(harness.install_directory, os.O_RDONLY)
    fcntl.flock(lock_descriptor, fcntl.LOCK_EX)
    assert "another deploy.sh" in harness.run_deploy().stderr
    os.close(lock_descriptor)
