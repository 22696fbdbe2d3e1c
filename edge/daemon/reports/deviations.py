"""Ends a plan that the site keeps missing, and an envelope whose plans keep being missed.

A device that does not do as it is told always counts. Where an envelope or the site file names a figure, so
does what the checker has had to take off the plan, and a `grid` series that is out of reach.
"""

import math
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from edge.authority.plan import Plan
from edge.authority.revocations import Ban
from edge.control.image import Rule
from edge.control.outcome import Finding, Outcome
from edge.daemon.control_loop import PACING_RULES
from edge.daemon.holdings import Holdings
from edge.daemon.recorder import MAX_QUOTED_CHARS, plan_fields
from edge.protocol.messages import GRID
from edge.site.site import Site
from edge.store import tables
from edge.store.database import Statement

_SHARE_OF_RATING = 0.2
_NOT_THE_PLANS_DOING = {Rule.FREQUENCY, Rule.SWITCHING, Rule.STAGE_DWELL, *PACING_RULES}


class _Miss(NamedTuple):
    plan: Plan
    target: str
    allowed_kw: float
    by_kw: float


class Deviations:
    def __init__(
        self, site: Site, holdings: Holdings, send: Callable[[str, Mapping[str, object]], object]
    ) -> None:
        self._site, self._holdings, self._send = site, holdings, send
        self._since_s: dict[tuple[bytes, str], float] = {}
        self._in_a_row: dict[str, int] = {}

    def restore(self, database: sqlite3.Connection) -> None:
        self._in_a_row = tables.load_deviations(database)

    def follow(
        self, outcomes: Mapping[str, Outcome], powers_kw: Mapping[str, float], now_ms: int, now_s: float
    ) -> None:
        before, self._since_s = self._since_s, {}
        for miss in self._misses(outcomes, powers_kw, now_ms):
            if miss.by_kw > miss.allowed_kw:
                key = miss.plan.digest, miss.target
                self._since_s[key] = before.get(key, now_s)
                if now_s >= self._since_s[key] + self._site.deviation.after_s:
                    self._fall_back(miss)

    def note_completed(self, envelope_id: str | None) -> Sequence[Statement]:
        if envelope_id is None or not self._in_a_row.pop(envelope_id, 0):
            return ()
        return tables.save_deviations(envelope_id, 0)

    def _misses(
        self, outcomes: Mapping[str, Outcome], powers_kw: Mapping[str, float], now_ms: int
    ) -> Iterator[_Miss]:
        governing: dict[bytes, tuple[Plan, float]] = {}
        excused: set[bytes] = set()
        for name, outcome in outcomes.items():
            if (plan := outcome.plan) is None:
                continue
            if plan.digest not in governing:
                governing[plan.digest] = plan, self._figure_kw(plan)
            device, allowed_kw, expected_kw = (
                self._site.devices[name],
                governing[plan.digest][1],
                outcome.p_kw,
            )
            if outcome.verdict and _is_excused(outcome.verdict):
                excused.add(plan.digest)
            elif outcome.verdict and math.isfinite(allowed_kw):
                planned_kw = plan.schedule.value_at(name, "p_kw", now_ms)
                expected_kw = expected_kw if math.isnan(planned_kw) else planned_kw
            over_kw = powers_kw[name] - expected_kw
            by_kw = abs(over_kw) if device.kind == "battery" else over_kw if device.kind == "pv" else -over_kw
            yield _Miss(
                plan,
                name,
                allowed_kw if math.isfinite(allowed_kw) else _SHARE_OF_RATING * device.rating_kw,
                by_kw,
            )
        for digest, (plan, allowed_kw) in governing.items():
            if math.isfinite(allowed_kw) and digest not in excused and GRID in plan.permit.body.effect_limits:
                yield _Miss(plan, GRID, allowed_kw, _beyond_band_kw(plan, powers_kw[GRID], now_ms))

    def _figure_kw(self, plan: Plan) -> float:
        rule = plan.envelope and plan.envelope.escalation
        return min(rule.deviation_kw if rule else math.inf, self._site.deviation.max_kw or math.inf)

    def _fall_back(self, miss: _Miss) -> None:
        plan, after_s = miss.plan, self._site.deviation.after_s
        if not self._holdings.holds(plan):
            return  # another of its devices was first
        by_kw = round(min(miss.by_kw, 1e15), 4)
        fields = plan_fields(plan) | {
            "device": miss.target,
            "rule": "deviation",
            "element": miss.target,
            "limit": round(miss.allowed_kw, 4),
            "value": by_kw,
            "action": "fallback",
            "detail": f"{miss.target}: over {miss.allowed_kw:.6g} kW off the plan for {after_s:g} s",
        }
        self._send("escalation", fields)
        ban, envelope = Ban("suspended_proposal", plan.digest), plan.envelope
        if envelope is None or envelope.escalation is None:
            self._holdings.suspend(ban, "deviation", fields)
            return
        count = self._in_a_row[envelope.id] = self._in_a_row.get(envelope.id, 0) + 1
        self._holdings.suspend(
            ban, "deviation", fields | {"in_a_row": count}, tables.save_deviations(envelope.id, count)
        )
        if count >= envelope.escalation.count:
            named = {"envelope_id": envelope.id[:MAX_QUOTED_CHARS], "in_a_row": count}
            self._holdings.suspend(Ban("suspended_envelope", envelope.id), "suspension", named)


def _is_excused(verdict: Finding) -> bool:
    return verdict.is_restriction or verdict.rule in _NOT_THE_PLANS_DOING


def _beyond_band_kw(plan: Plan, grid_kw: float, now_ms: int) -> float:
    """NaN compares false, so a side with no value gives nothing."""
    low_kw, high_kw, target_kw = (
        plan.schedule.value_at(GRID, each, now_ms) for each in ("min_kw", "max_kw", "p_kw")
    )
    if not math.isnan(target_kw):
        return abs(grid_kw - min(max(target_kw, low_kw), high_kw))
    return max(0.0, low_kw - grid_kw, grid_kw - high_kw)
