"""Opens every bus, and keeps its devices in step with the plant."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

from hil.devices.modbus_bus import ModbusBus
from hil.devices.modbus_lines import serve_on_serial_line, serve_on_socket
from hil.devices.placement import Bus, Unservable, names_on
from hil.plant import Plant

if TYPE_CHECKING:
    from hil.devices.iec104 import Outstation

_TICK_S = 0.05
_MODBUS = ("modbus", "sunspec")
_PROTOCOLS = {"modbus-tcp": _MODBUS, "modbus-rtu": _MODBUS, "modbus-rtu-tcp": _MODBUS, "iec104": ("iec104",)}


@asynccontextmanager
async def serve_buses(
    plant: Plant, buses: Sequence[Bus], host: str = "127.0.0.1"
) -> AsyncIterator[list[str]]:
    """Yields each bus's url, as the site file takes it. The caller advances the plant, in the same loop."""
    async with AsyncExitStack() as stack:
        urls: list[str] = []
        ticks: list[Callable[[], None]] = []
        for bus in buses:
            _check(bus)
            if bus.scheme == "iec104":
                outstation = _outstation(plant, bus, host)
                ticks.append(outstation.tick)
                urls.append(await stack.enter_async_context(outstation.serve()))
                continue
            devices = ModbusBus(plant, bus.placements)
            ticks.append(devices.tick)
            if bus.scheme == "modbus-rtu":
                urls.append(stack.enter_context(serve_on_serial_line(devices, bus)))
            else:
                urls.append(await stack.enter_async_context(serve_on_socket(devices, bus, host)))
        ticking = asyncio.create_task(_keep_ticking(ticks))
        try:
            yield urls
        finally:
            ticking.cancel()
            await asyncio.wait([ticking])
            with suppress(asyncio.CancelledError):
                ticking.result()


def _check(bus: Bus) -> None:
    if bus.scheme not in _PROTOCOLS:
        raise Unservable(f"{names_on(bus)} cannot be served over {bus.scheme}; use {', '.join(_PROTOCOLS)}")
    for placement in bus.placements:
        if (protocol := placement.profile.get("protocol", "modbus")) not in _PROTOCOLS[bus.scheme]:
            fault = f"has a profile for {protocol}, which {bus.scheme} does not carry"
            raise Unservable(f"{placement.name} {fault}; change its profile or its bus")


def _outstation(plant: Plant, bus: Bus, host: str) -> "Outstation":
    try:
        from hil.devices.iec104 import Outstation
    except ImportError as error:
        mend = 'in a clone, run: pip install ".[iec104]"'
        raise Unservable(f"{names_on(bus)} cannot be served over IEC 104 without c104; {mend}") from error
    return Outstation(plant, bus, host)


async def _keep_ticking(ticks: Sequence[Callable[[], None]]) -> None:
    while True:
        await asyncio.sleep(_TICK_S)
        for tick in ticks:
            tick()
