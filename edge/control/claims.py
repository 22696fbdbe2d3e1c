"""Sharing the room under each limit among the moves that devices want to make."""

import math

from edge.control.image import Claims, Cycle, Device, Node, Rule
from edge.control.kernel import FALLS, NONE, RISES, ROUNDING_KW, kernel
from edge.control.nearest import Variable
from edge.control.records import Table
from edge.control.verdicts import rule_on_node

# A limit that cannot be met has given way to those further in. This says how far a move may add to it.
NOT_AT_ALL, AS_IT_WILL_SETTLE, AS_NEEDED = range(3)


@kernel
def is_continuous(device: Device) -> bool:
    return device.power.fresh and not device.spec.level_count


@kernel
def present_kw(device: Device, side: float) -> float:
    """The most that it may be giving toward one side right now, less the margin that the limit allows for."""
    belief = device.belief
    return belief.high_kw - belief.over_kw if side > 0 else -belief.low_kw - belief.under_kw


@kernel
def clear_claims(nodes: Table[Node]) -> None:
    for node in nodes:
        node.rise.taken_kw = node.rise.wanted_kw = node.fall.taken_kw = node.fall.wanted_kw = 0.0


@kernel
def claim(device: Device, variable: Variable, node: Node, start_kw: float, goal_kw: float) -> None:
    """A device keeps the room that it may still be using, and asks for what its goal needs beyond that."""
    top_kw = max(min(start_kw, goal_kw), present_kw(device, 1.0))
    bottom_kw = min(max(start_kw, goal_kw), -present_kw(device, -1.0))
    variable.goal = variable.found = goal_kw
    variable.high, variable.low = max(goal_kw - top_kw, 0.0), max(bottom_kw - goal_kw, 0.0)
    node.rise.taken_kw += top_kw
    node.rise.wanted_kw += variable.high
    node.fall.taken_kw -= bottom_kw
    node.fall.wanted_kw += variable.low


@kernel
def settle_claims(devices: Table[Device], nodes: Table[Node], variables: Table[Variable], unmet: int) -> int:
    """Returns the directions in which moves must wait."""
    waiting = 0
    for side in (1.0, -1.0):
        if not _grant(nodes, side, unmet):
            continue
        waiting |= RISES if side > 0 else FALLS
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
    return waiting


@kernel
def _claims(node: Node, side: float) -> Claims:
    return node.rise if side > 0 else node.fall


@kernel
def _grant(nodes: Table[Node], side: float, unmet: int) -> bool:
    """Sets the share of its claims that each node gets. Returns whether any gets less than all."""
    any_withheld = False
    for index, node in enumerate(nodes):
        claims = _claims(node, side)
        limit_kw = node.high_kw if side > 0 else -node.low_kw
        if unmet != NOT_AT_ALL and side * node.excess_kw > 0:
            limit_kw += side * node.excess_kw if unmet == AS_IT_WILL_SETTLE else math.inf
        room_kw = max(limit_kw - claims.taken_kw, 0.0)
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


@kernel
def note_passed_limits(cycle: Cycle, nodes: Table[Node]) -> None:
    """After `settle_claims`, which sums what is taken."""
    for node in nodes:
        cycle.past_export |= node.rise.taken_kw > node.high_kw + ROUNDING_KW
        cycle.past_import |= -node.fall.taken_kw < node.low_kw - ROUNDING_KW
