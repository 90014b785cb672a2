"""Round values for axis ticks, legends and scale bars."""

import math

_TICK_MULTIPLIERS = (1, 2, 5, 10)
_RELATIVE_TOLERANCE = 1e-9  # A value that exceeds a tick only by floating-point error rounds to that tick.


def round_up_to_tick(value: float) -> float:
    """Return the smallest of 1, 2 or 5 times a power of ten that is at least `value`, which must be positive."""
    decade = 10.0 ** math.floor(math.log10(value))
    ticks = (decade * multiplier for multiplier in _TICK_MULTIPLIERS)
    return next(tick for tick in ticks if tick >= value * (1 - _RELATIVE_TOLERANCE))
