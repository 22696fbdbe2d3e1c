from pathlib import Path

import click

from edge.cli.plane.common import explained, plane_option


@click.command()
@click.option(
    "--as", "agent", metavar="AGENT", required=True, help="The originator, as plane.toml names them."
)
@plane_option
def mcp(agent: str, plane_path: Path) -> None:
    """Offer tools to one AI agent, by MCP on standard input and output.

    It can read its sites, try plans and propose them. It cannot approve, sign or widen anything.
    """
    with explained():
        from edge.plane.agents.server import serve

        serve(plane_path, agent)
