"""Tying the model to the meters, so that a wrong model cannot hide what they show.

The uncontrolled powers are scaled to the grid meter. What another meter still shows beyond
the model is added to every flow that is tried. Like the base in `observe`, such an offset moves only as
far as it must to fit some state that the model had within the meter's delay.
"""

import math

from edge.control.image import Cause, Cycle, Device
from edge.control.kernel import NONE, clip, inlined_kernel, kernel
from edge.control.lanes import lanes
from edge.control.network.doubt import has_reactive_gauge, lower_offset, shows_switches
from edge.control.network.heat import warm
from edge.control.network.image import BASE_KVA, Gauge, Net, Quantity
from edge.control.network.layout import limit_current
from edge.control.network.levers import note_present, sum_levers_kva
from edge.control.network.rows import keep_priced_rows
from edge.control.network.sweep import scaled, squared
from edge.control.network.trial import (
    end_current_pu,
    is_near_passing,
    least_current_pu,
    most_current_pu,
    solve_range,
    voltage_range_pu,
)
from edge.control.records import Table
from edge.control.signals import plausible, watch
from edge.control.window import add_to_window, age_window, reset_window, shift_window

# The grid meter shows the losses too, which only a flow can tell. So after a large move it takes a few.
_MAX_FLOWS = 4
_CLOSE_ENOUGH = 2e-3  # of all that is flowing


@kernel
def tie_to_meters(cycle: Cycle, devices: Table[Device], net: Net) -> None:
    for gauge in net.gauges[: net.gauge_count]:
        _read(cycle, net, gauge)
    net.modelled = cycle.meter.fresh and net.lost_contact == NONE and net.topology.loop_count <= 1
    note_present(cycle, devices, net)
    solved = net.modelled and _tie_to_grid_meter(cycle, net)
    keep_priced_rows(net)
    if solved:
        _tie_to_flow(cycle, net)
    # Relief does not wait for the meter.
    net.in_doubt = solved and not shows_switches(net.gauges[0]) and is_near_passing(net)
    for heat in net.heats[: net.heat_count]:
        branch, load = net.branches[heat.branch], heat.load  # for want of a flow, the load goes on
        if solved:
            load = max(_present_current_pu(net, heat.branch, 1)[1] + branch.offset_pu, 0.0) / heat.rated_pu
        if solved or not (heat.history_unknown or heat.unaccounted_s):
            warm(heat, load, cycle.elapsed_s)
        if branch.junction != NONE:
            limit_current(net, heat.branch)


@inlined_kernel
def _is_dead(net: Net, gauge: Gauge) -> bool:
    return gauge.bus != NONE and net.buses[gauge.bus].junction == NONE


@kernel
def _read(cycle: Cycle, net: Net, gauge: Gauge) -> None:
    signal = gauge.signal
    if _is_dead(net, gauge):
        # Once its bus is live again, it has `stale_after_s` in which to answer.
        signal.at_s, signal.usable_from_s, signal.is_new = cycle.now_s, -math.inf, False
        gauge.tied, gauge.offset = False, 0.0
        return
    value = plausible(gauge.reading * gauge.scale, gauge.low, gauge.high)
    if gauge.quantity == Quantity.CURRENT:
        value = abs(value)  # some meters sign it
    watch(signal, value, gauge.at_s, gauge.stale_after_s, cycle.now_s)
    if not signal.usable and cycle.hindrance == Cause.NONE:
        cycle.hindrance = Cause.METER_LOST
    if not signal.is_new:
        return
    if gauge.quantity == Quantity.AMBIENT:
        net.heats[gauge.element].ambient_c = signal.value
    elif gauge.quantity == Quantity.TOP_OIL:
        net.heats[gauge.element].measured_oil_c = signal.value
    elif gauge.quantity == Quantity.VOLTAGE:
        junction = net.junctions[net.buses[gauge.bus].junction]
        if junction.parent == NONE:
            junction.idle_pu = net.buses[junction.source_bus].source_pu = signal.value


@kernel
def _fitted(gauge: Gauge, low: float, high: float) -> float:
    """The offset, if the model lay between these two now."""
    if not gauge.signal.is_new:
        return gauge.offset
    if gauge.tied:
        low, high = min(low, gauge.modelled.low), max(high, gauge.modelled.high)
        if not shows_switches(gauge):
            low, high = min(low, gauge.earlier_low), max(high, gauge.earlier_high)
    return clip(gauge.offset, gauge.signal.value - high, gauge.signal.value - low)


@kernel
def _tie(gauge: Gauge, low: float, high: float, now_s: float) -> None:
    if not gauge.tied:
        reset_window(gauge.modelled, low, high, now_s)
    add_to_window(gauge.modelled, low, high, now_s)
    gauge.offset = _fitted(gauge, low, high)
    gauge.tied |= gauge.signal.is_new


@kernel
def _tie_and_linger(cycle: Cycle, gauge: Gauge, low: float, high: float) -> None:
    """It tightens a limit at once and eases it slowly, or too small an impedance would swing the loop."""
    answer_s = gauge.modelled.span_s + cycle.longest_settling_s
    kept = answer_s / (answer_s + cycle.elapsed_s) if gauge.tied else 0.0
    _tie(gauge, low, high, cycle.now_s)
    gauge.low_offset = gauge.offset + kept * min(gauge.low_offset - gauge.offset, 0.0)
    gauge.high_offset = gauge.offset + kept * max(gauge.high_offset - gauge.offset, 0.0)


@kernel
def _tie_to_grid_meter(cycle: Cycle, net: Net) -> bool:
    """Solves the present flows."""
    active, reactive = net.gauges[0], net.gauges[1]
    active.tied &= not cycle.base_is_new
    active.signal.is_new &= not cycle.stillness.is_doubted  # the offset is held, as the base is
    has_reactive = has_reactive_gauge(net)
    # What expires must go before the flows are solved, or they would lag the offset by a cycle.
    age_window(active.modelled, cycle.now_s)
    if has_reactive:
        age_window(reactive.modelled, cycle.now_s)
    given_low_pu, given_high_pu = _given_pu(net)
    tolerance_pu = _CLOSE_ENOUGH * (net.size_pu + abs(given_high_pu.real - net.typical_pu.real))
    solved, used_pu = False, complex(math.inf, 0.0)
    for attempt in range(_MAX_FLOWS + 1):
        low_pu, high_pu = given_low_pu - net.losses_low_pu, given_high_pu - net.losses_high_pu
        least_pu = complex(min(low_pu.real, high_pu.real), min(low_pu.imag, high_pu.imag))
        most_pu = low_pu + high_pu - least_pu
        active_pu = _fitted(active, least_pu.real, most_pu.real)
        # Where no meter says otherwise, reactive power keeps its typical ratio to active power.
        reactive_pu = (
            _fitted(reactive, least_pu.imag, most_pu.imag) if has_reactive else active_pu * net.kvar_per_kw
        )
        net.unexplained_pu = scaled(complex(active_pu, reactive_pu), 1 / net.size_pu)
        spread_base(net)
        if attempt == _MAX_FLOWS or squared(complex(active_pu, reactive_pu) - used_pu) < tolerance_pu**2:
            break
        used_pu, solved = complex(active_pu, reactive_pu), solve_range(net, net.present)
        before_pu = net.losses_high_pu
        net.losses_low_pu, net.losses_high_pu = _losses_pu(net) if solved else (0j, 0j)
        if (
            active_pu != active.offset
        ):  # the base has moved, and the states remembered had the old one's losses
            shift_window(active.modelled, (before_pu - net.losses_high_pu).real)
        if has_reactive and reactive_pu != reactive.offset:
            shift_window(reactive.modelled, (before_pu - net.losses_high_pu).imag)
    net.unexplained_rise_pu = (active_pu - active.offset) / net.size_pu if active.tied else 0.0
    _tie(active, least_pu.real, most_pu.real, cycle.now_s)
    if has_reactive:
        _tie(reactive, least_pu.imag, most_pu.imag, cycle.now_s)
    return solved


@kernel
def _given_pu(net: Net) -> tuple[complex, complex]:
    """The least and the most that the live devices and the typical powers give."""
    low_kva, high_kva = sum_levers_kva(net)
    return net.typical_pu + scaled(low_kva, 1 / BASE_KVA), net.typical_pu + scaled(high_kva, 1 / BASE_KVA)


@kernel
def spread_base(net: Net) -> None:
    for station in net.stations[: net.topology.junction_count]:
        station.base_pu = station.typical_pu + scaled(net.unexplained_pu, station.size_pu)


@kernel
def _losses_pu(net: Net) -> tuple[complex, complex]:
    """All that the sources and the injections give, in each of the present flows."""
    p_pu, q_pu = lanes(0.0, 0.0), lanes(0.0, 0.0)
    for index, junction in enumerate(net.junctions[: net.topology.junction_count]):
        phasors = net.present.junctions[index]
        p_pu, q_pu = p_pu + phasors.p_pu, q_pu + phasors.q_pu
        if junction.parent == NONE:
            p_pu, q_pu = p_pu + junction.idle_pu * phasors.amps_re, q_pu - junction.idle_pu * phasors.amps_im
    return complex(p_pu[0], q_pu[0]), complex(p_pu[1], q_pu[1])


@kernel
def _present_current_pu(net: Net, branch: int, end: int) -> tuple[float, float]:
    index = net.branches[branch].junction
    if index == NONE:
        return 0.0, 0.0
    re, im = end_current_pu(net, net.present, index, end == net.junctions[index].far_end)
    return least_current_pu(re, im), most_current_pu(re, im)


@kernel
def _is_as_recent(gauge: Gauge, other: Gauge) -> bool:
    return gauge.signal.at_s - gauge.settle_s >= other.signal.at_s - other.settle_s


@inlined_kernel
def _tie_to_branch_power(cycle: Cycle, net: Net, gauge: Gauge) -> None:
    """A current has no sign. This tells which way it flows, and so which moves would add to it."""
    branch = net.branches[gauge.element]
    branch.misplaced_pu = 0.0
    if branch.junction == NONE:
        return
    junction = net.junctions[branch.junction]
    far = gauge.end == junction.far_end
    net.stations[branch.junction].misplaced_pu = 0.0
    re, im = end_current_pu(net, net.present, branch.junction, far)
    phasors = net.present.junctions[branch.junction if far else junction.parent]
    power_pu = (phasors.volts_re * re + phasors.volts_im * im) * (1.0 if junction.far_end else -1.0)
    if gauge.tied and _is_as_recent(gauge, net.gauges[0]) and not net.topology.loop_count:
        # It has had its say on what the grid meter shows only now, which must not count twice.
        rise_pu = net.unexplained_rise_pu * net.stations[branch.junction].size_beyond_pu
        lower_offset(gauge, -rise_pu if junction.far_end else rise_pu)
    _tie(gauge, min(power_pu[0], power_pu[1]), max(power_pu[0], power_pu[1]), cycle.now_s)
    branch.misplaced_pu = gauge.offset / (phasors.volts_re[0] * (1.0 if far else junction.gain))
    limit_current(net, gauge.element)


@kernel
def _tie_to_flow(cycle: Cycle, net: Net) -> None:
    for gauge in net.gauges[: net.gauge_count]:
        if gauge.quantity == Quantity.BRANCH_POWER:
            _tie_to_branch_power(cycle, net, gauge)
        elif gauge.quantity == Quantity.CURRENT:
            low_pu, high_pu = _present_current_pu(net, gauge.element, gauge.end)
            _tie_and_linger(cycle, gauge, low_pu, high_pu)
            net.branches[gauge.element].offset_pu = -math.inf
        elif gauge.quantity == Quantity.VOLTAGE and not _is_dead(net, gauge):
            low_pu, high_pu = voltage_range_pu(net.present, net.buses[gauge.bus].junction)
            _tie_and_linger(cycle, gauge, low_pu, high_pu)
    for gauge in net.gauges[: net.gauge_count]:
        if gauge.quantity == Quantity.CURRENT:
            branch = net.branches[gauge.element]
            branch.offset_pu = max(branch.offset_pu, gauge.high_offset)
            if branch.junction != NONE:
                limit_current(net, gauge.element)
    spread_offsets(net)


@kernel
def spread_offsets(net: Net) -> None:
    """A bus with no meter takes the worst of the nearest meters before and beyond it."""
    count = net.topology.junction_count
    for index, station in enumerate(net.stations[:count]):
        at_source = net.junctions[index].parent == NONE  # whose voltage the site file vouches for
        station.low_offset_pu = 0.0 if at_source else math.inf
        station.high_offset_pu, station.metered = -station.low_offset_pu, False
    for gauge in net.gauges[: net.gauge_count]:
        if gauge.quantity == Quantity.VOLTAGE and gauge.tied and not _is_dead(net, gauge):
            station = net.stations[net.buses[gauge.bus].junction]
            station.low_offset_pu = min(station.low_offset_pu, gauge.low_offset)
            station.high_offset_pu, station.metered = max(station.high_offset_pu, gauge.high_offset), True
    for index in range(count - 1, 0, -1):
        if net.junctions[index].parent != NONE:
            _widen_offsets(net, net.junctions[index].parent, index)
    for index in range(count):
        if net.junctions[index].parent != NONE:
            _widen_offsets(net, index, net.junctions[index].parent)


@inlined_kernel
def _widen_offsets(net: Net, index: int, neighbour: int) -> None:
    station, other = net.stations[index], net.stations[neighbour]
    if not station.metered:
        station.low_offset_pu = min(station.low_offset_pu, other.low_offset_pu)
        station.high_offset_pu = max(station.high_offset_pu, other.high_offset_pu)
