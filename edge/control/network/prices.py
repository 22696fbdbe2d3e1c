"""Finding the price of each row at which the nearest point meets them all.

A price pushes each variable back by its gain, and `find_nearest` answers inside the groups' limits. The rows'
residuals are then the slope of a concave function of the prices, which Newton's method climbs.
"""

import math

from edge.control.image import Node
from edge.control.kernel import ROUNDING_KW, clip, inlined_kernel, kernel
from edge.control.lanes import lanes, total
from edge.control.nearest import Variable, find_nearest
from edge.control.network.gains import block_count, rows_of, zeros
from edge.control.network.image import BLOCK_ROWS, Block, Net, Row
from edge.control.records import Table

_SETTLED_OF_MARGIN = 0.7
_EXACT_OF_MARGIN = 0.02
_LEVEL_ENOUGH = 0.3  # of the slope at the start of a line search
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
        _find_curvature(variables, nodes, net)
        _search_along_steps(variables, nodes, net, _find_steps(net))
        tolerance = _SETTLED_OF_MARGIN
    return True


@kernel
def _answer(variables: Table[Variable], nodes: Table[Node], net: Net) -> None:
    blocks = net.blocks[: block_count(net)]
    for at, block in enumerate(blocks):
        rows = net.rows[BLOCK_ROWS * at :]  # those past the count have no gains
        block.term = lanes(rows[0].price, rows[1].price, rows[2].price, rows[3].price)
    for index, variable in enumerate(variables):
        pushes = zeros()
        for block in blocks:
            pushes += block.term * block.gains[index].rows
        variable.want = net.levers[index].centre - total(pushes) * variable.weight
    find_nearest(variables, nodes)
    net.solves_left -= 1
    for at, block in enumerate(blocks):
        sums = zeros()
        for index, variable in enumerate(variables):
            sums += block.gains[index].rows * variable.at
        for row in rows_of(net, at):
            net.rows[row].residual = sums[row & 3] - net.rows[row].bound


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
def _is_free(variable: Variable) -> bool:
    return bool(variable.path[2] < variable.at < variable.path[3] and variable.at != variable.rest)


@kernel
def _find_curvature(variables: Table[Variable], nodes: Table[Node], net: Net) -> None:
    """How fast each residual falls with each price. In a group at its limit, devices can only trade power."""
    blocks = net.blocks[: block_count(net)]
    for block in blocks:
        for entry in block.curvature[: BLOCK_ROWS * len(blocks)]:
            entry.rows = 0.0
    for index, variable in enumerate(variables):
        if _is_free(variable):
            for block in blocks:
                block.term = block.gains[index].rows
            _add_square(blocks, variable.weight)
    for at, node in enumerate(nodes):
        weights = 0.0
        for block in blocks:
            block.term = 0.0
        for index in range(node.first, node.end):
            if variables[index].moved_by == at and _is_free(variables[index]):
                weights += variables[index].weight
                for block in blocks:
                    block.term += variables[index].weight * block.gains[index].rows
        if weights:
            _add_square(blocks, -1 / weights)


@kernel
def _add_square(blocks: Table[Block], weight: float) -> None:
    """Of the blocks' terms, to the lower half of the curvature."""
    for at, block in enumerate(blocks):
        weighed = weight * block.term
        for other in range(at + 1):
            term = blocks[other].term
            for lane in range(BLOCK_ROWS):
                entry = block.curvature[BLOCK_ROWS * other + lane]
                entry.rows += weighed * term[lane]


@inlined_kernel
def _curvature(net: Net, one: int, other: int) -> float:
    value: float = net.blocks[max(one, other) >> 2].curvature[min(one, other)].rows[max(one, other) & 3]
    return value


@kernel
def _find_steps(net: Net) -> float:
    """Newton's step, with the prices that it would take out of range stopped at the edge.

    Returns how many times it fits within their ranges.
    """
    rows = net.rows[: net.row_count]
    for row in rows:
        row.stepping, row.step = _may_move(row, row.residual), 0.0
    for _ in range(len(rows)):
        _solve_for_steps(net)
        any_stopped = False
        for row in rows:
            step = clip(row.step, -row.price, row.highest_price - row.price)
            if step != row.step:
                row.stepping, row.step, any_stopped = False, step, True
        if not any_stopped:
            break
    if _slope(net) <= 0:  # the wrong ones were stopped, so each price goes by itself
        for index, row in enumerate(rows):
            step = row.residual / max(_curvature(net, index, index), _least_curvature(net, row, row.residual))
            row.step = clip(step, -row.price, row.highest_price - row.price)
    room = math.inf
    for row in rows:
        if row.step:
            room = min(room, ((row.highest_price if row.step > 0 else 0.0) - row.price) / row.step)
    return room


@inlined_kernel
def _least_curvature(net: Net, row: Row, residual: float) -> float:
    """Where no variable answers a price, its step is bounded by the price's own size."""
    return (abs(residual) + _EXACT_OF_MARGIN * row.margin + ROUNDING_KW) / (row.price + 2 * net.grip)


@kernel
def _solve_for_steps(net: Net) -> None:
    """Cholesky's method, for the rows that are stepping. The others' steps are given."""
    rows, factors, order, count = net.rows[: net.row_count], net.factors, net.stepping_rows, 0
    for index, row in enumerate(rows):
        if not row.stepping:
            continue
        order[count], remainder = index, row.residual
        for other in range(len(rows)):
            if rows[other].step and not rows[other].stepping:
                remainder -= _curvature(net, index, other) * rows[other].step
        for other in range(count + 1):
            entry = _curvature(net, index, order[other])
            for inner in range(other):
                entry -= factors[count, inner] * factors[other, inner]
            if other < count:
                factors[count, other] = entry / factors[other, other]
                remainder -= factors[count, other] * rows[order[other]].step
            else:
                factors[count, count] = math.sqrt(max(entry, _least_curvature(net, row, remainder)))
        row.step = remainder / factors[count, count]
        count += 1
    for one in range(count - 1, -1, -1):
        row = rows[order[one]]
        for other in range(one + 1, count):
            row.step -= factors[other, one] * rows[order[other]].step
        row.step /= factors[one, one]


@kernel
def _slope(net: Net) -> float:
    slope = 0.0
    for row in net.rows[: net.row_count]:
        slope += row.step * row.residual if row.step else 0.0
    return slope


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
