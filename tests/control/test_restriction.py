"""An operator's restriction of the connection point."""

import math

import pytest
from pytest import approx

from hil.plant import Battery, Pv
from tests.control.sites import Trial, battery, kw, pv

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
