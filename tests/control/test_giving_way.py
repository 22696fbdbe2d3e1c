"""Room for a curve, or for a slow device, is made only when it is needed and at no higher limit's cost."""

import pytest
from pytest import approx

from hil.plant import Battery, Load, Pv
from tests.control.sites import Trial, battery, kw, load, pv
from tests.network.feeders import street, unmet

pytestmark = pytest.mark.heavy


def large(**physics):
    return Battery(capacity_kwh=1e4, **physics)


def test_a_curve_that_the_frequency_holds_sheds_no_load():
    heat = load(shed_for_site_limits=True, settle_s=3), Load(demand_kw=80)
    keys = {"frequency": {"deadband_hz": 0.2}}
    site = Trial(
        {"max_import_kw": 80}, base_load_kw=60, keys=keys, a=(battery(ramp_kw_per_s=20), large()), heat=heat
    )
    site.plan({"a": [60]}, step_s=30)
    site.run(25)
    site.plant.frequency_hz = 49.6
    assert max(site.setpoints("heat", 30)) == approx(-80)


def test_nor_does_one_that_a_least_time_off_holds_on_a_network():
    heat = load(bus="far", max_kw=0, min_off_s=600, ramp_kw_per_s=20), Load(demand_kw=80)
    cars = load(50, bus="far", shed_for_site_limits=True, settle_s=3), Load(demand_kw=50)
    site = Trial(network=street(), heat=heat, cars=cars)
    site.plan({"heat": [0]}, step_s=30)
    site.run(60)
    assert (site.power(), unmet(site)) == (approx({"heat": 0, "cars": -50}), [])


def test_a_device_keeps_to_its_permit_while_pv_can_make_all_the_room():
    charging, sun = battery(safe_curve=[[0, 1.0], [20, 0.0]]), (pv(settle_s=2), Pv(sun_kw=150, dead_s=1.8))
    site = Trial({"max_export_kw": 110}, a=(charging, large()), b=(battery(settle_s=2), large()), sun=sun)
    site.plan({"b": [60]}, {"b": kw(60, 60)})
    site.plan({"a": [-100]}, step_s=60, timescale="REALTIME")
    site.run(59)
    assert min(site.setpoints("b", 27)) == approx(60)


@pytest.mark.parametrize("settle_s", [0.1, 2], ids=["a quick battery", "no quick device"])
def test_a_groups_relief_outranks_an_export_limit_that_cannot_be_met(settle_s):
    site = Trial(
        {"max_export_kw": 0},
        {"inner": {"members": ["a", "cars"], "max_import_kw": 90}},
        base_load_kw=-40,
        a=(battery(settle_s=settle_s), large()),
        cars=(load(settle_s=settle_s), Load(demand_kw=0)),
        sun=(pv(60, settle_s=5), Pv(sun_kw=60, dead_s=4.5)),
    )
    site.plan({"a": [-90]})
    site.run(60)
    site.plant.base_load_kw = -130
    site.run(1)
    site.units["cars"].demand_kw = 80
    group_kw = site.run(30, lambda: site.units["a"].p_kw + site.units["cars"].p_kw)
    assert min(group_kw[10:]) > -90.5
