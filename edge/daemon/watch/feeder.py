"""The network as the page draws it: buses, and the links between them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from edge.site.network import Network
from edge.site.site import Site

MAX_BUSES = 300


class Feeder:
    def __init__(self, site: Site, network: Network) -> None:
        self.omitted = len(network.buses_kv) if len(network.buses_kv) > MAX_BUSES else 0
        self._network, self._gear = network, site.switchgear
        self._sources = {source.bus for source in network.sources}
        self._loaded = {bus for bus, _ in network.injections_kva}
        self._devices_at: dict[str, list[str]] = defaultdict(list)
        self._earths_at: dict[str, list[str]] = defaultdict(list)
        for name, device in site.devices.items():
            if device.bus is not None:
                at = self._earths_at if device.kind == "earthing_switch" else self._devices_at
                at[device.bus].append(name)

    def view(self, flow: Mapping[str, Any], position_of: Callable[[str], str]) -> dict[str, object]:
        """`flow` is the checker's. A network too large to draw has only its extremes."""
        voltages_pu, loadings_pct = flow["voltages_pu"].values(), flow["loadings_pct"]
        most_loaded = max(loadings_pct, key=loadings_pct.get, default=None)
        return {
            "lowest_pu": min(voltages_pu, default=None),
            "highest_pu": max(voltages_pu, default=None),
            "most_loaded": most_loaded,
            "most_loaded_pct": loadings_pct.get(most_loaded),
            "looped": flow["looped"],
            "unknown_position": flow["unknown_position"],
            "transformers": [{"name": name, **heat} for name, heat in flow["transformers"].items() if heat],
            "buses": [] if self.omitted else self._buses(flow, position_of),
            "links": [] if self.omitted else self._branches(loadings_pct) + self._switches(position_of),
        }

    def _buses(self, flow: Mapping[str, Any], position_of: Callable[[str], str]) -> list[dict[str, object]]:
        network, dead = self._network, set(flow["dead_buses"])
        return [
            {
                "name": name,
                "kv": kv,
                "voltage_pu": flow["voltages_pu"].get(name),
                "limits_pu": network.voltage_limits_pu[name],
                "is_dead": name in dead,
                "is_source": name in self._sources,
                "is_loaded": name in self._loaded,
                "is_stub": name in network.stubs,
                "devices": self._devices_at.get(name, []),
                "earths": [(each, position_of(each)) for each in self._earths_at.get(name, ())],
            }
            for name, kv in network.buses_kv.items()
        ]

    def _branches(self, loadings_pct: Mapping[str, float]) -> list[dict[str, object]]:
        return [
            {
                "name": branch.name,
                "kind": "transformer" if branch.name in self._network.transformers else "line",
                "buses": branch.buses,
                "loading_pct": loadings_pct.get(branch.name),
            }
            for branch in self._network.branches
        ]

    def _switches(self, position_of: Callable[[str], str]) -> list[dict[str, object]]:
        """One that is no device is where the site file says."""
        return [
            {
                "name": name,
                "kind": self._gear[name].kind if name in self._gear else "fixed_switch",
                "buses": buses,
                "position": position_of(name) if name in self._gear else "closed" if closed else "open",
                "is_normally_open": not closed,
            }
            for name, buses, closed in self._network.switches
        ]
