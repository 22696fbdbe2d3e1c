"""A switch wakes or cuts off a load that is far from its typical power.

supply ─ first ─ near ─ q ─ x ─ second ─ far
"""

import pytest
from pytest import approx

from tests.control.sites import Trial
from tests.network.feeders import MANNERS, battery_at, currents_a, line, street

LIMIT_A = 100
METERS = pytest.mark.parametrize("meter_delay_s", [0, 0.5])


def switched(
    works_kw, asked_kw, meter_delay_s, *, closed, office_kw=-10, manner="at once", typical_kw=-40, meters=None
):
    """`q` has just moved. The battery was at rest, at the cable's limit if it is asked for that much."""
    network = street(0.05, {"max_current_a": LIMIT_A}, loads={"office": {"bus": "near", "p_kw": -10}})
    kind = "loads" if typical_kw < 0 else "generators"
    network.setdefault(kind, {})["works"] = {"bus": "far", "p_kw": typical_kw}
    network["buses"]["x"], network["lines"]["second"] = {"kv": 0.4}, line("x", "far", 0.01)
    site = Trial(
        network=network,
        others={"q": {"kind": "breaker", "buses": ["near", "x"]}, **(meters or {})},
        meter={"settle_s": meter_delay_s + 0.01},
        meter_delay_s=meter_delay_s,
        battery=battery_at("near", 250, **MANNERS[manner]),
    )
    site.feeder.powers_kva.update(office=office_kw, works=works_kw)
    site.plant.switchgear["q"].closed = closed
    site.run(3)
    site.plan({"battery": [asked_kw]})
    site.run(10)
    site.plant.switchgear["q"].closed = not closed
    return site


@METERS
@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize("works_kw", [0, -10])
def test_a_woken_load_makes_room_only_as_the_meter_shows_it(works_kw, manner, meter_delay_s):
    site = switched(works_kw, 250, meter_delay_s, closed=False, manner=manner)
    currents = currents_a(site, "first", 8)
    assert max(currents) < LIMIT_A + 1
    assert currents[-1] == approx(LIMIT_A, abs=0.5)


@METERS
@pytest.mark.parametrize("manner", MANNERS)
def test_a_woken_generator_makes_room_only_as_the_meter_shows_it(manner, meter_delay_s):
    site = switched(5, -250, meter_delay_s, closed=False, manner=manner, typical_kw=40)
    currents = currents_a(site, "first", 8)
    assert max(currents) < LIMIT_A + 1
    assert currents[-1] == approx(LIMIT_A, abs=0.5)


@METERS
@pytest.mark.parametrize("manner", MANNERS)
def test_a_load_that_is_cut_off_makes_room_only_as_the_meter_shows_it(manner, meter_delay_s):
    site = switched(-5, -250, meter_delay_s, closed=True, office_kw=-45, manner=manner)
    currents = currents_a(site, "first", 8)
    assert max(currents) < LIMIT_A + 1
    assert currents[-1] == approx(LIMIT_A, abs=0.5)


@METERS
def test_a_load_that_is_cut_off_takes_its_share_of_the_unexplained_with_it(meter_delay_s):
    site = switched(-4, 60, meter_delay_s, closed=True, office_kw=-1)
    assert set(site.setpoints("battery", 3)) == {60}


@pytest.mark.parametrize(("closed", "asked_kw", "typical_kw"), [(True, 250, -150), (False, -250, -40)])
def test_a_limit_that_a_switch_breaks_is_relieved_before_the_meter_shows_it(closed, asked_kw, typical_kw):
    site = switched(typical_kw, asked_kw, 1, closed=closed, typical_kw=typical_kw)
    currents = currents_a(site, "first", 4)
    assert max(currents[2:]) < LIMIT_A + 1
    assert currents[-1] == approx(LIMIT_A, abs=0.5)


@METERS
@pytest.mark.parametrize("manner", MANNERS)
@pytest.mark.parametrize("asked_kw", [250, -250])
@pytest.mark.parametrize("closed", [False, True])
def test_a_quicker_meter_on_the_cable_does_not_count_the_error_twice(closed, asked_kw, manner, meter_delay_s):
    clamp = {"kind": "meter", "bus": "supply", "branch": "first", "settle_s": 0.01}
    site = switched(0, asked_kw, meter_delay_s, closed=closed, manner=manner, meters={"clamp": clamp})
    currents = currents_a(site, "first", 15)
    assert max(currents) < LIMIT_A + 1
    assert currents[-1] == approx(LIMIT_A, abs=0.5)


def test_an_overload_that_the_cables_meter_shows_does_not_wait_for_a_late_grid_meter():
    clamp = {"kind": "meter", "bus": "supply", "branch": "first", "settle_s": 0.01}
    site = switched(-40, -250, 2, closed=False, typical_kw=-5, meters={"clamp": clamp})
    assert max(currents_a(site, "first", 2)[8:]) < LIMIT_A + 2


@METERS
def test_a_switch_that_moves_again_before_the_meter_has_shown_it_makes_no_room(meter_delay_s):
    site, currents = switched(0, 250, meter_delay_s, closed=False), []
    for _ in range(6):
        currents += currents_a(site, "first", 0.2)
        site.plant.switchgear["q"].closed ^= True
    currents += currents_a(site, "first", 5)
    assert max(currents) < LIMIT_A + 1
    assert currents[-1] == approx(LIMIT_A, abs=0.5)
