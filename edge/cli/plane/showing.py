from pathlib import Path
from typing import TYPE_CHECKING

import click

from edge.cli.common import echo_json, json_option
from edge.cli.plane.common import (
    echo_lines,
    echo_rows,
    opened,
    plain,
    plane_option,
    poll,
    proposal_argument,
    site_option,
    when,
)
from edge.plane import State
from edge.plane.states import OPEN, SHORT_ID_CHARS

if TYPE_CHECKING:
    from edge.plane import Dossier

_STATE = click.Choice(State, case_sensitive=False)


@click.command("list")
@site_option
@click.option(
    "--state", "states", type=_STATE, metavar="STATE", multiple=True, help="Only those in this state."
)
@click.option("--all", "ended_too", is_flag=True, help="Also those that have ended.")
@click.option("--last", type=click.IntRange(1, 10**9), default=1000, show_default=True)
@plane_option
@json_option
def list_proposals(
    site: str | None, states: tuple[State, ...], ended_too: bool, last: int, plane_path: Path, as_json: bool
) -> None:
    """List the proposals that are still open."""
    with opened(plane_path) as plane:
        listed = plane.proposals(site=site, states=states or (() if ended_too else OPEN), count=last)
    if as_json:
        echo_json(plain(listed))
        return
    rows = [
        (each.id[:SHORT_ID_CHARS], each.site, each.state, each.agent, when(each.from_ms), when(each.to_ms))
        for each in listed
    ]
    echo_rows(("id", "site", "state", "by", "from", "to"), rows, "There are none.")


@click.command()
@proposal_argument
@click.option("--until", type=_STATE, metavar="STATE", help="First wait until it has reached this state.")
@click.option(
    "--wait-s", type=click.FloatRange(0, 1e8), default=600.0, show_default=True, help="For --until."
)
@plane_option
@json_option
def show(proposal_id: str, until: State | None, wait_s: float, plane_path: Path, as_json: bool) -> None:
    """Show a proposal, with each of its transitions."""
    with opened(plane_path) as plane:
        if until:
            poll(
                lambda: _has_reached(now := plane.dossier(proposal_id), until) or now.state not in OPEN,
                wait_s,
            )
        dossier = plane.dossier(proposal_id)
        summary = [] if until else plane.describe(proposal_id)
    if as_json:
        echo_json(plain(dossier))
    else:
        echo_lines([f"Proposal {dossier.id}", *summary, ""])
        rows = [(when(each.at_ms), each.state, each.actor, each.grounds) for each in dossier.history]
        echo_rows(("at", "state", "by", "grounds"), rows, "")
        for each in dossier.deliveries[-1:]:
            answer = each.answer or ("no receipt yet" if each.is_being_sent else "no receipt")
            answer = "it has ended the plan" if (each.kind, answer) == ("ending", "expired") else answer
            echo_lines(["", f"The last {each.kind}, of {when(each.at_ms)}: {answer}."])
    if until and not _has_reached(dossier, until):
        raise click.ClickException(f"It is {dossier.state}, and has not reached {until}.")


def _has_reached(dossier: "Dossier", state: State) -> bool:
    """Since it last turned stale."""
    states = [each.state for each in reversed(dossier.history)]
    return state in (states[: states.index(State.STALE) + 1] if State.STALE in states else states)


def echo_outcome(dossier: "Dossier", as_json: bool) -> None:
    if as_json:
        echo_json(plain(dossier))
        return
    short_id, decision = dossier.id[:SHORT_ID_CHARS], dossier.history[-1]
    echo_lines([f"{short_id} is {dossier.state}. {decision.grounds}"])
    if dossier.state is State.PENDING_HUMAN:
        echo_lines(f"Warning: {warning}" for warning in dossier.warnings)
        signed = f"{len(dossier.approvers)} of {dossier.approvers_needed} approvers have signed"
        echo_lines(f"Signed by {name}." for name in dossier.approvers)
        click.echo(f"{signed}. To see it and sign: edge plane approve {short_id} --key FILE")
