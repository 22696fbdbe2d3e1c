"""Powers without the C library, whose code and tables take 4 µs to fetch into cold caches."""

import math

from edge.control.kernel import kernel

_HALVINGS = 7
_SMALL = 0.05


@kernel
def power(base: float, exponent: float) -> float:
    """To one part in 1e9, for a base from 0.001 to 1,000 and an exponent from 0 to 2.

    Square roots bring the base near 1, where short series do, and squares undo them.
    """
    for _ in range(_HALVINGS):
        base = math.sqrt(base)
    ratio = (base - 1) / (base + 1)
    square = ratio * ratio
    logarithm = 2 * ratio * (1 + square * (1 / 3 + square * (1 / 5)))
    result = 1 + _small_expm1(exponent * logarithm)
    for _ in range(_HALVINGS):
        result *= result
    return result


@kernel
def settled_share(time_constants: float) -> float:
    """How much of its way a first-order lag goes."""
    return -(_small_expm1(-time_constants) if time_constants < _SMALL else math.expm1(-time_constants))


@kernel
def _small_expm1(value: float) -> float:
    """Padé's approximant of order 3."""
    square = value * value
    odd = value * (60 + square)
    return 2 * odd / (120 + 12 * square - odd)
