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

    @property
    def holder(self) -> bytes | str:
        return self.plan.envelope.id if self.plan.envelope else self.plan.digest


class Deviations:
    def __init__(
        self, site: Site, holdings: Holdings, send: Callable[[str, Mapping[str, object]], object]
    ) -> None:
        self._site, self._holdings, self._send = site, holdings, send
        self._since_s: dict[tuple[bytes | str, str], float] = {}
        self._in_a_row: dict[str, int] = {}
        self._kept_to_s: dict[str, float] = {}  # by envelope, since its last deviation
        self._setpoints_kw: dict[str, float] = {}
        self._followed_s = math.inf

    def restore(self, database: sqlite3.Connection) -> None:
        self._in_a_row = tables.load_deviations(database)

    def follow(
        self, outcomes: Mapping[str, Outcome], powers_kw: Mapping[str, float], now_ms: int, now_s: float
    ) -> None:
        """Under an envelope the time runs on from plan to plan, or short plans could never deviate."""
        before, self._since_s = self._since_s, {}
        elapsed_s, self._followed_s = min(max(now_s - self._followed_s, 0), self._site.cycle_s), now_s
        misses = list(self._misses(outcomes, powers_kw, now_ms))
        beyond = [miss for miss in misses if miss.by_kw > miss.allowed_kw]
        for holder in {miss.holder for miss in misses} - {miss.holder for miss in beyond}:
            if isinstance(holder, str) and holder in self._in_a_row:
                self._kept_to_s[holder] = self._kept_to_s.get(holder, 0.0) + elapsed_s
        for miss in beyond:
            self._since_s[miss.holder, miss.target] = before.get((miss.holder, miss.target), now_s)
        for miss in beyond:
            if now_s >= self._since_s.get((miss.holder, miss.target), now_s) + self._site.deviation.after_s:
                self._fall_back(miss)
        self._setpoints_kw = {name: outcome.p_kw for name, outcome in outcomes.items()}

    def note_completed(self, envelope_id: str | None) -> Sequence[Statement]:
        """A plan that asks nothing, or lasts a moment, must not start the count again."""
        if envelope_id is None or self._kept_to_s.get(envelope_id, 0.0) < self._site.deviation.after_s:
            return ()
        del self._kept_to_s[envelope_id], self._in_a_row[envelope_id]
        return tables.save_deviations(envelope_id, 0)

    def _misses(
        self, outcomes: Mapping[str, Outcome], powers_kw: Mapping[str, float], now_ms: int
    ) -> Iterator[_Miss]:
        for plan in {each.plan.digest: each.plan for each in outcomes.values() if each.plan}.values():
            figure_kw = self._figure_kw(plan)
            own = {name: each for name, each in outcomes.items() if each.plan is plan}
            for name, outcome in own.items():
                yield self._miss_of(plan, name, outcome, powers_kw[name], figure_kw, now_ms)
            is_judged = math.isfinite(figure_kw) and GRID in plan.permit.body.effect_limits
            if is_judged and not any(
                _is_excused(own[name].verdict) or self._ramps(name, own[name]) for name in own
            ):
                yield _Miss(plan, GRID, figure_kw, _beyond_band_kw(plan, powers_kw[GRID], now_ms))

    def _miss_of(
        self, plan: Plan, name: str, outcome: Outcome, power_kw: float, figure_kw: float, now_ms: int
    ) -> _Miss:
        device, expected_kw = self._site.devices[name], outcome.p_kw
        if math.isinf(figure_kw):
            figure_kw = _SHARE_OF_RATING * device.rating_kw
        elif outcome.verdict and not _is_excused(outcome.verdict):
            planned_kw = plan.schedule.value_at(name, "p_kw", now_ms)
            expected_kw = expected_kw if math.isnan(planned_kw) else planned_kw
        over_kw = power_kw - expected_kw
        return _Miss(
            plan, name, figure_kw, {"battery": abs(over_kw), "pv": over_kw}.get(device.kind, -over_kw)
        )

    def _ramps(self, name: str, outcome: Outcome) -> bool:
        stride_kw = self._site.devices[name].ramp_kw_per_s * self._site.cycle_s
        return abs(outcome.p_kw - self._setpoints_kw.get(name, outcome.p_kw)) >= stride_kw / 2

    def _figure_kw(self, plan: Plan) -> float:
        rule = plan.envelope and plan.envelope.escalation
        return min(rule.deviation_kw if rule else math.inf, self._site.deviation.max_kw or math.inf)

    def _fall_back(self, miss: _Miss) -> None:
        plan, after_s = miss.plan, self._site.deviation.after_s
        if not self._holdings.holds(plan):
            return  # its envelope has just been suspended
        self._since_s = {key: at_s for key, at_s in self._since_s.items() if key[0] != miss.holder}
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
        self._kept_to_s.pop(envelope.id, None)
        count = self._in_a_row[envelope.id] = self._in_a_row.get(envelope.id, 0) + 1
        self._holdings.suspend(
            ban, "deviation", fields | {"in_a_row": count}, tables.save_deviations(envelope.id, count)
        )
        if count >= envelope.escalation.count:
            named = {"envelope_id": envelope.id[:MAX_QUOTED_CHARS], "in_a_row": count}
            self._holdings.suspend(Ban.on_envelope("suspended_envelope", envelope.id), "suspension", named)


def _is_excused(verdict: Finding | None) -> bool:
    return verdict is not None and (verdict.is_restriction or verdict.rule in _NOT_THE_PLANS_DOING)


def _beyond_band_kw(plan: Plan, grid_kw: float, now_ms: int) -> float:
    """NaN compares false, so a side with no value gives nothing."""
    low_kw, high_kw, target_kw = (
        plan.schedule.value_at(GRID, each, now_ms) for each in ("min_kw", "max_kw", "p_kw")
    )
    if not math.isnan(target_kw):
        return abs(grid_kw - min(max(target_kw, low_kw), high_kw))
    return max(0.0, low_kw - grid_kw, grid_kw - high_kw)
