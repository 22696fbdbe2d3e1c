"""paho to pymodbus, with no checks: `python -m hil.bench.bare_relay BROKER_PORT DEVICE_PORT`.

An order sets the device going, and a revocation writes 0. Neither is even read.
"""

import sys

from pymodbus.client import ModbusTcpClient

from edge.protocol import topics
from hil.bench.bare_mqtt import connect
from hil.bench.lean_devices import SETPOINT

RELAY_ID, PLAN_W = "relay", 50_000


def relay(broker_port: int, device_port: int) -> None:
    words = {topics.down(RELAY_ID, "order"): [0, PLAN_W], topics.down(RELAY_ID, "revocation"): [0, 0]}
    with ModbusTcpClient("127.0.0.1", port=device_port) as device:
        client = connect(broker_port)
        client.on_message = lambda _client, _data, message: device.write_registers(
            SETPOINT, words[message.topic]
        )
        client.on_subscribe = lambda *_: print('"relaying"', flush=True)
        client.subscribe([(topic, 1) for topic in words])
        client.loop_forever()


if __name__ == "__main__":
    relay(int(sys.argv[1]), int(sys.argv[2]))
