"""A simulated plant that stands in for a site's devices, at the addresses that its site file gives."""

import asyncio
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

from edge.site.bus import BusAddress, SerialAddress
from edge.site.reading import BadFile, parse_toml
from edge.site.section import Address, Contradiction
from edge.site.site import load_site, site_file
from hil.devices import serve_buses
from hil.plant import Plant
from hil.processes import Broker, RigError
from hil.trial.conditions import DeviceConditions, PlantTable
from hil.trial.probe import TICK_S
from hil.trial.rig_file import load_bench
from hil.trial.stage import Stage
from hil.trial.trial_site import TrialSite

_LOOPBACK = "127.0.0.1"
_TOLD_EVERY_S = 0.5
_DELAYS_IN_A_ROW = 4  # a unit's dead time, lag and report, and the meter's


class StandIn:
    def __init__(self, site_path: Path) -> None:
        """Raises BadFile, also for a device that is not on loopback: anyone could command it."""
        self._path = site_file(site_path)
        self.site = load_site(self._path)
        self._addresses = {
            device.url: self._on_loopback(name, device.url) for name, device in self.site.devices.items()
        }
        self._rigged = TrialSite(parse_toml(self._path), self._path, "", load_bench(None))

    def plant(self, socs_pct: Mapping[str, float], sun_pct: float, base_kw: float) -> Plant:
        """`base_kw` is positive into the grid. Raises BadFile and MissingExtra."""
        devices = {name: DeviceConditions(soc_pct=soc_pct) for name, soc_pct in socs_pct.items()}
        for name, device in self.site.devices.items():
            if device.kind == "pv":
                devices[name] = DeviceConditions(sun_kw=device.max_kw * sun_pct / 100)
        try:
            plant = Stage(self._rigged, PlantTable(base_load_kw=-base_kw, devices=devices)).plant
        except Contradiction as error:
            raise BadFile(f"{self._path}: {error.key} {error}.") from error
        for _ in range(_DELAYS_IN_A_ROW):  # until each unit is at its safe value, and the meters show it
            plant.advance(max(device.settle_s for device in self.site.devices.values()))
        return plant

    @contextmanager
    def broker(self) -> Iterator[Broker]:
        """Runs one at the site's `[mqtt] url`. Raises BadFile and RigError."""
        url = self.site.mqtt.url
        if url.scheme != "mqtt" or url.host not in (_LOOPBACK, "localhost"):
            mend = f'make it "mqtt://{_LOOPBACK}:PORT", or leave out --broker'
            raise BadFile(f"{self._path}: mqtt.url is {url}, where no broker can be started; {mend}.")
        try:  # or whatever listens there would be taken for the new broker
            socket.create_server((_LOOPBACK, url.port)).close()
        except OSError as error:
            mend = "if a broker is there already, leave out --broker"
            raise RigError(f"No broker can be started at {url} ({error.strerror}); {mend}.") from error
        with TemporaryDirectory(prefix="edge-broker-") as folder:
            broker = Broker(Path(folder), port=url.port)
            try:
                broker.start()
                yield broker
            finally:
                broker.kill()

    async def serve(self, plant: Plant, say: Callable[[str], None]) -> None:
        """Until it is cancelled. Raises Unservable."""
        async with AsyncExitStack() as servers:
            for url, bus in self._rigged.simulated_buses().items():
                _, host, port = self._addresses[url]
                await servers.enter_async_context(serve_buses(plant, [bus._replace(port=port)], host))
            for name, device in self.site.devices.items():
                say(f"Serving {name} at {device.url}, unit {device.unit}.")
            await _run_in_real_time(plant, say)

    def _on_loopback(self, name: str, url: BusAddress) -> Address:
        if not isinstance(url, SerialAddress):
            host = _LOOPBACK if url.host == "localhost" else url.host
            with suppress(ValueError):
                if ip_address(host).is_loopback:
                    return url._replace(host=host)
        fault = f"is {url}, but simulated devices are served only on loopback"
        mend = f"in a copy of the site file, give it a port of {_LOOPBACK}"
        raise BadFile(f"{self._path}: devices.{name}.url {fault}; {mend}.")


async def _run_in_real_time(plant: Plant, say: Callable[[str], None]) -> None:
    started_s, told, tell_at_s = time.monotonic() - plant.now_s, "", 0.0
    while True:
        await asyncio.sleep(TICK_S)
        plant.advance(time.monotonic() - started_s - plant.now_s)
        if plant.now_s >= tell_at_s and (powers := describe_powers(plant)) != told:
            told, tell_at_s = powers, plant.now_s + _TOLD_EVERY_S
            say(f"{time.strftime('%H:%M:%S')}  {powers}")


def describe_powers(plant: Plant) -> str:
    powers_kw = {name: unit.p_kw for name, unit in plant.units.items()} | {"grid": plant.grid_kw}
    return "  ".join(f"{name} {power_kw:z6.1f}" for name, power_kw in powers_kw.items()) + " kW"
