"""All of a site's devices. Each endpoint has one connection and one task, so a slow one delays no other."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from edge.field.driver import Command, Driver, Operation
from edge.field.endpoint import Endpoint
from edge.site.section import Address
from edge.site.site import Site


class Field:
    def __init__(self, site: Site) -> None:
        self.drivers = {name: Driver(device) for name, device in site.devices.items()}
        sharing: dict[Address, list[Driver]] = {}
        for name, device in sorted(site.devices.items(), key=lambda item: item[1].kind != "meter"):
            sharing.setdefault(device.url, []).append(self.drivers[name])
        self._endpoints = [Endpoint(url, drivers) for url, drivers in sharing.items()]

    async def poll(self, patience_s: float | None) -> None:
        """Asks every device for a reading, and waits for those that answered last time."""
        rounds = []
        for endpoint in self._endpoints:
            if endpoint.task.done():
                raise RuntimeError("A field task has ended.") from endpoint.task.exception()
            round_ = endpoint.poll()
            if not endpoint.is_silent:
                rounds.append(round_)
        if rounds:
            await asyncio.wait(rounds, timeout=patience_s)

    def write(self, commands: Mapping[str, Command]) -> None:
        """Returns at once; the writes follow."""
        for name, command in commands.items():
            self.drivers[name].command(command)
        for endpoint in self._endpoints:
            endpoint.wake()

    def offer(self, name: str, operation: Operation) -> None:
        """Returns at once. The operation shows whether it has gone out."""
        self.drivers[name].offer(operation)
        self.write({})

    async def close(self) -> None:
        for endpoint in self._endpoints:
            endpoint.close()
        await asyncio.gather(*(endpoint.task for endpoint in self._endpoints), return_exceptions=True)


@asynccontextmanager
async def open_field(site: Site) -> AsyncIterator[Field]:
    field = Field(site)
    try:
        yield field
    finally:
        await field.close()
