"""Handing out the room that is really there.

The nearest point is where the site should settle, and counts PV and loads only for what they can do now.
Two more things must hold on the way. No device moves into room that a slower one has yet to leave. And a
cap stands above its device's reach only as far as the limits could bear, should the sun come out.
"""

from edge.control.belief import counted
from edge.control.correction import blame_node
from edge.control.image import Device, Node
from edge.control.kernel import NONE, ROUNDING_KW, clip, kernel
from edge.control.nearest import Variable
from edge.control.records import Table


@kernel
def hand_out_headroom(devices: Table[Device], nodes: Table[Node], variables: Table[Variable]) -> None:
    """Moves each variable from its nearest point to the setpoint for this cycle."""
    for index, device in enumerate(devices):
        demand, variable = device.demand, variables[index]
        variable.found = variable.nearest = variable.at
        if device.power.fresh:
            variable.at = counted(device.belief, clip(device.output.p_kw, demand.least_kw, demand.most_kw))
    _advance(devices, nodes, variables)

    any_beyond_reach = False
    for index, device in enumerate(devices):
        demand, variable = device.demand, variables[index]
        if device.spec.level_count and abs(variable.at - variable.found) > ROUNDING_KW:
            demand.base_kw = clip(device.output.p_kw, demand.least_kw, demand.most_kw)  # no half stages
        variable.found = variable.at
        if _may_exceed_reach(device, variable):
            variable.found, any_beyond_reach = demand.base_kw, True
    if any_beyond_reach:
        _advance(devices, nodes, variables)

    for index, device in enumerate(devices):
        demand, variable = device.demand, variables[index]
        whole = device.spec.level_count > 0 or not device.power.fresh
        variable.at = demand.base_kw if whole else clip(variable.at, demand.least_kw, demand.most_kw)


@kernel
def _may_exceed_reach(device: Device, variable: Variable) -> bool:
    base_kw = device.demand.base_kw
    at_reach = abs(variable.at - counted(device.belief, base_kw)) <= ROUNDING_KW
    return at_reach and variable.at != base_kw and device.power.fresh and not device.spec.level_count


@kernel
def _advance(devices: Table[Device], nodes: Table[Node], variables: Table[Variable]) -> None:
    """Moves `at` toward `found`, as far as there is room beside what each device may still be giving."""
    for side in (1.0, -1.0):
        for node in nodes:
            node.room_kw = node.wanted_kw = 0.0
        for index, device in enumerate(devices):
            belief, variable, node = device.belief, variables[index], nodes[device.spec.node]
            goal = side * variable.found
            present = belief.high_kw - belief.over_kw if side > 0 else -belief.low_kw - belief.under_kw
            taken = max(min(side * variable.at, goal), present)
            variable.high = max(goal - taken, 0.0)
            node.room_kw -= taken
            node.wanted_kw += variable.high
        if not _grant(nodes, side):
            continue
        for index, device in enumerate(devices):
            variable, node = variables[index], nodes[device.spec.node]
            withheld_kw = (1 - node.granted) * variable.high
            variable.found -= side * withheld_kw
            if withheld_kw > ROUNDING_KW and variable.moved_by == NONE:
                tightest = nodes[node.tightest]
                sum_kw = side * (tightest.wanted_kw - tightest.room_kw)
                blame_node(device, nodes, node.tightest, side, sum_kw)
    for variable in variables:
        variable.at = variable.found


@kernel
def _grant(nodes: Table[Node], side: float) -> bool:
    """Sets the share of the wanted moves that each node and those around it grant. False if all grant all."""
    any_withheld = False
    for index, node in enumerate(nodes):
        room_kw = max(node.room_kw + (node.high_kw if side > 0 else -node.low_kw), 0.0)
        node.granted, node.tightest = 1.0, index
        if node.wanted_kw > room_kw + ROUNDING_KW / 2:
            node.granted, any_withheld = room_kw / node.wanted_kw, True
        if node.parent != NONE:
            nodes[node.parent].room_kw += node.room_kw
            nodes[node.parent].wanted_kw += node.granted * node.wanted_kw
    for index in range(len(nodes) - 2, -1, -1):
        node, parent = nodes[index], nodes[nodes[index].parent]
        if parent.granted < 1:
            node.granted, node.tightest = node.granted * parent.granted, parent.tightest
    return any_withheld
