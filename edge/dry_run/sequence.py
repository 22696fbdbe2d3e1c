"""A plan's switch steps, put to the checker in turn as the daemon would."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from edge.authority.plan import Plan
from edge.control.switching.image import Interlock
from edge.control.switching.tables import Standing
from edge.control.switching.transfer import steps_that_end_loop
from edge.dry_run.ideal_site import IdealSite
from edge.protocol.messages import Step

_DAY_MS = 86_400_000
_TIMERS = (Interlock.MIN_INTERVAL, Interlock.MIN_ON_TIME, Interlock.MIN_OFF_TIME)


class StepResult(NamedTuple):
    id: str
    target: str
    to: str
    result: str  # "done", "refused" or "not_reached"
    at_ms: int | None = None
    rule: str | None = None
    element: str | None = None
    detail: str | None = None


class _Objection(NamedTuple):
    rule: str
    element: str
    detail: str
    wait_s: float = math.inf  # until it lapses by itself


class _Reply(NamedTuple):
    read_at_s: float
    values: dict[str, float]


class SwitchSequence:
    def __init__(self, ideal: IdealSite, plan: Plan) -> None:
        self._ideal, self._plan = ideal, plan
        self._results: list[StepResult] = []
        self._changed_s: dict[str, float] = {}
        self._operations: Counter[tuple[str, int]] = Counter()  # by switch and UTC day
        self._from_ms = plan.grant.body.validity.from_ms
        self.due_ms = max(plan.steps[0].at_ms, self._from_ms) if plan.steps else math.inf
        self.assumed_met: set[str] = set()

    @property
    def results(self) -> list[StepResult]:
        rest = self._plan.steps[len(self._results) :]
        return self._results + [StepResult(step.id, step.target, step.to, "not_reached") for step in rest]

    def run_due(self, now_ms: int) -> None:
        """A step waits out a switch's timers while its window lasts. Anything else halts the sequence."""
        steps = self._plan.steps
        while self.due_ms <= now_ms:
            index = len(self._results)
            step = steps[index]
            if objection := self._judge(index, now_ms):
                self.due_ms = now_ms + math.ceil(min(1000 * objection.wait_s, step.until_ms))
                if self.due_ms >= step.until_ms:
                    refused = StepResult(step.id, step.target, step.to, "refused", now_ms, *objection[:3])
                    self._results.append(refused)
                    self.due_ms = math.inf
                return
            self._results.append(StepResult(step.id, step.target, step.to, "done", now_ms))
            self._operations[step.target, now_ms // _DAY_MS] += 1
            self._changed_s[step.target] = self._ideal.now_s
            self._ideal.move(step.target, step.to == "closed")
            self._ideal.settle(now_ms)
            self.due_ms = steps[index + 1].at_ms if index + 1 < len(steps) else math.inf

    def _judge(self, index: int, now_ms: int) -> _Objection | None:
        steps, network = self._plan.steps, self._ideal.site.network
        assert network is not None
        if now_ms >= steps[index].until_ms or not self._plan.is_live(now_ms):
            detail = "its window has closed, or the grant is not valid then"
            return _Objection("window_missed", steps[index].target, detail)
        enders = steps_that_end_loop(network, self._ideal.closed, steps[index:], now_ms)
        for later, ender in enumerate(enders, index + 1):
            if objection := self._ask(later, now_ms, assumed=steps[index:later]):
                detail = f"the loop could not be ended by the step {ender.id!r}: {objection.detail}"
                return objection._replace(detail=detail)
        return self._ask(index, now_ms, may_loop=bool(enders))

    def _ask(
        self, index: int, now_ms: int, may_loop: bool = False, assumed: Sequence[Step] = ()
    ) -> _Objection | None:
        """`assumed` are steps that have yet to run."""
        ideal, step, tables = self._ideal, self._plan.steps[index], self._ideal.checker.switching
        operations = self._operations[step.target, now_ms // _DAY_MS]
        standing = Standing(False, self._changed_s.get(step.target, -math.inf), operations)
        tables.ask_for_step(self._plan, index, standing, self._replies(step), ideal.now_s, may_loop, assumed)
        ideal.cycle(now_ms)
        tables.ask_nothing()
        if block := tables.block():
            wait_s = block.limit - block.value if block.rule in _TIMERS else math.inf
            return _Objection(block.rule.name.lower(), block.element, block.detail, wait_s)
        if (flow := tables.flow_verdict()) is None:
            return None
        finding = ideal.checker.finding(flow)
        return _Objection(finding.rule.name.lower(), finding.element, tables.explain_flow(finding))

    def _replies(self, step: Step) -> dict[str, _Reply]:
        """A condition on a point that is not simulated, such as a gas pressure, is taken to be met."""
        ideal = self._ideal
        replies = {name: _Reply(ideal.now_s, ideal.points(name)) for name in ideal.site.devices}
        for need in ideal.site.devices[step.target].needs:
            values = replies[need.device].values
            if need.point and need.to in (None, step.to) and math.isnan(values.get(need.point, math.nan)):
                values[need.point] = next(bound for bound in (need.min, need.max) if bound is not None)
                self.assumed_met.add(f"{need.point} of {need.device}")
        return replies
