"""Runs a plant in real time, with each device behind its own Modbus TCP server on loopback."""

import asyncio
import struct
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from hil.plant import Battery, Plant, Unit

METER = "meter"
_TICK_S = 0.02
_REGISTER_COUNT = 16
_SETPOINT_KW, _SETPOINT_KVAR = 10, 12


def _words(power_kw: float) -> tuple[int, ...]:
    return struct.unpack(">HH", struct.pack(">i", round(power_kw * 1000)))


def _unit_device(unit: Unit) -> SimDevice:
    async def act(
        _code: int, _start: int, address: int, _count: int, registers: list[int], values: Any
    ) -> Any:
        if not unit.online:
            return ExcCodes.GATEWAY_NO_RESPONSE
        if not values:
            soc = round(unit.soc_pct * 10) if isinstance(unit, Battery) else 0xFFFF
            registers[:5] = (*_words(unit.reported_kw), soc, *_words(unit.setpoint_kvar))
            return None
        if len(values) != 2 or address not in (_SETPOINT_KW, _SETPOINT_KVAR):
            return ExcCodes.ILLEGAL_ADDRESS
        value = struct.unpack(">i", struct.pack(">HH", *values))[0] / 1000
        if address == _SETPOINT_KW:
            unit.setpoint_kw = value
            unit.writes_kw.append(value)
        else:
            unit.setpoint_kvar = value
        return None

    return _device(act)


def _meter_device(plant: Plant) -> SimDevice:
    async def act(
        _code: int, _start: int, _address: int, _count: int, registers: list[int], _values: Any
    ) -> Any:
        registers[:2] = _words(-plant.meter_kw)
        return None if plant.meter_online else ExcCodes.GATEWAY_NO_RESPONSE

    return _device(act)


def _device(action: Any) -> SimDevice:
    return SimDevice(
        1, [SimData(0, count=_REGISTER_COUNT, values=0, datatype=DataType.REGISTERS)], action=action
    )


async def _serve(plant: Plant, listening: Future[dict[str, int]], stopping: threading.Event) -> None:
    devices = {METER: _meter_device(plant)} | {name: _unit_device(unit) for name, unit in plant.units.items()}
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
    """Yields the port of each unit, and of the meter."""
    listening: Future[dict[str, int]] = Future()
    stopping = threading.Event()
    thread = threading.Thread(target=lambda: asyncio.run(_serve(plant, listening, stopping)), daemon=True)
    thread.start()
    try:
        yield listening.result(timeout=30)
    finally:
        stopping.set()
        thread.join()
