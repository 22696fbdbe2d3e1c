"""The flow follows switches that are moved by hand.

supply ─ first ─ near ─ q ─ x ─ second ─ far
supply ─ round ─ y ─ tie ─ far
"""

import pytest
from pytest import approx

from tests.control.sites import Trial
from tests.network.feeders import battery_at, cause, line, street, unmet, voltage_pu, voltages_pu


def ring(round_km=0.8, far_kw=60, others=None, **keys):
    network = street(**keys)
    network["buses"] |= {"x": {"kv": 0.4}, "y": {"kv": 0.4}}
    network["lines"] |= {"second": line("x", "far", 0.2), "round": line("supply", "y", round_km)}
    others = {
        "q": {"kind": "breaker", "buses": ["near", "x"], "travel_s": 3},
        "tie": {"kind": "breaker", "buses": ["y", "far"], "normally": "open"},
        **(others or {}),
    }
    site = Trial(network=network, others=others, near=battery_at("near"), far=battery_at("far", 150))
    site.plan({"near": [10], "far": [far_kw]})
    site.run(1)
    return site, site.plant.switchgear


def test_a_bus_that_is_fed_the_long_way_round_is_limited_by_that_way():
    site, gear = ring()
    assert site.power() == approx({"near": 10, "far": 60})
    gear["q"].closed, gear["tie"].closed = False, True
    voltages = voltages_pu(site, "far", 3)
    assert max(voltages[1:]) <= 1.0501
    assert voltages[-1] == approx(1.05, abs=5e-4)
    assert site.power()["near"] == approx(10)
    gear["q"].closed, gear["tie"].closed = True, False
    assert max(voltages_pu(site, "far", 3)) <= 1.0501
    assert site.power() == approx({"near": 10, "far": 60})


@pytest.mark.parametrize("answers", [True, False], ids=["reads zero", "is silent"])
def test_a_dead_section_is_exempt_from_the_voltage_and_staleness_rules(answers):
    site, gear = ring(others={"far_meter": {"kind": "meter", "bus": "far"}})
    gear["q"].closed = False
    site.plant.meters["far_meter"].online = site.units["far"].online = answers
    assert set(site.setpoints("near", 6)) == {10}
    assert voltage_pu(site, "far") == 0
    assert (site.mode("near"), cause(site, "far"), unmet(site)) == ("PLAN", "DE_ENERGISED", [])
    assert site.outcomes["far"].p_kw == 0

    gear["q"].closed = site.plant.meters["far_meter"].online = site.units["far"].online = True
    assert set(site.run(6, lambda: site.mode("near"))) == {"PLAN"}
    assert site.power() == approx({"near": 10, "far": 60})


def test_a_tie_may_close_a_loop_for_a_bounded_time_and_the_loop_is_solved():
    site, gear = ring(round_km=0.4, far_kw=150, ties=["tie"], max_loop_s=5)
    radial_kw = site.power()["far"]
    gear["tie"].closed = True
    voltages = voltages_pu(site, "far", 4.8)
    assert max(voltages) <= 1.0501
    assert voltages[-1] == approx(1.05, abs=5e-4)
    assert site.power()["far"] > 1.9 * radial_kw
    assert not unmet(site)

    site.run(2)
    assert (site.power(), cause(site, "near")) == ({"near": 0, "far": 0}, "NETWORK_LOOPED")
    assert [rule for rule, _ in unmet(site)] == ["LOOP"]
    gear["q"].closed = False
    assert max(voltages_pu(site, "far", 2)) <= 1.0501
    assert (site.mode("far"), unmet(site)) == ("PLAN", [])


def test_a_loop_through_no_listed_tie_sends_the_site_to_safe_at_once():
    site, gear = ring()
    gear["tie"].closed = True
    assert set(site.run(2, lambda: cause(site, "near"))) == {"NETWORK_LOOPED"}
    assert site.power() == {"near": 0, "far": 0}
    assert [rule for rule, _ in unmet(site)] == ["LOOP"]


@pytest.mark.parametrize(("fault", "value"), [("online", False), ("faulty", True)])
def test_a_lost_position_sends_the_site_to_safe(fault, value):
    site, gear = ring()
    setattr(gear["q"], fault, value)
    assert set(site.setpoints("far", 1)) == {60}
    site.run(3)
    assert (site.power(), cause(site, "near")) == ({"near": 0, "far": 0}, "POSITION_LOST")


def test_a_switch_counts_as_where_it_was_while_it_travels_but_not_once_it_has_jammed():
    site, gear = ring()
    gear["q"].jams = True
    gear["q"].command("open")
    assert set(site.setpoints("far", 3)) == {60}
    site.run(3)
    assert (site.power()["far"], cause(site, "far")) == (0, "POSITION_LOST")
