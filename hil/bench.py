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

from edge.control.image import Rule
from edge.daemon.timings import Timings
from hil.processes import RigError
from hil.reference import STEP_COUNT, Reference
from hil.rig import open_rig
from hil.virtual import VirtualSite

_WARM_UP_CYCLES = 50
_AGREEMENT_OF_RATING = 1e-6
_BASE_LOAD_KW = (50, 150)


def _microseconds(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started_ns = time.perf_counter_ns()
    result = call(*arguments)
    return (time.perf_counter_ns() - started_ns) / 1000, result


class _Daqp:
    """The same requests, boxes and limits, handed to daqp. Only its solving is timed."""

    def __init__(self, virtual: VirtualSite, cycles: int) -> None:
        import daqp

        self.cold_us, self.warm_us, self.difference = Timings(cycles), Timings(cycles), 0.0
        self._solve, self._model = daqp.solve, daqp.Model()
        self._tables = tables = virtual.checker.tables
        self._weights = tables.variables["weight"].copy()
        self._costs = np.diag(1 / self._weights)
        columns = np.arange(len(self._weights))
        self._members = np.array(
            [(node.first <= columns) & (columns < node.end) for node in tables.nodes], float
        )

    def compare(self) -> None:
        variables, nodes = self._tables.variables, self._tables.nodes
        linear = -variables["want"] / self._weights
        lower = np.concatenate([variables["path"][:, 2], nodes["low_kw"]])
        upper = np.concatenate([variables["path"][:, 3], nodes["high_kw"]])
        cold_us, (answer, _, flag, _) = _microseconds(
            self._solve, self._costs, linear, self._members, upper, lower
        )
        if not self.cold_us.count:
            self._model.setup(self._costs, linear, self._members, upper, lower)
        warm_us, _ = _microseconds(self._solve_warm, linear, upper, lower)
        self.cold_us.add(cold_us)
        self.warm_us.add(warm_us)
        difference = float(np.max(np.abs(answer - variables["nearest"]) / self._weights))
        self.difference = max(self.difference, difference)
        if flag < 0 or not difference <= _AGREEMENT_OF_RATING:
            raise RigError(
                f"daqp's answer (flag {flag}) differs from the checker's by {difference:.1e} of rating."
            )

    def _solve_warm(self, linear: Any, upper: Any, lower: Any) -> Any:
        self._model.update(f=linear, bupper=upper, blower=lower)
        return self._model.solve()


def _time_steps(breaks_limits: bool, cycles: int) -> tuple[Timings, _Daqp | None]:
    """The plan takes a new step, and the base load a new value, in every cycle."""
    reference, timings, draw = Reference(), Timings(cycles), random.Random(0)
    virtual = VirtualSite(reference.site(), reference.plant())
    checker = virtual.checker
    peer = _Daqp(virtual, cycles) if breaks_limits and find_spec("daqp") else None
    start_ms, step_ms = virtual.now_ms, round(virtual.site.cycle_s * 1000)
    virtual.admit(reference.order(virtual.signers, breaks_limits, virtual.site.cycle_s, start_ms))
    for cycle in range(-_WARM_UP_CYCLES, cycles):
        virtual.plant.base_load_kw = draw.uniform(*_BASE_LOAD_KW)
        virtual.measure()
        checker.freeze(
            virtual.measurements, virtual.plant.now_s, start_ms + cycle % STEP_COUNT * step_ms, False
        )
        step_us, _ = _microseconds(checker.step, *checker.arguments)
        virtual.write()
        if cycle < 0:
            continue
        timings.add(step_us)
        rules = {outcome.verdict.rule for outcome in virtual.outcomes.values() if outcome.verdict}
        if rules != ({Rule.EXPORT_LIMIT} if breaks_limits else set()):
            raise RigError(f"Cycle {cycle} is not the case that is being timed: its verdicts are {rules}.")
        if peer:
            peer.compare()
    return timings, peer


def time_in_loop(cycles: int) -> dict[str, Any]:
    passing, _ = _time_steps(False, cycles)
    correcting, peer = _time_steps(True, cycles)
    site, correct_us = Reference().site(), correcting.summary()
    result: dict[str, Any] = {
        "machine": f"{platform.machine()}, Python {platform.python_version()}",
        "reference": {
            "devices": len(site["devices"]) - 1,
            "groups": len(site["groups"]),
            "cycles": cycles,
            "pass_us": passing.summary(),
            "correct_us": correct_us,
        },
        "daqp": None,
    }
    if peer:
        result["daqp"] = {"difference": peer.difference}
        for name, timings in (("cold", peer.cold_us), ("warm", peer.warm_us)):
            summary: Any = timings.summary()
            result["daqp"] |= {
                f"{name}_us": summary,
                f"{name}_ratio": round(summary["p50"] / correct_us["p50"], 1),
            }
    return result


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
