"""The one thread that writes the store, so that the control loop never waits for the disk."""

import logging
import sqlite3
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from edge.store import journal
from edge.store.journal import Entry
from edge.store.tables import Statement

_RETRY_S = 1.0
_MAX_WAITING_JOBS = 10_000

log = logging.getLogger(__name__)


@dataclass
class _Job:
    statements: Sequence[Statement]
    entries: Sequence[Entry]
    insist: bool
    done: Future[bool] = field(default_factory=Future)


class Writer:
    """Jobs reach the disk in the order given, each whole or not at all."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.problem: str | None = None
        self._database = database
        self._jobs: list[_Job] = []
        self._lost_records = 0
        self._has_news = self._closing = False
        self._changed = threading.Condition()
        database.execute("PRAGMA busy_timeout = 500")
        self._thread = threading.Thread(target=self._work, name="store", daemon=True)
        self._thread.start()

    @property
    def is_behind(self) -> bool:
        return self.problem is not None or len(self._jobs) >= _MAX_WAITING_JOBS

    def attempt(self, statements: Sequence[Statement], *entries: Entry) -> Future[bool]:
        """Tries once. The result says whether it is on disk; if not, it never will be."""
        job = _Job(statements, entries, insist=False)
        if len(self._jobs) >= _MAX_WAITING_JOBS:
            job.done.set_result(False)
            return job.done
        return self._submit(job)

    def insist(self, statements: Sequence[Statement], *entries: Entry) -> Future[bool]:
        """Keeps trying, ahead of every later job. The result says whether the first try worked."""
        return self._submit(_Job(statements, entries, insist=True))

    def record(self, entry: Entry) -> None:
        """A journal entry alone. If the disk is too far behind, it is counted in place of being kept."""
        with self._changed:
            if len(self._jobs) >= _MAX_WAITING_JOBS:
                self._lost_records += 1
                return
            entries = [entry]
            if self._lost_records:
                entries.insert(0, Entry(entry.at_ms, "records_lost", {"count": self._lost_records}))
                self._lost_records = 0
            self.insist((), *entries)

    def close(self, patience_s: float = 5) -> None:
        with self._changed:
            self._closing = self._has_news = True
            self._changed.notify()
        self._thread.join(patience_s)

    def _submit(self, job: _Job) -> Future[bool]:
        job.done.set_running_or_notify_cancel()  # one who stops waiting does not call the write off
        with self._changed:
            self._jobs.append(job)
            self._has_news = True
            self._changed.notify()
        return job.done

    def _work(self) -> None:
        closing = False
        while not closing:
            with self._changed:
                self._changed.wait_for(lambda: self._has_news, _RETRY_S if self._jobs else None)
                batch, closing, self._has_news = list(self._jobs), self._closing, False
            saved = self._save(batch)
            with self._changed:
                self._jobs[: len(batch)] = [job for job in batch if job.insist and not saved]
            for job in batch:
                if not job.done.done():
                    job.done.set_result(saved)
        self._database.close()

    def _save(self, batch: list[_Job]) -> bool:
        try:
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                for job in batch:
                    for sql, parameters in job.statements:
                        self._database.execute(sql, parameters)
                journal.append(self._database, (entry for job in batch for entry in job.entries))
        except Exception as error:  # were this thread to end, every later job would wait for ever
            if self.problem is None:
                log.error("The store cannot be written: %s", error)
            self.problem = str(error)
            return False
        self.problem = None
        return True
