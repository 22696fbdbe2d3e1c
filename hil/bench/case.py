"""One site in virtual time. In each cycle its plan takes a new step, and its loads a new value."""

import random
from importlib.util import find_spec
from typing import Any

from edge.control.image import Mode, Rule
from hil.bench.audit import Audit
from hil.bench.stopwatch import Stopwatch
from hil.processes import RigError
from hil.reference import STEP_COUNT, WithoutNetwork
from hil.virtual import VirtualSite


class Case:
    def __init__(
        self, reference: WithoutNetwork, breaks_limits: bool, cycles: int, with_daqp: bool = True
    ) -> None:
        self.cycles = cycles
        self._reference, self._breaks_limits = reference, breaks_limits
        self._name = "correct" if breaks_limits else "pass"
        self._virtual = virtual = VirtualSite(reference.site(), reference.plant())
        self._feeder = feeder = virtual.plant.feeder
        self._requests_kva = reference.requests_kva(breaks_limits)
        self._audit, self._stopwatch, self._draw = (
            feeder and Audit(virtual.site, feeder),
            Stopwatch(cycles),
            random.Random(0),
        )
        self._start_ms, self._step = virtual.now_ms, 0
        self._excesses_pu: list[float] = []
        virtual.admit(reference.order(virtual.signers, breaks_limits, virtual.site.cycle_s, self._start_ms))

        self._power_flow = self._linearised = self._exact = None
        if feeder and find_spec("power_grid_model"):
            from hil.bench.power_flow_peer import PowerFlowPeer

            self._power_flow = PowerFlowPeer(reference.site(), virtual.plant, feeder)
        if breaks_limits and with_daqp and find_spec("daqp"):
            from hil.bench.exact_peer import ExactPeer
            from hil.bench.linearised_peer import LinearisedPeer

            if feeder and self._audit:
                self._linearised = LinearisedPeer(virtual.site, feeder, self._audit)
            else:
                self._exact = ExactPeer(virtual.checker.tables)

    def run(self, cycles: int, counting: bool) -> None:
        self._stopwatch.counting = counting
        for _ in range(cycles):
            self._cycle()
            self._step = (self._step + 1) % STEP_COUNT

    def figures(self) -> dict[str, Any]:
        site = self._virtual.site
        figures: dict[str, Any] = {
            "devices": len(site.controlled),
            "groups": len(site.groups),
            "cycles": self.cycles,
        }
        if site.network:
            figures |= {
                "buses": len(site.network.buses) - len(site.switchgear),
                "switches": len(site.switchgear),
            }
            figures["voltage_excess_pu"] = {"min": min(self._excesses_pu), "max": max(self._excesses_pu)}
        if self._power_flow:
            figures |= self._power_flow.figures()
        if self._exact:
            figures["daqp_difference"] = self._exact.difference
        return figures | self._stopwatch.summaries()

    def _cycle(self) -> None:
        virtual, checker, stopwatch = self._virtual, self._virtual.checker, self._stopwatch
        request_kva = self._requests_kva[self._step]
        last_kva = self._written_kva()
        self._reference.stir(virtual.plant, self._draw)
        virtual.measure()
        now_ms = self._start_ms + round(self._step * virtual.site.cycle_s * 1000)
        checker.freeze(virtual.measurements, virtual.plant.now_s, now_ms, False)
        stopwatch.time(f"{self._name}_us", checker.step)
        virtual.write()

        if stopwatch.counting:
            self._check(request_kva)
        if self._exact and stopwatch.counting:
            self._exact.compare(stopwatch)
        # Each peer follows the same work as step() does, and so finds the caches as step() found them.
        if self._feeder and self._audit:
            virtual.measure(elapsed_s=0)
            if self._power_flow:
                self._power_flow.compare(stopwatch)
            if stopwatch.counting:
                self._excesses_pu.append(self._audit.excess_pu(self._feeder.flow))
                self._audit.check_written(self._written_kva())
        if self._linearised and last_kva:
            virtual.measure(elapsed_s=0)
            self._linearised.compare(stopwatch, self._step, request_kva, last_kva)

    def _written_kva(self) -> dict[str, complex]:
        return {
            name: complex(outcome.p_kw, outcome.q_kvar) for name, outcome in self._virtual.outcomes.items()
        }

    def _check(self, request_kva: dict[str, complex]) -> None:
        outcomes = self._virtual.outcomes.values()
        rules = sorted({outcome.verdict.rule.name for outcome in outcomes if outcome.verdict})
        modes = sorted({outcome.mode.name for outcome in outcomes})
        corrected = bool(rules)
        if self._audit:
            self._audit.check_request(request_kva, self._breaks_limits)
        elif self._breaks_limits:
            corrected = Rule.EXPORT_LIMIT.name in rules
        if corrected != self._breaks_limits or modes != [Mode.PLAN.name]:
            found = f"its modes are {', '.join(modes)}, and its verdicts {', '.join(rules) or 'none'}"
            raise RigError(f'A cycle is not the "{self._name}" case that is being timed: {found}.')
