"""All of a site's devices. Each endpoint has one connection and one task, so a slow one delays no other."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from operator import itemgetter
from typing import cast

from edge.field.driver import Command, Driver, Operation
from edge.field.endpoint import Endpoint
from edge.field.iec104.driver import Iec104Driver
from edge.field.iec104.endpoint import Iec104Endpoint
from edge.field.memory import Memory
from edge.field.modbus_driver import ModbusDriver
from edge.field.polling import poll_all
from edge.site.bus import BusAddress
from edge.site.device import Device
from edge.site.profiles.iec104 import Iec104Profile
from edge.site.section import Address
from edge.site.site import Site


class Field:
    def __init__(self, devices: Mapping[str, Device], observes: bool = False, grid_meter: str = "") -> None:
        """One that only `observes` drops every command here, so that no driver ever has one."""
        self.memory: Memory = {}
        self.observes = observes
        self.drivers: Mapping[str, Driver] = {name: self._driver(device) for name, device in devices.items()}
        sharing: dict[BusAddress, list[Driver]] = {}
        for driver in sorted(self.drivers.values(), key=lambda driver: driver.device.kind != "meter"):
            sharing.setdefault(driver.device.url, []).append(driver)
        self._endpoints = [
            _endpoint(url, on_it, self.drivers.get(grid_meter)) for url, on_it in sharing.items()
        ]
        # Tasks run in the order that they are woken, and one with only meters has nothing to write.
        has_only_meters = [all(each.device.kind == "meter" for each in on_it) for on_it in sharing.values()]
        by_haste = sorted(zip(has_only_meters, self._endpoints, strict=True), key=itemgetter(0))
        self._waking_order = [endpoint for _, endpoint in by_haste]

    def _driver(self, device: Device) -> Driver:
        if isinstance(device.profile, Iec104Profile):
            return Iec104Driver(device, device.profile)
        return ModbusDriver(device, self.memory)

    async def poll(self, patience_s: float | None) -> None:
        """Asks every device for a reading, and waits for those that answered last time."""
        await poll_all(self._endpoints, patience_s)

    def write(self, commands: Mapping[str, Command]) -> None:
        """Returns at once; the writes follow."""
        if self.observes:
            return
        for name, command in commands.items():
            self.drivers[name].command(command)
        for endpoint in self._waking_order:
            endpoint.wake()

    def offer(self, name: str, operation: Operation) -> None:
        """Returns at once. The operation shows whether it has gone out."""
        if not self.observes:
            self.drivers[name].offer(operation)
            self.write({})

    def part(self, hands_back: Mapping[str, bool]) -> None:
        """Returns at once. Each device named owes a write until it has been parted from."""
        if not self.observes:
            for name, is_handed_back in hands_back.items():
                self.drivers[name].part(is_handed_back)
            self.write({})

    async def close(self) -> None:
        for endpoint in self._endpoints:
            endpoint.close()
        await asyncio.gather(*(endpoint.task for endpoint in self._endpoints), return_exceptions=True)


def _endpoint(url: BusAddress, drivers: list[Driver], grid_meter: Driver | None) -> Endpoint | Iec104Endpoint:
    """The site file has seen to it that each device's profile suits its url."""
    if isinstance(url, Address) and url.scheme == "iec104":
        return Iec104Endpoint(url, cast(list[Iec104Driver], drivers))
    return Endpoint(url, cast(list[ModbusDriver], drivers), grid_meter)


@asynccontextmanager
async def open_field(site: Site, observes: bool = False) -> AsyncIterator[Field]:
    field = Field(site.devices, observes, site.grid.meter if site.grid else "")
    try:
        yield field
    finally:
        await field.close()
