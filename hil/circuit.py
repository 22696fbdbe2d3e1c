"""A balanced AC circuit, solved by the Z-bus method: unlike the gateway's sweep, it needs no tree.

Voltages are line to line in kV, admittances in siemens and powers in MVA, so no factor of three appears.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Phasors = NDArray[np.complex128]

_TOLERANCE_PU = 1e-10
_MAX_ITERATIONS = 300


class TwoPort(NamedTuple):
    buses: tuple[str, str]
    siemens: Phasors  # 2 by 2: the currents into its ends, from their voltages


def _islands(buses: Iterable[str], links: Iterable[tuple[str, str]]) -> dict[str, int]:
    """Numbers the sets of linked buses from 0."""
    sets = {bus: [bus] for bus in buses}
    for one, other in links:
        if (kept := sets[one]) is not (absorbed := sets[other]):
            kept += absorbed
            sets.update(dict.fromkeys(absorbed, kept))
    numbers: dict[str, int] = {}
    return {bus: numbers.setdefault(members[0], len(numbers)) for bus, members in sets.items()}


class Circuit:
    """The network in one state of its switches. Buses that closed switches join are one node."""

    def __init__(
        self,
        buses_kv: Mapping[str, float],
        branches: Sequence[TwoPort],
        shunts_siemens: Sequence[tuple[str, complex]],
        joints: Sequence[tuple[str, str]],
        source_buses: Sequence[str],
    ) -> None:
        self.node_of = _islands(buses_kv, joints)
        self.size = max(self.node_of.values()) + 1
        islands = _islands(buses_kv, [*joints, *(branch.buses for branch in branches)])
        fed = {islands[bus] for bus in source_buses}
        self.live_buses = {bus for bus, island in islands.items() if island in fed}

        siemens = np.zeros((self.size, self.size), complex)
        for branch in branches:
            ends = [self.node_of[bus] for bus in branch.buses]
            np.add.at(siemens, np.ix_(ends, ends), branch.siemens)
        for bus, shunt_siemens in shunts_siemens:
            siemens[self.node_of[bus], self.node_of[bus]] += shunt_siemens
        self.nominal_kv = np.zeros(self.size)
        self.nominal_kv[list(self.node_of.values())] = list(buses_kv.values())

        held = {self.node_of[bus] for bus in source_buses}
        self._held = np.array(sorted(held), int)
        self._free = np.array(sorted({self.node_of[bus] for bus in self.live_buses} - held), int)
        self._held_siemens = siemens[self._held]
        self._feed_siemens = siemens[np.ix_(self._free, self._held)]
        self._conjugate_ohm = np.linalg.inv(siemens[np.ix_(self._free, self._free)]).conj()

    def solve(self, sources_pu: Mapping[str, float], injections_mva: Phasors) -> tuple[Phasors, complex]:
        """Each node's voltage, and the power that the sources take. All are NaN if the voltage collapses."""
        voltages_kv = np.zeros(self.size, complex)
        for bus, voltage_pu in sources_pu.items():
            voltages_kv[self.node_of[bus]] = voltage_pu * self.nominal_kv[self.node_of[bus]]
        held_kv, free_mva = voltages_kv[self._held], injections_mva[self._free]
        tolerance_kv = _TOLERANCE_PU * self.nominal_kv[self._free]
        # Row by row, as a matrix product would wake threads that then spin beside what is being timed.
        free_kv = idle_kv = -np.vecdot(self._conjugate_ohm, self._feed_siemens @ held_kv)
        for _ in range(_MAX_ITERATIONS):
            before_kv, free_kv = (
                free_kv,
                idle_kv + np.vecdot(self._conjugate_ohm, (free_mva / free_kv).conj()),
            )
            if (abs(free_kv - before_kv) <= tolerance_kv).all():
                voltages_kv[self._free] = free_kv
                drawn_mva = held_kv * (self._held_siemens @ voltages_kv).conj()
                return voltages_kv, complex(np.sum(injections_mva[self._held] - drawn_mva))
        return np.full(self.size, complex(math.nan, math.nan)), complex(math.nan, math.nan)
