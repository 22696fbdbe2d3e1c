from pathlib import Path

import click

from edge.cli.common import echo_json, json_option, site_argument
from edge.cli.latch import format_restriction, release_dispatch, set_stop
from edge.site.site import state_dir_of


@click.command()
@site_argument
@click.option("--dispatch", is_flag=True, help="Lift what a dispatch centre has set, and not the local stop.")
@json_option
def release(site_path: Path, dispatch: bool, as_json: bool) -> None:
    """Lift the local stop. Plans that still have authority resume."""
    state_dir = state_dir_of(site_path)
    running, left = release_dispatch(state_dir) if dispatch else set_stop(state_dir, False)
    local_stop, restrictions = left.get("local_stop", False), left.get("restrictions", {})
    if as_json:
        stopped = local_stop or any(restriction["stop"] for restriction in restrictions.values())
        others = {"restrictions": restrictions} if restrictions else {}
        echo_json({"stopped": stopped, "daemon_running": running} | others)
        return
    click.echo("Released." if running else "Released. No daemon is running.")
    if local_stop:
        click.echo("The local stop still stands.")
    for source, restriction in restrictions.items():
        click.echo(f"Still restricted by {format_restriction(source, restriction)}")
