"""The power flow itself: currents are summed toward the sources, then voltages dropped away from them.

The two sides of a loop's cut are kept at one voltage by a current from one to the other.
"""

from edge.control.kernel import NONE, kernel
from edge.control.network.image import Branch, Bus, Junction, Phasors, Switch, Topology
from edge.control.network.topology import trace
from edge.control.records import Table

_EXACT_PU = 1e-9
_MOST_SWEEPS = 200


@kernel
def squared(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@kernel
def scaled(value: complex, factor: float) -> complex:
    """Half the work of a complex product, which is what `*` would compile to."""
    return complex(value.real * factor, value.imag * factor)


@kernel
def start_flat(junctions: Table[Junction], flow: Table[Phasors]) -> None:
    for index, junction in enumerate(junctions):
        flow[index].voltage_pu = junction.idle_pu


@kernel
def solve_typical(
    topology: Topology,
    buses: Table[Bus],
    switches: Table[Switch],
    branches: Table[Branch],
    junctions: Table[Junction],
    flow: Table[Phasors],
) -> bool:
    """The network by itself, with its typical powers and all the time that it needs."""
    trace(topology, buses, switches, branches, junctions)
    for bus in buses:
        if bus.junction != NONE:
            flow[bus.junction].injection_pu += bus.typical_pu
    start_flat(junctions[: topology.junction_count], flow)
    return solve_flow(topology, junctions[: topology.junction_count], flow, _EXACT_PU, _MOST_SWEEPS)


@kernel
def solve_flow(
    topology: Topology, junctions: Table[Junction], flow: Table[Phasors], settled_pu: float, max_sweeps: int
) -> bool:
    """Starts from the voltages that are there. Returns whether they settled."""
    across_pu = 0j
    for _ in range(max_sweeps):
        for index, junction in enumerate(junctions):
            phasors = flow[index]
            if junction.parent == NONE:
                phasors.voltage_pu = junction.idle_pu
            # conj(S / V), without a complex division
            drawn_pu = scaled(phasors.injection_pu.conjugate(), 1 / squared(phasors.voltage_pu))
            phasors.current_pu = (junction.shunt_pu - drawn_pu) * phasors.voltage_pu
        moved = sweep(topology, junctions, flow, across_pu, NONE, 0j)
        gap_pu = loop_gap_pu(topology, flow)
        if moved + squared(gap_pu) < settled_pu * settled_pu:  # false for NaN too
            return True
        across_pu += loop_current_pu(topology, gap_pu)
    start_flat(junctions, flow)
    return False


@kernel
def sweep(
    topology: Topology,
    junctions: Table[Junction],
    flow: Table[Phasors],
    across_pu: complex,
    boosted: int,
    boost_pu: complex,
) -> float:
    """From the current that each junction draws itself. Returns the summed squares of the voltages' moves."""
    if topology.cut_end != NONE:
        flow[topology.cut_end].current_pu += across_pu
        flow[topology.cut_from].current_pu -= across_pu
    for index in range(len(junctions) - 1, 0, -1):
        junction = junctions[index]
        if junction.parent != NONE:
            flow[junction.parent].current_pu += scaled(flow[index].current_pu, junction.gain)
    moved = 0.0
    for index, junction in enumerate(junctions):
        if junction.parent != NONE:
            phasors = flow[index]
            drop_pu = junction.series_pu * phasors.current_pu - (boost_pu if index == boosted else 0j)
            voltage_pu = scaled(flow[junction.parent].voltage_pu, junction.gain) - drop_pu
            moved += squared(voltage_pu - phasors.voltage_pu)
            phasors.voltage_pu = voltage_pu
    return moved


@kernel
def loop_gap_pu(topology: Topology, flow: Table[Phasors]) -> complex:
    if topology.cut_end == NONE:
        return 0j
    return flow[topology.cut_end].voltage_pu - flow[topology.cut_from].voltage_pu


@kernel
def loop_current_pu(topology: Topology, gap_pu: complex) -> complex:
    """The further current across the cut that closes the gap."""
    if topology.cut_end == NONE:
        return 0j
    return scaled(gap_pu * topology.loop_pu.conjugate(), 1 / squared(topology.loop_pu))
