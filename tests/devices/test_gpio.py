import threading

import gpiod
import pytest

from crackgauge_core.errors import InputError
from edge.config import TriggerConfig
from edge.devices import gpio
from tests.support.fake_gpio import FakeGpioKernel

CONFIG = TriggerConfig(source="pwm", pin="gpiochip0:4", rate_hz=50)


def test_default_pwm_chip_is_found_by_controller_and_used_once_writable(tmp_path, monkeypatch):
    monkeypatch.setattr(gpiod, "request_lines", FakeGpioKernel(tmp_path).request_lines)
    monkeypatch.setattr(gpio, "DEFAULT_PWM_CONTROLLER_PATH", tmp_path)
    with pytest.raises(InputError, match=r"trigger\.pwm_chip"):
        gpio.PwmPulseSource(CONFIG)

    chip_path = tmp_path / "pwm/pwmchip2"
    chip_path.mkdir(parents=True)
    monkeypatch.setattr(gpio, "PWM_ACCESS_TIMEOUT_S", 0)
    with pytest.raises(InputError, match="not writable"):
        gpio.PwmPulseSource(CONFIG)
    assert (chip_path / "export").read_text() == "0"

    (tmp_path / "pending").mkdir()
    for name in ("period", "duty_cycle", "enable"):
        (tmp_path / "pending" / name).write_text("0")
    monkeypatch.setattr(gpio, "PWM_ACCESS_TIMEOUT_S", 60)
    threading.Timer(0.1, (tmp_path / "pending").rename, [chip_path / "pwm0"]).start()
    gpio.PwmPulseSource(CONFIG).close()
    assert (chip_path / "pwm0/period").read_text() == "20000000"
