"""From each device's demand to the nearest setpoints that the site's limits allow."""

import math

from edge.control.belief import counted
from edge.control.condition import is_unavailable
from edge.control.frequency import hold_for_frequency
from edge.control.image import Cycle, Device, Kind, Mode, Node, Policy
from edge.control.kernel import NONE, between, clip, kernel, other_leg
from edge.control.ladder import on_curve_kw
from edge.control.levels import blame_group, find_nearest_levels, fit_range_to_levels
from edge.control.nearest import Variable, bend, pin, set_path
from edge.control.ramps import ramp_range_kw, stride_kw
from edge.control.records import Table
from edge.control.stages import level_at_or_above
from edge.control.timers import (
    hold_for_intervals,
    hold_for_switch,
    hold_on_or_off,
    note_switching,
    take_turns,
)


@kernel
def correct(cycle: Cycle, devices: Table[Device], nodes: Table[Node], variables: Table[Variable]) -> None:
    lay_paths(cycle, devices, variables)
    find_nearest_levels(cycle, devices, nodes, variables)
    blame_groups(devices, nodes, variables)


@kernel
def lay_paths(cycle: Cycle, devices: Table[Device], variables: Table[Variable]) -> None:
    for index, device in enumerate(devices):
        _lay_path(cycle, device, variables[index])
    if cycle.any_timed or cycle.max_moving or cycle.excursion_hz or cycle.switch_is_due:
        _restrain_paths(cycle, devices, variables)


@kernel
def _restrain_paths(cycle: Cycle, devices: Table[Device], variables: Table[Variable]) -> None:
    """The rule that comes later here outranks the earlier."""
    for index, device in enumerate(devices):
        note_switching(cycle, device)
        hold_for_intervals(cycle, device, variables[index])
        if cycle.switch_is_due:
            hold_for_switch(device, variables[index])
    if cycle.max_moving:
        take_turns(cycle, devices, variables)
    for index, device in enumerate(devices):
        if cycle.excursion_hz:
            hold_for_frequency(cycle, device, variables[index])
        hold_on_or_off(cycle, device, variables[index])


@kernel
def blame_groups(devices: Table[Device], nodes: Table[Node], variables: Table[Variable]) -> None:
    for index, device in enumerate(devices):
        if variables[index].moved_by != NONE:
            blame_group(device, variables[index], nodes, variables)
            outrun_ramp(device, variables[index])


@kernel
def outrun_ramp(device: Device, variable: Variable) -> None:
    """A site limit outranks the ramp, in the direction that relieves it."""
    demand = device.demand
    if variable.at < variable.rest:
        demand.ramp_low_kw = min(demand.ramp_low_kw, variable.at)
    else:
        demand.ramp_high_kw = max(demand.ramp_high_kw, variable.at)


@kernel
def _lay_path(cycle: Cycle, device: Device, variable: Variable) -> None:
    """The boxes, from the inside: the ramp, the permit, and the way to zero."""
    demand, belief, last_kw = device.demand, device.belief, device.output.p_kw
    ramp_low, ramp_high, this_cycle_kw = _find_base(cycle, device, variable)
    base, low, high = demand.base_kw, demand.low_kw, demand.high_kw
    if not demand.commands_p:
        low, high = min(base, this_cycle_kw), max(base, this_cycle_kw)
    elif demand.policy != Policy.CORRECT and not demand.pooled:
        ramp_low = ramp_high = base  # moved only once the others have no room left
    if device.spec.level_count:
        ramp_low, ramp_high = min(base, last_kw), max(base, last_kw)  # no new stage while others can help
    relief = _relief_kw(device, base)
    least, most = min(low, relief), max(high, relief)
    if not demand.commands_p:
        low, high = least, most
    demand.least_kw, demand.most_kw = least, most
    demand.sheds_to_kw = most if device.power.fresh else -math.inf
    demand.lead_kw = 0.0
    if not device.power.fresh:
        pin(variable, device.power.value)
        return
    if not (demand.commands_p or device.spec.level_count or base == device.curve.end_kw):
        demand.lead_kw = _lead_kw(cycle, device)
    inner_low, inner_high = (
        counted(belief, clip(ramp_low, low, high)),
        counted(belief, clip(ramp_high, low, high)),
    )
    low, high = counted(belief, low), counted(belief, high)
    set_path(variable, (counted(belief, least), low, inner_low, inner_high, high, counted(belief, most)))
    variable.rest = counted(belief, base)


@kernel
def _find_base(cycle: Cycle, device: Device, variable: Variable) -> tuple[float, float, float]:
    """Returns the range that the aim may ramp to, and as much of the demand as the setpoint itself may."""
    spec, demand = device.spec, device.demand
    stride, (ramp_low, ramp_high) = stride_kw(cycle, device), ramp_range_kw(cycle, device)
    variable.want, variable.straight_until = demand.p_kw, math.inf
    if spec.max_kva < math.inf:
        _lay_circle(device, variable, stride)
    if spec.level_count:
        fit_range_to_levels(device)
        variable.want = level_at_or_above(device, demand.p_kw)
    low, high, wanted = demand.low_kw, demand.high_kw, bend(variable, variable.want)[0]
    ramp_low, ramp_high = clip(ramp_low, low, high), clip(ramp_high, low, high)
    demand.ramp_low_kw, demand.ramp_high_kw = ramp_low, ramp_high
    this_cycle_kw = clip(wanted, ramp_low, ramp_high)
    if not math.isnan(device.aim_kw):
        # The aim ramps on while the setpoint waits for room, or room would be made one stride at a time.
        ramp_low = clip(device.aim_kw - stride, low, ramp_low)
        ramp_high = clip(device.aim_kw + stride, ramp_high, high)
    demand.base_kw = clip(wanted, ramp_low, ramp_high)
    return ramp_low, ramp_high, this_cycle_kw


@kernel
def _lead_kw(cycle: Cycle, device: Device) -> float:
    """The part of its curve that no limit can hold back, and that comes before the slowest device answers."""
    belief, base_kw, ahead_s = device.belief, device.demand.base_kw, cycle.longest_settling_s
    ahead_kw = on_curve_kw(device, cycle.now_s + ahead_s)
    if device.output.mode != Mode.STOP:
        ramp_kw = device.spec.ramp_kw_per_s * ahead_s
        ahead_kw = clip(ahead_kw, base_kw - ramp_kw, base_kw + ramp_kw)
    forced_kw = between(base_kw, ahead_kw, _relief_kw(device, ahead_kw))
    if belief.side * (forced_kw - base_kw) > 0:  # a load that is released may well draw more than it has
        return forced_kw - base_kw
    return counted(belief, forced_kw) - counted(belief, base_kw)


@kernel
def _relief_kw(device: Device, base_kw: float) -> float:
    """Where a site limit may send a device with no permit for it."""
    spec, stopping = device.spec, device.output.mode == Mode.STOP
    if spec.kind == Kind.LOAD:
        return spec.max_kw if spec.sheddable and not (stopping or is_unavailable(device)) else base_kw
    return between(0.0, base_kw, spec.safe_kw) if stopping else 0.0  # it may hasten a stop, not undo one


@kernel
def _lay_circle(device: Device, variable: Variable, stride: float) -> None:
    """Active power keeps what its permit demands; the rest of the circle is traded."""
    demand, radius, last_kvar = device.demand, device.spec.max_kva, device.output.q_kvar
    room = other_leg(radius, clip(0.0, demand.low_kw, demand.high_kw))
    low, high = clip(demand.low_kvar, -room, room), clip(demand.high_kvar, -room, room)
    variable.radius, variable.q_want = radius, demand.q_kvar
    variable.q_low, variable.q_high = clip(last_kvar - stride, low, high), clip(last_kvar + stride, low, high)
    variable.straight_until = other_leg(radius, clip(demand.q_kvar, variable.q_low, variable.q_high))
    largest_kw = other_leg(radius, clip(0.0, variable.q_low, variable.q_high))
    demand.low_kw = clip(demand.low_kw, -largest_kw, largest_kw)
    demand.high_kw = clip(demand.high_kw, -largest_kw, largest_kw)


@kernel
def reactive_kvar(variable: Variable, p_kw: float) -> float:
    room = other_leg(variable.radius, p_kw)
    return clip(clip(variable.q_want, variable.q_low, variable.q_high), -room, room)
