"""`edge plane`: thin commands over `edge.plane.Plane`. They load without the `plane` extra, to name it."""

import click

from edge.cli.plane.bench import bench
from edge.cli.plane.deciding import approve, reject, revoke
from edge.cli.plane.envelope import envelope
from edge.cli.plane.mcp import mcp
from edge.cli.plane.propose import propose
from edge.cli.plane.records import calls, close, journal, notices, report
from edge.cli.plane.serve import serve
from edge.cli.plane.setting_up import add_site, evidence, init, key, sites
from edge.cli.plane.showing import list_proposals, show


@click.group()
def plane() -> None:
    """The central side: from a proposal to its permits, for one site or a fleet."""


for _command in (
    *(init, key, add_site, sites, evidence, serve, mcp),
    *(propose, list_proposals, show, approve, reject, revoke, envelope),
    *(report, notices, close, journal, calls, bench),
):
    plane.add_command(_command)
