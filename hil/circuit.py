"""A balanced AC network in one state of its switches, put to power-grid-model. It need not be a tree."""

import cmath
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from hil.elements import Section
from hil.islands import islands, reached
from hil.z_bus import ZBusSolver

if TYPE_CHECKING:
    from hil.solver import Solver

_STIFF_SOURCE_VA = 1e30
_LEAST_OHM_PER_KV2 = 1e-7  # a line may have no impedance, and the solver divides by it
_NODE_COLUMNS = ("u_pu", "p", "q")
_BRANCH_COLUMNS = ("i_from", "i_to", "p_from", "p_to")


class MissingExtra(ImportError):
    pass


def _power_grid_model() -> "type[Solver]":
    try:
        from hil.solver import Solver
    except ModuleNotFoundError as error:
        mend = 'in a clone, run: pip install ".[hil]"'
        raise MissingExtra(f"A simulated feeder needs power-grid-model; {mend}.") from error
    return Solver


class Circuit:
    """Buses that closed switches join are one node. One that `is_bare` is solved without the library."""

    def __init__(
        self,
        buses_kv: Mapping[str, float],
        branches: Mapping[str, Section],
        shunts_siemens: Sequence[tuple[str, complex]],
        joints: Sequence[tuple[str, str]],
        source_buses: Sequence[str],
        is_bare: bool = False,
    ) -> None:
        self.buses_kv, self.branches = buses_kv, branches
        self.node_of = islands(buses_kv, joints)
        self.size = max(self.node_of.values()) + 1
        links = [*joints, *(branch.buses for branch in branches.values())]
        self.live_buses = reached(buses_kv, links, source_buses)
        self._held = list(dict.fromkeys(self.node_of[bus] for bus in source_buses))

        nodes_kv = list({self.node_of[bus]: kv for bus, kv in buses_kv.items()}.values())
        sections, ends = self._sections(nodes_kv)
        ids = count(len(nodes_kv))
        rows: dict[str, list[dict[str, float]]] = {
            "node": [{"id": node, "u_rated": 1000 * kv} for node, kv in enumerate(nodes_kv)],
            "generic_branch": [{"id": next(ids), **section} for section in sections],
            "shunt": [
                {"id": next(ids), "node": self.node_of[bus], "status": 1, "g1": y.real, "b1": y.imag}
                for bus, y in shunts_siemens
            ],
            "source": [
                {"id": next(ids), "node": node, "status": 1, "u_ref": 1, "sk": _STIFF_SOURCE_VA}
                for node in self._held
            ],
            "sym_gen": [{"id": next(ids), "node": node, "status": 1, "type": 0} for node in range(self.size)],
        }

        # All results lie in one array, so that a flow takes its copy in one call.
        self._nodes, first = len(nodes_kv), len(_NODE_COLUMNS) * len(nodes_kv)
        self._results = np.zeros(first + len(_BRANCH_COLUMNS) * len(sections))
        of_nodes = np.split(self._results[:first], len(_NODE_COLUMNS))
        of_branches = np.split(self._results[first:], len(_BRANCH_COLUMNS))
        self.current_at = {
            name: (first + near, first + len(sections) + far) for name, (near, far) in ends.items()
        }
        self.current_to_power = 2 * len(sections)
        self._w, self._var, self._held_pu = np.zeros(self.size), np.zeros(self.size), np.ones(len(self._held))
        self._solver = (ZBusSolver if is_bare else _power_grid_model())(
            rows,
            {
                "sym_gen": {"p_specified": self._w, "q_specified": self._var},
                "source": {"u_ref": self._held_pu},
            },
            {
                "node": dict(zip(_NODE_COLUMNS, of_nodes, strict=True)),
                "generic_branch": dict(zip(_BRANCH_COLUMNS, of_branches, strict=True)),
            },
        )

    def _sections(self, nodes_kv: list[float]) -> tuple[list[dict[str, float]], dict[str, tuple[int, int]]]:
        """Also the rows that hold each branch's two ends. It may add to `nodes_kv`."""
        rows: list[dict[str, float]] = []
        ends = {}
        for name, (buses, ohm, siemens, ratio_pu) in self.branches.items():
            near, far = (self.node_of[bus] for bus in buses)
            ohm = ohm or complex(_LEAST_OHM_PER_KV2 * nodes_kv[far] ** 2)
            first = len(rows)
            if near == far:  # switches bridge it, and the solver takes no branch from a node to itself
                nodes_kv.append(nodes_kv[far])
                root = cmath.sqrt(1 + ohm * siemens / 4)
                half = ohm / (2 * root), siemens * root / (1 + root)  # two of these in a row equal it
                rows.append(_row(near, len(nodes_kv) - 1, *half, ratio_pu))
                rows.append(_row(len(nodes_kv) - 1, far, *half, 1))
            else:
                rows.append(_row(near, far, ohm, siemens, ratio_pu))
            ends[name] = first, len(rows) - 1
        return rows, ends

    def solve(self, sources_pu: Mapping[str, float], injections_kva: Sequence[complex]) -> "Flow":
        """`sources_pu` is by bus, and `injections_kva` by node."""
        for bus, voltage_pu in sources_pu.items():
            self._held_pu[self._held.index(self.node_of[bus])] = voltage_pu
        injections_va = 1000 * np.array(injections_kva, complex)
        self._w[:], self._var[:] = injections_va.real, injections_va.imag
        # To the solver, NaN would mean "as before".
        if cmath.isfinite(sum(injections_kva) + sum(sources_pu.values())) and self._solver.run():
            results, nodes = self._results.tolist(), self._nodes
            # A stiff source's own figure is lost in rounding, so it is what its node does not pass on.
            grid_kva = 0j
            for node in self._held:
                passed_va = complex(results[nodes + node], results[2 * nodes + node])
                grid_kva += injections_kva[node] - passed_va / 1000
            if cmath.isfinite(grid_kva):
                return Flow(grid_kva, results, self)
        return Flow(complex(math.nan, math.nan), [math.nan] * len(self._results), self)


def _row(near: int, far: int, ohm: complex, siemens: complex, ratio_pu: float) -> dict[str, float]:
    ends = {"from_node": near, "to_node": far, "from_status": 1, "to_status": 1}
    return {**ends, "r1": ohm.real, "x1": ohm.imag, "g1": siemens.real, "b1": siemens.imag, "k": ratio_pu}


@dataclass
class Flow:
    """One solution. A dead bus is at 0 V. Everything is NaN if the voltage collapsed."""

    grid_kva: complex  # into all the sources together, after losses
    _results: list[float]
    _circuit: Circuit

    @property
    def voltages_pu(self) -> dict[str, float]:
        results = self._results
        return {bus: results[node] for bus, node in self._circuit.node_of.items()}

    @property
    def currents_a(self) -> dict[str, float]:
        """Of every branch, at its second end."""
        results = self._results
        return {branch: results[far] for branch, (_, far) in self._circuit.current_at.items()}

    def voltage_pu(self, bus: str) -> float:
        return self._results[self._circuit.node_of[bus]]

    def voltage_v(self, bus: str) -> float:
        """Line to line."""
        return 1000 * self._circuit.buses_kv[bus] * self.voltage_pu(bus)

    def current_a(self, branch: str, bus: str | None = None) -> float:
        """At its end at `bus`; by default, at its second end."""
        return self._results[self._current_at(branch, bus)]

    def power_into_kw(self, branch: str, bus: str) -> float:
        """From that one of its buses."""
        return self._results[self._current_at(branch, bus) + self._circuit.current_to_power] / 1000

    def _current_at(self, branch: str, bus: str | None) -> int:
        end = 1 if bus is None else self._circuit.branches[branch].buses.index(bus)
        return self._circuit.current_at[branch][end]
