"""The mark for compiled functions, and the arithmetic that they share."""

import math
from collections.abc import Callable
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])

FUNCTIONS: list[Callable[..., object]] = []
INLINED: list[Callable[..., object]] = []
NONE = -1
RISES, FALLS = 1, 2  # as bits
ROUNDING_KW = 1e-6


def kernel(function: F) -> F:
    """Only notes the function, so that importing the kernel's source does not import Numba."""
    FUNCTIONS.append(function)
    return function


def inlined_kernel(function: F) -> F:
    """For work on one element that takes a whole table, which is otherwise the sign of a loop."""
    INLINED.append(function)
    return kernel(function)


@kernel
def clip(value: float, low: float, high: float) -> float:
    raised = low if value < low else value
    return high if raised > high else raised


@kernel
def between(value: float, one_end: float, other_end: float) -> float:
    return clip(value, min(one_end, other_end), max(one_end, other_end))


@kernel
def other_leg(hypotenuse: float, leg: float) -> float:
    return math.sqrt(max(hypotenuse * hypotenuse - leg * leg, 0.0))
