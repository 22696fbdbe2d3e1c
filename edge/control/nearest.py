"""The exact nearest point under nested sum limits: minimise the sum of (x - want)² / weight.

With one limit, the answer is x = want + weight * pull, clipped to each variable's box, for the one pull
that meets the limit. So a limit on a group acts on everything outside it as a floor or ceiling for each
member, and one pass from the inner groups outward solves the whole tree.

A variable has three nested boxes, marked out by the six stops of its path. The members of a group leave
their inner boxes only when all are at the edge, and then by no more than the limit needs. A limit that
cannot be met at all is approached as closely as the limits inside it allow.
"""

import math
from typing import Annotated

from edge.control.image import Node
from edge.control.kernel import NONE, ROUNDING_KW, clip, kernel, other_leg
from edge.control.records import Floats, Record, Table

_STOPS = 6
_INNER_LEG = 2
_NEWTON_ROUNDS = 12
_MAX_ROUNDS = 120
_PRECISION = 1e-12


class Variable(Record):
    want: float
    weight: float
    rest: float  # where it is if no limit moves it
    grip: float  # what a pull must overcome to move it from there
    low: float  # the stretch of the path that is being searched
    high: float
    straight_until: float  # beyond this size, the kVA circle trades active against reactive power
    found: float
    at: float
    goal: float  # scratch for `headroom`
    floor: float
    ceiling: float
    path: Annotated[Floats, (float, _STOPS)]
    moved_by: int
    radius: float
    q_want: float
    q_low: float
    q_high: float


@kernel
def set_path(variable: Variable, stops: tuple[float, float, float, float, float, float]) -> None:
    path = variable.path
    path[0], path[1], path[2], path[3], path[4], path[5] = stops


@kernel
def pin(variable: Variable, value: float) -> None:
    set_path(variable, (value, value, value, value, value, value))
    variable.rest = value


@kernel
def bend(variable: Variable, aim: float) -> tuple[float, float]:
    """The active power of the point nearest to (aim, q_want) inside the kVA circle, and its slope in aim."""
    if abs(aim) <= variable.straight_until:
        shift, grip = aim - variable.rest, variable.grip
        return (variable.rest, 0.0) if abs(shift) < grip else (aim - math.copysign(grip, shift), 1.0)
    length = math.sqrt(aim * aim + variable.q_want * variable.q_want)
    radial_q = variable.q_want * variable.radius / length
    q = clip(radial_q, variable.q_low, variable.q_high)
    slope = radial_q * variable.q_want / (length * length) if q == radial_q else 0.0
    return math.copysign(other_leg(variable.radius, q), aim), slope


@kernel
def _pull_to(variable: Variable, value: float) -> float:
    aim = value + math.copysign(variable.grip, value - variable.rest)
    if abs(value) > variable.straight_until:
        q = max(other_leg(variable.radius, value), _PRECISION * variable.radius)
        aim = value * max(abs(variable.q_want) / q, 1.0)
    return (aim - variable.want) / variable.weight


@kernel
def spread(variables: Table[Variable], total: float, pull: float, precision: float) -> float:
    """Sets `found` to the nearest point that sums to the total, which `low` and `high` must allow.

    Newton's method, from the given pull, lands on the answer as soon as it is on the right straight piece.
    """
    too_little, too_much = -math.inf, math.inf
    for attempt in range(_MAX_ROUNDS):
        excess, slope = -total, 0.0
        for variable in variables:
            free, gain = bend(variable, variable.want + variable.weight * pull)
            found = variable.found = clip(free, variable.low, variable.high)
            excess += found
            slope += gain * variable.weight * (found == free)
        if abs(excess) <= precision:
            break
        too_little, too_much = (too_little, pull) if excess > 0 else (pull, too_much)
        pull = pull - excess / slope if slope > 0 else math.nan
        if not too_little < pull < too_much or (attempt >= _NEWTON_ROUNDS and attempt % 2 == 0):
            least, most = _range_of_pull(variables)
            pull = (max(too_little, least) + min(too_much, most)) / 2
    return pull


@kernel
def _range_of_pull(variables: Table[Variable]) -> tuple[float, float]:
    least, most = math.inf, -math.inf
    for variable in variables:
        if variable.low < variable.high:
            least = min(least, _pull_to(variable, variable.low))
            most = max(most, _pull_to(variable, variable.high))
    return least, most


@kernel
def _cut(members: Table[Variable], total: float, side: float, node: Node, index: int) -> None:
    """Ends each member's path, on one side, where together they reach the total."""
    leg = _INNER_LEG
    for _ in range(_INNER_LEG + 1):
        low_sum = high_sum = wants = weights = 0.0
        for variable in members:
            low = variable.low = clip(variable.path[leg], variable.floor, variable.ceiling)
            high = variable.high = clip(variable.path[leg + 1], variable.floor, variable.ceiling)
            low_sum, high_sum = low_sum + low, high_sum + high
            wants, weights = wants + variable.want, weights + variable.weight
        if low_sum <= total <= high_sum:
            break
        leg += 1 if total > high_sum else -1
    if low_sum < total < high_sum:
        pull = node.pull if members[0].grip else (total - wants) / weights
        node.pull = spread(members, total, pull, _PRECISION * weights)
    else:
        for variable in members:
            variable.found = variable.low if total <= low_sum else variable.high
    for variable in members:
        if side > 0:
            variable.ceiling = variable.found
        else:
            variable.floor = variable.found
        if side * (variable.at - variable.found) > 0:
            variable.at, variable.moved_by = variable.found, index


@kernel
def sum_at(members: Table[Variable]) -> float:
    total = 0.0
    for variable in members:
        total += variable.at
    return total


@kernel
def _start(variables: Table[Variable]) -> None:
    for variable in variables:
        path = variable.path
        variable.at = clip(bend(variable, variable.want)[0], path[_INNER_LEG], path[_INNER_LEG + 1])
        variable.floor, variable.ceiling, variable.moved_by = path[0], path[_STOPS - 1], NONE


@kernel
def note_excess(variables: Table[Variable], nodes: Table[Node]) -> bool:
    any_excess = False
    for node in nodes:
        total = sum_at(variables[node.first : node.end])
        excess = total - node.high_kw if total > node.high_kw + ROUNDING_KW else min(total - node.low_kw, 0.0)
        node.excess_kw = excess if abs(excess) > ROUNDING_KW else 0.0
        any_excess |= node.excess_kw != 0
    return any_excess


@kernel
def find_nearest(variables: Table[Variable], nodes: Table[Node]) -> None:
    """Sets `at` and `moved_by` of each variable, and `excess_kw` of each node."""
    _start(variables)

    # Mostly it is enough to cut where a limit is broken on the way out.
    any_cut = False
    for index, node in enumerate(nodes):
        members = variables[node.first : node.end]
        total, node.excess_kw = sum_at(members), 0.0
        if not node.low_kw <= total <= node.high_kw:
            side = 1.0 if total > node.high_kw else -1.0
            _cut(members, clip(total, node.low_kw, node.high_kw), side, node, index)
            any_cut = True
    if not any_cut or not note_excess(variables, nodes):
        return

    # An outer limit pushed a group past one that it had met: cut at every limit.
    _start(variables)
    for index, node in enumerate(nodes):
        members = variables[node.first : node.end]
        if node.high_kw < math.inf:
            _cut(members, node.high_kw, 1.0, node, index)
        if node.low_kw > -math.inf:
            _cut(members, node.low_kw, -1.0, node, index)
    note_excess(variables, nodes)
