"""The records that the interlocks read and write. `_s` times are monotonic."""

from enum import IntEnum
from typing import NamedTuple

from edge.control.image import Verdict
from edge.control.records import Record, Small, Table


class Kind(IntEnum):
    BREAKER = 0
    DISCONNECTOR = 1
    FIXED_SWITCH = 2  # nobody watches it, so it never counts as isolation
    BRANCH = 3  # a line or a transformer
    EARTHING_SWITCH = 4
    DOOR_LOCK = 5  # open is unlocked


class Position(IntEnum):
    """As a device reports it."""

    BETWEEN = 0
    OPEN = 1
    CLOSED = 2
    FAULTY = 3


class Supply(IntEnum):
    NONE = 0
    INFEED = 1  # a generator, a battery, PV or a boundary: perhaps live
    GRID = 2


class Interlock(IntEnum):
    NONE = 0
    TAGGED = 1
    LOCAL_MODE = 2
    UNKNOWN_POSITION = 3
    ALREADY_THERE = 4
    CLOSING_ONTO_EARTH = 5
    BAY_UNLOCKED = 6
    UNDER_LOAD = 7
    LIVE = 8
    NOT_ISOLATED = 9
    NOT_EARTHED = 10
    WRONG_SWITCH = 11
    NO_VOLTAGE_READING = 12
    VOLTAGE_PRESENT = 13
    SITE_CONDITION = 14
    PERMIT_OPERATIONS = 15
    OPERATIONS = 16
    MIN_ON_TIME = 17
    MIN_OFF_TIME = 18
    MIN_INTERVAL = 19


class Gauge(Record):
    value: float  # NaN is no value
    fresh_until_s: float


class Part(Record):
    """A device, a fixed switch or a branch. An earthing switch has both ends on its bus; a door has none."""

    kind: Small
    first_bus: Small
    second_bus: Small
    position: Gauge
    local: Gauge
    voltage_v: Gauge  # an earthing switch's
    dead_below_v: float
    min_interval_s: float
    min_on_s: float
    min_off_s: float
    max_operations_per_day: float

    tagged: bool
    changed_s: float
    operations_today: Small

    is_open: bool  # neither of these two holds while its position is unknown
    is_closed: bool


class Bus(Record):
    """Buses fall into groups, each known by its lowest bus, which also holds what is said of the whole."""

    supply: Small  # of what stands on this very bus
    draws: bool  # a load, a shunt, a branch with its charging current, or a loose end
    is_line_end: bool  # made up for a switch on a line, so a step need not name it
    named: bool  # the step says that it will be de-energised

    group: Small  # of the latest grouping
    group_supply: Small
    group_earthed: bool
    group_is_near: bool  # it holds a bus of the operation
    supply_before: Small
    earthed_before: bool
    loses_supply: bool


class Entry(Record):
    """A bus that can be reached through a door."""

    door: Small
    bus: Small


class Need(Record):
    """One of the site's own conditions. A position is a range of one value."""

    part: Small
    to_open: bool
    to_close: bool
    reading: Gauge
    low: float
    high: float


class Operation(Record):
    asked: bool
    part: Small
    switch: Small  # among the network's switches; NONE for an earthing switch or a door
    closes: bool
    may_loop: bool
    also_closed: Small  # a tie that the flow is to take as closed, in a rehearsal; else NONE
    operations_left: Small  # under the permit

    cleared: bool
    interlock: Small
    element: Small  # a part, a bus or a need: which, depends on the interlock
    limit: float
    value: float
    flow: Verdict  # on the network as it would be afterwards


class Switchgear(NamedTuple):
    operations: Table[Operation]
    parts: Table[Part]
    buses: Table[Bus]
    entries: Table[Entry]
    needs: Table[Need]
