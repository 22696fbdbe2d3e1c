"""Makes bans durable. Each goes to the store, with its record, and to the latches, which have space reserved.

Either is enough to outlast a restart. One that only the latches took is journalled at the next start.
"""

import asyncio
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from edge.authority.revocations import Ban
from edge.daemon.latching import DISK_PATIENCE_S, Latching, store_failed
from edge.store import tables, trust
from edge.store.database import Statement
from edge.store.journal import Entry
from edge.store.writer import Writer


class _Saving(NamedTuple):
    entry: Entry
    stored: asyncio.Future[bool]
    latch_problem: asyncio.Future[str | None]

    @property
    def is_saved(self) -> bool:
        stored, problem = self.stored, self.latch_problem
        return (stored.done() and stored.result()) or (problem.done() and problem.result() is None)

    @property
    def has_failed(self) -> bool:
        return self.stored.done() and self.latch_problem.done() and not self.is_saved


class BanBook:
    def __init__(self, writer: Writer, latching: Latching) -> None:
        self._writer, self._latching = writer, latching
        self._latched = trust.load_bans(latching.state_dir)
        self._unsaved: dict[Ban, _Saving] = {}

    @property
    def latched(self) -> list[Ban]:
        """By earlier runs."""
        return list(self._latched)

    def reconcile(self, stored: Collection[Ban]) -> None:
        """Gives each of the two files what only the other has."""
        known = set(stored)
        for ban, entry in self._latched.items():
            if entry and ban not in known:
                late = entry._replace(fields={**entry.fields, "recovered": True})
                self._writer.insist(tables.save_ban(ban), late)
        if missing := known - self._latched.keys():
            self._latching.write(trust.latch_bans, dict.fromkeys(missing))

    def save(self, ban: Ban, entry: Entry, alongside: Sequence[Statement] = ()) -> None:
        self._try(ban, entry, self._writer.insist([*tables.save_ban(ban), *alongside], entry))

    async def confirm(self, ban: Ban) -> None:
        """Raises a Refusal while a restart could undo the ban, as a final answer would stop the sender."""
        if (saving := self._unsaved.get(ban)) is None:
            return
        if saving.has_failed:
            saving = self._try(ban, saving.entry, self._writer.attempt())  # it follows the first try's write
        await asyncio.wait(saving[1:], timeout=DISK_PATIENCE_S)
        if not saving.is_saved:
            raise store_failed(self._writer.problem)
        self._unsaved.pop(ban, None)

    def _try(self, ban: Ban, entry: Entry, stored: Future[bool]) -> _Saving:
        latch_problem = self._latching.write(trust.latch_bans, {ban: entry})
        self._unsaved[ban] = _Saving(entry, asyncio.wrap_future(stored), latch_problem)
        return self._unsaved[ban]
