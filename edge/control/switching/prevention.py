"""The five preventions. They read the topology and the positions, and nothing else."""

from edge.control.kernel import NONE, kernel
from edge.control.switching.groups import Reach, group, head, is_near
from edge.control.switching.image import Interlock, Kind, Part, Supply, Switchgear
from edge.control.switching.refusing import refuse


@kernel
def topology_allows(gear: Switchgear) -> bool:
    operation = gear.operations[0]
    part = gear.parts[operation.part]
    if part.kind == Kind.DOOR_LOCK and operation.closes:
        return _de_energises_as_named(gear)
    if not _section_is_known(gear):
        return False
    if part.kind == Kind.DOOR_LOCK:
        allowed = _is_dead_and_isolated(gear) and _bay_is_earthed(gear)
    elif not operation.closes:
        allowed = _leaves_open_bays_earthed(gear)
    elif part.kind == Kind.EARTHING_SWITCH:
        allowed = _is_dead_and_isolated(gear)
    else:
        allowed = _zone_may_be_energised(gear)
    if allowed and part.kind == Kind.DISCONNECTOR:
        allowed = _carries_no_current(gear, part)
    return allowed and _de_energises_as_named(gear)


@kernel
def _section_is_known(gear: Switchgear) -> bool:
    """Any switch on the section decides what is fed, and so how the power would flow afterwards."""
    group(gear, Reach.SECTION, NONE)
    for index, part in enumerate(gear.parts):
        if _is_unknown(part) and is_near(gear, part):
            return refuse(gear, Interlock.UNKNOWN_POSITION, index)
    return True


@kernel
def _de_energises_as_named(gear: Switchgear) -> bool:
    """Losing the grid counts even if a generator is left, which may not hold the voltage up."""
    operation = gear.operations[0]
    group(gear, Reach.SECTION, NONE)
    for index, bus in enumerate(gear.buses):
        bus.supply_before = head(gear, index).group_supply
    if not operation.closes:
        group(gear, Reach.SECTION, operation.part)
    wrong = NONE
    for index, bus in enumerate(gear.buses):
        bus.loses_supply = head(gear, index).group_supply < bus.supply_before
        if bus.loses_supply != bus.named and (bus.named or not bus.is_line_end) and wrong == NONE:
            wrong = index
    return wrong == NONE or refuse(gear, Interlock.WRONG_SWITCH, wrong)


@kernel
def _carries_no_current(gear: Switchgear, disconnector: Part) -> bool:
    operated, ends = gear.operations[0].part, (disconnector.first_bus, disconnector.second_bus)
    group(gear, Reach.SECTION, operated)
    if max(head(gear, ends[0]).group_supply, head(gear, ends[1]).group_supply) == Supply.NONE:
        return True
    group(gear, Reach.BAR, operated)
    first, second = gear.buses[ends[0]].group, gear.buses[ends[1]].group
    if first == second or _is_stub(gear, first) or _is_stub(gear, second):
        return True
    return refuse(gear, Interlock.UNDER_LOAD, operated)


@kernel
def _is_stub(gear: Switchgear, bar: int) -> bool:
    """Bare metal up to an open breaker. A bar that just ends may feed what the model leaves out."""
    for bus in gear.buses:
        if bus.group == bar and (bus.draws or bus.supply != Supply.NONE):
            return False
    found = False
    for part in gear.parts:
        if part.kind == Kind.BREAKER and part.is_open:
            found |= gear.buses[part.first_bus].group == bar or gear.buses[part.second_bus].group == bar
    return found


@kernel
def _is_dead_and_isolated(gear: Switchgear) -> bool:
    group(gear, Reach.SECTION, NONE)
    fed_from = _near_supply(gear)
    if fed_from != NONE:
        return refuse(gear, Interlock.LIVE, fed_from)
    group(gear, Reach.ZONE, NONE)
    fed_from = _near_supply(gear)
    return fed_from == NONE or _refuse_in_zone(gear, Interlock.NOT_ISOLATED, fed_from)


@kernel
def _near_supply(gear: Switchgear) -> int:
    for index, bus in enumerate(gear.buses):
        if bus.supply != Supply.NONE and head(gear, index).group_is_near:
            return index
    return NONE


@kernel
def _zone_may_be_energised(gear: Switchgear) -> bool:
    """An open breaker does not keep an earth, or a person, apart from what is closed."""
    group(gear, Reach.ZONE, NONE)
    for index, part in enumerate(gear.parts):
        if part.kind == Kind.EARTHING_SWITCH and not part.is_open and is_near(gear, part):
            if _is_unknown(part):
                return refuse(gear, Interlock.UNKNOWN_POSITION, index)
            return _refuse_in_zone(gear, Interlock.CLOSING_ONTO_EARTH, index)
    for entry in gear.entries:
        if not gear.parts[entry.door].is_closed and head(gear, entry.bus).group_is_near:
            if _is_unknown(gear.parts[entry.door]):
                return refuse(gear, Interlock.UNKNOWN_POSITION, entry.door)
            return _refuse_in_zone(gear, Interlock.BAY_UNLOCKED, entry.door)
    return True


@kernel
def _refuse_in_zone(gear: Switchgear, interlock: Interlock, element: int) -> bool:
    """A disconnector in doubt is named first, as the zone may in truth end there."""
    for index, part in enumerate(gear.parts):
        if part.kind == Kind.DISCONNECTOR and _is_unknown(part) and is_near(gear, part):
            return refuse(gear, Interlock.UNKNOWN_POSITION, index)
    return refuse(gear, interlock, element)


@kernel
def _bay_is_earthed(gear: Switchgear) -> bool:
    group(gear, Reach.BAR, NONE)
    for entry in gear.entries:
        if entry.door == gear.operations[0].part and not head(gear, entry.bus).group_earthed:
            return refuse(gear, Interlock.NOT_EARTHED, entry.bus)
    return True


@kernel
def _leaves_open_bays_earthed(gear: Switchgear) -> bool:
    group(gear, Reach.BAR, NONE)
    for index, bus in enumerate(gear.buses):
        bus.earthed_before = head(gear, index).group_earthed
    group(gear, Reach.BAR, gear.operations[0].part)
    for entry in gear.entries:
        door = gear.parts[entry.door]
        loses_earth = gear.buses[entry.bus].earthed_before and not head(gear, entry.bus).group_earthed
        if loses_earth and not door.is_closed:
            interlock = Interlock.BAY_UNLOCKED if door.is_open else Interlock.UNKNOWN_POSITION
            return refuse(gear, interlock, entry.door)
    return True


@kernel
def _is_unknown(part: Part) -> bool:
    return not (part.is_open or part.is_closed)
