from pathlib import Path

import click

from edge.cli.common import echo_json, json_option, site_argument
from edge.cli.latch import set_stop
from edge.site.site import state_dir_of


@click.command()
@site_argument
@json_option
def release(site_path: Path, as_json: bool) -> None:
    """Lift a stop. Plans that still have authority resume."""
    running = set_stop(state_dir_of(site_path), False)
    if as_json:
        echo_json({"stopped": False, "daemon_running": running})
    else:
        click.echo("Released." if running else "Released. No daemon is running.")
