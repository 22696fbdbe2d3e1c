"""Shows which check and seed catch each planted fault. It fails if one is missed, or the sound copy fails."""

import sys

import click

from tests.planted.faults import FAULTS
from tests.planted.search import first_failure

_SEARCHED_SEEDS = range(1, 201)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([fault.name for fault in FAULTS]), metavar="[FAULT]...")
def main(names):
    missed, seeds = [], set()
    for fault in FAULTS:
        if names and fault.name not in names:
            continue
        found = first_failure(fault, dict.fromkeys([fault.seed, *_SEARCHED_SEEDS]))
        if found is None or found["check"] == "crash":  # a crash shows only that the change was clumsy
            missed.append(fault.name)
            click.echo(f"{fault.name:22}MISSED  {found['detail'] if found else ''}")
        else:
            seeds.add(found["seed"])
            click.echo(f"{fault.name:22}{found['check']:11}seed {found['seed']:<5}{found['detail']}")
    if unchanged := first_failure(None, sorted(seeds)):
        click.echo(f"The unchanged copy FAILS seed {unchanged['seed']}: {unchanged['detail']}")
    else:
        click.echo(
            f"The unchanged copy passes those {len(seeds)} seeds. Missed: {', '.join(missed) or 'none'}."
        )
    sys.exit(1 if missed or unchanged else 0)


main()
