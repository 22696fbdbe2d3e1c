from pathlib import Path

import click

from edge.cli.assignments import number_between, parse_assignments
from edge.cli.common import BadInput, echo_json, echo_table, json_option
from edge.site.pandapower_file import read_pandapower
from edge.site.reading import BadFile
from edge.site.section import LARGEST_KW
from edge.site.site import load_site


@click.group()
def network() -> None:
    """Work with a network model."""


@network.command()
@click.argument("path", metavar="FILE", type=click.Path(path_type=Path, readable=False))
@click.option("--kw", multiple=True, metavar="DEVICE=KW", help="The power of a site's device.  [default: 0]")
@json_option
def solve(path: Path, kw: tuple[str, ...], as_json: bool) -> None:
    """Solve the AC power flow of a radial network.

    FILE is a pandapower JSON file, or a site file (*.toml) or its folder.
    """
    from edge.control.network.flow import NoSolution, NotRadial, solve_network
    from edge.dry_run.flows import nameplate_loadings_pct, solve_site

    try:
        if path.is_dir() or path.suffix.lower() == ".toml":
            site = load_site(path)
            if site.network is None:
                raise BadFile(f"{path}: network is missing; add a [network] table.")
            powers = parse_assignments("--kw", kw, site.controlled, number_between(-LARGEST_KW, LARGEST_KW))
            flow, model = solve_site(site, powers), site.network.model
            flow = flow._replace(loadings_pct=nameplate_loadings_pct(site, flow))
            buses = [bus for bus in model.buses_kv if bus not in model.stubs]
        elif kw:
            raise BadInput("--kw names a device of a site; give a site file, or leave it out.")
        else:
            model, buses = read_pandapower(path)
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
