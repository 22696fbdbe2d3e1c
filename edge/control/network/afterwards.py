"""Checking a switching step on the network as it would be afterwards."""

import math

from edge.control.image import Cause, Cycle, Device, Node, Rule, Verdict
from edge.control.kernel import NONE, kernel
from edge.control.network.image import BASE_KVA, Limit, Net
from edge.control.network.layout import lay_out
from edge.control.network.levers import note_present, sum_levers_kva, try_on_the_way
from edge.control.network.metering import spread_base, spread_offsets
from edge.control.network.rows import rule_on_collapse, rule_on_limit
from edge.control.network.sweep import scaled
from edge.control.network.trial import solve_range, weigh
from edge.control.records import Table
from edge.control.switching.image import Operation
from edge.control.verdicts import rule_on

_NO_WORSE = 1e-4  # per unit of voltage, or of a rating
_NO_WORSE_KW = 0.1
_MOST_EXTRAPOLATION = 3.0  # what a small part of the network does says little of a large one that was dead


@kernel
def judge_afterwards(
    cycle: Cycle, devices: Table[Device], grid: Node, net: Net, operation: Operation
) -> None:
    """With every device anywhere between its power and its setpoint."""
    verdict, switch = operation.flow, net.switches[operation.switch]
    verdict.rule = Rule.NONE
    if cycle.hindrance in (Cause.POSITION_LOST.value, Cause.METER_LOST.value) or not cycle.meter.fresh:
        rule_on(verdict, Rule.NO_MODEL, 0.0, 0.0)
        return
    for lever in net.levers[: net.lever_count]:
        try_on_the_way(lever, lever.present_low, lever.present_high)
        if devices[lever.owner].dead and not lever.reactive:  # it may wake at its setpoint
            setpoint_kw = devices[lever.owner].output.p_kw
            lever.low, lever.high = min(lever.low, setpoint_kw), max(lever.high, setpoint_kw)
    loops_before, was_closed = net.topology.loop_count, switch.closed
    _note_excess(net, net.modelled and solve_range(net, net.trial))
    size_pu, before_kw = net.size_pu, _given_kw(net)

    tie = net.switches[operation.switch if operation.also_closed == NONE else operation.also_closed]
    tie_was_closed, tie.closed = tie.closed, True
    switch.closed = operation.closes
    lay_out(net)
    spread_offsets(net)
    loops = net.topology.loop_count
    if loops > loops_before and (loops > 1 or not (operation.may_loop and switch.is_tie)):
        rule_on(verdict, Rule.LOOP, 0.0, 0.0)
        verdict.node = net.topology.loop_branch
    elif loops <= 1:  # with more there is no flow to check, and opening is the way out
        # No meter speaks for what was dead. It may draw its typical power, or be off that as the rest is.
        woken_pu = net.size_pu - size_pu
        _judge_flow(net, grid, before_kw, 0.0, verdict)
        if woken_pu > 0 and verdict.rule == Rule.NONE:
            _judge_flow(net, grid, before_kw, min(1.0, _MOST_EXTRAPOLATION * size_pu / woken_pu), verdict)

    tie.closed = tie_was_closed
    switch.closed = was_closed
    lay_out(net)
    spread_base(net)
    spread_offsets(net)
    note_present(cycle, devices, net)
    if net.modelled:
        solve_range(net, net.present)
    if verdict.rule == Rule.NONE and operation.also_closed == NONE:  # else it is only a rehearsal
        _await_move(cycle, net, operation.switch)


@kernel
def _judge_flow(net: Net, grid: Node, before_kw: tuple[float, float], share: float, verdict: Verdict) -> None:
    """Buses that were dead take this share of what is unexplained at the others."""
    spread_base(net)
    for bus in net.buses[: net.bus_count]:
        if bus.junction != NONE and not bus.was_live:
            net.stations[bus.junction].base_pu -= scaled(net.unexplained_pu, (1 - share) * bus.size_pu)
    if not solve_range(net, net.trial):
        rule_on_collapse(verdict)
    elif not weigh(net):
        _find_worsened(net, verdict)
    if verdict.rule == Rule.NONE:
        low_kw, high_kw = _given_kw(net)
        if high_kw > max(grid.max_kw, before_kw[1] + _NO_WORSE_KW):
            rule_on(verdict, Rule.EXPORT_LIMIT, grid.max_kw, high_kw)
        elif low_kw < min(grid.min_kw, before_kw[0] - _NO_WORSE_KW):
            rule_on(verdict, Rule.IMPORT_LIMIT, grid.min_kw, low_kw)


@kernel
def _given_kw(net: Net) -> tuple[float, float]:
    """The least and the most at the connection point. With the present losses, a transfer changes neither."""
    base_pu = 0.0
    for station in net.stations[: net.topology.junction_count]:
        base_pu += station.base_pu.real
    low_kva, high_kva = sum_levers_kva(net)
    low_kw = low_kva.real + BASE_KVA * (base_pu - net.losses_low_pu.real)
    return low_kw, high_kva.real + BASE_KVA * (base_pu - net.losses_high_pu.real)


@kernel
def _await_move(cycle: Cycle, net: Net, switch: int) -> None:
    cycle.switch_is_due = True
    for contact in net.contacts[: net.contact_count]:
        if contact.switch == switch:
            contact.due_to_move_until_s = cycle.now_s + contact.travel_s


@kernel
def _note_excess(net: Net, solved: bool) -> None:
    """With no flow now, any flow at all is better."""
    if solved:
        weigh(net)
    for bus in net.buses[: net.bus_count]:
        bus.excess_before, bus.was_live = 0.0 if solved else math.inf, bus.junction != NONE
        if solved and bus.junction != NONE:
            excess = net.stations[bus.junction].excess
            bus.excess_before = max(excess[Limit.HIGH_VOLTAGE.value], excess[Limit.LOW_VOLTAGE.value], 0.0)
    for branch in net.branches[: net.branch_count]:
        branch.excess_before = 0.0 if solved else math.inf
        if solved and branch.junction != NONE:
            branch.excess_before = max(net.stations[branch.junction].excess[Limit.CURRENT.value], 0.0)


@kernel
def _find_worsened(net: Net, verdict: Verdict) -> None:
    """Names the limit that is worsened most, with currents before voltages."""
    for limit in range(len(net.stations[0].excess)):
        most = 0.0
        for index, station in enumerate(net.stations[: net.topology.junction_count]):
            if station.excess[limit] <= 0:
                continue
            if limit == Limit.CURRENT:
                before = net.branches[net.junctions[index].branch].excess_before
            else:
                before = net.buses[
                    station.max_bus if limit == Limit.HIGH_VOLTAGE else station.min_bus
                ].excess_before
            worsening = station.excess[limit] - (before + _NO_WORSE if before else 0.0)
            if worsening > most:
                most = worsening
                rule_on_limit(verdict, net, limit, index, station.excess[limit])
        if most > 0:
            return
