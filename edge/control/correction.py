"""From each device's demand to the nearest setpoints that the site's limits allow."""

import math

from edge.control.belief import counted
from edge.control.image import Cycle, Device, Kind, Mode, Node, Policy
from edge.control.kernel import NONE, ROUNDING_KW, between, clip, kernel, other_leg
from edge.control.nearest import Variable, bend, find_nearest, pin
from edge.control.ramps import ramp_range_kw, stride_kw
from edge.control.records import Table
from edge.control.stages import level_at_or_above, level_at_or_below, must_dwell
from edge.control.verdicts import rule_on_node


@kernel
def correct(cycle: Cycle, devices: Table[Device], nodes: Table[Node], variables: Table[Variable]) -> None:
    for index, device in enumerate(devices):
        _lay_path(cycle, device, variables[index])
    find_nearest_levels(devices, nodes, variables, cycle.now_s)
    for index, device in enumerate(devices):
        demand, variable = device.demand, variables[index]
        if variable.moved_by == NONE:
            continue
        if _blame_mover(device, variable, nodes, variables) > 0:
            demand.ramp_low_kw = min(demand.ramp_low_kw, variable.at)
        else:
            demand.ramp_high_kw = max(demand.ramp_high_kw, variable.at)


@kernel
def _blame_mover(device: Device, variable: Variable, nodes: Table[Node], variables: Table[Variable]) -> float:
    """Returns the side of the limit that moved the device."""
    node = nodes[variable.moved_by]
    side = 1.0 if variable.at < counted(device.belief, device.demand.base_kw) else -1.0
    if math.isnan(node.asked_kw):
        # What was asked for, not the stride that the ramps allow toward it; unless the ramps are at fault.
        asked_kw = ramped_kw = 0.0
        for member in variables[node.first : node.end]:
            asked_kw += clip(member.want, member.path[1], member.path[4])
            ramped_kw += clip(member.want, member.path[2], member.path[3])
        node.asked_kw = side * max(side * asked_kw, side * ramped_kw)
    if device.output.verdict.policy == Policy.CORRECT:  # a rejection keeps the verdict that led to it
        rule_on_node(device.output.verdict, node, variable.moved_by, side, node.asked_kw)
    return side


@kernel
def fit_range_to_levels(device: Device) -> None:
    """Where the range holds no stage, the load is shed less than asked, never more than permitted."""
    demand = device.demand
    demand.high_kw = level_at_or_below(device, demand.high_kw)
    demand.low_kw = min(level_at_or_above(device, demand.low_kw), demand.high_kw)


@kernel
def _lay_path(cycle: Cycle, device: Device, variable: Variable) -> None:
    """The boxes, from the inside: the ramp, the permit, and the way to zero."""
    spec, demand, belief, last_kw = device.spec, device.demand, device.belief, device.output.p_kw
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
    base = demand.base_kw = clip(wanted, ramp_low, ramp_high)

    if not demand.commands_p:
        low, high = min(base, this_cycle_kw), max(base, this_cycle_kw)
    elif demand.policy != Policy.CORRECT and not demand.pooled:
        ramp_low = ramp_high = base  # moved only once the others have no room left
    if spec.level_count:
        ramp_low, ramp_high = min(base, last_kw), max(base, last_kw)  # no new stage while others can help
    relief = _relief_kw(device)
    least, most = min(low, relief), max(high, relief)
    if not demand.commands_p:
        low, high = least, most
    demand.least_kw, demand.most_kw = least, most
    demand.sheds_to_kw = most if device.power.fresh else -math.inf
    ramp_low, ramp_high = clip(ramp_low, low, high), clip(ramp_high, low, high)

    if not device.power.fresh:
        pin(variable, device.power.value)
        return
    path = variable.path
    path[0], path[1], path[2] = counted(belief, least), counted(belief, low), counted(belief, ramp_low)
    path[3], path[4], path[5] = counted(belief, ramp_high), counted(belief, high), counted(belief, most)


@kernel
def _relief_kw(device: Device) -> float:
    """Where a site limit may send a device with no permit for it."""
    spec, base_kw = device.spec, device.demand.base_kw
    stopping = device.output.mode == Mode.STOP
    if spec.kind == Kind.LOAD:
        return spec.max_kw if spec.sheddable and not stopping else base_kw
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


@kernel
def find_nearest_levels(
    devices: Table[Device], nodes: Table[Node], variables: Table[Variable], now_s: float
) -> None:
    """The nearest point, with staged loads rounded outward one at a time, so that few are interrupted."""
    for node in nodes:
        node.asked_kw = math.nan  # summed only if a verdict needs it
    for _ in range(2 * len(devices) + 1):
        find_nearest(variables, nodes)
        chosen, largest_kw, any_staged = NONE, ROUNDING_KW, False
        for index, device in enumerate(devices):
            any_staged |= device.spec.level_count > 0
            if device.spec.level_count and variables[index].moved_by != NONE:
                shift_kw = abs(variables[index].at - counted(device.belief, device.demand.base_kw))
                if shift_kw > largest_kw:
                    chosen, largest_kw = index, shift_kw
        if chosen != NONE:
            device, variable = devices[chosen], variables[chosen]
            if _blame_mover(device, variable, nodes, variables) > 0:
                _fix_level(device, variable, level_at_or_below(device, variable.at))
            else:
                _fix_level(device, variable, level_at_or_above(device, variable.at))
                device.staging.forced = True
        elif not (any_staged and _hold_back_releases(devices, variables, now_s)):
            return


@kernel
def _hold_back_releases(devices: Table[Device], variables: Table[Variable], now_s: float) -> bool:
    any_held = False
    for index, device in enumerate(devices):
        demand, last_kw = device.demand, device.output.p_kw
        is_release = device.spec.level_count > 0 and demand.base_kw < last_kw <= demand.sheds_to_kw
        if is_release and must_dwell(device, now_s):
            _fix_level(device, variables[index], last_kw)
            device.staging.forced = any_held = True
    return any_held


@kernel
def _fix_level(device: Device, variable: Variable, level_kw: float) -> None:
    device.demand.base_kw = device.demand.least_kw = device.demand.most_kw = level_kw
    pin(variable, counted(device.belief, level_kw))
