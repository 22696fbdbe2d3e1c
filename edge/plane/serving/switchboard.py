"""One connection to the broker for many gateways. Only what a gateway has signed gets past it."""

import threading
import time
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from edge.plane.keys import Key, sign_body
from edge.plane.status import Escalation, Status
from edge.protocol import topics
from edge.protocol.codec import decode, digest, encode
from edge.protocol.messages import Body, Halt, Receipt, Report, Signed
from edge.protocol.refusals import Refusal
from edge.protocol.signing import verified_keys, wire_type
from edge.protocol.upkeep import Ack, Backlog, Challenge, ExecutionReport, JournalBatch, TelemetryBatch, Time
from edge.site.connection import Mqtt
from edge.uplink.mqtt import MqttConnection
from edge.uplink.tls import client_context

_SHAPES: dict[str, type[Report]] = {
    wire_type(shape.NAME): shape
    for shape in (Status, Receipt, Halt, Escalation, Challenge, ExecutionReport, JournalBatch, TelemetryBatch)
}
_MAX_WAITING = 20_000
_MAX_WAITING_BATCHES = 2000
_MAX_UNSENT = 20_000


class Heard(NamedTuple):
    report: Report
    body: bytes
    payload: bytes


class Inbox:
    """A message takes the place of one that it makes needless, so a worker that lags is not given more."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self._waiting: dict[Hashable, tuple[Heard, float]] = {}  # each with the time since it has waited

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def lag_s(self) -> float:
        with self._lock:
            return next((time.monotonic() - since_s for _, since_s in self._waiting.values()), 0.0)

    def put(self, heard: Heard) -> None:
        report = heard.report
        matter = report.site, report.NAME, _matter_of(report)
        with self._lock:
            if matter in self._waiting or len(self._waiting) < self._capacity:
                held, since_s = self._waiting.get(matter, (heard, time.monotonic()))
                is_replay = (report.run, report.seq) < (held.report.run, held.report.seq)
                self._waiting[matter] = held if is_replay else heard, since_s

    def take(self, most: int) -> list[Heard]:
        """Those that have waited longest."""
        with self._lock:
            return [self._waiting.pop(matter)[0] for matter in list(islice(self._waiting, most))]


def _matter_of(report: Report) -> Hashable:
    """A status tells all, and a gateway sends no new part of a stream until the last is acknowledged."""
    match report:
        case Status() | Backlog():
            return None
        case Receipt():
            return report.subject, report.reason
    return report.run, report.seq


class Switchboard:
    """What finds no room is dropped: a gateway repeats all that matters."""

    def __init__(self, mqtt: Mqtt, key: Key, clock: Callable[[], int]) -> None:
        self.live, self.batches = Inbox(_MAX_WAITING), Inbox(_MAX_WAITING_BATCHES)
        self.gateway_keys: Mapping[str, bytes] = {}
        self._address, self._key, self._clock = mqtt.url, key, clock
        self._tls = client_context(*mqtt.tls_files) if mqtt.tls_files else None
        self._connection: MqttConnection | None = None
        self._connected_s: float | None = None
        self._unasked: set[str] = set()

    @property
    def listened_s(self) -> float:
        """Without a break."""
        connected_s = self._connected_s
        return 0.0 if connected_s is None else time.monotonic() - connected_s

    @property
    def is_connected(self) -> bool:
        return self._connected_s is not None

    def listen_to(self, gateway_keys: Mapping[str, bytes]) -> None:
        """Subscribing to a site also brings its retained status."""
        new_sites = [site for site, key in gateway_keys.items() if self.gateway_keys.get(site) != key]
        self._unasked.update(new_sites)
        self.gateway_keys = gateway_keys
        if not (heard := [topics.up(site, "+") for site in gateway_keys]):
            self.close()
        elif self._connection:
            self._connection.change_topics(heard, anew=[topics.up(site, "+") for site in new_sites])
        else:
            self._connection = MqttConnection(
                self._address, self._tls, "", heard, self._take, self._note_link, _MAX_UNSENT
            )
            self._connection.start()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.stop()
        self._connected_s = None

    def publish(self, topic: str, payload: bytes) -> None:
        if connection := self._connection:
            connection.publish(topic, payload)

    def acknowledge(self, heard: Heard) -> None:
        self._send(Ack(site=heard.report.site, issued_at_ms=self._clock(), subject=digest(heard.payload)))

    def _send(self, body: Body) -> None:
        self.publish(topics.down(body.site, body.NAME), encode(sign_body(body, self._key)))

    def _note_link(self) -> None:
        """Also called for each new subscription, since its sites have not been listened to before."""
        is_up = self._connection is not None and self._connection.subscribed.is_set()
        self._connected_s = time.monotonic() if is_up else None
        if not is_up:
            self._unasked = set(self.gateway_keys)

    def _take(self, topic: str, payload: bytes) -> None:
        site = topic.split("/")[2]
        with suppress(Refusal, KeyError):
            signed = decode(Signed, payload)
            verified_keys(signed, {self.gateway_keys[site]})
            report = decode(_SHAPES[signed.type], signed.body)
            if report.site == site:
                self._pass_on(Heard(report, signed.body, payload))

    def _pass_on(self, heard: Heard) -> None:
        report = heard.report
        if isinstance(report, Challenge):  # at once, since every delay shortens the gateway's permits
            self._send(Time(site=report.site, nonce=report.nonce, now_ms=self._clock()))
            return
        if report.site in self._unasked:  # it may be waiting half an hour to repeat a batch that was lost
            self._unasked.discard(report.site)
            self._send(Ack(site=report.site, issued_at_ms=self._clock()))
        (self.batches if isinstance(report, JournalBatch | TelemetryBatch) else self.live).put(heard)
