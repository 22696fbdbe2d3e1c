"""The records of a network. Power is positive into it, and `_s` times are monotonic."""

from enum import IntEnum
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from edge.control.image import Signal, Verdict
from edge.control.lanes import FourLanes, TwoLanes
from edge.control.records import Floats, Record, Small, Table
from edge.control.window import Window
from edge.site.assembly import MAX_ELEMENTS

BASE_KVA = 1000.0
MAX_ROWS = 64
BLOCK_ROWS = 4
HORIZONS = 4
TIERS = 4
SPARE_JUNCTIONS = 2  # a loop is cut open by doubling one, and the current across the cut takes another
_JUNCTIONS = MAX_ELEMENTS + SPARE_JUNCTIONS
_LEVERS = MAX_ELEMENTS  # two for each device at most


class Limit(IntEnum):
    """What is held at each junction."""

    CURRENT = 0  # in the branch that feeds it
    HIGH_VOLTAGE = 1
    LOW_VOLTAGE = 2


class Quantity(IntEnum):
    VOLTAGE = 0
    CURRENT = 1
    ACTIVE = 2  # these two at the connection point
    REACTIVE = 3
    AMBIENT = 4
    TOP_OIL = 5
    BRANCH_POWER = 6  # toward the branch's second bus


class Bus(Record):
    shunt_pu: complex
    typical_pu: complex  # what the gateway does not control
    source_pu: float  # the voltage that the outside grid holds here, or 0
    min_pu: float
    max_pu: float
    size_pu: float  # its part in what the typical powers leave unexplained
    excess_before: float  # a switch moves
    was_live: bool

    merged_into: Small  # one of the buses that closed switches join it to stands for them all
    junction: Small  # NONE while it is dead
    first_end: Small  # of the branch ends at it. End 2n is branch n's first, and 2n + 1 its second


class Switch(Record):
    first_bus: Small
    second_bus: Small
    closed: bool
    is_tie: bool
    closed_tie: bool


class Contact(Record):
    """What is heard of a switch that is a device."""

    position: float
    at_s: float
    known_until_s: float
    travels_until_s: float
    stale_after_s: float
    travel_s: float
    due_to_move_until_s: float  # a step has been cleared
    switch: Small


class Branch(Record):
    """A pi section, behind an ideal transformer at its first end. Pairs are by end."""

    first_bus: Small
    second_bus: Small
    ratio: float
    series_pu: complex
    shunt_pu: complex  # at each end
    ratings_pu: Annotated[Floats, (float, 2)]
    base_a: Annotated[Floats, (float, 2)]
    heat: Small  # NONE without a thermal model
    misplaced_pu: float  # the active current toward its second bus that its meter shows beyond the model
    offset_pu: float  # by how much more current its meter shows than the two together
    excess_before: float

    after_first: Small  # the next branch end at the same bus
    after_second: Small
    junction: Small  # the one that it feeds; NONE while it is dead


class Junction(Record):
    """A live bus, or several that are merged, and the branch that feeds it. Each comes after its parent."""

    parent: Small  # NONE at a source
    branch: Small
    gain: float  # voltage = gain * the parent's voltage - series_pu * current
    series_pu: complex
    shunt_pu: complex
    idle_pu: float  # its voltage with no current anywhere
    bus: Small
    far_end: Small  # which end of the branch it is at
    source_bus: Small


class Station(Record):
    """What the rules know of the junction with the same index."""

    base_pu: complex  # what the gateway does not control, scaled to the grid meter
    typical_pu: complex
    size_pu: float
    size_beyond_pu: float  # with all that it feeds
    min_pu: float
    max_pu: float
    low_offset_pu: float  # what the meters add to the model's voltage
    high_offset_pu: float
    near_shunt_pu: complex  # of its branch, at the parent's end
    far_shunt_pu: complex
    misplaced_pu: float  # of its branch, toward it
    near_limit_pu: float
    far_limit_pu: float
    excess: Annotated[Floats, (float, len(Limit))]  # per unit of voltage, or as a share of the rating
    per_rating: float
    inverse_pu: complex  # of the voltage
    min_bus: Small
    max_bus: Small
    metered: bool
    outdone: bool  # by a neighbour that is further past the same limit


class Phasors(Record):
    """A junction in two flows: with every device at the low end of a range, and at the high end."""

    p_pu: TwoLanes
    q_pu: TwoLanes
    volts_re: TwoLanes
    volts_im: TwoLanes
    amps_re: TwoLanes  # into it, for itself and all beyond
    amps_im: TwoLanes


class Effects(Record):
    """A junction in the linear flows of four rows. The voltage is the effect of a current there."""

    volts_re: FourLanes
    volts_im: FourLanes
    amps_re: FourLanes
    amps_im: FourLanes


class Four(Record):
    """A number for each of four rows."""

    rows: FourLanes


class Topology(Record):
    junction_count: Small
    loop_count: Small
    loop_branch: Small  # one that closes a loop, or joins two sources; else NONE
    doubled_source: Small  # the bus of a source that switches join to another; else NONE
    cut_end: Small  # the junction that `loop_branch` feeds, a double of `cut_from`; else NONE
    cut_from: Small
    loop_pu: complex  # the impedance around the loop


class Flows(Record):
    converged: bool
    collapse_side: float  # 1 if it failed for too much export, -1 for import
    junctions: Annotated[Table[Phasors], (Phasors, _JUNCTIONS)]


class Block(Record):
    """Four rows."""

    up_to_date: bool
    term: FourLanes
    curvature: Annotated[Table[Four], (Four, MAX_ROWS)]
    gains: Annotated[Table[Four], (Four, _LEVERS)]  # of each lever; the largest in a row is 1 in size


class Lever(Record):
    """The active or the reactive power of a device, in kW or kvar. It has the index of its variable."""

    junction: Small
    owner: Small  # the device
    bus: Small
    moved_by: Small  # a group
    reactive: bool
    present_low: float  # its true power right now lies between these two
    present_high: float
    weight: float
    over: float  # how much more, and less, than it is counted for it may give
    under: float
    low: float  # the range that is being tried
    high: float
    start: float  # its setpoint, as far as it may stay
    move: float
    withheld: float  # the share of that
    want: float  # its variable's own, while the correction borrows these
    straight_until: float
    request: float  # as far as it has ramped
    stir: float  # how far that has moved since the last cycle
    asked: float  # once it has ramped all the way
    centre: float  # of the present solve
    push: float  # of the row that moved it most
    pushed_by: Small
    last_at: float  # where the last cycle's correction put it
    last_side: float  # of its request: 1, -1, or 0 if it was left alone
    curb_side: float  # the same, but kept while a `grid` series feels its way beyond; see `tracking`


class Gauge(Record):
    """One measurement that the model is tied to."""

    reading: float
    at_s: float
    quantity: Small
    bus: Small  # NONE if it has no place
    element: Small  # a branch or a heat record
    end: Small
    scale: float
    low: float  # what is plausible, once scaled
    high: float
    stale_after_s: float
    settle_s: float
    signal: Signal
    offset: float
    low_offset: float  # the lowest and the highest of late, which fade toward it
    high_offset: float
    tied: bool
    modelled: Window  # since a switch last moved
    shows_switches_s: float  # a reading from before this may show the network as it was
    earlier_low: float  # what was modelled then
    earlier_high: float


class Horizon(Record):
    """What would be left of each temperature's distance from its steady value, so far ahead."""

    oil: float
    winding: float
    flow: float


class Heat(Record):
    """A transformer after IEC 60076-7. The hot spot is top_oil_c + winding_k - flow_k."""

    branch: Small
    rated_pu: float
    oil_exponent: float
    winding_exponent: float
    k21: float
    top_oil_rise_k: float
    loss_ratio: float
    hot_spot_gradient_k: float
    oil_s: float  # time constants
    winding_s: float
    flow_s: float
    max_hot_spot_c: float
    max_top_oil_c: float
    most_load: float
    horizons: Annotated[Table[Horizon], (Horizon, HORIZONS)]

    ambient_c: float
    measured_oil_c: float  # NaN without a sensor
    top_oil_c: float  # minus infinity until it is known
    oil_error_k: float  # by how much hotter than the model's the sensor's oil is heading
    winding_k: float
    flow_k: float
    load: float  # current over rated current
    allowed_load: float
    unaccounted_s: float
    history_unknown: bool
    oil_was_measured: bool


class Row(Record):
    """A limit that is in play, as a straight line: the sum of gain * power must stay under `bound`."""

    limit: Small
    junction: Small
    scale: float  # excess for each unit of that sum; 0 if no device has any effect
    reach: float  # the sum of its gains, by the levers' weights
    excess: float
    margin: float  # how far inside the limit the correction aims
    bound: float
    residual: float
    price: float
    tier_prices: Annotated[Floats, (float, TIERS)]
    highest_price: float
    step: float
    share: float  # of the moves against it that must wait
    stepping: bool
    was_priced: bool  # in any tier
    unmet: bool
    verdict: Verdict  # on the requests
    verdict_now: Verdict  # on the answer, if that leaves it broken
    verdict_on_the_way: Verdict


class Net(Record):
    """One record of fixed size, so that the kernel passes one pointer. Unused space is never touched."""

    bus_count: Small
    switch_count: Small
    contact_count: Small
    branch_count: Small
    lever_count: Small
    gauge_count: Small
    heat_count: Small
    row_count: Small
    max_loop_s: float

    topology: Topology
    traced: bool
    lost_contact: Small  # NONE while every position that matters is known
    standing_loop: bool  # one that opening the listed ties would not end
    wrongly_looped: bool
    looped_s: float
    modelled: bool  # topology and base are known, so the flows mean something
    typical_pu: complex
    size_pu: float
    unexplained_pu: complex  # for each unit of size
    unexplained_rise_pu: float  # of its active part, in this cycle
    losses_low_pu: complex  # in the two present flows
    losses_high_pu: complex
    kvar_per_kw: float
    in_doubt: bool  # see `doubt`
    doubt_low_pu: complex  # how far the summed base may be from the model's meanwhile
    doubt_high_pu: complex

    grip: float  # see `relief`
    binding: bool  # in the last cycle
    clear: bool  # in this cycle nothing that the devices may do comes near a limit
    any_unmet: bool
    tier: Small
    solves_left: Small
    shortfall: Verdict  # why the correction had to retreat

    rows: Annotated[Table[Row], (Row, MAX_ROWS)]
    stepping_rows: Annotated[NDArray[np.int32], (np.int32, MAX_ROWS)]
    factors: Annotated[Floats, (float, (MAX_ROWS, MAX_ROWS))]
    buses: Annotated[Table[Bus], (Bus, MAX_ELEMENTS)]
    switches: Annotated[Table[Switch], (Switch, MAX_ELEMENTS)]
    contacts: Annotated[Table[Contact], (Contact, MAX_ELEMENTS)]
    branches: Annotated[Table[Branch], (Branch, MAX_ELEMENTS)]
    junctions: Annotated[Table[Junction], (Junction, _JUNCTIONS)]
    stations: Annotated[Table[Station], (Station, _JUNCTIONS)]
    levers: Annotated[Table[Lever], (Lever, _LEVERS)]
    sent_kvar: Annotated[Table[Window], (Window, _LEVERS // 2)]
    gauges: Annotated[Table[Gauge], (Gauge, 4 * MAX_ELEMENTS)]
    heats: Annotated[Table[Heat], (Heat, MAX_ELEMENTS)]
    present: Flows
    trial: Flows
    effects: Annotated[Table[Effects], (Effects, _JUNCTIONS)]
    blocks: Annotated[Table[Block], (Block, MAX_ROWS // BLOCK_ROWS)]
