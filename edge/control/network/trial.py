"""Solving the flows for a range of each device's power, and weighing them against the limits."""

import math

from edge.control.kernel import NONE, between, inlined_kernel, kernel
from edge.control.lanes import Lanes, lanes, larger
from edge.control.network.image import BASE_KVA, Flows, Limit, Net, Row
from edge.control.network.sweep import solve_flows, times

FLOW_ERROR_PU = 3e-6
_SETTLED_PU = 2e-5  # the next sweep would move a voltage by about a tenth of that
_ROUGHLY_SETTLED_PU = 1e-3
_ROUGH_MARGIN = 2e-3  # per unit of voltage, or of a rating
_MAX_SWEEPS = 40
_CLEARLY_PASSED = 2e-3  # per unit of voltage, or of a rating


@kernel
def solve_range(net: Net, flows: Flows) -> bool:
    """For each lever's `low` and `high`. Returns whether both flows converged."""
    return _solve_range(net, flows, _SETTLED_PU)


@kernel
def solve_in_doubt(net: Net) -> bool:
    """The trial, with the base also anywhere back to what it was before a switch moved."""
    low_pu, high_pu = net.doubt_low_pu, net.doubt_high_pu
    for index, station in enumerate(net.stations[: net.topology.junction_count]):
        phasors, share = net.trial.junctions[index], station.size_pu / net.size_pu
        phasors.p_pu = lanes(low_pu.real, high_pu.real) * share + station.base_pu.real
        phasors.q_pu = lanes(low_pu.imag, high_pu.imag) * share + station.base_pu.imag
    return _solve_with_levers(net, net.trial, _SETTLED_PU)


@kernel
def _solve_range(net: Net, flows: Flows, settled_pu: float) -> bool:
    table = flows.junctions[:]
    for index in range(net.topology.junction_count):
        base_pu = net.stations[index].base_pu
        table[index].p_pu, table[index].q_pu = base_pu.real, base_pu.imag
    return _solve_with_levers(net, flows, settled_pu)


@kernel
def _solve_with_levers(net: Net, flows: Flows, settled_pu: float) -> bool:
    """`flows` holds the base."""
    junctions, table = net.junctions[: net.topology.junction_count], flows.junctions[:]
    for lever in net.levers[: net.lever_count]:
        if lever.junction != NONE:
            phasors, power_pu = table[lever.junction], lanes(lever.low, lever.high) * (1 / BASE_KVA)
            if lever.reactive:
                phasors.q_pu += power_pu
            else:
                phasors.p_pu += power_pu
    flows.converged = solve_flows(net.topology, junctions, table, settled_pu, _MAX_SWEEPS)
    if not flows.converged:
        total_pu = 0.0
        for phasors in table[: len(junctions)]:
            total_pu += phasors.p_pu[0] + phasors.p_pu[1] + phasors.q_pu[0] + phasors.q_pu[1]
        flows.collapse_side = math.copysign(1.0, total_pu)
    return flows.converged


@inlined_kernel
def voltage_range_pu(flows: Flows, index: int) -> tuple[float, float]:
    phasors = flows.junctions[index]
    squares = phasors.volts_re * phasors.volts_re + phasors.volts_im * phasors.volts_im
    return math.sqrt(min(squares[0], squares[1])), math.sqrt(max(squares[0], squares[1]))


@inlined_kernel
def end_current_pu(net: Net, flows: Flows, index: int, far: bool) -> tuple[Lanes, Lanes]:
    """In the branch that feeds a junction, toward it."""
    junction, station, phasors = net.junctions[index], net.stations[index], flows.junctions[index]
    amps_re = phasors.amps_re + station.misplaced_pu
    if far:
        re, im = times(station.far_shunt_pu, phasors.volts_re, phasors.volts_im)
        return amps_re - re, phasors.amps_im - im
    parent = flows.junctions[junction.parent]
    re, im = times(station.near_shunt_pu, parent.volts_re, parent.volts_im)
    return junction.gain * amps_re + re, junction.gain * phasors.amps_im + im


@kernel
def most_current_pu(re: Lanes, im: Lanes) -> float:
    """Active power may be at one end of its range while reactive power is at the other."""
    re_squares, im_squares = re * re, im * im
    squares = larger(lanes(re_squares[0], im_squares[0]), lanes(re_squares[1], im_squares[1]))
    return math.sqrt(squares[0] + squares[1])


@kernel
def least_current_pu(re: Lanes, im: Lanes) -> float:
    return math.sqrt(between(0.0, re[0], re[1]) ** 2 + between(0.0, im[0], im[1]) ** 2)


@kernel
def least_present_excess(net: Net, row: Row) -> float:
    """By how much its limit is passed now, wherever the devices are on their way."""
    index, station = row.junction, net.stations[row.junction]
    if not net.present.converged:
        return -math.inf
    if row.limit == Limit.CURRENT:
        re, im = end_current_pu(net, net.present, index, False)
        near_pu = least_current_pu(re, im) - station.near_limit_pu
        re, im = end_current_pu(net, net.present, index, True)
        far_pu = least_current_pu(re, im) - station.far_limit_pu
        return max(near_pu, far_pu) * station.per_rating
    low_pu, high_pu = voltage_range_pu(net.present, index)
    if row.limit == Limit.HIGH_VOLTAGE:
        return low_pu + station.low_offset_pu - station.max_pu
    return station.min_pu - high_pu - station.high_offset_pu


@inlined_kernel
def current_excess_pu(net: Net, index: int, far: bool) -> float:
    re, im = end_current_pu(net, net.trial, index, far)
    station = net.stations[index]
    return most_current_pu(re, im) - (station.far_limit_pu if far else station.near_limit_pu)


@kernel
def weigh(net: Net) -> bool:
    """Sets each station's excess in the trial, which has converged. Returns whether it breaks no limit."""
    return _worst_excess(net) <= 0


@kernel
def _worst_excess(net: Net) -> float:
    worst = -math.inf
    for index, station in enumerate(net.stations[: net.topology.junction_count]):
        low_pu, high_pu = voltage_range_pu(net.trial, index)
        over = high_pu + station.high_offset_pu - station.max_pu
        under = station.min_pu - low_pu - station.low_offset_pu
        current = -math.inf
        if net.junctions[index].parent != NONE and station.per_rating > 0:
            current_pu = max(current_excess_pu(net, index, False), current_excess_pu(net, index, True))
            current = current_pu * station.per_rating
        excess = station.excess
        excess[Limit.CURRENT.value] = current
        excess[Limit.HIGH_VOLTAGE.value], excess[Limit.LOW_VOLTAGE.value] = over, under
        worst = max(worst, max(current, over, under))
    return worst


@kernel
def is_near_passing(net: Net) -> bool:
    """Whether the trial breaks no limit by more than a site that rests at it may."""
    return solve_range(net, net.trial) and _worst_excess(net) <= _CLEARLY_PASSED


@kernel
def trial_passes(net: Net) -> bool:
    """Far from every limit, a rough flow is proof enough."""
    if not _solve_range(net, net.trial, _ROUGHLY_SETTLED_PU):
        return False
    return _worst_excess(net) <= -_ROUGH_MARGIN or (solve_range(net, net.trial) and weigh(net))
