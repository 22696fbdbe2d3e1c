"""Saves what the checker and the drivers must not forget over a restart."""

import sqlite3

from edge.control.checker import Checker
from edge.daemon.clock import Clock
from edge.field import memory as field
from edge.store import tables
from edge.store.writer import Writer

_SAVE_EVERY_S = 60.0
_SAVED_AT_ONCE = ("operations/", field.PREFIX)


class MemoryBook:
    def __init__(self, checker: Checker, of_field: field.Memory, writer: Writer, clock: Clock) -> None:
        self._checker, self._of_field, self._writer, self._clock = checker, of_field, writer, clock
        self._saved: dict[str, list[float]] = {}
        self._due_s = 0.0

    def restore(self, database: sqlite3.Connection, now_ms: int | None) -> None:
        """The time since the save is unknown if either clock was untrusted, or if it has gone back."""
        self._saved, saved_at_ms = tables.load_checker_memory(database)
        down_s = None
        if now_ms is not None and saved_at_ms is not None and now_ms >= saved_at_ms:
            down_s = (now_ms - saved_at_ms) / 1000
        self._checker.resume_memory(self._saved, down_s)
        self._of_field |= {key: values for key, values in self._saved.items() if key.startswith(field.PREFIX)}

    def save_if_due(self, now_ms: int | None) -> None:
        """A count is saved as it changes, or a crash could give its operations back."""
        has_news = any(
            key not in self._saved or (key.startswith(_SAVED_AT_ONCE) and values != self._saved[key])
            for key, values in (self._checker.memory() | self._of_field).items()
        )
        if (has_news or self._clock.monotonic_s() >= self._due_s) and not self._writer.is_behind:
            self.save(now_ms, may_wait=not has_news)

    def save(self, now_ms: int | None, may_wait: bool = False) -> None:
        self._due_s = self._clock.monotonic_s() + _SAVE_EVERY_S
        if memory := self._checker.memory() | self._of_field:
            self._saved |= memory  # what the checker has yet to learn in this run stands
            self._writer.insist(tables.save_checker_memory(self._saved, now_ms), may_wait=may_wait)
