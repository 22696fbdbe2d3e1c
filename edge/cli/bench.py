from collections.abc import Iterator
from typing import Any

import click

from edge.cli.common import echo_json, echo_table, json_option

_BUDGET_US = 100
_CASES = {"reference": "Reference site, µs", "without_ramps": "Without ramps, µs"}
_LABELS = {
    "pass_us": "step(), passing",
    "correct_us": "step(), correcting",
    "step_us": "step(), correcting",
    "correction_us": "the correction alone",
    "daqp_cold_us": "daqp, from scratch",
    "daqp_warm_us": "daqp, warm-started",
}


@click.command()
@click.option(
    "--cycles", default=5000, type=click.IntRange(100, 1_000_000), show_default=True, help="Cycles to time."
)
@click.option(
    "--daemon-s",
    default=0.0,
    type=click.FloatRange(0, 1000),
    metavar="SECONDS",
    help="Also time step() inside a real daemon, on simulated devices, for this long.",
)
@json_option
def bench(cycles: int, daemon_s: float, as_json: bool) -> None:
    """Time step() on 64 devices in 8 nested groups, beside daqp if it is installed.

    Fails if a p99 is over 100 µs, or if daqp finds another answer.
    """
    from hil.bench import time_in_daemon, time_in_loop
    from hil.processes import RigError

    try:
        result = time_in_loop(cycles)
        if daemon_s:
            result["daemon"] = time_in_daemon(daemon_s)
    except RigError as error:
        raise click.ClickException(str(error)) from error
    steps = [result["reference"]["pass_us"], *(result[case]["correct_us"] for case in _CASES)]
    steps += [result["daemon"]["step_us"]] if daemon_s else []
    result["ok"] = all(timing["p99"] < _BUDGET_US for timing in steps)
    if as_json:
        echo_json(result)
    else:
        _echo(result)
    if not result["ok"]:
        raise click.ClickException(f"A p99 of step() is over the budget of {_BUDGET_US} µs.")


def _echo(result: dict[str, Any]) -> None:
    reference = result["reference"]
    click.echo(f"{reference['devices']} devices in {reference['groups']} groups, on {result['machine']}")
    for case, title in (*_CASES.items(), ("daemon", "In the daemon, µs")):
        if case in result:
            click.echo()
            echo_table([(title, "p50", "p99", "max", ""), *_rows(result[case])])
    if "daqp_difference" in reference:
        difference = max(result[case]["daqp_difference"] for case in _CASES)
        click.echo(f"\ndaqp's answers differ from ours by at most {difference:.0e} of rating.")
    else:
        click.echo("\ndaqp is not installed; the `bench` extra adds it as a peer.")


def _rows(case: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for key, label in _LABELS.items():
        if timing := case.get(key):
            note = ""
            if key.startswith("daqp"):
                alone, whole = (timing["p50"] / case[ours]["p50"] for ours in ("correction_us", "correct_us"))
                note = f"{alone:.1f} times the correction, {whole:.1f} times the whole step"
            yield label, *(f"{figure:.1f}" for figure in timing.values()), note
