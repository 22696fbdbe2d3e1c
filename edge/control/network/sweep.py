"""The power flow itself: currents are summed toward the sources, then voltages dropped away from them."""

from edge.control.kernel import NONE, kernel
from edge.control.network.image import Junction
from edge.control.records import Table

_MAX_SWEEPS = 200
_SETTLED_PU = 1e-9


@kernel
def solve_flow(junctions: Table[Junction]) -> bool:
    """Starts from the voltages that are there. Returns whether they settled."""
    for _ in range(_MAX_SWEEPS):
        for index in range(len(junctions) - 1, -1, -1):
            junction = junctions[index]
            voltage = junction.voltage_pu
            # conj(S / V), without a complex division
            admittance = junction.shunt_pu - junction.injection_pu.conjugate() * (1 / _squared(voltage))
            junction.current_pu, junction.beyond_pu = junction.beyond_pu + admittance * voltage, 0j
            if junction.parent != NONE:
                junctions[junction.parent].beyond_pu += junction.gain * junction.current_pu

        settled = True
        for junction in junctions:
            if junction.parent != NONE:
                voltage = junction.gain * junctions[junction.parent].voltage_pu
                voltage -= junction.series_pu * junction.current_pu
                settled &= _squared(voltage - junction.voltage_pu) < _SETTLED_PU**2  # false for NaN too
                junction.voltage_pu = voltage
        if settled:
            return True
    return False


@kernel
def _squared(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag
