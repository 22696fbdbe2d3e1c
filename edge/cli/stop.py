from pathlib import Path

import click

from edge.cli.common import echo_json, json_option, site_argument
from edge.cli.latch import set_stop
from edge.site.site import state_dir_of


@click.command()
@site_argument
@json_option
def stop(site_path: Path, as_json: bool) -> None:
    """Take every device down its safe curve, until `edge release`."""
    running, _ = set_stop(state_dir_of(site_path), True)
    if as_json:
        echo_json({"stopped": True, "daemon_running": running})
    elif running:
        click.echo("Stopped: the devices are following their safe curves.")
    else:
        click.echo("The stop is saved, but no daemon is running: no device is told until one starts.")
