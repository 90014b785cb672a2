"""Reports a missing optional dependency together with the extra that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from crackgauge_core.errors import SetupError


@contextmanager
def require_extra(extra_name: str) -> Iterator[None]:
    """Convert `ModuleNotFoundError` to a `SetupError` that names `crackgauge[extra_name]`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"this command requires the module {error.name}, from the {extra_name} extra. "
            f'Run pip install "crackgauge[{extra_name}]", or in a clone pip install ".[{extra_name}]"'
        ) from error
