import asyncio
import signal
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click

from edge.cli.assignments import number_between, parse_assignments
from edge.cli.common import inert, site_argument
from edge.site.section import LARGEST_KW


@click.command()
@site_argument
@click.option("--soc", multiple=True, metavar="[DEVICE=]PCT", help="The charge at the start.  [default: 50]")
@click.option(
    "--sun-pct",
    metavar="NUMBER",
    type=number_between(0, 100),
    default="100",
    show_default=True,
    help="What PV could give, of its rating.",
)
@click.option(
    "--base-kw",
    metavar="NUMBER",
    type=number_between(-LARGEST_KW, LARGEST_KW),
    default="0",
    show_default=True,
    help="All that is not controlled, negative for a load.",
)
@click.option("--broker", "with_broker", is_flag=True, help="Also run a broker at the site's [mqtt] url.")
def plant(site_path: Path, soc: tuple[str, ...], sun_pct: float, base_kw: float, with_broker: bool) -> None:
    """Serve a site file's devices, simulated, until stopped.

    Each is at the url that the file gives, which must be on loopback. Powers are printed as they change.
    """
    from hil.devices import Unservable
    from hil.feeder import MissingExtra
    from hil.processes import RigError
    from hil.stand_in import StandIn

    stand_in = StandIn(site_path)
    batteries = [name for name, device in stand_in.site.devices.items() if device.kind == "battery"]
    socs_pct = parse_assignments("--soc", soc, batteries, number_between(0, 100), bare=True)
    try:
        simulated = stand_in.plant(socs_pct, sun_pct, base_kw)
        with ExitStack() as cleanup:
            if with_broker:
                _say(f"Running {cleanup.enter_context(stand_in.broker()).name} at {stand_in.site.mqtt.url}.")
            asyncio.run(_until_stopped(stand_in.serve(simulated, _say)))
    except (MissingExtra, RigError, Unservable) as error:
        raise click.ClickException(inert(f"{str(error).rstrip('.')}.")) from error


def _say(line: str) -> None:
    click.echo(inert(line))


async def _until_stopped(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    for number in (signal.SIGINT, signal.SIGTERM):
        task.get_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await task
