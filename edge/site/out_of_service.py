"""`in_service = false` is a modelling flag that nobody watches, so to the interlocks it isolates nothing."""

from collections.abc import Iterable
from itertools import permutations
from typing import NamedTuple

from edge.site.network import Network, Switch
from edge.site.radial import reach


class LeftOut(NamedTuple):
    """An element of a file that is out of service, or touches a bus that is."""

    name: str
    buses: list[str]
    feeds: bool


def keep_for_interlocks(network: Network, elements: Iterable[LeftOut]) -> None:
    """Nothing can be watched on a bus that is out of service, so each way to one is a boundary."""
    inside, infeeds = network.buses_kv, []
    ways_out: list[tuple[str, str]] = []
    beyond: list[Switch] = []
    for name, buses, feeds in elements:
        infeeds += [(f"{name} (out of service)", bus) for bus in buses if feeds and bus in inside]
        for near, far in permutations(buses, 2):
            if near not in inside and far not in inside:
                beyond.append(Switch(name, (near, far), False))
            elif far not in inside:
                ways_out.append((near, far))
                infeeds.append((f"bus {far} (out of service)", near))
            elif near in inside and near < far:
                network.open_links.append(Switch(name, (near, far), False))
    # Two ways into the same part are joined too, so that nothing is closed onto an earth across it.
    entrances: dict[str, str] = {}
    for near, far in ways_out:
        if far in entrances:
            network.open_links.append(Switch(f"bus {far}", (entrances[far], near), False))
        else:
            entrances |= dict.fromkeys(reach([far], beyond), near)
    network.infeeds[:0] = infeeds  # a refusal names a bus's last, which should be one in service
