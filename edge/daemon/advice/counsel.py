"""When to ask for advice, and taking it to the checker. It does no I/O, and never waits for an answer."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from edge.advisors.interface import Action, Battery
from edge.advisors.questions import Answer, Question
from edge.authority.plan import Plan
from edge.control.checker import Checker
from edge.control.outcome import Outcome
from edge.control.plan_tables import Request
from edge.daemon.advice.steering import Steering
from edge.protocol.messages import Strategy
from edge.site.advisors import Advisors
from edge.site.site import Site

_LEAD_MS = 10_000  # before a window opens
_REVIEW_EVERY_MS, _SOONEST_AGAIN_MS = 1000, 5000
_SLACK_S = 5.0

Record = Callable[[Plan, Mapping[str, object]], None]


class Piece(NamedTuple):
    request: Request
    record: dict[str, object]


@dataclass
class _Case:
    """One plan's advice."""

    plan: Plan
    asked: Question | None = None  # the last
    reviewed_ms: int = 0
    is_answered: bool = True
    is_outdated: bool = False  # something has changed since
    waiting: Piece | None = None  # for its time
    standing: Piece | None = None


class Counsel:
    def __init__(self, site: Site, settings: Advisors, checker: Checker, record: Record) -> None:
        self._steering, self._checker, self._record = Steering(site, checker), checker, record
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
                piece.record.update(_verdict(case.plan, piece.request, outcomes, now_ms))
                self._record(case.plan, piece.record)
        before, self._cases = self._cases, {}
        for plan in plans:
            if plan.strategies:
                case = self._cases[plan.digest] = before.pop(plan.digest, _Case(plan))
                case.plan = plan
        for case in before.values():
            self._pass_over(case)
        asking = (self._attend(case, outcomes, base_kw, now_ms) for case in self._cases.values())
        return {digest: question for digest, question in zip(self._cases, asking, strict=True) if question}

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
            case.waiting = Piece(_request(answer.action, **times), records.pop() | times)
        for record in records:
            self._record(case.plan, record)

    def forget_questions(self) -> None:
        """Their answers will not come."""
        for case in self._cases.values():
            if not case.is_answered:
                case.asked, case.is_answered = None, True

    def ask_again(self) -> None:
        for case in self._cases.values():
            case.is_outdated = True

    def pieces(self) -> dict[bytes, Piece]:
        return {digest: case.standing for digest, case in self._cases.items() if case.standing}

    def resume(self, plans: Sequence[Plan], pieces: Mapping[bytes, Piece]) -> None:
        """Before the first step. Each still ends when it was to."""
        self._cases = {each.digest: _Case(each, waiting=pieces.get(each.digest)) for each in plans}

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

    def _attend(
        self, case: _Case, outcomes: Mapping[str, Outcome], base_kw: float, now_ms: int
    ) -> Question | None:
        is_due, strategy = self._due(case, now_ms)
        if strategy is None or (not is_due and 0 <= now_ms - case.reviewed_ms < _REVIEW_EVERY_MS):
            return None
        case.reviewed_ms = now_ms
        batteries = self._steering.batteries(case.plan, strategy, outcomes)
        if not is_due and case.asked:
            if case.standing and not _still_fits(case.standing.request, batteries):
                self._withdraw(case, now_ms)
            case.is_outdated |= batteries.keys() != case.asked.batteries.keys()
            is_due = case.is_outdated and now_ms >= case.asked.at_ms + _SOONEST_AGAIN_MS
        if not (is_due and case.is_answered and batteries) or math.isnan(base_kw):
            return None
        at_ms = max(now_ms, strategy.from_ms)
        grid_min_kw, grid_max_kw = self._steering.grid_range_kw(case.plan)
        case.is_answered = case.is_outdated = False
        case.asked = Question(
            strategy=strategy.name,
            at_ms=at_ms,
            next_at_ms=min((at_ms // self._every_ms + 1) * self._every_ms, strategy.to_ms),
            window_from_ms=strategy.from_ms,
            window_to_ms=strategy.to_ms,
            batteries=batteries,
            base_kw=base_kw,
            other_batteries_kw=self._steering.others_kw(batteries),
            grid_min_kw=grid_min_kw,
            grid_max_kw=grid_max_kw,
        )
        return case.asked

    def _due(self, case: _Case, now_ms: int) -> tuple[bool, Strategy | None]:
        """The strategy to look after, and whether it is time to ask about it."""
        payload, last = case.plan.proposal.payload, case.asked
        if last is None or not last.at_ms - _LEAD_MS <= now_ms < last.next_at_ms:
            return True, payload.strategy_at(now_ms) or payload.strategy_at(now_ms + _LEAD_MS)
        if now_ms < last.at_ms:
            return False, None
        is_closing = last.next_at_ms == last.window_to_ms <= now_ms + _LEAD_MS
        if is_closing and (following := payload.strategy_at(last.window_to_ms)):
            return True, following
        return False, payload.strategy_at(now_ms)

    def _withdraw(self, case: _Case, now_ms: int) -> None:
        self._checker.advise(case.plan.digest, Request(now_ms, now_ms, {}))
        case.standing, case.is_outdated = None, True


def _still_fits(request: Request, batteries: Mapping[str, Battery]) -> bool:
    """A band is held on the meter. Fixed powers are meant together, so if one cannot be given, none is."""
    if not (math.isnan(request.grid_min_kw) and math.isnan(request.grid_max_kw)):
        return True
    return all(
        name in batteries and batteries[name].min_kw <= p_kw <= batteries[name].max_kw
        for name, p_kw in request.p_kw.items()
    )


def _request(action: Action, from_ms: int, until_ms: int) -> Request:
    edges_kw = (math.nan if edge is None else edge for edge in (action.grid_min_kw, action.grid_max_kw))
    return Request(from_ms, until_ms, action.p_kw, *edges_kw)


def _stands(piece: Piece | None, now_ms: int) -> bool:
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
