import math

import numpy as np
import pytest
from pytest import approx

from edge.control.image import Cause, Cycle, Day, Kind, Mode, Plan, Policy, Rule, Term
from edge.control.kernel import NONE
from edge.control.ladder import choose, follow_curve, look_up_steps
from tests.kernel.rows import device, put, row, table

NAN, INF = math.nan, math.inf
NO_GRID = dict.fromkeys(("grid_column", "grid_min_column", "grid_max_column"), NONE)
TIMES = {"start_ms": 1000, "step_ms": 100, "step_count": 3, "hold_until_ms": 9000}


@pytest.mark.parametrize(
    ("now_ms", "fields", "value_kw"),
    [
        *[(999, {}, None), (1000, {}, 10), (1099, {}, 10), (1100, {}, 20), (1299, {}, 30), (1300, {}, None)],
        *[(1049, {"from_ms": 1050}, None), (1050, {"from_ms": 1050}, 10)],
        *[(1149, {"hold_until_ms": 1150}, 20), (1150, {"hold_until_ms": 1150}, None)],
    ],
)
def test_a_step_includes_its_start_and_excludes_its_end(now_ms, fields, value_kw):
    layout = {"first_value": 1, "column_count": 2, "grid_column": 1, "has_band": True}
    plans = table(Plan, NO_GRID | TIMES | layout | fields)
    look_up_steps(plans, np.array([0.0, 1, 10, 2, 20, 3, 30, 4, 40]), now_ms)
    assert (plans[0].band_low_kw if plans[0].has_band else None) == value_kw
    assert (plans[0].row == NONE) == (value_kw is None)


BANDS = {
    "nothing": ((NAN, NAN, NAN), None),
    "a floor": ((NAN, -5, NAN), (-5, INF)),
    "a ceiling": ((NAN, NAN, 5), (-INF, 5)),
    "a target inside them": ((2, -5, 5), (2, 2)),
    "a target beyond them": ((9, -5, 5), (5, 5)),
    "crossed": ((NAN, 7, 5), (5, 5)),
}


@pytest.mark.parametrize(("values", "band_kw"), BANDS.values(), ids=BANDS)
def test_grid_values_make_a_band(values, band_kw):
    plans = table(Plan, TIMES | {"grid_column": 0, "grid_min_column": 1, "grid_max_column": 2})
    look_up_steps(plans, np.array(values, float), 1000)
    assert ((plans[0].band_low_kw, plans[0].band_high_kw) if plans[0].has_band else None) == band_kw


def offer(p_kw=NAN, q_kvar=NAN, plan=None, **term):
    return (p_kw, q_kvar), plan or {}, term


def chosen(*offers, cycle=None, **fields):
    """At 500 ms, for a device that is safe at 1 kW, has a default of 2 kW, and is free at 3 kW."""
    live = {"first_day": NONE, "expires_at_ms": 501, "policy": Policy.REJECT}
    plans = [live | {"row": 2 * rank, "first_term": 2 * rank} | each[1] for rank, each in enumerate(offers)]
    terms = [term for each in offers for term in ({}, {"q_column": 1, "cap_kwh": INF} | each[2])]
    values = np.array([value for each in offers for value in each[0]], float)
    spec = {"spec__safe_kw": 1, "spec__unplanned_kw": 2, "spec__free_kw": 3, "spec__has_default": True}
    stale = {"output__verdict__rule": Rule.RATING_KW, "output__fallback__rule": Rule.RATING_KW}
    stale |= {"demand__q_kvar": 9, "demand__commands_q": True, "demand__pooled": True, "output__plan": 9}
    unit = device(**spec | stale | fields)
    healthy = {"now_ms": 500, "clock_trusted": True, "meter__usable": True, "needs_meter": True}
    cycle = row(Cycle, **healthy | (cycle or {}))
    choose(cycle, unit, 1, table(Plan, *plans), table(Term, *terms), table(Day), values)
    assert unit.output.verdict.rule == Rule.NONE
    return unit


POOL = offer(plan={"has_band": True})
NO_METER = {"meter__usable": False}
UNPLANNED = {
    "a stop": (offer(7), {"stopped": True, "clock_trusted": False}, {}, Mode.STOP, Cause.STOPPED, 1),
    "no clock": (offer(7), {"clock_trusted": False}, {}, Mode.SAFE, Cause.CLOCK_UNTRUSTED, 1),
    "cut off": (offer(7), {}, {"dead": True, "power__usable": False}, Mode.SAFE, Cause.DE_ENERGISED, 1),
    "a loop": (offer(7), {"hindrance": Cause.NETWORK_LOOPED}, {}, Mode.SAFE, Cause.NETWORK_LOOPED, 1),
    "no power": (offer(7), NO_METER, {"power__usable": False}, Mode.SAFE, Cause.READING_LOST, 1),
    "no charge": (offer(7), {}, {"soc__usable": False}, Mode.SAFE, Cause.READING_LOST, 1),
    "no meter": (offer(7), NO_METER, {}, Mode.SAFE, Cause.METER_LOST, 1),
    "no meter to track": (POOL, NO_METER | {"needs_meter": False}, {}, Mode.SAFE, Cause.METER_LOST, 1),
    "nil": (offer(), {}, {}, Mode.DEFAULT, Cause.NO_PLAN, 2),
    "nil and no default": (offer(), {}, {"spec__has_default": False}, Mode.SAFE, Cause.NO_PLAN, 1),
    "outside the plan": (offer(7, 7, plan={"row": NONE}), {}, {}, Mode.DEFAULT, Cause.NO_PLAN, 2),
    "not in the pool": (offer(plan={"has_band": True}, min_kw=NAN), {}, {}, Mode.DEFAULT, Cause.NO_PLAN, 2),
}


@pytest.mark.parametrize(
    ("plan", "cycle", "fields", "mode", "cause", "p_kw"), UNPLANNED.values(), ids=UNPLANNED
)
def test_why_a_device_follows_no_plan(plan, cycle, fields, mode, cause, p_kw):
    unit = chosen(plan, cycle=cycle, **fields)
    output, demand = unit.output, unit.demand
    assert (output.mode, output.cause, output.plan, output.fallback.rule) == (mode, cause, NONE, Rule.NONE)
    assert (demand.p_kw, demand.q_kvar) == (p_kw, 0)
    assert not any((demand.commands_p, demand.commands_q, demand.pooled))


PV = {"spec__kind": Kind.PV, "soc__usable": False}
PLANNED = {
    "kW": (offer(7), PV, (7, 0, True, False, False)),
    "kvar": (offer(q_kvar=8), PV, (2, 8, False, True, False)),
    "its own value beside a band": (offer(7, plan={"has_band": True}), {}, (7, 0, True, False, False)),
    "a pooled battery rests at its default": (POOL, {}, (2, 0, True, False, True)),
    "pooled PV rests uncurtailed": (POOL, PV, (3, 0, True, False, True)),
    "absurd values are cut to 1,000 ratings": (offer(1e308, -1e308), {}, (1e5, -1e5, True, True, False)),
    "on either side": (offer(-1e308, 1e308), {}, (-1e5, 1e5, True, True, False)),
}


@pytest.mark.parametrize(("plan", "fields", "expected"), PLANNED.values(), ids=PLANNED)
def test_the_first_plan_with_a_value_gives_the_demand(plan, fields, expected):
    unit = chosen(offer(), plan, offer(99), **fields)
    demand = unit.demand
    assert (demand.p_kw, demand.q_kvar, demand.commands_p, demand.commands_q, demand.pooled) == expected
    assert (unit.output.mode, unit.output.plan, demand.policy) == (Mode.PLAN, 1, Policy.REJECT)


def test_hold_begins_at_expiry_and_needs_no_meter_where_the_grid_has_no_limit():
    unit = chosen(offer(7, plan={"expires_at_ms": 500}), cycle=NO_METER | {"needs_meter": False})
    assert (unit.output.mode, unit.demand.p_kw) == (Mode.HOLD, 7)


@pytest.mark.parametrize(
    ("nominal_hz", "is_frozen", "cause"),
    [(50, True, Cause.METER_FROZEN), (0, True, Cause.NONE), (50, False, Cause.NONE)],
)
def test_a_frozen_meters_frequency_is_not_trusted_either(nominal_hz, is_frozen, cause):
    cycle = NO_METER | {"needs_meter": False, "nominal_hz": nominal_hz, "stillness__is_to_blame": is_frozen}
    assert chosen(offer(7), cycle=cycle).output.cause == cause


def test_the_highest_plan_that_was_passed_over_gives_the_reason():
    dropped = offer(5, dropped_until_ms=501, dropped_for__rule=Rule.PERMIT_KW)
    output = chosen(offer(), dropped, offer(6, cap_kwh=0), offer(7, dropped_until_ms=500)).output
    assert (output.plan, output.fallback.plan, output.fallback.rule) == (3, 1, Rule.PERMIT_KW)


def on_curve(**fields):
    """From 90 kW and 40 kvar to 10 kW: all for 2 s, a half at 4 s, and none at 8 s."""
    curve = {"curve_times_s": [0, 2, 4, 8], "curve_shares": [1, 1, 0.5, 0], "spec__curve_length": 4}
    start = {"output__p_kw": 90, "power__value": 90, "output__q_kvar": 40, "demand__commands_p": False}
    return device(**curve | start | {"curve__end_kw": 10} | fields)


def point(unit, now_s, end_kw=10):
    follow_curve(put(unit, demand__p_kw=end_kw), now_s)
    return unit.demand.p_kw, unit.demand.q_kvar


def test_the_safe_curve_joins_its_points_by_straight_lines():
    unit = on_curve()
    points = [point(unit, 100 + since_s) for since_s in (0, 1, 3, 4, 7, 8, 99)]
    assert points == [(90, 40), (90, 40), (70, 30), (50, 20), (20, 5), (10, 0), (10, 0)]


def test_a_curve_may_lead_upward():
    unit = on_curve(output__p_kw=-70, power__value=-70, output__q_kvar=-40)
    assert [point(unit, now_s) for now_s in (100, 104)] == [(-70, -40), (-30, -20)]


def test_a_curve_may_start_below_the_whole():
    unit = on_curve(curve_times_s=[0, 2], curve_shares=[0.5, 0], spec__curve_length=2)
    assert [point(unit, now_s) for now_s in (100, 101)] == [(50, 20), (30, 10)]


@pytest.mark.parametrize(
    ("power_kw", "fresh", "entry_kw"), [(50, True, 50), (0, True, 10), (99, True, 90), (50, False, 90)]
)
def test_a_curve_starts_from_the_setpoint_or_the_reading_whichever_is_nearer(power_kw, fresh, entry_kw):
    unit = on_curve(power__value=power_kw, power__fresh=fresh)
    point(unit, 100)
    assert point(unit, 104)[0] == approx((entry_kw + 10) / 2)


def test_a_curve_never_turns_back_after_a_limit_has_hastened_it():
    unit = on_curve()
    point(unit, 100)
    assert point(put(unit, output__p_kw=30, output__q_kvar=3), 103) == (30, 3)


def test_a_curve_starts_again_for_a_new_end_after_a_plan_and_when_a_kvar_plan_comes_or_goes():
    unit = on_curve()
    point(unit, 100)
    assert point(unit, 104, end_kw=0) == (90, 40)
    assert point(put(unit, demand__commands_p=True), 105, end_kw=77)[0] == 77
    assert point(put(unit, demand__commands_p=False), 108, end_kw=0) == (90, 40)
    assert point(put(unit, demand__commands_q=True, demand__q_kvar=-7), 112, end_kw=0) == (90, -7)
    assert point(unit, 116, end_kw=0) == (45, -7)
