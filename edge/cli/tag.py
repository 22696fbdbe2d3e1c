from pathlib import Path

import click

from edge.cli.common import BadInput, device_argument, echo_json, inert, json_option, site_argument
from edge.cli.latch import set_latch
from edge.daemon.clock import wall_ms
from edge.daemon.tag_targets import cannot_tag
from edge.site.site import load_site, state_dir_of
from edge.store import latches

_MAX_REASON_CHARS = 200


@click.command()
@site_argument
@device_argument
@click.option("--reason", required=True, metavar="TEXT", help="Who hangs the tag, and why.")
@json_option
def tag(site_path: Path, device: str, reason: str, as_json: bool) -> None:
    """Bar every step from moving a switch or door lock, until `edge untag`."""
    if not reason.strip() or len(reason) > _MAX_REASON_CHARS or not reason.isprintable():
        raise BadInput(f"--reason is of no use on a tag; give 1 to {_MAX_REASON_CHARS} printable characters.")
    state_dir = state_dir_of(site_path)

    def save() -> None:
        if complaint := cannot_tag(device, load_site(site_path)):
            raise BadInput(inert(complaint))
        latches.latch_tag(state_dir, device, latches.Tag(reason, wall_ms()))

    running = set_latch(state_dir, "tag", {"device": device, "reason": reason}, save)
    if as_json:
        echo_json({"device": device, "tagged": True, "daemon_running": running})
    else:
        click.echo(
            f"Tagged: the gateway will not move {device}.{'' if running else ' No daemon is running.'}"
        )
