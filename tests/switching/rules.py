"""The five preventions in the yard, as a graph search. It must import nothing from the gateway."""

from functools import cache
from itertools import product

import networkx as nx

from tests.switching.yard import BAY, BREAKERS, BUSES, DISCONNECTORS, EARTHS, LINES

SWITCHES = BREAKERS | DISCONNECTORS


@cache
def _islands(edges):
    graph = nx.Graph(edges)
    graph.add_nodes_from(BUSES)
    return {bus: frozenset(island) for island in nx.connected_components(graph) for bus in island}


def _metal(closed):
    return tuple(ends for name, ends in SWITCHES.items() if name in closed)


def bars(closed):
    return _islands(_metal(closed))


def sections(closed):
    return _islands((*_metal(closed), *LINES.values()))


def zones(closed):
    """A breaker isolates nothing."""
    return sections(closed | BREAKERS.keys())


def buses_of(target):
    return SWITCHES.get(target) or ((EARTHS[target],) if target in EARTHS else BAY)


class Rules:
    """`closed` is the set of devices that are closed; for the door, that means locked."""

    def __init__(self, infeeds):
        self.sources = {"in", *infeeds}
        self.loaded = {"B", *self.sources, *(bus for ends in LINES.values() for bus in ends)}

    def de_energised(self, closed, target):
        before, after = sections(closed), sections(closed ^ {target})
        return {
            bus
            for bus in BUSES
            for sources in ({"in"}, self.sources)
            if before[bus] & sources and not after[bus] & sources
        }

    def broken(self, closed, target):
        """Every rule that moving the target to its other position would break."""
        after, buses, rules = closed ^ {target}, buses_of(target), set()
        closes = target in after
        if target in DISCONNECTORS and self._switches_current(closed - {target}, *buses):
            rules.add("under_load")
        if target in SWITCHES and closes:
            exposed = zones(after)[buses[0]]
            if any(EARTHS[earth] in exposed for earth in closed & EARTHS.keys()):
                rules.add("closing_onto_earth")
            if "door" not in closed and exposed & set(BAY):
                rules.add("bay_unlocked")
        if (target in EARTHS and closes) or (target == "door" and not closes):
            if any(sections(closed)[bus] & self.sources for bus in buses):
                rules.add("live")
            elif any(zones(closed)[bus] & self.sources for bus in buses):
                rules.add("not_isolated")
        if target == "door" and not closes and not set(BAY) <= _earthed(closed):
            rules.add("not_earthed")
        if "door" not in closed and set(BAY) & _earthed(closed) - _earthed(after):
            rules.add("bay_unlocked")
        return rules

    def allows_despite(self, closed, unknown, target):
        """Only if no switch on its section is in doubt, and it is safe however the others stand."""
        if target in unknown:
            return False
        section = set().union(*(sections(closed)[bus] for bus in buses_of(target)))
        locks_door = target == "door" and target not in closed
        if not locks_door and any(section & set(buses_of(name)) for name in unknown - {"door"}):
            return False
        guesses = product(*(((), (name,)) for name in unknown))
        return not any(self.broken(closed.union(*guess), target) for guess in guesses)

    def _switches_current(self, others, first, second):
        if second in bars(others)[first]:
            return False
        if not (sections(others)[first] | sections(others)[second]) & self.sources:
            return False
        open_breaker_ends = {bus for name, ends in BREAKERS.items() if name not in others for bus in ends}
        sides = bars(others)[first], bars(others)[second]
        return not any(side & open_breaker_ends and not side & self.loaded for side in sides)


def _earthed(closed):
    return {bus for earth in closed & EARTHS.keys() for bus in bars(closed)[EARTHS[earth]]}
