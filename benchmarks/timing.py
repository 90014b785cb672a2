"""Measurement of the wall time, CPU time and memory of `crackgauge` commands."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

COMMAND = (sys.executable, "-m", "crackgauge")

# A child process inherits its parent's peak RSS, so the command is started from a small intermediate process.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_time_s = time.monotonic()
result = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - start_time_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(result.stderr if result.returncode else 0)
"""


@dataclass(frozen=True)
class ResourceUsage:
    wall_time_s: float
    cpu_time_s: float
    peak_memory_mb: float

    def __str__(self) -> str:
        return f"{self.wall_time_s:6.2f} s {self.cpu_time_s:6.2f} s CPU {self.peak_memory_mb:5.0f} MB"


def time_command(*args: object, source_directory: Path | None = None) -> ResourceUsage:
    """Run `crackgauge` with `args`, and raise `CalledProcessError` if it fails.

    With a `source_directory`, the version in that checkout runs, and paths in `args` must be absolute.
    """
    command = [sys.executable, "-c", _LAUNCHER_SCRIPT, *COMMAND, *map(str, args)]
    output = subprocess.check_output(command, cwd=source_directory)
    return ResourceUsage(*map(float, output.split()))


def read_process_usage(pid: int) -> tuple[float, float]:
    """Return the CPU time in seconds and the resident memory in MB of a running process; see proc_pid_stat(5)."""
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    cpu_ticks = int(fields[13]) + int(fields[14])
    resident_pages = int(fields[23])
    return cpu_ticks / os.sysconf("SC_CLK_TCK"), resident_pages * os.sysconf("SC_PAGE_SIZE") / 1e6
