from contextlib import closing

import gpiod
import pytest

from crackgauge_core.errors import InputError
from edge.config import Config
from edge.device_factory import open_panel
from tests.support.fake_gpio import FakeGpioKernel, wait_until

LASERS, INTERLOCK, BUTTON, LAMP, BUZZER = range(5)
PIN_KEYS = ["lasers", "interlock", "button", "lamp", "buzzer"]
CONFIG = Config(pins={key: f"gpiochip0:{offset}" for offset, key in enumerate(PIN_KEYS)})


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    kernel = FakeGpioKernel(tmp_path)
    monkeypatch.setattr(gpiod, "request_lines", kernel.request_lines)
    return kernel


def test_lasers_are_enabled_only_while_requested_and_interlock_is_closed(kernel):
    with closing(open_panel(CONFIG)) as panel:
        panel.lasers_requested = True
        panel.indicator_state = "surveying"
        wait_until(lambda: kernel.get_level(LAMP))
        assert not kernel.get_level(LASERS)
        for is_closed in (True, False, True):
            kernel.set_level(INTERLOCK, int(not is_closed))
            wait_until(lambda is_closed=is_closed: kernel.get_level(LASERS) == is_closed)
        with pytest.raises(InputError, match="busy"):
            open_panel(CONFIG)
    assert not kernel.get_level(LASERS)
    assert not kernel.get_level(LAMP)
    assert not kernel.requested_offsets


def test_long_button_press_counts_once_and_alarm_activates_buzzer(kernel):
    with closing(open_panel(CONFIG)) as panel:
        kernel.set_level(BUTTON, 0)
        wait_until(lambda: panel.press_count)
        assert not kernel.get_level(BUZZER)
        panel.indicator_state = "missing"
        wait_until(lambda: kernel.get_level(BUZZER))
        assert panel.press_count == 1
    assert not kernel.get_level(BUZZER)
