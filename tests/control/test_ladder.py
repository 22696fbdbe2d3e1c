import math

import pytest
from pytest import approx

from edge.control.checker import Measurement
from hil.plant import Battery, Load, Pv
from tests.control.sites import Trial, battery, kw, load, pv


def test_a_plan_is_followed_step_by_step_and_nil_falls_to_the_next_plan():
    site = Trial(a=(battery(), Battery()))
    site.plan({"a": [7]}, timescale="DAY_AHEAD")
    site.plan({"a": [10, None, -30]}, step_s=1)
    assert site.setpoints("a", 3.9) == [10] * 9 + [7] * 10 + [-30] * 10 + [7] * 10


def test_the_shortest_timescale_governs_and_then_the_latest():
    site = Trial(a=(battery(), Battery()))
    seen = []
    for value, timescale in ((1, "MONTHLY"), (2, "ANNUAL"), (3, "MONTHLY"), (4, "REALTIME"), (5, "INTRADAY")):
        site.plan({"a": [value]}, timescale=timescale)
        seen += site.setpoints("a", 0.1)
    assert seen == [1, 1, 3, 4, 4]


def test_a_held_plan_outranks_a_live_lower_one_until_its_hold_ends():
    site = Trial(a=(battery(), Battery()))
    site.plan({"a": [5]}, timescale="DAY_AHEAD")
    site.plan({"a": [50]}, run_s=1, hold_s=1)
    seen = site.run(2.5, lambda: (site.mode("a"), site.units["a"].setpoint_kw))
    assert seen == [("PLAN", 50)] * 9 + [("HOLD", 50)] * 10 + [("PLAN", 5)] * 6


@pytest.mark.parametrize(("keys", "mode", "end_kw"), [({}, "SAFE", 0), ({"default_kw": -20}, "DEFAULT", -20)])
def test_without_a_plan_the_curve_leads_to_the_default_or_the_safe_value(keys, mode, end_kw):
    site = Trial(a=(battery(safe_curve=[[0, 1.0], [0.2, 1.0], [0.4, 0.2], [0.8, 0.0]], **keys), Battery()))
    site.plan({"a": [80]}, run_s=1, hold_s=0)
    site.run(0.9)
    shares = [1, 1, 1, 0.6, 0.2, 0.15, 0.1, 0.05, 0, 0]
    assert site.setpoints("a", 1) == approx([end_kw + share * (80 - end_kw) for share in shares])
    assert site.mode("a") == mode


def test_the_curve_starts_from_what_pv_gives_and_not_from_its_cap():
    site = Trial(sun=(pv(), Pv(sun_kw=40)))
    site.run(5)
    assert site.units["sun"].setpoint_kw == 150
    site.stopped = True
    assert site.setpoints("sun", 0.3) == approx([40, 36, 32])


def test_a_stop_outranks_the_plan_and_the_ramp_and_releases_a_shed_load():
    site = Trial(a=(battery(ramp_kw_per_s=10), Battery()), heat=(load(), Load(demand_kw=60)))
    site.plan({"a": [50], "heat": [-20]})
    site.run(6)
    site.stopped = True
    assert site.setpoints("a", 1.1) == approx([50 - 5 * cycle for cycle in range(11)])
    assert (site.mode("a"), site.units["heat"].setpoint_kw) == ("STOP", approx(-80))
    site.stopped = False
    assert site.setpoints("a", 0.3) == approx([1, 2, 3])


def test_one_plan_governs_both_quantities():
    site = Trial(a=(battery(min_kvar=-50, max_kvar=50), Battery()))
    site.plan({"a": {"p_kw": [40], "q_kvar": [10]}}, timescale="DAY_AHEAD")
    site.run(1)
    site.plan({"a": {"q_kvar": [-30]}})
    site.run(2)
    assert (site.mode("a"), site.units["a"].setpoint_kw, site.units["a"].setpoint_kvar) == ("PLAN", 0, -30)


def test_what_the_permit_does_not_name_is_not_commanded():
    site = Trial(a=(battery(), Battery()), b=(battery(), Battery()), c=(battery(), Battery()))
    site.plan({"a": [10], "b": [10], "c": [10]}, {"a": kw(0, 50), "b": kw(None, 50)})
    site.run(1)
    assert site.power() == {"a": 10, "b": 0, "c": 0}
    assert [site.mode(name) for name in "abc"] == ["PLAN", "SAFE", "SAFE"]


def test_an_untrusted_clock_means_safe_even_with_a_default():
    site = Trial(sun=(pv(), Pv(sun_kw=40)))
    site.measure()
    site.checker.freeze(site.measurements, site.plant.now_s, None, False)
    site.checker.step()
    assert site.checker.outcomes()["sun"].cause.name == "CLOCK_UNTRUSTED"
    assert site.checker.outcomes()["sun"].mode.name == "SAFE"


def test_a_lost_meter_is_ridden_through_then_safe_then_recovered_from():
    site = Trial({"max_export_kw": 120}, meter={"stale_after_s": 1.02}, a=(battery(), Battery()))
    site.plan({"a": [50]})
    site.run(1)
    site.plant.meter_online = False
    assert site.run(3, lambda: site.mode("a")) == ["PLAN"] * 10 + ["SAFE"] * 20
    assert site.units["a"].p_kw == 0
    site.plant.meter_online = True
    assert site.run(3, lambda: site.mode("a")) == ["SAFE"] * 20 + ["PLAN"] * 10


def test_only_what_depends_on_the_meter_goes_safe_without_it():
    site = Trial(a=(battery(), Battery()), b=(battery(), Battery()))
    site.plan({"a": [50], "grid": [0]}, {"a": kw(0, 50), "b": kw(-100, 100), "grid": kw(0, 0)})
    site.plant.meter_online = False
    site.run(3)
    assert (site.mode("a"), site.mode("b")) == ("PLAN", "SAFE")


@pytest.mark.parametrize(
    ("p_kw", "soc_pct"), [(math.nan, 50), (math.inf, 50), (151, 50), (50, math.nan), (50, 100.1), (50, -1)]
)
def test_an_implausible_reading_is_a_lost_one(p_kw, soc_pct):
    site = Trial(a=(battery(), Battery()), b=(battery(), Battery()))
    site.plan({"a": [50], "b": [5]})
    site.run(1)
    for _ in range(30):
        site.measure()
        site.measurements["a"] = Measurement(site.plant.now_s, p_kw, soc_pct)
        site.decide()
    assert (site.mode("a"), site.power()) == ("SAFE", {"a": 0, "b": 5})


def test_a_device_found_running_at_the_start_is_brought_down_its_curve():
    site = Trial(a=(battery(), Battery(setpoint_kw=60)))
    assert site.setpoints("a", 0.3) == approx([60, 54, 48])


def test_a_start_does_not_cap_a_load_that_nothing_could_have_shed():
    site = Trial(heat=(load(ramp_kw_per_s=1), Load(demand_kw=5)))
    assert set(site.setpoints("heat", 1)) == {-80}


def test_a_load_that_an_earlier_run_may_have_shed_is_released_on_its_ramp():
    site = Trial(heat=(load(ramp_kw_per_s=10), Load(demand_kw=70, setpoint_kw=-20)))
    site.plan({"heat": [-20]}, run_s=1, hold_s=0)
    site.plant.advance(5)
    site.checker.resume_plans(site.authority.plans)
    assert site.setpoints("heat", 0.3) == approx([-20, -21, -22])
