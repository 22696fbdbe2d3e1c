"""Stands between the gateway and its broker, and asks the kernel what the gateway has sent."""

import select
import socket
import struct
import threading
from contextlib import suppress
from typing import NamedTuple

_ETHERNET_SEGMENT_BYTES = 1460  # loopback's own would carry a whole batch under one header
_HEADER_BYTES = 52  # IPv4, and TCP with timestamps
_TCP_INFO = struct.Struct("=128xQ4xI")  # tcpi_bytes_received and tcpi_segs_in
_CHUNK_BYTES = 65_536


class Sent(NamedTuple):
    stream_bytes: int
    wire_bytes: int  # with the headers of every segment, bare acknowledgements too


class CountingProxy:
    def __init__(self, broker_port: int) -> None:
        self._broker_port = broker_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, _ETHERNET_SEGMENT_BYTES)
        self._accepted: list[socket.socket] = []  # kept open, for their counts
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def sent(self) -> Sent:
        counts = [
            _TCP_INFO.unpack(each.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size))
            for each in self._accepted
        ]
        stream_bytes = sum(size_bytes for size_bytes, _ in counts)
        return Sent(stream_bytes, stream_bytes + _HEADER_BYTES * sum(segments for _, segments in counts))

    def close(self) -> None:
        for each in (self._listener, *self._accepted):
            _hang_up(each)
        self._thread.join()
        for each in (self._listener, *self._accepted):
            each.close()

    def _serve(self) -> None:
        """The gateway has one connection at a time."""
        with suppress(OSError):
            while True:
                self._accepted.append(gateway := self._listener.accept()[0])
                with suppress(OSError), socket.create_connection(("127.0.0.1", self._broker_port)) as broker:
                    _pass_between(gateway, broker)
                _hang_up(gateway)


def _pass_between(one: socket.socket, other: socket.socket) -> None:
    peers = {one: other, other: one}
    for each in peers:
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while True:
        for ready in select.select(list(peers), [], [])[0]:
            if not (chunk := ready.recv(_CHUNK_BYTES)):
                return
            peers[ready].sendall(chunk)


def _hang_up(each: socket.socket) -> None:
    with suppress(OSError):
        each.shutdown(socket.SHUT_RDWR)
