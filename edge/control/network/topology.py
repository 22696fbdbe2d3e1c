"""From switch positions to the tree that the power flow walks."""

from edge.control.kernel import NONE, kernel
from edge.control.network.image import Branch, Bus, Junction, Switch, Topology
from edge.control.records import Table


@kernel
def trace(
    topology: Topology,
    buses: Table[Bus],
    switches: Table[Switch],
    branches: Table[Branch],
    junctions: Table[Junction],
) -> None:
    """Grows a tree from each source, breadth first. A loop of switches alone merges away, and is no loop.

    The first loop is cut open: its last branch feeds a double of the junction that it reaches.
    """
    topology.junction_count = topology.loop_count = 0
    topology.loop_branch = topology.doubled_source = topology.cut_end = NONE
    _merge(buses, switches)
    _list_ends(buses, branches)
    for index, bus in enumerate(buses):
        if bus.source_pu and buses[bus.merged_into].junction != NONE:
            topology.doubled_source = index
            topology.loop_count += 1
        elif bus.source_pu:
            buses[bus.merged_into].junction = topology.junction_count
            source = _add_junction(topology, junctions, bus.merged_into, NONE)
            source.idle_pu, source.source_bus = bus.source_pu, index

    for parent in range(len(junctions)):
        if parent == topology.junction_count:
            break
        end = NONE if parent == topology.cut_end else buses[junctions[parent].bus].first_end
        while end != NONE:  # each end is in one list, once
            branch = branches[end // 2]
            if branch.junction == NONE:
                _follow(topology, buses, branch, junctions, parent, end)
            end = branch.after_first if end % 2 == 0 else branch.after_second

    for bus in buses:
        bus.junction = buses[bus.merged_into].junction
        if bus.junction != NONE:
            junctions[bus.junction].shunt_pu += bus.shunt_pu
    if topology.cut_end != NONE:
        topology.loop_pu = _impedance_between(junctions, topology.cut_end, topology.cut_from)


@kernel
def _follow(
    topology: Topology, buses: Table[Bus], branch: Branch, junctions: Table[Junction], parent: int, end: int
) -> None:
    far_bus = buses[branch.second_bus if end % 2 == 0 else branch.first_bus].merged_into
    if buses[far_bus].junction == NONE:
        buses[far_bus].junction = topology.junction_count
    else:
        topology.loop_count += 1
        if topology.cut_end != NONE:
            return
        topology.loop_branch = end // 2
        topology.cut_end, topology.cut_from = topology.junction_count, buses[far_bus].junction
    branch.junction = topology.junction_count
    child = _add_junction(topology, junctions, far_bus, parent)
    child.branch, child.far_end = end // 2, 1 - end % 2
    _feed(junctions[parent], child, branch)


@kernel
def _merge(buses: Table[Bus], switches: Table[Switch]) -> None:
    """Union-find, in which a bus points only at a lower one."""
    for index, bus in enumerate(buses):
        bus.merged_into, bus.junction, bus.first_end = index, NONE, NONE
    for switch in switches:
        if switch.closed:
            first, second = _root(buses, switch.first_bus), _root(buses, switch.second_bus)
            buses[max(first, second)].merged_into = min(first, second)
    for bus in buses:
        bus.merged_into = buses[bus.merged_into].merged_into


@kernel
def _root(buses: Table[Bus], index: int) -> int:
    while buses[index].merged_into != index:
        buses[index].merged_into = buses[buses[index].merged_into].merged_into
        index = buses[index].merged_into
    return index


@kernel
def _list_ends(buses: Table[Bus], branches: Table[Branch]) -> None:
    for index, branch in enumerate(branches):
        first, second = (
            buses[buses[branch.first_bus].merged_into],
            buses[buses[branch.second_bus].merged_into],
        )
        branch.after_first, first.first_end = first.first_end, 2 * index
        branch.after_second, second.first_end = second.first_end, 2 * index + 1
        branch.junction = NONE


@kernel
def _add_junction(topology: Topology, junctions: Table[Junction], bus: int, parent: int) -> Junction:
    junction = junctions[topology.junction_count]
    junction.parent, junction.bus, junction.branch, junction.shunt_pu = parent, bus, NONE, 0j
    topology.junction_count += 1
    return junction


@kernel
def end_shunt_pu(branch: Branch, end: int) -> complex:
    return branch.shunt_pu if end else branch.shunt_pu * (1 / (branch.ratio * branch.ratio))


@kernel
def _feed(parent: Junction, child: Junction, branch: Branch) -> None:
    parent.shunt_pu += end_shunt_pu(branch, 1 - child.far_end)
    child.shunt_pu += end_shunt_pu(branch, child.far_end)
    child.gain = 1 / branch.ratio if child.far_end else branch.ratio
    child.series_pu = branch.series_pu if child.far_end else branch.series_pu * branch.ratio * branch.ratio
    child.idle_pu = child.gain * parent.idle_pu


@kernel
def _impedance_between(junctions: Table[Junction], one: int, other: int) -> complex:
    """Climbs from both until they meet, or each is at its source."""
    total_pu, one_gain, other_gain = 0j, 1.0, 1.0
    for _ in range(len(junctions)):
        if one < other:
            one, other, one_gain, other_gain = other, one, other_gain, one_gain
        junction = junctions[one]
        if one == other or junction.parent == NONE:
            break
        total_pu += junction.series_pu * one_gain * one_gain
        one, one_gain = junction.parent, one_gain * junction.gain
    return total_pu
