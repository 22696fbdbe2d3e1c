"""Solving the flows for a range of each device's power, and weighing them against the limits."""

import math

from edge.control.kernel import NONE, inlined_kernel, kernel
from edge.control.network.image import BASE_KVA, Limit, Net, Pair, Phasors
from edge.control.network.sweep import scaled, solve_flow, squared
from edge.control.records import Table

SETTLED_PU = 2e-6
_MAX_SWEEPS = 40


@kernel
def solve_pair(net: Net, pair: Pair) -> bool:
    """For each lever's `low` and `high`. Returns whether both flows converged."""
    junctions = net.junctions[: net.topology.junction_count]
    low, high = pair.low[: len(junctions)], pair.high[: len(junctions)]
    for index in range(len(junctions)):
        low[index].injection_pu = high[index].injection_pu = net.stations[index].base_pu
    for lever in net.levers[: net.lever_count]:
        if lever.junction != NONE:
            unit = complex(0.0, 1 / BASE_KVA) if lever.reactive else complex(1 / BASE_KVA, 0.0)
            low[lever.junction].injection_pu += scaled(unit, lever.low)
            high[lever.junction].injection_pu += scaled(unit, lever.high)
    pair.converged = True
    for flow in (low, high):
        if not solve_flow(net.topology, junctions, flow, SETTLED_PU, _MAX_SWEEPS):
            pair.converged, pair.collapse_side = False, _side_of(flow)
    return pair.converged


@kernel
def _side_of(flow: Table[Phasors]) -> float:
    total_pu = 0.0
    for phasors in flow:
        total_pu += phasors.injection_pu.real + phasors.injection_pu.imag
    return math.copysign(1.0, total_pu)


@inlined_kernel
def end_current_pu(net: Net, flow: Table[Phasors], index: int, far: bool) -> complex:
    """In the branch that feeds a junction, toward it."""
    junction, station, phasors = net.junctions[index], net.stations[index], flow[index]
    if far:
        return phasors.current_pu - station.far_shunt_pu * phasors.voltage_pu
    charging_pu = station.near_shunt_pu * flow[junction.parent].voltage_pu
    return scaled(phasors.current_pu, junction.gain) + charging_pu


@inlined_kernel
def worst_current_pu(net: Net, pair: Pair, index: int, far: bool) -> complex:
    """Active power may be at one end of its range while reactive power is at the other."""
    low, high = end_current_pu(net, pair.low, index, far), end_current_pu(net, pair.high, index, far)
    return complex(
        low.real if abs(low.real) > abs(high.real) else high.real,
        low.imag if abs(low.imag) > abs(high.imag) else high.imag,
    )


@inlined_kernel
def current_excess_pu(net: Net, pair: Pair, index: int, far: bool) -> float:
    limit_pu = net.stations[index].far_limit_pu if far else net.stations[index].near_limit_pu
    return math.sqrt(squared(worst_current_pu(net, pair, index, far))) - limit_pu


@kernel
def weigh(net: Net) -> bool:
    """Sets each station's excess in the trial, which has converged. Returns whether it breaks no limit."""
    trial, worst = net.trial, -math.inf
    for index, station in enumerate(net.stations[: net.topology.junction_count]):
        low, high = squared(trial.low[index].voltage_pu), squared(trial.high[index].voltage_pu)
        over = math.sqrt(max(low, high)) + station.high_offset_pu - station.max_pu
        under = station.min_pu - math.sqrt(min(low, high)) - station.low_offset_pu
        current = -math.inf
        if net.junctions[index].parent != NONE and station.per_rating > 0:
            near_pu, far_pu = (
                current_excess_pu(net, trial, index, False),
                current_excess_pu(net, trial, index, True),
            )
            current = max(near_pu, far_pu) * station.per_rating
        excess = station.excess
        excess[Limit.CURRENT.value] = current
        excess[Limit.HIGH_VOLTAGE.value], excess[Limit.LOW_VOLTAGE.value] = over, under
        worst = max(worst, max(current, over, under))
    return worst <= 0


@kernel
def trial_passes(net: Net) -> bool:
    return solve_pair(net, net.trial) and weigh(net)
