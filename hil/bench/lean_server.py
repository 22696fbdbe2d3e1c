"""The least that answers Modbus TCP, so that a stopwatch in it times the client."""

import json
import select
import socket
import struct
import time
from contextlib import suppress
from typing import Protocol

WATTS = struct.Struct(">i")

_REQUEST = struct.Struct(">HHHBBHH")
_REPLY_HEAD = struct.Struct(">HHHBB")
_WRITE_REGISTERS = 16
_MAX_FRAME_BYTES = 260


class Devices(Protocol):
    def read(self, device: int) -> bytes:
        """Its first registers. The rest hold 0."""

    def write(self, device: int, setpoint_w: int, now_s: float) -> None: ...


def _answer(devices: Devices, device: int, request: bytes) -> bytes:
    now_s = time.monotonic()
    transaction, _, _, unit, function, address, count = _REQUEST.unpack_from(request)
    if function == _WRITE_REGISTERS:
        devices.write(device, WATTS.unpack(request[-WATTS.size :])[0], now_s)
        data = struct.pack(">HH", address, count)
    else:
        data = bytes([2 * count]) + devices.read(device).ljust(2 * count, b"\0")
    return _REPLY_HEAD.pack(transaction, 0, len(data) + 2, unit, function) + data


def serve(devices: Devices, count: int) -> None:
    """Prints a loopback port for each. A client has one request under way, and loopback delivers it whole."""
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    poller, sockets = select.epoll(), {}

    def watch(device: int, each: socket.socket) -> None:
        sockets[each.fileno()] = device, each
        poller.register(each, select.EPOLLIN)

    for device, listener in enumerate(listeners):
        watch(device, listener)
    print(json.dumps([listener.getsockname()[1] for listener in listeners]), flush=True)
    while True:
        for descriptor, _ in poller.poll():
            device, ready = sockets[descriptor]
            if ready is listeners[device]:
                watch(device, ready.accept()[0])
                continue
            with suppress(ConnectionError):
                if request := ready.recv(_MAX_FRAME_BYTES):
                    ready.send(_answer(devices, device, request))
                    continue
            sockets.pop(descriptor)[1].close()
