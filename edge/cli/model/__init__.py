"""`edge model`. Its commands load without their extras, to name them."""

import click

from edge.cli.model.bench import bench
from edge.cli.model.delivery import rollback, send
from edge.cli.model.evaluate import evaluate
from edge.cli.model.train import train


@click.group(commands=[train, evaluate, bench, send, rollback])
def model() -> None:
    """Train a forecaster, back-test it, and send it to a gateway."""
