"""daqp on the very problem that `step()` solved, on the site without a network: the answers must agree."""

from collections.abc import Callable
from functools import cache
from typing import Any

import daqp
import numpy as np

from edge.control import built
from edge.control.compiled import compile_entry
from edge.control.image import Node
from edge.control.nearest import Variable, find_nearest
from edge.control.records import new_table
from edge.control.site_tables import SiteTables
from hil.bench.stopwatch import Stopwatch
from hil.processes import RigError

_AGREEMENT_OF_RATING = 1e-6


@cache
def compiled_find_nearest() -> Callable[..., None]:
    """The correction alone, to be timed beside other solvers."""
    source_digest = built.source_digest()

    def entry(variables: Any, nodes: Any) -> None:
        _ = source_digest  # Numba's cache keys on it
        find_nearest(variables, nodes)

    result = compile_entry(entry, new_table(Variable, 1), new_table(Node, 1))
    compiled: Callable[..., None] = result.entry_point
    return compiled


class ExactPeer:
    def __init__(self, tables: SiteTables) -> None:
        self.difference = 0.0
        self._find_nearest = compiled_find_nearest()
        self._model: Any = None
        self._variables, self._nodes = tables.variables, tables.nodes
        self._weights = tables.variables["weight"].copy()
        self._costs = np.diag(1 / self._weights)
        columns = np.arange(len(self._weights))
        self._members = np.array(
            [(node.first <= columns) & (columns < node.end) for node in tables.nodes], float
        )

    def compare(self, stopwatch: Stopwatch) -> None:
        """daqp solves only the correction, so that part of `step()` is timed alone too."""
        variables, nodes = self._variables, self._nodes
        linear, ours = -variables["want"] / self._weights, variables["at"].copy()
        lower = np.concatenate([variables["path"][:, 2], nodes["low_kw"]])
        upper = np.concatenate([variables["path"][:, 3], nodes["high_kw"]])
        problem = self._costs, linear, self._members, upper, lower
        if self._model is None:
            self._model = daqp.Model()
            self._model.setup(*problem)
        stopwatch.time("correction_us", self._find_nearest, variables, nodes)
        theirs, _, flag, _ = stopwatch.time("daqp_us", daqp.solve, *problem)
        stopwatch.time("daqp_warm_us", self._solve_warm, linear, upper, lower)
        difference = float(np.max(np.abs(theirs - ours) / self._weights))
        self.difference = max(self.difference, difference)
        if flag < 0 or not difference <= _AGREEMENT_OF_RATING:
            raise RigError(f"daqp's answer (flag {flag}) differs from ours by {difference:.1e} of rating.")

    def _solve_warm(self, linear: Any, upper: Any, lower: Any) -> Any:
        self._model.update(f=linear, bupper=upper, blower=lower)
        return self._model.solve()
