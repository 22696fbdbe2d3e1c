"""Voltage and current in a closed loop, judged by the plant's own flow in every cycle."""

import pytest
from pytest import approx

from hil.plant import Load, Pv
from tests.control.sites import Trial, kw, load, pv
from tests.network.feeders import (
    MANNERS,
    battery_at,
    currents_a,
    line,
    pv_at,
    street,
    unmet,
    voltage_pu,
    voltages_pu,
)

NOISE_PU = 1e-4
WIDE = {"min_voltage_pu": 0.8, "max_voltage_pu": 1.2}
REACTIVE = {"min_kvar": -100, "max_kvar": 100, "max_kva": 150}
each_manner = pytest.mark.parametrize("manner", MANNERS.values(), ids=MANNERS)


def houses(p_kw):
    return {"houses": {"bus": "far", "p_kw": p_kw}}


@each_manner
@pytest.mark.parametrize(("side", "rule"), [(1, "OVERVOLTAGE"), (-1, "UNDERVOLTAGE")])
def test_a_step_stops_at_the_voltage_limit(side, rule, manner):
    site = Trial(network=street(loads=houses(-10)), battery=battery_at("far", **manner))
    site.plan({"battery": [side * 100]})
    swings_pu = [side * (voltage - 1) for voltage in voltages_pu(site, "far", 8)]
    assert max(swings_pu) <= 0.05 + NOISE_PU
    assert swings_pu[-1] == approx(0.05, abs=5e-4)
    asked_pu = site.feeder.solve({"battery": side * 100}).voltages_pu["far"]
    assert site.verdict("battery") == (rule, "far", 1 + side * 0.05, approx(asked_pu, abs=5e-3))
    assert not unmet(site)


@each_manner
def test_a_swing_from_export_to_import_stops_at_the_current_limit_both_ways(manner):
    network = street(cable={"max_current_a": 80}, loads=houses(-10), **WIDE)
    site = Trial(network=network, battery=battery_at("far", **manner))
    site.plan({"battery": [100, -100]}, step_s=8)
    for _ in range(2):
        currents = currents_a(site, "first", 7.9)
        assert max(currents) <= 80.05
        assert currents[-1] == approx(80, abs=0.5)
        assert site.verdict("battery")[:3] == ("CURRENT", "first", 80)
    assert site.power()["battery"] < 0


def test_a_request_that_breaks_nothing_is_written_as_it_is():
    site = Trial(network=street(), battery=battery_at("far"))
    site.plan({"battery": [60]})
    assert set(site.setpoints("battery", 1)) == {60}
    assert site.verdict("battery") is None


def test_the_device_with_the_most_effect_is_the_one_curtailed():
    site = Trial(network=street(), near=battery_at("near", 60), far=battery_at("far", 60))
    site.plan({"near": [60], "far": [60]})
    assert max(voltages_pu(site, "far", 6)) <= 1.05 + NOISE_PU
    assert site.power() == approx({"near": 60, "far": 36}, abs=1)


def test_a_quick_device_waits_for_the_room_that_a_slow_one_is_leaving():
    site = Trial(network=street(), slow=battery_at("far", **MANNERS["late"]), quick=battery_at("far"))
    site.plan({"slow": [60, 0], "quick": [0, 60]}, step_s=5)
    assert max(voltages_pu(site, "far", 9.5)) <= 1.05 + NOISE_PU
    assert site.power() == approx({"slow": 0, "quick": 60}, abs=0.1)


@pytest.mark.parametrize("quick_kw", [[10, -40], [10, -80], [40, -80]], ids=str)
def test_devices_that_trade_places_pass_a_limit_by_no_more_than_a_twentieth_of_a_rating(quick_kw):
    network = street(cable={"max_current_a": 80}, **WIDE)
    site = Trial(network=network, slow=battery_at("far", **MANNERS["late"]), quick=battery_at("far"))
    site.plan({"slow": [-60, 60, 60, 60], "quick": quick_kw + quick_kw[1:] * 2}, step_s=6)
    assert max(currents_a(site, "first", 20)) <= 80 + 8  # 5 kW at 0.95 pu are 7.6 A
    assert site.power() == approx({"slow": 60, "quick": quick_kw[1]}, abs=0.1)


def test_a_late_device_elsewhere_lets_a_current_pass_by_no_more_than_it_moves_the_voltage():
    network = street(**WIDE)
    network["lines"]["second"]["max_current_a"] = 80
    site = Trial(network=network, slow=battery_at("near", **MANNERS["late"]), quick=battery_at("far"))
    site.plan({"slow": [-60, 60], "quick": [30, 100]}, step_s=5)
    site.run(4.5)
    seen = site.run(5, lambda: (site.feeder.flow.current_a("second"), voltage_pu(site, "far")))
    assert all(current_a <= 80.05 * max(seen[-1][1] / voltage, 1) for current_a, voltage in seen)
    assert [current_a for current_a, _ in seen[-25:]] == approx([80] * 25, abs=0.1)


def test_sun_that_comes_out_finds_a_cap_that_the_network_can_bear():
    site = Trial(network=street(), pv=pv_at("far", sun_kw=10))
    site.run(3)
    site.units["pv"].sun_kw = 150
    voltages = voltages_pu(site, "far", 5)
    assert max(voltages) <= 1.05 + NOISE_PU
    assert voltages[-1] == approx(1.05, abs=2e-3)


def test_a_load_that_trips_is_answered_faster_than_the_ramp():
    site = Trial(network=street(loads=houses(-40)), battery=battery_at("far", ramp_kw_per_s=20))
    site.plan({"battery": [100]})
    site.run(6)
    assert site.power()["battery"] == approx(100)
    site.feeder.load_scale = 0
    voltages = voltages_pu(site, "far", 2)
    assert voltages[0] > 1.07
    assert max(voltages[3:]) <= 1.05 + NOISE_PU


@pytest.mark.parametrize(("side", "rule"), [(1, "OVERVOLTAGE"), (-1, "UNDERVOLTAGE")])
def test_reactive_power_is_corrected_like_active_power(side, rule):
    site = Trial(network=street(km=0.3, cable={"x_ohm_per_km": 0.4}), battery=battery_at("far", **REACTIVE))
    site.plan({"battery": {"q_kvar": [side * 100]}})
    swings_pu = [side * (voltage - 1) for voltage in voltages_pu(site, "far", 5)]
    assert max(swings_pu) <= 0.05 + NOISE_PU
    assert swings_pu[-1] == approx(0.05, abs=1e-3)
    assert site.power()["battery"] == 0
    assert site.verdict("battery")[:2] == (rule, "far")


def test_reactive_power_takes_its_share_of_a_current_limit():
    network = street(cable={"max_current_a": 80}, **WIDE)
    site = Trial(network=network, battery=battery_at("far", **REACTIVE))
    site.plan({"battery": {"p_kw": [20], "q_kvar": [-90]}})
    currents = currents_a(site, "first", 6)
    assert max(currents) <= 80.05
    assert currents[-1] == approx(80, abs=1)
    assert -60 < site.units["battery"].q_kvar < -45


@pytest.mark.parametrize("policy", ["reject", "escalate"])
def test_a_rejected_request_leaves_the_last_setpoint(policy):
    site = Trial(network=street(), battery=battery_at("far"))
    site.plan({"battery": [30, 100, 50]}, step_s=2, on_violation=policy)
    assert set(site.setpoints("battery", 3.5)) == {30}
    assert site.verdict("battery")[:3] == ("OVERVOLTAGE", "far", 1.05)
    assert site.outcomes["battery"].verdict.action.name == policy.upper()
    assert site.setpoints("battery", 1)[-1] == 50


def test_a_kept_setpoint_that_no_longer_passes_is_corrected():
    site = Trial(network=street(loads=houses(-40)), battery=battery_at("far"))
    site.plan({"battery": [90]}, on_violation="reject")
    assert site.setpoints("battery", 1)[-1] == 90
    site.feeder.load_scale = 0
    assert max(voltages_pu(site, "far", 2)[3:]) <= 1.05 + NOISE_PU
    assert site.power()["battery"] > 55


def test_fallback_drops_to_the_next_plan():
    site = Trial(network=street(), battery=battery_at("far"))
    site.plan({"battery": [20]}, timescale="DAY_AHEAD")
    site.plan({"battery": [100]}, on_violation="fallback")
    assert set(site.setpoints("battery", 2)) == {20}
    assert site.verdict("battery", "fallback")[:3] == ("OVERVOLTAGE", "far", 1.05)


def test_a_staged_load_is_shed_by_whole_stages_and_let_go_when_there_is_room():
    table = load(80, bus="far", stages_kw=[-60, -35], shed_for_site_limits=True)
    site = Trial(network=street(loads=houses(-15)), load=(table, Load(demand_kw=80, setpoint_kw=-80)))
    site.run(0.3)
    assert set(site.setpoints("load", 10)) == {-35}
    assert voltage_pu(site, "far") > 0.95 > site.feeder.solve({"load": -60}).voltages_pu["far"]
    site.feeder.powers_kva["houses"] = 30
    caps_kw = site.setpoints("load", 15)
    assert set(caps_kw[:45]) == {-35}
    assert set(caps_kw) <= {-35, -60, -80}
    assert caps_kw[-1] == -80


def test_a_limit_that_cannot_be_met_is_listed_and_not_made_worse():
    site = Trial(network=street(loads=houses(-80)), battery=battery_at("far"))
    site.plan({"battery": [-50]}, {"battery": kw(-50, 0)})
    assert site.setpoints("battery", 2) == approx([0] * 20, abs=1e-6)
    assert ("UNDERVOLTAGE", "far") in unmet(site)
    assert site.checker.unmet_limits()[0].value == approx(voltage_pu(site, "far"), abs=1e-3)
    site.feeder.load_scale = 0.5
    assert min(voltages_pu(site, "far", 3)) >= 0.95 - NOISE_PU
    assert not unmet(site)
    assert site.power()["battery"] < -15


@pytest.mark.parametrize(("most_kw", "met"), [(10, False), (100, True)])
def test_a_battery_holds_the_voltage_up_as_far_as_its_permit_goes(most_kw, met):
    site = Trial(network=street(loads=houses(-80)), battery=battery_at("far"))
    site.plan({"battery": [0]}, {"battery": kw(0, most_kw)})
    assert max(site.setpoints("battery", 3)) <= most_kw
    assert site.power()["battery"] == approx(min(most_kw, 20.7), abs=0.5)
    assert (voltage_pu(site, "far") >= 0.95, not unmet(site)) == (met, met)


def test_a_request_for_which_no_flow_converges_is_cut_to_one_that_passes():
    site = Trial(network=street(), battery=battery_at("far", 2000))
    site.plan({"battery": [-2000]})
    voltages = voltages_pu(site, "far", 5)
    assert all(voltage >= 0.95 - NOISE_PU for voltage in voltages)
    assert voltages[-1] == approx(0.95, abs=2e-3)
    assert site.verdict("battery")[0] in ("UNDERVOLTAGE", "NO_FLOW")


def test_a_request_for_which_no_flow_converges_is_a_violation():
    site = Trial(network=street(), battery=battery_at("far", 2000))
    site.plan({"battery": [-2000]}, on_violation="reject")
    assert set(site.setpoints("battery", 1)) == {0}
    assert site.verdict("battery")[:2] == ("NO_FLOW", "network")


@pytest.mark.parametrize("policy", ["reject", "fallback"])
@pytest.mark.parametrize("asked_kw", [-20, 20])
def test_a_limit_on_another_feeder_is_not_blamed_on_a_strict_plan(asked_kw, policy):
    network = street(0.05, **WIDE)
    network["lines"]["second"]["max_current_a"] = 100
    network["buses"]["aside"], network["lines"]["spur"] = {"kv": 0.4}, line("near", "aside", 0.05)
    site = Trial(network=network, pv=pv_at("far"), battery=battery_at("aside"))
    site.run(3)
    site.plan({"battery": [asked_kw]}, on_violation=policy)
    site.run(3)
    assert site.verdict("pv")[:2] == ("CURRENT", "second")
    assert (site.power()["battery"], site.verdict("battery")) == (asked_kw, None)


@pytest.mark.parametrize("ramp_kw_per_s", [200, 1e6])
def test_kw_and_kvar_settle_on_a_current_limit_however_fast_the_ramps(ramp_kw_per_s):
    """100 A are 69.3 kVA, and the least that can be cut from (-60, -70) leaves 49 of each."""
    keys = {"min_kvar": -60, "max_kvar": 60, "ramp_kw_per_s": ramp_kw_per_s}
    network = street(0.001, {"max_current_a": 100})
    site = Trial(network=network, one=battery_at("far", **keys), other=battery_at("far", **keys))
    asked = {"one": {"p_kw": [-90], "q_kvar": [-15]}, "other": {"p_kw": [30], "q_kvar": [-55]}}
    site.plan(asked, dict.fromkeys(asked, kw(-100, 100, min_kvar=-60, max_kvar=60)))
    site.run(20)
    for grid_kw, grid_kvar, unmet_limits in site.run(
        1, lambda: (site.plant.grid_kw, site.plant.grid_kvar, unmet(site))
    ):
        assert (grid_kw + grid_kvar, unmet_limits) == (approx(-98, abs=0.3), [])


@pytest.mark.parametrize("stages_kw", [(-90, -48), (-150, -55)])
def test_a_staged_load_is_shed_past_a_stage_that_only_a_straight_line_would_allow(stages_kw):
    """An ohm at 1 kV carries 47.5 kW down to 0.95 pu."""
    full_kw, next_kw = stages_kw
    network = street(generators={"chp": {"bus": "far", "p_kw": -full_kw}})
    network["buses"] = {bus: {"kv": 1} for bus in network["buses"]}
    for cable in network["lines"].values():
        cable.update(length_km=1, r_ohm_per_km=0.5, x_ohm_per_km=0)
    keys = {"bus": "far", "max_kw": 0, "stages_kw": [next_kw, -30], "shed_for_site_limits": True}
    site = Trial(
        network=network, load=(load(-full_kw, **keys), Load(demand_kw=-full_kw, setpoint_kw=full_kw))
    )
    site.run(2)
    site.feeder.powers_kva["chp"] = 0
    site.run(1)
    assert (site.power()["load"], unmet(site)) == (-30, [])


def test_the_voltage_stays_inside_while_a_charging_battery_returns_on_its_curve():
    charging = battery_at("far", safe_curve=[[0, 1.0], [20, 0.0]])
    site = Trial(
        network=street(), battery=charging, sun=(pv(200, bus="far", settle_s=2), Pv(sun_kw=200, dead_s=2))
    )
    site.plan({"battery": [-100]}, step_s=60)
    site.run(60)
    voltages = voltages_pu(site, "far", 25)
    assert max(voltages[round((2 + 0.3) * 10) :]) <= 1.05 + 5e-4
    assert voltages[-1] == approx(1.05, abs=1e-3)
