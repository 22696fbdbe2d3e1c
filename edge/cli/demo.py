import signal
import sys
import textwrap
from contextlib import suppress

import click

from edge.cli.common import echo_json, json_option


@click.command()
@click.option("--fast", is_flag=True, help="Leave out the pauses for reading.")
@click.option("--keep", is_flag=True, help="Then leave the site and its page running, until Ctrl-C.")
@json_option
def demo(fast: bool, keep: bool, as_json: bool) -> None:
    """Show the whole story on a simulated site, with the real plane and daemon."""
    try:
        from hil.demo import open_demo
    except ModuleNotFoundError as error:
        mend = 'in a clone, run: pip install ".[demo]"'
        raise click.ClickException(f"The demo needs {error.name}; {mend}") from error
    from edge.plane import PlaneError
    from hil.processes import RigError

    def say(line: str) -> None:
        click.echo(textwrap.fill(line, 100, subsequent_indent="     ") if line else "", err=as_json)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that what it started is ended too
    try:
        with open_demo(say) as story:
            result = story.tell(pause_s=0 if fast else 2.5)
            if as_json:
                echo_json(result)
            if keep and result["ok"]:
                with suppress(KeyboardInterrupt):
                    signal.signal(signal.SIGTERM, signal.default_int_handler)  # now it is the way to end
                    say(f"The site runs on at {story.url} until Ctrl-C.")
                    story.linger()
    except (PlaneError, RigError) as error:
        raise click.ClickException(str(error)) from error
    sys.exit(0 if result["ok"] else 1)
