"""Handing out the room that is really there.

The nearest point is where the site should settle, and counts PV and loads only for what they can do now.
Three more things must hold on the way. No device moves into room that a slower one has yet to leave. Quick
devices stand in for slow ones that have yet to relieve a limit. And a cap stands above its device's reach
only as far as the limits could bear, should the sun come out.
"""

import math

from edge.control.belief import counted
from edge.control.image import Claims, Device, Node, Rule
from edge.control.kernel import NONE, ROUNDING_KW, clip, kernel
from edge.control.nearest import Variable
from edge.control.records import Table
from edge.control.verdicts import rule_on_node


@kernel
def hand_out_headroom(devices: Table[Device], nodes: Table[Node], variables: Table[Variable]) -> None:
    """Sets `found`: from the last setpoint toward the nearest point, and from there toward the full cap."""
    _clear_claims(nodes)
    any_beyond_reach = any_nimble = False
    for index, device in enumerate(devices):
        variable, start_kw, goal_kw = variables[index], variables[index].at, variables[index].at
        if device.power.fresh:
            start_kw = counted(device.belief, _standing_kw(device))
        if _is_continuous(device):
            goal_kw = counted(device.belief, _ramped(device, goal_kw))
        _claim(device, variable, nodes[device.spec.node], start_kw, goal_kw)
        any_beyond_reach |= counted(device.belief, device.demand.base_kw) != device.demand.base_kw
        any_nimble |= device.spec.nimble
    _settle_claims(devices, nodes, variables)
    if any_nimble:
        _stand_in(devices, nodes, variables)
    if any_beyond_reach:
        _raise_caps(devices, nodes, variables)


@kernel
def _stand_in(devices: Table[Device], nodes: Table[Node], variables: Table[Variable]) -> None:
    for variable in variables:
        variable.want = variable.found
    for index, node in enumerate(nodes):
        for side in (1.0, -1.0):
            sum_kw = spare_kw = 0.0
            for member in range(node.first, node.end):
                device, goal_kw = devices[member], variables[member].want
                lags = not (device.spec.nimble and _is_continuous(device))
                sum_kw += max(side * goal_kw, _present_kw(device, side)) if lags else side * goal_kw
                spare_kw += _spare_kw(device, variables[member], side)
            excess_kw = sum_kw - (node.high_kw if side > 0 else -node.low_kw)
            if excess_kw > ROUNDING_KW and spare_kw > 0:
                for member in range(node.first, node.end):
                    verdict, variable = devices[member].output.verdict, variables[member]
                    retreat_kw = min(excess_kw / spare_kw, 1.0) * _spare_kw(devices[member], variable, side)
                    variable.want -= side * retreat_kw
                    if retreat_kw > 0 and verdict.rule == Rule.NONE:
                        rule_on_node(verdict, node, index, side, side * sum_kw)
    _clear_claims(nodes)
    for index, device in enumerate(devices):
        variable = variables[index]
        _claim(device, variable, nodes[device.spec.node], variable.found, variable.want)
    _settle_claims(devices, nodes, variables)


@kernel
def _spare_kw(device: Device, variable: Variable, side: float) -> float:
    if not (device.spec.nimble and _is_continuous(device)):
        return 0.0
    return max(variable.want - variable.path[0] if side > 0 else variable.path[-1] - variable.want, 0.0)


@kernel
def _raise_caps(devices: Table[Device], nodes: Table[Node], variables: Table[Variable]) -> None:
    _clear_claims(nodes)
    for index, device in enumerate(devices):
        variable, base_kw = variables[index], device.demand.base_kw
        at_reach = abs(variable.found - counted(device.belief, base_kw)) <= ROUNDING_KW
        goal_kw = _ramped(device, base_kw) if at_reach and _is_continuous(device) else variable.found
        _claim(device, variable, nodes[device.spec.node], variable.found, goal_kw)
    _settle_claims(devices, nodes, variables)


@kernel
def take_setpoint(device: Device, variable: Variable) -> float:
    demand, is_waiting = device.demand, abs(variable.found - variable.at) > ROUNDING_KW
    device.aim_kw = variable.at if is_waiting and _is_continuous(device) else math.nan
    if not device.power.fresh:
        return _ramped(device, demand.base_kw)
    if device.spec.level_count:  # a stage is taken whole, or waited for
        return _standing_kw(device) if is_waiting else demand.base_kw
    return clip(variable.found, demand.least_kw, demand.most_kw)


@kernel
def _is_continuous(device: Device) -> bool:
    return device.power.fresh and not device.spec.level_count


@kernel
def _ramped(device: Device, setpoint_kw: float) -> float:
    return clip(setpoint_kw, device.demand.ramp_low_kw, device.demand.ramp_high_kw)


@kernel
def _present_kw(device: Device, side: float) -> float:
    """The most that it may be giving toward one side right now, less the margin that the limit allows for."""
    belief = device.belief
    return belief.high_kw - belief.over_kw if side > 0 else -belief.low_kw - belief.under_kw


@kernel
def _standing_kw(device: Device) -> float:
    return clip(device.output.p_kw, device.demand.least_kw, device.demand.most_kw)


@kernel
def _clear_claims(nodes: Table[Node]) -> None:
    for node in nodes:
        node.rise.taken_kw = node.rise.wanted_kw = node.fall.taken_kw = node.fall.wanted_kw = 0.0


@kernel
def _claim(device: Device, variable: Variable, node: Node, start_kw: float, goal_kw: float) -> None:
    """A device keeps the room that it may still be using, and asks for what its goal needs beyond that."""
    top_kw = max(min(start_kw, goal_kw), _present_kw(device, 1.0))
    bottom_kw = min(max(start_kw, goal_kw), -_present_kw(device, -1.0))
    variable.found, variable.high, variable.low = (
        goal_kw,
        max(goal_kw - top_kw, 0.0),
        max(bottom_kw - goal_kw, 0.0),
    )
    node.rise.taken_kw += top_kw
    node.rise.wanted_kw += variable.high
    node.fall.taken_kw -= bottom_kw
    node.fall.wanted_kw += variable.low


@kernel
def _settle_claims(devices: Table[Device], nodes: Table[Node], variables: Table[Variable]) -> None:
    for side in (1.0, -1.0):
        if not _grant(nodes, side):
            continue
        for index, device in enumerate(devices):
            variable, claims = variables[index], _claims(nodes[device.spec.node], side)
            withheld_kw = (1 - claims.granted) * (variable.high if side > 0 else variable.low)
            variable.found -= side * withheld_kw
            verdict = device.output.verdict
            if verdict.rule == Rule.NONE and withheld_kw > ROUNDING_KW:
                tightest = _claims(nodes[claims.tightest], side)
                sum_kw = side * (tightest.taken_kw + tightest.wanted_kw)
                rule_on_node(verdict, nodes[claims.tightest], claims.tightest, side, sum_kw)
                verdict.rule = Rule.EXPORT_HEADROOM if side > 0 else Rule.IMPORT_HEADROOM


@kernel
def _claims(node: Node, side: float) -> Claims:
    return node.rise if side > 0 else node.fall


@kernel
def _grant(nodes: Table[Node], side: float) -> bool:
    """Sets the share of its claims that each node gets. Returns whether any gets less than all."""
    any_withheld = False
    for index, node in enumerate(nodes):
        claims = _claims(node, side)
        room_kw = max((node.high_kw if side > 0 else -node.low_kw) - claims.taken_kw, 0.0)
        claims.granted, claims.tightest = 1.0, index
        if claims.wanted_kw > room_kw + ROUNDING_KW / 2:
            claims.granted, any_withheld = room_kw / claims.wanted_kw, True
        if node.parent != NONE:
            outer = _claims(nodes[node.parent], side)
            outer.taken_kw += claims.taken_kw
            outer.wanted_kw += claims.granted * claims.wanted_kw
    for index in range(len(nodes) - 2, -1, -1):
        claims, outer = _claims(nodes[index], side), _claims(nodes[nodes[index].parent], side)
        if outer.granted < 1:
            claims.granted, claims.tightest = claims.granted * outer.granted, outer.tightest
    return any_withheld
