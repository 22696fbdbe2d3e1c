from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click

from edge.cli.common import echo_json, echo_table, json_option
from edge.cli.plane.common import echo_lines
from edge.plane import PlaneError

if TYPE_CHECKING:
    from hil.fleet.bench import Drill

_MAX_LOSSES_SHOWN = 20
_TITLES = {
    "vet": "Propose, simulate and approve",
    "permit": "Permit: until all hold one",
    "bare_permit": "  a bare client",
    "killed_permit": "  with a worker killed",
    "permit_cpu": "  the workers' processor time",
    "revoke": "Revoke: until none holds one",
    "revoke_all": "  of that, in revoke_all",
    "bare_revoke": "  a bare client",
    "killed_revoke": "  with a worker killed",
    "confirm": "Revoke: until every receipt is in",
    "bare_confirm": "  a bare client",
    "killed_confirm": "  with a worker killed",
    "revoke_cpu": "  the workers' processor time",
}


@click.command()
@click.option(
    "--sites",
    "sizes",
    multiple=True,
    default=(100, 1000),
    type=click.IntRange(4, 2000),
    show_default=True,
    help="The size of a fleet. Repeat it to see the growth.",
)
@json_option
def bench(sizes: tuple[int, ...], as_json: bool) -> None:
    """Time permitting and revoking a simulated fleet, on a Mosquitto and a PostgreSQL of its own.

    Two workers share the sites, with and without one being killed. Fails if anything is lost.
    """
    drills = dict(_measure(sorted(set(sizes))))
    result = _figures(drills)
    if as_json:
        echo_json(result)
    else:
        echo_table(_rows(result))
    if faults := list(_faults(drills)):
        echo_lines(faults[:_MAX_LOSSES_SHOWN], err=True)
        raise click.ClickException(f"The benchmark has failed {len(faults)} of its checks.")
    click.echo("Nothing was lost.", err=as_json)


def _measure(sizes: list[int]) -> Iterator[tuple[int, "Drill"]]:
    from hil.processes import RigError

    try:
        from hil.fleet.bench import measure
        from hil.postgres import open_postgres
    except ModuleNotFoundError as error:
        raise click.ClickException(
            'This needs an extra; in a clone, run: pip install ".[postgres]"'
        ) from error

    try:
        with open_postgres("fsync=on", "synchronous_commit=on") as postgres:
            for size in sizes:
                click.echo(f"Measuring {size} sites.", err=True)
                yield size, measure(postgres, size)
    except (PlaneError, RigError) as error:
        raise click.ClickException(str(error)) from error


def _figures(drills: Mapping[int, "Drill"]) -> dict[str, Any]:
    """`growth` is the time a site in the largest fleet over that in the smallest, so 1 is linear."""
    fleets: list[dict[str, Any]] = [
        {
            "sites": size,
            "seconds": {name: round(drill.seconds[name], 3) for name in _TITLES},
            "ms_per_site": {name: round(1000 * drill.seconds[name] / size, 3) for name in _TITLES},
            "over_bare": {
                name: round(drill.seconds[name] / drill.seconds[f"bare_{name}"], 1)
                for name in ("permit", "revoke", "confirm")
            },
            "losses": drill.losses,
        }
        for size, drill in drills.items()
    ]
    first_ms, last_ms = fleets[0]["ms_per_site"], fleets[-1]["ms_per_site"]
    growth = {name: round(last_ms[name] / first_ms[name], 2) for name in _TITLES if first_ms[name]}
    return {"fleets": fleets, "growth": growth if len(fleets) > 1 else {}, "ok": not any(_faults(drills))}


def _rows(result: Mapping[str, Any]) -> Iterator[list[str]]:
    fleets, growth = result["fleets"], result["growth"]
    yield ["s (ms a site)", *(f"{fleet['sites']} sites" for fleet in fleets), "growth" if growth else ""]
    for name, title in _TITLES.items():
        times = (f"{fleet['seconds'][name]:.2f} ({fleet['ms_per_site'][name]:.2f})" for fleet in fleets)
        yield [title, *times, f"{growth[name]:.2f}" if name in growth else ""]


def _faults(drills: Mapping[int, "Drill"]) -> Iterator[str]:
    for size, drill in drills.items():
        if not drill.fell_due_together:
            yield f"Of {size} sites, some had no plan yet when the permits fell due; try a quieter machine."
        yield from (f"Of {size} sites, {loss}" for loss in drill.losses)
