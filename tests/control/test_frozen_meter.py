"""A grid meter that keeps its value, and sound ones that only seem to. The leeway here is 10 kW."""

import math
from itertools import groupby

import pytest
from pytest import approx

from hil.plant import Battery, Pv
from tests.control.sites import Trial, battery, kw, pv
from tests.network.feeders import battery_at, currents_a, street

LEEWAY_KW = 10
POOL = {"grid": kw(-500, 500), "a": kw(-100, 100)}
# The keys in the site file, and how the battery really behaves.
MANNERS = {
    "prompt": ({}, {}),
    "on a ramp": ({"ramp_kw_per_s": 10, "settle_s": 1}, {}),
    "late": ({"settle_s": 3}, {"dead_s": 1, "lag_s": 0.3, "report_s": 0.5}),
}
each_manner = pytest.mark.parametrize("manner", MANNERS)


def tracking(manner="prompt", rating_kw=100, target_kw=0, **site_keys):
    keys, physics = MANNERS[manner]
    site = Trial(a=(battery(rating_kw, **keys), Battery(capacity_kwh=1e4, **physics)), **site_keys)
    site.plan({"grid": [target_kw]}, POOL)
    return site


def freeze_at(site, p_kw):
    site.plant.meters["meter"].forced = {"p_kw": p_kw}


def record(site, seconds, before_each=lambda: None, name="a"):
    """Returns the causes in their order, the device's setpoints, and the true power at the meter."""
    seen = []
    for _ in range(round(seconds * 10)):
        before_each()
        site.run(0.1)
        seen.append((site.outcomes[name].cause.name, site.outcomes[name].p_kw, site.plant.grid_kw))
    causes, setpoints_kw, grid_kw = zip(*seen, strict=True)
    return [cause for cause, _ in groupby(causes)], setpoints_kw, grid_kw


@each_manner
@pytest.mark.parametrize("shown_kw", [-0.8, 0.8, -30.5])
def test_case_17_a_frozen_meter_is_found_before_the_battery_runs_away(manner, shown_kw):
    site = tracking(manner, base_load_kw=math.copysign(20, -shown_kw))
    site.run(15)
    freeze_at(site, shown_kw)
    causes, setpoints_kw, _ = record(site, 100)
    assert causes == ["NONE", "METER_FROZEN"]
    furthest_kw = max(map(abs, setpoints_kw))
    assert furthest_kw == approx(20 + abs(shown_kw) + LEEWAY_KW, abs=0.1)
    assert (site.mode("a"), site.power()) == ("SAFE", approx({"a": 0}, abs=1e-6))

    site.plant.meters["meter"].forced = {}
    causes, _, grid_kw = record(site, 30)
    assert (causes, grid_kw[-1]) == (["METER_FROZEN", "NONE"], approx(0, abs=0.01))


@pytest.mark.parametrize("shown_kw", [-0.8, -1.5])
def test_case_17_a_home_battery_that_starts_with_a_frozen_meter(shown_kw):
    site = tracking(rating_kw=5)
    freeze_at(site, shown_kw)
    causes, setpoints_kw, _ = record(site, 15)
    assert (causes, max(setpoints_kw)) == (["NONE", "METER_FROZEN"], approx(0.5 - shown_kw))


def test_case_17_a_planned_battery_passes_a_site_limit_by_the_leeway_at_most():
    site = Trial({"max_export_kw": 30}, a=(battery(), Battery(capacity_kwh=1e4)))
    site.run(5)
    freeze_at(site, 0.0)
    site.plan({"a": [100]})
    causes, _, grid_kw = record(site, 15)
    assert (causes, max(grid_kw)) == (["NONE", "METER_FROZEN"], approx(30 + LEEWAY_KW))


def test_case_17_on_a_network_a_current_limit_is_passed_by_the_leeway_at_most():
    network = street(cable={"max_current_a": 50}, loads={"houses": {"bus": "far", "p_kw": -10}})
    site = Trial(network=network, a=battery_at("far", ramp_kw_per_s=10))
    site.run(5)
    freeze_at(site, site.plant.grid_kw)
    site.plan({"a": [100]})
    assert max(currents_a(site, "first", 15)) <= 50 + LEEWAY_KW / (math.sqrt(3) * 0.4) + 1
    assert site.outcomes["a"].cause.name == "METER_FROZEN"


def test_case_17_the_rising_sun_shows_it_too():
    site = Trial({"max_export_kw": 50}, sun=(pv(100), Pv(sun_kw=10)))
    site.run(10)
    freeze_at(site, 10.0)

    def rise():
        site.units["sun"].sun_kw += 0.2

    assert record(site, 20, rise, "sun")[0] == ["NO_PLAN", "METER_FROZEN"]


@pytest.mark.parametrize(("keys", "last_cause"), [({}, "NONE"), ({"frequency": {}}, "METER_FROZEN")])
def test_a_plan_that_needs_no_meter_goes_on(keys, last_cause):
    site = Trial(keys=keys, a=(battery(), Battery(capacity_kwh=1e4)))
    freeze_at(site, -0.8)
    site.plan({"a": [50]})
    assert record(site, 10)[0][-1] == last_cause


def test_a_frozen_meter_that_is_lost_and_comes_back_the_same_is_still_frozen():
    site = tracking()
    freeze_at(site, -20.5)
    site.run(10)
    site.plant.meter_online = False
    assert record(site, 5)[0] == ["METER_FROZEN", "METER_LOST"]
    site.plant.meter_online = True
    assert record(site, 10)[0] == ["METER_FROZEN"]


def test_a_device_that_keeps_dropping_out_does_not_hide_it():
    site = Trial(a=(battery(), Battery(capacity_kwh=1e4)), sun=(pv(), Pv()))
    site.plan({"grid": [0]}, POOL)
    freeze_at(site, -0.8)

    def drop_out():
        site.units["sun"].online = site.plant.now_s % 6 < 1

    causes, setpoints_kw, _ = record(site, 40, drop_out)
    assert (causes, max(setpoints_kw)) == (["NONE", "METER_FROZEN"], approx(0.8 + LEEWAY_KW))


@each_manner
@pytest.mark.parametrize("step_kw", [1 / 1024, 0.1, 1])
@pytest.mark.parametrize("ramp_kw", [1 / 64, 1 / 8])
def test_tracking_that_holds_a_noiseless_meter_still_while_the_load_ramps(manner, step_kw, ramp_kw):
    site = tracking(manner, meter={"settle_s": 0.1})

    def ramp():
        site.plant.base_load_kw += ramp_kw
        freeze_at(site, step_kw * round((site.power()["a"] - site.plant.base_load_kw) / step_kw))

    causes, _, grid_kw = record(site, 7 / ramp_kw, ramp)
    assert causes == ["NONE"]
    assert max(map(abs, grid_kw)) <= ramp_kw * 10 * (site.site.devices["a"].settle_s + 1) + step_kw


def test_a_coarse_meter_that_never_moves_while_tracking_keeps_step_with_the_load():
    """Nothing but putting the base back can tell this from a frozen meter."""
    site = tracking(rating_kw=30, target_kw=0.05, meter={"settle_s": 0.1})

    def keep_step():
        site.plant.base_load_kw = max(site.plant.base_load_kw, site.power()["a"])
        freeze_at(site, round(site.power()["a"] - site.plant.base_load_kw))

    causes, _, _ = record(site, 100, keep_step)
    assert (causes, site.plant.base_load_kw > 3) == (["NONE"], True)


def test_a_whole_kw_meter_beside_a_small_battery():
    site = Trial({"max_export_kw": 9}, a=(battery(3), Battery(capacity_kwh=1e4)))
    site.plan({"a": [-0.45, 0.45] * 2}, step_s=10)
    assert record(site, 39, lambda: freeze_at(site, round(site.plant.grid_kw)))[0] == ["NONE"]


def test_a_perfectly_steady_site():
    assert record(tracking(base_load_kw=20), 120)[0] == ["NONE"]


@pytest.mark.parametrize("report_s", [0, 0.9, 2])
def test_one_devices_move_that_anothers_offsets_even_if_one_reports_later_than_declared(report_s):
    units = {"a": Battery(capacity_kwh=1e4), "b": Battery(capacity_kwh=1e4, report_s=report_s)}
    tables = {name: (battery(settle_s=1), unit) for name, unit in units.items()}
    site = Trial({"max_export_kw": 200}, meter={"settle_s": 0.1}, **tables)
    site.plan({"a": [0, 60, -60], "b": [0, -60, 60]}, step_s=15)
    causes, _, grid_kw = record(site, 44)
    assert (causes, set(grid_kw)) == (["NONE"], {0})


@pytest.mark.parametrize("says", [{}, {"p_kw": math.nan, "asleep": 1}], ids=["late", "asleep"])
def test_sun_that_the_meter_saw_go_before_its_inverter_said_so(says):
    site = Trial({"max_export_kw": 200}, a=(battery(), Battery()), sun=(pv(settle_s=3), Pv(report_s=2.9)))
    site.units["sun"].sun_kw = 60
    site.run(20)
    site.units["sun"].sun_kw, site.units["sun"].says = 0, says
    assert record(site, 30)[0] == ["NO_PLAN"]


def test_a_meter_that_updates_only_once_in_its_settling_time():
    site = Trial(meter={"settle_s": 10}, base_load_kw=20, a=(battery(), Battery(capacity_kwh=1e4)))
    site.plan({"grid": [0, 60, -60]}, POOL, step_s=33)

    def update():
        if round(site.plant.now_s * 10) % 100 == 0:
            freeze_at(site, site.plant.grid_kw)

    causes, _, grid_kw = record(site, 98, update)
    assert (causes, grid_kw[-1]) == (["NONE"], approx(-60))


def test_a_meter_that_reports_only_changes_on_a_large_site_with_a_small_device():
    sun = Pv(sun_kw=300)
    site = Trial({"max_export_kw": 900}, sun=(pv(1000), sun), a=(battery(50), Battery()))
    site.run(10)
    freeze_at(site, 300.5)

    def rise():
        sun.sun_kw += 0.1
        if site.plant.grid_kw - site.plant.meters["meter"].forced["p_kw"] > 15:
            freeze_at(site, site.plant.grid_kw)

    assert record(site, 40, rise, "sun")[0] == ["NO_PLAN"]


def test_case_17_a_small_battery_on_a_large_site_stops_at_half_its_rating():
    site = Trial(a=(battery(10), Battery()), sun=(pv(1000), Pv()))
    site.plan({"grid": [0]}, POOL)
    freeze_at(site, -0.8)
    causes, setpoints_kw, _ = record(site, 15)
    assert (causes, max(setpoints_kw)) == (["NONE", "METER_FROZEN"], approx(5 + 0.8))


@pytest.mark.parametrize("gain", [0, 0.3, -1.5])
def test_a_battery_that_does_not_follow_is_not_held_against_a_quiet_meter(gain):
    site = Trial(base_load_kw=40, a=(battery(), Battery(capacity_kwh=1e4, gain=gain)))
    site.plan({"grid": [0]}, POOL)
    assert (record(site, 30)[0], site.outcomes["a"].following) == (["NONE"], False)


def test_case_17_a_meter_that_freezes_during_a_move_does_not_hide_the_way_back():
    site = Trial({"max_export_kw": 200}, meter={"settle_s": 3}, a=(battery(), Battery(capacity_kwh=1e4)))
    site.plan({"a": [0, 80, 20, 20]}, step_s=10)
    site.run(11)
    freeze_at(site, 40.5)
    assert record(site, 25)[0] == ["NONE", "METER_FROZEN"]


@pytest.mark.parametrize(("shown_kw", "last_cause"), [(0.0, "NONE"), (0.5, "METER_FROZEN")])
def test_a_meter_that_froze_at_zero_is_tried_again_after_ten_minutes(shown_kw, last_cause):
    """With the battery safe, the mended meter shows just what the frozen one did."""
    site = tracking(target_kw=30, base_load_kw=-shown_kw, cycle_s=1, meter={"stale_after_s": 3})
    freeze_at(site, shown_kw)
    site.run(30)
    site.plant.meters["meter"].forced = {}
    assert set(site.run(560, lambda: site.outcomes["a"].cause.name)) == {"METER_FROZEN"}
    site.run(50)
    assert site.outcomes["a"].cause.name == last_cause
