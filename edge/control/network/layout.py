"""Following the switches: what is live, and which limits and powers each junction stands for."""

import math

from edge.control.image import Cause, Cycle, Device, Rule
from edge.control.kernel import NONE, kernel
from edge.control.network.doubt import doubt_the_step
from edge.control.network.image import Net, Station
from edge.control.network.sweep import start_flat
from edge.control.network.topology import end_shunt_pu, trace
from edge.control.records import Table
from edge.control.switching.image import Position


@kernel
def follow_switches(cycle: Cycle, devices: Table[Device], net: Net) -> None:
    if _read_contacts(net, cycle.now_s) or not net.traced:
        was_traced, typical_pu, size_pu = net.traced, net.typical_pu, net.size_pu
        net.standing_loop = _has_standing_loop(net)
        net.row_count, net.traced = 0, True
        lay_out(net)
        if was_traced:
            doubt_the_step(net, typical_pu, size_pu, cycle.now_s)
        for index, device in enumerate(devices):
            device.dead = net.levers[index].junction == NONE

    net.lost_contact, cycle.switch_is_due = NONE, False
    for index, contact in enumerate(net.contacts[: net.contact_count]):
        cycle.switch_is_due |= cycle.now_s < contact.due_to_move_until_s
        if cycle.now_s > contact.known_until_s:
            switch = net.switches[contact.switch]
            # Deep inside a dead section, a position changes no flow.
            if max(net.buses[switch.first_bus].junction, net.buses[switch.second_bus].junction) != NONE:
                net.lost_contact = index
    net.looped_s = net.looped_s + cycle.elapsed_s if net.topology.loop_count else 0.0
    net.wrongly_looped = net.standing_loop or net.topology.loop_count > 1 or net.looped_s > net.max_loop_s
    net.any_unmet, net.shortfall.rule = net.wrongly_looped, Rule.NONE
    if net.lost_contact != NONE:
        cycle.hindrance = Cause.POSITION_LOST
    elif net.wrongly_looped:
        cycle.hindrance = Cause.NETWORK_LOOPED


@kernel
def _read_contacts(net: Net, now_s: float) -> bool:
    """Returns whether any switch has moved. One that is travelling counts as where it was."""
    any_moved = False
    for contact in net.contacts[: net.contact_count]:
        closed = contact.position == Position.CLOSED.value
        if (closed or contact.position == Position.OPEN.value) and contact.at_s <= now_s:
            contact.known_until_s = contact.at_s + contact.stale_after_s
            contact.travels_until_s = contact.known_until_s + contact.travel_s
            if closed != net.switches[contact.switch].closed:
                net.switches[contact.switch].closed, contact.due_to_move_until_s = closed, -math.inf
                any_moved = True
        elif contact.position == Position.BETWEEN.value:
            contact.known_until_s = min(contact.at_s + contact.stale_after_s, contact.travels_until_s)
    return any_moved


@kernel
def _trace(net: Net) -> None:
    buses, switches = net.buses[: net.bus_count], net.switches[: net.switch_count]
    trace(net.topology, buses, switches, net.branches[: net.branch_count], net.junctions[:])


@kernel
def _has_standing_loop(net: Net) -> bool:
    for switch in net.switches[: net.switch_count]:
        switch.closed_tie = switch.closed and switch.is_tie
        switch.closed &= not switch.is_tie
    _trace(net)
    for switch in net.switches[: net.switch_count]:
        switch.closed |= switch.closed_tie
    return net.topology.loop_count > 0


@kernel
def lay_out(net: Net) -> None:
    """Rebuilds all that depends on the switches."""
    _trace(net)
    junctions = net.junctions[: net.topology.junction_count]
    for index, junction in enumerate(junctions):
        station = net.stations[index]
        station.typical_pu, station.size_pu, station.min_pu, station.max_pu = 0j, 0.0, -math.inf, math.inf
        station.low_offset_pu = station.high_offset_pu = station.misplaced_pu = station.size_beyond_pu = 0.0
        if junction.parent != NONE:
            branch = net.branches[junction.branch]
            station.near_shunt_pu = end_shunt_pu(branch, 1 - junction.far_end)
            station.far_shunt_pu = end_shunt_pu(branch, junction.far_end)
            station.per_rating = 1 / branch.ratings_pu[1]
            limit_current(net, junction.branch)
    net.typical_pu, net.size_pu = 0j, 0.0
    for index, bus in enumerate(net.buses[: net.bus_count]):
        if bus.junction != NONE:
            station = net.stations[bus.junction]
            station.typical_pu, net.typical_pu = (
                station.typical_pu + bus.typical_pu,
                net.typical_pu + bus.typical_pu,
            )
            station.size_pu, net.size_pu = station.size_pu + bus.size_pu, net.size_pu + bus.size_pu
            _tighten(station, index, bus.min_pu, bus.max_pu)
    for index in range(len(junctions) - 1, -1, -1):
        station, parent = net.stations[index], junctions[index].parent
        station.size_beyond_pu += station.size_pu
        if parent != NONE:
            net.stations[parent].size_beyond_pu += station.size_beyond_pu
    for lever in net.levers[: net.lever_count]:
        lever.junction = net.buses[lever.bus].junction
    start_flat(junctions, net.present.junctions[:])
    start_flat(junctions, net.trial.junctions[:])


@kernel
def _tighten(station: Station, bus: int, min_pu: float, max_pu: float) -> None:
    if min_pu > station.min_pu:
        station.min_pu, station.min_bus = min_pu, bus
    if max_pu < station.max_pu:
        station.max_pu, station.max_bus = max_pu, bus


@kernel
def limit_current(net: Net, index: int) -> None:
    """Gives a live branch's junction the currents that the model may show at its ends."""
    branch = net.branches[index]
    first_pu, second_pu = branch.ratings_pu[0], branch.ratings_pu[1]
    if branch.heat != NONE:
        second_pu = min(second_pu, net.heats[branch.heat].allowed_load * net.heats[branch.heat].rated_pu)
    station = net.stations[branch.junction]
    station.misplaced_pu = branch.misplaced_pu
    if not net.junctions[branch.junction].far_end:
        first_pu, second_pu, station.misplaced_pu = second_pu, first_pu, -branch.misplaced_pu
    station.near_limit_pu, station.far_limit_pu = first_pu - branch.offset_pu, second_pu - branch.offset_pu
