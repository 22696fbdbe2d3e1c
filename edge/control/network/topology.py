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
    """Grows a tree from each source, breadth first. A loop of switches alone merges away, and is no loop."""
    topology.junction_count, topology.loop_branch, topology.doubled_source = 0, NONE, NONE
    _merge(buses, switches)
    _list_ends(buses, branches)
    for index, bus in enumerate(buses):
        if bus.source_pu and buses[bus.merged_into].junction != NONE:
            topology.doubled_source = index
        elif bus.source_pu:
            _add_junction(topology, buses, junctions, bus.merged_into, NONE).voltage_pu = bus.source_pu

    for parent in range(len(junctions)):
        if parent == topology.junction_count:
            break
        end = buses[junctions[parent].bus].first_end
        while end != NONE:  # each end is in one list, once
            branch, at_first = branches[end // 2], end % 2 == 0
            far_bus = buses[branch.second_bus if at_first else branch.first_bus].merged_into
            if branch.junction == NONE and buses[far_bus].junction != NONE:
                topology.loop_branch = end // 2
            elif branch.junction == NONE:
                branch.junction = topology.junction_count
                child = _add_junction(topology, buses, junctions, far_bus, parent)
                _feed(junctions[parent], child, branch, at_first)
            end = branch.after_first if at_first else branch.after_second

    for bus in buses:
        bus.junction = buses[bus.merged_into].junction
        if bus.junction != NONE:
            junctions[bus.junction].shunt_pu += bus.shunt_pu
            junctions[bus.junction].injection_pu += bus.injection_pu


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
def _add_junction(
    topology: Topology, buses: Table[Bus], junctions: Table[Junction], bus: int, parent: int
) -> Junction:
    junction = junctions[topology.junction_count]
    junction.parent, junction.bus = parent, bus
    junction.shunt_pu = junction.injection_pu = junction.beyond_pu = 0j
    buses[bus].junction = topology.junction_count
    topology.junction_count += 1
    return junction


@kernel
def _feed(parent: Junction, child: Junction, branch: Branch, from_first: bool) -> None:
    squared = branch.ratio * branch.ratio
    first, second = (parent, child) if from_first else (child, parent)
    first.shunt_pu += branch.shunt_pu / squared
    second.shunt_pu += branch.shunt_pu
    child.gain = 1 / branch.ratio if from_first else branch.ratio
    child.series_pu = branch.series_pu if from_first else branch.series_pu * squared
    child.voltage_pu = child.gain * parent.voltage_pu
