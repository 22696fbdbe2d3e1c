from pathlib import Path

import click

from edge.cli.common import echo_json, echo_table, json_option
from edge.site.pandapower_file import read_pandapower
from edge.site.reading import BadFile


@click.group()
def network() -> None:
    """Work with a network model."""


@network.command()
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path, readable=False))
@json_option
def solve(path: Path, as_json: bool) -> None:
    """Solve the AC power flow of a radial network in a pandapower JSON file."""
    from edge.control.network.flow import NoSolution, NotRadial, solve_network

    model, buses = read_pandapower(path)
    try:
        flow = solve_network(model)
    except NotRadial as error:
        raise BadFile(f"{path}: {error}.") from error
    except NoSolution as error:
        raise click.ClickException(str(error)) from error
    voltages_pu = {bus: flow.voltages_pu.get(bus) for bus in buses}
    if as_json:
        echo_json({"vm_pu": voltages_pu, "loading_pct": flow.loadings_pct, "losses_kw": flow.losses_kw})
        return
    voltages = [(bus, "dead" if pu is None else f"{pu:.5f} pu") for bus, pu in voltages_pu.items()]
    echo_table([("bus", "voltage"), *voltages])
    click.echo()
    echo_table([("branch", "loading"), *((name, f"{pct:.1f} %") for name, pct in flow.loadings_pct.items())])
    click.echo(f"\nLosses: {flow.losses_kw:.2f} kW")
