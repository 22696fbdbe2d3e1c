"""Modbus frames on a socket, a serial port or a pseudo-terminal.

pymodbus frames and parses. Its servers are not used, as they cannot hold the near end of a pseudo-terminal,
and do not keep delayed replies in order.
"""

import asyncio
import os
import termios
import tty
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from urllib.parse import parse_qsl

import serial
from pymodbus.exceptions import ModbusIOException
from pymodbus.framer import FramerRTU, FramerSocket
from pymodbus.pdu import DecodePDU, ModbusPDU
from pymodbus.pdu.register_message import ReadHoldingRegistersRequest

from hil.devices.listening import listen
from hil.devices.modbus_bus import ModbusBus
from hil.devices.placement import Bus, Unservable, names_on

_CHUNK_BYTES = 4096
_FRAME_GAP_S = 0.2  # far above RTU's 3.5 characters, as sockets and USB adapters do not keep time
_IN_TURN_S = 1e-6


class _Line:
    """One client's requests, and the replies to them."""

    def __init__(self, devices: ModbusBus, scheme: str, send: Callable[[bytes], None]) -> None:
        self._devices, self._send, self._is_rtu = devices, send, scheme != "modbus-tcp"
        self._framer = (FramerRTU if self._is_rtu else FramerSocket)(DecodePDU(is_server=True))
        self._loop = asyncio.get_running_loop()
        self._received, self._received_at_s = b"", 0.0
        self._due_s: dict[int, float] = {}  # by unit, for the last reply that waits
        self.is_open = True

    def take(self, data: bytes) -> None:
        now_s = self._loop.time()
        if self._is_rtu and now_s > self._received_at_s + _FRAME_GAP_S:
            self._received = b""
        self._received, self._received_at_s = (self._received + data)[-_CHUNK_BYTES:], now_s
        while self._received:
            used, unit_id, transaction, frame = self._framer.decode(self._received)
            if not used:
                return
            self._received = self._received[used:]
            if frame:
                self._answer(self._parse(frame, unit_id, transaction), now_s)

    def _parse(self, frame: bytes, unit_id: int, transaction: int) -> ModbusPDU:
        try:
            request = self._framer.decoder.decode(frame)
        except ModbusIOException:
            request = ReadHoldingRegistersRequest(count=0)  # of no size, so that it is refused
            request.function_code = frame[0] & 0x7F
        request.dev_id, request.transaction_id = unit_id, transaction
        return request

    def _answer(self, request: ModbusPDU, now_s: float) -> None:
        if (reply := self._devices.answer(request)) is None:
            return
        frame = self._framer.buildFrame(reply.pdu)
        unit_id = request.dev_id
        if reply.delay_s or unit_id in self._due_s:  # a unit answers in order, also when its delay shrinks
            due_s = self._due_s[unit_id] = max(
                now_s + reply.delay_s, self._due_s.get(unit_id, 0) + _IN_TURN_S
            )
            self._loop.call_at(due_s, self._send_late, frame, unit_id, due_s)
        else:
            self._send(frame)

    def _send_late(self, frame: bytes, unit_id: int, due_s: float) -> None:
        if self._due_s.get(unit_id) == due_s:
            del self._due_s[unit_id]
        if self.is_open:
            self._send(frame)


@asynccontextmanager
async def serve_on_socket(devices: ModbusBus, bus: Bus, host: str) -> AsyncIterator[str]:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        line = _Line(devices, bus.scheme, writer.write)
        try:
            while data := await reader.read(_CHUNK_BYTES):
                line.take(data)
                await writer.drain()
        finally:
            line.is_open = False

    async with listen(converse, bus, host) as url:
        yield url


@contextmanager
def serve_on_serial_line(devices: ModbusBus, bus: Bus) -> Iterator[str]:
    loop = asyncio.get_running_loop()
    with _serial_port(bus) if bus.serial_path else _pseudo_terminal() as (descriptor, path):

        def send(frame: bytes) -> None:
            with suppress(OSError):  # a line that nobody listens to loses what is sent
                os.write(descriptor, frame)

        def receive() -> None:
            try:
                data = os.read(descriptor, _CHUNK_BYTES)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if data:
                line.take(data)
            else:  # the adapter is gone
                loop.remove_reader(descriptor)

        line = _Line(devices, bus.scheme, send)
        loop.add_reader(descriptor, receive)
        try:
            yield f"modbus-rtu://{path}?{bus.serial_query}".removesuffix("?")
        finally:
            line.is_open = False
            loop.remove_reader(descriptor)


@contextmanager
def _pseudo_terminal() -> Iterator[tuple[int, str]]:
    """The far end is held open too, so that the line outlasts a gateway's restart."""
    near, far = os.openpty()
    try:
        tty.setraw(far)
        os.set_blocking(near, False)
        yield near, os.ttyname(far)
    finally:
        os.close(near)
        os.close(far)


@contextmanager
def _serial_port(bus: Bus) -> Iterator[tuple[int, str]]:
    settings, path = dict(parse_qsl(bus.serial_query)), str(bus.serial_path)
    try:
        baud, stop_bits = int(settings.get("baud", 9600)), int(settings.get("stop_bits", 1))
        port = serial.Serial(
            path, baud, parity=settings.get("parity", "N"), stopbits=stop_bits, exclusive=True
        )
    except (OSError, ValueError, termios.error) as error:
        mend = "check the path, the line settings, and that no other program has it open"
        raise Unservable(f"{names_on(bus)} cannot be served on {path} ({error}); {mend}") from error
    with port:
        yield port.fileno(), path
