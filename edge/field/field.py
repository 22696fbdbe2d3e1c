"""All of a site's devices. Each endpoint has one connection and one task, so a slow one delays no other."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from edge.field.driver import Command, Driver
from edge.field.modbus import ModbusLink
from edge.site.section import Address
from edge.site.site import Site


class _Endpoint:
    def __init__(self, address: Address) -> None:
        self.drivers: list[Driver] = []
        self._link = ModbusLink(address)
        self._work = asyncio.Event()
        self._round: asyncio.Future[None] | None = None
        self._closed = False
        self.task = asyncio.create_task(self._serve())

    def wake(self) -> None:
        self._work.set()

    def poll(self) -> asyncio.Future[None]:
        """Joins the round of reads that is under way, if there is one."""
        if self._round is None:
            self._round = asyncio.get_running_loop().create_future()
            self.wake()
        return self._round

    def close(self) -> None:
        self._closed = True  # pymodbus can turn a cancellation into an error of its own
        self.task.cancel()

    async def _serve(self) -> None:
        try:
            while not self._closed:
                await self._work.wait()
                self._work.clear()
                await self._write()
                if self._round is not None:
                    for driver in self.drivers:
                        await driver.read(self._link)
                    self._round.set_result(None)
                    self._round = None
        finally:
            self._link.close()

    async def _write(self) -> None:
        for driver in sorted(self.drivers, key=lambda driver: driver.is_silent):
            await driver.write(self._link)


class Field:
    def __init__(self, site: Site) -> None:
        self.drivers = {name: Driver(device) for name, device in site.devices.items()}
        self._endpoints = {url: _Endpoint(url) for url in {device.url for device in site.devices.values()}}
        for name, device in sorted(site.devices.items(), key=lambda item: item[1].kind != "meter"):
            self._endpoints[device.url].drivers.append(self.drivers[name])

    async def poll(self, patience_s: float | None) -> None:
        """Asks every device for a reading. With a patience, silent endpoints are not awaited."""
        rounds = []
        for endpoint in self._endpoints.values():
            if endpoint.task.done():
                raise RuntimeError("A field task has ended.") from endpoint.task.exception()
            round_ = endpoint.poll()
            if patience_s is None or not all(driver.is_silent for driver in endpoint.drivers):
                rounds.append(round_)
        if rounds:
            await asyncio.wait(rounds, timeout=patience_s)

    def write(self, commands: Mapping[str, Command]) -> None:
        """Returns at once; the writes follow."""
        for name, command in commands.items():
            self.drivers[name].command(command)
        for endpoint in self._endpoints.values():
            endpoint.wake()

    async def close(self) -> None:
        for endpoint in self._endpoints.values():
            endpoint.close()
        await asyncio.gather(
            *(endpoint.task for endpoint in self._endpoints.values()), return_exceptions=True
        )


@asynccontextmanager
async def open_field(site: Site) -> AsyncIterator[Field]:
    field = Field(site)
    try:
        yield field
    finally:
        await field.close()
