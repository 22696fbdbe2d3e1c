"""One device with a profile of the test's own, on a real socket. Its driver's clock moves only when told."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from edge.field import driver, flash, gauges, modbus_driver, outputs, readback, steering
from edge.field.driver import Command
from edge.field.modbus_driver import ModbusDriver
from edge.site.site import load_site
from tests.field.buses import link_to
from tests.field.server import SILENCE, open_server
from tests.field.support import meter
from tests.site.support import REMOVED, write_files

BATTERY = {"kind": "battery", "min_kw": -10, "max_kw": 10, "capacity_kwh": 20}
PV = {"kind": "pv", "max_kw": 10}
LOAD = {"kind": "load", "min_kw": -10}
READINGS = """
points.p_kw = { address = 0, type = "i16", scale = 0.001 }
points.soc_pct = { address = 1, type = "u16" }
"""
DAY_S = 86_400
_MIDNIGHT_S = 20_000 * DAY_S
_OUTAGE_TIMEOUT_S = 0.05


class Wired:
    def __init__(self, server, link, device):
        self.server, self.now_s = server, 0.0
        self._link, self._device, self._memory = link, device, {}
        self.restart()

    @property
    def values(self):
        return self.driver.values

    def restart(self):
        self.driver = ModbusDriver(self._device, self._memory)

    def put(self, address, *words):
        self.server.words.update({(1, address + at): word for at, word in enumerate(words)})

    def word(self, address):
        return self.server.words[1, address]

    def reads(self):
        """Of the last cycle, each as its address and count."""
        return [(request.address, request.count) for request in self.server.requests if not request.written]

    async def cycle(self, p_kw=None, after_s=0.1, **flags):
        """Returns the writes that reached the device, each as its address and words."""
        self.now_s += after_s
        self.server.requests.clear()
        await self.driver.visit(self._link, with_read=True)
        if p_kw is not None:
            self.driver.command(Command(p_kw, 0, lambda: None, **flags))
            await self.driver.visit(self._link, with_read=False)
        return self.server.writes()

    async def run(self, p_kw, for_s, cycle_s=0.5):
        return [write for _ in range(round(for_s / cycle_s)) for write in await self.cycle(p_kw, cycle_s)]

    async def part(self, hands_back):
        self.driver.part(hands_back)
        return await self.cycle()

    async def outage(self, cycles=2):
        timeout_s, self._device.timeout_s = self._device.timeout_s, _OUTAGE_TIMEOUT_S
        self.server.misbehave = lambda request: SILENCE
        for _ in range(cycles):
            await self.cycle()
        self.server.misbehave, self._device.timeout_s = lambda request: None, timeout_s


@asynccontextmanager
async def wired(folder, profile, **keys):
    """A meter, unless `keys` say otherwise."""
    async with open_server() as server:
        tables = {"grid": REMOVED, "devices": {"device": meter(server, **keys)}}
        if "kind" not in keys:
            tables["devices"]["other"] = meter(server, **PV, profile="full.toml", unit=2)
        device = load_site(write_files(folder, tables, f'name = "Test"\n{profile}')).devices["device"]
        with link_to(server.url) as link, pytest.MonkeyPatch.context() as patch:
            bench = Wired(server, link, device)
            clock = SimpleNamespace(monotonic=lambda: bench.now_s, time=lambda: _MIDNIGHT_S + bench.now_s)
            for module in (driver, flash, gauges, modbus_driver, outputs, readback, steering):
                patch.setattr(module, "time", clock)
            yield bench
