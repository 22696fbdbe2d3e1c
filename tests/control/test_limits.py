import pytest
from pytest import approx

from hil.plant import Battery, Load, Pv
from tests.control.sites import Trial, battery, kw, load, pv


def test_a_request_past_the_rating_is_cut_to_it():
    site = Trial(a=(battery(), Battery()))
    site.plan({"a": [130]})
    assert site.setpoints("a", 0.1) == [100]
    assert site.verdict("a") == ("RATING_KW", "a", 100, 130)


def test_the_kva_circle_takes_from_both_quantities():
    site = Trial(a=(battery(min_kvar=-100, max_kvar=100, max_kva=100), Battery()))
    site.plan({"a": {"p_kw": [100], "q_kvar": [-75]}})
    site.run(0.1)
    assert (site.units["a"].setpoint_kw, site.units["a"].setpoint_kvar) == approx((80, -60))
    assert site.verdict("a") == ("RATING_KVA", "a", 100, 125)


def test_a_ramp_shapes_the_way_and_is_no_violation():
    site = Trial(a=(battery(ramp_kw_per_s=200), Battery()))
    site.plan({"a": [50]}, on_violation="reject")
    assert site.run(0.4, lambda: (round(site.units["a"].setpoint_kw, 6), site.verdict("a"))) == [
        (20, None),
        (40, None),
        (50, None),
        (50, None),
    ]


@pytest.mark.parametrize("dead_s", [0, 3, 30])
@pytest.mark.parametrize(("asked_kw", "limit_pct"), [(100, 10), (-100, 90)])
def test_a_late_battery_stops_at_its_state_of_charge_limit(dead_s, asked_kw, limit_pct):
    unit = Battery(capacity_kwh=10, dead_s=dead_s)
    site = Trial(cycle_s=0.5, a=(battery(capacity_kwh=10, settle_s=dead_s), unit))
    site.plan({"a": [asked_kw]})
    seen = site.run(1200, lambda: unit.soc_pct)
    assert 10 - 1e-9 <= min(seen) <= max(seen) <= 90 + 1e-9
    assert seen[-1] == approx(limit_pct, abs=0.05)
    assert site.verdict("a")[0] == "STATE_OF_CHARGE"


def test_an_empty_battery_may_still_charge():
    site = Trial(a=(battery(), Battery(soc_pct=2)))
    site.plan({"a": [30, -30]}, step_s=1)
    assert set(site.setpoints("a", 0.9)) == {0}
    assert set(site.setpoints("a", 0.9)) == {-30}


def test_a_correction_is_shared_by_rating_and_is_no_scale_down():
    site = Trial({"max_export_kw": 100}, a=(battery(100), Battery()), b=(battery(300), Battery()))
    site.plan({"a": [100], "b": [80]})
    site.run(1)
    assert site.power() == approx({"a": 80, "b": 20})
    assert site.verdict("b") == ("EXPORT_LIMIT", "grid", 100, 180)


def test_nested_groups_bind_from_the_inside():
    groups = {
        "outer": {"members": ["inner", "c"], "max_import_kw": 100},
        "inner": {"members": ["a", "b"], "max_import_kw": 40},
    }
    site = Trial(groups=groups, **{name: (battery(), Battery()) for name in "abcd"})
    site.plan({"a": [-60], "b": [-40], "c": [-70], "d": [-90]})
    site.run(1)
    assert site.power() == approx({"a": -30, "b": -10, "c": -60, "d": -90})
    assert [site.verdict(name) and site.verdict(name)[:3] for name in "acd"] == [
        ("IMPORT_LIMIT", "inner", -40),
        ("IMPORT_LIMIT", "outer", -100),
        None,
    ]


def test_a_site_limit_outranks_the_ramp_and_the_permits_minimum():
    site = Trial({"max_export_kw": 20}, base_load_kw=100, a=(battery(ramp_kw_per_s=10), Battery()))
    site.plan({"a": [90]}, {"a": kw(50, 100)})
    site.run(8)
    site.plant.base_load_kw = 0
    assert site.setpoints("a", 0.2) == approx([20, 20])


def test_without_a_permit_relief_stops_at_zero_and_the_excess_is_reported():
    site = Trial({"max_export_kw": 20}, base_load_kw=-50, a=(battery(default_kw=10), Battery()))
    site.run(2)
    assert site.power() == {"a": 0}
    assert [(finding.element, finding.value) for finding in site.checker.unmet_limits()] == [
        ("grid", approx(50))
    ]
    site.plan({"a": [10]}, {"a": kw(-25, 10)})
    site.run(1)
    assert site.power() == approx({"a": -25})


def test_a_lost_member_keeps_its_room_in_a_group_but_not_at_the_meter():
    groups = {"pair": {"members": ["a", "b"], "max_export_kw": 100}}
    site = Trial({"max_export_kw": 150}, groups, **{name: (battery(), Battery()) for name in "abc"})
    site.plan({"a": [70, 70], "b": [10, 90], "c": [0, 50]}, step_s=5)
    site.run(1)
    site.units["a"].online = False
    site.run(8)
    assert site.power() == approx({"a": 70, "b": 30, "c": 50})


def test_a_device_that_never_answered_is_not_read_as_zero():
    groups = {"pair": {"members": ["a", "b"], "max_export_kw": 130}}
    site = Trial(groups=groups, a=(battery(), Battery(online=False)), b=(battery(), Battery()))
    site.plan({"b": [90]})
    site.run(1)
    assert site.power()["b"] == approx(30)


@pytest.mark.parametrize(("keys", "power_kw"), [({}, -70), ({"shed_for_site_limits": True}, -40)])
def test_a_load_is_shed_without_a_permit_only_where_the_site_file_allows(keys, power_kw):
    site = Trial(
        {"max_import_kw": 100}, base_load_kw=60, heat=(load(**keys), Load(demand_kw=70, setpoint_kw=-80))
    )
    site.run(5)
    assert site.power() == approx({"heat": power_kw}, abs=1)


def test_a_load_keeps_its_minimum_service_and_is_released_on_a_ramp():
    heat = load(ramp_kw_per_s=10, shed_for_site_limits=True)
    site = Trial({"max_import_kw": 100}, base_load_kw=200, heat=(heat, Load(demand_kw=80, setpoint_kw=-80)))
    site.run(3)
    assert site.power() == {"heat": -10}
    site.plant.base_load_kw = 0
    assert site.setpoints("heat", 0.3) == approx([-11, -12, -13])


def test_a_staged_load_takes_only_its_stages_one_at_a_time():
    heat = load(stages_kw=[-60, -30], ramp_kw_per_s=20)
    site = Trial(heat=(heat, Load(demand_kw=80, setpoint_kw=-80)))
    site.plan({"heat": [-45]}, run_s=5, hold_s=0)
    seen = site.setpoints("heat", 10)
    assert list(dict.fromkeys(seen[:49])) == [-60, -30]
    assert seen.index(-30) in (15, 16)
    assert list(dict.fromkeys(seen[49:])) == [-30, -60, -80]


def test_one_staged_load_is_shed_where_one_is_enough_and_stays_the_one():
    def heater():
        table = load(stages_kw=[-40], ramp_kw_per_s=20, shed_for_site_limits=True)
        return table, Load(demand_kw=80, setpoint_kw=-80)

    site = Trial({"max_import_kw": 170}, a=heater(), b=heater())
    site.run(2)
    site.plant.base_load_kw = 30
    site.run(1)
    seen = site.run(30, lambda: tuple(site.power().values()))
    assert set(seen) in ({(-40, -80)}, {(-80, -40)})


def test_pv_in_shade_leaves_its_room_to_the_battery_but_is_capped_for_the_sun():
    site = Trial({"max_export_kw": 120}, a=(battery(), Battery()), sun=(pv(), Pv(sun_kw=10)))
    site.plan({"a": [100]})
    site.run(5)
    assert site.power() == approx({"a": 100, "sun": 10})
    assert site.units["sun"].setpoint_kw == approx(20)
    site.units["sun"].sun_kw = 150
    assert max(site.run(20)) <= 120 + 1e-6
    assert site.power() == approx({"a": 48, "sun": 72})


def test_room_is_handed_on_only_once_a_slow_device_has_left_it():
    slow = battery(settle_s=20), Battery(dead_s=15, lag_s=1)
    site = Trial({"max_export_kw": 100}, slow=slow, fast=(battery(), Battery()))
    site.plan({"slow": [100, 0], "fast": [0, 100]}, step_s=40)
    assert max(site.run(79)) <= 100 + 1e-6
    assert site.power() == approx({"slow": 0, "fast": 100}, abs=0.2)
