"""What control would give the page for a network that is not running."""

from edge.daemon.watch.feeder import Feeder
from tests.switching.yard import on_paper


def feeder_view(tables):
    site = on_paper(tables)
    flow = {
        "voltages_pu": dict.fromkeys(site.network.model.buses_kv, 1.0),
        "loadings_pct": {},
        "transformers": {},
        "dead_buses": [],
        "looped": False,
        "unknown_position": None,
    }
    return Feeder(site, site.network.model).view(flow, lambda name: site.devices[name].normally)
