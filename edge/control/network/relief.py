"""Correcting under the network's limits.

The nearest point would cut every device that adds to an excess, also those that add little, and so curtail
more than is needed. So a variable has a grip on its request, which holds until its gain is worth the price,
and each cycle starts from the last one's answer. That answer passes the full AC check in every cycle, and
within some cycles it has moved to the one that curtails least. A slight leak back toward the requests
makes devices of about equal effect share, for under 1 % more curtailment.
"""

import math

from edge.control.belief import counted
from edge.control.correction import blame_groups, lay_paths
from edge.control.image import Cycle, Device, Node, Rule
from edge.control.kernel import NONE, ROUNDING_KW, clip, inlined_kernel, kernel
from edge.control.lanes import larger
from edge.control.levels import find_nearest_levels, most_shifted_stage, round_outward
from edge.control.nearest import Variable, note_excess
from edge.control.network.blame import blame_rows
from edge.control.network.gains import block_count, rows_of, size_of, zeros
from edge.control.network.image import TIERS, Lever, Limit, Net
from edge.control.network.levers import allow_for_curves, lay_reactive_paths, try_answer, try_on_the_way
from edge.control.network.prices import settle_prices
from edge.control.network.retreat import retreat
from edge.control.network.rows import find_rows, forget_gains
from edge.control.network.trial import FLOW_ERROR_PU, solve_range, trial_passes, weigh
from edge.control.records import Table

_MAX_ROUNDS = 6
_MAX_SOLVES = 60
_LEAK_OF_GRIP = 0.03
# How far inside a limit to aim: beyond the flow's own error, and beyond the line's, which grows with the way.
_MARGIN_OF_RATINGS = 2e-5
_MARGIN_OF_EXCESS = 0.02
_MARGIN_OF_STIR = 0.1  # while the requests keep moving, an exact answer is not worth its time
# A device with less than a twentieth of the best one's effect is not moved to spare that one its ramp.
_HIGHEST_PRICE_IN_RAMPS = 20.0
_HIGHEST_PRICE = 1e4
_CURRENT_BEFORE_VOLTAGE = 100.0
_WITHIN_RAMPS, _WITHIN_PERMITS, _TOWARD_ZERO, _OVER_GROUPS = range(TIERS)


@kernel
def correct_on_network(
    cycle: Cycle, devices: Table[Device], nodes: Table[Node], variables: Table[Variable], net: Net
) -> None:
    active = variables[: len(devices)]
    lay_paths(cycle, devices, active)
    lay_reactive_paths(devices, variables, net)
    allow_for_curves(devices, net)
    was_binding, net.binding, net.clear = net.binding and net.modelled, False, not net.modelled
    if cycle.any_staged or not was_binding:
        find_nearest_levels(cycle, devices, nodes, active)
    if net.modelled and (was_binding or not _passes(devices, variables, net)):
        _take_hold(devices, variables, net, was_binding)
        _relieve(cycle, devices, nodes, variables, net)
        _let_go(devices, nodes, variables, net)
    else:
        for index, variable in enumerate(variables):
            lever = net.levers[index]
            lever.request = variable.rest
            _note_answer(devices[lever.owner], lever, variable.at, 0.0)
        blame_groups(devices, nodes, active)


@kernel
def _note_answer(device: Device, lever: Lever, at: float, side: float) -> None:
    lever.last_at, lever.last_side = at, side
    if side or not device.demand.pooled:
        lever.curb_side = side


@kernel
def _passes(devices: Table[Device], variables: Table[Variable], net: Net) -> bool:
    """Mostly, one trial shows that nothing on the way can break a limit either, even in full sun."""
    for index, lever in enumerate(net.levers[: net.lever_count]):
        at = variables[index].at
        cap = at if lever.reactive else devices[index].demand.base_kw
        try_on_the_way(lever, min(at, cap), max(at, cap))
    net.clear = trial_passes(net)
    if not net.clear:
        try_answer(variables, net)
    return net.clear or trial_passes(net)


@kernel
def _take_hold(devices: Table[Device], variables: Table[Variable], net: Net, was_binding: bool) -> None:
    for index, variable in enumerate(variables):
        lever = net.levers[index]
        if variable.straight_until < math.inf:  # active power may not grow into the reactive power's room
            _keep_within(variable, max(variable.straight_until, abs(variable.rest)))
        if devices[lever.owner].spec.level_count:
            lever.last_side = 0.0  # it cannot creep back
        lever.want, lever.moved_by, lever.straight_until = variable.want, NONE, variable.straight_until
        lever.asked = clip(variable.want, variable.path[1], variable.path[4])
        variable.grip = net.grip * variable.weight
        variable.straight_until = math.inf
        lever.stir, lever.request = abs(variable.rest - lever.request), variable.rest
        _centre(variable, net, index)
        if was_binding:
            variable.at = lever.centre


@kernel
def _keep_within(variable: Variable, size: float) -> None:
    for stop in range(len(variable.path)):
        variable.path[stop] = clip(variable.path[stop], -size, size)


@inlined_kernel
def _centre(variable: Variable, net: Net, index: int) -> None:
    lever, rest = net.levers[index], variable.rest
    lever.centre = rest
    if lever.last_side * (lever.last_at - rest) > 0:
        shift = clip(lever.last_at, variable.path[2], variable.path[3]) - rest
        lever.centre += shift * (1 - _LEAK_OF_GRIP * net.grip)


@kernel
def _relieve(
    cycle: Cycle, devices: Table[Device], nodes: Table[Node], variables: Table[Variable], net: Net
) -> None:
    net.solves_left, net.tier = _MAX_SOLVES, _WITHIN_RAMPS
    for row in net.rows[: net.row_count]:
        row.price = row.tier_prices[_WITHIN_RAMPS]
    for attempt in range(_MAX_ROUNDS + 1):
        try_answer(variables, net)
        solved = attempt > 0
        if not solve_range(net, net.trial):
            solved = False
            if not retreat(devices, variables, net, Rule.NO_FLOW):
                return
        passes = weigh(net)
        if passes and solved:
            for row in net.rows[: net.row_count]:
                row.unmet = False
            return
        if attempt >= 2:  # it is taking long, so the lines may be far off
            forget_gains(net)
        had_room = find_rows(net)
        if had_room and solved and _only_unmet_are_broken(net):
            return
        if attempt == _MAX_ROUNDS or net.solves_left <= 0:
            break
        _draw_lines(variables, net, attempt)
        if cycle.any_staged:
            _reopen_stages(devices, variables, net)
        _solve_in_tiers(cycle, devices, nodes, variables, net)
    retreat(devices, variables, net, Rule.NO_CORRECTION)


@kernel
def _only_unmet_are_broken(net: Net) -> bool:
    only = True
    for row in net.rows[: net.row_count]:
        only &= row.excess <= 0 or row.unmet
    return only


@kernel
def _draw_lines(variables: Table[Variable], net: Net, attempt: int) -> None:
    for block in range(block_count(net)):
        gains, sums, stirs = net.blocks[block].gains, zeros(), zeros()
        for index, variable in enumerate(variables):
            sums += gains[index].rows * variable.at
            stirs += size_of(gains[index].rows) * net.levers[index].stir
        for at in rows_of(net, block):
            row = net.rows[at]
            row.margin, row.bound = 0.0, math.inf
            if row.scale > 0:
                error = (FLOW_ERROR_PU + _MARGIN_OF_EXCESS * abs(row.excess)) / row.scale
                margin = _MARGIN_OF_RATINGS * row.reach + error
                row.margin = margin * (1 + attempt * attempt) + _MARGIN_OF_STIR * stirs[at & 3]
                row.bound = sums[at & 3] - row.excess / row.scale - row.margin


@kernel
def _reopen_stages(devices: Table[Device], variables: Table[Variable], net: Net) -> None:
    """A stage was fixed by a line that may have been off, or by a dwell. It may still be shed further."""
    for index, device in enumerate(devices):
        path, demand = variables[index].path, device.demand
        if device.spec.level_count and path[0] == path[5] and demand.sheds_to_kw > demand.base_kw:
            path[5] = counted(device.belief, demand.sheds_to_kw)
            if net.tier >= _TOWARD_ZERO:
                path[3] = path[4] = path[5]


@kernel
def _solve_in_tiers(
    cycle: Cycle, devices: Table[Device], nodes: Table[Node], variables: Table[Variable], net: Net
) -> None:
    """Ramps, then permits, then groups give way, each only once all that helps is at their edge."""
    for _ in range(TIERS + len(devices)):
        _start_prices(variables, net)
        in_time = settle_prices(variables, nodes[: 0 if net.tier == _OVER_GROUPS else len(nodes)], net)
        any_short = False
        for row in net.rows[: net.row_count]:
            is_short = row.price == row.highest_price and row.residual > row.margin
            row.unmet = row.scale == 0 or (is_short and net.tier == _OVER_GROUPS)
            row.tier_prices[net.tier], row.was_priced = row.price, row.was_priced or row.price > 0
            any_short |= is_short
        for index, variable in enumerate(variables):
            if variable.moved_by != NONE:
                net.levers[index].moved_by = variable.moved_by
        if in_time and any_short and net.tier < _OVER_GROUPS:
            _widen(variables, net)
        elif not (cycle.any_staged and _round_stage(devices, variables, net)):
            return


@kernel
def _start_prices(variables: Table[Variable], net: Net) -> None:
    """A row that the boxes alone cannot meet goes straight to its highest price."""
    for block in range(block_count(net)):
        gains, least = net.blocks[block].gains, zeros()
        for index, variable in enumerate(variables):
            least -= larger(gains[index].rows * -variable.path[2], gains[index].rows * -variable.path[3])
        for at in rows_of(net, block):
            row = net.rows[at]
            row.highest_price = _HIGHEST_PRICE * (
                _CURRENT_BEFORE_VOLTAGE if row.limit == Limit.CURRENT else 1.0
            )
            if net.tier == _WITHIN_RAMPS:
                row.highest_price = _HIGHEST_PRICE_IN_RAMPS * net.grip
            if row.scale == 0:
                row.price = row.highest_price = 0.0
            elif least[at & 3] > row.bound:
                row.price = row.highest_price
            elif row.price >= row.highest_price:
                row.price = 0.0


@kernel
def _widen(variables: Table[Variable], net: Net) -> None:
    net.tier += 1
    stop = max(2 - net.tier, 0)
    for index, variable in enumerate(variables):
        path, variable.rest = variable.path, variable.at
        path[2], path[3] = min(path[stop], variable.at), max(path[5 - stop], variable.at)
        path[1], path[4] = path[2], path[3]
        _centre(variable, net, index)
    for row in net.rows[: net.row_count]:
        row.price = row.tier_prices[net.tier]


@kernel
def _round_stage(devices: Table[Device], variables: Table[Variable], net: Net) -> bool:
    chosen = most_shifted_stage(devices, variables, by_groups=False)
    if chosen != NONE:
        round_outward(devices[chosen], variables[chosen])
        devices[chosen].staging.has_room = False
    return chosen != NONE


@kernel
def _let_go(devices: Table[Device], nodes: Table[Node], variables: Table[Variable], net: Net) -> None:
    """Leaves the variables as `correct` would, and gives the verdicts."""
    for index, variable in enumerate(variables):
        lever, shift = net.levers[index], variable.at - net.levers[index].request
        variable.want, variable.straight_until = lever.want, lever.straight_until
        variable.rest, variable.grip = lever.request, 0.0
        side = math.copysign(1.0, shift) if abs(shift) > ROUNDING_KW else 0.0
        _note_answer(devices[lever.owner], lever, variable.at, side)
        variable.moved_by = lever.moved_by if lever.last_side else NONE
    blame_rows(devices, variables, net)
    for node in nodes:
        node.asked_kw = math.nan
    blame_groups(devices, nodes, variables[: len(devices)])
    if net.tier == _OVER_GROUPS or net.shortfall.rule != Rule.NONE:
        note_excess(variables, nodes)
