"""A switching step is judged on the network as it would be afterwards, and the plant then shows it."""

import pytest
from pytest import approx

from edge.control.switching.tables import Request, Standing
from tests.control.sites import Trial, kw
from tests.network.feeders import battery_at, currents_a, line
from tests.switching.support import Reply


def refusal(site, name, closes, de_energises=()):
    site.measure()
    replies = {
        key: Reply(read._asdict() | {"local": 0}, read.at_s) for key, read in site.measurements.items()
    }
    tables = site.checker.switching
    tables.ask(Request(name, closes, de_energises, may_loop=not closes), Standing(), replies)
    site.decide()
    tables.ask_nothing()
    assert tables.block() is None
    flow = tables.arguments.operations[0].flow
    finding = site.checker.finding(flow)
    return (finding.rule.name, finding.element, finding.value) if flow.rule else None


def works(normally, grid=None, cable_a=900, **more):
    """An office of 60 kW, and behind a breaker a works of 200 kW."""
    network = {
        "buses": {bus: {"kv": 0.4} for bus in ("supply", "office", "works")},
        "sources": {"utility": {"bus": "supply"}},
        "lines": {"cable": line("supply", "office", 0.002, max_current_a=cable_a)},
        "loads": {"desks": {"bus": "office", "p_kw": -60}, "presses": {"bus": "works", "p_kw": -200}},
    }
    breaker = {"kind": "breaker", "buses": ["office", "works"], "normally": normally}
    return Trial(grid, network=network | more, others={"q1": breaker}, battery=battery_at("office", 1))


@pytest.mark.parametrize(("limit_kw", "refused"), [(255, True), (265, False)])
def test_a_closing_may_not_pass_the_import_limit(limit_kw, refused):
    site = works("open", {"max_import_kw": limit_kw})
    site.run(1)
    assert refusal(site, "q1", True) == (("IMPORT_LIMIT", "grid", approx(-260, abs=1)) if refused else None)


@pytest.mark.parametrize(("limit_kw", "refused"), [(135, True), (145, False)])
def test_an_opening_may_not_pass_the_export_limit(limit_kw, refused):
    site = works("closed", {"max_export_kw": limit_kw}, generators={"chp": {"bus": "office", "p_kw": 200}})
    site.run(1)
    expected = ("EXPORT_LIMIT", "grid", approx(140, abs=1)) if refused else None
    assert refusal(site, "q1", False, ["works"]) == expected


def test_an_opening_that_eases_a_broken_import_limit_goes_ahead():
    site = works("closed", {"max_import_kw": 30})
    site.run(1)
    assert refusal(site, "q1", False, ["works"]) is None


@pytest.mark.parametrize("office_kw", [-60, -10, 0, 20])
def test_a_quiet_office_says_nothing_for_the_works_that_is_dead(office_kw):
    site = works("open", cable_a=150)
    site.feeder.powers_kva["desks"] = office_kw
    site.run(1)
    verdict = refusal(site, "q1", True)
    site.plant.switchgear["q1"].closed = True
    assert verdict == ("CURRENT", "cable", approx(currents_a(site, "cable", 1)[-1], abs=1))


def test_a_busy_office_counts_against_it():
    """Half as much again on both is 390 kW, or 563 A."""
    site = works(
        "open",
        cable_a=500,
        loads={"desks": {"bus": "office", "p_kw": -130}, "presses": {"bus": "works", "p_kw": -130}},
    )
    site.feeder.powers_kva["desks"] = -195
    site.run(1)
    assert refusal(site, "q1", True) == ("CURRENT", "cable", approx(563, abs=2))


def in_mid_transfer():
    """Opening q1 leaves the battery on a cable of 50 A."""
    network = {
        "buses": {bus: {"kv": 0.4} for bus in ("supply", "strong", "weak", "far")},
        "sources": {"utility": {"bus": "supply"}},
        "lines": {
            "main": line("supply", "strong", 0.02, max_current_a=900),
            "spare": line("supply", "weak", 0.5, max_current_a=50),
        },
        "ties": ["tie"],
    }
    gear = {
        "q1": {"kind": "breaker", "buses": ["strong", "far"], "travel_s": 5},
        "tie": {"kind": "breaker", "buses": ["weak", "far"], "normally": "open"},
    }
    site = Trial(network=network, others=gear, battery=battery_at("far", min_kvar=-60, max_kvar=60))
    site.plant.switchgear["tie"].closed = True
    site.run(1)
    limit = kw(-100, 100, min_kvar=-60, max_kvar=60)
    site.plan({"battery": {"p_kw": [80], "q_kvar": [50]}}, {"battery": limit})
    assert refusal(site, "q1", False) is None
    return site


def test_setpoints_stay_while_the_switch_travels():
    site = in_mid_transfer()
    site.plant.switchgear["q1"].travel_s = 3
    site.plant.switchgear["q1"].command("open")
    assert max(currents_a(site, "spare", 2.5)) < 0.1
    assert site.verdict("battery")[0] == "SWITCHING"
    currents = currents_a(site, "spare", 2)
    assert max(currents) < 50.1
    assert currents[-1] > 45


def test_they_go_on_after_its_travel_time_if_it_never_moves():
    site = in_mid_transfer()
    assert set(site.setpoints("battery", 4.8)) == {0}
    assert site.setpoints("battery", 0.5)[-1] == 80
