"""A central plane's end of the broker, written from the protocol alone, like `messages`."""

import socket
import threading
import time
from collections import deque
from typing import NamedTuple

import msgpack
import paho.mqtt.client as paho

from tests.wire.messages import PLANE, SITE_ID, digest, opened, upkeep

TRY_AGAIN = {"unknown_proposal", "unknown_key", "not_yet_valid", "clock_untrusted", "store_failed", "busy"}
PATIENCE_S = 60
_REPEAT_S = 1.0


class Heard(NamedTuple):
    name: str
    body: dict
    retained: bool
    subject: bytes


class Sender:
    """Verifies everything that it hears. It reconnects by itself."""

    def __init__(self, port, gateway_key_path):
        self._gateway_key_path = gateway_key_path
        self._unread, self._heard = deque(), []
        self._acknowledged = set()
        subscribed = threading.Event()
        client = self._client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe(f"edge/v1/{SITE_ID}/up/+", qos=1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _client, _data, message: self._unread.append(message)
        client.on_socket_open = lambda *args: args[2].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.reconnect_delay_set(0.1, 0.5)
        client.connect("127.0.0.1", port)
        client.loop_start()
        assert subscribed.wait(PATIENCE_S)

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()

    def heard(self):
        while self._unread:
            message = self._unread.popleft()
            name = message.topic.rpartition("/")[2]
            body = opened(name, message.payload, bytes.fromhex(self._gateway_key_path.read_text()))
            self._heard.append(Heard(name, body, bool(message.retain), digest(message.payload)))
        return list(self._heard)

    def bodies(self, name, since=0):
        return [heard.body for heard in self.heard()[since:] if heard.name == name]

    def publish(self, name, payload, retain=False):
        return self._client.publish(f"edge/v1/{SITE_ID}/down/{name}", payload, qos=1, retain=retain)

    def acknowledge(self, name):
        """Returns all the bodies of this stream so far."""
        for heard in self.heard():
            if heard.name == name and heard.subject not in self._acknowledged:
                self._acknowledged.add(heard.subject)
                self.publish("ack", upkeep("ack", [PLANE], issued_at_ms=0, subject=heard.subject))
        return self.bodies(name)

    def receipt(self, name, payload):
        """Repeats the message until it has any answer."""
        since, subject, repeat_at_s = len(self.heard()), digest(payload), 0
        deadline_s = time.monotonic() + PATIENCE_S
        while (now_s := time.monotonic()) < deadline_s:
            if now_s >= repeat_at_s:
                self.publish(name, payload)
                repeat_at_s = now_s + _REPEAT_S
            for receipt in self.bodies("receipt", since):
                if receipt["subject"] == subject:
                    return receipt
            time.sleep(0.005)
        raise TimeoutError(f"The {name} was never answered.")

    def order(self, payload):
        """Returns `accepted`, or the reason."""
        return _answer(self.receipt("order", payload))

    def send(self, payload):
        """Of a `Signed`, to the topic that its type names."""
        return _answer(self.receipt(msgpack.unpackb(payload)["type"].rpartition(".")[2], payload))

    def revoke(self, payload):
        return _answer(self.receipt("revocation", payload))


def _answer(receipt):
    assert receipt["result"] == ("refused" if "reason" in receipt else "accepted")
    return receipt.get("reason", "accepted")
