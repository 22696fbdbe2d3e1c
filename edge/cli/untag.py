from pathlib import Path

import click

from edge.cli.common import BadInput, device_argument, echo_json, inert, json_option, site_argument
from edge.cli.latch import set_latch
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

    def save() -> None:
        if complaint := cannot_untag(device, latches.load_tags(state_dir)):
            raise BadInput(inert(complaint))
        latches.latch_tag(state_dir, device, None)

    running = set_latch(state_dir, "untag", {"device": device}, save)
    if as_json:
        echo_json({"device": device, "tagged": False, "daemon_running": running})
    else:
        click.echo("The tag is lifted." if running else "The tag is lifted. No daemon is running.")
