"""A `grid` series whose devices stand at different places on the network."""

import pytest
from pytest import approx

from tests.control.sites import Trial, kw
from tests.network.feeders import battery_at, pv_at, street, voltage_pu, voltages_pu


@pytest.mark.parametrize("side", [1, -1])
def test_the_others_make_up_for_a_device_that_a_network_limit_curbs(side):
    site = Trial(network=street(), strong=battery_at("supply", 150), weak=battery_at("far", 150))
    site.plan({"grid": [side * 180]}, {"grid": kw(-200, 200), "strong": kw(-150, 150), "weak": kw(-150, 150)})
    seen = site.run(15, lambda: (site.plant.grid_kw, voltage_pu(site, "far")))
    grids_kw, voltages = zip(*seen, strict=True)
    assert max(abs(voltage - 1) for voltage in voltages) <= 0.0501
    assert grids_kw[-50:] == approx([side * 180] * 50, abs=1)


@pytest.mark.parametrize("side", [1, -1])
def test_a_series_out_of_reach_holds_the_weak_device_still_at_the_voltage_limit(side):
    site = Trial(network=street(), strong=battery_at("supply", 150), weak=battery_at("far", 150))
    site.plan({"grid": [side * 400]}, {"grid": kw(-400, 400), "strong": kw(-150, 150), "weak": kw(-150, 150)})
    assert voltages_pu(site, "far", 10)[-50:] == approx([1 + side * 0.05] * 50, abs=1e-4)
    assert site.power()["strong"] == side * 150


def test_a_battery_takes_up_only_what_the_voltage_lets_pv_give():
    site = Trial(network=street(), battery=battery_at("supply", 150), pv=pv_at("far"))
    site.plan({"grid": [60]}, {"grid": kw(-200, 200), "battery": kw(-150, 150), "pv": kw(0, 150)})
    seen = site.run(15, lambda: (site.plant.grid_kw, voltage_pu(site, "far")))
    assert seen[-50:] == [(approx(60, abs=0.1), approx(1.05, abs=1e-4))] * 50


def test_a_curb_is_let_go_once_there_is_room():
    network = street(loads={"houses": {"bus": "far", "p_kw": -1}})
    site = Trial(network=network, strong=battery_at("supply", 150), weak=battery_at("far", 150))
    site.plan({"grid": [180]}, {"grid": kw(-200, 200), "strong": kw(-150, 150), "weak": kw(-150, 150)})
    site.run(10)
    assert site.power()["weak"] < 70
    site.feeder.load_scale = 80
    site.run(5)
    assert site.plant.grid_kw == approx(180, abs=0.1)
    assert site.power()["weak"] == approx(site.power()["strong"])
