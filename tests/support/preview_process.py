"""Runs `crackgauge preview` as a process, and opens its page at the size of a phone."""

import subprocess
import sys
from contextlib import contextmanager

import yaml

PHONE_CONTEXT = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}


@contextmanager
def run_preview(directory, store_path, **config):
    """Yield the process and the URL that it prints. It listens on a free port of loopback."""
    config = {"store": {"path": str(store_path)}, "camera": {"driver": "simulated"}} | config
    config["preview"] = {"port": 0} | config.get("preview", {})
    config_path = directory / "preview.yaml"
    config_path.write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "crackgauge", "preview", "--config", config_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()
