import asyncio
from pathlib import Path
from typing import Any

import click

from edge.cli.common import echo_json, echo_table, format_reading, json_option, site_argument
from edge.daemon import admin
from edge.field.field import open_field
from edge.site.site import Site, load_site


@click.command()
@site_argument
@json_option
def read(site_path: Path, as_json: bool) -> None:
    """Read each device once, and write nothing.

    A running daemon is asked instead, since many devices take only one connection.
    """
    site = load_site(site_path)
    try:
        status = admin.ask(site.state_dir, "status")
        devices = status["meters"] | status["devices"] | status["switchgear"]
    except admin.NotRunning:
        devices = asyncio.run(_read_devices(site))
    if as_json:
        echo_json({name: device["reading"] for name, device in devices.items()})
    else:
        echo_table((name, format_reading(device["reading"])) for name, device in devices.items())
    if faults := [
        f"{name}: {device['read_error']}" for name, device in devices.items() if device["read_error"]
    ]:
        raise click.ClickException("; ".join(faults) + ".")


async def _read_devices(site: Site) -> dict[str, Any]:
    async with open_field(site) as field:
        await field.poll(patience_s=None)
        return {name: driver.status() for name, driver in field.drivers.items()}
