"""A plane that keeps the backlog, written from the protocol alone. It imports nothing from the product."""

import json
import time
import zlib
from collections import Counter
from typing import NamedTuple

from tests.wire.messages import PLANE, digest, opened, upkeep
from tests.wire.sender import PATIENCE_S, Sender

STREAMS = ("journal", "telemetry", "report")
_NOT_OF_THE_REPORT = {"site", "run", "seq", "at_ms", "journal", "number"}
_ASK_AGAIN_S = 0.5


def ack(subject=None, signer=PLANE, **changes):
    body = {"issued_at_ms": time.time_ns() // 1_000_000, "subject": subject} | changes
    return upkeep("ack", [signer], **body)


class Arrival(NamedTuple):
    name: str
    body: dict
    subject: bytes
    size: int


class Archive:
    """Keeps each record once. A repeat must be the same, and an interval must be in one record only."""

    def __init__(self):
        self.records = {name: {} for name in STREAMS}  # the journal's as text
        self.repeats = Counter()
        self.hashes = {0: bytes(32)}  # also of a record that was never sent, if its successor was
        self.covered = {}  # the record that holds each interval
        self._journal = None

    def take(self, name, body, gateway_key):
        self._journal = self._journal or body["journal"]
        assert body["journal"] == self._journal, "the gateway has begun another store"
        if name == "report":
            self._keep(name, body["number"], {key: body[key] for key in body.keys() - _NOT_OF_THE_REPORT})
            return
        lines = zlib.decompress(body["records"]).split(b"\n")
        if name == "journal":
            self._take_chain(lines, body["previous"], opened("checkpoint", body["checkpoint"], gateway_key))
            return
        for record in map(json.loads, lines):
            self._keep(name, record["seq"], record)
            for interval in range(record["first_seq"], record["seq"] + 1):
                assert self.covered.setdefault(interval, record["seq"]) == record["seq"], "counted twice"

    def _take_chain(self, lines, head, checkpoint):
        seq = checkpoint["last_seq"] - len(lines)
        assert self.hashes.setdefault(seq, head) == head, "the batch does not follow the one before"
        for line in lines:
            seq, head = seq + 1, digest(head + line)
            assert (json.loads(line)["seq"], self.hashes.setdefault(seq, head)) == (seq, head)
            self._keep("journal", seq, line)
        assert (checkpoint["journal"], checkpoint["head"]) == (self._journal, head)

    def _keep(self, name, seq, record):
        self.repeats[name] += seq in self.records[name]
        assert self.records[name].setdefault(seq, record) == record, f"two versions of {name} {seq}"


class Collector(Sender):
    """It does its work in `pump`, on the test's own thread."""

    def __init__(self, rig):
        super().__init__(rig.broker.port, rig.daemon.state_dir / "gateway.pub")
        self.archive, self.arrivals = Archive(), []
        self.acknowledges = lambda _arrival: True
        self.on_arrival = lambda _arrival: None
        self._daemon = rig.daemon

    @property
    def batches(self):
        return [arrival for arrival in self.arrivals if arrival.name in STREAMS]

    def pump(self):
        while self._unread:
            message = self._unread.popleft()
            name, key = message.topic.rpartition("/")[2], bytes.fromhex(self._gateway_key_path.read_text())
            payload = message.payload
            self.arrivals.append(
                arrival := Arrival(name, opened(name, payload, key), digest(payload), len(payload))
            )
            if name in STREAMS:
                self.archive.take(name, arrival.body, key)
                if self.acknowledges(arrival):
                    self.publish("ack", ack(arrival.subject))
            self.on_arrival(arrival)
            yield arrival

    def until(self, condition, what, asks=True):
        """Patient for as long as new records come. If it `asks`, a lost message is soon repeated."""
        kept, kept_s, asked_s = None, 0, time.monotonic()
        while not (result := condition()):
            if next(self.pump(), None) is None:
                time.sleep(0.005)
            now_s = time.monotonic()
            if kept != (kept := sum(map(len, self.archive.records.values()))):
                kept_s = asked_s = now_s
            assert now_s < kept_s + 2 * PATIENCE_S, f"Waited in vain for {what}."
            if asks and now_s > asked_s + _ASK_AGAIN_S:
                asked_s = now_s
                self.publish("ack", ack())
        return result

    def drain(self):
        """Returns a status in which nothing waits."""
        looked_s = 0

        def is_drained():
            nonlocal looked_s
            if time.monotonic() < looked_s + 0.1:
                return None
            status, looked_s = self._daemon.status(), time.monotonic()
            return status and not any(queue["waiting"] for queue in status["queue"].values()) and status

        return self.until(is_drained, "the backlog to drain")
