from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource

from edge.cli.assignments import number_between, parse_assignments
from edge.cli.common import BadInput, inert, json_option
from edge.cli.plane.common import opened, plane_option, settings
from edge.cli.plane.showing import echo_outcome
from edge.cli.plane.strategy import Times, record_strategy
from edge.plane import State
from edge.protocol.messages import (
    STRATEGIES,
    TIMESCALES_SHORTEST_FIRST,
    ProposalType,
    StrategyName,
    Timescale,
)
from edge.site.reading import one_of

_WALL_TIME = click.DateTime(["%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%d"])
_OF_A_STRATEGY = ("start", "end", "daily")
_OF_A_TABLE = ("unit", "encoding", "day", "date_order", "times", "columns", "sheet")


@click.command()
@click.argument("path", metavar="[FILE]", required=False, type=click.Path(path_type=Path, readable=False))
@click.option("--strategy", type=click.Choice(STRATEGIES), help="In place of FILE: leave batteries to this.")
@click.option("--from", "start", metavar="TIME", type=_WALL_TIME, help="Its start; by default, this minute.")
@click.option("--until", "end", metavar="TIME", type=_WALL_TIME, help="Its end, such as 2027-01-31T21:00.")
@click.option("--daily", is_flag=True, help="Only between those two times of day, on each day.")
@click.option("--site", help="Needed unless the plane has only one.")
@click.option(
    "--as", "agent", metavar="NAME", help="The originator; needed unless plane.toml lists only one."
)
@click.option("--zone", help="Of the times given, such as Asia/Shanghai; by default, plane.toml's.")
@click.option(
    "--unit", type=click.Choice(["kW", "MW"], case_sensitive=False), help="If no heading gives one."
)
@click.option("--encoding", default="utf-8-sig", help="Of a CSV file that is not UTF-8, such as gbk.")
@click.option("--day", type=click.DateTime(["%Y-%m-%d"]), help="If the table gives only times.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="For dates such as 03/04/2027.")
@click.option("--times", type=click.Choice(["start", "end"]), help="Whether a time starts or ends its step.")
@click.option("--column", "columns", metavar="HEADER=TARGET", multiple=True, help="No target leaves it out.")
@click.option("--sheet", help="Of a workbook that has several.")
@click.option("--type", "proposal_type", type=click.Choice(get_args(ProposalType)), default="CONTROL_PLAN")
@click.option(
    "--timescale",
    type=click.Choice(TIMESCALES_SHORTEST_FIRST, case_sensitive=False),
    default="INTRADAY",
    help="Where plans overlap, the shortest governs. By default, intraday.",
)
@click.option(
    "--using",
    metavar="DEVICE",
    multiple=True,
    help="Serves a grid series or --strategy; by default, the batteries.",
)
@click.option("--soc", metavar="[DEVICE=]PCT", multiple=True, help="At the plan's start; by default, as now.")
@click.option("--uses", metavar="EVIDENCE", multiple=True, help="Data that the plan was made on.")
@click.option("--envelope", "envelope_id", metavar="ID", help="By default, one that covers it.")
@plane_option
@json_option
def propose(
    path: Path | None,
    strategy: StrategyName | None,
    start: datetime | None,
    end: datetime | None,
    daily: bool,
    site: str | None,
    agent: str | None,
    proposal_type: ProposalType,
    timescale: Timescale,
    using: tuple[str, ...],
    soc: tuple[str, ...],
    uses: tuple[str, ...],
    envelope_id: str | None,
    plane_path: Path,
    as_json: bool,
    day: datetime | None,
    columns: tuple[str, ...],
    **reading: Any,
) -> None:
    """Check and simulate a plan, and put it to a person unless an envelope covers it.

    FILE is a table as CSV or xlsx, or a payload as JSON. Positive is into the grid.
    With --strategy there is no file, and the gateway chooses the batteries' power.
    """
    _check_form(path, strategy, end)
    reading |= {"day": day and day.date(), "columns": dict(map(_column, columns))}
    with opened(plane_path) as plane:
        site = site or _the_only("--site", [each.id for each in plane.sites()], "`edge plane add-site`")
        agent = agent or _the_only("--as", list(settings().originators), "[originators.NAME]")
        batteries = [name for name, kind in plane.site(site).devices.items() if kind == "battery"]
        socs_pct = parse_assignments("--soc", soc, batteries, number_between(0, 100), bare=True)
        if path:
            call = plane.read_plan(site, path, agent=agent, **reading)
        else:
            assert strategy
            assert end
            times = Times(start, end, reading["zone"] or settings().zone, daily)
            call, using = record_strategy(plane, site, agent, strategy, using or batteries, times), ()
        dossier = plane.propose(
            site,
            call.id,
            agent=agent,
            type=proposal_type,
            timescale=timescale,
            uses=uses,
            envelope_id=envelope_id,
            using=using or None,
            socs_pct=socs_pct,
        )
    echo_outcome(dossier, as_json)
    click.get_current_context().exit(1 if dossier.state is State.REJECTED else 0)


def _check_form(path: Path | None, strategy: str | None, end: datetime | None) -> None:
    if (path is None) == (strategy is None):
        raise click.UsageError("Give either FILE or --strategy.")
    if strategy and end is None:
        raise click.UsageError("--strategy needs --until.")
    context = click.get_current_context()
    foreign, owner = (_OF_A_TABLE, "a table") if strategy else (_OF_A_STRATEGY, "--strategy")
    for option in context.command.params:
        if (
            option.name in foreign
            and context.get_parameter_source(option.name) is not ParameterSource.DEFAULT
        ):
            raise click.UsageError(f"{option.opts[0]} is for {owner}; leave it out.")


def _column(text: str) -> tuple[str, str]:
    header, equals, target = text.rpartition("=")
    if not equals:
        raise BadInput(inert(f"--column {text} names no target; write it as HEADER=TARGET."))
    return header, target


def _the_only(option: str, names: list[str], adds_one: str) -> str:
    if len(names) == 1:
        return names[0]
    mend = f"give {one_of(names)}" if names else f"the plane has none, so add one with {adds_one}"
    raise BadInput(inert(f"{option} is missing; {mend}."))
