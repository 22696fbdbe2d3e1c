"""The site's network with its devices at given powers."""

from collections.abc import Mapping
from dataclasses import replace

from edge.control.network.flow import Flow, solve_network
from edge.site.network import Network
from edge.site.site import Site


def model_of(site: Site) -> Network:
    assert site.network is not None
    return site.network.model


def solve_site(
    site: Site, powers_kva: Mapping[str, complex], closed: Mapping[str, bool] | None = None
) -> Flow:
    """Other devices are at zero, and other switches in their normal positions. Raises as `solve_network`."""
    model, closed = model_of(site), closed or {}
    injections_kva = [(str(site.devices[name].bus), power_kva) for name, power_kva in powers_kva.items()]
    switches = [switch._replace(closed=closed.get(switch.name, switch.closed)) for switch in model.switches]
    return solve_network(
        replace(model, switches=switches, injections_kva=model.injections_kva + injections_kva)
    )


def nameplate_loadings_pct(site: Site, flow: Flow) -> dict[str, float]:
    """The model rates a transformer with a heat table by its short-time ceiling."""
    heat = site.network.heat if site.network else {}
    return {
        name: pct * heat[name].max_load_pct / 100 if name in heat else pct
        for name, pct in flow.loadings_pct.items()
    }
