"""Follows each held proposal, and turns its end into a report.

A plan leaves the store in the same transaction as its report enters it, so there is one report, crash or no.
"""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from edge.authority.plan import Plan, Schedule
from edge.control.image import Cause
from edge.control.outcome import Outcome
from edge.daemon.clock import Clock
from edge.daemon.recorder import MAX_QUOTED_CHARS, Recorder
from edge.daemon.reports.execution import Execution
from edge.daemon.reports.samples import Samples
from edge.protocol.messages import GRID
from edge.store import outbox, tables
from edge.store.database import Statement
from edge.store.switching import Progress
from edge.store.writer import Writer

_SAVE_EVERY_S = 60.0
_FIGURES_A_CYCLE = 5000  # a few milliseconds' work
_NO_HINDRANCE = (Cause.NONE, Cause.NO_PLAN, Cause.ASLEEP)
_FOR_REVIEW = ("deviation", "suspended")


class Ending(NamedTuple):
    schedule: Schedule
    proposal_digest: bytes
    permit_digest: bytes
    cause: str


class Sequences(Protocol):
    def has_command_out(self, proposal_digest: bytes) -> bool: ...
    def ending_of(self, proposal_digest: bytes) -> Progress | None: ...


class ExecutionBook:
    def __init__(
        self,
        samples: Samples,
        sequences: Sequences,
        observes: bool,
        writer: Writer,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        self.on_completed: Callable[[str | None], Sequence[Statement]] = lambda _envelope_id: ()
        self._samples, self._sequences, self._observes = samples, sequences, observes
        self._writer, self._recorder, self._clock = writer, recorder, clock
        self._saved: dict[bytes, dict[int, Any]] = {}
        self._open: dict[bytes, Execution] = {}
        self._ended: dict[bytes, tuple[Ending, Execution]] = {}
        self._being_admitted: bytes | None = None
        self._due_s = 0.0
        self._figures_left = _FIGURES_A_CYCLE

    def restore(self, database: sqlite3.Connection) -> None:
        self._saved = tables.load_executions(database)

    def end(self, ending: Ending) -> None:
        """For `report_endings`. The last samples stand for the moments since they were taken."""
        if unreported := self._ended.get(ending.proposal_digest):
            self._ended[ending.proposal_digest] = ending, unreported[1]
            return
        execution, now_ms = self._execution(ending.schedule, ending.proposal_digest), self._clock.now_ms()
        if now_ms is not None:
            execution.meter(
                now_ms - 1000 * self._samples.age_s(self._clock.monotonic_s()),
                now_ms,
                self._samples.powers_kw,
            )
        self._ended[ending.proposal_digest] = ending, self._open.pop(ending.proposal_digest)

    @contextmanager
    def one_report(self, proposal_digest: bytes, held: Callable[[], Sequence[Plan]]) -> Iterator[None]:
        """A plan may end while its renewal is on its way to disk. It then goes on, or ends a second time."""
        self._being_admitted = proposal_digest
        try:
            yield
        finally:
            self._being_admitted = None
            if proposal_digest in self._ended and any(plan.digest == proposal_digest for plan in held()):
                self._open[proposal_digest] = self._ended.pop(proposal_digest)[1]
            self.report_endings()

    def follow(
        self,
        plans: Sequence[Plan],
        outcomes: Mapping[str, Outcome],
        unadvised: Collection[bytes],
        now_ms: int | None,
    ) -> None:
        """After the samples have been taken."""
        executions = [self._execution(plan.schedule, plan.digest) for plan in plans]
        if now_ms is not None and executions:
            from_ms, powers_kw = now_ms - 1000 * self._samples.elapsed_s, self._samples.powers_kw
            for execution in executions:
                execution.meter(from_ms, now_ms, powers_kw)
            self._note_outcomes(plans, outcomes, unadvised, now_ms)
        self._figures_left = _FIGURES_A_CYCLE
        self.report_endings()
        if self._clock.monotonic_s() >= self._due_s and not self._writer.is_behind:
            self.save()

    def report_endings(self) -> None:
        """As many as one cycle has time for. A switch that is on its way may still complete its sequence."""
        for digest in list(self._ended):
            if (
                self._figures_left > 0
                and digest != self._being_admitted
                and not self._sequences.has_command_out(digest)
            ):
                self._figures_left -= self._ended[digest][1].figure_count
                self._report(*self._ended.pop(digest))

    def report_all(self) -> None:
        for digest in [each for each in self._ended if each != self._being_admitted]:
            self._report(*self._ended.pop(digest))

    def save(self) -> None:
        self._due_s = self._clock.monotonic_s() + _SAVE_EVERY_S
        for proposal_digest, execution in self._open.items():
            statements = tables.drop_execution(proposal_digest) if execution.is_laid_out_anew else []
            if statements := statements + tables.save_execution(proposal_digest, execution.take_unsaved()):
                self._writer.insist(statements, may_wait=True)

    def _execution(self, schedule: Schedule, proposal_digest: bytes) -> Execution:
        if proposal_digest not in self._open:
            saved = self._saved.pop(proposal_digest, {})
            self._open[proposal_digest] = Execution(
                schedule, self._samples.targets, self._clock.stamp_ms(), saved
            )
        return self._open[proposal_digest]

    def _note_outcomes(
        self,
        plans: Sequence[Plan],
        outcomes: Mapping[str, Outcome],
        unadvised: Collection[bytes],
        now_ms: int,
    ) -> None:
        corrections: dict[bytes, set[tuple[str, str]]] = defaultdict(set)
        hindrances: dict[bytes, set[str]] = defaultdict(set)
        for name, outcome in outcomes.items():
            if outcome.plan:
                corrected = corrections[outcome.plan.digest]
                if outcome.verdict:
                    corrected.add((name, outcome.verdict.rule.name.lower()))
            if outcome.fallback and outcome.fallback.plan:
                corrections[outcome.fallback.plan.digest].add((name, outcome.fallback.rule.name.lower()))
                hindrances[outcome.fallback.plan.digest].add("fallback")
            if outcome.cause not in _NO_HINDRANCE:
                for plan in plans:
                    if _asks_for(plan, name, now_ms):
                        hindrances[plan.digest].add(outcome.cause.name.lower())
        for digest in unadvised:
            hindrances[digest] = hindrances[digest] or {"no_advice"}
        for digest in (corrections.keys() | hindrances.keys()) & self._open.keys():
            causes = {"observing"} if self._observes else hindrances[digest]
            self._open[digest].note(self._samples.elapsed_s, corrections[digest], causes)

    def _report(self, ending: Ending, execution: Execution) -> None:
        proposal, digest = ending.schedule.proposal, ending.proposal_digest
        summary: dict[str, object] = {"proposal_digest": digest, "permit_digest": ending.permit_digest}
        summary["proposal_id"] = proposal.id[:MAX_QUOTED_CHARS]
        cause = execution.shortfall(ending.cause)
        if steps := proposal.payload.steps:
            progress = self._sequences.ending_of(digest)
            summary |= {"step_count": len(steps), "steps_done": progress.steps_done if progress else 0}
            if progress is None or progress.state != "done":
                cause = ending.cause
            if progress and progress.setback and progress.setback.cause not in ("revoked", "lapsed"):
                cause = ending.cause if ending.cause in _FOR_REVIEW else "halted"
                summary["halt_cause"] = progress.setback.cause
        summary |= {"outcome": "ROLLED_BACK" if cause else "COMPLETED", "cause": cause}
        summary["review"] = cause in _FOR_REVIEW
        statements = [
            *tables.drop_permit(ending.permit_digest),
            *tables.drop_execution(digest),
            *outbox.save_report(summary | execution.as_fields() | {"to_ms": self._clock.stamp_ms()}),
            *(() if cause else self.on_completed(proposal.envelope_ref)),
        ]
        self._recorder.record_with(statements, "report", **summary)


def _asks_for(plan: Plan, device: str, now_ms: int) -> bool:
    """Whether it has a value for the device now, its own or through `grid`, or leaves it to advice."""
    if device not in plan.permit.body.effect_limits:
        return False
    if (strategy := plan.proposal.payload.strategy_at(now_ms)) and device in strategy.targets:
        return True
    series = (key for key in plan.schedule.columns if key[0] in (device, GRID))
    return any(not math.isnan(plan.schedule.value_at(*key, now_ms)) for key in series)
