"""The central plane of a trial: it sends what the timeline says, and hears what the gateway signs."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from edge.plane.keys import sign_body
from edge.plane.orders import or_now
from edge.protocol import topics
from edge.protocol.codec import decode, digest, encode
from edge.protocol.messages import Receipt, Report, Signed
from edge.protocol.refusals import TRY_AGAIN, Refusal
from edge.protocol.signing import verified_keys, wire_type
from edge.protocol.upkeep import Challenge, Time
from edge.site.section import Address
from edge.uplink.mqtt import MqttConnection
from hil.trial.events import ACCEPTED, UNANSWERED
from hil.trial.paperwork import Paper
from hil.trial.trial_site import TrialSite

_REPEAT_S = 0.5

logging.getLogger(MqttConnection.__module__).addHandler(logging.NullHandler())  # trials kill brokers


class _Status(Report):
    NAME = "status"
    devices: dict[str, dict[str, Any]]


@dataclass
class Delivery:
    paper: Paper
    expected: str
    sent_s: float
    answer: str = UNANSWERED
    detail: str | None = None
    answered_s: float = 0.0
    run: int | None = None  # of the daemon that answered
    is_over: asyncio.Event = field(default_factory=asyncio.Event)


class Central:
    def __init__(self, rigged: TrialSite, broker: Address, now_s: Callable[[], float]) -> None:
        self.gateway_key: bytes | None = None
        self.modes: dict[str, list[tuple[float, str | None]]] = {name: [] for name in rigged.site.controlled}
        self._site_id, self._time_key, self._now_s = rigged.site.id, rigged.permit_key, now_s
        self._open: list[Delivery] = []
        self._repeaters: set[asyncio.Task[None]] = set()
        self._retained: set[str] = set()
        self._latest_status, self._early_status = (0, 0), b""
        loop = asyncio.get_running_loop()
        heard = [topics.up(self._site_id, shape.NAME) for shape in (Receipt, _Status, Challenge)]

        def pass_on(_topic: str, payload: bytes) -> None:
            loop.call_soon_threadsafe(self._hear, payload)

        self._mqtt = MqttConnection(broker, None, "", heard, pass_on)
        self._mqtt.start()

    @property
    def problem(self) -> str | None:
        """Why it has no link to the broker."""
        return self._mqtt.problem

    def send(self, paper: Paper, expected: str = ACCEPTED, times: int = 1, retain: bool = False) -> Delivery:
        """Like any plane, it repeats a message until the answer is final; or here, the expected one."""
        delivery = Delivery(paper, expected, self._now_s())
        self._open.append(delivery)
        for _ in range(times):
            self._publish(paper.topic, paper.payload, retain)
        if expected != UNANSWERED:
            task = asyncio.create_task(self._repeat(delivery, retain))
            self._repeaters.add(task)
            task.add_done_callback(self._repeaters.discard)
        return delivery

    def note_modes(self, devices: Mapping[str, Mapping[str, Any]]) -> None:
        """From a status. A device that is left out is unheard from now on."""
        for name, changes in self.modes.items():
            mode = devices.get(name, {}).get("mode")
            if not changes or changes[-1][1] != mode:
                changes.append((self._now_s(), mode))

    async def close(self) -> None:
        for task in self._repeaters:
            task.cancel()
        for name in self._retained:  # an engineer's broker outlives the trial
            self._publish(name, b"", retain=True)
        await asyncio.to_thread(self._mqtt.stop)

    async def _repeat(self, delivery: Delivery, retain: bool) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_REPEAT_S):
                    await delivery.is_over.wait()
                return
            self._publish(delivery.paper.topic, delivery.paper.payload, retain)

    def _publish(self, name: str, payload: bytes, retain: bool = False) -> None:
        self._retained |= {name} if retain else set()
        self._mqtt.publish(topics.down(self._site_id, name), payload, retain)

    def _hear(self, payload: bytes) -> None:
        with suppress(Refusal):
            signed = decode(Signed, payload)
            trusted = {self.gateway_key} if self.gateway_key else {each.key for each in signed.sigs}
            signers = verified_keys(signed, trusted)
            if signed.type == wire_type(Receipt.NAME):
                self._take_receipt(decode(Receipt, signed.body), min(signers))
            elif signed.type == wire_type(Challenge.NAME):
                answer = Time(
                    site=self._site_id, nonce=decode(Challenge, signed.body).nonce, now_ms=or_now(None)
                )
                self._publish(Time.NAME, encode(sign_body(answer, self._time_key)))
            elif self.gateway_key is None:
                self._early_status = payload
            else:
                self._take_status(decode(_Status, signed.body))

    def _take_receipt(self, receipt: Receipt, signer: bytes) -> None:
        deliveries = [each for each in self._open if digest(each.paper.payload) == receipt.subject]
        if self.gateway_key is None:
            if not (deliveries and receipt.result == ACCEPTED):
                return  # from a gateway that still runs an earlier trial
            self.gateway_key = signer
            self._hear(self._early_status)
        for delivery in deliveries:
            delivery.answer, delivery.detail = receipt.reason or ACCEPTED, receipt.detail
            delivery.answered_s, delivery.run = self._now_s(), receipt.run
            if receipt.result == ACCEPTED:
                _note_accepted(delivery)
            if receipt.reason not in TRY_AGAIN or delivery.answer == delivery.expected:
                self._open.remove(delivery)
                delivery.is_over.set()

    def _take_status(self, status: _Status) -> None:
        if (status.run, status.seq) > self._latest_status:
            self._latest_status = status.run, status.seq
            self.note_modes(status.devices)


async def answers_to(deliveries: Iterable[Delivery], patience_s: float = 5) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(patience_s):
            for delivery in deliveries:
                await delivery.is_over.wait()


def _note_accepted(delivery: Delivery) -> None:
    paper = delivery.paper
    for plan in paper.plans:
        if paper.topic == "revocation":
            plan.revoked_s = min(plan.revoked_s, delivery.answered_s)
        else:
            plan.accepted_s = min(plan.accepted_s, delivery.answered_s)
            plan.held_until_s[paper.rank] = paper.held_until_s
