"""One TCP connection to an RTU: starting it, numbering and acknowledging frames, and testing it.

Nothing outlives a connection, so nothing that was sent on one is ever sent again on the next.
"""

import asyncio
import math
import os
import socket
import struct
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from edge.field.iec104.asdu import Asdu, Malformed, pack, parse
from edge.site.section import Address

_START = 0x68
_LENGTHS = range(4, 254)
_CONTROL = struct.Struct("<HH")
_NUMBERS = 1 << 15
_SUPERVISORY = 0x01
_START_DATA, _DATA_STARTED, _TEST, _TEST_CONFIRMED = 0x07, 0x0B, 0x43, 0x83

_WINDOW = 12  # the standard's k
_ACKNOWLEDGED_WITHIN_S = 15.0  # its t1
_BATCH_BYTES = 1024  # read at one go, so that a burst of events cannot hold up a cycle
_LONGEST_BACKLOG_S = 2.0
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class LinkDown(Exception):
    pass


class Link:
    def __init__(self, address: Address, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.heard_at_s = -math.inf
        self.fault: str | None = None
        self.on_data: Callable[[Asdu], None] = lambda _: None
        self._address, self._reader, self._writer = address, reader, writer
        self._news = asyncio.Event()
        self._is_started = self._is_testing = False
        self._sent = self._received = self._acknowledged = 0
        self._unacknowledged_s: deque[float] = deque()  # when each went out

    @property
    def has_room(self) -> bool:
        return len(self._unacknowledged_s) < _WINDOW

    def send(self, request: Asdu) -> None:
        """Only while it `has_room`. Raises LinkDown."""
        self._send_frame(self._sent % _NUMBERS << 1, self._received % _NUMBERS << 1, pack(request))
        self._sent, self._acknowledged = self._sent + 1, self._received
        self._unacknowledged_s.append(time.monotonic())

    def stir(self) -> None:
        """Has each `until` look at its condition again, as every arrival does."""
        self._news.set()
        self._news.clear()

    async def until(self, condition: Callable[[], object], timeout_s: float | None) -> bool:
        """Returns whether it was met in time. Raises LinkDown."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    self._check()
                    await self._news.wait()
        return bool(condition())

    async def start(self, timeout_s: float) -> None:
        """A station first sends the events that it has kept. They are history, so they go unread."""
        self._send_frame(_START_DATA)
        if not await self.until(lambda: self._is_started, timeout_s):
            raise self.close(f"did not start data transfer within {timeout_s:g} s")
        received, deadline_s = None, time.monotonic() + _LONGEST_BACKLOG_S
        while received != self._received and time.monotonic() < deadline_s:
            received = self._received
            await self._test(timeout_s)

    async def watch(self, quiet_s: float, patience_s: float) -> None:
        """Tests the link whenever it has been quiet, until it fails. Raises LinkDown."""
        while True:
            await self.until(lambda: False, self.heard_at_s + quiet_s - time.monotonic())
            now_s = time.monotonic()
            if self._unacknowledged_s and now_s > self._unacknowledged_s[0] + _ACKNOWLEDGED_WITHIN_S:
                raise self.close(f"did not acknowledge a request within {_ACKNOWLEDGED_WITHIN_S:g} s")
            if now_s >= self.heard_at_s + quiet_s:
                await self._test(patience_s)

    async def listen(self) -> None:
        pending = bytearray()
        try:
            while data := await self._reader.read(_BATCH_BYTES):
                pending += data
                while frame := _take_frame(pending):
                    self._take(frame)
                # At once: a station with a full window would answer tests, yet hold its events back.
                if self._acknowledged != self._received:
                    self._send_frame(_SUPERVISORY, self._received % _NUMBERS << 1)
                    self._acknowledged = self._received
                self.stir()
                await self._writer.drain()
                await asyncio.sleep(0)
        except Malformed as error:
            self.close(f"sent {error}")
        except (OSError, LinkDown):
            pass
        finally:
            self.close("closed the connection")

    async def _test(self, timeout_s: float) -> None:
        self._is_testing = True
        self._send_frame(_TEST)
        if not await self.until(lambda: not self._is_testing, timeout_s):
            raise self.close(f"did not answer a test frame within {timeout_s:g} s")

    def _take(self, frame: bytes) -> None:
        first, second = _CONTROL.unpack_from(frame)
        if not first & 1:
            if first >> 1 != self._received % _NUMBERS:
                raise Malformed("a frame out of sequence")
            self._take_acknowledgement(second >> 1)
            self._received += 1
            if not (asdu := parse(frame[_CONTROL.size :])).is_test:
                self.on_data(asdu)
        elif first == _SUPERVISORY:
            self._take_acknowledgement(second >> 1)
        elif first == _TEST:
            self._send_frame(_TEST_CONFIRMED)
        elif first == _TEST_CONFIRMED:
            self._is_testing = False
        elif first == _DATA_STARTED:
            self._is_started = True
        else:  # such as the end of data transfer, after which silence would pass for no change
            raise Malformed("a control frame that was not asked for")
        self.heard_at_s = time.monotonic()

    def _take_acknowledgement(self, number: int) -> None:
        outstanding = (self._sent - number) % _NUMBERS
        if outstanding > len(self._unacknowledged_s):
            raise Malformed("an acknowledgement out of sequence")
        while len(self._unacknowledged_s) > outstanding:
            self._unacknowledged_s.popleft()

    def _send_frame(self, first: int, second: int = 0, data: bytes = b"") -> None:
        self._check()
        self._writer.write(bytes([_START, _CONTROL.size + len(data)]) + _CONTROL.pack(first, second) + data)

    def _check(self) -> None:
        if self.fault:
            raise LinkDown(self.fault)

    def close(self, complaint: str) -> LinkDown:
        """The first complaint stands."""
        if self.fault is None:
            self.fault = f"{self._address} {complaint}"
            if self._unacknowledged_s:  # or the kernel would go on trying to deliver a command
                with suppress(OSError):
                    connection = self._writer.get_extra_info("socket")
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            self._writer.transport.abort()
            self.stir()
        return LinkDown(self.fault)


def _take_frame(pending: bytearray) -> bytes | None:
    if len(pending) < 2:
        return None
    if pending[0] != _START or pending[1] not in _LENGTHS:
        raise Malformed("what is not IEC 104")
    if len(pending) < (end := 2 + pending[1]):
        return None
    frame = bytes(pending[2:end])
    del pending[:end]
    return frame


@asynccontextmanager
async def open_link(address: Address, timeout_s: float) -> AsyncIterator[Link]:
    """Raises LinkDown."""
    try:
        async with asyncio.timeout(timeout_s):
            reader, writer = await asyncio.open_connection(address.host, address.port)
    except (OSError, UnicodeError) as error:
        raise LinkDown(f"cannot connect to {address}: {_reason(error, timeout_s)}") from error
    link = Link(address, reader, writer)
    listening = asyncio.create_task(link.listen())
    try:
        await link.start(timeout_s)
        yield link
    finally:
        listening.cancel()
        link.close("was hung up on")


def _reason(error: Exception, timeout_s: float) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer within {timeout_s:g} s"
    if isinstance(error, socket.gaierror | UnicodeError):
        return "the host's name is not known"
    return os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else str(error)
