"""Sending to one gateway, and waiting for its signed answer."""

import queue
import ssl
import time
from contextlib import suppress
from typing import Self

from pydantic import TypeAdapter

from edge.protocol import topics
from edge.protocol.codec import decode, digest
from edge.protocol.messages import Receipt, Signed
from edge.protocol.refusals import TRY_AGAIN, Refusal
from edge.protocol.signing import verified_keys, wire_type
from edge.site.connection import BrokerAddress
from edge.uplink.mqtt import MqttConnection

_REPEAT_S = 1.0
_MAX_WAITING_RECEIPTS = 1000


class Link:
    """A connection to one site's broker, for one thread at a time. Use it in a `with` block."""

    def __init__(self, url: str, site: str, gateway_key_hex: str, tls: ssl.SSLContext | None = None) -> None:
        address = TypeAdapter(BrokerAddress).validate_python(url)
        if (address.scheme == "mqtts") != (tls is not None):
            raise ValueError("Give a TLS context with an mqtts:// URL, and none with mqtt://.")
        self._site = site
        self._gateway_key = bytes.fromhex(gateway_key_hex)
        self._latest_run_and_seq = (0, 0)
        self._receipts: queue.Queue[Receipt] = queue.Queue(_MAX_WAITING_RECEIPTS)
        self._mqtt = MqttConnection(address, tls, "", [topics.up(site, "receipt")], self._take_receipt)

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

    def _send(self, name: str, payload: bytes, timeout_s: float) -> Receipt:
        deadline_s, subject, answer = time.monotonic() + timeout_s, digest(payload), None
        while not self._receipts.empty():  # answers to earlier sendings may no longer hold
            self._receipts.get()
        while (left_s := deadline_s - time.monotonic()) > 0 and self._mqtt.subscribed.wait(left_s):
            self._mqtt.publish(topics.down(self._site, name), payload)
            repeat_at_s = min(time.monotonic() + _REPEAT_S, deadline_s)
            with suppress(queue.Empty):
                while (wait_s := repeat_at_s - time.monotonic()) > 0:
                    if (receipt := self._receipts.get(timeout=wait_s)).subject == subject:
                        if receipt.reason not in TRY_AGAIN:
                            return receipt
                        answer = receipt
        if answer is None:
            raise TimeoutError(f"No receipt signed by the gateway of {self._site} came in {timeout_s:g} s.")
        return answer

    def _take_receipt(self, _topic: str, payload: bytes) -> None:
        with suppress(Refusal, queue.Full):
            signed = decode(Signed, payload)
            verified_keys(signed, {self._gateway_key})
            if signed.type == wire_type(Receipt.NAME):
                receipt = decode(Receipt, signed.body)
                is_replay = (receipt.run, receipt.seq) <= self._latest_run_and_seq
                if receipt.site == self._site and not is_replay:
                    self._latest_run_and_seq = receipt.run, receipt.seq
                    self._receipts.put_nowait(receipt)
