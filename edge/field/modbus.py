"""One Modbus TCP connection, with each reply checked against its request."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from pymodbus.client import AsyncModbusTcpClient
from pymodbus.constants import ExcCodes
from pymodbus.exceptions import ModbusException
from pymodbus.framer import FramerSocket
from pymodbus.pdu import DecodePDU, ModbusPDU

from edge.site.bus import BusAddress
from edge.site.section import Address

# pymodbus logs each failure, with a dump of the traffic. They are reported once, by device, instead.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)

# What a TCP-to-serial gateway says, after a timeout of its own, for a device that is not there.
_GATEWAY_FAILURES = (ExcCodes.GATEWAY_PATH_UNAVIABLE, ExcCodes.GATEWAY_NO_RESPONSE)


class DeviceError(Exception):
    """The device answered, but not with what was asked for."""


class NoAnswer(DeviceError):
    """The device itself was not heard, and waiting for it may have taken a whole timeout."""


class Refused(DeviceError):
    """The device answered with a Modbus exception."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class _ForgivingFramer(FramerSocket):
    """Drops a frame that does not decode. Left to pymodbus, each would put a traceback in the log."""

    def handleFrame(self, data: bytes, exp_devid: int, exp_tid: int) -> tuple[int, ModbusPDU | None]:  # noqa: N802
        try:
            return super().handleFrame(data, exp_devid, exp_tid)
        except ModbusException:
            return len(data), None


class ModbusLink:
    def __init__(self, address: BusAddress, min_gap_s: float = 0.0) -> None:
        assert isinstance(address, Address)
        # With retries, pymodbus would send an unanswered write again unseen.
        self._client = AsyncModbusTcpClient(address.host, port=address.port, retries=0, reconnect_delay=0)
        self._client.ctx.framer = _ForgivingFramer(DecodePDU(is_server=False))
        self._address, self._min_gap_s = address, min_gap_s

    @property
    def is_connected(self) -> bool:
        return self._client.connected

    def close(self) -> None:
        self._client.close()

    async def read(self, unit: int, timeout_s: float, table: str, addresses: range) -> list[int]:
        client = self._client
        read = {
            "holding": client.read_holding_registers,
            "input": client.read_input_registers,
            "coil": client.read_coils,
            "discrete": client.read_discrete_inputs,
        }[table]
        what = f"the read at {table} register {addresses.start}"
        reply = await self._ask(
            what, timeout_s, lambda: read(addresses.start, count=len(addresses), device_id=unit)
        )
        if table in ("coil", "discrete"):
            if not 0 <= len(reply.bits) - len(addresses) < 8:
                raise DeviceError(f"{what} gave {len(reply.bits)} bits, not {len(addresses)}")
            return [int(bit) for bit in reply.bits[: len(addresses)]]
        if len(reply.registers) != len(addresses):
            raise DeviceError(f"{what} gave {len(reply.registers)} registers, not {len(addresses)}")
        return list(reply.registers)

    async def write(
        self, unit: int, timeout_s: float, address: int, words: list[int], function: int | None = None
    ) -> None:
        client, what = self._client, f"the write at register {address}"
        if function == 5:
            reply = await self._ask(
                what, timeout_s, lambda: client.write_coil(address, bool(words[0]), device_id=unit)
            )
            echoed = reply.bits[:1] == words
        elif len(words) == 1 and function != 16:
            reply = await self._ask(
                what, timeout_s, lambda: client.write_register(address, words[0], device_id=unit)
            )
            echoed = reply.registers == words
        else:
            reply = await self._ask(
                what, timeout_s, lambda: client.write_registers(address, words, device_id=unit)
            )
            echoed = reply.count == len(words)
        if not echoed or reply.address != address:
            raise DeviceError(f"{what} was answered as another write")

    async def identify(self, unit: int, timeout_s: float) -> dict[str, str]:
        reply = await self._ask(
            "the request for its identity",
            timeout_s,
            lambda: self._client.read_device_information(device_id=unit),
        )
        objects = vars(reply)["information"]
        names = ("maker", "model", "firmware")
        return {name: objects.get(key, b"").decode(errors="replace") for key, name in enumerate(names)}

    async def _ask(
        self, what: str, timeout_s: float, request: Callable[[], Awaitable[ModbusPDU]]
    ) -> ModbusPDU:
        if self._min_gap_s:
            await asyncio.sleep(self._min_gap_s)
        self._client.ctx.comm_params.timeout_connect = timeout_s  # pymodbus times replies by it too
        try:
            if not self._client.connected and not await self._client.connect():
                raise NoAnswer(f"cannot connect to {self._address}")
            reply = await request()
        except (ModbusException, OSError, UnicodeError) as error:
            self.close()  # a dropped connection shows only as silence
            raise NoAnswer(f"{what} had no valid answer within {timeout_s:g} s") from error
        if reply.isError() and reply.exception_code in _GATEWAY_FAILURES:
            raise NoAnswer(f"{what} did not reach the unit: Modbus exception {reply.exception_code}")
        if reply.isError():
            raise Refused(
                f"{what} was refused with Modbus exception {reply.exception_code}", reply.exception_code
            )
        return reply
