import click


@click.group()
def hil() -> None:
    """Try the daemon against a simulated plant."""
