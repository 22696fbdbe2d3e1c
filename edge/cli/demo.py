import signal
import sys
import textwrap

import click

from edge.cli.common import echo_json, json_option


@click.command()
@click.option("--fast", is_flag=True, help="Leave out the pauses for reading.")
@json_option
def demo(fast: bool, as_json: bool) -> None:
    """Show the whole story on a simulated site, with the real plane and daemon."""
    try:
        from hil.demo import run_demo
    except ModuleNotFoundError as error:
        mend = 'in a clone, run: pip install ".[demo]"'
        raise click.ClickException(f"The demo needs {error.name}; {mend}") from error
    from hil.processes import RigError

    def say(line: str) -> None:
        click.echo(textwrap.fill(line, 100, subsequent_indent="     ") if line else "", err=as_json)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that what it started is ended too
    try:
        result = run_demo(say, pause_s=0 if fast else 2.5)
    except RigError as error:
        raise click.ClickException(str(error)) from error
    if as_json:
        echo_json(result)
    sys.exit(0 if result["ok"] else 1)
