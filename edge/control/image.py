"""Everything that `step()` reads and writes. Power is positive into the grid; `_s` times are monotonic."""

from enum import IntEnum
from typing import Annotated

from edge.control.records import Floats, Record, Small
from edge.control.window import Window
from edge.site.device import MAX_CURVE_POINTS, MAX_STAGES


class Kind(IntEnum):
    BATTERY = 0
    PV = 1
    LOAD = 2


class Mode(IntEnum):
    """A site is in the first of these that any of its devices is in."""

    STOP = 0
    PLAN = 1
    HOLD = 2
    DEFAULT = 3
    SAFE = 4


class Cause(IntEnum):
    """Why a device follows no plan."""

    NONE = 0
    STOPPED = 1
    CLOCK_UNTRUSTED = 2
    READING_LOST = 3
    METER_LOST = 4
    NO_PLAN = 5
    DE_ENERGISED = 6
    POSITION_LOST = 7
    NETWORK_LOOPED = 8
    UNAVAILABLE = 9
    ASLEEP = 10
    METER_FROZEN = 11


class Policy(IntEnum):
    CORRECT = 0
    REJECT = 1
    ESCALATE = 2
    FALLBACK = 3


class Rule(IntEnum):
    NONE = 0
    RATING_KW = 1
    RATING_KVAR = 2
    RATING_KVA = 3
    STATE_OF_CHARGE = 4
    EXPORT_LIMIT = 5
    IMPORT_LIMIT = 6
    PERMIT_KW = 7
    PERMIT_KVAR = 8
    PERMIT_GRID_KW = 9
    ENERGY_CAP = 10
    ENVELOPE_TOTAL = 11
    EXPORT_HEADROOM = 12
    IMPORT_HEADROOM = 13
    STAGE_DWELL = 14
    FREQUENCY = 15
    MIN_INTERVAL = 16
    MIN_ON_TIME = 17
    MIN_OFF_TIME = 18
    OPERATIONS = 19
    MOVING = 20
    OVERVOLTAGE = 21
    UNDERVOLTAGE = 22
    CURRENT = 23
    HOT_SPOT = 24
    TOP_OIL = 25
    NO_FLOW = 26
    LOOP = 27
    NO_CORRECTION = 28
    NO_MODEL = 29
    SWITCHING = 30
    LIVE_LIMIT = 31


class Verdict(Record):
    rule: Small
    policy: Small  # what was done about it
    plan: Small
    node: Small  # where the limit applies: by rule a node, a bus or a branch; NONE for the device itself
    limit: float
    value: float


class Reading(Record):
    """A device's latest reply: the first fields of its `Measurement`."""

    at_s: float
    p_kw: float
    soc_pct: float
    available_kw: float
    max_charge_kw: float
    max_discharge_kw: float
    available: float
    asleep: float


class Signal(Record):
    """The last plausible value of one measurement."""

    value: float
    at_s: float
    usable_from_s: float
    is_new: bool
    fresh: bool
    usable: bool  # fresh, and for long enough since it was last lost


class Spec(Record):
    """A device's lines in the site file."""

    kind: Small
    node: Small  # its innermost group, or the connection point
    min_kw: float
    max_kw: float
    rating_kw: float
    least_slack_kw: float  # what it may miss its setpoint by, and be probed by, at zero power
    least_probe_kw: float
    min_kvar: float
    max_kvar: float
    max_kva: float  # infinite for a device with no reactive power
    ramp_kw_per_s: float
    stale_after_s: float
    free_kw: float
    safe_kw: float
    unplanned_kw: float
    min_soc_pct: float
    max_soc_pct: float
    kws_per_pct: float
    kw_per_pct: float  # the power that would use up one per cent within the look-ahead
    level_count: Small
    curve_length: Small
    has_default: bool
    sheddable: bool
    nimble: bool  # much quicker than the slowest device on the site


class Belief(Record):
    """How a device answers. Once settled it gives `bias_kw` + its setpoint, cut to `reach_kw` on `side`."""

    side: float
    reach_kw: float
    bias_kw: float
    probe_kw: float  # asked for beyond its reach, to find out when that grows
    trial_kw: float  # what it must be asked for, and give, before its reach grows again
    growth_kw: float
    grows_at_s: float
    unseen_low_kw: float  # setpoints that have gone out but not yet shown in a reading
    unseen_high_kw: float
    seen_low_kw: float  # how far the readings have gone since a setpoint last led them that way
    seen_high_kw: float
    low_kw: float  # its true power right now lies between these two
    high_kw: float
    over_kw: float  # how much more, and less, than it is counted for it may give
    under_kw: float
    short: bool  # it has had time to follow, and gives less
    setpoints: Window


class Demand(Record):
    """What is asked of a device this cycle, and the ranges that bound the answer."""

    p_kw: float
    q_kvar: float
    hard_low_kw: float  # ratings, live limits and state of charge
    hard_high_kw: float
    low_kw: float  # the permit, inside the hard range
    high_kw: float
    low_kvar: float
    high_kvar: float
    base_kw: float  # the answer if no site limit binds
    lead_kw: float  # how much further its curve will force it before the slowest device has answered
    ramp_low_kw: float  # where the setpoint may go in this cycle
    ramp_high_kw: float
    least_kw: float  # the furthest that a site limit may move it
    most_kw: float
    sheds_to_kw: float  # the highest stage that the present solve may hold it at
    policy: Small
    commands_p: bool
    commands_q: bool
    pooled: bool  # it serves a `grid` series


class Curve(Record):
    running: bool
    beside_plan: bool  # a plan gives the reactive power
    entered_s: float
    entry_kw: float
    entry_kvar: float
    end_kw: float


class Staging(Record):
    """Keeps a staged load from being let go and shed again, over and over."""

    curbed: bool  # a limit or a `grid` series holds it above its demand
    forced: bool  # in this cycle
    has_room: bool  # for a release, in this cycle
    room_since_s: float
    released_s: float
    dwell_s: float  # how long the room must last


class Restraint(Record):
    """Why a device may have to wait, and what it has done so far."""

    off_kw: float
    least_on_kw: float  # how far from `off_kw` a device stays while it may not be switched off
    min_interval_s: float
    min_on_s: float
    min_off_s: float
    max_operations: float
    longest_turn_s: float
    droop_kw_per_hz: float

    on_side: float  # of `off_kw`: 1 or -1; 0 while it is off, and NaN before the first cycle
    switched_s: float
    operations: int
    day_until_ms: int
    turn_ends_s: float
    held_kw: float  # where the present frequency excursion found it


class Condition(Record):
    """What a device says of itself. Each value is the last good one."""

    signal: Signal  # of the replies that had them all
    low_kw: float
    high_kw: float
    available_from_s: float
    faulted: bool
    unavailable: bool  # faulted, or not yet long enough without a fault
    answers: bool
    asleep: bool  # or not yet long enough awake


class Output(Record):
    p_kw: float  # NaN until the first cycle, unless a restart handed it over
    q_kvar: float
    mode: Small
    cause: Small
    plan: Small
    following: bool
    verdict: Verdict
    fallback: Verdict  # why a higher plan was passed over


class Device(Record):
    spec: Spec
    reading: Reading
    power: Signal
    soc: Signal
    demand: Demand
    output: Output
    curve: Curve
    aim_kw: float  # the last nearest point, which the setpoint may have yet to reach; or NaN
    changed_s: float
    dead: bool  # the switches have cut it off
    has_condition: bool  # it has said something of itself
    may_be_shed: bool  # a load that an earlier run may have left curtailed
    unbooked_s: float  # time since energy was last saved, before a restart
    belief: Belief
    staging: Staging
    restraint: Restraint
    condition: Condition
    levels_kw: Annotated[Floats, (float, MAX_STAGES + 2)]
    curve_times_s: Annotated[Floats, (float, MAX_CURVE_POINTS)]
    curve_shares: Annotated[Floats, (float, MAX_CURVE_POINTS)]


class Claims(Record):
    """The moves that a node's devices want to make in one direction."""

    taken_kw: float
    wanted_kw: float
    granted: float  # as a share
    tightest: Small  # the node that set that share


class Node(Record):
    """A group, or the connection point, which comes last. Inner nodes come before outer ones."""

    first: Small  # its devices are one run of the device table
    end: Small
    parent: Small
    min_kw: float
    max_kw: float
    low_kw: float  # the same limits as bounds on the sum of its devices' variables
    high_kw: float
    asked_kw: float
    excess_kw: float  # by how much nothing that the checker may do meets the limit
    pull: float  # that last met a limit here, against a grip
    rise: Claims
    fall: Claims


class Stillness(Record):
    """What the devices have done since the grid meter's value last changed."""

    leeway_kw: float  # how far they may move with nothing to show on a sound meter
    patience_s: float  # for each stage of its test
    late_for_s: float  # how long after the meter a device may report a change

    value_kw: float
    since_s: float
    low_kw: float  # their sum lay between these two then
    high_kw: float
    late_kw: float  # what they have since reported that may be older
    doubted_s: float  # when they passed the leeway
    is_doubted: bool
    is_to_blame: bool  # for the meter's not being usable


class Cycle(Record):
    now_s: float
    now_ms: int
    stopped: bool
    clock_trusted: bool
    meter_reading: Reading
    frequency_hz: float

    period_s: float
    meter_stale_after_s: float
    meter_range_kw: float
    needs_meter: bool
    any_nimble: bool
    any_staged: bool
    any_timed: bool
    longest_settling_s: float
    nominal_hz: float  # 0 if frequency is not watched
    deadband_hz: float
    max_moving: Small  # 0 for any number

    previous_s: float
    elapsed_s: float
    hindrance: Small  # what keeps every device from its plan
    switch_is_due: bool  # to move, or is on its way
    past_export: bool  # of any node, right now
    past_import: bool
    unlocked_s: float  # when rises and falls were last not waiting for each other
    meter: Signal
    frequency: Signal
    excursion_hz: float  # beyond the deadband
    excursion_is_new: bool
    anyone_waits: bool  # for a turn to move
    next_mover: Small
    base_kw: float  # the meter less the devices: all that the gateway does not control
    base_is_new: bool  # since a reading has come back
    device_sums: Window
    stillness: Stillness


class Advice(Record):
    """What an advisor asks of a plan's batteries for a while. Each one's power is in its `Term`."""

    from_ms: int
    until_ms: int
    low_kw: float  # they leave that power only to keep the connection point between these; NaN for no edge
    high_kw: float


class Plan(Record):
    """Held plans stand in order of precedence."""

    start_ms: int
    step_ms: int
    step_count: int
    from_ms: int
    expires_at_ms: int
    hold_until_ms: int
    policy: Small
    first_value: int
    column_count: Small
    first_term: Small
    first_day: Small  # NONE without an envelope
    total_kw: float
    total_holder: Small  # the first plan under the same envelope, if that has a total_kw
    grid_column: Small
    grid_min_column: Small
    grid_max_column: Small
    grid_min_kw: float
    grid_max_kw: float

    row: int  # where this step's values start; NONE outside the plan
    advice: Advice
    is_advised: bool
    has_band: bool
    band_low_kw: float
    band_high_kw: float


class Term(Record):
    """What one plan and its permit say of one device."""

    p_column: Small
    q_column: Small
    min_kw: float  # NaN if it may not be commanded
    max_kw: float
    min_kvar: float
    max_kvar: float
    advised_kw: float  # NaN for none
    cap_kwh: float
    used_kwh: float
    dropped_until_ms: int
    dropped_for: Verdict


class Day(Record):
    """One device's energy under one envelope."""

    until_ms: int
    cap_kwh: float
    used_kwh: float
