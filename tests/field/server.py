"""A Modbus server that can misbehave. It is written from the specification, without pymodbus."""

import asyncio
import os
import struct
import tty
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

_COIL_ON = 0xFF00


def crc(data):
    value = 0xFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (0xA001 if value & 1 else 0)
    return struct.pack("<H", value)


class Request(NamedTuple):
    transaction: int | None  # RTU has none
    unit: int
    function: int
    address: int  # for function 43, the first object wanted
    count: int
    written: tuple[int, ...]  # a coil as 0 or 1

    def frame(self, pdu):
        if self.transaction is None:
            return bytes([self.unit]) + pdu + crc(bytes([self.unit]) + pdu)
        return struct.pack(">HHHB", self.transaction, 0, len(pdu) + 1, self.unit) + pdu

    def registers(self, *words):
        return self.frame(struct.pack(f">BB{len(words)}H", self.function, 2 * len(words), *words))

    def bits(self, *bits):
        data = sum(bit << index for index, bit in enumerate(bits)).to_bytes((len(bits) + 7) // 8, "little")
        return self.frame(bytes([self.function, len(data)]) + data)

    def objects(self, texts, next_object=None):
        """`texts` are bytes, by object id."""
        more = [0, 0] if next_object is None else [0xFF, next_object]
        data = b"".join(bytes([key, len(text)]) + text for key, text in texts.items())
        return self.frame(bytes([43, 14, 1, 1, *more, len(texts)]) + data)

    def echo(self, address, value):
        return self.frame(struct.pack(">BHH", self.function, address, value))

    def exception(self, code):
        return self.frame(bytes([self.function | 0x80, code]))


SILENCE = b""
HANG_UP = object()


class Server:
    """`misbehave(request)` gives the bytes to send, SILENCE, HANG_UP, or None for the right answer."""

    def __init__(self, is_rtu=False):
        self.port = self.url = None
        self.words = defaultdict(int)  # by unit and address, as are the next four
        self.inputs = None  # a dict here parts the input registers from the holding registers
        self.coils = defaultdict(int)
        self.discretes = defaultdict(int)
        self.holes = set()  # a request that touches one, in any table, is refused with exception 2
        self.identities = {}  # maker, model and firmware, by unit; other units refuse function 43
        self.max_connections = None  # one more is hung up on
        self.requests = []
        self.connections = []
        self.misbehave = lambda request: None
        self._receive = _receive_rtu if is_rtu else _receive_tcp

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
        is_full = sum(not other.is_closing() for other in self.connections) == self.max_connections
        self.connections.append(writer)
        with suppress(asyncio.IncompleteReadError, OSError):
            while not is_full:
                request = await self._receive(reader)
                self.requests.append(request)
                if (reply := self.misbehave(request)) is HANG_UP:
                    break
                writer.write(self.answer(request) if reply is None else reply)
        writer.close()

    def answer(self, request):
        """Carries the request out, and returns the right reply."""
        if request.function == 43:
            if request.unit not in self.identities:
                return request.exception(1)
            return request.objects(dict(enumerate(text.encode() for text in self.identities[request.unit])))
        keys = [(request.unit, request.address + offset) for offset in range(request.count)]
        if self.holes.intersection(keys):
            return request.exception(2)
        if request.function in (1, 2):
            table = self.coils if request.function == 1 else self.discretes
            return request.bits(*(table[key] for key in keys))
        if request.function == 4 and self.inputs is not None:
            return request.registers(*(self.inputs.get(key, 0) for key in keys))
        if not request.written:
            return request.registers(*(self.words[key] for key in keys))
        (self.coils if request.function == 5 else self.words).update(zip(keys, request.written, strict=True))
        echoed = {5: request.written[0] * _COIL_ON, 6: request.written[0], 16: request.count}
        return request.echo(request.address, echoed[request.function])


def _parse(transaction, unit, pdu):
    if pdu[0] == 43:
        assert pdu[1:3] == bytes([14, 1])
        return Request(transaction, unit, 43, pdu[3], 0, ())
    function, address, count = struct.unpack(">BHH", pdu[:5])
    if function == 5:
        return Request(transaction, unit, function, address, 1, ({0: 0, _COIL_ON: 1}[count],))
    if function == 6:
        return Request(transaction, unit, function, address, 1, (count,))
    written = struct.unpack(f">{count}H", pdu[6:]) if function == 16 else ()
    return Request(transaction, unit, function, address, count, written)


async def _receive_tcp(reader):
    transaction, _, length, unit = struct.unpack(">HHHB", await reader.readexactly(7))
    return _parse(transaction, unit, await reader.readexactly(length - 1))


async def _receive_rtu(reader):
    frame = await reader.readexactly(7)
    frame += await reader.readexactly({43: 0, 16: frame[6] + 2}.get(frame[1], 1))
    assert frame[-2:] == crc(frame[:-2])
    return _parse(None, frame[0], frame[1:-2])


@asynccontextmanager
async def open_server(scheme="modbus-tcp"):
    """Or "modbus-rtu-tcp"."""
    server = Server(is_rtu=scheme != "modbus-tcp")
    listener = await asyncio.start_server(server.converse, "127.0.0.1", 0)
    server.port = listener.sockets[0].getsockname()[1]
    server.url = f"{scheme}://127.0.0.1:{server.port}"
    try:
        yield server
    finally:
        listener.close()
        for writer in server.connections:
            writer.close()


@asynccontextmanager
async def open_serial_server(path, baud=115_200):
    """RTU on a pseudo-terminal, with a link to it at `path`. Leaving is like pulling out the adapter."""
    server, loop = Server(is_rtu=True), asyncio.get_running_loop()
    server.url = f"modbus-rtu://{path}?baud={baud}&parity=N&stop_bits=1"
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    path.symlink_to(os.ttyname(theirs))
    reader = asyncio.StreamReader()
    incoming, _ = await loop.connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(ours, "rb", 0)
    )
    outgoing, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(os.dup(ours), "wb", 0))
    task = asyncio.create_task(server.converse(reader, outgoing))
    try:
        yield server
    finally:
        path.unlink()
        incoming.close()
        await task
        os.close(theirs)
