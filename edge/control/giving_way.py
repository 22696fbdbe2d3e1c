"""Moving devices further from a limit than the nearest point needs, while timing could pass it."""

from edge.control.claims import (
    AS_NEEDED,
    NOT_AT_ALL,
    claim,
    clear_claims,
    is_continuous,
    present_kw,
    settle_claims,
)
from edge.control.image import Device, Node, Rule
from edge.control.kernel import NONE, ROUNDING_KW, kernel
from edge.control.nearest import Variable
from edge.control.records import Table
from edge.control.verdicts import rule_on_node

_INNER_BOX = 2  # by its first stop on a variable's path


@kernel
def give_way(devices: Table[Device], nodes: Table[Node], variables: Table[Variable], to_curves: bool) -> bool:
    """All give way to safe curves, or else quick devices to slow ones. Returns whether any had to."""
    any_needed = False
    for variable in variables:
        variable.goal = variable.found
    for index, node in enumerate(nodes):
        for side in (1.0, -1.0):
            sum_kw = 0.0
            for member in range(node.first, node.end):
                sum_kw += _worst_kw(devices[member], variables[member].goal, side, to_curves)
            excess_kw = sum_kw - (node.high_kw if side > 0 else -node.low_kw)
            if to_curves:  # the rest is for ramps and claims to mend
                excess_kw = min(excess_kw, _lead_kw(devices[node.first : node.end], side))
            if excess_kw > ROUNDING_KW:
                any_needed |= _retreat(devices, variables, node, index, side, sum_kw, excess_kw, to_curves)
    clear_claims(nodes)
    for index, device in enumerate(devices):
        variable = variables[index]
        claim(device, variable, nodes[device.spec.node], variable.found, variable.goal)
    settle_claims(devices, nodes, variables, AS_NEEDED if to_curves else NOT_AT_ALL)
    return any_needed


@kernel
def _retreat(
    devices: Table[Device],
    variables: Table[Variable],
    node: Node,
    index: int,
    side: float,
    sum_kw: float,
    excess_kw: float,
    to_curves: bool,
) -> bool:
    """As in correction, ramps give way before permits do. Returns whether any device moved."""
    any_moved = False
    for box in range(_INNER_BOX, -1, -1):
        spare_kw = 0.0
        for member in range(node.first, node.end):
            spare_kw += _spare_kw(devices[member], variables[member], side, box, to_curves)
        if excess_kw <= ROUNDING_KW or spare_kw <= 0:
            continue
        any_moved, share = True, min(excess_kw / spare_kw, 1.0)
        excess_kw -= spare_kw
        for member in range(node.first, node.end):
            verdict, variable = devices[member].output.verdict, variables[member]
            retreat_kw = share * _spare_kw(devices[member], variable, side, box, to_curves)
            variable.goal -= side * retreat_kw
            if retreat_kw > 0 and verdict.rule == Rule.NONE:
                rule_on_node(verdict, node, index, side, side * sum_kw)
                if to_curves:
                    verdict.rule = Rule.EXPORT_HEADROOM if side > 0 else Rule.IMPORT_HEADROOM
    return any_moved


@kernel
def _lead_kw(members: Table[Device], side: float) -> float:
    lead_kw = 0.0
    for device in members:
        lead_kw += max(side * device.demand.lead_kw, 0.0)
    return lead_kw


@kernel
def _worst_kw(device: Device, goal_kw: float, side: float, to_curves: bool) -> float:
    if to_curves:
        return side * goal_kw + max(side * device.demand.lead_kw, 0.0)
    return side * goal_kw if _is_quick(device) else max(side * goal_kw, present_kw(device, side))


@kernel
def _spare_kw(device: Device, variable: Variable, side: float, box: int, to_curves: bool) -> float:
    if not (is_continuous(device) if to_curves else _is_quick(device)):
        return 0.0
    if variable.moved_by != NONE and side * (variable.at - variable.rest) > ROUNDING_KW:
        return 0.0  # it relieves a limit the other way, and would undo that
    return max(side * (variable.goal - variable.path[box if side > 0 else 5 - box]), 0.0)


@kernel
def _is_quick(device: Device) -> bool:
    return device.spec.nimble and is_continuous(device)
