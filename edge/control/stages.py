"""Loads that are shed in stages. For any other device, every setpoint is a level."""

from edge.control.image import Device
from edge.control.kernel import ROUNDING_KW, kernel


@kernel
def level_at_or_above(device: Device, setpoint_kw: float) -> float:
    count = device.spec.level_count
    for index in range(count):
        if device.levels_kw[index] >= setpoint_kw - ROUNDING_KW or index == count - 1:
            return float(device.levels_kw[index])
    return setpoint_kw


@kernel
def level_at_or_below(device: Device, setpoint_kw: float) -> float:
    for index in range(device.spec.level_count - 1, -1, -1):
        if device.levels_kw[index] <= setpoint_kw + ROUNDING_KW or index == 0:
            return float(device.levels_kw[index])
    return setpoint_kw


@kernel
def levels_in_reach(device: Device, now_s: float) -> tuple[float, float]:
    """One stage at a time, each once the ramp would have covered it."""
    last_kw = device.output.p_kw
    covered_kw = device.spec.ramp_kw_per_s * (now_s - device.changed_s)
    below_kw = level_at_or_below(device, last_kw - 2 * ROUNDING_KW)
    above_kw = level_at_or_above(device, last_kw + 2 * ROUNDING_KW)
    return (
        below_kw if last_kw - below_kw <= covered_kw else last_kw,
        above_kw if above_kw - last_kw <= covered_kw else last_kw,
    )
