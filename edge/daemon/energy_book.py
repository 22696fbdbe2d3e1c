"""Saves the energy that plans have used: often enough that a crash gives little back, and no oftener."""

import sqlite3
from collections.abc import Sequence

from edge.authority.plan import Plan
from edge.control.checker import Checker
from edge.control.plan_tables import Account, Usage
from edge.store import tables
from edge.store.writer import Writer

_SAVE_EVERY_MS = 10_000
_SAVES_PER_CAP = 100


class EnergyBook:
    def __init__(self, checker: Checker, writer: Writer) -> None:
        self._checker, self._writer = checker, writer
        self._saved: dict[Account, Usage] = {}
        self._caps_kwh: dict[Account, float] = {}
        self._has_plans = False
        self._due_ms = 0

    def restore(self, database: sqlite3.Connection, now_ms: int) -> None:
        self._saved, saved_at_ms = tables.load_ledger(database)
        unbooked_ms = 0 if saved_at_ms is None else max(now_ms - saved_at_ms, 0)
        self._checker.resume_energy(self._saved, unbooked_ms / 1000)

    def watch(self, plans: Sequence[Plan]) -> None:
        self._has_plans, self._caps_kwh = bool(plans), {}
        for plan in plans:
            granted, permitted = plan.grant.body.limits, plan.permit.body.effect_limits
            for device, limit in (*granted.items(), *permitted.items()):  # the permit's cap wins
                if limit.energy_kwh:
                    self._caps_kwh[Account(plan.digest, device)] = limit.energy_kwh
            for device, limit in granted.items():
                if plan.envelope and limit.energy_kwh:
                    self._caps_kwh[Account(plan.envelope.id, device)] = limit.energy_kwh

    def save_if_due(self, now_ms: int) -> None:
        """On time alone, a crash could give back the whole of a small cap, again and again."""
        if now_ms >= self._due_ms or self._has_spent_another_share(now_ms):
            self.save(now_ms)

    def save(self, now_ms: int) -> None:
        self._due_ms = now_ms + _SAVE_EVERY_MS
        ledger = self._checker.ledger(now_ms)
        changed = {account: usage for account, usage in ledger.items() if self._saved.get(account) != usage}
        # A plan that has used nothing yet is saved too: the time of the save marks where booking resumes.
        if (changed or self._has_plans) and not self._writer.is_behind:
            self._writer.insist(tables.save_ledger(changed, now_ms))
            self._saved = ledger

    def _has_spent_another_share(self, now_ms: int) -> bool:
        ledger = self._checker.ledger(now_ms) if self._caps_kwh else {}
        return any(
            _shares(ledger[account], cap_kwh) != _shares(self._saved.get(account, Usage(0)), cap_kwh)
            for account, cap_kwh in self._caps_kwh.items()
            if account in ledger
        )


def _shares(usage: Usage, cap_kwh: float) -> int:
    return int(min(usage.used_kwh / cap_kwh, 1) * _SAVES_PER_CAP)
