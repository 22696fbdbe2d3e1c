import sys
from typing import Any

import click

from edge.cli.common import echo_json, echo_table, json_option

_BUDGET_US = 100


@click.command()
@click.option(
    "--cycles", default=20_000, type=click.IntRange(100, 1_000_000), show_default=True, help="Cycles to time."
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
    ours = {
        "step(), pass": result["reference"]["pass_us"],
        "step(), correct": result["reference"]["correct_us"],
    }
    if daemon_s:
        ours["step(), correct, in the daemon"] = result["daemon"]["step_us"]
    result["ok"] = all(timing["p99"] < _BUDGET_US for timing in ours.values())
    if as_json:
        echo_json(result)
    else:
        _echo(result, ours)
    sys.exit(0 if result["ok"] else 1)


def _echo(result: dict[str, Any], timings: dict[str, Any]) -> None:
    peer = result["daqp"]
    if peer:
        timings = timings | {"daqp, from scratch": peer["cold_us"], "daqp, warm-started": peer["warm_us"]}
    rows = [(name, *(f"{figure:.1f}" for figure in timing.values())) for name, timing in timings.items()]
    click.echo(
        f"{result['reference']['devices']} devices in {result['reference']['groups']} groups, on {result['machine']}\n"
    )
    echo_table([("µs", "p50", "p99", "max"), *rows])
    if peer:
        click.echo(
            f"\nThe whole step is {peer['cold_ratio']} times as fast as daqp's correction alone from scratch, and "
            f"{peer['warm_ratio']} times warm-started.\nTheir answers differ by {peer['difference']:.0e} of rating at most."
        )
    else:
        click.echo("\ndaqp is not installed; the `bench` extra adds it as a peer.")
    if not result["ok"]:
        click.echo(f"A p99 is over the budget of {_BUDGET_US} µs.")
