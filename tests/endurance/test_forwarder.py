"""The forwarder on a real store, in virtual time, against planes that answer badly."""

import asyncio
from functools import partial
from itertools import pairwise
from random import Random
from types import SimpleNamespace
from unittest import mock

import msgpack
import pytest

from edge.daemon.clock import Clock
from edge.daemon.forwarder import Forwarder
from edge.plane.backlog import open_batch
from edge.protocol.codec import decode, digest, pack
from edge.protocol.upkeep import Ack, JournalBatch
from edge.store import outbox
from edge.store.journal import Entry
from edge.store.writer import Housekeeping
from tests.endurance import evidence
from tests.endurance.collector import Archive
from tests.endurance.offline import settle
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


def minute(number):
    figures = {"p_kw": [60, 60, 60, 60], "export_kwh": 1, "import_kwh": 0}
    span = {"from_ms": NOW_MS + 60_000 * number, "to_ms": NOW_MS + 60_000 * (number + 1)}
    return span | {"clock_trusted": True, "devices": {f"device {each}": figures for each in range(10)}}


def test_what_may_have_arrived_is_never_thinned_into_another_record(tmp_path, random):
    """The store is always full. Most acks are lost, and each run forgets those that it had not saved."""
    archive, minutes = Archive(), iter(range(10_000))

    def answer(bench, share):
        while bench.sent:
            sent = bench.sent.pop(0)
            archive.take(sent.name, msgpack.unpackb(sent.payload), bytes(KEY.verify_key))
            if random.random() < share:
                bench.hear(subject=digest(sent.payload))

    for share in (0, 0.3, 0, 0.3, 1):
        with open_writer(tmp_path, Housekeeping(max_bytes=700_000)) as writer:
            bench = Bench(tmp_path, writer)
            for _ in range(3):
                bench.save([each for _ in range(300) for each in outbox.save_interval(minute(next(minutes)))])
                settle(writer)
                bench.run(2, after_each=partial(answer, bench, share))
            while share == 1 and bench.forwarder.status()["telemetry"]["waiting"]:
                bench.run(1, after_each=partial(answer, bench, share))
                settle(writer)
            queue = bench.forwarder.status()["telemetry"]

    intervals = archive.records["telemetry"].values()
    assert (
        sum(each["devices"]["device 0"]["export_kwh"] for each in intervals) == len(archive.covered) == 4500
    )
    assert queue == {"waiting": 0, "dropped": 0, "thinned": 4500 - len(intervals)}
    assert queue["thinned"] > 1000


def test_reports_that_outgrow_their_share_go_oldest_first_and_are_counted(tmp_path):
    with open_writer(tmp_path, Housekeeping(max_bytes=400_000)) as writer:
        bench = Bench(tmp_path, writer)
        bench.save([each for _ in range(50) for each in outbox.save_report({"filler": bytes(10_000)})])
        settle(writer)
        dropped = bench.forwarder.status()["report"]["dropped"]
        bench.run(100, after_each=bench.acknowledge_last)
    numbers = [msgpack.unpackb(sent.payload)["number"] for sent in bench.sent if sent.name == "report"]
    assert 0 < dropped < 50
    assert numbers == list(range(dropped + 1, 51))
    lines = dict(evidence.query(tmp_path / "store.db", "SELECT seq, record FROM journal"))
    assert sum(record["count"] for record in evidence.of_kind(lines, "dropped")) == dropped
