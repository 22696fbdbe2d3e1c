"""Turns ten cycles a second into a journal that a person can read and a flash disk can bear."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from edge.authority.plan import Plan
from edge.control.image import Cause, Policy
from edge.control.outcome import Finding, Outcome
from edge.daemon.clock import Clock
from edge.daemon.control_loop import ControlLoop
from edge.store.database import Statement
from edge.store.journal import Entry, to_json
from edge.store.writer import Writer
from edge.uplink.allowance import Allowance

DAY_MS = 86_400_000
MAX_QUOTED_CHARS = 200  # a signed id or reason can run to megabytes, which would choke the status
_BURST = 20
_PER_S = 1 / 60
_SELDOM_PER_S = 1 / 600
_ROUTINE = {"write", "writes", "verdict", "advice"}

_log = logging.getLogger(__name__)


@dataclass
class _Writes:
    """Writes to one device, on the same grounds, that were not recorded one by one."""

    since_ms: int
    last: Outcome
    min_kw: float
    max_kw: float
    count: int = 0
    rules: Counter[str] = field(default_factory=Counter)


def plan_fields(plan: Plan | None) -> dict[str, object]:
    if plan is None:
        return {}
    return {
        "proposal_digest": plan.digest,
        "permit_digest": plan.permit.digest,
        "grant_digest": plan.grant.digest,
    }


def mode_fields(outcome: Outcome) -> dict[str, object]:
    cause = {} if outcome.cause is Cause.NONE else {"cause": outcome.cause.name.lower()}
    return {"mode": outcome.mode.name, **cause, **plan_fields(outcome.plan)}


def _grounds(outcome: Outcome) -> tuple[object, ...]:
    return outcome.mode, outcome.cause, outcome.plan and outcome.plan.digest


class Recorder:
    """Every mode change is recorded. Anything else that keeps changing is thinned, and counted."""

    def __init__(self, writer: Writer, clock: Clock) -> None:
        self.on_finding: Callable[[str | None, Finding, float], None] = lambda _device, _finding, _now_s: None
        self._writer, self._clock = writer, clock
        self._allowances: dict[object, Allowance] = defaultdict(lambda: Allowance(_BURST, _PER_S))
        self._modes: dict[str, object] = {}
        self._standing: set[object] = set()
        self._skipped: dict[object, int] = defaultdict(int)
        self._written_on: dict[str, tuple[object, object]] = {}
        self._summaries: dict[str, _Writes] = {}
        self._single_writes: dict[str, Allowance] = defaultdict(lambda: Allowance(_BURST, _SELDOM_PER_S))
        self._commits = Allowance(_BURST, _SELDOM_PER_S)

    def entry(self, kind: str, **fields: object) -> Entry:
        return Entry(self._clock.stamp_ms(), kind, fields)

    def log(self, kind: str, fields: Mapping[str, object]) -> None:
        if _log.isEnabledFor(level := logging.DEBUG if kind in _ROUTINE else logging.INFO):
            shown = {key: fields[key] for key in fields if key != "update"}
            _log.log(level, "%s %s", kind, to_json(shown), extra={"event": kind, "fields": shown})

    def record(self, kind: str, **fields: object) -> None:
        self.log(kind, fields)
        self._writer.record(self.entry(kind, **fields))

    def record_routine(self, kind: str, **fields: object) -> None:
        """It waits for the next commit."""
        self.log(kind, fields)
        self._writer.record(self.entry(kind, **fields), may_wait=True)

    def record_with(self, statements: Sequence[Statement], kind: str, **fields: object) -> Future[bool]:
        """A change and its record, which reach the disk together and are never dropped."""
        self.log(kind, fields)
        return self._writer.insist(statements, self.entry(kind, **fields))

    def record_thinned(self, source: object, kind: str, /, **fields: object) -> None:
        """Within the source's allowance; the next record that is kept says how many were not."""
        if not self._allowances[source].take(self._clock.monotonic_s()):
            self._skipped[source] += 1
            return
        skipped = self._skipped.pop(source, 0)
        self._record_in_turn(kind, fields | ({"skipped_before": skipped} if skipped else {}))

    def note_cycle(self, loop: ControlLoop) -> None:
        standing: set[object] = set()

        def is_news(*condition: object) -> bool:
            standing.add(condition)
            return condition not in self._standing

        def note_finding(kind: str, source: str, finding: Finding | None, **about: str) -> None:
            if finding and is_news(kind, source, finding.identity):
                self.on_finding(about.get("device"), finding, self._clock.monotonic_s())
                fields = {**about, **finding.as_fields(), **plan_fields(finding.plan)}
                key = kind, source, finding.action
                if kind == "verdict" and finding.action is Policy.CORRECT and key not in self._allowances:
                    self._allowances[key] = Allowance(_BURST, _SELDOM_PER_S)  # `writes` counts these too
                self.record_thinned(key, kind, **fields)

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

    def note_write(self, name: str, outcome: Outcome) -> None:
        """The first write in a new mode, or under a new permit, always has a record of its own."""
        before, grounds = (
            self._written_on.get(name),
            (_grounds(outcome), outcome.plan and outcome.plan.permit.digest),
        )
        self._written_on[name] = grounds
        if grounds != before or self._single_writes[name].take(self._clock.monotonic_s()):
            self._summarise(name)
            fields = {"device": name, **_setpoint_fields(outcome)}
            if before and before[0] == grounds[0]:
                self._record_in_turn("write", fields)
            else:
                self.record("write", **fields)
            return
        writes = self._summaries.setdefault(
            name, _Writes(self._clock.stamp_ms(), outcome, outcome.p_kw, outcome.p_kw)
        )
        writes.min_kw, writes.max_kw = min(writes.min_kw, outcome.p_kw), max(writes.max_kw, outcome.p_kw)
        writes.last, writes.count = outcome, writes.count + 1
        if outcome.verdict:
            writes.rules[outcome.verdict.rule.name.lower()] += 1

    def flush(self) -> None:
        """Sums up the writes since the last time."""
        for name in list(self._summaries):
            self._summarise(name)

    def _summarise(self, name: str) -> None:
        if writes := self._summaries.pop(name, None):
            span = {
                "since_ms": writes.since_ms,
                "min_kw": round(writes.min_kw, 4),
                "max_kw": round(writes.max_kw, 4),
            }
            fields = {"device": name, "count": writes.count, **span, "rules": writes.rules}
            self._writer.record(
                self.entry("writes", **fields, **_setpoint_fields(writes.last)), may_wait=True
            )

    def _record_in_turn(self, kind: str, fields: Mapping[str, object]) -> None:
        """On a quiet site it is on disk at once. On a restless one it waits for the next commit."""
        self.log(kind, fields)
        self._writer.record(
            self.entry(kind, **fields), may_wait=not self._commits.take(self._clock.monotonic_s())
        )


def _setpoint_fields(outcome: Outcome) -> dict[str, object]:
    verdict: dict[str, object] = {"verdict": "passed"}
    if outcome.verdict:
        finding = outcome.verdict.as_fields()
        verdict = {
            "verdict": finding["action"],
            **{key: finding[key] for key in ("rule", "element", "limit", "value")},
        }
    return {
        "p_kw": round(outcome.p_kw, 4),
        "q_kvar": round(outcome.q_kvar, 4),
        **mode_fields(outcome),
        **verdict,
    }
