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

    def save() -> Reply:
        if complaint := cannot_tag(device, load_site(site_path)):
            raise BadInput(inert(complaint))
        replaced = latches.load_tags(state_dir).get(device)
        latches.latch_tag(state_dir, device, latches.Tag(reason, wall_ms()))
        return {"replaced": replaced._asdict() if replaced else None}

    running, reply = set_latch(state_dir, "tag", {"device": device, "reason": reason}, save)
    replaced = reply.get("replaced")
    if replaced and (not as_json or "error" in reply):  # a tag that the disk refuses replaces it too
        click.echo(f"Replaced {format_tag(replaced)}", err=as_json)
    fail_on_error(reply)
    if as_json:
        echo_json({"device": device, "tagged": True, "replaced": replaced, "daemon_running": running})
    else:
        click.echo(
            f"Tagged: the gateway will not move {device}.{'' if running else ' No daemon is running.'}"
        )
