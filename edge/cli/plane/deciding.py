from pathlib import Path

import click

from edge.cli.common import json_option
from edge.cli.plane.common import (
    actor_option,
    await_receipts,
    confirm_signing,
    key_option,
    opened,
    plane_option,
    proposal_argument,
    reason_option,
    wait_option,
    yes_option,
)
from edge.cli.plane.showing import echo_outcome
from edge.plane import Key


@click.command()
@proposal_argument
@key_option
@yes_option
@plane_option
@json_option
def approve(proposal_id: str, key_path: Path, yes: bool, plane_path: Path, as_json: bool) -> None:
    """Read what a plan would change, and sign its approval."""
    key = Key.load(key_path)
    with opened(plane_path) as plane:
        request = plane.approval_request(proposal_id)
        confirm_signing(request.summary, yes=yes, as_json=as_json)
        echo_outcome(plane.approve(request.sign(key)), as_json)


@click.command()
@proposal_argument
@reason_option
@actor_option
@plane_option
@json_option
def reject(proposal_id: str, reason: str, actor: str, plane_path: Path, as_json: bool) -> None:
    """Turn down a proposal that has no permit."""
    with opened(plane_path) as plane:
        echo_outcome(plane.reject(proposal_id, actor=actor, reason=reason), as_json)


@click.command()
@click.argument("proposal_id", metavar="[ID]", required=False)
@click.option("--site", help="Every plan of this site.")
@click.option("--fleet", is_flag=True, help="Every plan of every site.")
@reason_option
@actor_option
@wait_option
@plane_option
@json_option
def revoke(
    proposal_id: str | None,
    site: str | None,
    fleet: bool,
    reason: str,
    actor: str,
    wait_s: float,
    plane_path: Path,
    as_json: bool,
) -> None:
    """End plans for good, and wait for the gateways to confirm it."""
    if (proposal_id is not None) + (site is not None) + fleet != 1:
        raise click.UsageError("Give exactly one of ID, --site and --fleet.")
    with opened(plane_path) as plane:
        if proposal_id is None:
            ids = plane.revoke_all(site, actor=actor, reason=reason)
        else:
            ids = [plane.revoke(proposal_id, actor=actor, reason=reason)]
        await_receipts(plane, ids, wait_s, as_json)
