"""Noticing a grid meter that keeps answering the same value whatever the devices do.

To the loop, such a meter looks like a load that takes up each move, so it would move again and again. But a
sound meter can also stand still, while tracking keeps step with a load that ramps. So it is put to the test:

1. The base is held. The devices come to rest, and a load that goes on ramping shows.
2. The base is put back. The devices follow it, and even a coarse meter shows that.
3. Only then is the meter frozen, until its value changes.
"""

import math

from edge.control.image import Cycle, Stillness
from edge.control.kernel import clip, kernel
from edge.control.signals import recovered_s

_WHOLE_KW_LEEWAY_KW = 2.0  # a meter may count in whole kW, whatever its register could hold
_ZERO_RETRY_S = 600.0  # where there is no load, safe devices give a mended meter nothing but 0 to show


@kernel
def watch_stillness(cycle: Cycle, surprise_kw: float) -> None:
    """`surprise_kw` is how far the devices' readings have just moved with no setpoint to explain it."""
    still, meter, sums = cycle.stillness, cycle.meter, cycle.device_sums
    if meter.at_s == -math.inf:
        return
    _note_start(cycle, surprise_kw)
    low_kw, high_kw = still.low_kw + min(still.late_kw, 0.0), still.high_kw + max(still.late_kw, 0.0)
    leeway_kw = _leeway_kw(still)

    doubted_for_s = meter.at_s - still.doubted_s if still.is_doubted else -math.inf
    if doubted_for_s >= still.patience_s:
        leeway_kw = 0.0
    elif meter.is_new:
        unseen_kw = max(sums.low - high_kw, low_kw - sums.high)
        if unseen_kw > leeway_kw and not still.is_doubted:
            still.is_doubted, still.doubted_s = True, meter.at_s
        elif unseen_kw < leeway_kw / 2:
            still.is_doubted = False
    if still.is_doubted:
        least_kw, most_kw = meter.value - high_kw - leeway_kw, meter.value - low_kw + leeway_kw
        cycle.base_kw = clip(cycle.base_kw, least_kw, most_kw)

    is_frozen = meter.fresh and doubted_for_s >= 2 * still.patience_s
    still.is_to_blame = is_frozen or (still.is_to_blame and meter.fresh and not meter.usable)
    if is_frozen:
        meter.fresh = meter.usable = False
        meter.usable_from_s = recovered_s(cycle.meter_stale_after_s, cycle.now_s)


@kernel
def _note_start(cycle: Cycle, surprise_kw: float) -> None:
    """What the devices gave when the meter took its value."""
    still, meter, sums = cycle.stillness, cycle.meter, cycle.device_sums
    retry_s = still.doubted_s + 2 * still.patience_s + _ZERO_RETRY_S
    if meter.value != still.value_kw or (still.is_doubted and meter.value == 0 and cycle.now_s >= retry_s):
        still.value_kw, still.since_s, still.is_doubted = meter.value, cycle.now_s, False
        still.low_kw, still.high_kw, still.late_kw = sums.low, sums.high, 0.0
        return
    if cycle.base_is_new or cycle.now_s - still.since_s <= still.late_for_s:
        still.late_kw += surprise_kw  # the meter may have shown it before the device did
    if meter.is_new:  # or one that froze during a move could hide every later move over the same ground
        low_kw, high_kw = still.low_kw, still.high_kw
        still.low_kw, still.high_kw = clip(sums.low, low_kw, high_kw), clip(sums.high, low_kw, high_kw)


@kernel
def _leeway_kw(still: Stillness) -> float:
    return max(still.leeway_kw, _WHOLE_KW_LEEWAY_KW) if still.value_kw % 1 == 0 else still.leeway_kw
