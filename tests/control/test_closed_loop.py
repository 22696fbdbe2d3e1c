"""Tracking and limiting, judged by the true power of a plant that answers late."""

import random
from itertools import pairwise

import pytest
from pytest import approx

from hil.plant import Battery, Load, Pv
from tests.control.sites import Trial, battery, kw, load, pv

pytestmark = [pytest.mark.heavy, pytest.mark.lasts(15)]

# settle_s as the site file gives it, and how the device really behaves
DYNAMICS = {
    "prompt": (0.3, {}),
    "prompt, declared slow": (30, {}),
    "dead time": (3, {"dead_s": 3}),
    "long dead time": (30, {"dead_s": 30}),
    "lag": (30, {"lag_s": 6}),
    "dead time and lag": (10, {"dead_s": 4, "lag_s": 1.2}),
    "reports late": (3, {"dead_s": 0.5, "report_s": 2.5}),
}
GRID = kw(-500, 500)
every_device = pytest.mark.parametrize("dynamics", DYNAMICS)
every_meter = pytest.mark.parametrize("meter_delay_s", [0, 1])


def travel_kw(series):
    """A response that does not swing travels no further than from its start to its end."""
    return sum(abs(after - before) for before, after in pairwise(series))


def run_with_noise(site, seconds, noise_kw):
    draw, seen = random.Random(1), []
    for _ in range(seconds * 10):
        site.measure()
        for name, reading in site.measurements.items():
            site.measurements[name] = reading._replace(p_kw=reading.p_kw + draw.uniform(-noise_kw, noise_kw))
        site.decide()
        seen.append(site.plant.grid_kw)
    return seen


@every_device
@every_meter
def test_tracking_meets_new_targets_and_load_steps_without_swinging(dynamics, meter_delay_s):
    settle_s, physics = DYNAMICS[dynamics]
    unit = Battery(capacity_kwh=1e4, **physics)
    site = Trial(base_load_kw=30, meter_delay_s=meter_delay_s, a=(battery(settle_s=settle_s), unit))
    site.plan({"grid": [20, -60]}, {"grid": GRID, "a": kw(-100, 100)}, step_s=300)
    for base_load_kw, target_kw in ((30, 20), (70, 20), (10, 20), (10, -60)):
        site.plant.base_load_kw = base_load_kw
        before_kw = site.plant.grid_kw
        seen = site.run(100)
        settled = seen[round((settle_s + meter_delay_s + 0.4) * 10) :]
        assert max(abs(grid_kw - target_kw) for grid_kw in settled) < 1
        assert travel_kw([before_kw, *seen]) < abs(before_kw - target_kw) + 2.5
        assert seen[-1] == approx(target_kw, abs=0.1)


@every_device
@every_meter
def test_export_is_back_inside_soon_after_a_load_rejection_and_stays_there(dynamics, meter_delay_s):
    settle_s, physics = DYNAMICS[dynamics]
    sun = pv(settle_s=settle_s, ramp_kw_per_s=5), Pv(sun_kw=130, setpoint_kw=150, **physics)
    site = Trial({"max_export_kw": 50}, base_load_kw=110, meter_delay_s=meter_delay_s, sun=sun)
    site.run(100)
    site.plant.base_load_kw = 10
    seen = site.run(150)
    assert max(seen[round((settle_s + meter_delay_s + 0.3) * 10) :]) < 50.5
    assert min(seen) > 49
    site.plant.base_load_kw = 110
    assert max(site.run(200)) <= 50
    assert site.power() == approx({"sun": 130})


@every_device
def test_a_second_load_step_is_not_hidden_by_the_answer_to_the_first(dynamics):
    settle_s, physics = DYNAMICS[dynamics]
    sun = pv(settle_s=settle_s), Pv(sun_kw=150, setpoint_kw=150, **physics)
    site = Trial({"max_export_kw": 50}, base_load_kw=100, sun=sun)
    site.run(60)
    site.plant.base_load_kw = 50
    site.run(2)
    site.plant.base_load_kw = 0
    assert max(site.run(100)[round((settle_s + 2) * 10) :]) < 51.5


@every_device
def test_a_battery_makes_up_for_pv_that_gives_less_than_its_cap(dynamics):
    settle_s, physics = DYNAMICS[dynamics]
    a = battery(settle_s=settle_s), Battery(capacity_kwh=1e4, **physics)
    site = Trial(a=a, sun=(pv(settle_s=settle_s), Pv(sun_kw=25, setpoint_kw=150, **physics)))
    site.plan({"grid": [40]}, {"grid": GRID, "a": kw(-60, 100), "sun": kw(0, 150)})
    for sun_kw, powers_kw in ((25, (15, 25)), (80, (-40, 80)), (150, (-60, 100)), (0, (40, 0))):
        site.units["sun"].sun_kw = sun_kw
        site.run(max(7 * settle_s, 5))
        assert max(abs(grid_kw - 40) for grid_kw in site.run(3 * settle_s + 10)) < 0.5
        assert tuple(site.power().values()) == approx(powers_kw, abs=0.5)


@every_device
def test_pv_alone_tracks_through_a_cloud_without_overshoot(dynamics):
    settle_s, physics = DYNAMICS[dynamics]
    site = Trial(sun=(pv(settle_s=settle_s), Pv(sun_kw=30, **physics)))
    site.plan({"grid": [90]}, {"grid": GRID, "sun": kw(0, 150)})
    assert site.run(150)[-1] == approx(30)
    site.units["sun"].sun_kw = 150
    seen = site.run(150)
    assert max(seen) < 93
    assert seen[-1] == approx(90, abs=0.1)


@pytest.mark.parametrize("gain", [0.9, 0.97, 1.06])
def test_a_gain_error_leaves_no_offset(gain):
    site = Trial(a=(battery(settle_s=2), Battery(gain=gain, dead_s=2, capacity_kwh=1e4)))
    site.plan({"grid": [60]}, {"grid": GRID, "a": kw(-100, 100)})
    site.run(20)
    assert site.run(20) == approx([60] * 200, abs=0.01)


def test_a_battery_that_derates_is_reported_and_its_share_passed_on():
    site = Trial(a=(battery(), Battery(limit_kw=10)), b=(battery(), Battery()))
    site.plan({"grid": [80]}, {"grid": GRID, "a": kw(-100, 100), "b": kw(-100, 100)})
    site.run(3)
    assert site.run(10) == approx([80] * 100, abs=0.01)
    assert (site.power(), site.outcomes["a"].following) == (approx({"a": 10, "b": 70}), False)
    site.units["a"].limit_kw = 100
    assert max(site.run(10)) < 90
    assert (site.power(), site.outcomes["a"].following) == (approx({"a": 40, "b": 40}), True)


def test_a_battery_that_answers_with_the_wrong_sign_does_not_run_away():
    site = Trial(a=(battery(), Battery(gain=-1.5)))
    site.plan({"grid": [2]}, {"grid": GRID, "a": kw(-100, 100)})
    seen = site.run(30, lambda: (abs(site.plant.grid_kw), site.outcomes["a"].following))
    assert max(size_kw for size_kw, _ in seen) < 30
    assert not all(following for _, following in seen)


def test_others_make_up_for_pv_that_ignores_its_cap():
    class Deaf(Pv):
        def _possible_kw(self, wanted_kw):
            return self.sun_kw

    site = Trial({"max_export_kw": 100}, deaf=(pv(100), Deaf(sun_kw=80)), sun=(pv(100), Pv(sun_kw=100)))
    site.run(10)
    assert max(site.run(10)) < 100.1
    assert (site.power(), site.outcomes["deaf"].following) == (
        approx({"deaf": 80, "sun": 20}, abs=0.1),
        False,
    )


def test_an_import_limit_uses_the_battery_first_and_rests_when_it_is_met():
    site = Trial(
        base_load_kw=100, a=(battery(), Battery()), heat=(load(), Load(demand_kw=60, setpoint_kw=-80))
    )
    site.plan({"grid": {"min_kw": [-200]}}, {"grid": GRID, "a": kw(-50, 50), "heat": kw(-80, -10)})
    for base_load_kw, powers_kw in ((100, (0, -60)), (170, (30, -60)), (220, (50, -30)), (0, (0, -60))):
        site.plant.base_load_kw = base_load_kw
        site.run(6)
        assert tuple(site.power().values()) == approx(powers_kw, abs=0.1)
    assert site.units["heat"].setpoint_kw == -80


def test_a_staged_load_serves_an_import_limit_and_holds_its_stage():
    heat = load(stages_kw=[-60, -30], ramp_kw_per_s=50), Load(demand_kw=70, setpoint_kw=-80)
    site = Trial(base_load_kw=150, heat=heat)
    site.plan({"grid": {"min_kw": [-200]}}, {"grid": GRID, "heat": kw(-80, -10)})
    site.run(3)
    assert set(site.setpoints("heat", 20)) == {-30}
    assert site.verdict("heat") is None


def test_tracking_works_around_a_group_limit_and_a_device_with_its_own_value():
    groups = {"cable": {"members": ["a"], "max_export_kw": 10}}
    site = Trial(groups=groups, **{name: (battery(), Battery()) for name in "abc"})
    site.plan(
        {"grid": [50], "c": [-20]},
        {"grid": GRID, **dict.fromkeys("abc", kw(-100, 100))},
        on_violation="reject",
    )
    site.run(2)
    assert site.power() == approx({"a": 10, "b": 60, "c": -20})


def test_two_plans_with_different_grid_targets_do_not_fight():
    site = Trial(a=(battery(), Battery()), b=(battery(), Battery()))
    site.plan({"grid": [-10]}, {"grid": GRID, "a": kw(-100, 100)}, timescale="DAY_AHEAD")
    site.plan({"grid": [30]}, {"grid": GRID, "b": kw(-100, 100)})
    site.run(20)
    assert site.power() == approx({"a": -10, "b": 40})


@every_device
def test_noise_is_not_amplified(dynamics):
    settle_s, physics = DYNAMICS[dynamics]
    site = Trial(meter_delay_s=0.5, a=(battery(settle_s=settle_s), Battery(capacity_kwh=1e4, **physics)))
    site.plan({"grid": [20]}, {"grid": GRID, "a": kw(-100, 100)})
    seen = run_with_noise(site, 400, 0.5)
    assert max(abs(grid_kw - 20) for grid_kw in seen[1000:]) < 1.5


def test_a_device_that_comes_back_changed_opens_no_false_room():
    site = Trial({"max_export_kw": 100}, a=(battery(), Battery()), sun=(pv(), Pv(sun_kw=150)))
    site.plan({"a": [90]}, {"a": kw(90, 90)})
    site.run(5)
    site.units["a"].online = False
    site.run(2)
    site.units["a"].setpoint_kw = 0
    site.run(5)
    site.units["a"].online = True
    assert max(site.run(10)) <= 100 + 1e-6
    assert site.power() == approx({"a": 90, "sun": 10})


@pytest.mark.parametrize("battery_kw", [0, -100])
def test_quick_pv_clears_a_limit_without_waiting_for_a_slow_battery(battery_kw):
    slow = battery(settle_s=30), Battery(dead_s=30, capacity_kwh=1e4)
    sun = pv(settle_s=1), Pv(sun_kw=150, setpoint_kw=150, dead_s=1)
    site = Trial({"max_export_kw": 50}, base_load_kw=100, slow=slow, sun=sun)
    site.run(60)
    site.plan({"slow": [battery_kw]})
    site.run(1)
    site.plant.base_load_kw = 20
    assert max(site.run(100)[13:]) < 50.01
    assert site.power() == approx({"slow": -100, "sun": 150} if battery_kw else {"slow": -32, "sun": 102})


def test_slow_pv_makes_room_for_a_whole_ramp_and_not_for_one_stride_at_a_time():
    sun = pv(settle_s=30, ramp_kw_per_s=15), Pv(sun_kw=150, setpoint_kw=100, dead_s=30)
    site = Trial({"max_export_kw": 100}, a=(battery(ramp_kw_per_s=10), Battery(capacity_kwh=1e4)), sun=sun)
    site.run(300)
    site.plan({"a": [100]})
    seen = site.run(40, lambda: (site.plant.grid_kw, site.units["a"].p_kw))
    assert max(grid_kw for grid_kw, _ in seen) <= 100 + 1e-6
    assert max(after - before for (_, before), (_, after) in pairwise(seen)) <= 1 + 1e-6
    assert site.power() == approx({"a": 40, "sun": 60})


class DeadBand(Battery):
    def _possible_kw(self, wanted_kw):
        return wanted_kw if abs(wanted_kw) >= 3 else 0


@pytest.mark.parametrize(("target", "final_kw"), [("grid", 80), ("a", 32)])
def test_a_battery_is_not_left_stuck_in_its_dead_band(target, final_kw):
    sun = pv(), Pv(sun_kw=150 if target == "a" else 0)
    site = Trial({"max_export_kw": 100}, a=(battery(), DeadBand(capacity_kwh=1e4)), sun=sun)
    site.plan(
        {target: [2.5, 80 if target == "grid" else 86 + 2 / 3]}, {"grid": GRID, "a": kw(2.5, 100)}, step_s=30
    )
    site.run(59)
    assert site.power()["a"] == approx(final_kw)


def count_changes(series):
    return sum(before != after for before, after in pairwise(series))


@pytest.mark.parametrize("by_plan", [True, False])
def test_noise_at_the_edge_of_a_stage_does_not_cycle_the_load(by_plan):
    heat = load(stages_kw=[-60, -30], ramp_kw_per_s=5, shed_for_site_limits=not by_plan)
    site = Trial(
        None if by_plan else {"max_import_kw": 200}, heat=(heat, Load(demand_kw=80, setpoint_kw=-80))
    )
    if by_plan:
        site.plan({"grid": {"min_kw": [-200]}}, {"grid": GRID, "heat": kw(-80, -10)})
    draw, seen = random.Random(1), []
    for _ in range(3000):
        site.plant.base_load_kw = 140 + draw.uniform(-0.3, 0.3)
        seen += site.setpoints("heat", 0.1)
    assert set(seen[100:]) == {-30}
    site.plant.base_load_kw = 100
    site.run(2)
    assert site.verdict("heat")[:3] == ("STAGE_DWELL", "heat", 5)
    assert site.setpoints("heat", 20)[-1] == -80


def test_a_stage_that_the_sun_cannot_carry_is_tried_ever_less_often():
    sun = pv(settle_s=3, ramp_kw_per_s=10), Pv(sun_kw=80, dead_s=3)
    heat = load(settle_s=1, ramp_kw_per_s=2, stages_kw=[-60, -30]), Load(demand_kw=70, setpoint_kw=-80)
    site = Trial(base_load_kw=60, cycle_s=0.5, sun=sun, heat=heat)
    site.plan({"grid": [-20]}, {"grid": GRID, "sun": kw(0, 150), "heat": kw(-80, -10)})
    site.run(1800)
    assert count_changes(site.setpoints("heat", 3600)) <= 4
    site.units["sun"].sun_kw = 150
    assert site.setpoints("heat", 3700)[-1] == -80


@pytest.mark.parametrize("shade_kw", [5, 20])
def test_slow_pv_is_not_cut_for_sun_that_a_quick_one_has_not_been_tried_for(shade_kw):
    slow = pv(settle_s=30, ramp_kw_per_s=15), Pv(sun_kw=150, dead_s=30)
    quick = pv(settle_s=1, ramp_kw_per_s=15), Pv(sun_kw=shade_kw, dead_s=1)
    site = Trial({"max_export_kw": 50}, base_load_kw=35, slow=slow, quick=quick)
    assert min(run_with_noise(site, 900, 0.3)[4000:]) > 42


def test_a_limit_does_not_wait_for_a_device_that_is_ramping_into_room():
    sun = pv(settle_s=30), Pv(sun_kw=150, setpoint_kw=100, dead_s=30)
    a = battery(ramp_kw_per_s=2), Battery(capacity_kwh=1e4)
    site = Trial({"max_export_kw": 100, "max_import_kw": 50}, a=a, sun=sun)
    site.run(300)
    site.plan({"a": [100]}, {"a": kw(0, 100)})
    site.run(20)
    site.plant.base_load_kw = 170
    assert min(site.run(5)[3:]) >= -50 - 1e-6


def test_export_stays_inside_while_a_charging_battery_returns_on_its_curve():
    charging = battery(safe_curve=[[0, 1.0], [20, 0.0]]), Battery(capacity_kwh=1e4)
    sun = pv(settle_s=2), Pv(sun_kw=150, dead_s=2)
    site = Trial({"max_export_kw": 40}, a=charging, sun=sun)
    site.plan({"a": [-100]}, step_s=60)
    site.run(60)
    seen = site.run(25)
    assert max(seen[round((2 + 0.3) * 10) :]) < 40.5
    assert seen[-1] == approx(40, abs=0.5)


def test_import_stays_inside_while_a_load_is_released_on_its_curve():
    shed = load(safe_curve=[[0, 1.0], [20, 0.0]]), Load(demand_kw=80)
    charging = battery(settle_s=2), Battery(capacity_kwh=1e4, dead_s=2)
    site = Trial({"max_import_kw": 100}, heat=shed, a=charging)
    site.plan({"a": [-100]})
    site.plan({"heat": [-10]}, step_s=60, timescale="REALTIME")
    site.run(60)
    seen = site.run(25)
    assert min(seen[round((2 + 0.3) * 10) :]) > -100.5
    assert site.power() == approx({"heat": -80, "a": -20}, abs=2.5)


def test_a_load_step_that_a_swing_hid_is_nine_tenths_met_in_twice_the_time_to_answer():
    unit = battery(settle_s=5), Battery(capacity_kwh=1e4, lag_s=1)
    site = Trial({"max_import_kw": 50}, a=unit)
    site.plan({"a": [60, -100]}, step_s=30)
    site.run(31)
    site.plant.base_load_kw = 20
    seen, answer_cycles = site.run(25), round((5 + 1 + 0.3) * 10)
    assert min(seen[2 * answer_cycles :]) > -52
    assert min(seen[3 * answer_cycles :]) > -50.2
