"""Sending to one gateway, and waiting for its signed answer."""

import queue
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Generic, Self, TypeVar

from pydantic import TypeAdapter

from edge.plane.backlog import Batch, open_batch
from edge.plane.keys import Key, sign_body
from edge.plane.models import piece_of, rollback_of
from edge.plane.orders import or_now
from edge.plane.upkeep import name_of_update
from edge.protocol import topics
from edge.protocol.codec import decode, digest, encode
from edge.protocol.messages import Body, Halt, Receipt, Report, Signed
from edge.protocol.models import ModelOffer, ModelPiece, ModelRollback
from edge.protocol.refusals import TRY_AGAIN, Refusal
from edge.protocol.signing import verified_keys, wire_type
from edge.protocol.upkeep import Ack, Backlog, Challenge, ExecutionReport, JournalBatch, TelemetryBatch, Time
from edge.site.connection import BrokerAddress
from edge.uplink.mqtt import MqttConnection

_REPEAT_S = 1.0
_FIRST_ASK_AGAIN_S, _LONGEST_ASK_AGAIN_S = 10.0, 1800.0  # each asking overrides the gateway's pacing
_MAX_WAITING_REPORTS = 1000
_MAX_WAITING_BATCHES = 16
_BACKLOGS: tuple[type[Backlog], ...] = (JournalBatch, TelemetryBatch, ExecutionReport)
_HEARD: tuple[type[Report], ...] = (Receipt, Halt, Challenge, *_BACKLOGS)

R = TypeVar("R", bound=Report)


class _Inbox(Generic[R]):
    """One topic's reports, less replays. A broker keeps order only within a topic."""

    def __init__(self, shape: type[R], site: str) -> None:
        self.reports: queue.Queue[R] = queue.Queue(_MAX_WAITING_REPORTS)
        self._shape, self._site = shape, site
        self._latest_run_and_seq = (0, 0)

    def take(self, verified: Signed) -> None:
        if verified.type == wire_type(self._shape.NAME):
            report = decode(self._shape, verified.body)
            if report.site == self._site and (report.run, report.seq) > self._latest_run_and_seq:
                self._latest_run_and_seq = report.run, report.seq
                self.reports.put_nowait(report)


class Link:
    """A connection to one site's broker, for one thread at a time. Use it in a `with` block."""

    def __init__(self, url: str, site: str, gateway_key_hex: str, tls: ssl.SSLContext | None = None) -> None:
        address = TypeAdapter(BrokerAddress).validate_python(url)
        if (address.scheme == "mqtts") != (tls is not None):
            raise ValueError("Give a TLS context with an mqtts:// URL, and none with mqtt://.")
        self._site = site
        self._gateway_key = bytes.fromhex(gateway_key_hex)
        self._receipts, self._halts = _Inbox(Receipt, site), _Inbox(Halt, site)
        self._batches: queue.Queue[tuple[type[Backlog], Signed, bytes]] = queue.Queue(_MAX_WAITING_BATCHES)
        self._time_key: Key | None = None
        heard = [topics.up(site, shape.NAME) for shape in _HEARD]
        self._mqtt = MqttConnection(address, tls, "", heard, self._take_report)

    def __enter__(self) -> Self:
        self._mqtt.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._mqtt.stop()

    def send_order(self, order: bytes, timeout_s: float = 30) -> Receipt:
        """Repeats the order until the gateway's answer is final.

        When time runs out, returns the last answer that was not, or raises TimeoutError if there was none.
        """
        return self._send("order", order, timeout_s)

    def send_revocation(self, revocation: bytes, timeout_s: float = 30) -> Receipt:
        """As `send_order`."""
        return self._send("revocation", revocation, timeout_s)

    def send_update(self, update: bytes, timeout_s: float = 30) -> Receipt:
        """As `send_order`, for what root keys have signed."""
        return self._send(name_of_update(update), update, timeout_s)

    def send_model(self, offer: bytes, model: bytes, key: Key, timeout_s: float = 60) -> Receipt:
        """Sends the offer, then the pieces that the gateway lacks, each as `send_order` does.

        `key` signs the pieces. Returns the last receipt. Call it again to resume.
        """
        if decode(ModelOffer, decode(Signed, offer).body).digest != digest(model):
            raise ValueError("The offer is for another model.")
        receipt, sent = self._send(ModelOffer.NAME, offer, timeout_s), set[int]()
        while missing := set(getattr(receipt, "missing", ())) - sent:
            sent.add(index := min(missing))
            receipt = self._send(ModelPiece.NAME, piece_of(self._site, model, index, key), timeout_s)
        return receipt

    def roll_back_model(self, model_digest: bytes, key: Key, timeout_s: float = 30) -> Receipt:
        """As `send_order`. The digest is the SHA-256 of the ONNX file."""
        return self._send(ModelRollback.NAME, rollback_of(self._site, model_digest, key), timeout_s)

    def tell_time(self, key: Key) -> None:
        """From now on, answers the gateway's challenges from this machine's clock."""
        self._time_key = key

    def collect(self, key: Key, timeout_s: float) -> Iterator[Batch]:
        """Yields the gateway's backlog, until nothing has come for `timeout_s`.

        A batch is acknowledged only when the next is asked for, so store each before going on.
        """
        deadline_s, ask_at_s, ask_after_s = time.monotonic() + timeout_s, 0.0, _FIRST_ASK_AGAIN_S
        while (left_s := deadline_s - time.monotonic()) > 0 and self._mqtt.subscribed.wait(left_s):
            if time.monotonic() >= ask_at_s:
                self._publish(Ack(site=self._site, issued_at_ms=or_now(None)), key)
                ask_at_s = time.monotonic() + ask_after_s
                ask_after_s = min(2 * ask_after_s, _LONGEST_ASK_AGAIN_S)
            if batch := self._next_batch(min(deadline_s, ask_at_s) - time.monotonic()):
                yield batch
                self._publish(
                    Ack(site=self._site, issued_at_ms=or_now(None), subject=digest(batch.payload)), key
                )
                deadline_s = time.monotonic() + timeout_s

    def next_halt(self, timeout_s: float) -> Halt | None:
        """The next report of a halted sequence. The gateway repeats each, so the same halt may come again."""
        with suppress(queue.Empty):
            return self._halts.reports.get(timeout=timeout_s)
        return None

    def _send(self, name: str, payload: bytes, timeout_s: float) -> Receipt:
        deadline_s, subject, answer = time.monotonic() + timeout_s, digest(payload), None
        receipts = self._receipts.reports
        while not receipts.empty():  # answers to earlier sendings may no longer hold
            receipts.get()
        while (left_s := deadline_s - time.monotonic()) > 0 and self._mqtt.subscribed.wait(left_s):
            self._mqtt.publish(topics.down(self._site, name), payload)
            repeat_at_s = min(time.monotonic() + _REPEAT_S, deadline_s)
            with suppress(queue.Empty):
                while (wait_s := repeat_at_s - time.monotonic()) > 0:
                    if (receipt := receipts.get(timeout=wait_s)).subject == subject:
                        if receipt.reason not in TRY_AGAIN:
                            return receipt
                        answer = receipt
        if answer is None:
            raise TimeoutError(f"No receipt signed by the gateway of {self._site} came in {timeout_s:g} s.")
        return answer

    def _next_batch(self, timeout_s: float) -> Batch | None:
        with suppress(queue.Empty, Refusal):
            shape, signed, payload = self._batches.get(timeout=max(timeout_s, 0))
            if (body := decode(shape, signed.body)).site == self._site:
                return open_batch(body, payload, self._gateway_key)
        return None

    def _publish(self, body: Body, key: Key) -> None:
        self._mqtt.publish(topics.down(self._site, body.NAME), encode(sign_body(body, key)))

    def _take_report(self, _topic: str, payload: bytes) -> None:
        with suppress(Refusal, queue.Full):
            signed = decode(Signed, payload)
            verified_keys(signed, {self._gateway_key})
            self._receipts.take(signed)
            self._halts.take(signed)
            if self._time_key and signed.type == wire_type(Challenge.NAME):
                nonce = decode(Challenge, signed.body).nonce
                self._publish(Time(site=self._site, nonce=nonce, now_ms=or_now(None)), self._time_key)
            for shape in _BACKLOGS:
                if signed.type == wire_type(shape.NAME):
                    self._batches.put_nowait((shape, signed, payload))
