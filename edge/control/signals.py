"""When a measurement can be trusted."""

import math

from edge.control.image import Signal
from edge.control.kernel import kernel

_RECOVERY_STALE_TIMES = 2.0


@kernel
def plausible(value: float, low: float, high: float) -> float:
    return value if low <= value <= high else math.nan


@kernel
def recovered_s(stale_after_s: float, now_s: float) -> float:
    """When what is amiss now may be trusted again, if all goes well from here."""
    return now_s + _RECOVERY_STALE_TIMES * stale_after_s


@kernel
def watch(signal: Signal, value: float, at_s: float, stale_after_s: float, now_s: float) -> None:
    """`value` is NaN if it is missing or implausible."""
    signal.is_new = signal.at_s < at_s <= now_s and not math.isnan(value)
    if signal.is_new:
        signal.value, signal.at_s = value, at_s
    signal.fresh = now_s - signal.at_s <= stale_after_s
    if not signal.fresh and signal.at_s > -math.inf:
        signal.usable_from_s = recovered_s(stale_after_s, now_s)
    signal.usable = signal.fresh and now_s >= signal.usable_from_s
