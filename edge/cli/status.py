from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from edge.cli.common import echo_json, echo_table, format_reading, inert, json_option, site_argument
from edge.daemon import admin
from edge.site.site import state_dir_of


@click.command()
@site_argument
@json_option
def status(site_path: Path, as_json: bool) -> None:
    """Ask the running daemon what it is doing."""
    reply = admin.ask(state_dir_of(site_path), "status")
    if as_json:
        echo_json(reply)
        return
    link, step_us = reply["link"], reply["step_us"]
    click.echo(f"Site {reply['site']}: {reply['mode']}")
    click.echo("Link: up" if link["connected"] else f"Link: down ({inert(link['error'] or 'connecting')})")
    if not reply["clock_trusted"]:
        click.echo("Clock: untrusted, until NTP sets it")
    if reply["store_error"]:
        click.echo(f"Store: cannot be written ({reply['store_error']})")
    for finding in reply["unmet_limits"]:
        click.echo(f"Cannot be met: {finding['detail']}")
    for plan in reply["plans"]:
        click.echo(
            f"Plan {plan['proposal_id']!r}: approved by {', '.join(plan['approvers'])}, "
            f"live until {_utc(plan['expires_at_ms'])}, held until {_utc(plan['hold_until_ms'])}"
        )
    click.echo(f"step(): {', '.join(f'{rank} {us} µs' for rank, us in step_us.items()).replace('_', '.')}\n")
    devices = reply["meters"] | reply["devices"]
    echo_table([("device", "mode", "setpoint", "reading", "notes"), *map(_row, devices, devices.values())])


def _utc(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _row(name: str, device: dict[str, Any]) -> tuple[str, ...]:
    notes = [device.get("cause", "").replace("_", " "), device["read_error"], device["write_error"]]
    notes += [
        f"{device[key]['action']}: {device[key]['detail']}"
        for key in ("fallback", "verdict")
        if key in device
    ]
    notes.append(None if device.get("following", True) else "not following")
    setpoint = f"{device['setpoint_kw']:g} kW" if "mode" in device else ""
    return (
        name,
        device.get("mode", ""),
        setpoint,
        format_reading(device["reading"]),
        "; ".join(filter(None, notes)),
    )
