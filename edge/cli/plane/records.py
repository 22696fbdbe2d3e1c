"""The commands that read what the plane has kept."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from edge.cli.common import echo_json, json_option
from edge.cli.plane.common import (
    actor_option,
    brief,
    echo_lines,
    echo_rows,
    opened,
    plain,
    plane_option,
    proposal_argument,
    site_option,
    when,
)
from edge.plane.states import SHORT_ID_CHARS


@click.command()
@proposal_argument
@plane_option
@json_option
def report(proposal_id: str, plane_path: Path, as_json: bool) -> None:
    """Show what the gateway signed about how a plan ran."""
    with opened(plane_path) as plane:
        dossier = plane.dossier(proposal_id)
    if not dossier.reports:
        raise click.ClickException(f"It is {dossier.state}, and has no report.")
    if as_json:
        echo_json(dossier.reports)
    for each in () if as_json else dossier.reports:
        _echo_report(each)
    if dossier.proposal.payload.strategies and not as_json:
        click.echo("A strategy plans no energy, so its windows count only as metered.")


def _echo_report(report: Mapping[str, Any]) -> None:
    cause = f" ({report['cause']})" if report.get("cause") else ""
    span = f"from {when(report['from_ms'])} to {when(report['to_ms'])}"
    signed = f"The signature of {report['site']}'s gateway verifies."
    echo_lines([f"{report['outcome']}{cause}. It was permitted {span}. {signed}"])
    rows = [
        (
            target,
            *_each_way(series["planned_kwh"]),
            *_each_way(series["metered_kwh"]),
            f"{sum(series['metered_s']):.0f}",
        )
        for target, series in report["energy"].items()
    ]
    echo_rows(("kWh", "planned out", "planned in", "metered out", "metered in", "metered s"), rows, "")
    echo_lines(
        f"{each['device']} was corrected for {each['duration_s']:.0f} s by the rule {each['rule']}."
        for each in report["corrections"]
    )
    if report.get("step_count"):
        click.echo(f"{report['steps_done']} of its {report['step_count']} switching steps were done.")


def _each_way(steps_kwh: Sequence[float | None]) -> list[str]:
    known = [value for value in steps_kwh if value is not None]
    return [f"{sum(max(0.0, side * value) for value in known):.3f}" if known else "" for side in (1, -1)]


@click.command()
@site_option
@click.option("--all", "closed_too", is_flag=True, help="Also those that are closed.")
@plane_option
@json_option
def notices(site: str | None, closed_too: bool, plane_path: Path, as_json: bool) -> None:
    """List the reviews, escalations and alarms that are open."""
    with opened(plane_path) as plane:
        listed = plane.notices(site=site, closed_too=closed_too)
    if as_json:
        echo_json(plain(listed))
        return
    rows = [
        (
            *(each.id, when(each.opened_at_ms), each.site, each.kind, each.cause),
            (each.proposal or "")[:SHORT_ID_CHARS],
            each.detail + (f" Closed by {each.closed_by}: {each.conclusion}" if each.closed_by else ""),
        )
        for each in listed
    ]
    echo_rows(("number", "opened", "site", "kind", "cause", "proposal", "detail"), rows, "There are none.")


@click.command()
@click.argument("numbers", metavar="NUMBER...", type=int, nargs=-1, required=True)
@click.option("--conclusion", required=True, help="What was found, for the record.")
@actor_option
@plane_option
def close(numbers: tuple[int, ...], conclusion: str, actor: str, plane_path: Path) -> None:
    """Close notices that have been seen to."""
    with opened(plane_path) as plane:
        plane.close_notices(numbers, actor=actor, conclusion=conclusion)
    click.echo("Closed.")


@click.command()
@click.argument("site")
@plane_option
def journal(site: str, plane_path: Path) -> None:
    """Print a site's collected journal, for `edge journal verify` and `trace`."""
    with opened(plane_path) as plane:
        plane.export_journal(site, sys.stdout.buffer)


@click.command()
@click.option("--trace", "trace_id", metavar="ID", help="Only those of this trace.")
@click.option("--last", type=click.IntRange(1, 10**9), default=100, show_default=True)
@plane_option
@json_option
def calls(trace_id: str | None, last: int, plane_path: Path, as_json: bool) -> None:
    """List the recorded tool calls."""
    with opened(plane_path) as plane:
        listed = plane.calls(trace_id, count=last)
    if as_json:
        echo_json(plain(listed))
        return
    rows = [
        (
            when(each.at_ms),
            each.trace_id,
            each.agent,
            each.tool,
            brief(each.inputs),
            brief(each.error or ""),
        )
        for each in listed
    ]
    echo_rows(("at", "trace", "agent", "tool", "inputs", "error"), rows, "There are none.")
