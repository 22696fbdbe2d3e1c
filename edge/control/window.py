"""The lowest and highest of recent values, in fixed space and time."""

from typing import Annotated

from edge.control.kernel import kernel
from edge.control.records import Floats, Record

_SLOTS = 5


class Window(Record):
    """Remembers a value for at least `span_s`, and at most a quarter longer."""

    span_s: float
    low: float
    high: float
    slot: int
    slot_ends_s: float
    lows: Annotated[Floats, _SLOTS]
    highs: Annotated[Floats, _SLOTS]


@kernel
def reset_window(window: Window, low: float, high: float, now_s: float) -> None:
    window.low, window.high = low, high
    window.slot_ends_s = now_s + window.span_s / (_SLOTS - 1)
    for slot in range(_SLOTS):
        window.lows[slot], window.highs[slot] = low, high


@kernel
def add_to_window(window: Window, low: float, high: float, now_s: float) -> None:
    if low == window.low and high == window.high and low == high:
        window.slot_ends_s = now_s + window.span_s / (_SLOTS - 1)  # every slot holds this one value
        return
    if now_s - window.slot_ends_s >= window.span_s:
        reset_window(window, low, high, now_s)
        return
    for _ in range(_SLOTS):
        if now_s < window.slot_ends_s:
            break
        window.slot = window.slot + 1 if window.slot + 1 < _SLOTS else 0
        window.slot_ends_s += window.span_s / (_SLOTS - 1)
        window.lows[window.slot], window.highs[window.slot] = low, high
    window.lows[window.slot] = min(window.lows[window.slot], low)
    window.highs[window.slot] = max(window.highs[window.slot], high)
    for slot in range(_SLOTS):
        low, high = min(low, window.lows[slot]), max(high, window.highs[slot])
    window.low, window.high = low, high
