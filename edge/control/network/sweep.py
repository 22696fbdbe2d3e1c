"""The power flow itself: currents are summed toward the sources, then voltages dropped away from them.

The two sides of a loop's cut are kept at one voltage by a current from one to the other.
"""

import math
from typing import Any

from edge.control.kernel import NONE, kernel
from edge.control.lanes import Lanes, larger, most, total
from edge.control.network.image import Branch, Bus, Junction, Phasors, Switch, Topology
from edge.control.network.topology import trace
from edge.control.records import Table

_EXACT_PU = 3e-9
_MOST_SWEEPS = 200


@kernel
def squared(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@kernel
def scaled(value: complex, factor: float) -> complex:
    """Half the work of a complex product, which is what `*` would compile to."""
    return complex(value.real * factor, value.imag * factor)


@kernel
def times(factor: complex, re: Lanes, im: Lanes) -> tuple[Lanes, Lanes]:
    return factor.real * re - factor.imag * im, factor.real * im + factor.imag * re


@kernel
def start_flat(junctions: Table[Junction], flows: Table[Phasors]) -> None:
    for index, junction in enumerate(junctions):
        flows[index].volts_re, flows[index].volts_im = junction.idle_pu, 0.0
    flows[len(junctions)].amps_re = flows[len(junctions)].amps_im = 0.0


@kernel
def solve_typical(
    topology: Topology,
    buses: Table[Bus],
    switches: Table[Switch],
    branches: Table[Branch],
    junctions: Table[Junction],
    flows: Table[Phasors],
) -> bool:
    """The network by itself, with its typical powers and all the time that it needs."""
    trace(topology, buses, switches, branches, junctions)
    for bus in buses:
        if bus.junction != NONE:
            phasors = flows[bus.junction]
            phasors.p_pu += bus.typical_pu.real
            phasors.q_pu += bus.typical_pu.imag
    start_flat(junctions[: topology.junction_count], flows)
    return solve_flows(topology, junctions[: topology.junction_count], flows, _EXACT_PU, _MOST_SWEEPS)


@kernel
def solve_flows(
    topology: Topology, junctions: Table[Junction], flows: Table[Phasors], settled_pu: float, max_sweeps: int
) -> bool:
    """Starts from the voltages that are there. Returns whether they settled."""
    for _ in range(max_sweeps):
        for index, junction in enumerate(junctions):
            phasors = flows[index]
            if junction.parent == NONE:
                phasors.volts_re = junction.idle_pu
            re, im = phasors.volts_re, phasors.volts_im
            per_square = 1.0 / (re * re + im * im)
            # The power as an admittance, beside the shunt's.
            g = junction.shunt_pu.real - phasors.p_pu * per_square
            b = junction.shunt_pu.imag + phasors.q_pu * per_square
            phasors.amps_re, phasors.amps_im = g * re - b * im, g * im + b * re
        if sweep(topology, junctions, flows) < settled_pu * settled_pu:
            return True
    start_flat(junctions, flows)
    return False


@kernel
def sweep(topology: Topology, junctions: Table[Junction], flows: Table[Any]) -> float:
    """From the current that each junction draws itself. Returns the square of the voltages' largest move."""
    across = flows[len(junctions)]
    if topology.cut_end != NONE:
        draw(flows[topology.cut_end], 1.0, across.amps_re, across.amps_im)
        draw(flows[topology.cut_from], -1.0, across.amps_re, across.amps_im)
    for index in range(len(junctions) - 1, 0, -1):
        junction = junctions[index]
        if junction.parent != NONE:
            draw(flows[junction.parent], junction.gain, flows[index].amps_re, flows[index].amps_im)

    largest = summed = 0.0 * flows[0].volts_im
    for index, junction in enumerate(junctions):
        if junction.parent != NONE:
            phasors, parent = flows[index], flows[junction.parent]
            drop_re, drop_im = times(junction.series_pu, phasors.amps_re, phasors.amps_im)
            re, im = junction.gain * parent.volts_re - drop_re, junction.gain * parent.volts_im - drop_im
            move_re, move_im = re - phasors.volts_re, im - phasors.volts_im
            square = move_re * move_re + move_im * move_im
            largest, summed = larger(largest, square), summed + square
            phasors.volts_re, phasors.volts_im = re, im

    if topology.cut_end != NONE:
        one, other = flows[topology.cut_end], flows[topology.cut_from]
        gap_re, gap_im = one.volts_re - other.volts_re, one.volts_im - other.volts_im
        largest = larger(largest, gap_re * gap_re + gap_im * gap_im)
        more_re, more_im = times(inverse(topology.loop_pu), gap_re, gap_im)
        draw(across, 1.0, more_re, more_im)
    return most(largest) if total(summed) < math.inf else math.inf  # only the sum keeps a NaN


@kernel
def draw(phasors: Any, gain: float, re: Lanes, im: Lanes) -> None:
    phasors.amps_re += gain * re
    phasors.amps_im += gain * im


@kernel
def inverse(value: complex) -> complex:
    return scaled(value.conjugate(), 1 / squared(value))
