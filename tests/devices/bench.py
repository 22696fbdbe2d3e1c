"""A plant behind its servers, and the gateway's own drivers at the other end. Plant time moves when told."""

import asyncio
import time
import tomllib
from contextlib import asynccontextmanager, closing
from pathlib import Path
from urllib.parse import urlsplit

from pymodbus.client import AsyncModbusTcpClient

import firmware_profiles
from edge.field.driver import Command, Operation
from edge.field.field import Field
from edge.site.device import Device
from hil.devices import Bus, Placement, serve_buses
from hil.plant import METER, Battery, Load, Plant, Pv
from hil.switchgear import Switch
from tests.field.support import PATIENT_S

SHIPPED = Path(firmware_profiles.__file__).parent
PROFILES = {path.stem: tomllib.loads(path.read_text()) for path in sorted(SHIPPED.glob("*.toml"))}
# Small enough for the smallest device that has a profile.
TABLES = {
    "battery": {"kind": "battery", "min_kw": -2.5, "max_kw": 2.5, "capacity_kwh": 5},
    "pv": {"kind": "pv", "max_kw": 5},
    "load": {"kind": "load", "min_kw": -6},
    "meter": {"kind": "meter"},
    "breaker": {"kind": "breaker", "buses": ["a", "b"]},
}
REACTIVE = {"min_kvar": -2, "max_kvar": 2}


def device(profile, kind, **keys):
    return TABLES[kind] | {"profile": profile} | keys


def plant_of(tables):
    """Every meter sees what the grid meter sees."""
    makers = {
        "battery": lambda table: Battery(capacity_kwh=1e6, soc_pct=62),
        "pv": lambda table: Pv(setpoint_kw=table["max_kw"], sun_kw=0.8 * table["max_kw"]),
        "load": lambda table: Load(setpoint_kw=table["min_kw"], demand_kw=-0.5 * table["min_kw"]),
    }
    units = {name: makers[table["kind"]](table) for name, table in tables.items() if table["kind"] in makers}
    meters = [name for name, table in tables.items() if table["kind"] == "meter"]
    plant = Plant(units, grid_meter=meters[0] if meters else METER)
    for name in meters[1:]:
        plant.add_meter(name)
    plant.switchgear = {name: Switch(closed=False) for name in tables if tables[name]["kind"] == "breaker"}
    return plant


def placements_of(tables, folder=None):
    placements = []
    for name, table in tables.items():
        profile = PROFILES.get(table["profile"]) or tomllib.loads((folder / table["profile"]).read_text())
        unit_id = table.get("unit", profile.get("defaults", {}).get("unit", 1))
        placements.append(Placement(name, table, profile, unit_id))
    return placements


async def until(is_so, step=None):
    async with asyncio.timeout(PATIENT_S / 2):
        while not is_so():
            await (step() if step else asyncio.sleep(0))
            await asyncio.sleep(0.002)


class Bench:
    def __init__(self, plant, url, field, restarted):
        self.plant, self.url, self.field, self.restarted = plant, url, field, restarted

    def wait(self, for_s):
        """The plant runs on, and the gateway says nothing."""
        for _ in range(100):
            self.plant.advance(for_s / 100)

    async def read(self, name="it"):
        self.plant.advance(0.001)
        await self.field.poll(None)
        return self.field.drivers[name].values

    async def read_until(self, is_so, name="it"):
        driver = self.field.drivers[name]
        await until(lambda: is_so(driver.values), lambda: self.read(name))
        return driver.values

    async def cycle(self, p_kw, q_kvar=0.0, name="it", on_written=lambda: None):
        await self.read(name)
        self.field.write({name: Command(p_kw, q_kvar, on_written)})

    async def set(self, p_kw, q_kvar=0.0, name="it"):
        """Returns the power at the terminals, once the device has confirmed the change."""
        confirmed = []
        await until(lambda: confirmed, lambda: self.cycle(p_kw, q_kvar, name, lambda: confirmed.append(True)))
        self.plant.advance(0.001)
        return self.plant.units[name].p_kw

    async def switch(self, closes, name="it"):
        commands = self.plant.switchgear[name].commands
        before, operation = len(commands), Operation(closes, time.monotonic() + PATIENT_S)
        await self.read(name)
        self.field.offer(name, operation)
        await until(lambda: len(commands) > before or operation.error)
        self.plant.advance(0.001)
        return operation

    async def part(self, hands_back, name="it"):
        self.field.part({name: hands_back})
        await until(lambda: not self.field.drivers[name].owes_write)
        self.plant.advance(0.001)


def scheme_for(profile):
    return "iec104" if profile.get("protocol") == "iec104" else "modbus-tcp"


@asynccontextmanager
async def served(scheme=None, folder=None, **tables):
    plant, placements = plant_of(tables), placements_of(tables, folder)
    async with serve_buses(plant, [Bus(scheme or scheme_for(placements[0].profile), placements)]) as (url,):
        yield plant, url


@asynccontextmanager
async def client_of(url):
    """For requests that the gateway would not make."""
    address = urlsplit(url)
    with closing(
        AsyncModbusTcpClient(address.hostname, port=address.port, timeout=PATIENT_S, retries=0)
    ) as client:
        assert await client.connect()
        yield client


@asynccontextmanager
async def gateway(plant, url, tables, folder=None):
    quick = {"url": url, "timeout_s": PATIENT_S, "stale_after_s": PATIENT_S}
    quick |= {} if url.startswith("iec104") else {"min_gap_s": 0}
    context = {"folder": folder or SHIPPED}
    field = Field(
        {name: Device.model_validate(quick | keys, context=context) for name, keys in tables.items()}
    )
    try:
        yield Bench(plant, url, field, lambda: gateway(plant, url, tables, folder))
    finally:
        await field.close()


@asynccontextmanager
async def bench_of(scheme=None, folder=None, **tables):
    async with served(scheme, folder, **tables) as (plant, url), gateway(plant, url, tables, folder) as bench:
        yield bench
