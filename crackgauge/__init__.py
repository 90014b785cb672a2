"""Locate road cracks and measure their width in millimetres."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crackgauge.api import measure as measure
    from crackgauge_core.errors import InputError as InputError
    from crackgauge_core.errors import SetupError as SetupError
    from edge.store.reader import Store as Store

# Imported on first access, so that the command line starts quickly.
_MODULE_BY_EXPORT = {
    "measure": "crackgauge.api",
    "Store": "edge.store.reader",
    "InputError": "crackgauge_core.errors",
    "SetupError": "crackgauge_core.errors",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module 'crackgauge' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_BY_EXPORT[name]), name)


def __dir__() -> list[str]:
    return sorted(_MODULE_BY_EXPORT)
