from pathlib import Path

import click

from edge.cli.common import (
    BadInput,
    device_argument,
    echo_json,
    fail_on_error,
    inert,
    json_option,
    site_argument,
)
from edge.cli.latch import Reply, format_tag, set_latch
from edge.daemon.tag_targets import cannot_untag
from edge.site.site import state_dir_of
from edge.store import latches


@click.command()
@site_argument
@device_argument
@json_option
def untag(site_path: Path, device: str, as_json: bool) -> None:
    """Lift a tag. A sequence that it halted stays halted."""
    state_dir = state_dir_of(site_path)

    def save() -> Reply:
        tags = latches.load_tags(state_dir)
        if complaint := cannot_untag(device, tags):
            raise BadInput(inert(complaint))
        latches.latch_tag(state_dir, device, None)
        return {"lifted": tags[device]._asdict()}

    running, reply = set_latch(state_dir, "untag", {"device": device}, save)
    fail_on_error(reply)
    if as_json:
        echo_json({"device": device, "tagged": False, "lifted": reply["lifted"], "daemon_running": running})
    else:
        click.echo(f"Lifted {format_tag(reply['lifted'])}")
        if not running:
            click.echo("No daemon is running.")
