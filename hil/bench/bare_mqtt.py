"""paho with no thread, on the benchmark's own broker. What it publishes leaves within the call."""

import socket
import time
from collections.abc import Iterable

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

_KEEPALIVE_S = 3600


def connect(port: int) -> paho.Client:
    client = paho.Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
    client.max_inflight_messages_set(0)
    client.connect("127.0.0.1", port, _KEEPALIVE_S)
    connection = client.socket()
    assert isinstance(connection, socket.socket)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while not client.is_connected():
        pump(client)
    return client


def pump(client: paho.Client, timeout_s: float = 1.0) -> None:
    if error := client.loop(timeout_s):
        raise ConnectionError(paho.error_string(error))


def pour(
    port: int, duration_s: float, messages: Iterable[tuple[str, bytes]], per_s: float, qos: int
) -> dict[str, float]:
    """Prints a line as it begins. Returns how much it sent."""
    client = connect(port)
    count, sent_bytes, started_s = 0, 0, 0.0
    for topic, payload in messages:
        if not count:
            print('"flooding"', flush=True)
            started_s = time.monotonic()
        if (elapsed_s := time.monotonic() - started_s) >= duration_s:
            break
        if (ahead_s := count / per_s - elapsed_s) > 0:
            time.sleep(ahead_s)
        last = client.publish(topic, payload, qos)
        if qos:
            client.loop_read()
        while client.want_write():  # a message counts once it has left
            pump(client)
        count, sent_bytes = count + 1, sent_bytes + len(payload)
    while not last.is_published():  # to hang up on unread answers would reset the connection
        pump(client)
    client.disconnect()
    return {
        "sent": count,
        "sent_per_s": round(count / elapsed_s),
        "sent_mb_per_s": round(sent_bytes / elapsed_s / 1e6, 1),
    }
