"""Turns ten cycles a second into a journal that a person can read and a flash disk can bear."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from edge.authority.plan import Plan
from edge.control.image import Cause
from edge.control.outcome import Finding, Outcome
from edge.daemon.clock import Clock
from edge.daemon.control_loop import ControlLoop
from edge.store.journal import Entry, to_json
from edge.store.tables import Statement
from edge.store.writer import Writer
from edge.uplink.allowance import Allowance

_BURST = 20
_PER_S = 1 / 60
_SUMMARY_S = 60.0
_ROUTINE = {"write", "writes", "verdict"}

log = logging.getLogger(__name__)


@dataclass
class _Writes:
    """Writes to one device, on the same grounds, that were not recorded one by one."""

    since_ms: int
    last: Outcome
    min_kw: float
    max_kw: float
    count: int = 0


def plan_fields(plan: Plan | None) -> dict[str, object]:
    return {} if plan is None else {"proposal_digest": plan.digest, "permit_digest": plan.permit.digest}


def mode_fields(outcome: Outcome) -> dict[str, object]:
    cause = {} if outcome.cause is Cause.NONE else {"cause": outcome.cause.name.lower()}
    return {"mode": outcome.mode.name, **cause, **plan_fields(outcome.plan)}


def _grounds(outcome: Outcome) -> tuple[object, ...]:
    return outcome.mode, outcome.cause, outcome.plan and outcome.plan.digest


class Recorder:
    """Every mode change is recorded. Anything else that keeps changing is thinned, and counted."""

    def __init__(self, writer: Writer, clock: Clock) -> None:
        self._writer, self._clock = writer, clock
        self._allowances: dict[object, Allowance] = defaultdict(lambda: Allowance(_BURST, _PER_S))
        self._modes: dict[str, object] = {}
        self._standing: set[object] = set()
        self._skipped: dict[object, int] = defaultdict(int)
        self._written_on: dict[str, object] = {}
        self._summaries: dict[str, _Writes] = {}
        self._summarised_s = time.monotonic()

    def entry(self, kind: str, **fields: object) -> Entry:
        return Entry(self._clock.stamp_ms(), kind, fields)

    def record(self, kind: str, **fields: object) -> None:
        log.log(logging.DEBUG if kind in _ROUTINE else logging.INFO, "%s %s", kind, to_json(fields))
        self._writer.record(self.entry(kind, **fields))

    def record_with(self, statements: Sequence[Statement], kind: str, **fields: object) -> Future[bool]:
        """A change and its record, which reach the disk together and are never dropped."""
        log.info("%s %s", kind, to_json(fields))
        return self._writer.insist(statements, self.entry(kind, **fields))

    def record_thinned(self, source: object, kind: str, **fields: object) -> None:
        """Within the source's allowance; the next record that is kept says how many were not."""
        if not self._allowances[source].take(time.monotonic()):
            self._skipped[source] += 1
            return
        skipped = self._skipped.pop(source, 0)
        self.record(kind, **fields, **({"skipped_before": skipped} if skipped else {}))

    def note_cycle(self, loop: ControlLoop) -> None:
        standing: set[object] = set()

        def is_news(*condition: object) -> bool:
            standing.add(condition)
            return condition not in self._standing

        def note_finding(kind: str, source: str, finding: Finding | None, **fields: object) -> None:
            if finding and is_news(kind, source, finding.identity):
                fields |= finding.as_fields() | plan_fields(finding.plan)
                self.record_thinned((kind, source, finding.action), kind, **fields)

        for name, outcome in loop.outcomes.items():
            if self._modes.get(name) != (grounds := _grounds(outcome)):
                self._modes[name] = grounds
                self.record("mode", device=name, **mode_fields(outcome))
            note_finding("verdict", name, outcome.fallback, device=name)
            note_finding("verdict", name, outcome.verdict, device=name)
        for finding in loop.unmet_limits:
            note_finding("limit_unmet", finding.element, finding)
        for name, driver in loop.field.drivers.items():
            astray = name in loop.outcomes and not (loop.outcomes[name].following or loop.field.observes)
            for fault in (
                driver.read_error,
                driver.write_error,
                astray and "it is not following its setpoint",
            ):
                if fault and is_news("fault", name, fault):
                    self.record_thinned(("fault", name), "fault", device=name, detail=fault)
        self._standing = standing
        if time.monotonic() >= self._summarised_s + _SUMMARY_S:
            self.flush()

    def note_write(self, name: str, outcome: Outcome) -> None:
        """The first write on new grounds always has a record of its own."""
        is_first = self._written_on.get(name) != _grounds(outcome)
        self._written_on[name] = _grounds(outcome)
        if is_first or self._allowances["write", name].take(time.monotonic()):
            self._summarise(name)
            self.record("write", device=name, **_setpoint_fields(outcome))
            return
        writes = self._summaries.setdefault(
            name, _Writes(self._clock.stamp_ms(), outcome, outcome.p_kw, outcome.p_kw)
        )
        writes.min_kw, writes.max_kw = min(writes.min_kw, outcome.p_kw), max(writes.max_kw, outcome.p_kw)
        writes.last, writes.count = outcome, writes.count + 1

    def flush(self) -> None:
        self._summarised_s = time.monotonic()
        for name in list(self._summaries):
            self._summarise(name)

    def _summarise(self, name: str) -> None:
        if writes := self._summaries.pop(name, None):
            span = {"min_kw": round(writes.min_kw, 4), "max_kw": round(writes.max_kw, 4)}
            last = _setpoint_fields(writes.last)
            self.record("writes", device=name, count=writes.count, since_ms=writes.since_ms, **span, **last)


def _setpoint_fields(outcome: Outcome) -> dict[str, object]:
    rule = {"rule": outcome.verdict.rule.name.lower()} if outcome.verdict else {}
    return {
        "p_kw": round(outcome.p_kw, 4),
        "q_kvar": round(outcome.q_kvar, 4),
        **mode_fields(outcome),
        **rule,
    }
