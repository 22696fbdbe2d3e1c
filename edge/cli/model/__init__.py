"""`edge model`. Its commands load without their extras, to name them."""

import click


@click.group(commands=[])
def model() -> None:
    """Train a forecaster, back-test it, and send it to a gateway."""
