"""A Modbus TCP server that can misbehave. It is written from the specification, without pymodbus."""

import asyncio
import struct
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple


class Request(NamedTuple):
    transaction: int
    unit: int
    function: int
    address: int
    count: int
    written: tuple[int, ...]

    def frame(self, pdu):
        return struct.pack(">HHHB", self.transaction, 0, len(pdu) + 1, self.unit) + pdu

    def registers(self, *words):
        return self.frame(struct.pack(f">BB{len(words)}H", self.function, 2 * len(words), *words))

    def echo(self, address, value):
        return self.frame(struct.pack(">BHH", self.function, address, value))

    def exception(self, code):
        return self.frame(bytes([self.function | 0x80, code]))


SILENCE = b""
HANG_UP = object()


class Server:
    """`misbehave(request)` gives the bytes to send, SILENCE, HANG_UP, or None for the right answer."""

    def __init__(self):
        self.port = None
        self.words = defaultdict(int)  # by unit and address
        self.requests = []
        self.connections = []
        self.misbehave = lambda request: None

    def misbehave_once(self, answer, on=lambda request: True):
        def misbehave(request):
            if not on(request):
                return None
            self.misbehave = lambda request: None
            return answer(request)

        self.misbehave = misbehave

    def writes(self):
        return [(request.address, *request.written) for request in self.requests if request.written]

    async def converse(self, reader, writer):
        self.connections.append(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                request = await _receive(reader)
                self.requests.append(request)
                if (reply := self.misbehave(request)) is HANG_UP:
                    break
                writer.write(self._answer(request) if reply is None else reply)
        writer.close()

    def _answer(self, request):
        keys = [(request.unit, request.address + offset) for offset in range(request.count)]
        if not request.written:
            return request.registers(*(self.words[key] for key in keys))
        self.words.update(zip(keys, request.written, strict=True))
        return request.echo(request.address, request.written[0] if request.function == 6 else request.count)


async def _receive(reader):
    transaction, _, length, unit = struct.unpack(">HHHB", await reader.readexactly(7))
    pdu = await reader.readexactly(length - 1)
    function, address, count = struct.unpack(">BHH", pdu[:5])
    if function == 6:
        return Request(transaction, unit, function, address, 1, (count,))
    written = struct.unpack(f">{count}H", pdu[6:]) if function == 16 else ()
    return Request(transaction, unit, function, address, count, written)


@asynccontextmanager
async def open_server():
    server = Server()
    listener = await asyncio.start_server(server.converse, "127.0.0.1", 0)
    server.port = listener.sockets[0].getsockname()[1]
    try:
        yield server
    finally:
        listener.close()
        for writer in server.connections:
            writer.close()
