"""Timers, turns and frequency: what each holds back, and what outranks it."""

import math

import pytest
from pytest import approx

from edge.control.frequency import watch_frequency
from edge.control.image import Cause, Cycle, Kind, Mode, Policy, Rule
from edge.control.nearest import Variable
from edge.control.restraints import OVER_PERMIT, OVER_SITE_LIMITS, WITHIN_PERMIT, restrain
from edge.control.timers import note_switching
from tests.kernel.correcting import NOW_S, Corrected, limits, moving, settled
from tests.kernel.rows import device, put, row, staged

INF, NAN, DAY_MS = math.inf, math.nan, 86_400_000
SIDES = pytest.mark.parametrize("side", [1, -1])
STOP = {"output__mode": Mode.STOP, "output__cause": Cause.STOPPED}


def timed(from_kw, to_kw, permit_kw=(-100, 100), side=1, **fields):
    """It last changed, and was switched, 10 s ago. While on, it gives at least 5 kW."""
    history = {"changed_s": NOW_S - 10, "restraint__switched_s": NOW_S - 10, "restraint__least_on_kw": 5}
    history |= {"restraint__on_side": side * ((from_kw > 0) - (from_kw < 0)), "restraint__max_operations": 3}
    history["demand__low_kw"], history["demand__high_kw"] = sorted(side * end_kw for end_kw in permit_kw)
    return moving(side * from_kw, side * to_kw, **history | fields)


def toward(side, limit_kw):
    return limits(*sorted((-side * INF, side * limit_kw)))


INTERVAL, ON, OFF = ({f"restraint__min_{name}_s": 11} for name in ("interval", "on", "off"))
SPENT, LOST = {"restraint__operations": 3}, {"power__fresh": False}
WAITS, STAYS_ON, STAYS_OFF = (("MIN_INTERVAL", 11, 10), ("MIN_ON_TIME", 11, 10), ("MIN_OFF_TIME", 11, 10))
# The setpoint, the request, more about the battery, the site's limit, the next setpoint and the verdict.
TIMERS = {
    "an interval holds a rise": (20, 50, INTERVAL, INF, 20, WAITS),
    "and a fall": (20, 19.5, INTERVAL, INF, 20, WAITS),
    "also with no plan": (
        20,
        0,
        INTERVAL | {"demand__commands_p": False, "permit_kw": (0, 5)},
        INF,
        20,
        WAITS,
    ),
    "and when lost": (20, 0, INTERVAL | LOST, INF, 20, WAITS),
    "until it has passed": (20, 50, {"restraint__min_interval_s": 10}, INF, 50, None),
    "standing still breaks nothing": (20, 20, INTERVAL, INF, 20, None),
    "a permit outranks it": (20, 0, INTERVAL | {"permit_kw": (0, 15)}, INF, 15, WAITS),
    "so does a stop": (20, 0, INTERVAL | STOP, INF, 0, None),
    "so does a lost meter": (20, 0, INTERVAL | {"output__cause": Cause.METER_LOST}, INF, 0, None),
    "so does a limit": (20, 20, INTERVAL, 8, 8, ...),
    "it stays on": (20, -50, ON, INF, 5, STAYS_ON),
    "with no more than it had": (2, 0, ON, INF, 2, STAYS_ON),
    "but may rise": (20, 50, ON, INF, 50, None),
    "until the time has passed": (20, 0, {"restraint__min_on_s": 10}, INF, 0, None),
    "that outranks a permit": (20, 0, ON | {"permit_kw": (-9, 0)}, INF, 5, STAYS_ON),
    "and a limit": (20, 20, ON, 0, 5, ...),
    "but not a stop": (20, 0, ON | STOP, INF, 0, None),
    "it stays off": (0, 50, OFF, INF, 0, STAYS_OFF),
    "whatever a limit wants": (0, 0, OFF, -20, 0, ...),
    "the time on is not the time off": (0, 50, ON, INF, 50, None),
    "it is off between directions": (20, -50, OFF, INF, 0, ("MIN_OFF_TIME", 11, 0)),
    "whatever a limit wants of it": (20, 20, OFF, -20, 0, ...),
    "unless it has no time off": (20, -50, {}, INF, -50, None),
    "or is stopping": (20, -5, OFF | STOP, INF, -5, None),
    "once it has been off, it is free": (0, 50, {"restraint__min_off_s": 10}, INF, 50, None),
    "time off does not hold it on": (20, 10, OFF, INF, 10, None),
    "the last operation of the day": (0, 50, {"restraint__operations": 2}, INF, 50, None),
    "no more": (0, 50, SPENT, INF, 0, ("OPERATIONS", 3, 4)),
    "no turning round": (20, -50, SPENT, INF, 0, ("OPERATIONS", 3, 4)),
    "but going on": (20, 50, SPENT, INF, 50, None),
}


@SIDES
@pytest.mark.parametrize(
    ("from_kw", "to_kw", "fields", "limit_kw", "p_kw", "verdict"), TIMERS.values(), ids=TIMERS
)
def test_timers(side, from_kw, to_kw, fields, limit_kw, p_kw, verdict):
    site = Corrected([timed(from_kw, to_kw, side=side, **fields)], toward(side, limit_kw), any_timed=True)
    assert site.setpoints_kw == approx([side * p_kw])
    assert verdict is ... or site.verdicts == [verdict]


@SIDES
@pytest.mark.parametrize(
    ("fields", "limit_kw", "setpoints_kw"),
    [(INTERVAL, 30, [20, 10]), (INTERVAL, 14, [14, 0]), (ON, 4, [5, 0]), (INTERVAL | LOST, 40, [20, 10])],
)
def test_others_relieve_a_limit_before_a_device_that_must_wait(side, fields, limit_kw, setpoints_kw):
    waiting = timed(
        20, 50, side=side, **fields, **{"power__value": side * 30} if LOST.keys() <= fields.keys() else {}
    )
    other = timed(20, 20, (0, 100), side)
    site = Corrected([waiting, other], toward(side, limit_kw), any_timed=True)
    assert site.setpoints_kw == approx([side * p_kw for p_kw in setpoints_kw])


@SIDES
def test_a_device_that_must_stay_on_is_not_taken_off_to_make_up_for_a_slow_one(side):
    units = [timed(20, 20, side=side, spec__nimble=True, **ON), timed(60, 20, (20, 100), side)]
    site = Corrected(units, toward(side, 40), any_timed=True)
    assert site.setpoints_kw == [side * 5, side * 20]
    assert (site.devices[0].demand.least_kw, site.devices[0].demand.most_kw)[::side] == (side * 5, side * 100)


@SIDES
def test_a_wait_that_outranks_the_permit_leaves_the_rest_to_others(side):
    unit = timed(20, 50, (30, 100), side, spec__ramp_kw_per_s=1)
    assert Corrected([unit], excursion_hz=side * 0.5).setpoints_kw == [side * 20]
    unit = timed(20, 50, (30, 100), side, restraint__on_side=0, restraint__off_kw=side * 20, **OFF)
    site = Corrected([unit, timed(0, 0, side=side)], toward(-side, -25), any_timed=True)
    assert site.setpoints_kw == approx([side * 20, side * 5])


# How deep it goes, the range that is left, and the path afterwards. It was -90, -60, -30, 30, 60, 90.
NARROWED = {
    "the ramp": (WITHIN_PERMIT, (10, 20), [-90, -60, 10, 20, 60, 90]),
    "the permit": (OVER_PERMIT, (10, 40), [-90, 10, 10, 30, 40, 90]),
    "everything": (OVER_SITE_LIMITS, (10, 70), [10, 10, 10, 30, 60, 70]),
    "a box that it passes is widened": (WITHIN_PERMIT, (70, 80), [-90, -60, 70, 70, 70, 90]),
    "and the next": (WITHIN_PERMIT, (95, 99), [-90, -60, 95, 95, 95, 95]),
    "also from the permit's": (OVER_PERMIT, (95, 99), [-90, 95, 95, 95, 95, 95]),
}


@SIDES
@pytest.mark.parametrize(("box", "range_kw", "path"), NARROWED.values(), ids=NARROWED)
def test_a_restraint_narrows_the_boxes_and_keeps_them_nested(side, box, range_kw, path):
    unit = device(demand__commands_p=False, demand__ramp_low_kw=-30, demand__ramp_high_kw=30)
    variable = row(Variable, path=[-90, -60, -30, 30, 60, 90])
    restrain(unit, variable, *sorted(side * end_kw for end_kw in range_kw), box, (Rule.MOVING, 1, 2))
    assert sorted(side * stop for stop in path) == list(variable.path)
    assert (unit.demand.ramp_low_kw, unit.demand.ramp_high_kw) == tuple(variable.path[2:4])
    assert unit.demand.base_kw == variable.rest == side * range_kw[0]


@SIDES
def test_a_cap_stays_on_though_the_device_can_give_nothing(side):
    idle = {"belief__side": side, "belief__reach_kw": 0, "belief__low_kw": 0, "belief__high_kw": 0}
    units = [timed(20, 0, side=side, **idle, **ON), timed(0, 0, side=side)]
    assert Corrected(units, toward(side, 0), any_timed=True).setpoints_kw == [side * 5, 0]


def test_the_state_of_charge_outranks_the_time_on_and_a_rejection_keeps_its_verdict():
    empty = timed(20, 0, (-100, 2), demand__hard_high_kw=2, **ON)
    rejected = timed(20, 0, output__verdict__policy=Policy.REJECT, output__verdict__rule=Rule.PERMIT_KW, **ON)
    site = Corrected([empty, rejected], any_timed=True)
    assert (site.setpoints_kw, site.verdicts[1][0]) == ([2, 5], "PERMIT_KW")


def test_pv_with_no_operations_left_is_not_switched_off_but_may_come_back():
    pv = {"spec__kind": Kind.PV, "spec__free_kw": 100, **SPENT}
    assert Corrected([timed(20, 0, **pv), timed(0, 20, **pv)], any_timed=True).setpoints_kw == [5, 20]


def test_a_load_is_off_at_its_minimum_service():
    load = {"restraint__off_kw": -10, "restraint__least_on_kw": 20, "spec__kind": Kind.LOAD}
    assert Corrected([timed(-60, -10, **load, **ON)], any_timed=True).setpoints_kw == [-30]
    assert Corrected([timed(-10, -60, **load, **OFF, restraint__on_side=0)], any_timed=True).setpoints_kw == [
        -10
    ]


def test_a_stage_that_a_timer_keeps_shed_is_not_released_early():
    load = staged(
        **settled(-60), demand__p_kw=-90, restraint__max_operations=9, changed_s=NOW_S - 10, **INTERVAL
    )
    assert Corrected([load], any_timed=True).setpoints_kw == [-60]


@pytest.mark.parametrize(
    ("free_kw", "setpoints_kw", "counts"),
    [(0, [5, 1e-9, 5, 9, -5, 0], [0, 0, 1, 1, 2, 2]), (100, [0, 50, 0, 0, 100, 0], [0, 0, 1, 1, 1, 2])],
    ids=["battery", "pv"],
)
def test_an_operation_is_leaving_the_free_state_and_the_first_cycle_is_none(free_kw, setpoints_kw, counts):
    unit, seen = device(spec__free_kw=free_kw, restraint__on_side=NAN), []
    for now_s, p_kw in enumerate(setpoints_kw):
        note_switching(row(Cycle, now_s=now_s, elapsed_s=1), put(unit, output__p_kw=p_kw))
        seen.append(unit.restraint.operations)
    assert (seen, unit.restraint.switched_s) == (counts, 4)


@pytest.mark.parametrize(
    ("now_ms", "trusted", "count"), [(DAY_MS - 1, True, 3), (DAY_MS, True, 0), (DAY_MS, False, 3)]
)
def test_the_count_starts_again_at_midnight_by_a_trusted_clock(now_ms, trusted, count):
    unit = device(restraint__day_until_ms=DAY_MS, **SPENT)
    note_switching(row(Cycle, now_ms=now_ms, clock_trusted=trusted), unit)
    assert (unit.restraint.operations, unit.restraint.day_until_ms) == (
        count,
        DAY_MS if count else 2 * DAY_MS,
    )


MOVES = {"belief__setpoints__span_s": 10, "restraint__turn_ends_s": NOW_S}
ONE_MORE = ("MOVING", 2, 3)


def test_only_so_many_move_at_once_beginning_with_the_next_in_turn():
    units = [
        timed(10, 50),
        timed(10, 50, **MOVES),
        timed(10, 10),
        timed(10, 9.5, restraint__longest_turn_s=7),
    ]
    site = Corrected([*units, timed(10, 0), timed(10, 0, **STOP)], max_moving=2, next_mover=2)
    assert site.setpoints_kw == [10, 50, 10, 9.5, 10, 0]
    assert site.verdicts == [ONE_MORE, None, None, None, ONE_MORE, None]
    assert (site.cycle.next_mover, site.cycle.anyone_waits) == (4, True)
    assert site.devices[3].restraint.turn_ends_s == NOW_S + 7


@pytest.mark.parametrize(("ends_s", "p_kw"), [(NOW_S, 10), (NOW_S + 0.5, 50)])
def test_one_that_never_rests_gives_up_its_turn_if_another_waited(ends_s, p_kw):
    restless = timed(10, 50, **MOVES | {"restraint__turn_ends_s": ends_s})
    site = Corrected([restless], max_moving=1, anyone_waits=True)
    assert (site.setpoints_kw, site.cycle.anyone_waits) == ([p_kw], False)


SWITCHING = ("SWITCHING", 0, 0)


@SIDES
def test_setpoints_stay_while_a_switch_is_due_but_for_a_permit_a_stop_or_a_limit(side):
    units = [timed(20, 50, side=side), timed(20, 0, (0, 15), side), timed(20, 0, side=side, **STOP)]
    site = Corrected(units, switch_is_due=True)
    assert (site.setpoints_kw, site.verdicts) == ([side * 20, side * 15, 0], [SWITCHING, SWITCHING, None])
    assert Corrected(units[:1], toward(side, 8), switch_is_due=True).setpoints_kw == approx([side * 8])


@SIDES
@pytest.mark.parametrize(("permit_kvar", "q_kvar"), [(50, 10), (6, 6)])
def test_so_does_reactive_power_as_far_as_it_is_permitted(side, permit_kvar, q_kvar):
    asked = {"demand__q_kvar": -side * 5, "demand__low_kvar": -permit_kvar, "demand__high_kvar": permit_kvar}
    unit = timed(20, 20, spec__max_kva=100, output__q_kvar=side * 10, **asked)
    assert Corrected([unit], switch_is_due=True).setpoints_kvar == [side * q_kvar]


def test_an_excursion_is_what_lies_beyond_the_deadband_while_the_reading_is_fresh():
    unread = {"frequency__at_s": -INF, "frequency__usable_from_s": -INF}
    cycle, seen = row(Cycle, nominal_hz=50, deadband_hz=0.25, meter_stale_after_s=1, **unread), []
    for now_s, hz in enumerate([50.25, 50.5, 51, 49.5, 40, 60, 60.5, 39.5]):
        watch_frequency(put(cycle, now_s=now_s, meter_reading__at_s=now_s, frequency_hz=hz))
        seen.append((cycle.excursion_hz, cycle.excursion_is_new, cycle.hindrance == Cause.METER_LOST))
    assert [each[0] for each in seen] == [0, 0.25, 0.75, -0.25, -9.75, 9.75, 9.75, 0]
    assert [each[1] for each in seen] == [True, True, False, True, False, True, False, True]
    assert [each[2] for each in seen] == [False] * 7 + [True]


DROOP = {"restraint__droop_kw_per_hz": 40, "restraint__held_kw": 30}
LEFT = DROOP | {"restraint__held_kw": -30, "permit_kw": (0, 90)}
# 0.5 Hz beyond the deadband: the setpoint, the request, more, whether it has just begun, the next setpoint.
EXCURSIONS = {
    "no move that worsens it": (20, 50, {}, True, 20),
    "with no plan either": (20, 50, {"output__cause": Cause.NO_PLAN, "demand__commands_p": False}, True, 20),
    "nor back to where it began": (20, 50, {"restraint__held_kw": 30}, False, 20),
    "a move that helps": (20, -50, {}, True, -50),
    "it outranks a permit": (20, 50, {"permit_kw": (40, 60)}, True, 20),
    "a stop goes on": (-20, 0, STOP, True, 0),
    "so does the curve of a device that is lost": (-20, 0, {"output__cause": Cause.READING_LOST}, True, 0),
    "droop counts from the setpoint at the start": (50, 50, DROOP, True, 30),
    "or from what a cap lets through": (90, 90, DROOP | {"belief__reach_kw": 50}, True, 30),
    "or from where the device came back": (50, 50, DROOP | {"restraint__held_kw": NAN}, False, 30),
    "and stays with that": (10, 90, DROOP, False, 10),
    "unless the request helps": (10, 25, DROOP, False, 5),
    "as far as it is permitted": (10, -90, DROOP | {"permit_kw": (22, 90)}, False, 2),
    "and has ramped": (10, 10, DROOP | {"spec__ramp_kw_per_s": 3}, False, 7),
    "droop does not go back to a permit that it has left": (-30, 0, LEFT, False, -30),
    "nor out again once a limit has brought it in": (-10, 0, LEFT, False, -10),
    "but gives up what only a permit allowed": (-50, 0, LEFT, False, -30),
    "droop needs a permit to pass zero": (5, 5, DROOP | {"permit_kw": (0, 90)}, True, 0),
}


@SIDES
@pytest.mark.parametrize(
    ("from_kw", "to_kw", "fields", "is_new", "p_kw"), EXCURSIONS.values(), ids=EXCURSIONS
)
def test_frequency(side, from_kw, to_kw, fields, is_new, p_kw):
    unit = timed(from_kw, to_kw, side=side, belief__side=side, **fields)
    unit["restraint__held_kw"] = side * fields.get("restraint__held_kw", 0)
    hz = {"nominal_hz": 50, "deadband_hz": 0.2, "excursion_hz": side * 0.5, "excursion_is_new": is_new}
    site = Corrected([unit], **hz)
    assert site.setpoints_kw == approx([side * p_kw])
    assert site.verdicts == [None if p_kw == to_kw else ("FREQUENCY", 50 + side * 0.2, 50 + side * 0.7)]
    assert math.isnan(site.devices[0].restraint.held_kw) == (p_kw == 0 and from_kw < 0)


@SIDES
@pytest.mark.parametrize(("beyond_hz", "p_kw"), [(0.1, -5), (0.11, -20)])
def test_up_to_200_mhz_off_nominal_no_device_outstays_its_permit(side, beyond_hz, p_kw):
    site = Corrected([timed(-20, 0, (-5, 0), side)], deadband_hz=0.1, excursion_hz=side * beyond_hz)
    assert site.setpoints_kw == [side * p_kw]


@SIDES
def test_a_site_limit_outranks_frequency(side):
    site = Corrected([timed(-20, -20, side=side)], toward(-side, 5), excursion_hz=side * 0.5)
    assert site.setpoints_kw == approx([-side * 5])
