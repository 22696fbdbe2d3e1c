"""Finding the price of each row at which the nearest point meets them all.

A price pushes each variable back by its gain, and `find_nearest` answers inside the groups' limits. The rows'
residuals are then the slope of a concave function of the prices, which Newton's method climbs.
"""

import math

from edge.control.image import Node
from edge.control.kernel import NONE, clip, kernel
from edge.control.nearest import Variable, find_nearest
from edge.control.network.image import Net, Row
from edge.control.records import Table

_SETTLED_OF_MARGIN = 0.5
_EXACT_OF_MARGIN = 0.02
_LEVEL_ENOUGH = 0.3  # of the slope at the start of a line search
_LONGEST_STEP_OF_PRICE = 1.0
_STRIDE_GROWTH = 4.0


@kernel
def settle_prices(variables: Table[Variable], nodes: Table[Node], net: Net) -> bool:
    """Returns whether it finished in time. A row may be left short at its highest price."""
    _answer(variables, nodes, net)
    # One step more than is needed keeps the setpoints from wandering within the tolerance.
    tolerance = _EXACT_OF_MARGIN
    while not _is_settled(net, tolerance):
        if net.solves_left <= 0:
            return False
        _find_curvature(variables, len(nodes), net)
        _search_along_steps(variables, nodes, net, _find_steps(net))
        tolerance = _SETTLED_OF_MARGIN
    return True


@kernel
def _answer(variables: Table[Variable], nodes: Table[Node], net: Net) -> None:
    for index, variable in enumerate(variables):
        variable.want = net.levers[index].centre
    for index, row in enumerate(net.rows[: net.row_count]):
        if row.price > 0:
            gains, price = net.gains[index], row.price
            for at, variable in enumerate(variables):
                variable.want -= price * gains[at] * variable.weight
    find_nearest(variables, nodes)
    net.solves_left -= 1
    for index, row in enumerate(net.rows[: net.row_count]):
        row.residual = weighed_sum(variables, net, index) - row.bound


@kernel
def weighed_sum(variables: Table[Variable], net: Net, row: int) -> float:
    gains, total = net.gains[row], 0.0
    for index, variable in enumerate(variables):
        total += gains[index] * variable.at
    return total


@kernel
def _may_move(row: Row, direction: float) -> bool:
    return row.price < row.highest_price if direction > 0 else row.price > 0


@kernel
def _is_settled(net: Net, share_of_margin: float) -> bool:
    for row in net.rows[: net.row_count]:
        if abs(row.residual) > share_of_margin * row.margin and _may_move(row, row.residual):
            return False
    return True


@kernel
def _find_curvature(variables: Table[Variable], node_count: int, net: Net) -> None:
    """How fast each residual falls with each price. In a group at its limit, devices can only trade power."""
    count, curvature, sums = net.row_count, net.curvature, net.group_sums
    for one in range(count):
        for other in range(count):
            curvature[one, other] = 0.0
    for node in range(node_count):
        for one in range(count + 1):
            sums[node, one] = 0.0
    for index, variable in enumerate(variables):
        if variable.path[2] < variable.at < variable.path[3] and variable.at != variable.rest:
            for one in range(count):
                weighed = variable.weight * net.gains[one, index]
                for other in range(one + 1):
                    curvature[one, other] += weighed * net.gains[other, index]
                if variable.moved_by != NONE:
                    sums[variable.moved_by, one] += weighed
            if variable.moved_by != NONE:
                sums[variable.moved_by, count] += variable.weight
    for node in range(node_count):
        if sums[node, count] > 0:
            for one in range(count):
                for other in range(one + 1):
                    curvature[one, other] -= sums[node, one] * sums[node, other] / sums[node, count]


@kernel
def _find_steps(net: Net) -> float:
    """Newton's step for the prices that may take it. Returns how many times it fits within their bounds."""
    rows = net.rows[: net.row_count]
    for row in rows:
        row.stepping = _may_move(row, row.residual) or 0 < row.price < row.highest_price
    room = math.inf
    for _ in range(len(rows)):
        _solve_for_steps(net)
        room = math.inf
        for row in rows:
            if row.step and not _may_move(row, row.step):
                row.stepping, room = False, 0.0
            elif row.step:
                room = min(room, ((row.highest_price if row.step > 0 else 0.0) - row.price) / row.step)
        if room > 0:
            break
    return room


@kernel
def _solve_for_steps(net: Net) -> None:
    """Cholesky's method. Where no variable answers a price, its step is bounded by the price's own size."""
    rows, factors = net.rows[: net.row_count], net.factors
    for one, row in enumerate(rows):
        row.step = 0.0
        if not row.stepping:
            continue
        total = row.residual
        for other in range(one + 1):
            if rows[other].stepping:
                entry = net.curvature[one, other]
                for inner in range(other):
                    entry -= factors[one, inner] * factors[other, inner] if rows[inner].stepping else 0.0
                if other < one:
                    factors[one, other] = entry / factors[other, other]
                    total -= factors[one, other] * rows[other].step
                else:
                    least = (abs(total) + row.margin) / (_LONGEST_STEP_OF_PRICE * row.price + 2 * net.grip)
                    factors[one, one] = math.sqrt(max(entry, least))
        row.step = total / factors[one, one]
    for one in range(len(rows) - 1, -1, -1):
        if rows[one].stepping:
            for other in range(one + 1, len(rows)):
                rows[one].step -= factors[other, one] * rows[other].step if rows[other].stepping else 0.0
            rows[one].step /= factors[one, one]


@kernel
def _slope(net: Net) -> float:
    total = 0.0
    for row in net.rows[: net.row_count]:
        total += row.step * row.residual
    return total


@kernel
def _search_along_steps(variables: Table[Variable], nodes: Table[Node], net: Net, room: float) -> None:
    """Goes on until the climb levels off, by false position once the top has been passed."""
    first_slope = short_slope = _slope(net)
    short, far, far_slope, taken, length = 0.0, math.inf, 0.0, 0.0, min(room, 1.0)
    while True:  # each round uses up a solve
        for row in net.rows[: net.row_count]:
            price = clip(row.price + (length - taken) * row.step, 0.0, row.highest_price)
            row.price = price if price > 1e-12 * abs(row.step) else 0.0
        _answer(variables, nodes, net)
        slope, taken = _slope(net), length
        if abs(slope) <= _LEVEL_ENOUGH * first_slope or (slope > 0 and length == room):
            return
        if net.solves_left <= 0 or _is_settled(net, _SETTLED_OF_MARGIN):
            return
        if slope > 0:
            short, short_slope = length, slope
        else:
            far, far_slope = length, slope
        if far == math.inf:
            length = min(_STRIDE_GROWTH * length, room)
        else:
            length = short + (far - short) * clip(short_slope / (short_slope - far_slope), 0.1, 0.9)
