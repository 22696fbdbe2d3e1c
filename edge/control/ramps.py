"""How far a setpoint may move in one cycle."""

import math

from edge.control.belief import attainable
from edge.control.image import Cycle, Device, Mode
from edge.control.kernel import kernel
from edge.control.stages import levels_in_reach

_LONGEST_RAMP_CYCLES = 2.0  # a late cycle does not earn a jump


@kernel
def stride_kw(cycle: Cycle, device: Device) -> float:
    if device.output.mode == Mode.STOP:
        return math.inf
    ramping_s = min(cycle.elapsed_s, _LONGEST_RAMP_CYCLES * cycle.period_s)
    if cycle.any_timed:  # a setpoint that may change only now and then takes longer strides
        ramping_s = max(ramping_s, min(device.restraint.min_interval_s, cycle.now_s - device.changed_s))
    return device.spec.ramp_kw_per_s * ramping_s


@kernel
def ramp_range_kw(cycle: Cycle, device: Device) -> tuple[float, float]:
    if device.spec.level_count and device.output.mode != Mode.STOP:
        return levels_in_reach(device, cycle.now_s)
    # The part of a cap that lies beyond the device's reach changes nothing, and needs no ramp.
    last_kw, stride = device.output.p_kw, stride_kw(cycle, device)
    acting_kw = attainable(device.belief, last_kw)
    return min(last_kw, acting_kw) - stride, max(last_kw, acting_kw) + stride
