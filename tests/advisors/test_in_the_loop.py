"""Advice through the real authority and checker, against a plant in virtual time."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from edge import plane
from edge.advisors import history_store
from edge.control.plan_tables import Request
from hil.advised import AdvisedSite, strategy_order
from hil.plant import Battery, Plant, Pv
from hil.virtual import VirtualSite
from tests.advisors.support import HOUR_MS, MIDNIGHT_MS, evening_peaks

DAY_S = 86_400
BATTERY = {
    "kind": "battery",
    "min_kw": -5,
    "max_kw": 5,
    "capacity_kwh": 5,
    "min_soc_pct": 20,
    "max_soc_pct": 100,
}
SITE = {
    "id": "house",
    "cycle_s": 10,
    "trust": {"max_permit_s": DAY_S, "max_hold_s": DAY_S},
    "advisors": {},
    "grid": {"meter": "meter", "max_import_kw": 8, "max_export_kw": 2},
    "devices": {
        "meter": {"kind": "meter"},
        "battery": BATTERY,
        "spare": BATTERY,
        "pv": {"kind": "pv", "max_kw": 5, "default_kw": "free"},
    },
}
LIMITS = dict.fromkeys(["battery", "spare"], plane.Limit(min_kw=-4, max_kw=4))


def new_plant(soc_pct=100):
    units = {"battery": Battery(capacity_kwh=5, soc_pct=soc_pct), "spare": Battery(capacity_kwh=5)}
    return Plant(units | {"pv": Pv(setpoint_kw=5)}, base_load_kw=1)


def admit(site, *strategies, limits=LIMITS, **terms):
    site.admit(strategy_order(site.site.id, site.signers, strategies, limits, site.now_ms, 60, **terms))


def run(site, seconds):
    for _ in range(seconds // 10):
        site.cycle()


@pytest.fixture
def site():
    """At 16:00, two hours before its peak."""
    with AdvisedSite(SITE, new_plant(), evening_peaks(MIDNIGHT_MS + 16 * HOUR_MS)) as site:
        yield site


def test_with_the_link_down_charge_is_kept_for_the_evening_peak(site):
    admit(site, plane.Strategy("self_consumption", ["battery"], 8 * 3600), run_s=60, hold_s=8 * 3600)
    run(site, 2 * 3600)
    assert site.plant.units["battery"].soc_pct == approx(100, abs=0.1)
    site.plant.base_load_kw = 6
    run(site, 2 * 3600)
    assert site.outcomes["battery"].mode.name == "HOLD"
    # 4 kWh over two hours take 2 kW off 6.
    assert history_store.peak_kw(site.history, MIDNIGHT_MS, site.now_ms + 1) == approx(4, abs=0.2)
    assert site.plant.units["spare"].soc_pct == 50


def test_self_consumption_stores_the_surplus(site):
    site.plant.units["battery"].soc_pct, site.plant.units["pv"].sun_kw = 30, 2.5
    admit(site, plane.Strategy("self_consumption", ["battery"], 3600))
    run(site, 300)
    assert (site.plant.grid_kw, site.plant.units["battery"].p_kw) == approx((0, -1.5), abs=0.02)


def test_balancing_evens_the_charge_out_and_leaves_the_grid_alone(site):
    admit(site, plane.Strategy("soc_balancing", ["battery", "spare"], 3 * 3600))
    for _ in range(3 * 360):
        site.cycle()
        assert site.plant.grid_kw == approx(-1, abs=0.01)
    assert [site.plant.units[name].soc_pct for name in LIMITS] == approx([75, 75], abs=0.6)


def test_advice_is_ready_as_each_window_opens_and_ends_with_it(site):
    windows = [plane.Strategy("soc_balancing", list(LIMITS), 120, after_s) for after_s in (60, 180, 420)]
    admit(site, *windows)
    start_ms, governed_s = site.now_ms, []
    for _ in range(60):
        site.cycle()
        if site.outcomes["battery"].mode.name == "PLAN":
            governed_s.append((site.now_ms - start_ms) // 1000)
    assert governed_s == [*range(60, 300, 10), *range(420, 540, 10)]


def test_advice_outlasts_one_lost_piece_and_then_expires(site):
    admit(site, plane.Strategy("soc_balancing", list(LIMITS), 3600))
    run(site, 30)
    site.is_answering = False
    run(site, 590)
    assert (site.plant.units["battery"].p_kw > 0, site.counsel.unadvised(site.now_ms)) == (True, set())
    run(site, 60)
    assert site.plant.units["battery"].p_kw == 0
    assert site.counsel.unadvised(site.now_ms) == {site.authority.plans[0].digest}


def test_a_battery_whose_charge_is_unknown_is_left_out(site):
    site.plant.units["spare"].says["soc_pct"] = math.nan
    admit(site, plane.Strategy("peak_shaving", list(LIMITS), 3600))
    run(site, 30)
    assert list(site.records[-1]["output"]["action"]["p_kw"]) == ["battery"]


def test_the_checkers_verdict_is_recorded_with_the_advice():
    narrow = SITE | {"groups": {"string": {"members": ["battery"], "max_export_kw": 1}}}
    with AdvisedSite(narrow, new_plant(), evening_peaks(MIDNIGHT_MS)) as site:
        admit(site, plane.Strategy("soc_balancing", list(LIMITS), 3600))
        run(site, 600)
    assert [(record["verdict"], record["rule"]) for record in site.records] == [
        ("correct", "export_limit")
    ] * 2
    assert len({record["inputs_digest"] for record in site.records}) == 2


def hold_spare_at(site, p_kw):
    values, now_ms = {"spare": {"p_kw": [p_kw]}}, site.now_ms
    proposal = plane.propose(
        "house", values, agent="trader", step_s=DAY_S, timescale="REALTIME", now_ms=now_ms
    )
    grant = plane.approve(proposal, LIMITS, site.signers.approver, valid_s=DAY_S, now_ms=now_ms)
    site.admit(plane.permit(proposal, grant, site.signers.permit, run_s=DAY_S, now_ms=now_ms))


@pytest.mark.parametrize(
    "hinder",
    [
        lambda site: site.plant.units["spare"].says.update(max_charge_kw=0),
        lambda site: site.plant.units["spare"].says.update(available=0),
        lambda site: hold_spare_at(site, 0),
    ],
    ids=["it takes no charge", "it is unavailable", "a higher plan has it"],
)
def test_balancing_stops_when_one_battery_cannot_follow(site, hinder):
    admit(site, plane.Strategy("soc_balancing", list(LIMITS), 3600))
    run(site, 60)
    assert site.plant.units["battery"].p_kw > 2
    hinder(site)
    run(site, 30)
    for _ in range(90):
        site.cycle()
        assert site.plant.units["battery"].p_kw == 0


@pytest.mark.parametrize(
    ("targets", "spare_kw", "energy_kwh", "least_peak_kw"),
    [(["battery", "spare"], 0, None, 4), (["battery"], -0.5, None, 4.5), (["battery"], 0, 2, 5)],
    ids=["a target under a higher plan", "another battery charging", "an energy cap"],
)
def test_peak_shaving_counts_only_on_what_it_has(site, targets, spare_kw, energy_kwh, least_peak_kw):
    hold_spare_at(site, spare_kw)
    limits = dict.fromkeys(LIMITS, plane.Limit(min_kw=-4, max_kw=4, energy_kwh=energy_kwh))
    admit(site, plane.Strategy("peak_shaving", targets, 8 * 3600), limits=limits)
    run(site, 2 * 3600)
    site.plant.base_load_kw = 6
    run(site, 2 * 3600)
    assert history_store.peak_kw(site.history, MIDNIGHT_MS, site.now_ms + 1) == approx(
        least_peak_kw, abs=0.25
    )


def test_a_half_hour_seen_in_part_does_not_overstate_the_peak(site):
    site.plant.meter_online = False
    run(site, 1000)
    site.plant.meter_online, site.plant.base_load_kw = True, 6
    run(site, 810)
    assert history_store.load(site.history, site.now_ms, 1).load_kw[0] == approx(6)
    assert 2 < history_store.peak_kw(site.history, site.now_ms - HOUR_MS, site.now_ms) <= 6 * 800 / 1800


def test_the_history_has_the_load_without_the_batteries(site):
    site.plant.base_load_kw, site.plant.units["pv"].sun_kw = 3, 0.5
    admit(site, plane.Strategy("peak_shaving", ["battery"], 3600))
    run(site, 1810)
    history = history_store.load(site.history, site.now_ms, 1)
    assert site.plant.units["battery"].p_kw > 1
    assert (history.load_kw[0], history.pv_kw[0]) == approx((3, 0.5), abs=0.01)


def test_a_half_hour_that_was_hardly_seen_is_a_gap(site):
    run(site, 500)
    site.plant.meter_online = False
    run(site, 1400)
    assert math.isnan(history_store.load(site.history, site.now_ms, 1).load_kw[0])


anything = st.one_of(st.floats(), st.floats(-10, 10))


@settings(max_examples=60)
@given(st.lists(st.tuples(anything, anything, anything, anything), min_size=1, max_size=4))
def test_whatever_is_advised_the_checker_keeps_every_limit(pieces):
    """Past the dispatcher, which would refuse most of these."""
    site = VirtualSite(SITE, plant := new_plant(soc_pct=60))
    admit(site, plane.Strategy("peak_shaving", ["battery"], 600))
    for battery_kw, others_kw, low_kw, high_kw in pieces:
        p_kw = {"battery": battery_kw, "spare": others_kw, "pv": others_kw}
        request = Request(site.now_ms, site.now_ms + HOUR_MS, p_kw, low_kw, high_kw)
        site.checker.advise(site.authority.plans[0].digest, request)
        for _ in range(4):
            site.measure()
            site.decide()
            assert -4 <= site.outcomes["battery"].p_kw <= 3 + 1e-6  # the permit, and the export limit
            assert site.outcomes["spare"].p_kw == 0
            assert site.outcomes["pv"].mode.name == "DEFAULT"
            assert -8 <= plant.grid_kw <= 2 + 1e-6


def test_advice_cannot_outlast_its_window_or_reach_another_plan():
    site = VirtualSite(SITE, new_plant())
    admit(
        site,
        plane.Strategy("peak_shaving", ["battery"], 60),
        plane.Strategy("peak_shaving", ["spare"], 60, 60),
    )
    forever = Request(site.now_ms, site.now_ms + HOUR_MS, {"battery": 1.0, "spare": 1.0})
    site.checker.advise(bytes(32), forever)
    setpoints_kw = []
    for _ in range(8):
        site.measure()
        site.decide()
        setpoints_kw.append((site.outcomes["battery"].p_kw, site.outcomes["spare"].p_kw))
        site.checker.advise(site.authority.plans[0].digest, forever)
        site.checker.hold(site.authority.plans)  # as a renewal does
    assert setpoints_kw[:5] == [(0, 0), *[(1, 0)] * 4]
    assert setpoints_kw[-2:] == [(0, 0)] * 2
