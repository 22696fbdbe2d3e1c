"""Times `step()` on the reference site: in a loop beside a general QP solver, and inside a real daemon."""

import platform
import random
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from edge.control.compiled import compiled_find_nearest
from edge.control.image import Rule
from edge.control.site_tables import SiteTables
from edge.daemon.timings import Timings
from hil.processes import RigError
from hil.reference import STEP_COUNT, Reference
from hil.rig import open_rig
from hil.virtual import VirtualSite

_WARM_UP_CYCLES = 50
_AGREEMENT_OF_RATING = 1e-6
_BASE_LOAD_KW = (50, 150)


def _time(timings: Timings, call: Callable[..., Any], *arguments: Any) -> Any:
    started_ns = time.perf_counter_ns()
    result = call(*arguments)
    timings.add((time.perf_counter_ns() - started_ns) / 1000)
    return result


class _Comparison:
    """Gives a cycle's requests, boxes and limits to our correction and to daqp, and times the solving."""

    def __init__(self, tables: SiteTables, cycles: int) -> None:
        import daqp

        self.timings = {name: Timings(cycles) for name in ("correction_us", "daqp_cold_us", "daqp_warm_us")}
        self.difference = 0.0
        self._find_nearest, self._solve, self._model = compiled_find_nearest(), daqp.solve, daqp.Model()
        self._variables, self._nodes = tables.variables, tables.nodes
        self._weights = tables.variables["weight"].copy()
        self._costs = np.diag(1 / self._weights)
        columns = np.arange(len(self._weights))
        self._members = np.array(
            [(node.first <= columns) & (columns < node.end) for node in tables.nodes], float
        )

    def compare(self) -> None:
        variables, nodes = self._variables, self._nodes
        linear, ours = -variables["want"] / self._weights, variables["at"].copy()
        lower = np.concatenate([variables["path"][:, 2], nodes["low_kw"]])
        upper = np.concatenate([variables["path"][:, 3], nodes["high_kw"]])
        problem = self._costs, linear, self._members, upper, lower
        if not self.timings["daqp_warm_us"].count:
            self._model.setup(*problem)
        _time(self.timings["correction_us"], self._find_nearest, variables, nodes)
        theirs, _, flag, _ = _time(self.timings["daqp_cold_us"], self._solve, *problem)
        _time(self.timings["daqp_warm_us"], self._solve_warm, linear, upper, lower)
        difference = float(np.max(np.abs(theirs - ours) / self._weights))
        self.difference = max(self.difference, difference)
        if flag < 0 or not difference <= _AGREEMENT_OF_RATING:
            raise RigError(f"daqp's answer (flag {flag}) differs from ours by {difference:.1e} of rating.")

    def _solve_warm(self, linear: Any, upper: Any, lower: Any) -> Any:
        self._model.update(f=linear, bupper=upper, blower=lower)
        return self._model.solve()


def _time_case(reference: Reference, breaks_limits: bool, cycles: int) -> dict[str, Any]:
    """The plan takes a new step, and the base load a new value, in every cycle."""
    virtual, timings, draw = (
        VirtualSite(reference.site(), reference.plant()),
        Timings(cycles),
        random.Random(0),
    )
    checker = virtual.checker
    comparison = _Comparison(checker.tables, cycles) if breaks_limits and find_spec("daqp") else None
    start_ms, step_ms = virtual.now_ms, round(virtual.site.cycle_s * 1000)
    virtual.admit(reference.order(virtual.signers, breaks_limits, virtual.site.cycle_s, start_ms))
    for cycle in range(-_WARM_UP_CYCLES, cycles):
        virtual.plant.base_load_kw = draw.uniform(*_BASE_LOAD_KW)
        virtual.measure()
        checker.freeze(
            virtual.measurements, virtual.plant.now_s, start_ms + cycle % STEP_COUNT * step_ms, False
        )
        _time(timings if cycle >= 0 else Timings(1), checker.step, *checker.arguments)
        virtual.write()
        if cycle < 0:
            continue
        rules = {outcome.verdict.rule for outcome in virtual.outcomes.values() if outcome.verdict}
        if Rule.EXPORT_LIMIT not in rules if breaks_limits else rules:
            raise RigError(f"Cycle {cycle} is not the case that is being timed: its verdicts are {rules}.")
        if comparison:
            comparison.compare()
    result: dict[str, Any] = {"correct_us" if breaks_limits else "pass_us": timings.summary()}
    if comparison:
        result |= {name: timings.summary() for name, timings in comparison.timings.items()}
        result["daqp_difference"] = comparison.difference
    return result


def time_in_loop(cycles: int) -> dict[str, Any]:
    """Bounds that bind are what slows daqp, so it is also met on a site whose ramps never do."""
    reference = Reference()
    size = {"devices": len(reference.kinds), "groups": len(reference.site()["groups"]), "cycles": cycles}
    return {
        "machine": f"{platform.machine()}, Python {platform.python_version()}",
        "reference": size | _time_case(reference, False, cycles) | _time_case(reference, True, cycles),
        "without_ramps": _time_case(Reference(ramps_bind=False), True, cycles),
    }


def time_in_daemon(duration_s: float) -> dict[str, Any]:
    """The figures of `edge status`, with all 65 devices behind Modbus servers on this machine."""
    reference, draw = Reference(), random.Random(0)
    with (
        tempfile.TemporaryDirectory() as folder,
        open_rig(Path(folder), reference.site(), reference.plant()) as rig,
    ):
        rig.broker.start()
        rig.daemon.start()
        with rig.link() as link:
            receipt = link.send_order(reference.order(rig.signers, True, (duration_s + 30) / STEP_COUNT))
        if receipt.reason:
            raise RigError(f"The daemon refused the reference plan: {receipt.detail}")
        idle_cycles, ends_s = rig.daemon.status()["cycles"], time.monotonic() + duration_s
        while time.monotonic() < ends_s:
            rig.plant.base_load_kw = draw.uniform(*_BASE_LOAD_KW)
            time.sleep(0.1)
        status = rig.daemon.status()
    if not any("verdict" in device for device in status["devices"].values()):
        raise RigError("The daemon was not correcting.")
    return {key: status[key] for key in ("step_us", "poll_ms", "cycles", "late_cycles")} | {
        "idle_cycles": idle_cycles
    }
