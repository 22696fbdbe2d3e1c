"""One Modbus connection or serial port. Each reply is checked against its request, and none is sent twice."""

import asyncio
import struct
import time

from edge.field import pdu
from edge.field.rtu_exchange import RtuExchange
from edge.field.tcp_exchange import TcpExchange
from edge.field.wire import CannotOpen, SerialWire, TcpWire
from edge.site.bus import BusAddress, SerialAddress, unit_fault

# What a TCP-to-serial gateway says, after a timeout of its own, for a device that is not there.
_MEANINGS = {
    1: "no such function",
    2: "no such address",
    3: "a value or count that it does not take",
    4: "the device failed",
    6: "the device is busy",
}
_GATEWAY_FAILURES = (10, 11)
_IDENTITY_OBJECTS = ("maker", "model", "firmware")


class DeviceError(Exception):
    """The device answered, but not with what was asked for."""


class NoAnswer(DeviceError):
    """The device itself was not heard, and waiting for it may have taken a whole timeout."""


class Refused(DeviceError):
    """The device answered with a Modbus exception."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class ModbusLink:
    """It takes one request at a time, and connects when one needs it."""

    def __init__(self, address: BusAddress, min_gap_s: float = 0.0) -> None:
        """The gap runs from the end of one exchange, however it ended, to the next request."""
        self._address = address
        self._wire = (
            SerialWire(address, min_gap_s)
            if isinstance(address, SerialAddress)
            else TcpWire(address, min_gap_s)
        )
        self._exchange = (TcpExchange if address.scheme == "modbus-tcp" else RtuExchange)(self._wire)
        self._heard_units: set[int] = set()  # since the last silence

    @property
    def is_connected(self) -> bool:
        return self._wire.is_open

    def close(self) -> None:
        self._wire.close()

    async def wait_out_gap(self) -> None:
        """Each request does so by itself. Done first, it lets the caller choose the request last."""
        if (left_s := self._wire.free_at_s - time.monotonic()) > 0:
            await asyncio.sleep(left_s)

    async def read(self, unit: int, timeout_s: float, table: str, addresses: range) -> list[int]:
        """One value an address: a word, or 0 or 1 from the tables "coil" and "discrete"."""
        function, count = pdu.READ_FUNCTIONS[table], len(addresses)
        request = pdu.FIELDS.pack(function, addresses.start, count)
        if function in pdu.BIT_READS:
            what = f"the read at {'coil' if table == 'coil' else 'discrete input'} {addresses.start}"
            data = (await self._ask(what, unit, timeout_s, request))[2:]
            if not 0 <= 8 * len(data) - count < 8:
                raise DeviceError(f"{what} gave {8 * len(data)} bits, not {count}")
            return [data[index // 8] >> index % 8 & 1 for index in range(count)]
        what = f"the read at {table} register {addresses.start}"
        data = (await self._ask(what, unit, timeout_s, request))[2:]
        if len(data) != 2 * count:
            raise DeviceError(f"{what} gave {len(data) / 2:g} registers, not {count}")
        return list(struct.unpack(f">{count}H", data))

    async def write(
        self, unit: int, timeout_s: float, address: int, words: list[int], function: int | None = None
    ) -> None:
        """With function 5 (one coil, 0 or 1), 6 or 16. By default 6 for one word, and 16 for more."""
        function = function or (pdu.WRITE_REGISTER if len(words) == 1 else pdu.WRITE_REGISTERS)
        what = f"the write at {'coil' if function == pdu.WRITE_COIL else 'register'} {address}"
        request = pdu.write_request(function, address, words)
        if await self._ask(what, unit, timeout_s, request) != pdu.reply_head(request):
            raise DeviceError(f"{what} was answered as another write")

    async def identify(self, unit: int, timeout_s: float) -> dict[str, str]:
        """The maker, model and firmware that function 43/14 gives. One that is not given is empty."""
        what, objects, next_object = "the request for its identity", dict[int, bytes](), 0
        for _ in _IDENTITY_OBJECTS:
            reply = await self._ask(what, unit, timeout_s, pdu.identity_request(next_object))
            found, following = pdu.identity_objects(reply)
            objects |= found
            if following is None:
                break
            next_object = following
        return {
            name: objects.get(key, b"").decode(errors="replace").strip("\0 ")
            for key, name in enumerate(_IDENTITY_OBJECTS)
        }

    async def _ask(self, what: str, unit: int, timeout_s: float, request: bytes) -> bytes:
        if fault := unit_fault(self._address, unit):
            raise DeviceError(f"the unit {fault}")
        wire = self._wire
        try:
            if not wire.is_open:
                self._heard_units.clear()
                await wire.open(timeout_s)
            reply = await self._exchange.ask(unit, request, timeout_s)
        except CannotOpen as error:
            raise NoAnswer(str(error)) from error
        except TimeoutError as error:
            self._note_silence(unit)
            cause = f": {error}" if error.args else ""
            raise NoAnswer(f"{what} had no valid answer within {timeout_s:g} s{cause}") from error
        except ConnectionError as error:
            wire.close()
            wire.note_activity()
            raise NoAnswer(
                f"{what} had no valid answer: {str(error) or 'the connection was lost'}"
            ) from error
        except BaseException:
            wire.renew()  # cancelled, with a reply perhaps on its way
            raise
        self._heard_units.add(unit)
        if reply[0] & pdu.EXCEPTION_FLAG:
            if (code := reply[1]) in _GATEWAY_FAILURES:
                raise NoAnswer(f"{what} did not reach the unit: Modbus exception {code}")
            meaning = f" ({_MEANINGS[code]})" if code in _MEANINGS else ""
            raise Refused(f"{what} was refused with Modbus exception {code}{meaning}", code)
        return reply

    def _note_silence(self, unit: int) -> None:
        """A dropped connection shows only as silence. But one that other units are using is kept."""
        if self._heard_units <= {unit}:
            self._wire.renew()
        self._heard_units.clear()
        self._wire.note_activity()
