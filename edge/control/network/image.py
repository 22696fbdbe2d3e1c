"""The records of a network."""

from edge.control.records import Record, Small


class Bus(Record):
    shunt_pu: complex
    injection_pu: complex
    source_pu: float  # the voltage that the outside grid holds here, or 0

    merged_into: Small  # one of the buses that closed switches join it to stands for them all
    junction: Small  # NONE while it is dead
    first_end: Small  # of the branch ends at it. End 2n is branch n's first, and 2n + 1 its second


class Switch(Record):
    first_bus: Small
    second_bus: Small
    closed: bool


class Branch(Record):
    """A pi section, behind an ideal transformer at its first end."""

    first_bus: Small
    second_bus: Small
    ratio: float
    series_pu: complex
    shunt_pu: complex  # at each end

    after_first: Small  # the next branch end at the same bus
    after_second: Small
    junction: Small  # the one that it feeds; NONE while it is dead


class Junction(Record):
    """A live bus, or several that are merged. Each comes after the one that feeds it."""

    parent: Small  # NONE at a source
    bus: Small
    gain: float  # voltage = gain * the parent's voltage - series_pu * current
    series_pu: complex
    shunt_pu: complex
    injection_pu: complex
    voltage_pu: complex
    current_pu: complex  # into it, for itself and all beyond
    beyond_pu: complex


class Topology(Record):
    junction_count: Small
    loop_branch: Small  # one that closes a loop, or joins two sources; else NONE
    doubled_source: Small  # the bus of a source that switches join to another; else NONE
