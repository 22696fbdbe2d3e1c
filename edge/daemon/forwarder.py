"""Sends what waits on disk, a batch of each stream at a time, and again until the plane acknowledges it."""

import asyncio
import logging
import math
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgpack
from nacl.signing import SigningKey

from edge.authority.checks import CLOCK_SKEW_MS
from edge.daemon.clock import Clock
from edge.protocol.chain import Checkpoint, seal
from edge.protocol.codec import digest
from edge.protocol.upkeep import Ack
from edge.site.site import Site
from edge.store import journal, outbox, tables
from edge.store.database import StoreError
from edge.store.outbox import BATCH_RECORDS, Queue, Stream
from edge.store.salvage import mark_if_damaged
from edge.store.writer import Writer
from edge.uplink.allowance import Allowance, Recent

_FIRST_REPEAT_S, _LONGEST_REPEAT_S = 5.0, 1800.0  # a plane that never answers must not use up the data plan
_BURST = 20
_REMEMBERED_BATCHES = 64

log = logging.getLogger(__name__)

_Found = tuple[int, Mapping[str, object]] | None  # the last number in a batch, and its fields


class _Batch(NamedTuple):
    through_seq: int
    fields: Mapping[str, object]
    is_last: bool


@dataclass
class _Lane:
    small_batches: Allowance
    acknowledged: int = 0  # the store may not know yet
    repeat_at_s: float = -math.inf
    repeat_after_s: float = 0.0  # 0 unless a batch is out
    is_asked_for: bool = False
    saving: Future[bool] | None = None
    sent: Recent[bytes, tuple[int, bool]] = field(default_factory=lambda: Recent(_REMEMBERED_BATCHES))


class Forwarder:
    """Batches are small and paced, so the status, which is never held back, waits behind one at most."""

    def __init__(
        self,
        site: Site,
        key: SigningKey,
        writer: Writer,
        clock: Clock,
        send: Callable[[str, Mapping[str, object]], bytes],
    ) -> None:
        self._site, self._key, self._writer, self._clock, self._send = site, key, writer, clock, send
        self._lanes = {name: _Lane(Allowance(_BURST, 1 / site.sync.send_every_s)) for name in BATCH_RECORDS}
        self._free_at_s = -math.inf
        self._connection = 0
        self._asked_at_ms = self._asked_ahead_ms = -1
        self._acknowledged = asyncio.Event()

    def status(self) -> dict[str, dict[str, int]]:
        return {
            name: {"waiting": self._waiting(name), "dropped": queue.dropped, "thinned": queue.thinned}
            for name in self._lanes
            for queue in [self._queue(name)]
        }

    async def run(self, connection: Callable[[], int], poll_s: float) -> None:
        while True:
            self._acknowledged.clear()
            await self.send_next(connection())
            pause_s = self._free_at_s - self._clock.monotonic_s()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause_s if 0 < pause_s < poll_s else poll_s):
                    await self._acknowledged.wait()

    async def send_next(self, connection: int) -> None:
        """One batch, if any is due. `connection` counts the links, and is 0 while there is none."""
        if connection != self._connection:
            self._connection = connection
            self._ask_for_all()
        now_s = self._clock.monotonic_s()
        if not connection or now_s < self._free_at_s:
            return
        if (name := next((name for name in self._lanes if self._is_due(name, now_s)), None)) is None:
            return
        lane = self._lanes[name] = self._lanes.pop(name)  # to the back of the line
        lane.is_asked_for = False
        lane.repeat_after_s = min(max(2 * lane.repeat_after_s, _FIRST_REPEAT_S), _LONGEST_REPEAT_S)
        lane.repeat_at_s = now_s + lane.repeat_after_s
        if batch := await asyncio.to_thread(self._read, name, self._position(name)):
            payload = self._send(name, batch.fields)
            lane.sent[digest(payload)] = batch.through_seq, batch.is_last
            pause_s = len(payload) / (1000 * self._site.sync.drain_kb_per_s)
            self._free_at_s = self._clock.monotonic_s() + pause_s

    def acknowledge(self, ack: Ack) -> None:
        """It counts only for a batch of this run, so an old one, or one for another journal, does nothing."""
        if ack.subject is None and self._is_new_request(ack.issued_at_ms):
            self._ask_for_all()
        for name, lane in self._lanes.items():
            through_seq, is_last = lane.sent.pop(ack.subject or b"", (0, True))
            if through_seq > lane.acknowledged:
                lane.acknowledged, lane.repeat_at_s, lane.repeat_after_s = through_seq, -math.inf, 0.0
                lane.is_asked_for |= not is_last
                self._writer.insist(outbox.save_acknowledged(name, through_seq), may_wait=True)
                if name == "telemetry" and not is_last:  # it goes one batch beyond what the store knows of
                    lane.saving = self._writer.attempt()
        self._acknowledged.set()

    def _is_new_request(self, issued_at_ms: int) -> bool:
        """Those dated ahead rank among themselves, so that one of them cannot shut out all later ones."""
        if issued_at_ms > self._clock.stamp_ms() + CLOCK_SKEW_MS:
            last_ms, self._asked_ahead_ms = self._asked_ahead_ms, max(self._asked_ahead_ms, issued_at_ms)
        else:
            last_ms, self._asked_at_ms = self._asked_at_ms, max(self._asked_at_ms, issued_at_ms)
        return issued_at_ms > last_ms

    def _ask_for_all(self) -> None:
        for name, lane in self._lanes.items():
            lane.repeat_at_s, lane.repeat_after_s, lane.is_asked_for = -math.inf, 0.0, self._waiting(name) > 0

    def _is_due(self, name: Stream, now_s: float) -> bool:
        lane, waiting = self._lanes[name], self._waiting(name)
        if not waiting or now_s < lane.repeat_at_s or (lane.saving and not lane.saving.done()):
            return False
        is_urgent = lane.is_asked_for or lane.repeat_after_s > 0 or waiting >= BATCH_RECORDS[name]
        return is_urgent or lane.small_batches.take(now_s)

    def _queue(self, name: Stream) -> Queue:
        return self._writer.queues.get(name, Queue())

    def _position(self, name: Stream) -> int:
        return max(self._lanes[name].acknowledged, self._queue(name).acknowledged)

    def _waiting(self, name: Stream) -> int:
        return max(self._queue(name).newest - self._position(name), 0)

    def _read(self, name: Stream, after_seq: int) -> _Batch | None:
        try:
            with tables.reading_store(self._site.state_dir) as database:
                read = {"report": _report, "journal": self._records, "telemetry": _intervals}[name]
                journal_id = journal.load_seal(database).journal
                if (found := read(database, after_seq, journal_id)) is None:
                    return None
                return _Batch(*found, is_last=found[0] >= outbox.load_queues(database)[name].newest)
        except (StoreError, ValueError, TypeError) as error:
            log.warning("The %s that waits cannot be read: %s", name, error)
            mark_if_damaged(self._site.state_dir, error.__cause__ or error)
            return None

    def _records(self, database: sqlite3.Connection, after_seq: int, journal_id: bytes) -> _Found:
        if not (rows := outbox.next_records(database, after_seq)):
            return None
        first, last = rows[0], rows[-1]
        checkpoint = Checkpoint(site=self._site.id, journal=journal_id, last_seq=last.seq, head=last.hash)
        return last.seq, {
            "journal": journal_id,
            "previous": journal.hash_before(database, first.seq),
            "records": _deflated(row.record for row in rows),
            "checkpoint": seal(checkpoint, self._key),
        }


def _intervals(database: sqlite3.Connection, after_seq: int, journal_id: bytes) -> _Found:
    if not (rows := outbox.next_intervals(database, after_seq)):
        return None
    return rows[-1][0], {"journal": journal_id, "records": _deflated(text for _, text in rows)}


def _report(database: sqlite3.Connection, after_seq: int, journal_id: bytes) -> _Found:
    if (row := outbox.next_report(database, after_seq)) is None:
        return None
    return row[0], {"journal": journal_id, "number": row[0], **msgpack.unpackb(row[1])}


def _deflated(lines: Iterable[bytes]) -> bytes:
    return zlib.compress(b"\n".join(lines), level=9)
