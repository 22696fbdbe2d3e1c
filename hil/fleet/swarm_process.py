"""Every light gateway of a folder, each on its own connection, in one thread. `Swarm` starts and asks it."""

import selectors
import socket
import sys
import time
from functools import partial
from multiprocessing.connection import Connection, Listener
from pathlib import Path

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

from edge.plane.orders import or_now
from edge.protocol import topics
from hil.fleet.gateway import LightGateway
from hil.fleet.swarm import CHANNEL, Progress

_TICK_S = 0.25
_NO_KEEPALIVE = 0


class _Gateways:
    """paho's own loop uses select(), which takes no descriptor above 1,023."""

    def __init__(self, site_files: list[Path], port: int) -> None:
        self._selector = selectors.DefaultSelector()
        self._holders: set[str] = set()
        self._awaited: range | None = None
        self._gateways = [self._connect(each, port) for each in site_files]

    def run(self, channel: Connection) -> None:
        self._channel = channel
        self._selector.register(channel, selectors.EVENT_READ, self._answer)
        while True:
            for gateway in self._gateways:
                gateway.tend(or_now(None))
            tick_at_s = time.monotonic() + _TICK_S
            while (left_s := tick_at_s - time.monotonic()) > 0:
                for key, _ in self._selector.select(left_s):
                    key.data()

    def _connect(self, site_file: Path, port: int) -> LightGateway:
        site = site_file.stem
        client = paho.Client(CallbackAPIVersion.VERSION2, f"edge-{site}", reconnect_on_failure=False)
        client.max_inflight_messages_set(0)

        def publish(name: str, payload: bytes) -> None:
            client.publish(topics.up(site, name), payload, qos=1, retain=name == "status")

        gateway = LightGateway(site_file, publish, or_now(None))
        client.on_message = lambda _client, _data, message: self._take(gateway, message)
        client.connect("127.0.0.1", port, _NO_KEEPALIVE)
        connection = client.socket()
        assert isinstance(connection, socket.socket)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.subscribe(topics.down(site, "+"), qos=1)
        self._selector.register(connection, selectors.EVENT_READ, partial(_converse, client))
        return gateway

    def _take(self, gateway: LightGateway, message: paho.MQTTMessage) -> None:
        gateway.take(message.topic.rpartition("/")[2], bytes(message.payload), or_now(None))
        (self._holders.add if gateway.holds_a_plan else self._holders.discard)(gateway.site_id)
        self._tell_if_reached()

    def _answer(self) -> None:
        match self._channel.recv():
            case range() as holders:
                self._awaited = holders
                self._tell_if_reached()
            case "progress":
                self._channel.send(self._progress())
            case "testimonies":
                self._channel.send({gateway.site_id: gateway.testimony for gateway in self._gateways})

    def _tell_if_reached(self) -> None:
        if self._awaited is not None and len(self._holders) in self._awaited:
            self._awaited = None
            self._channel.send(len(self._holders))

    def _progress(self) -> Progress:
        holdings = (each for gateway in self._gateways for each in gateway.testimony.holdings.values())
        return Progress(
            holders=len(self._holders),
            renewed=sum(holding.renewals > 0 for holding in holdings),
            waiting=sum(gateway.waiting for gateway in self._gateways),
        )


def _converse(client: paho.Client) -> None:
    """Its messages are too few to fill a socket, so it never has to wait to write."""
    if error := client.loop_read() or client.loop_write():
        raise ConnectionError(paho.error_string(error))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    gateways = _Gateways(sorted(folder.glob("*.toml")), int(sys.argv[2]))
    with Listener(str(folder / CHANNEL)) as listener:
        gateways.run(listener.accept())
