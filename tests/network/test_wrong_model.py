"""The site file has the network wrong, and meters show the truth."""

import math

import pytest
from pytest import approx

from tests.control.sites import Trial, kw
from tests.network.feeders import (
    MANNERS,
    battery_at,
    cause,
    currents_a,
    line,
    street,
    transformer,
    voltages_pu,
)

AT_FAR = {"far_meter": {"kind": "meter", "bus": "far", "settle_s": 0.1}}


def behind_transformer(tap):
    network = street(km=0.1, transformers={"t1": transformer("mv", "supply", tap=tap, tap_step_pct=1.5)})
    network["buses"]["mv"], network["sources"]["utility"]["bus"] = {"kv": 20}, "mv"
    return network


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("believed_km", [0.05, 0.1, 0.12, 0.4])
def test_with_wrong_impedances_the_voltage_settles_at_its_limit(believed_km, side):
    site = Trial(
        network=street(believed_km), true_network=street(0.2), others=AT_FAR, battery=battery_at("far")
    )
    site.plan({"battery": [side * 100]})
    swings_pu = [side * (voltage - 1) for voltage in voltages_pu(site, "far", 15)]
    assert swings_pu[-50:] == approx([0.05] * 50, abs=1e-3)
    assert max(swings_pu[-50:] if believed_km < 0.2 else swings_pu) <= 0.0502


def test_on_a_ramp_too_small_an_impedance_lets_the_voltage_pass_by_little():
    battery = battery_at("far", ramp_kw_per_s=10)
    site = Trial(network=street(0.1), true_network=street(0.2), others=AT_FAR, battery=battery)
    site.plan({"battery": [100]})
    voltages = voltages_pu(site, "far", 15)
    assert max(voltages) < 1.053
    assert voltages[-1] == approx(1.05, abs=5e-4)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("tap", [-2, 2])
def test_a_wrong_tap_is_known_before_the_first_move(tap, side):
    site = Trial(
        network=behind_transformer(0),
        true_network=behind_transformer(tap),
        others=AT_FAR,
        battery=battery_at("far", 250),
    )
    site.plan({"battery": [side * 250]})
    swings_pu = [side * (voltage - 1) for voltage in voltages_pu(site, "far", 8)]
    assert max(swings_pu) < 0.053  # the tap also changes the slope a little
    assert swings_pu[-1] == approx(0.05, abs=5e-4)


def test_a_current_meter_shows_load_that_the_model_has_on_another_branch():
    def forked(bus):
        network = street(0.05, {"max_current_a": 100}, loads={"works": {"bus": bus, "p_kw": -40}})
        network["buses"]["aside"], network["lines"]["spur"] = {"kv": 0.4}, line("supply", "aside", 0.05)
        return network

    site = Trial(
        network=forked("aside"),
        true_network=forked("far"),
        others={"clamp": {"kind": "meter", "bus": "near", "branch": "first", "settle_s": 0.1}},
        battery=battery_at("far"),
    )
    site.plan({"battery": [-60]})
    currents = currents_a(site, "first", 6)
    assert max(currents) < 101
    assert currents[-1] == approx(100, abs=0.5)
    assert site.verdict("battery")[:3] == ("CURRENT", "first", 100)


@pytest.mark.parametrize("policy", ["correct", "reject"])
@pytest.mark.parametrize("clamp_bus", ["supply", "near"])
@pytest.mark.parametrize("ends", [("supply", "near"), ("near", "supply")])
def test_a_feeder_that_exports_where_the_model_has_it_importing_is_not_overloaded(ends, clamp_bus, policy):
    network = street(
        0.05, loads={"homes": {"bus": "far", "p_kw": -60}, "works": {"bus": "aside", "p_kw": -60}}
    )
    network["buses"]["aside"], network["lines"]["spur"] = {"kv": 0.4}, line("supply", "aside", 0.05)
    network["lines"]["first"] = line(*ends, 0.05, max_current_a=100)
    clamp = {"kind": "meter", "bus": clamp_bus, "branch": "first", "settle_s": 0.1}
    site = Trial(network=network, others={"clamp": clamp}, battery=battery_at("far"))
    site.feeder.powers_kva.update(homes=30, works=-150)  # to the grid meter, all is as typical
    site.run(2)
    site.plan({"battery": [50]}, on_violation=policy)
    currents = currents_a(site, "first", 6)
    assert max(currents) < 101
    assert site.verdict("battery")[:3] == ("CURRENT", "first", 100)
    # 100 A are 69.3 kW at the supply, and the cables lose 1 kW.
    assert site.power()["battery"] == approx(69.3 + 1 - 30 if policy == "correct" else 0, abs=0.5)
    assert site.checker.network_status()["loadings_pct"]["first"] == approx(currents[-1], abs=0.5)


def test_a_feeder_is_relieved_of_more_load_than_the_model_has_on_it():
    network = street(0.05, {"max_current_a": 100})
    network["loads"] = {"homes": {"bus": "far", "p_kw": -10}, "works": {"bus": "supply", "p_kw": -110}}
    clamp = {"kind": "meter", "bus": "supply", "branch": "first", "settle_s": 0.1}
    site = Trial(network=network, others={"clamp": clamp}, battery=battery_at("far"))
    site.feeder.powers_kva.update(homes=-110, works=-10)
    site.plan({"battery": [0]}, {"battery": kw(-100, 100)})
    assert currents_a(site, "first", 6)[-1] == approx(100, abs=0.5)


def test_a_meter_at_the_source_gives_the_voltage_of_the_outside_grid():
    site = Trial(network=street(), meter={"bus": "supply"}, battery=battery_at("far"))
    site.plan({"battery": [60]})
    site.run(2)
    site.feeder.sources_pu["utility"] = 1.03
    voltages = voltages_pu(site, "far", 3)
    assert max(voltages[3:]) <= 1.0501
    assert voltages[-1] == approx(1.05, abs=5e-4)


@pytest.mark.parametrize("shown_v", [math.nan, 0, 4000])
def test_a_voltage_that_is_missing_or_implausible_sends_the_site_to_safe_and_back(shown_v):
    site = Trial(network=street(), others=AT_FAR, battery=battery_at("near"))
    site.plan({"battery": [50]})
    site.run(1)
    site.plant.meters["far_meter"].forced = {"voltage_v": shown_v}
    assert set(site.setpoints("battery", 1)) == {50}
    site.run(3)
    assert site.power()["battery"] == 0
    assert (site.mode("battery"), cause(site, "battery")) == ("SAFE", "METER_LOST")
    site.plant.meters["far_meter"].forced = {}
    site.run(5)
    assert site.power()["battery"] == approx(50)


@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize("ends", [("supply", "near"), ("near", "supply")])
def test_a_load_step_that_a_late_grid_meter_shows_after_the_cables_counts_once(ends, manner):
    network = street(0.05, loads={"works": {"bus": "far", "p_kw": -50}})
    network["lines"]["first"] = line(*ends, 0.05, max_current_a=100)
    site = Trial(
        network=network,
        others={"clamp": {"kind": "meter", "bus": "supply", "branch": "first", "settle_s": 0.1}},
        meter={"settle_s": 0.6},
        meter_delay_s=0.5,
        battery=battery_at("near", **MANNERS[manner]),
    )
    site.run(2)
    site.plan({"battery": [-100]})
    site.run(8)
    site.feeder.powers_kva.update(works=-10)
    currents = currents_a(site, "first", 10)
    assert max(currents) < 101
    assert currents[-1] == approx(100, abs=0.5)
