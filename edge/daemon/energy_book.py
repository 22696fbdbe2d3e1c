"""Saves the energy that plans have used: often enough that a crash gives little back, and no oftener."""

import sqlite3

import numpy as np

from edge.control.checker import Checker
from edge.control.plan_tables import Account, PlanTables, Usage
from edge.store import tables
from edge.store.writer import Writer

_SAVE_EVERY_MS = 60_000


class EnergyBook:
    def __init__(self, checker: Checker, writer: Writer) -> None:
        self._checker, self._writer = checker, writer
        self._saved: dict[Account, Usage] = {}
        self._saved_percents = 0
        self._due_ms = 0
        self._tables: PlanTables | None = None
        self._has_caps = False

    def restore(self, database: sqlite3.Connection, now_ms: int) -> None:
        self._saved, saved_at_ms = tables.load_ledger(database)
        unbooked_ms = 0 if saved_at_ms is None else max(now_ms - saved_at_ms, 0)
        self._checker.resume_energy(self._saved, unbooked_ms / 1000)

    def save_if_due(self, now_ms: int) -> None:
        """On time alone, a crash could give back the whole of a small cap, again and again."""
        if self._percents_spent() != self._saved_percents:
            self.save(now_ms)
        elif now_ms >= self._due_ms:
            self.save(now_ms, may_wait=True)

    def restart_timer(self) -> None:
        self._due_ms = 0

    def save(self, now_ms: int, may_wait: bool = False) -> None:
        self._due_ms = now_ms + _SAVE_EVERY_MS
        ledger = self._checker.ledger(now_ms)
        changed = {account: usage for account, usage in ledger.items() if self._saved.get(account) != usage}
        # A plan that has used nothing yet is saved too: the time of the save marks where booking resumes.
        if (changed or self._checker.holds_plans) and not self._writer.is_behind:
            self._writer.insist(tables.save_ledger(changed, now_ms), may_wait=may_wait)
            self._saved = ledger
        self._saved_percents = self._percents_spent()

    def _percents_spent(self) -> int:
        """Most plans have no cap, and the sum would cost each cycle more than its step."""
        if (held := self._checker.plan_tables) is not self._tables:
            self._tables = held
            self._has_caps = any(np.isfinite(table["cap_kwh"]).any() for table in (held.terms, held.days))
        return self._checker.whole_percents_spent() if self._has_caps else 0
