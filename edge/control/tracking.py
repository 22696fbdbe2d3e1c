"""Requests for the devices that serve a `grid` series.

There is no gain to tune: the base is known (see `observe`), so the requests are solved for outright.
Batteries go first. PV is curtailed, or a load shed, only when they have no room left.
"""

import math

from edge.control.belief import attainable
from edge.control.image import Cycle, Device, Kind, Node, Plan
from edge.control.kernel import ROUNDING_KW, clip, kernel
from edge.control.levels import find_nearest_levels, fit_range_to_levels
from edge.control.nearest import Variable, pin, set_path, sum_at
from edge.control.network.image import Lever, Net
from edge.control.records import Table
from edge.control.verdicts import clear_verdict

_LEAN_OF_RATING = 0.05


@kernel
def track(
    cycle: Cycle,
    plan: Plan,
    rank: int,
    devices: Table[Device],
    nodes: Table[Node],
    variables: Table[Variable],
    nets: Table[Net] | None = None,
) -> None:
    """Plans take turns from the lowest up, and none answers a higher one's moves, so two cannot fight."""
    offset_kw, any_serves = cycle.base_kw, False
    for index, device in enumerate(devices):
        _lay_path(device, variables[index], _serves(device, rank))
        if nets is not None and _is_curbed(device, nets[0].levers[index], rank):
            _end_path_at_curb(variables[index], nets[0].levers[index])
        offset_kw += device.belief.bias_kw
        any_serves |= _serves(device, rank)
    if not any_serves:
        return

    grid = nodes[len(nodes) - 1]
    site_low_kw, site_high_kw = grid.low_kw, grid.high_kw
    grid.low_kw = clip(_permitted(plan, plan.band_low_kw) - offset_kw, site_low_kw, site_high_kw)
    grid.high_kw = clip(_permitted(plan, plan.band_high_kw) - offset_kw, site_low_kw, site_high_kw)
    find_nearest_levels(cycle, devices, nodes, variables)
    for index, device in enumerate(devices):
        if _serves(device, rank):
            device.demand.p_kw = variables[index].at
            if device.spec.level_count:
                device.demand.p_kw = device.demand.base_kw
                if device.output.verdict.node == len(nodes) - 1:
                    clear_verdict(device.output.verdict)  # the band stood in for the site's limit
    total_kw = sum_at(variables)
    _lift_caps(devices, variables, rank, 1.0, grid.high_kw - total_kw, grid.low_kw - total_kw)
    _lift_caps(devices, variables, rank, -1.0, total_kw - grid.low_kw, total_kw - grid.high_kw)
    grid.low_kw, grid.high_kw = site_low_kw, site_high_kw
    if nets is not None:
        for index, device in enumerate(devices):
            if _is_curbed(device, nets[0].levers[index], rank):
                _lean_on_curb(device, variables[index], nets[0].levers[index])


@kernel
def _serves(device: Device, rank: int) -> bool:
    return device.demand.pooled and device.output.plan == rank


@kernel
def _is_curbed(device: Device, lever: Lever, rank: int) -> bool:
    """By the correction under the network's limits."""
    return _serves(device, rank) and lever.curb_side != 0 and not device.spec.level_count


@kernel
def _end_path_at_curb(variable: Variable, lever: Lever) -> None:
    """So the others make up for it."""
    side = lever.curb_side
    for stop in range(len(variable.path)):
        variable.path[stop] = side * max(side * variable.path[stop], side * lever.last_at)


@kernel
def _lean_on_curb(device: Device, variable: Variable, lever: Lever) -> None:
    """One that is wanted at its curb asks for a little more, to find out when there is room again.

    If it gets that, the curb moves along. Dropping the curb then would swing the request between two ends.
    """
    demand = device.demand
    if abs(variable.at - lever.last_at) <= ROUNDING_KW:
        beyond_kw = lever.last_at - lever.curb_side * _LEAN_OF_RATING * device.spec.rating_kw
        demand.p_kw = clip(beyond_kw, demand.low_kw, demand.high_kw)
    else:
        lever.curb_side = 0.0


@kernel
def _permitted(plan: Plan, edge_kw: float) -> float:
    return clip(edge_kw, plan.grid_min_kw, plan.grid_max_kw) if math.isfinite(edge_kw) else edge_kw


@kernel
def _lay_path(device: Device, variable: Variable, serves: bool) -> None:
    demand, belief = device.demand, device.belief
    variable.straight_until, demand.sheds_to_kw = math.inf, -math.inf
    if not demand.pooled:
        variable.want = device.power.value - belief.bias_kw
        pin(variable, variable.want)
        return
    fit_range_to_levels(device)
    variable.want = demand.base_kw = clip(demand.p_kw, demand.low_kw, demand.high_kw)
    low, high = attainable(belief, demand.low_kw), attainable(belief, demand.high_kw)
    rest = variable.rest = attainable(belief, variable.want)
    if not serves:
        pin(variable, rest)
    elif device.spec.kind == Kind.BATTERY:
        set_path(variable, (low, low, low, high, high, high))
    else:
        demand.sheds_to_kw = demand.high_kw
        set_path(variable, (low, low, rest, rest, high, high))


@kernel
def _lift_caps(
    devices: Table[Device], variables: Table[Variable], rank: int, side: float, room_kw: float, lack_kw: float
) -> None:
    """A device at its reach is asked for more: PV and loads for all that batteries could take up again,
    a battery for what the series still lacks, and each for its probe at least."""
    caps_kw = batteries_kw = 0.0
    for index, device in enumerate(devices):
        variable = variables[index]
        variable.high = 0.0
        if not _serves(device, rank) or device.spec.level_count:
            continue
        if device.belief.side == side and side * variable.at >= device.belief.reach_kw - ROUNDING_KW:
            end_kw = device.demand.high_kw if side > 0 else device.demand.low_kw
            variable.high = max(side * (end_kw - variable.at), 0.0)
        if device.spec.kind == Kind.BATTERY:
            room_kw += max(variable.at - variable.floor if side > 0 else variable.ceiling - variable.at, 0.0)
            batteries_kw += variable.high
            lack_kw += min(side * device.power.value, 0.0)  # one that goes the wrong way is not chased
        else:
            caps_kw += variable.high
    for index, device in enumerate(devices):
        demand, beyond_kw = device.demand, variables[index].high
        if beyond_kw > 0:
            share = lack_kw / batteries_kw if device.spec.kind == Kind.BATTERY else room_kw / caps_kw
            demand.p_kw += side * min(max(share * beyond_kw, device.belief.probe_kw), beyond_kw)
