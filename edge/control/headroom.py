"""Handing out the room that is really there.

The nearest point is where the site should settle, and counts PV and loads only for what they can do now.
Four more things must hold on the way. No device moves into room that a slower one has yet to leave. Room is
made ahead of a safe curve, which does not wait. Quick devices stand in for slow ones that have yet to relieve
a limit. And a cap stands above its device's reach only as far as the limits could bear in full sun.
"""

import math

from edge.control.belief import counted
from edge.control.claims import (
    AS_IT_WILL_SETTLE,
    AS_NEEDED,
    NOT_AT_ALL,
    claim,
    clear_claims,
    is_continuous,
    note_passed_limits,
    settle_claims,
)
from edge.control.giving_way import give_way
from edge.control.image import Cycle, Device, Node
from edge.control.kernel import FALLS, RISES, ROUNDING_KW, clip, kernel
from edge.control.nearest import Variable
from edge.control.network.image import Net
from edge.control.network.pacing import pace, start_from_here, start_reactive
from edge.control.records import Table

_TRADE_OF_RATING = 0.05


@kernel
def hand_out_headroom(
    cycle: Cycle,
    devices: Table[Device],
    nodes: Table[Node],
    variables: Table[Variable],
    nets: Table[Net] | None,
) -> None:
    """Sets `found`: from the last setpoint toward the nearest point, and from there toward the full cap."""
    any_beyond_reach = any_leads = False
    for device in devices:
        any_beyond_reach |= counted(device.belief, device.demand.base_kw) != device.demand.base_kw
        any_leads |= device.demand.lead_kw != 0
    _claim_the_way(devices, nodes, variables, nets)
    waiting = settle_claims(devices, nodes, variables, AS_IT_WILL_SETTLE)
    if waiting and _must_make_way(nodes, variables, nets):
        _claim_the_way(devices, nodes, variables, nets)
        waiting = settle_claims(devices, nodes, variables, AS_NEEDED)
    cycle.past_export = cycle.past_import = False
    if nets is not None:
        start_reactive(devices, variables, nets[0])
        waiting |= pace(cycle, devices, variables, nets[0], relieving=True)
    is_network_passed = cycle.past_export or cycle.past_import
    note_passed_limits(cycle, nodes)
    if waiting != RISES | FALLS:
        cycle.unlocked_s = cycle.now_s
    elif is_network_passed or _relief_waits(nodes, variables):
        _trade_places(devices, variables, math.inf)
    elif cycle.now_s >= cycle.unlocked_s + cycle.longest_settling_s:
        cycle.unlocked_s = cycle.now_s
        _trade_places(devices, variables, _TRADE_OF_RATING)

    if nets is not None and (any_leads or cycle.any_nimble or any_beyond_reach):
        start_from_here(variables, nets[0])
    any_gave_way = any_leads and give_way(devices, nodes, variables, to_curves=True)
    any_gave_way |= cycle.any_nimble and give_way(devices, nodes, variables, to_curves=False)
    if nets is not None and any_gave_way:
        nets[0].clear = not nets[0].modelled
        pace(cycle, devices, variables, nets[0], relieving=False)
        start_from_here(variables, nets[0])
    if any_beyond_reach:
        _raise_caps(devices, nodes, variables)
        if nets is not None:
            pace(cycle, devices, variables, nets[0], relieving=False)


@kernel
def _claim_the_way(
    devices: Table[Device], nodes: Table[Node], variables: Table[Variable], nets: Table[Net] | None
) -> None:
    clear_claims(nodes)
    for index, device in enumerate(devices):
        variable, start_kw, goal_kw = variables[index], variables[index].at, variables[index].at
        if device.power.fresh:
            start_kw = counted(device.belief, _standing_kw(device))
        if is_continuous(device):
            goal_kw = counted(device.belief, _ramped(device, goal_kw))
        claim(device, variable, nodes[device.spec.node], start_kw, goal_kw)
        if nets is not None:
            nets[0].levers[index].start = start_kw


@kernel
def _relief_waits(nodes: Table[Node], variables: Table[Variable]) -> bool:
    """Whether a limit that is passed would stay so, but for the moves that wait."""
    for node in nodes:
        found_kw = goal_kw = 0.0
        for member in range(node.first, node.end):
            found_kw += variables[member].found
            goal_kw += variables[member].goal
        if min(found_kw, node.rise.taken_kw) > max(node.high_kw, goal_kw) + ROUNDING_KW:
            return True
        if max(found_kw, -node.fall.taken_kw) < min(node.low_kw, goal_kw) - ROUNDING_KW:
            return True
    return False


@kernel
def _must_make_way(nodes: Table[Node], variables: Table[Variable], nets: Table[Net] | None) -> bool:
    """A limit that cannot be met must not hold up the relief of one that ranks above it."""
    any_unmet = False
    for node in nodes:
        any_unmet |= node.excess_kw != 0
    if nets is not None and nets[0].binding:
        return any_unmet
    return any_unmet and _relief_waits(nodes, variables)


@kernel
def _trade_places(devices: Table[Device], variables: Table[Variable], most_of_rating: float) -> None:
    """Rises wait for falls that wait for them, so all go some way together. The sums stay in bounds."""
    share = 1.0
    for index, device in enumerate(devices):
        waiting_kw = abs(variables[index].goal - variables[index].found)
        if waiting_kw > ROUNDING_KW:
            share = min(share, most_of_rating * device.spec.rating_kw / waiting_kw)
            if device.spec.level_count and most_of_rating < math.inf:
                return  # a stage cannot go part of the way
    for variable in variables:
        variable.found += share * (variable.goal - variable.found)


@kernel
def _raise_caps(devices: Table[Device], nodes: Table[Node], variables: Table[Variable]) -> None:
    clear_claims(nodes)
    for index, device in enumerate(devices):
        variable, base_kw = variables[index], device.demand.base_kw
        at_reach = abs(variable.found - counted(device.belief, base_kw)) <= ROUNDING_KW
        goal_kw = _ramped(device, base_kw) if at_reach and is_continuous(device) else variable.found
        claim(device, variable, nodes[device.spec.node], variable.found, goal_kw)
    settle_claims(devices, nodes, variables, NOT_AT_ALL)


@kernel
def take_setpoint(cycle: Cycle, device: Device, variable: Variable) -> float:
    demand, device.aim_kw = device.demand, math.nan
    if not device.power.fresh:
        return _ramped(device, demand.base_kw)
    if device.spec.level_count:  # a stage is taken whole, or waited for
        return _standing_kw(device) if abs(variable.found - variable.at) > ROUNDING_KW else demand.base_kw
    # A limit that is passed cannot wait for the setpoint to catch up with its aim.
    if not (cycle.past_import if variable.at > variable.found else cycle.past_export):
        device.aim_kw = variable.at
    return clip(variable.found, demand.least_kw, demand.most_kw)


@kernel
def _ramped(device: Device, setpoint_kw: float) -> float:
    return clip(setpoint_kw, device.demand.ramp_low_kw, device.demand.ramp_high_kw)


@kernel
def _standing_kw(device: Device) -> float:
    return clip(device.output.p_kw, device.demand.least_kw, device.demand.most_kw)
