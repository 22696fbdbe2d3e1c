"""The forwarder on a real store, in virtual time, against planes that answer badly."""

import asyncio
from itertools import pairwise
from random import Random
from types import SimpleNamespace
from unittest import mock

import pytest

from edge.daemon.clock import Clock
from edge.daemon.forwarder import Forwarder
from edge.plane.backlog import open_batch
from edge.protocol.codec import decode, digest, pack
from edge.protocol.upkeep import Ack, JournalBatch
from edge.store import outbox
from edge.store.journal import Entry
from tests.stores import KEY, open_writer
from tests.wire.depot import NOW_MS, paper_site
from tests.wire.messages import HOUR_MS, SITE_ID

MIB = 2**20


class Bench:
    def __init__(self, folder, writer):
        self.writer, self.now_s, self.sent, self.sending_s = writer, 1000.0, [], 0
        site = paper_site(state_dir=str(folder))
        clock = Clock(True, lambda: NOW_MS * 10**6 + round(self.now_s * 1e9), lambda: round(self.now_s * 1e9))
        self.forwarder = Forwarder(site, KEY, writer, clock, self._send)

    def _send(self, name, fields):
        self.now_s += self.sending_s
        payload = pack({"site": SITE_ID, "run": 1, "seq": len(self.sent), "at_ms": NOW_MS, **fields})
        self.sent.append(SimpleNamespace(name=name, at_s=self.now_s, payload=payload))
        return payload

    def save(self, statements=(), *entries):
        assert self.writer.attempt(statements, *entries).result(60)

    def run(self, span_s, step_s=1, after_each=lambda: None):
        async def run(end_s):
            while self.now_s < end_s:
                await self.forwarder.send_next(connection=1)
                after_each()
                self.now_s += step_s

        asyncio.run(run(self.now_s + span_s))

    def hear(self, **fields):
        self.forwarder.acknowledge(Ack(**{"site": SITE_ID, "issued_at_ms": NOW_MS} | fields))

    def acknowledge_last(self):
        self.hear(subject=digest(self.sent[-1].payload))

    @property
    def gaps_s(self):
        return [later.at_s - earlier.at_s for earlier, later in pairwise(self.sent)]


@pytest.fixture
def bench(tmp_path):
    with open_writer(tmp_path) as writer:
        yield Bench(tmp_path, writer)


def notes(count):
    return [Entry(NOW_MS, "note", {"number": number}) for number in range(count)]


def test_a_plane_that_never_acknowledges_is_sent_ever_fewer_repeats(bench):
    bench.save((), *notes(2000))
    bench.run(86_400, step_s=5)
    assert bench.gaps_s == [5, 10, 20, 40, 80, 160, 320, 640, 1280] + [1800] * 46

    bench.hear()
    bench.run(20)
    assert bench.gaps_s[-2:] == [5, 10], "a plane that asks is there to answer"


@pytest.mark.parametrize("ahead_ms", [0, 24 * HOUR_MS], ids=["dated now", "dated ahead"])
def test_a_replayed_request_brings_no_repeat_forward(bench, ahead_ms):
    bench.save((), *notes(10))
    bench.run(600, after_each=lambda: bench.hear(issued_at_ms=NOW_MS + ahead_ms))
    assert bench.gaps_s[1:] == [5, 10, 20, 40, 80, 160]


def test_a_request_that_is_dated_ahead_does_not_shut_out_later_ones(bench):
    bench.save((), *notes(10))
    bench.hear(issued_at_ms=NOW_MS + 24 * HOUR_MS)
    bench.run(400)
    count = len(bench.sent)
    bench.hear(issued_at_ms=NOW_MS + round(1000 * bench.now_s))
    bench.run(1)
    assert len(bench.sent) == count + 1


def test_the_time_taken_to_make_a_batch_is_not_taken_off_the_pause_after_it(bench):
    bench.save((), *notes(2000))
    bench.sending_s = 1
    bench.run(0.001, step_s=0.001, after_each=bench.acknowledge_last)
    bench.sending_s = 0
    bench.run(1, step_s=0.001, after_each=bench.acknowledge_last)
    assert len(bench.sent) == 4
    assert all(
        gap_s >= len(sent.payload) / 32_000 for gap_s, sent in zip(bench.gaps_s, bench.sent, strict=False)
    )


def test_telemetry_goes_on_after_an_ack_that_came_while_the_disk_was_behind(bench):
    bench.save(
        [statement for minute in range(150) for statement in outbox.save_interval({"from_ms": minute})]
    )
    with mock.patch("edge.store.writer._MAX_WAITING_JOBS", 0):
        bench.run(1, after_each=bench.acknowledge_last)
    bench.run(60, after_each=lambda: (bench.acknowledge_last(), bench.save()))
    assert bench.forwarder.status()["telemetry"]["waiting"] == 0


@pytest.mark.parametrize(
    "fields",
    [{"grant": Random(1).randbytes(4 * MIB - 1000)}, {"envelope_id": "\0" * (4 * MIB - 1000)}],
    ids=["a grant that does not compress", "a name that grows as JSON"],
)
def test_no_record_is_too_large_for_a_message(bench, fields):
    """Either fits in a signed message. A batch that no plane takes would hold up all behind it for good."""
    bench.save((), Entry(NOW_MS, "note", {"small": 1, **fields}))
    bench.run(1)
    batch = open_batch(decode(JournalBatch, bench.sent[0].payload), b"", bytes(KEY.verify_key))
    (record,) = batch.records
    assert (batch.fault, record["small"], record["left_out"].keys()) == (None, 1, fields.keys())
