"""Held plans as the kernel's tables."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edge.authority.plan import Plan
from edge.control import image
from edge.control.kernel import NONE
from edge.control.records import Table, fill, new_table
from edge.protocol.messages import GRID, Limit
from edge.site.section import LARGEST_KW

_UNNAMED = Limit()


class Account(NamedTuple):
    """Where energy is counted: by a proposal's digest, or by an envelope's id."""

    holder: bytes | str
    device: str


class Usage(NamedTuple):
    used_kwh: float
    until_ms: int = 0  # the end of the proposal, or of the envelope's UTC day


class Request(NamedTuple):
    """A piece of advice, as the checker takes it. NaN is no value."""

    from_ms: int
    until_ms: int
    p_kw: Mapping[str, float]
    grid_min_kw: float = math.nan
    grid_max_kw: float = math.nan


class PlanTables:
    def __init__(self, held: Sequence[Plan], names: list[str], ledger: Mapping[Account, Usage]) -> None:
        self.held = list(held)
        self.advice_count = 0
        self._names = names
        envelopes = {plan.envelope.id: plan.envelope for plan in held if plan.envelope}
        self._envelope_ids = list(envelopes)
        self.plans = new_table(image.Plan, len(held))
        self.terms = new_table(image.Term, len(held) * len(names))
        self.days = new_table(image.Day, len(envelopes) * len(names))
        self.values = np.concatenate([np.empty(0), *(plan.schedule.values.ravel() for plan in held)])

        self._caps = [(table["used_kwh"], table["cap_kwh"]) for table in (self.terms, self.days)]

        first_value = 0
        for rank, plan in enumerate(held):
            self._fill_plan(rank, plan, first_value)
            first_value += plan.schedule.values.size
        self.terms["used_kwh"][:] = [
            ledger.get(account, Usage(0)).used_kwh for account in self._term_accounts()
        ]
        for day, account in zip(self.days, self._day_accounts(), strict=True):
            day.used_kwh, day.until_ms = ledger.get(account, Usage(0))
            day.cap_kwh = _first_cap(envelopes[str(account.holder)].bounds.get(account.device, _UNNAMED))

    def advise(self, proposal_digest: bytes, request: Request) -> None:
        """Whatever it says, it reaches only the batteries and the window that the plan left to advice."""
        for rank, plan in enumerate(self.held):
            strategy = plan.proposal.payload.strategy_at(request.from_ms)
            if plan.digest != proposal_digest or strategy is None:
                continue
            self.advice_count += 1
            low_kw, high_kw = np.clip([request.grid_min_kw, request.grid_max_kw], -LARGEST_KW, LARGEST_KW)
            until_ms = min(request.until_ms, strategy.to_ms)
            self.plans["advice"][rank] = request.from_ms, until_ms, low_kw, high_kw
            limits = plan.permit.body.effect_limits
            permitted = {name for name in strategy.targets if limits.get(name, _UNNAMED).range_kw}
            self._terms_of(rank)["advised_kw"][:] = [
                request.p_kw.get(name, math.nan) if name in permitted else math.nan for name in self._names
            ]

    def usage(self) -> dict[Account, Usage]:
        """The accounts that have been drawn on."""
        ends_ms = [min(plan.proposal.payload.end_ms, 2**63 - 1) for plan in self.held]
        counts = [*map(Usage, self.terms["used_kwh"].tolist(), (end for end in ends_ms for _ in self._names))]
        counts += map(Usage, self.days["used_kwh"].tolist(), self.days["until_ms"].tolist())
        accounts = self._term_accounts() + self._day_accounts()
        return {account: usage for account, usage in zip(accounts, counts, strict=True) if usage.used_kwh}

    def whole_percents_spent(self) -> int:
        spent = (
            np.minimum(used_kwh, cap_kwh)[cap_kwh > 0] / cap_kwh[cap_kwh > 0]
            for used_kwh, cap_kwh in self._caps
        )
        return sum(int(np.floor(100 * shares).sum()) for shares in spent)

    def _terms_of(self, rank: int) -> Table[image.Term]:
        return self.terms[rank * len(self._names) : (rank + 1) * len(self._names)]

    def _term_accounts(self) -> list[Account]:
        return [Account(plan.digest, name) for plan in self.held for name in self._names]

    def _day_accounts(self) -> list[Account]:
        return [Account(envelope_id, name) for envelope_id in self._envelope_ids for name in self._names]

    def _fill_plan(self, rank: int, plan: Plan, first_value: int) -> None:
        payload, permit, envelope = plan.proposal.payload, plan.permit.body, plan.envelope
        columns = plan.schedule.columns
        row = self.plans[rank]
        fill(
            row,
            start_ms=payload.start_ms,
            step_ms=payload.step_ms,
            step_count=payload.step_count,
            from_ms=plan.grant.body.validity.from_ms,
            expires_at_ms=permit.expires_at_ms,
            hold_until_ms=permit.hold_until_ms,
            policy=image.Policy[permit.on_violation.upper()],
            first_value=first_value,
            column_count=len(payload.series),
            first_term=rank * len(self._names),
            first_day=self._envelope_ids.index(envelope.id) * len(self._names) if envelope else NONE,
            total_holder=NONE,
        )
        if envelope and envelope.total_kw is not None:
            row.total_kw = envelope.total_kw
            row.total_holder = [other.grant.digest for other in self.held].index(plan.grant.digest)

        row.grid_column = row.grid_min_column = row.grid_max_column = NONE
        row.grid_min_kw, row.grid_max_kw = -math.inf, math.inf  # for advice, which commands only batteries
        if grid_range_kw := permit.effect_limits.get(GRID, _UNNAMED).range_kw:
            row.grid_min_kw, row.grid_max_kw = grid_range_kw
            row.grid_column = columns.get((GRID, "p_kw"), NONE)
            row.grid_min_column = columns.get((GRID, "min_kw"), NONE)
            row.grid_max_column = columns.get((GRID, "max_kw"), NONE)

        terms = self._terms_of(rank)
        terms["advised_kw"][:] = math.nan
        terms[["p_column", "min_kw", "max_kw", "q_column", "min_kvar", "max_kvar", "cap_kwh"]][:] = [
            (
                *_commanded(columns.get((name, "p_kw")), limit.range_kw),
                *_commanded(columns.get((name, "q_kvar")), limit.range_kvar),
                _first_cap(limit, plan.grant.body.limits.get(name, _UNNAMED)),
            )
            for name in self._names
            for limit in [permit.effect_limits.get(name, _UNNAMED)]
        ]


def _commanded(column: int | None, bounds: tuple[float, float] | None) -> tuple[int, float, float]:
    """What the permit gives no range for has no column, and so no value."""
    return (NONE, math.nan, math.nan) if bounds is None else (NONE if column is None else column, *bounds)


def _first_cap(*limits: Limit) -> float:
    return next((limit.energy_kwh for limit in limits if limit.energy_kwh is not None), math.inf)
