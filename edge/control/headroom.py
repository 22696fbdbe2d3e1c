"""Handing out the room that is really there.

The nearest point is where the site should settle, and counts PV and loads only for what they can do now.
Two more things must hold on the way. No device moves into room that a slower one has yet to leave. And a
cap stands above its device's reach only as far as the limits could bear, should the sun come out.
"""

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
    any_beyond_reach = False
    for index, device in enumerate(devices):
        variable = variables[index]
        start_kw = counted(device.belief, _standing_kw(device)) if device.power.fresh else variable.at
        _claim(device, variable, nodes[device.spec.node], start_kw, variable.at)
        any_beyond_reach |= counted(device.belief, device.demand.base_kw) != device.demand.base_kw
    _settle_claims(devices, nodes, variables)
    if not any_beyond_reach:
        return

    _clear_claims(nodes)
    for index, device in enumerate(devices):
        variable, base_kw = variables[index], device.demand.base_kw
        at_reach = abs(variable.found - counted(device.belief, base_kw)) <= ROUNDING_KW
        goal_kw = (
            base_kw if at_reach and device.power.fresh and not device.spec.level_count else variable.found
        )
        _claim(device, variable, nodes[device.spec.node], variable.found, goal_kw)
    _settle_claims(devices, nodes, variables)


@kernel
def setpoint_kw(device: Device, variable: Variable) -> float:
    demand = device.demand
    if not device.power.fresh:
        return demand.base_kw
    if device.spec.level_count:  # a stage is taken whole, or waited for
        return demand.base_kw if abs(variable.found - variable.at) <= ROUNDING_KW else _standing_kw(device)
    return clip(variable.found, demand.least_kw, demand.most_kw)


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
    belief = device.belief
    top_kw = max(min(start_kw, goal_kw), belief.high_kw - belief.over_kw)
    bottom_kw = min(max(start_kw, goal_kw), belief.low_kw + belief.under_kw)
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
