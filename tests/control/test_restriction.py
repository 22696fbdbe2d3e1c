"""An operator's restriction of the connection point."""

import math

import pytest
from pytest import approx

from hil.plant import Battery, Load, Pv
from tests.control.sites import Trial, battery, kw, load, pv

LIMITS = {"max_export_kw": 60, "max_import_kw": 60}


@pytest.mark.parametrize(("side", "way"), [(1, "export"), (-1, "import")])
def test_it_can_only_restrict_and_a_finding_says_whose_limit_binds(side, way):
    site = Trial(LIMITS, a=(battery(), Battery(capacity_kwh=1e4)))
    site.plan({"a": [side * 90]})
    for size_kw, limit_kw, subject in (
        (25, 25, f"the operator's {way} restriction"),
        (80, 60, f"the {way} limit"),
        (0, 0, f"the operator's {way} restriction"),
        (None, 60, f"the {way} limit"),
    ):
        site.checker.restrict(*(size_kw, None)[::side])
        assert site.run(0.5)[-1] == approx(side * limit_kw)
        assert (
            str(site.outcomes["a"].verdict) == f"grid: {side * 90} kW against {subject}, {side * limit_kw} kW"
        )


def test_it_outruns_a_ramp_and_outranks_a_grid_series():
    site = Trial(base_load_kw=10, a=(battery(ramp_kw_per_s=20), Battery(capacity_kwh=1e4)))
    site.plan({"grid": [50]}, {"grid": kw(-99, 99), "a": kw(-99, 99)})
    assert site.run(4)[-1] == approx(50)
    site.checker.restrict(5, None)
    assert site.run(1)[1:] == approx([5] * 9)


def test_it_moves_no_battery_away_from_zero_and_is_then_listed_as_unmet():
    site = Trial(base_load_kw=50, a=(battery(default_kw=-20), Battery(capacity_kwh=1e4)))
    site.run(2)
    site.checker.restrict(None, 30)
    assert set(site.setpoints("a", 2)) == {0}
    unmet = [str(finding) for finding in site.checker.unmet_limits()]
    assert unmet == ["grid: -50 kW against the operator's import restriction, -30 kW"]


@pytest.mark.parametrize(("grid", "mode_once_lifted"), [({}, "DEFAULT"), (LIMITS, "SAFE")])
@pytest.mark.parametrize("restriction", [(500, None), (None, 500)])
def test_the_meter_is_needed_while_it_stands(restriction, grid, mode_once_lifted):
    site = Trial(grid, sun=(pv(), Pv(sun_kw=30)))
    site.plant.meter_online = False
    site.checker.restrict(*restriction)
    site.run(0.2)
    assert site.outcomes["sun"].cause.name == "METER_LOST"
    site.checker.restrict(None, None)
    site.run(0.1)
    assert site.mode("sun") == mode_once_lifted


def test_a_groups_limit_is_not_put_down_to_it():
    groups = {"shed": {"members": ["a"], "max_export_kw": 20}}
    site = Trial(groups=groups, a=(battery(), Battery(capacity_kwh=1e4)))
    site.plan({"a": [90]})
    site.checker.restrict(30, None)
    site.run(0.3)
    assert str(site.outcomes["a"].verdict) == "shed: 90 kW against the export limit, 20 kW"


@pytest.mark.parametrize("restriction", [(-0.5, None), (10, -0.5), (math.nan, 10)])
def test_nonsense_is_refused_and_leaves_the_last_one_standing(restriction):
    site = Trial(a=(battery(), Battery(capacity_kwh=1e4)))
    site.plan({"a": [90]})
    site.checker.restrict(30, None)
    with pytest.raises(ValueError, match="0 kW or more"):
        site.checker.restrict(*restriction)
    assert site.run(0.3)[-1] == approx(30)


def stop(site):
    site.stopped = True


def lose_the_meter(site):
    site.plant.meter_online = False


@pytest.mark.parametrize("mishap", [stop, lose_the_meter])
def test_the_safe_curve_does_not_raise_pv_past_it(mishap):
    roofs = {name: (pv(safe_kw=safe_kw), Pv(sun_kw=150)) for name, safe_kw in (("east", 60), ("west", 20))}
    site = Trial(a=(battery(safe_kw=10), Battery()), heat=(load(), Load()), **roofs)
    site.checker.restrict(30, None)
    site.run(3)
    mishap(site)
    for restriction, east_kw, west_kw in (
        ((30, None), 15, 5),
        ((0, None), 0, 0),
        ((500, None), 60, 20),
        ((None, 0), 60, 20),
    ):
        site.checker.restrict(*restriction)
        site.run(10)
        assert site.power() == approx({"a": 10, "heat": 0, "east": east_kw, "west": west_kw})


def test_with_no_plan_it_curtails_pv_and_sheds_only_what_the_site_file_allows():
    loads = {name: (load(shed_for_site_limits=name == "a"), Load(demand_kw=40)) for name in "ab"}
    site = Trial(sun=(pv(), Pv(sun_kw=150)), **loads)
    site.checker.restrict(20, 5)
    assert site.run(10)[-1] == approx(20, abs=3)  # the loads are below their caps, and so keep a margin
    site.units["sun"].sun_kw = 0
    site.run(10)
    assert site.power() == approx({"sun": 0, "a": -10, "b": -40})


def test_it_moves_a_planned_battery_away_from_zero_only_within_its_envelope():
    site = Trial(base_load_kw=90, a=(battery(), Battery()), b=(battery(), Battery()))
    envelope = site.envelope({"a": kw(-10, 10), "b": kw(-100, 100)}, total_kw=40)
    site.plan({"a": [0], "b": [0]}, envelope=envelope)
    site.checker.restrict(None, 0)
    site.run(2)
    assert 0 < site.power()["a"] <= 10
    assert 0 < sum(site.power().values()) <= 40
    assert [finding.is_restriction for finding in site.checker.unmet_limits()] == [True]
    site.checker.restrict(None, None)
    assert site.run(1)[-1] == approx(-90)
