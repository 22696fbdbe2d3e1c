import click

from edge.cli.common import echo_json, echo_table, json_option
from edge.cli.hil_plant import plant
from edge.cli.hil_run import run, serve
from edge.cli.hil_simulate import simulate
from edge.site.reading import parse_toml


@click.command("list")
@json_option
def list_scenarios(as_json: bool) -> None:
    """Name the shipped scenarios, and the folder to copy them from."""
    from hil.scenarios import FOLDER, shipped_paths

    paths = shipped_paths()
    titles = {name: parse_toml(path)["title"] for name, path in paths.items()}
    if as_json:
        echo_json({name: {"title": titles[name], "path": str(path)} for name, path in paths.items()})
    else:
        echo_table(titles.items())
        click.echo(f"\nThey are in {FOLDER}.")


@click.group(commands=[list_scenarios, plant, run, serve, simulate])
def hil() -> None:
    """Try the daemon against a simulated plant."""
