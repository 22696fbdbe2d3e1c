"""Bytes to and from one TCP connection or serial port."""

import asyncio
import errno
import math
import os
import termios
import time
from abc import ABC, abstractmethod
from contextlib import suppress

import serial

from edge.site.bus import SerialAddress
from edge.site.section import Address

_MAX_KEPT_BYTES = 4096
_SILENT_CHARACTERS = 3.5
_SHORTEST_SILENCE_S = 0.00175  # what RTU prescribes above 19,200 baud

_IN_USE = "another program has it open; stop that program"
_PORT_FAULTS = {
    errno.ENOENT: "there is no such port; plug the adapter in, or correct the path",
    errno.EACCES: "no permission; add this user to the port's group, usually dialout",
    errno.EAGAIN: _IN_USE,
    errno.EBUSY: _IN_USE,
}
_UNUSABLE_PORT = "it is no serial port that takes these line settings; correct the url"


class CannotOpen(Exception):
    pass


class Wire(ABC):
    """One task uses it at a time. What arrives collects in `received`, for that task to take from."""

    character_s = 0.0

    def __init__(self, gap_s: float) -> None:
        self.received = bytearray()
        self.free_at_s = -math.inf
        self._gap_s = gap_s
        self._arrival: asyncio.Future[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None

    @property
    @abstractmethod
    def is_open(self) -> bool: ...

    @abstractmethod
    async def open(self, timeout_s: float) -> None:
        """Raises CannotOpen."""

    @abstractmethod
    def send(self, frame: bytes) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def renew(self) -> None:
        """For when nothing answers: the other end may be gone without a word."""

    async def keep_gap(self, timeout_s: float) -> None:
        """Waits until the wire has been quiet for the gap. Raises TimeoutError if it never is."""
        deadline_s = time.monotonic() + self._gap_s + timeout_s
        while (now_s := time.monotonic()) < self.free_at_s:
            if self.free_at_s > deadline_s:
                raise TimeoutError("the line is never quiet, so look for noise or a second master")
            await asyncio.sleep(self.free_at_s - now_s)

    async def receive(self, deadline_s: float) -> bool:
        """Waits for more bytes, but not past the deadline. Returns False if that has passed already."""
        if not self.is_open:
            raise ConnectionError
        if time.monotonic() >= deadline_s:
            return False
        loop = asyncio.get_running_loop()
        # A timer for each request is dear, so an earlier request's serves until it rings.
        if self._alarm is None or deadline_s < self._alarm.when():
            if self._alarm:
                self._alarm.cancel()
            self._alarm = loop.call_at(deadline_s, self._ring)
        self._arrival = loop.create_future()
        await self._arrival
        return True

    def note_activity(self) -> None:
        self.free_at_s = time.monotonic() + self._gap_s

    def take(self, data: bytes | memoryview) -> None:
        self.received += data
        del self.received[:-_MAX_KEPT_BYTES]
        self.note_activity()
        self._wake()

    def _ring(self) -> None:
        self._alarm = None
        self._wake()

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)


class TcpWire(Wire, asyncio.BufferedProtocol):
    """It lends its own buffer, as asyncio would allocate 256 KiB for each reply."""

    def __init__(self, address: Address, gap_s: float) -> None:
        super().__init__(gap_s)
        self._address = address
        self._transport: asyncio.Transport | None = None
        self._buffer = memoryview(bytearray(_MAX_KEPT_BYTES))

    @property
    def is_open(self) -> bool:
        return self._transport is not None and not self._transport.is_closing()

    async def open(self, timeout_s: float) -> None:
        await asyncio.sleep(0)  # the old socket closes here, and many hosts take only one
        self.received.clear()
        address, loop = self._address, asyncio.get_running_loop()
        try:
            async with asyncio.timeout(timeout_s):
                self._transport, _ = await loop.create_connection(lambda: self, address.host, address.port)
        except (OSError, ValueError) as error:  # a host name that cannot be encoded is a ValueError
            raise CannotOpen(f"cannot connect to {address}") from error
        self.note_activity()

    def send(self, frame: bytes) -> None:
        if self._transport is None or self._transport.is_closing():
            raise ConnectionError
        self._transport.write(frame)

    def close(self) -> None:
        if self._transport:
            self._transport.abort()
            self._transport = None

    def renew(self) -> None:
        self.close()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.take(self._buffer[:nbytes])

    def connection_lost(self, exc: Exception | None) -> None:
        self._wake()


class SerialWire(Wire):
    def __init__(self, address: SerialAddress, gap_s: float) -> None:
        super().__init__(max(gap_s, _SILENT_CHARACTERS * address.character_s, _SHORTEST_SILENCE_S))
        self.character_s = address.character_s
        self._address = address
        self._port: serial.Serial | None = None

    @property
    def is_open(self) -> bool:
        return self._port is not None

    async def open(self, timeout_s: float) -> None:
        path, baud, parity, stop_bits = self._address
        try:
            # A USB adapter takes milliseconds to set up.
            self._port = await asyncio.to_thread(
                serial.Serial, path, baud, parity=parity, stopbits=stop_bits, exclusive=True
            )
        except (OSError, ValueError, termios.error) as error:
            fault = _PORT_FAULTS.get(getattr(error, "errno", 0), _UNUSABLE_PORT)
            raise CannotOpen(f"cannot open {path}: {fault}") from error
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._port, self._read, self._port.fileno())
        self.received.clear()
        self.note_activity()  # a frame may be under way

    def send(self, frame: bytes) -> None:
        with suppress(OSError):
            if self._port and os.write(self._port.fileno(), frame) == len(frame):
                return
        self.close()
        raise ConnectionError

    def close(self) -> None:
        if port := self._port:
            self._port = None
            self._loop.remove_reader(port)
            with suppress(termios.error):
                port.reset_output_buffer()  # or closing would wait for a stuck adapter to send it
            port.close()
            self._wake()

    def renew(self) -> None:
        """A port that is gone says so by itself."""

    def _read(self, descriptor: int) -> None:
        with suppress(OSError):
            if data := os.read(descriptor, _MAX_KEPT_BYTES):
                self.take(data)
                return
        self.close()
