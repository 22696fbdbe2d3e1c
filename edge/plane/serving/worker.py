"""`edge plane serve`. It keeps nothing that matters in memory, so it may be killed at any moment."""

import logging
import os
import platform
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import Executable, bindparam, select

from edge.plane.chain import release, vetting
from edge.plane.errors import Unavailable
from edge.plane.keys import Key
from edge.plane.serving import hearing, journals
from edge.plane.serving.crew import BEAT_S, Crew
from edge.plane.serving.sending import find_due, repeat_now, take_for_sending
from edge.plane.serving.switchboard import Heard, Switchboard
from edge.plane.states import IN_VETTING, State
from edge.plane.status import Escalation, Status
from edge.plane.storage.books import Books, Desk
from edge.plane.storage.cases import case_at
from edge.plane.storage.notices import raise_notice
from edge.plane.storage.schema import proposals
from edge.protocol.messages import Halt, Receipt
from edge.protocol.upkeep import Backlog, ExecutionReport, JournalBatch, TelemetryBatch
from edge.site.connection import Mqtt

_IDLE_S = 0.05  # what comes meanwhile shares one commit
_VETTING_IDLE_S = 0.5
_TURN = 50  # of one kind of work, before the next kind has its turn
_BATCHES_A_TURN = 10
_SENT_AT_ONCE = 200
_AFTER_A_FAULT_MS = 60_000
_DUE_CASES = (
    select(proposals.c.site, proposals.c.id)
    .where(proposals.c.due_at_ms <= bindparam("now_ms"))
    .order_by(proposals.c.due_at_ms)
)
_TO_VET = _DUE_CASES.where(proposals.c.state.in_(IN_VETTING))
_TO_ATTEND = _DUE_CASES.where(proposals.c.state.not_in(IN_VETTING))

log = logging.getLogger("edge.plane")


class _Job(NamedTuple):
    site_id: str
    work: Callable[[Desk], None]
    case_id: str | None = None


class Worker:
    def __init__(self, books: Books, mqtt: Mqtt, key: Key) -> None:
        self._books, self._key = books, key
        self._crew = Crew(books, f"{platform.node()}/{os.getpid()}/{uuid4().hex[:8]}")
        self._board = Switchboard(mqtt, key, books.clock)
        self._beat_at_s = 0.0
        self._vetter: threading.Thread | None = None
        self._due: deque[tuple[str, str]] = deque()

    def run(self, stop: threading.Event) -> None:
        ended = threading.Event()
        # A simulation can take a minute, and must not hold up a renewal.
        vetter = self._vetter = threading.Thread(
            target=self._repeat, args=(self._vet, ended), name="vetting", daemon=True
        )
        vetter.start()
        try:
            self._repeat(self._take_turn, stop)
        finally:
            ended.set()
            self._board.close()
            with suppress(Unavailable):
                self._crew.leave()
            vetter.join(2 * _VETTING_IDLE_S)

    def _repeat(self, work: Callable[[], None], stop: threading.Event) -> None:
        problem = None
        while not stop.is_set():
            try:
                work()
                problem = None
            except Unavailable as error:
                if str(error) != problem:
                    log.warning("%s Trying again.", problem := str(error))
                stop.wait(BEAT_S)

    def _take_turn(self) -> None:
        if time.monotonic() >= self._beat_at_s:
            self._beat()
        board = self._board
        self._hear(board.live.take(_TURN))
        self._attend()
        self._send()
        self._hear(board.batches.take(_BATCHES_A_TURN))
        if not (self._due or board.live or board.batches):
            time.sleep(_IDLE_S)

    def _beat(self) -> None:
        if self._vetter and not self._vetter.is_alive():
            raise RuntimeError("Vetting has ended, so this worker leaves its sites to the others.")
        served, before = self._crew.beat(), self._board.gateway_keys
        self._beat_at_s = time.monotonic() + BEAT_S
        if served != before:
            log.info("Sites served: %d.", len(served))
            self._board.listen_to(served)
            with self._books.database.writing() as db:
                repeat_now(db, served.keys() - before.keys(), self._books.clock())

    def _send(self) -> None:
        """All that is due as it begins, since sending costs little beside the other work."""
        database, due_by_ms = self._books.database, self._books.clock()
        lag_ms = round(1000 * self._board.live.lag_s)  # a receipt may be waiting unread
        with database.reading() as db:  # an idle worker must not take SQLite's one lock
            has_more = bool(find_due(db, due_by_ms, lag_ms, 1))
        while has_more and self._board.is_connected:
            with database.writing() as db:
                ids = find_due(db, due_by_ms, lag_ms, _SENT_AT_ONCE)
                publications = take_for_sending(db, ids, self._key, self._books.clock())
            for topic, payload in publications:
                self._board.publish(topic, payload)
            has_more = len(publications) == _SENT_AT_ONCE

    def _hear(self, turn: Sequence[Heard]) -> None:
        jobs = [_Job(heard.report.site, partial(hear, heard=heard)) for heard in turn]
        for heard, is_done in zip(turn, self._do(jobs), strict=True):
            if is_done and isinstance(heard.report, Backlog):  # only now that it is on disk
                self._board.acknowledge(heard)

    def _attend(self) -> None:
        if not self._due:
            self._due.extend(self._find(_TO_ATTEND))
        turn = [self._due.popleft() for _ in range(min(len(self._due), _TURN))]
        # Silence shows nothing while statuses wait unread.
        listened_s = self._board.listened_s if len(self._board.live) < _TURN else 0.0
        self._do([_Job(site_id, partial(_attend, case_id, listened_s), case_id) for site_id, case_id in turn])

    def _do(self, jobs: Sequence[_Job]) -> list[bool]:
        """In one commit or, if that has a fault, in one each. Returns whether each is done."""
        try:
            _commit_together(self._books, jobs)
        except Unavailable:
            raise
        except Exception:
            log.debug("A turn has a fault, and is taken again job by job.", exc_info=True)
        else:
            return [True] * len(jobs)
        return [self._do_alone(job) for job in jobs]

    def _do_alone(self, job: _Job) -> bool:
        with self._contained(job.site_id, job.case_id):
            _commit_together(self._books, [job])
            return True
        return False

    def _vet(self) -> None:
        for site_id, case_id in self._find(_TO_VET)[:_TURN]:
            with self._contained(site_id, case_id):
                vetting.vet(self._books, site_id, case_id)
        time.sleep(_VETTING_IDLE_S)

    def _find(self, query: Executable) -> list[tuple[str, str]]:
        with self._books.database.reading() as db:
            rows = db.execute(query, {"now_ms": self._books.clock()}).all()
        return [(site, each) for site, each in rows if site in self._board.gateway_keys]

    @contextmanager
    def _contained(self, site_id: str, case_id: str | None = None) -> Iterator[None]:
        """A fault at one site must not stop the renewals of all the others."""
        try:
            yield
        except Unavailable:
            raise
        except Exception as error:
            log.exception("%s: the plane has a fault.", site_id)
            with self._books.desk(site_id) as desk:
                detail = f"The plane has a fault, and its log has more: {error!r}"
                raise_notice(desk, "alarm", "fault", detail, occasion=type(error).__name__, proposal=case_id)
                if case_id:
                    case_at(desk, case_id).wait_until(desk.now_ms + _AFTER_A_FAULT_MS)


def _commit_together(books: Books, jobs: Sequence[_Job]) -> None:
    if not jobs:
        return
    by_site = defaultdict(list)
    for job in jobs:
        by_site[job.site_id].append(job)
    with books.desks_of(by_site) as desks:
        for desk in desks:
            for job in by_site[desk.site_id]:
                job.work(desk)


def _attend(case_id: str, listened_s: float, desk: Desk) -> None:
    case = case_at(desk, case_id)
    was_approved = case.state in (State.APPROVED, State.AUTO_APPROVED)
    release.attend(case, listened_s)
    if was_approved and case.state is State.FRESH_CHECK:  # or it would wait for the rest of the fleet
        release.attend(case, listened_s)
    elif was_approved:  # now, rather than when the whole fleet falls due
        desk.books.model(desk.db, desk.site_id, desk.site_version)


def hear(desk: Desk, heard: Heard) -> None:
    match report := heard.report:
        case Status():
            hearing.hear_status(desk, report, heard.body)
        case Receipt():
            hearing.hear_receipt(desk, report)
        case ExecutionReport():
            hearing.hear_report(desk, report, heard.payload)
        case Halt():
            hearing.hear_halt(desk, report, heard.payload)
        case Escalation():
            hearing.hear_escalation(desk, report, heard.payload)
        case JournalBatch() | TelemetryBatch():
            journals.hear_batch(desk, report, heard.payload)
