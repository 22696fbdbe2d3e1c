"""What a device says of itself: its live limits, a fault, or that it is asleep."""

import math

from edge.control.image import Device, Kind
from edge.control.kernel import clip, kernel
from edge.control.signals import recovered_s, watch
from edge.control.window import add_to_window


@kernel
def notice_condition(device: Device) -> None:
    """Most devices never say anything, and so cost the step nothing more."""
    reading = device.reading
    unlimited = reading.max_charge_kw == math.inf and reading.max_discharge_kw == math.inf
    if not (device.has_condition or (unlimited and reading.available == 1 and reading.asleep == 0)):
        device.has_condition, device.condition.signal.at_s = True, device.power.at_s


@kernel
def watch_condition(device: Device, now_s: float) -> None:
    """After its power has been watched, and before its belief learns from that."""
    condition, stale_after_s = device.condition, device.spec.stale_after_s
    is_whole = _take_values(device)
    watch(condition.signal, 0.0 if is_whole else math.nan, device.reading.at_s, stale_after_s, now_s)
    if condition.faulted:
        condition.available_from_s = recovered_s(stale_after_s, now_s)
    condition.unavailable = now_s < condition.available_from_s
    condition.answers = now_s - device.reading.at_s <= stale_after_s
    condition.asleep = condition.answers and _counts_as_asleep(device)

    # A device keeps to its limits before it is told to. That is not falling short of the last setpoint.
    if device.power.fresh:
        kept_kw = within_live_range(device, device.output.p_kw)
        add_to_window(device.belief.setpoints, kept_kw, kept_kw, now_s)


@kernel
def _take_values(device: Device) -> bool:
    """Returns whether the reply has all that matter. PV draws nothing, and no limit may shed a load."""
    reading, condition, kind = device.reading, device.condition, device.spec.kind
    charge_kw = reading.max_charge_kw if kind == Kind.BATTERY else math.inf
    discharge_kw = math.inf if kind == Kind.LOAD else reading.max_discharge_kw
    if charge_kw >= 0:
        condition.low_kw = 0.0 - charge_kw  # never -0.0, which people would be shown
    if discharge_kw >= 0:
        condition.high_kw = discharge_kw
    if reading.available >= 0:
        condition.faulted = reading.available == 0
    return charge_kw >= 0 and discharge_kw >= 0 and reading.available >= 0


@kernel
def _counts_as_asleep(device: Device) -> bool:
    """For as long as its readings would otherwise count as lost, so that neither dusk nor dawn is a fault."""
    reading, signal, power = device.reading, device.condition.signal, device.power
    sleeps = device.spec.kind == Kind.PV and reading.asleep > 0 and math.isnan(reading.p_kw)
    is_waking = device.condition.asleep and power.fresh and signal.fresh
    return (sleeps or is_waking) and not (power.usable and signal.usable)


@kernel
def is_asleep(device: Device) -> bool:
    return device.has_condition and device.condition.asleep


@kernel
def is_unavailable(device: Device) -> bool:
    return device.has_condition and device.condition.unavailable


@kernel
def live_range_kw(device: Device) -> tuple[float, float]:
    condition = device.condition
    if condition.unavailable and device.spec.kind != Kind.LOAD:
        return 0.0, 0.0
    return condition.low_kw, condition.high_kw


@kernel
def within_live_range(device: Device, power_kw: float) -> float:
    low_kw, high_kw = live_range_kw(device)
    return clip(power_kw, low_kw, high_kw)
