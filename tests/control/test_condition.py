"""Live limits, faults and sleep, in a closed loop. `stale_after_s` is 2 s."""

import math
from itertools import groupby

import pytest
from pytest import approx

from hil.plant import Battery, Load, Pv
from tests.control.sites import Trial, battery, kw, load, pv

STALE = {"stale_after_s": 2}
SLOW = {"ramp_kw_per_s": 20, "safe_curve": [[0, 1.0], [30, 0.0]], **STALE}
POOL = {"grid": kw(-500, 500), "a": kw(-100, 100), "b": kw(-100, 100)}
SIDES = pytest.mark.parametrize(("side", "point"), [(1, "max_discharge_kw"), (-1, "max_charge_kw")])


def cause(site, name):
    return site.outcomes[name].cause.name


def causes(site, name, seconds):
    """Each spell, and its length in seconds."""
    spells = groupby(site.run(seconds, lambda: cause(site, name)))
    return [(each, approx(len(list(cycles)) / 10, abs=0.15)) for each, cycles in spells]


def one_battery(p_kw, **keys):
    site = Trial(a=(battery(**SLOW | keys), Battery(capacity_kwh=1e4)))
    site.plan({"a": [p_kw]})
    site.run(5)
    return site, site.units["a"]


@SIDES
def test_a_live_limit_outruns_the_ramp_and_is_not_taken_for_disobedience(side, point):
    site, unit = one_battery(side * 80, settle_s=1)
    unit.says[point] = unit.limit_kw = 15
    seen = site.run(3, lambda: (unit.setpoint_kw, site.outcomes["a"].following))
    assert set(seen) == {(side * 15, True)}
    assert site.verdict("a") == ("LIVE_LIMIT", "a", side * 15, side * 80)
    assert "the limit that the device reports" in str(site.outcomes["a"].verdict)

    unit.says[point] = unit.limit_kw = 500
    assert site.setpoints("a", 3) == approx([side * (17 + 2 * cycle) for cycle in range(30)])


@SIDES
def test_the_limit_of_the_other_direction_changes_nothing(side, point):
    site, unit = one_battery(-side * 80)
    unit.says[point] = 0
    assert (set(site.setpoints("a", 1)), site.verdict("a")) == ({-side * 80}, None)


@SIDES
def test_a_permits_minimum_a_safe_value_and_a_least_time_on_give_way(side, point):
    site = Trial(a=(battery(safe_kw=side * 30, min_on_s=600, **STALE), Battery(capacity_kwh=1e4)))
    site.plan({"a": [side * 60]}, {"a": kw(*sorted((side * 50, side * 70)))})
    assert site.setpoints("a", 1)[-1] == side * 60
    site.units["a"].says[point] = 2
    assert set(site.setpoints("a", 1)) == {side * 2}
    site.stopped = True
    assert set(site.setpoints("a", 2)) == {side * 2}


def test_pv_keeps_to_its_limit_and_a_load_is_never_shed_for_one():
    says = {"max_charge_kw": 5, "max_discharge_kw": 40}
    site = Trial(sun=(pv(), Pv(sun_kw=150, says=says)), heat=(load(), Load(demand_kw=80, says=says)))
    site.run(5)
    assert site.power() == {"sun": 40, "heat": -80}
    assert site.verdict("heat") is None


@pytest.mark.parametrize("missing", [math.nan, -1])
@pytest.mark.parametrize("point", ["max_charge_kw", "max_discharge_kw", "available"])
def test_a_missing_value_is_ridden_through_and_then_makes_the_device_safe(point, missing):
    site, unit = one_battery(80)
    unit.says = {"max_charge_kw": 50, "max_discharge_kw": 50, "available": 1}
    site.run(1)
    unit.says[point] = missing
    assert set(site.setpoints("a", 1)) == {50}
    assert causes(site, "a", 3) == [("NONE", 1), ("READING_LOST", 2)]
    unit.says[point] = 50
    assert causes(site, "a", 5) == [("READING_LOST", 4), ("NONE", 1)]


@pytest.mark.parametrize("says", [{"available": 0}, {"max_discharge_kw": 0}])
def test_the_others_serve_the_series_at_once(says):
    units = {name: (battery(**STALE), Battery(capacity_kwh=1e4)) for name in "ab"}
    site = Trial(base_load_kw=60, **units)
    site.plan({"grid": [0]}, POOL)
    site.run(2)
    site.units["a"].says, site.units["a"].limit_kw = says, 0
    assert site.run(2)[2:] == approx([0] * 18, abs=1e-6)
    assert site.power() == approx({"a": 0, "b": 60})


def test_a_faulted_battery_is_asked_for_nothing_and_a_chattering_fault_does_not_make_it_flap():
    site = Trial(a=(battery(safe_kw=10, min_kvar=-50, max_kvar=50, **SLOW), Battery(capacity_kwh=1e4)))
    site.plan({"a": {"p_kw": [60], "q_kvar": [30]}})
    site.run(5)
    unit = site.units["a"]
    for available in (0, 1, 0, 1, 0):
        unit.says["available"] = available
        seen = site.run(3, lambda: (unit.setpoint_kw, unit.setpoint_kvar, site.mode("a"), cause(site, "a")))
        assert set(seen) == {(0, 0, "SAFE", "UNAVAILABLE")}
    unit.says["available"] = 1
    assert causes(site, "a", 9) == [("UNAVAILABLE", 4), ("NONE", 5)]
    assert (unit.setpoint_kw, unit.setpoint_kvar) == (60, 30)


def test_a_faulted_load_is_not_counted_on_for_relief():
    loads = {name: (load(shed_for_site_limits=True), Load(demand_kw=80)) for name in "ab"}
    site = Trial({"max_import_kw": 170}, base_load_kw=50, **loads)
    site.units["a"].says["available"] = 0
    site.run(10)
    assert (site.power(), cause(site, "a")) == (approx({"a": -80, "b": -40}, abs=0.1), "UNAVAILABLE")


NIGHT = {"p_kw": math.nan, "asleep": 1, "max_discharge_kw": math.nan, "available": 0}


@pytest.mark.parametrize("night", [{"p_kw": math.nan, "asleep": 1}, NIGHT], ids=["no power", "nothing"])
def test_case_2_an_inverter_asleep_at_night_is_never_a_lost_reading(night):
    site = Trial({"max_export_kw": 100}, sun=(pv(**STALE), Pv(sun_kw=30)))
    site.run(5)
    site.units["sun"].sun_kw, site.units["sun"].says = 0, night
    assert causes(site, "sun", 20)[1:] == [("ASLEEP", 18)]
    assert site.mode("sun") == "SAFE"
    site.units["sun"].sun_kw, site.units["sun"].says = 30, {}
    assert causes(site, "sun", 10) == [("ASLEEP", 4), ("NO_PLAN", 6)]
    assert site.power() == {"sun": 30}


def test_a_sleeping_inverter_that_stops_answering_is_lost():
    site = Trial(sun=(pv(**STALE), Pv(says=NIGHT)))
    assert causes(site, "sun", 1) == [("ASLEEP", 1)]
    site.units["sun"].online = False
    assert causes(site, "sun", 3) == [("ASLEEP", 2), ("READING_LOST", 1)]


def test_its_group_keeps_room_only_for_its_safe_value_until_it_stops_answering():
    groups = {"shed": {"members": ["sun", "a"], "max_export_kw": 100, "max_import_kw": 50}}
    sun = Pv(sun_kw=30)
    site = Trial(groups=groups, sun=(pv(80, safe_kw=10, **STALE), sun), a=(battery(), Battery()))
    assert site.setpoints("sun", 5)[-1] == 80
    sun.sun_kw, sun.says = 0, {"p_kw": math.nan, "asleep": 1}
    site.plan({"a": [-100, 100]}, step_s=10)
    assert site.run(9)[-1] == approx(-50)
    assert site.run(3)[-1] == approx(100 - 10)
    sun.online = False
    assert site.run(3)[-1] == approx(100 - 80)


def test_one_that_wakes_at_its_old_cap_is_made_room_for_at_once():
    groups = {"shed": {"members": ["sun", "a"], "max_export_kw": 100}}
    sun = Pv(says=NIGHT)
    site = Trial(groups=groups, sun=(pv(80, **STALE), sun), a=(battery(), Battery()))
    site.plan({"a": [100]})
    assert site.run(5)[-1] == approx(100)
    sun.sun_kw, sun.setpoint_kw, sun.says = 60, 80, {}
    assert max(site.run(10)[1:]) <= 100 + 1e-6
