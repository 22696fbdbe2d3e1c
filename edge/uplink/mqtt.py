"""A connection to the broker that keeps coming back."""

import logging
import random
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edge.site.section import Address

_KEEPALIVE_S = 15
_SUBSCRIBE_PATIENCE_S = 20.0
_FIRST_RETRY_S = 0.5
_LONGEST_RETRY_S = 30.0
_STEADY_AFTER_S = 10.0
_MAX_UNSENT = 256

log = logging.getLogger(__name__)


def retry_delay_s(failures: int) -> float:
    """Doubles with each failure. The jitter keeps a fleet from coming back all at once."""
    return min(_FIRST_RETRY_S * 2.0 ** min(failures, 16), _LONGEST_RETRY_S) * random.uniform(0.5, 1.0)


def _send_without_delay(_client: Any, _data: Any, connection: Any) -> None:
    """Otherwise a receipt waits some 40 ms for the broker's TCP to acknowledge the PUBACK before it."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class MqttConnection:
    """MQTT 3.1.1 at QoS 1, with a clean session each time.

    Senders repeat until they have an answer, so nothing needs the broker's memory. It would do harm: a
    queue of renewals that expired during an outage would end the plan that was being held.
    """

    def __init__(
        self,
        address: Address,
        tls: ssl.SSLContext | None,
        client_id: str,
        topics: Sequence[str],
        on_message: Callable[[str, bytes], None],
        on_change: Callable[[], None] = lambda: None,
        max_unsent: int = _MAX_UNSENT,
    ) -> None:
        self.subscribed = threading.Event()
        self.problem: str | None = None
        self._address, self._tls, self._client_id, self._topics = address, tls, client_id, topics
        self._on_message, self._on_change, self._max_unsent = on_message, on_change, max_unsent
        self._client: paho.Client | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="mqtt", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._client:
            self._client.disconnect()
        self._thread.join(timeout=2)

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Dropped if there is no connection, or too much is unsent."""
        if self._client and self.subscribed.is_set():
            self._client.publish(topic, payload, qos=1, retain=retain)

    def change_topics(self, wanted: Sequence[str], anew: Sequence[str]) -> None:
        """Without a break, in which the topics that stay would go unheard. Subscribes only to `anew`."""
        dropped = list(set(self._topics).difference(wanted))
        self._topics = wanted  # first, in case it is connecting just now
        if self._client and anew:
            self._client.subscribe([(topic, 1) for topic in anew])
        if self._client and dropped:
            self._client.unsubscribe(dropped)

    def _keep_connected(self) -> None:
        failures = 0
        while not self._stopping.is_set():
            started_s = time.monotonic()
            problem = self._converse()
            self.subscribed.clear()
            if problem != self.problem and not self._stopping.is_set():
                log.warning("No link to %s: %s", self._address, problem)
            was_steady = self.problem is None and time.monotonic() - started_s > _STEADY_AFTER_S
            failures, self.problem = 0 if was_steady else failures + 1, problem
            self._on_change()
            self._stopping.wait(retry_delay_s(failures))

    def _converse(self) -> str:
        """One connection from start to end. Returns why it ended."""
        client = paho.Client(CallbackAPIVersion.VERSION2, self._client_id, reconnect_on_failure=False)
        client.max_queued_messages_set(self._max_unsent)
        if self._tls:
            client.tls_set_context(self._tls)
        ended = threading.Event()
        causes: list[str] = []

        def end(cause: str) -> None:
            causes.append(cause)
            ended.set()

        def connected(_client: Any, _data: Any, _flags: Any, code: ReasonCode, _properties: Any) -> None:
            if code.is_failure:
                end(f"the broker refused the connection ({code})")
            else:
                client.subscribe([(topic, 1) for topic in self._topics])

        def subscribed(
            _client: Any, _data: Any, _mid: int, codes: list[ReasonCode], _properties: Any
        ) -> None:
            if any(code.is_failure for code in codes):
                end("the broker refused a subscription")
            else:
                self.problem = None
                self.subscribed.set()
                self._on_change()

        client.on_socket_open = _send_without_delay
        client.on_connect, client.on_subscribe = connected, subscribed
        client.on_disconnect = lambda *_: end("the connection was closed")
        client.on_message = lambda _client, _data, message: self._on_message(
            message.topic, bytes(message.payload)
        )
        try:
            client.connect(self._address.host, self._address.port, _KEEPALIVE_S)
        except (OSError, UnicodeError) as error:
            return str(error)
        self._client = client
        client.loop_start()
        # An exception ends paho's thread with no callback, and leaves the client claiming a connection.
        network = client._thread
        subscribe_by_s = time.monotonic() + _SUBSCRIBE_PATIENCE_S
        while not ended.wait(0.5) and not self._stopping.is_set() and network and network.is_alive():
            if not self.subscribed.is_set() and time.monotonic() > subscribe_by_s:
                end("the broker did not confirm the subscriptions")
        client.disconnect()
        client.loop_stop()
        return causes[0] if causes else "the network thread ended"
