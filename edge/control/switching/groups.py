"""Which buses hang together, in each of the three senses that the interlocks need."""

from enum import IntEnum

from edge.control.kernel import NONE, kernel
from edge.control.records import Table
from edge.control.switching.image import Bus, Kind, Part, Supply, Switchgear


class Reach(IntEnum):
    BAR = 0  # through closed switches alone: one potential
    SECTION = 1  # through lines and transformers too: live or dead together
    ZONE = 2  # through all but disconnectors that are known to be open: not isolated from each other


@kernel
def group(gear: Switchgear, reach: Reach, opened: int) -> None:
    """Union-find, in which a bus points only at a lower one. The part `opened` is taken to be open."""
    buses = gear.buses
    for index, bus in enumerate(buses):
        bus.group, bus.group_supply = index, Supply.NONE
        bus.group_earthed = bus.group_is_near = False
    for index, part in enumerate(gear.parts):
        if index != opened and _joins(part, reach):
            first, second = _root(buses, part.first_bus), _root(buses, part.second_bus)
            buses[max(first, second)].group = min(first, second)
    for bus in buses:
        bus.group = buses[bus.group].group
        buses[bus.group].group_supply = max(buses[bus.group].group_supply, bus.supply)
    for index, part in enumerate(gear.parts):
        if part.kind == Kind.EARTHING_SWITCH and part.is_closed and index != opened:
            head(gear, part.first_bus).group_earthed = True
    _mark_near(gear)


@kernel
def head(gear: Switchgear, bus: int) -> Bus:
    return gear.buses[gear.buses[bus].group]


@kernel
def is_near(gear: Switchgear, part: Part) -> bool:
    """Whether it touches a group of the operation's. A door touches nothing."""
    if part.first_bus == NONE:
        return False
    return head(gear, part.first_bus).group_is_near or head(gear, part.second_bus).group_is_near


@kernel
def _mark_near(gear: Switchgear) -> None:
    operated = gear.operations[0].part
    part = gear.parts[operated]
    if part.first_bus != NONE:
        head(gear, part.first_bus).group_is_near = True
        head(gear, part.second_bus).group_is_near = True
    for entry in gear.entries:
        if entry.door == operated:
            head(gear, entry.bus).group_is_near = True


@kernel
def _joins(part: Part, reach: Reach) -> bool:
    if part.kind == Kind.EARTHING_SWITCH or part.kind == Kind.DOOR_LOCK:
        return False
    if reach == Reach.ZONE:
        return not (part.kind == Kind.DISCONNECTOR and part.is_open)
    return part.is_closed and (reach == Reach.SECTION or part.kind != Kind.BRANCH)


@kernel
def _root(buses: Table[Bus], index: int) -> int:
    while buses[index].group != index:
        buses[index].group = buses[buses[index].group].group
        index = buses[index].group
    return index
