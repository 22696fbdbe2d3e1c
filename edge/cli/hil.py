import click

from edge.cli.hil_simulate import simulate


@click.group()
def hil() -> None:
    """Try the daemon against a simulated plant."""


hil.add_command(simulate)
