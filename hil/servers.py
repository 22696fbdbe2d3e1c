"""Runs a plant in real time, with each device behind its own Modbus TCP server on loopback.

These are pymodbus's, with a fixed map, so they share nothing with the gateway. `hil.devices` serves any
profile for trials, and has to read that profile to do so.
"""

import asyncio
import math
import struct
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from hil.plant import Battery, Meter, Plant, Unit
from hil.switchgear import CLOSED, OPEN, Switch

_TICK_S = 0.02
_REGISTER_COUNT = 16
_SETPOINT_KW, _SETPOINT_KVAR, _POSITION_COMMAND = 10, 12, 10
# Two registers each, from address 0. A meter counts import as positive.
_METER_SCALES = {
    "p_kw": -0.001,
    "q_kvar": -0.001,
    "frequency_hz": 0.0001,
    "voltage_v": 0.01,
    "current_a": 0.001,
    "ambient_c": 0.01,
    "top_oil_c": 0.01,
}
_NO_VALUE = (0x8000, 0)


def _words(value: float, scale: float = 0.001) -> tuple[int, ...]:
    raw = value / scale
    return struct.unpack(">HH", struct.pack(">i", round(raw))) if abs(raw) < 2**31 - 1 else _NO_VALUE


def _unit_device(unit: Unit) -> SimDevice:
    def read() -> list[int]:
        soc = round(unit.soc_pct * 10) if isinstance(unit, Battery) else 0xFFFF
        return [*_words(unit.reported_kw), soc, *_words(unit.reported_kvar)]

    def write(address: int, words: list[int]) -> bool:
        if len(words) != 2 or address not in (_SETPOINT_KW, _SETPOINT_KVAR):
            return False
        value = struct.unpack(">i", struct.pack(">HH", *words))[0] / 1000
        if address == _SETPOINT_KW:
            unit.command(value)
        else:
            unit.setpoint_kvar = value
        return True

    return _device(unit, read, write)


def _meter_device(meter: Meter) -> SimDevice:
    def read() -> list[int]:
        shown = meter.readings
        return [
            w for point, scale in _METER_SCALES.items() for w in _words(shown.get(point, math.nan), scale)
        ]

    return _device(meter, read, lambda _address, _words: False)


def _switch_device(switch: Switch) -> SimDevice:
    def write(address: int, words: list[int]) -> bool:
        if is_command := address == _POSITION_COMMAND and words in ([OPEN], [CLOSED]):
            switch.command("closed" if words == [CLOSED] else "open")
        return is_command

    return _device(switch, lambda: [switch.position, int(switch.local)], write)


def _device(
    device: Unit | Meter | Switch, read: Callable[[], list[int]], write: Callable[[int, list[int]], bool]
) -> SimDevice:
    async def act(
        _code: int, _start: int, address: int, _count: int, registers: list[int], values: Any
    ) -> Any:
        if not device.online:
            return ExcCodes.GATEWAY_NO_RESPONSE
        if values:
            return None if write(address, list(values)) else ExcCodes.ILLEGAL_ADDRESS
        words = read()
        registers[: len(words)] = words
        return None

    return SimDevice(
        1, [SimData(0, count=_REGISTER_COUNT, values=0, datatype=DataType.REGISTERS)], action=act
    )


async def _serve(plant: Plant, listening: Future[dict[str, int]], stopping: threading.Event) -> None:
    devices = {name: _meter_device(meter) for name, meter in plant.meters.items()}
    devices |= {name: _unit_device(unit) for name, unit in plant.units.items()}
    devices |= {name: _switch_device(switch) for name, switch in plant.switchgear.items()}
    servers: dict[str, Any] = {
        name: ModbusTcpServer(device, address=("127.0.0.1", 0)) for name, device in devices.items()
    }
    try:
        for server in servers.values():
            await server.serve_forever(background=True)
        listening.set_result(
            {name: server.transport.sockets[0].getsockname()[1] for name, server in servers.items()}
        )
        started_s = time.monotonic() - plant.now_s
        while not stopping.is_set():
            await asyncio.sleep(_TICK_S)
            plant.advance(time.monotonic() - started_s - plant.now_s)
    finally:
        for server in servers.values():
            await server.shutdown()


@contextmanager
def serve_plant(plant: Plant) -> Iterator[dict[str, int]]:
    """Yields the port of each device."""
    listening: Future[dict[str, int]] = Future()
    stopping = threading.Event()
    thread = threading.Thread(target=lambda: asyncio.run(_serve(plant, listening, stopping)), daemon=True)
    thread.start()
    try:
        yield listening.result(timeout=30)
    finally:
        stopping.set()
        thread.join()
