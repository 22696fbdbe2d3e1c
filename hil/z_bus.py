"""A power flow in NumPy alone, on the tables that `hil.solver` takes.

The benchmark's plant uses it, so that it runs on a bare gateway, and power-grid-model stays its peer.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.islands import reached

_TOLERANCE_PU = 1e-10
_MAX_ITERATIONS = 300


class ZBusSolver:
    """Voltages are per unit, so each admittance is in VA."""

    def __init__(
        self,
        rows: Mapping[str, Sequence[Mapping[str, Any]]],
        inputs: Mapping[str, Mapping[str, NDArray[Any]]],
        outputs: Mapping[str, Mapping[str, NDArray[Any]]],
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        rated_v, branches = np.array([node["u_rated"] for node in rows["node"]]), rows["generic_branch"]
        self._ends = np.array([(row["from_node"], row["to_node"]) for row in branches], int).reshape(-1, 2)
        self._ends_v = rated_v[self._ends]
        self._branches_va = np.array([_two_port(row) * rated_v[row["to_node"]] ** 2 for row in branches])
        self._branches_va = self._branches_va.reshape(-1, 2, 2)
        nodes_va = np.zeros((len(rated_v), len(rated_v)), complex)
        for ends, branch_va in zip(self._ends, self._branches_va, strict=True):
            nodes_va[np.ix_(ends, ends)] += branch_va
        for row in rows["shunt"]:
            nodes_va[row["node"], row["node"]] += complex(row["g1"], row["b1"]) * rated_v[row["node"]] ** 2

        held = [row["node"] for row in rows["source"]]
        free = sorted(reached(range(len(rated_v)), self._ends.tolist(), held) - set(held))
        self._held, self._free, self._held_va = np.array(held, int), np.array(free, int), nodes_va[held]
        self._feed_va = nodes_va[np.ix_(self._free, self._held)]
        self._conjugate_inverse = np.linalg.inv(nodes_va[np.ix_(self._free, self._free)]).conj()

    def run(self) -> bool:
        """False if the flow does not converge. Of the nodes' powers, it gives only the sources'."""
        nodes, given = self._outputs["node"], self._inputs["sym_gen"]
        given_va, voltages_pu = np.zeros((2, len(nodes["u_pu"])), complex)
        given_va[: len(given["p_specified"])] = given["p_specified"] + 1j * given["q_specified"]
        held_pu = voltages_pu[self._held] = self._inputs["source"]["u_ref"]
        # Row by row, as a matrix product would wake threads that then spin beside what is being timed.
        free_pu = idle_pu = -np.vecdot(self._conjugate_inverse, self._feed_va @ held_pu)
        for _ in range(_MAX_ITERATIONS):
            before_pu, currents = free_pu, (given_va[self._free] / free_pu).conj()
            free_pu = idle_pu + np.vecdot(self._conjugate_inverse, currents)
            if (abs(free_pu - before_pu) <= _TOLERANCE_PU).all():
                voltages_pu[self._free] = free_pu
                self._tell(voltages_pu)
                return True
        return False

    def _tell(self, voltages_pu: NDArray[np.complex128]) -> None:
        nodes, branches = self._outputs["node"], self._outputs["generic_branch"]
        nodes["u_pu"][:] = abs(voltages_pu)
        passed_va = voltages_pu[self._held] * (self._held_va @ voltages_pu).conj()
        nodes["p"][self._held], nodes["q"][self._held] = passed_va.real, passed_va.imag
        ends_pu = voltages_pu[self._ends]
        currents = np.einsum("bij,bj->bi", self._branches_va, ends_pu)
        branches["i_from"][:], branches["i_to"][:] = (abs(currents) / math.sqrt(3) / self._ends_v).T
        branches["p_from"][:], branches["p_to"][:] = (ends_pu * currents.conj()).real.T


def _two_port(row: Mapping[str, Any]) -> NDArray[np.complex128]:
    series, ratio = 1 / complex(row["r1"], row["x1"]), row["k"]
    own = series + complex(row["g1"], row["b1"]) / 2
    return np.array([[own / ratio**2, -series / ratio], [-series / ratio, own]])
