"""Walks a network with its switches in their normal positions."""

from collections import defaultdict
from collections.abc import Iterable

from edge.site.network import Branch, Network, Switch

_OUTSIDE = ""  # the grid beyond the sources, which joins them all. No bus has this id


def standing_loop(network: Network) -> list[str]:
    """The elements of one loop, or of a path between two sources; first the one that closes it.

    Empty if there is none. A ring of switches alone is one bus, and no loop.
    """
    closed = [switch for switch in network.switches if switch.closed]
    links = [(element.name, element.buses) for element in closed]
    links += [(source.name, (_OUTSIDE, source.bus)) for source in network.sources]
    links += [(element.name, element.buses) for element in network.branches]
    leaders = {bus: bus for bus in (_OUTSIDE, *network.buses_kv)}

    def leader(bus: str) -> str:
        while leaders[bus] != bus:
            leaders[bus] = leaders[leaders[bus]]
            bus = leaders[bus]
        return bus

    for index, (name, (first, second)) in enumerate(links):
        if index >= len(closed) and leader(first) == leader(second):
            ways = _ways_from([first], links[:index])
            loop = [name]
            while way := ways[second]:
                loop.append(way[0])
                second = way[1]
            return loop
        leaders[leader(first)] = leader(second)
    return []


def reach(buses: Iterable[str], elements: Iterable[Switch | Branch]) -> set[str]:
    """These buses, and all that the elements join them to."""
    return set(_ways_from(buses, [(element.name, element.buses) for element in elements]))


def is_fed_backwards(network: Network, branch: Branch) -> bool:
    """Whether the grid lies beyond its second bus."""
    closed = [switch for switch in network.switches if switch.closed]
    others = [other for other in network.branches if other is not branch]
    return branch.buses[1] in reach([source.bus for source in network.sources], [*closed, *others])


def _ways_from(
    starts: Iterable[str], links: list[tuple[str, tuple[str, str]]]
) -> dict[str, tuple[str, str] | None]:
    """For each bus that can be reached: the link to it, and the bus before."""
    neighbours = defaultdict(list)
    for name, (first, second) in links:
        neighbours[first].append((name, second))
        neighbours[second].append((name, first))
    ways: dict[str, tuple[str, str] | None] = dict.fromkeys(starts)
    queue = list(ways)
    for bus in queue:
        for name, other in neighbours[bus]:
            if other not in ways:
                ways[other] = name, bus
                queue.append(other)
    return ways
