"""Intervals, on and off times, operations a day, and how many devices move at once, in a closed loop."""

from itertools import groupby, pairwise

import pytest
from pytest import approx

from edge.control.checker import Checker
from hil.plant import Battery, Load
from tests.control.sites import Trial, battery, load


def with_battery(grid=None, **keys):
    return Trial(grid, battery=(battery(**keys), Battery(capacity_kwh=1e4)))


def spells(values):
    """Each run of equal values, and its length in seconds."""
    return [(value, len(list(run)) / 10) for value, run in groupby(values)]


def sign(value):
    return (value > 0) - (value < 0)


def test_a_setpoint_changes_no_more_often_than_its_interval():
    site = with_battery(min_interval_s=2)
    site.plan({"battery": list(range(1, 41))}, step_s=0.3)
    _, *whole, _ = spells(site.setpoints("battery", 11))
    assert [length_s for _, length_s in whole] == approx([2.05] * 4, abs=0.06)
    assert site.verdict("battery")[:3] == ("MIN_INTERVAL", "battery", 2)


def test_a_site_limit_does_not_wait_for_the_interval():
    site = with_battery({"max_export_kw": 50}, min_interval_s=5)
    site.plan({"battery": [50]})
    assert site.run(6)[-1] == 50
    site.plant.base_load_kw = -20
    assert site.run(1)[3:] == approx([50] * 7)


def test_a_battery_stays_on_and_off_for_its_least_times_and_rests_before_it_turns_round():
    site = with_battery(min_on_s=3, min_off_s=2)
    site.plan({"battery": [50, 0, -50] * 20}, step_s=0.7)
    *whole, _ = spells(map(sign, site.setpoints("battery", 30)))
    assert {side for side, _ in whole} == {-1, 0, 1}
    assert all(length_s >= (3 if side else 1.9) for side, length_s in whole)
    assert all(one * other == 0 for (one, _), (other, _) in pairwise(whole))


def test_the_least_time_on_outranks_a_site_limit():
    site = with_battery({"max_export_kw": 50}, min_on_s=5)
    site.plan({"battery": [40]})
    site.run(1)
    site.plant.base_load_kw = -50
    assert site.setpoints("battery", 3)[-1] == approx(5)
    assert [finding.rule.name for finding in site.checker.unmet_limits()] == ["EXPORT_LIMIT"]
    assert site.setpoints("battery", 2)[-1] == approx(0)


def test_a_load_that_was_shed_stays_off_for_its_least_time():
    site = Trial(load=(load(min_off_s=4), Load(demand_kw=80, setpoint_kw=-80)))
    site.plan({"load": [-10] + [-80] * 9}, step_s=1)
    assert set(site.setpoints("load", 3.9)) == {-10}
    assert site.verdict("load")[:3] == ("MIN_OFF_TIME", "load", 4)
    assert site.setpoints("load", 0.5)[-1] == -80


@pytest.mark.parametrize("keys", [{"min_on_s": 60}, {"min_interval_s": 3}], ids=["on", "interval"])
def test_a_stop_waits_for_no_timer(keys):
    site = with_battery(**keys)
    site.plan({"battery": [50]})
    assert site.run(3.5)[-1] == 50
    site.stopped = True
    assert site.run(1.3)[-1] == 0


def test_the_day_s_operations_run_out_stay_spent_over_a_restart_and_return_at_midnight():
    site = with_battery(max_operations_per_day=3)
    site.plan({"battery": [50, 0, -50, 50, -50, 0, 50, 50, 50]}, step_s=1)
    assert [side for side, _ in spells(map(sign, site.setpoints("battery", 7)))] == [1, 0, -1, 1, 0]
    assert site.verdict("battery") == ("OPERATIONS", "battery", 3, 4)

    memory, site.checker = site.checker.memory(), Checker(site.site)
    site.checker.resume_memory(memory, 0)
    site.plan({"battery": [50]}, step_s=80_000)
    assert set(site.setpoints("battery", 1)) == {0}
    site.measure(86_400 - site.now_ms / 1000 % 86_400 - 1)
    setpoints = site.setpoints("battery", 2)
    assert (setpoints[7], setpoints[-1]) == (0, 50)


def fleet(grid=None):
    devices = {name: (battery(ramp_kw_per_s=50), Battery(capacity_kwh=1e4)) for name in "abcde"}
    return Trial(grid, keys={"max_moving": 2}, **devices)


def test_only_so_many_move_at_once_and_all_arrive():
    site = fleet()
    site.plan({name: [50] for name in site.units})
    powers = site.run(0.5, site.power)
    waiting = [site.verdict(name) for name, power_kw in site.power().items() if not power_kw]
    assert [(rule, limit) for rule, _, limit, _ in waiting] == [("MOVING", 2)] * 3
    powers += site.run(8, site.power)
    assert max(sum(now[name] != was[name] for name in now) for was, now in pairwise(powers)) == 2
    assert powers[-1] == approx(dict.fromkeys("abcde", 50))


def test_devices_that_never_come_to_rest_give_up_their_turns():
    site = fleet()
    site.plan({name: [20, 40] * 40 for name in site.units}, step_s=0.3)
    site.run(20)
    assert min(site.power().values()) >= 20


def test_a_site_limit_moves_as_many_as_it_needs():
    site = fleet({"max_export_kw": 250})
    site.plan({name: [50] for name in site.units})
    site.run(8)
    site.plant.base_load_kw = -200
    assert max(site.run(1)[3:]) <= 250.01


def test_an_interval_does_not_hold_up_the_safe_curve_of_a_site_that_has_lost_its_meter():
    site = with_battery({"max_export_kw": 100}, min_interval_s=8)
    site.plan({"battery": [90]})
    assert site.setpoints("battery", 1)[-1] == 90
    site.plant.meter_online = False
    assert site.setpoints("battery", 4)[-1] == 0


def test_nor_do_they_wait_for_their_turns():
    site = Trial(
        {"max_export_kw": 200},
        keys={"max_moving": 1},
        **{name: (battery(safe_curve=[[0, 1], [4, 0]]), Battery(capacity_kwh=1e4)) for name in "ab"},
    )
    site.plan({"a": [50], "b": [50]})
    site.run(3)
    site.plant.meter_online = False
    site.run(3.5)
    assert 0 < site.power()["a"] == site.power()["b"] < 50
