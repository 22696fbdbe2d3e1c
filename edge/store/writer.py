"""The one thread that writes the store, so that the control loop never waits for the disk."""

import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

from edge.store import outbox, trimming
from edge.store.database import Statement, result_code
from edge.store.journal import Entry, Scribe

_RETRY_S = 1.0
_MAX_WAITING_JOBS = 10_000
_BATCH_JOBS = 256  # a longer transaction would keep the interpreter from the control loop
_LONGEST_WAIT_S = 90.0  # more than an interval of telemetry, whose commit then takes the rest along
_TRIM_PAUSE_S = 0.02
_TRIMS_DOWN_TO = 0.95

log = logging.getLogger(__name__)


@dataclass
class _Job:
    statements: Sequence[Statement]
    entries: Sequence[Entry]
    insist: bool
    done: Future[bool] = field(default_factory=Future)


@dataclass
class Housekeeping:
    """What the daemon's writer does beside its jobs. The thread calls these."""

    max_bytes: float = math.inf
    stamp_ms: Callable[[], int] = lambda: time.time_ns() // 1_000_000
    with_each_commit: Callable[[], Sequence[Statement]] = tuple
    on_failure: Callable[[Exception], None] = lambda _error: None
    check_recovery: Callable[[], None] = lambda: None  # raises while a failure is to stand


class Writer:
    """Jobs reach the disk in the order given, each whole or not at all.

    A store that cannot be opened is tried again, like one that cannot be written.
    """

    def __init__(
        self,
        open_store: Callable[[], sqlite3.Connection],
        scribe: Scribe,
        housekeeping: Housekeeping | None = None,
    ) -> None:
        self.problem: str | None = None
        self.queues: dict[outbox.Stream, outbox.Queue] = {}  # empty until the first commit
        self.used_bytes = 0
        self._open_store, self._scribe = open_store, scribe
        self._housekeeping = housekeeping or Housekeeping()
        self._database: sqlite3.Connection | None = None
        self._jobs: list[_Job] = []
        self._lost_records = 0
        self._due_s = math.inf
        self._closing = self._is_trimming = False
        self._changed = threading.Condition()
        self._start()

    @property
    def is_behind(self) -> bool:
        return self.problem is not None or not self.queues or self._is_full

    def attempt(self, statements: Sequence[Statement] = (), *entries: Entry) -> Future[bool]:
        """Tries once. The result says whether it is on disk, with all before it; if not, it never will be."""
        job = _Job(statements, entries, insist=False)
        if self._is_full:
            job.done.set_result(False)
            return job.done
        return self._submit(job, may_wait=False)

    def wait_for_commit(self, patience_s: float) -> bool:
        """Blocks. Returns whether all the jobs so far are on disk."""
        try:
            return self.attempt().result(patience_s)
        except TimeoutError:
            return False

    def insist(
        self, statements: Sequence[Statement], *entries: Entry, may_wait: bool = False
    ) -> Future[bool]:
        """Keeps trying, ahead of every later job. The result says whether the first try worked.

        Each commit wears the flash, so one that `may_wait` goes with the next, if that comes soon enough.
        """
        return self._submit(_Job(statements, entries, insist=True), may_wait)

    def offer(self, statements: Sequence[Statement], *entries: Entry, may_wait: bool = False) -> bool:
        """As `insist`, unless the disk is too far behind."""
        with self._changed:
            if is_taken := not self._is_full:
                self.insist(statements, *entries, may_wait=may_wait)
            return is_taken

    def record(self, entry: Entry, may_wait: bool = False) -> None:
        """A journal entry alone. If the disk is too far behind, it is counted in place of being kept."""
        count = self._lost_records
        lost = [Entry(entry.at_ms, "records_lost", {"count": count})] if count else []
        counted = outbox.save_dropped("journal", count) if count else []
        self._lost_records = 0 if self.offer(counted, *lost, entry, may_wait=may_wait) else count + 1

    def close(self, patience_s: float = 5) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(patience_s)

    @property
    def _is_full(self) -> bool:
        return len(self._jobs) >= _MAX_WAITING_JOBS

    def _submit(self, job: _Job, may_wait: bool) -> Future[bool]:
        job.done.set_running_or_notify_cancel()  # one who stops waiting does not call the write off
        with self._changed:
            self._jobs.append(job)
            waits = may_wait and len(self._jobs) < _BATCH_JOBS
            self._work_within(waits * _LONGEST_WAIT_S)
        return job.done

    def _start(self) -> None:
        self._thread = threading.Thread(target=self._work, name="store", daemon=True)
        self._thread.start()

    def _work_within(self, wait_s: float) -> None:
        """With the lock held."""
        if (due_s := time.monotonic() + wait_s) < self._due_s:
            self._due_s = due_s
            self._changed.notify()

    def _work(self) -> None:
        closing = False
        while not closing:
            with self._changed:
                while not self._closing and (wait_s := self._due_s - time.monotonic()) > 0:
                    self._changed.wait(min(wait_s, _LONGEST_WAIT_S))
                count, closing, self._due_s = len(self._jobs), self._closing, math.inf
            self._take_turn(count, closing)
        self._let_go()

    def _take_turn(self, count: int, closing: bool) -> None:
        if self._save_first(count) and not closing:
            self._keep_under_the_cap()
        if self.problem or self._is_trimming:
            with self._changed:
                self._work_within(_RETRY_S if self.problem else _TRIM_PAUSE_S)

    def _save_first(self, count: int) -> bool:
        """With no job, it still finds out whether a store that has failed can be written again."""
        is_saved = bool(count) or self.problem is None or self._commit(partial(self._write, []))
        while count and is_saved:
            batch = self._jobs[: min(count, _BATCH_JOBS)]
            is_saved = self._commit(partial(self._write, batch))
            with self._changed:
                told = self._jobs[: len(batch) if is_saved else count]
                self._jobs[: len(told)] = [job for job in told if job.insist and not is_saved]
            count -= len(told)
            for job in told:
                if not job.done.done():
                    job.done.set_result(is_saved)
        return is_saved

    def _write(self, batch: list[_Job], database: sqlite3.Connection) -> None:
        for job in batch:
            for statement in job.statements:
                database.execute(*statement)
        self._scribe.append(database, (entry for job in batch for entry in job.entries))

    def _keep_under_the_cap(self) -> None:
        share = _TRIMS_DOWN_TO if self._is_trimming else 1
        self._is_trimming = self.used_bytes > share * self._housekeeping.max_bytes
        if self._is_trimming:
            self._commit(self._trim)

    def _trim(self, database: sqlite3.Connection) -> None:
        records = trimming.trim(database, int(self._housekeeping.max_bytes))
        self._is_trimming = records is not None
        at_ms = self._housekeeping.stamp_ms()
        self._scribe.append(database, (Entry(at_ms, *record) for record in records or ()))

    def _commit(self, write: Callable[[sqlite3.Connection], None]) -> bool:
        try:
            if self.problem:
                self._housekeeping.check_recovery()
            database = self._database = self._database or self._open_store()
            with database:
                database.execute("BEGIN IMMEDIATE")
                write(database)
                for statement in self._housekeeping.with_each_commit():
                    database.execute(*statement)
                figures = outbox.load_queues(database), trimming.used_bytes(database)
        except Exception as error:  # were this thread to end, every later job would wait for ever
            if self.problem is None:
                log.error("The store cannot be written: %s", error)
            self.problem = str(error).rstrip(".")
            self._housekeeping.on_failure(error)
            if result_code(error) == sqlite3.SQLITE_READONLY and not self.queues:
                self._let_go()  # a file that was opened for reading stays so, until it is opened again
            return False
        self.problem, (self.queues, self.used_bytes) = None, figures
        return True

    def _let_go(self) -> None:
        if self._database:
            self._database.close()
        self._database = None
