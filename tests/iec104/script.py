"""An RTU that a test plays frame by frame, in bytes worked out from the standard's layout."""

import asyncio
import struct
from contextlib import asynccontextmanager, suppress

from tests.iec104.support import field_of

START, STARTED = "68 04 07000000", "68 04 0b000000"
TEST, TESTED = "68 04 43000000", "68 04 83000000"
#                type, count, cause, originator, common address, object address, element
INTERROGATION = "64 01 06 00 0100 000000 14"
CLOSED, REMOTE = "03 01 14 00 0100 010000 02", "01 01 14 00 0100 020000 00"
TEN_KW = "0d 01 14 00 0100 014000 00002041 00"
CONFIRMED, CANCELLED, ENDED, REFUSED, FAILED = 0x07, 0x09, 0x0A, 0x47, 0x4A


def with_cause(asdu, cause):
    data = bytearray.fromhex(asdu)
    data[2] = cause
    return data.hex()


class Peer:
    """One connection. After `start`, it numbers its frames and answers tests by itself."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer
        self.sent = self.received = 0
        self.answers_tests = True
        self.requests = asyncio.Queue()
        self.listening = None
        self._tested = asyncio.Event()

    def write(self, frames):
        self.writer.write(bytes.fromhex(frames))

    async def read(self):
        head = await self.reader.readexactly(2)
        return head + await self.reader.readexactly(head[1])

    async def expect_frame(self, frame):
        assert (await self.read()).hex(" ") == bytes.fromhex(frame).hex(" ")

    async def start(self, *backlog):
        await self.expect_frame(START)
        self.write(STARTED)
        self.send(*backlog)
        self.listening = asyncio.create_task(self._listen())

    def send(self, *asdus):
        for asdu in map(bytes.fromhex, asdus):
            numbers = (2 * count % 65536 for count in (self.sent, self.received))
            self.writer.write(struct.pack("<BBHH", 0x68, 4 + len(asdu), *numbers) + asdu)
            self.sent += 1

    async def expect(self, asdu, *causes):
        """Answers it with each of the causes."""
        assert (await self.requests.get()).hex(" ") == bytes.fromhex(asdu).hex(" ")
        self.send(*(with_cause(asdu, cause) for cause in causes))

    async def answer_interrogation(self, *asdus):
        await self.expect(INTERROGATION, CONFIRMED)
        self.send(*asdus, with_cause(INTERROGATION, ENDED))

    async def settle(self):
        """Until the gateway has taken in all that was sent, and acted on it."""
        for _ in range(3):
            self._tested.clear()
            self.write(TEST)
            await self._tested.wait()

    async def expect_nothing(self):
        await self.settle()
        assert self.requests.empty(), self.requests.get_nowait().hex(" ")

    async def _listen(self):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while frame := await self.read():
                if not frame[2] & 1:
                    assert int.from_bytes(frame[2:4], "little") == 2 * self.received % 65536
                    self.received += 1
                    self.requests.put_nowait(frame[6:])
                elif frame == bytes.fromhex(TESTED):
                    self._tested.set()
                elif frame == bytes.fromhex(TEST) and self.answers_tests:
                    self.write(TESTED)


class Script:
    def __init__(self):
        self.port, self.peers, self._arrivals = None, [], asyncio.Queue()

    def connected(self, reader, writer):
        self.peers.append(Peer(reader, writer))
        self._arrivals.put_nowait(self.peers[-1])

    async def accept(self):
        return await self._arrivals.get()

    async def bring_up(self, *asdus):
        peer = await self.accept()
        await peer.start()
        await peer.answer_interrogation(*asdus)
        await peer.settle()
        return peer


@asynccontextmanager
async def open_script():
    script = Script()
    async with await asyncio.start_server(script.connected, "127.0.0.1", 0) as server:
        script.port = server.sockets[0].getsockname()[1]
        try:
            yield script
        finally:
            for peer in script.peers:
                peer.writer.close()


@asynccontextmanager
async def one_device(make, *asdus, observes=False, **keys):
    """The device is named "it", and has been read once."""
    async with open_script() as script, field_of(observes, it=make(script.port, **keys)) as field:
        peer = await script.bring_up(*asdus)
        await field.poll(patience_s=None)
        yield script, peer, field, field.drivers["it"]
