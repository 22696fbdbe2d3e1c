from dataclasses import asdict
from pathlib import Path

import click

from edge.cli.assignments import number_between
from edge.cli.common import (
    BadInput,
    check_devices,
    echo_json,
    echo_table,
    inert,
    json_option,
    site_argument,
)
from edge.commissioning.mends import Mend, Mender
from edge.commissioning.moves import Moves, pacing_s
from edge.commissioning.readiness import NotReady, check_gateway, check_readings
from edge.commissioning.report import Finding, Report, exchange, write_report
from edge.commissioning.signers import Signers
from edge.commissioning.terminal import unattended
from edge.commissioning.trial import Trial
from edge.daemon.lifetime import run_daemon
from edge.site.reading import listed
from edge.site.site import Site, load_site, site_file

_UNKNOWN = "could not tell"


@click.command()
@site_argument
@click.argument("names", metavar="[DEVICE]...", nargs=-1)
@click.option(
    "--move-pct",
    metavar="NUMBER",
    type=number_between(1, 25),
    default="10",
    show_default=True,
    help="The size of the move, of each device's rating.",
)
@click.option(
    "--wait-s",
    metavar="NUMBER",
    type=number_between(1, 120),
    help="The longest that a move may take to show.  [default: twice the settle_s, and at least 10]",
)
@click.option(
    "--keys",
    "key_folders",
    metavar="DIR",
    multiple=True,
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    help="Private keys that the site file trusts.  [default: keys, beside the site file]",
)
@click.option("--yes", is_flag=True, help="Do not ask before moving.")
@json_option
def commission(
    site_path: Path,
    names: tuple[str, ...],
    move_pct: float,
    wait_s: float | None,
    key_folders: tuple[Path, ...],
    yes: bool,
    as_json: bool,
) -> None:
    """Move each device a little, and check signs, scales and settle_s against the meters.

    Ctrl-C or `edge stop` returns to the safe values. The exit status is 1 if anything is wrong, or could not
    be told.
    """
    path, site = site_file(site_path), load_site(site_path)
    testable = [name for name, device in site.devices.items() if Moves.can_test(device)]
    if not testable:
        raise BadInput(f"{path}: has no battery, PV or load without stages, so there is nothing to move.")
    check_devices(names, testable, "a battery, PV or load without stages")
    moves = Moves.of(site, names or testable, move_pct, wait_s)
    signers, mender = Signers.found_in(key_folders or [path.parent / "keys"], site), Mender(path, site)
    try:
        check_gateway(site)
        check_readings(site, moves.sizes_kw)
        _announce(site, moves)
        if not yes:
            click.confirm("Is it safe to move them now?", abort=True, err=True)
            check_gateway(site)  # the question may have stood for a while
    except NotReady as error:
        raise click.ClickException(inert(f"Nothing was moved. {error}")) from error

    _tell("Loading the checker. Without `edge compile`, the first time takes a while.")
    resting = moves.at_rest(site)
    trial = Trial(resting, moves, signers)
    with unattended():
        run_daemon(path.absolute(), resting, pilot=trial.pilot)

    report, grid_kw = write_report(site, trial.record, mender), trial.record.grid_at_rest_kw
    passes = report.passes and not trial.unconfirmed
    if as_json:
        echo_json({"ok": passes, **_as_fields(site, report), "grid_at_rest_kw": grid_kw})
    else:
        _echo_report(site, report, grid_kw)
        reached = [name for name in site.controlled if name not in trial.unconfirmed]
        if kept := [name for name in reached if not site.hands_back(name)]:
            click.echo(f"Left at the safe value until `edge run`: {listed(kept)}.")
    if trial.unconfirmed:
        raise click.ClickException(
            f"{listed(trial.unconfirmed)} may not be at the safe value; check on site."
        )
    if not passes:
        raise SystemExit(1)


def _tell(line: str) -> None:
    click.echo(line, err=True)


def _announce(site: Site, moves: Moves) -> None:
    _tell("Every device first goes to its safe value. Then one at a time is moved to and fro:")
    for name, device in site.controlled.items():
        move = f"moved by up to {moves.sizes_kw[name]:g} kW" if name in moves.sizes_kw else "not moved"
        end = "handed back" if site.hands_back(name) else "left there until `edge run`"
        pacing = (
            f" in steps {pacing_s(device):g} s apart" if pacing_s(device) and name in moves.sizes_kw else ""
        )
        _tell(f"  {name}: set to {device.safe_kw:g} kW, {move}{pacing}, then {end}")


def _as_fields(site: Site, report: Report) -> dict[str, object]:
    findings = report.findings.items()
    return {
        "devices": {name: asdict(each) for name, each in findings if name in site.controlled},
        "meters": {
            name: {
                "reversed": each.sign and each.sign == "wrong",
                "scale": each.scale,
                "settle_s": each.settle_s,
            }
            for name, each in findings
            if name not in site.controlled
        },
        "mends": [mend._asdict() for mend in report.mends],
        "alternatives": [
            {"condition": condition, "mends": [mend._asdict() for mend in mends]}
            for condition, mends in report.alternatives.items()
        ],
    }


def _echo_report(site: Site, report: Report, grid_kw: float | None) -> None:
    click.echo()
    rows = (_row(name, finding, name not in site.controlled) for name, finding in report.findings.items())
    echo_table([("device", "sign", "scale", "settle_s"), *rows])
    click.echo()
    for name, finding in report.findings.items():
        if finding.note:
            click.echo(inert(f"{name}: {finding.note}."))
    if grid_kw is not None:
        click.echo(
            f"By the grid meter, the site was {exchange(grid_kw)} at the safe values. Check that it was."
        )
    for mend in report.mends:
        _echo_mend(mend)
    for condition, mends in report.alternatives.items():
        click.echo(f"\n{condition}:")
        for mend in mends:
            _echo_mend(mend, indent="    ")
    click.echo()
    if report.passes:
        click.echo("All that was tested is as the site file says.")
    elif report.mends or report.alternatives:
        click.echo("Check each change against the device's manual, make it, and test again.")


def _row(name: str, finding: Finding, is_meter: bool) -> tuple[str, ...]:
    sign = "reversed" if is_meter and finding.sign == "wrong" else finding.sign
    return name, sign or _UNKNOWN, finding.scale or _UNKNOWN, str(finding.settle_s or _UNKNOWN)


def _echo_mend(mend: Mend, indent: str = "") -> None:
    lines = ["", mend.why]
    if mend.line:
        lines += [f"In {mend.file}, under [{mend.table}]:", f"    {mend.line}"]
    for line in lines:
        click.echo(inert(line and indent + line))
