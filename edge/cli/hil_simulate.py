import re
import sys
from collections.abc import Mapping
from typing import Any

import click

from edge.cli.common import BadInput, echo_json, echo_table, json_option

_MOST_SEEDS = 1_000_000


@click.command()
@click.option(
    "--seed",
    "seed_text",
    default="1",
    show_default=True,
    metavar="N[-M]",
    help="One seed, or all from N to M.",
)
@click.option("--jobs", type=click.IntRange(1, 256), default=1, help="How many processes share the seeds.")
@json_option
def simulate(seed_text: str, jobs: int, as_json: bool) -> None:
    """Run the gateway's code in virtual time, under random sites, orders and faults.

    A seed repeats its run exactly. Nothing here opens a socket or touches a device.
    """
    seeds = _seeds(seed_text)
    try:
        import power_grid_model  # noqa: F401
    except ModuleNotFoundError as error:
        raise click.ClickException(
            f'The rig needs {error.name}; in a clone, run: pip install ".[hil]"'
        ) from error
    from hil.simulation.campaign import repeat_command, run_seeds, summarise

    results = []
    is_quiet = len(seeds) == 1 or not sys.stderr.isatty()
    with click.progressbar(run_seeds(seeds, jobs), len(seeds), file=sys.stderr, hidden=is_quiet) as progress:
        for result in progress:
            results.append(result)
            if (failure := result.failure) and not as_json:
                click.echo(f"FAILED  seed {result.seed}, check `{failure.check}`, at {failure.at_s:.3f} s")
                click.echo("\n".join([failure.detail, "The last events:", *failure.events]))
                click.echo(f"To repeat it: {repeat_command(result.seed)}\n")
    summary = summarise(results)
    if as_json:
        echo_json(summary)
    else:
        _echo(summary)
    sys.exit(0 if summary["ok"] else 1)


def _seeds(text: str) -> range:
    if found := re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", text):
        seeds = range(int(found[1]), int(found[2] or found[1]) + 1)
        if 0 < len(seeds) <= _MOST_SEEDS:
            return seeds
    raise BadInput(
        f"--seed takes a whole number, as 7, or a rising range of up to {_MOST_SEEDS:,}, as 1-100."
    )


def _echo(summary: Mapping[str, Any]) -> None:
    checks = summary["checks"].items()
    echo_table(
        [
            ("Check", "Count", "Of what"),
            *((check, f"{count:,}", what) for check, counts in checks for what, count in counts.items()),
        ]
    )
    click.echo(
        "\nFaults: " + ", ".join(f"{kind} {count:,}" for kind, count in summary["faults"].items()) + "\n"
    )
    mix = [
        (f"{each['cycle_s']:g} s", "yes" if each["network"] else "no", *_figures(each))
        for each in summary["mix"]
    ]
    heading = "Cycle", "Network", "Seeds", "Cycles", "Simulated", "CPU", "Times real time"
    echo_table([heading, *mix, *([("all", "", *_figures(summary))] if len(mix) > 1 else [])])
    if summary["seeds"] == 1:
        click.echo(f"\nDigest: {next(iter(summary['digests'].values()))}")
    failed = ", ".join(str(failure["seed"]) for failure in summary["failures"])
    click.echo(f"\nSeeds that failed: {failed}" if failed else "\nEvery check held.")


def _figures(totals: Mapping[str, float]) -> tuple[str, ...]:
    hours = totals["simulated_s"] / 3600
    span = f"{hours:.2f} h" if hours < 48 else f"{hours / 24:.1f} days"
    return (
        f"{totals['seeds']:,}",
        f"{totals['cycles']:,}",
        span,
        f"{totals['cpu_s']:.1f} s",
        f"{totals['times_real_time']:,}",
    )
