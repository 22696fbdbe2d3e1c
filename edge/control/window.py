"""The lowest and highest of recent values, in fixed space and time."""

import math
from typing import Annotated

from edge.control.kernel import kernel
from edge.control.records import Floats, Record

_SLOTS = 5
_SLOT_OF_SPAN = 1 / (_SLOTS - 1)


class Window(Record):
    """Remembers a value for at least `span_s`, and at most a quarter longer."""

    span_s: float
    low: float
    high: float
    slot: int
    slot_ends_s: float
    lows: Annotated[Floats, (float, _SLOTS)]
    highs: Annotated[Floats, (float, _SLOTS)]


@kernel
def reset_window(window: Window, low: float, high: float, now_s: float) -> None:
    window.low, window.high = low, high
    window.slot_ends_s = now_s + _SLOT_OF_SPAN * window.span_s
    for slot in range(_SLOTS):
        window.lows[slot], window.highs[slot] = low, high


@kernel
def add_to_window(window: Window, low: float, high: float, now_s: float) -> None:
    lows, highs, slot, ends_s = window.lows, window.highs, window.slot, window.slot_ends_s
    if now_s - ends_s >= window.span_s:
        reset_window(window, low, high, now_s)
        return
    all_low, all_high = low, high
    if now_s < ends_s:
        lows[slot], highs[slot] = min(lows[slot], low), max(highs[slot], high)
        all_low, all_high = min(window.low, low), max(window.high, high)
    else:
        while now_s >= ends_s:  # fewer times than there are slots
            slot = slot + 1 if slot + 1 < _SLOTS else 0
            ends_s += _SLOT_OF_SPAN * window.span_s
            lows[slot], highs[slot] = low, high
        for other in range(_SLOTS):
            all_low, all_high = min(all_low, lows[other]), max(all_high, highs[other])
    window.low, window.high, window.slot, window.slot_ends_s = all_low, all_high, slot, ends_s


@kernel
def age_window(window: Window, now_s: float) -> None:
    """Forgets what is due, and adds nothing. It may be left empty, with `low` above `high`."""
    add_to_window(window, math.inf, -math.inf, now_s)


@kernel
def shift_window(window: Window, change: float) -> None:
    window.low, window.high = window.low + change, window.high + change
    for slot in range(_SLOTS):
        window.lows[slot], window.highs[slot] = window.lows[slot] + change, window.highs[slot] + change
