"""When to ask for advice, and taking it to the checker. It does no I/O, and never waits for an answer."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from edge.advisors.interface import Action, Battery
from edge.advisors.questions import Answer, Question
from edge.authority.plan import Plan
from edge.control.checker import Checker
from edge.control.outcome import Outcome
from edge.control.plan_tables import Request
from edge.protocol.messages import GRID, Limit, Strategy
from edge.site.advisors import Advisors
from edge.site.site import Site

_LEAD_MS = 10_000  # before a window opens
_SLACK_S = 5.0

Record = Callable[[Plan, Mapping[str, object]], None]


@dataclass
class _Piece:
    request: Request
    record: dict[str, object]


@dataclass
class _Case:
    """One plan's advice."""

    plan: Plan
    asked: Question | None = None  # the last
    is_answered: bool = True
    waiting: _Piece | None = None  # for its time
    standing: _Piece | None = None


class Counsel:
    def __init__(self, site: Site, settings: Advisors, checker: Checker, record: Record) -> None:
        self._site, self._checker, self._record = site, checker, record
        self._every_ms = round(1000 * settings.every_s)
        # It outlasts one lost piece, and every call of every back end running to its deadline.
        slack_s = _SLACK_S + 2 * site.cycle_s + (2 * len(settings.backends) + 1) * settings.deadline_s
        self._lasts_ms = 2 * self._every_ms + round(1000 * slack_s)
        self._cases: dict[bytes, _Case] = {}

    def enter(self, now_ms: int) -> None:
        """Before a step."""
        for digest, case in self._cases.items():
            if case.waiting and now_ms >= case.waiting.request.from_ms:
                case.standing, case.waiting = case.waiting, None
                self._checker.advise(digest, case.standing.request)

    def follow(
        self, plans: Sequence[Plan], outcomes: Mapping[str, Outcome], base_kw: float, now_ms: int
    ) -> dict[bytes, Question]:
        """After a step. Returns what is to be asked, by the proposal's digest."""
        for case in self._cases.values():
            if (piece := case.standing) and "verdict" not in piece.record:
                piece.record |= _verdict(case.plan, piece.request, outcomes, now_ms)
                self._record(case.plan, piece.record)
        before, self._cases = self._cases, {}
        for plan in plans:
            if plan.strategies:
                case = self._cases[plan.digest] = before.pop(plan.digest, _Case(plan))
                case.plan = plan
        for case in before.values():
            self._pass_over(case)
        asking = ((digest, self._ask_if_due(case, base_kw, now_ms)) for digest, case in self._cases.items())
        return {digest: question for digest, question in asking if question}

    def hear(self, proposal_digest: bytes, answer: Answer) -> None:
        case = self._cases.get(proposal_digest)
        if case is None or case.asked is None or case.is_answered:
            return
        question, case.is_answered = case.asked, True
        records: list[dict[str, object]] = [
            {"strategy": question.strategy, **each} for each in answer.records
        ]
        if answer.action and records:
            self._pass_over(case)
            until_ms = min(question.at_ms + self._lasts_ms, question.window_to_ms)
            times = {"from_ms": question.at_ms, "until_ms": until_ms}
            case.waiting = _Piece(_request(answer.action, **times), records.pop() | times)
        for record in records:
            self._record(case.plan, record)

    def forget_questions(self) -> None:
        """Their answers will not come."""
        for case in self._cases.values():
            if not case.is_answered:
                case.asked, case.is_answered = None, True

    def unadvised(self, now_ms: int) -> set[bytes]:
        """The plans that leave this moment to advice, and have none."""
        return {
            digest
            for digest, case in self._cases.items()
            if not _stands(case.standing, now_ms) and case.plan.proposal.payload.strategy_at(now_ms)
        }

    def status(self, now_ms: int) -> list[dict[str, object]]:
        return [
            {"proposal_digest": digest, **case.standing.record}
            for digest, case in self._cases.items()
            if case.standing and _stands(case.standing, now_ms)
        ]

    def _pass_over(self, case: _Case) -> None:
        if case.waiting:
            self._record(case.plan, case.waiting.record | {"verdict": "unused"})

    def _ask_if_due(self, case: _Case, base_kw: float, now_ms: int) -> Question | None:
        if not case.is_answered or math.isnan(base_kw):
            return None
        payload, last = case.plan.proposal.payload, case.asked
        if last and last.at_ms - _LEAD_MS <= now_ms < last.next_at_ms:
            # Nothing more is due for this window, but the next may be about to open.
            is_last = last.next_at_ms == last.window_to_ms and now_ms >= last.at_ms
            if not is_last or now_ms + _LEAD_MS < last.window_to_ms:
                return None
            strategy = payload.strategy_at(last.window_to_ms)
        else:
            strategy = payload.strategy_at(now_ms) or payload.strategy_at(now_ms + _LEAD_MS)
        if strategy is None or (question := self._question(case.plan, strategy, base_kw, now_ms)) is None:
            return None
        case.asked, case.is_answered = question, False
        return question

    def _question(self, plan: Plan, strategy: Strategy, base_kw: float, now_ms: int) -> Question | None:
        limits, grid = plan.permit.body.effect_limits, self._checker.tables.nodes[-1]
        known = ((name, self._battery(name, limits.get(name))) for name in strategy.targets)
        if not (batteries := {name: battery for name, battery in known if battery}):
            return None
        at_ms = max(now_ms, strategy.from_ms)
        grid_min_kw, grid_max_kw = _cut((float(grid.min_kw), float(grid.max_kw)), limits.get(GRID))
        return Question(
            strategy=strategy.name,
            at_ms=at_ms,
            next_at_ms=min((at_ms // self._every_ms + 1) * self._every_ms, strategy.to_ms),
            window_from_ms=strategy.from_ms,
            window_to_ms=strategy.to_ms,
            batteries=batteries,
            base_kw=base_kw,
            grid_min_kw=grid_min_kw,
            grid_max_kw=grid_max_kw,
        )

    def _battery(self, name: str, limit: Limit | None) -> Battery | None:
        """None for one that cannot be steered now."""
        device, tables = self._site.devices[name], self._checker.tables
        soc = tables.devices[tables.device_names.index(name)].soc
        if limit is None or limit.range_kw is None or not soc.usable:
            return None
        min_kw, max_kw = _cut((device.min_kw, device.max_kw), limit)
        kwh_per_pct, span_pct = device.capacity_kwh / 100, device.max_soc_pct - device.min_soc_pct
        return Battery(
            capacity_kwh=span_pct * kwh_per_pct,
            stored_kwh=min(max(float(soc.value) - device.min_soc_pct, 0.0), span_pct) * kwh_per_pct,
            min_kw=min_kw,
            max_kw=max_kw,
        )


def _cut(range_kw: tuple[float, float], limit: Limit | None) -> tuple[float, float]:
    low_kw, high_kw = (limit and limit.range_kw) or range_kw
    return min(max(low_kw, range_kw[0]), range_kw[1]), min(max(high_kw, range_kw[0]), range_kw[1])


def _request(action: Action, from_ms: int, until_ms: int) -> Request:
    edges_kw = (math.nan if edge is None else edge for edge in (action.grid_min_kw, action.grid_max_kw))
    return Request(from_ms, until_ms, action.p_kw, *edges_kw)


def _stands(piece: _Piece | None, now_ms: int) -> bool:
    return piece is not None and piece.request.from_ms <= now_ms < piece.request.until_ms


def _verdict(plan: Plan, request: Request, outcomes: Mapping[str, Outcome], now_ms: int) -> dict[str, object]:
    """The checker's, on the first step that had the advice."""
    if now_ms >= request.until_ms:
        return {"verdict": "expired"}
    advised = [outcome for name, outcome in outcomes.items() if name in request.p_kw]
    for finding in (each for outcome in advised for each in (outcome.verdict, outcome.fallback)):
        if finding and finding.plan and finding.plan.digest == plan.digest:
            fields = finding.as_fields()
            return {"verdict": fields["action"], "rule": fields["rule"], "detail": fields["detail"]}
    governs = any(outcome.plan and outcome.plan.digest == plan.digest for outcome in advised)
    return {"verdict": "passed" if governs else "unused"}
