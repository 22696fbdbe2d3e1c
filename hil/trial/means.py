"""Starts and wires what a trial acts through: device servers, a broker, the plane and the gateway."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from edge.site.section import Address
from hil.devices import serve_buses
from hil.processes import Broker
from hil.trial.central import Central
from hil.trial.gateways import LocalGateway, RemoteGateway, UnderTrial
from hil.trial.hooks import Hooks
from hil.trial.relay import Relay
from hil.trial.rig_file import Bench
from hil.trial.scenario import Scenario
from hil.trial.stage import Stage

_LOOPBACK = "127.0.0.1"


@dataclass
class Means:
    stage: Stage
    urls: dict[str, str]  # of the simulated devices
    own_link: tuple[Broker, Relay] | None  # None if the broker is the engineer's
    central: Central
    site_path: Path
    site_text: str  # a hook may move the file
    hooks: Hooks
    gateway: UnderTrial


async def set_up(
    scenario: Scenario, bench: Bench, stage: Stage, now_s: Callable[[], float], cleanup: AsyncExitStack
) -> Means:
    """The gateway is not started yet."""
    rigged, host = scenario.rigged, bench.listen or _LOOPBACK
    site_folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="edge-trial-")))
    processes = cleanup.enter_context(ExitStack())

    buses = list(rigged.simulated_buses().values())
    served = await cleanup.enter_async_context(serve_buses(stage.plant, buses, host))
    urls = {
        placement.name: url
        for bus, url in zip(buses, served, strict=True)
        for placement in bus.placements
        if bus.serial_path is None  # else the gateway keeps its own end of the cable
    }

    own_link = None
    if bench.table.broker:
        for_plane = for_gateway = bench.table.broker
    else:
        broker_folder = Path(processes.enter_context(TemporaryDirectory(prefix="edge-broker-")))
        broker = Broker(broker_folder)
        own_link = broker, Relay(broker.port)
        processes.callback(broker.kill)
        await asyncio.to_thread(broker.start)
        for_plane = Address("mqtt", _LOOPBACK, broker.port)
        for_gateway = await cleanup.enter_async_context(own_link[1].listen(host))
    central = Central(rigged, for_plane, now_s)
    cleanup.push_async_callback(central.close)

    site_path, hooks = rigged.write(site_folder, str(for_gateway), urls), Hooks(bench, site_folder)
    gateway: UnderTrial = RemoteGateway(hooks)
    if not bench.is_remote:
        acts = {event.do for event in scenario.timeline}
        gateway = LocalGateway(site_path, acts, rigged.site.longest_curve_s, processes)
    return Means(stage, urls, own_link, central, site_path, site_path.read_text("utf-8"), hooks, gateway)
