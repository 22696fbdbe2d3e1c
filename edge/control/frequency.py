"""Frequency: no move that worsens an excursion, and droop where a device has it."""

import math

from edge.control.belief import attainable
from edge.control.image import Cause, Cycle, Device, Rule
from edge.control.kernel import clip, kernel
from edge.control.nearest import Variable
from edge.control.ramps import stride_kw
from edge.control.restraints import OVER_PERMIT, must_get_safe, restrain
from edge.control.signals import plausible, watch

_PLAUSIBLE_OF_NOMINAL = 0.2
_EVERYDAY_HZ = 0.2  # so far off nominal may last for hours, and is no reason to outstay a permit


@kernel
def watch_frequency(cycle: Cycle) -> None:
    nominal_hz, signal, was_hz = cycle.nominal_hz, cycle.frequency, cycle.excursion_hz
    range_hz = _PLAUSIBLE_OF_NOMINAL * nominal_hz
    off_hz = plausible(cycle.frequency_hz - nominal_hz, -range_hz, range_hz)
    watch(signal, off_hz, cycle.meter_reading.at_s, cycle.meter_stale_after_s, cycle.now_s)
    if not signal.usable:
        cycle.hindrance = Cause.METER_LOST
    beyond_hz = signal.value - clip(signal.value, -cycle.deadband_hz, cycle.deadband_hz)
    cycle.excursion_hz = beyond_hz if signal.fresh else 0.0
    cycle.excursion_is_new = cycle.excursion_hz * was_hz <= 0


@kernel
def hold_for_frequency(cycle: Cycle, device: Device, variable: Variable) -> None:
    demand, restraint, output = device.demand, device.restraint, device.output
    if must_get_safe(device):
        restraint.held_kw = math.nan
        return
    side = math.copysign(1.0, cycle.excursion_hz)  # the way that worsens it
    if not restraint.droop_kw_per_hz:
        restraint.held_kw = output.p_kw
    elif cycle.excursion_is_new or math.isnan(restraint.held_kw):
        restraint.held_kw = attainable(device.belief, output.p_kw)
    else:  # droop counts from the request, where that has since moved the helpful way
        asked_kw = clip(demand.p_kw, demand.low_kw, demand.high_kw)
        restraint.held_kw -= side * clip(side * (restraint.held_kw - asked_kw), 0.0, stride_kw(cycle, device))
    if abs(cycle.excursion_hz) + cycle.deadband_hz <= _EVERYDAY_HZ:
        restraint.held_kw = clip(restraint.held_kw, demand.least_kw, demand.most_kw)
    held_kw = restraint.held_kw
    edge_kw = held_kw - restraint.droop_kw_per_hz * cycle.excursion_hz
    # It may stay where it has no permit to be, but not go back there once a limit has moved it.
    least_kw, most_kw = max(held_kw, output.p_kw), min(held_kw, output.p_kw)
    edge_kw = clip(edge_kw, min(demand.least_kw, least_kw), max(demand.most_kw, most_kw))
    low_kw, high_kw = (-math.inf, edge_kw) if side > 0 else (edge_kw, math.inf)
    limit_hz = cycle.nominal_hz + side * cycle.deadband_hz
    finding = Rule.FREQUENCY, limit_hz, limit_hz + cycle.excursion_hz
    restrain(device, variable, low_kw, high_kw, OVER_PERMIT, finding)
