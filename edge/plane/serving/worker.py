"""`edge plane serve`. It keeps nothing that matters in memory, so it may be killed at any moment."""

import logging
import os
import platform
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any
from uuid import uuid4

from sqlalchemy import Executable, bindparam, select

from edge.plane.chain import release, vetting
from edge.plane.errors import Unavailable
from edge.plane.keys import Key
from edge.plane.serving import hearing, journals
from edge.plane.serving.crew import BEAT_S, Crew
from edge.plane.serving.sending import take_for_sending
from edge.plane.serving.switchboard import Heard, Switchboard
from edge.plane.states import IN_VETTING
from edge.plane.status import Escalation, Status
from edge.plane.storage.books import Books, Desk
from edge.plane.storage.cases import case_at
from edge.plane.storage.notices import raise_notice
from edge.plane.storage.schema import messages, proposals
from edge.protocol.messages import Halt, Receipt
from edge.protocol.upkeep import Backlog, ExecutionReport, JournalBatch, TelemetryBatch
from edge.site.connection import Mqtt

_IDLE_S = 0.1
_VETTING_IDLE_S = 0.5
_TURN = 50  # of one kind of work, before the next kind has its turn
_BATCHES_A_TURN = 5
_AFTER_A_FAULT_MS = 60_000
_DUE_CASES = (
    select(proposals.c.site, proposals.c.id)
    .where(proposals.c.due_at_ms <= bindparam("now_ms"))
    .order_by(proposals.c.due_at_ms)
)
_TO_VET = _DUE_CASES.where(proposals.c.state.in_(IN_VETTING))
_TO_ATTEND = _DUE_CASES.where(proposals.c.state.not_in(IN_VETTING))
_TO_SEND = (
    select(messages.c.site, messages.c.id)
    .where(messages.c.send_at_ms <= bindparam("now_ms"))
    .order_by(messages.c.kind == "permit", messages.c.send_at_ms)  # what ends a plan goes first
)

log = logging.getLogger("edge.plane")


class Worker:
    def __init__(self, books: Books, mqtt: Mqtt, key: Key) -> None:
        self._books, self._key = books, key
        self._crew = Crew(books, f"{platform.node()}/{os.getpid()}/{uuid4().hex[:8]}")
        self._board = Switchboard(mqtt, key, books.clock)
        self._beat_at_s = 0.0
        self._due: Iterator[tuple[str, str]] = iter(())

    def run(self, stop: threading.Event) -> None:
        ended = threading.Event()
        # A simulation can take a minute, and must not hold up a renewal.
        vetter = threading.Thread(target=self._repeat, args=(self._vet, ended), name="vetting", daemon=True)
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
            served = self._crew.beat()
            if served != self._board.gateway_keys:
                log.info("Serving %d sites.", len(served))
            self._board.listen_to(served)
            self._beat_at_s = time.monotonic() + BEAT_S
        self._board.stirred.clear()
        done = self._send() + self._hear(self._board.live, _TURN) + self._attend()
        if not done + self._hear(self._board.batches, _BATCHES_A_TURN):
            self._board.stirred.wait(_IDLE_S)

    def _send(self) -> int:
        if not self._board.is_connected or not (due := self._find(_TO_SEND)[: 4 * _TURN]):
            return 0
        with self._books.database.writing() as db:
            publications = take_for_sending(db, [number for _, number in due], self._key, self._books.clock())
        for topic, payload in publications:
            self._board.publish(topic, payload)
        return len(publications)

    def _hear(self, waiting: queue.Queue[Heard], most: int) -> int:
        count = min(waiting.qsize(), most)
        for heard in (waiting.get() for _ in range(count)):
            with self._contained(heard.report.site):
                with self._books.desk(heard.report.site) as desk:
                    hear(desk, heard)
                if isinstance(heard.report, Backlog):  # only now that it is on disk
                    self._board.acknowledge(heard)
        return count

    def _attend(self) -> int:
        if not (turn := list(islice(self._due, _TURN))):
            self._due = iter(self._find(_TO_ATTEND))
            turn = list(islice(self._due, _TURN))
        # Silence shows nothing while statuses wait unread.
        listened_s = self._board.listened_s if self._board.live.qsize() < _TURN else 0.0
        for site_id, case_id in turn:
            with self._contained(site_id, case_id), self._books.desk(site_id) as desk:
                release.attend(case_at(desk, case_id), listened_s)
        return len(turn)

    def _vet(self) -> None:
        for site_id, case_id in self._find(_TO_VET)[:_TURN]:
            with self._contained(site_id, case_id):
                vetting.vet(self._books, site_id, case_id)
        time.sleep(_VETTING_IDLE_S)

    def _find(self, query: Executable) -> list[tuple[str, Any]]:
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
