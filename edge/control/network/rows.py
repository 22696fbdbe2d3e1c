"""The limits that are in play, each as a straight line through the flow that was last tried."""

import math

from edge.control.image import Rule, Verdict
from edge.control.kernel import NONE, kernel
from edge.control.network.heat import rule_on_heat
from edge.control.network.image import BASE_KVA, MAX_ROWS, Limit, Net, Row
from edge.control.network.sweep import loop_current_pu, loop_gap_pu, scaled, squared, sweep
from edge.control.network.trial import current_excess_pu, worst_current_pu

_LEAST_GAIN = 1e-4
_SWEEPS = 2  # the second adds how the other powers' currents answer to the voltage
_SWEEPS_IN_A_LOOP = 4


@kernel
def keep_priced_rows(net: Net) -> None:
    """Starts a cycle with the limits that bound in the last."""
    kept = 0
    for index in range(net.row_count):
        row = net.rows[index]
        if row.was_priced:
            kept_row = net.rows[kept]
            for tier in range(len(row.tier_prices)):
                kept_row.tier_prices[tier] = row.tier_prices[tier]
            _begin(kept_row, row.limit, row.junction)
            kept += 1
    net.row_count = kept


@kernel
def _begin(row: Row, limit: int, junction: int) -> None:
    row.limit, row.junction, row.price, row.verdict_now.rule = limit, junction, 0.0, Rule.NONE
    row.up_to_date = row.unmet = row.was_priced = False


@kernel
def find_rows(net: Net) -> bool:
    """After `weigh`, brings the rows up to the trial. Returns whether there was room for all."""
    count, had_room = net.topology.junction_count, True
    for limit in range(len(net.stations[0].excess)):
        if not _mark_outdone(net, limit):
            continue
        for index, station in enumerate(net.stations[:count]):
            if station.excess[limit] > 0 and not station.outdone:
                had_room &= _add_row(net, limit, index)
    for index, row in enumerate(net.rows[: net.row_count]):
        row.excess = net.stations[row.junction].excess[row.limit]
        # The direction of a current, and so what worsens it, may differ from one trial to the next.
        if not row.up_to_date or row.limit == Limit.CURRENT:
            _find_gains(net, row, index)
    return had_room


@kernel
def _mark_outdone(net: Net, limit: int) -> bool:
    """Mending the worst of a stretch mends the rest, or shows them up in the next round."""
    any_broken = False
    for index, station in enumerate(net.stations[: net.topology.junction_count]):
        parent, station.outdone = net.junctions[index].parent, False
        if station.excess[limit] <= 0:
            continue
        any_broken = True
        if parent == NONE or net.junctions[parent].parent == NONE:  # nothing mends a source
            continue
        is_milder = station.excess[limit] <= net.stations[parent].excess[limit]
        if limit != Limit.CURRENT:
            station.outdone = is_milder
            net.stations[parent].outdone |= not is_milder
        else:  # more devices can help the parent, so it is never outdone
            along = net.trial.high[index].current_pu * net.trial.high[parent].current_pu.conjugate()
            station.outdone = is_milder and along.real > 0
    return any_broken


@kernel
def _add_row(net: Net, limit: int, junction: int) -> bool:
    for row in net.rows[: net.row_count]:
        if row.limit == limit and row.junction == junction:
            return True
    if net.row_count == MAX_ROWS:
        return False
    row = net.rows[net.row_count]
    for tier in range(len(row.tier_prices)):
        row.tier_prices[tier] = 0.0
    _begin(row, limit, junction)
    net.row_count += 1
    return True


@kernel
def _worse_end_is_far(net: Net, index: int) -> bool:
    return current_excess_pu(net, net.trial, index, True) >= current_excess_pu(net, net.trial, index, False)


@kernel
def _find_gains(net: Net, row: Row, index: int) -> None:
    """By reciprocity, one sweep from the limit's place gives the effect on it of power at every junction."""
    junctions, adjoint = net.junctions[: net.topology.junction_count], net.adjoint[:]
    flow = net.trial.low[:] if row.limit == Limit.LOW_VOLTAGE else net.trial.high[:]
    boosted, boost_pu, drawn_pu = NONE, 0j, 0j
    if row.limit == Limit.CURRENT:
        far = _worse_end_is_far(net, row.junction)
        size = net.stations[row.junction].per_rating * (1.0 if far else junctions[row.junction].gain)
        boosted, boost_pu = row.junction, _along(worst_current_pu(net, net.trial, row.junction, far), size)
    else:
        drawn_pu = _along(flow[row.junction].voltage_pu, 1.0 if row.limit == Limit.HIGH_VOLTAGE else -1.0)

    for at in range(len(junctions)):
        inverse = scaled(flow[at].voltage_pu.conjugate(), 1 / squared(flow[at].voltage_pu))
        adjoint[at].voltage_pu, adjoint[at].injection_pu = 0j, inverse
    across_pu = 0j
    for _ in range(_SWEEPS if net.topology.cut_end == NONE else _SWEEPS_IN_A_LOOP):
        for at, junction in enumerate(junctions):
            effect, inverse = adjoint[at].voltage_pu, adjoint[at].injection_pu
            answer_pu = effect.conjugate() * flow[at].injection_pu * inverse * inverse
            adjoint[at].current_pu = junction.shunt_pu * effect + answer_pu
        adjoint[row.junction].current_pu += drawn_pu
        sweep(net.topology, junctions, adjoint, across_pu, boosted, boost_pu)
        across_pu += loop_current_pu(net.topology, loop_gap_pu(net.topology, adjoint))

    gains, largest = net.gains[index], 0.0
    for at, lever in enumerate(net.levers[: net.lever_count]):
        gains[at] = 0.0
        if lever.junction != NONE:
            gain = -adjoint[lever.junction].voltage_pu * adjoint[lever.junction].injection_pu.conjugate()
            gains[at] = gain.imag if lever.reactive else gain.real
            largest = max(largest, abs(gains[at]))
    row.scale, row.up_to_date = largest / BASE_KVA, True
    for at in range(net.lever_count):
        gains[at] = gains[at] / largest if abs(gains[at]) > _LEAST_GAIN * largest else 0.0


@kernel
def _along(phasor: complex, size: float) -> complex:
    """Multiplied by a small change in the phasor, its real part is the change in size."""
    return scaled(phasor.conjugate(), size / math.sqrt(squared(phasor))) if phasor != 0 else complex(size, 0)


@kernel
def rule_on_limit(verdict: Verdict, net: Net, limit: int, index: int, excess: float) -> None:
    """Words an excess at a junction in the units that people know."""
    station, junction = net.stations[index], net.junctions[index]
    if limit == Limit.HIGH_VOLTAGE:
        verdict.rule, verdict.node = Rule.OVERVOLTAGE, station.max_bus
        verdict.limit, verdict.value = station.max_pu, station.max_pu + excess
    elif limit == Limit.LOW_VOLTAGE:
        verdict.rule, verdict.node = Rule.UNDERVOLTAGE, station.min_bus
        verdict.limit, verdict.value = station.min_pu, station.min_pu - excess
    else:
        branch, far = net.branches[junction.branch], _worse_end_is_far(net, index)
        end = junction.far_end if far else 1 - junction.far_end
        limit_pu = (station.far_limit_pu if far else station.near_limit_pu) + branch.offset_pu
        current_pu = max(limit_pu + excess / station.per_rating, 0.0)
        verdict.rule, verdict.node = Rule.CURRENT, junction.branch
        verdict.limit, verdict.value = limit_pu * branch.base_a[end], current_pu * branch.base_a[end]
        if branch.heat != NONE and end == 1:
            heat = net.heats[branch.heat]
            if heat.allowed_load < heat.most_load:
                rule_on_heat(verdict, heat, current_pu / heat.rated_pu)


@kernel
def rule_on_collapse(verdict: Verdict) -> None:
    verdict.rule, verdict.node, verdict.limit, verdict.value = Rule.NO_FLOW, NONE, 0.0, 0.0
