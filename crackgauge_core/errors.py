"""The two exceptions that the command line reports as a one-line message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """An image, recording, store or device is not usable. Exit status 1."""


class SetupError(Exception):
    """The arguments, the configuration or the installation are invalid. Exit status 2."""


@contextmanager
def prefix_errors(prefix: object) -> Iterator[None]:
    """Prepend `prefix`, usually a path, to the message of any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None
