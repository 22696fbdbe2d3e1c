"""The `edge` command: one thin module a subcommand, imported only when it is called. Private."""

from importlib import import_module
from typing import Any

import click

from edge.cli.common import BadInput, inert
from edge.daemon.admin import NotRunning
from edge.daemon.state_dir import InUse
from edge.site.reading import BadFile
from edge.store.database import StoreError

_COMMANDS = (
    "demo",
    "init",
    "profiles",
    "scan",
    "check",
    "read",
    "compile",
    "doctor",
    "run",
    "commission",
    "status",
    "stop",
    "release",
    "tag",
    "untag",
    "restart",
    "journal",
    "network",
    "model",
    "plane",
    "hil",
    "bench",
)


class _Edge(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BadFile as error:
            raise BadInput(inert(str(error))) from error
        except BrokenPipeError:
            raise
        except (InUse, NotRunning, StoreError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Edge)
@click.version_option(package_name="vpp-edge")
def main() -> None:
    """The last gate before real equipment: signed plans in, checked setpoints out, safe fallback.

    Exit status: 0 good, 1 a check failed, 2 bad input.
    """
