"""`edge model`. Its commands load without their extras, to name them."""

import click

from edge.cli.model.delivery import rollback, send


@click.group(commands=[send, rollback])
def model() -> None:
    """Train a forecaster, back-test it, and send it to a gateway."""
