"""Frequency in a closed loop."""

import math

import pytest
from pytest import approx

from hil.plant import Battery, Pv
from tests.control.sites import Trial, battery, kw, pv

WATCHED = {"frequency": {"deadband_hz": 0.2}}
each_side = pytest.mark.parametrize("side", [1, -1], ids=["high", "low"])


def with_battery(grid=None, **keys):
    return Trial(grid, keys=WATCHED, battery=(battery(**keys), Battery(capacity_kwh=1e4)))


def settle_at(site, frequency_hz):
    site.plant.frequency_hz = frequency_hz
    site.run(2)
    return site.power()


@each_side
def test_a_move_that_worsens_an_excursion_waits_for_its_end(side):
    site = with_battery()
    site.plan({"battery": [side * 20, side * 80]}, step_s=2)
    site.run(1)
    site.plant.frequency_hz = 50 + side * 0.3
    assert set(site.setpoints("battery", 2)) == {side * 20}
    assert site.verdict("battery") == ("FREQUENCY", "battery", 50 + side * 0.2, 50 + side * 0.3)
    site.plant.frequency_hz = 50 + side * 0.19
    assert site.setpoints("battery", 0.5)[-1] == side * 80


@each_side
def test_a_move_that_helps_goes_ahead_and_is_not_taken_back(side):
    site = with_battery()
    site.plant.frequency_hz = 50 + side * 0.3
    site.plan({"battery": [-side * 50, 0]}, step_s=2)
    assert set(site.setpoints("battery", 3.5)) == {-side * 50}


@each_side
def test_droop_is_proportional_beyond_the_deadband_and_ends_with_the_excursion(side):
    site = with_battery(droop_pct=4)  # 100 kW for 2 Hz
    site.plan({"battery": [10]})
    for off_hz, moved_kw in [(0.1, 0), (0.6, 20), (1.2, 50), (0.4, 10), (0, 0)]:
        assert settle_at(site, 50 + side * off_hz) == approx({"battery": 10 - side * moved_kw})


def test_droop_goes_past_the_permit_only_toward_zero():
    site = with_battery(droop_pct=2)
    site.plan({"battery": [40]}, {"battery": kw(30, 50)})
    assert [settle_at(site, hz)["battery"] for hz in (50, 49, 50, 51)] == approx([40, 50, 40, 0])


def test_droop_stays_inside_the_site_s_limits():
    site = with_battery({"max_export_kw": 30}, droop_pct=2)
    site.plan({"battery": [10]})
    site.run(1)
    site.plant.frequency_hz = 49
    grids_kw = site.run(2)
    assert (max(grids_kw), grids_kw[-1]) == approx((30, 30))


def test_pv_droops_from_what_it_gives_and_not_from_its_cap():
    site = Trial(keys=WATCHED, pv=(pv(100, droop_pct=4), Pv(sun_kw=60)))
    assert settle_at(site, 50) == {"pv": 60}
    assert settle_at(site, 50.6) == approx({"pv": 40}, abs=2)
    assert settle_at(site, 50) == {"pv": 60}


def test_a_site_limit_outranks_the_hold():
    site = with_battery({"max_export_kw": 50})
    site.plan({"battery": [50]})
    settle_at(site, 50)
    site.plant.base_load_kw = -20
    assert settle_at(site, 49.5) == approx({"battery": 30})


def test_a_stop_goes_on_through_an_excursion():
    site = with_battery(droop_pct=4)
    site.plan({"battery": [50]})
    settle_at(site, 50)
    site.stopped = True
    assert settle_at(site, 49) == {"battery": 0}


@pytest.mark.parametrize("shown_hz", [math.nan, 0, 500])
def test_a_lost_frequency_is_no_excursion_and_sends_the_site_to_safe(shown_hz):
    site = with_battery(droop_pct=4)
    site.plan({"battery": [50]})
    site.run(1)
    site.plant.meters["meter"].forced = {"frequency_hz": shown_hz}
    setpoints = site.setpoints("battery", 4)
    assert setpoints == sorted(setpoints, reverse=True)
    assert (setpoints[0], setpoints[-1], site.outcomes["battery"].cause.name) == (50, 0, "METER_LOST")


@each_side
@pytest.mark.parametrize(("off_hz", "kept_kw"), [(0.05, 0), (0.19, 0), (0.21, 50)])
def test_only_a_real_disturbance_keeps_a_device_at_the_power_of_a_plan_that_has_ended(side, off_hz, kept_kw):
    site = Trial(keys={"frequency": {"deadband_hz": 0.036}}, battery=(battery(), Battery(capacity_kwh=1e4)))
    site.plan({"battery": [-side * 50]}, run_s=2, hold_s=0)
    site.run(1)
    site.plant.frequency_hz = 50 + side * off_hz
    assert site.setpoints("battery", 4)[-1] == -side * kept_kw
