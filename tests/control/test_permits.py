import pytest
from pytest import approx

from edge import plane
from edge.control.checker import Checker, Measurement
from hil.plant import Battery, Load, Pv
from tests.control.sites import Trial, battery, kw, load, pv

BREACHES = {
    "permit": ({}, kw(-50, 50), ("PERMIT_KW", "a", 50, 80)),
    "site": ({"max_export_kw": 50}, kw(-100, 100), ("EXPORT_LIMIT", "grid", 50, 80)),
}


@pytest.mark.parametrize("breach", BREACHES)
@pytest.mark.parametrize(
    ("policy", "written_kw"), [("correct", 50), ("reject", 20), ("escalate", 20), ("fallback", 5)]
)
def test_each_policy_and_the_return_to_a_good_step(breach, policy, written_kw):
    grid, limit, verdict = BREACHES[breach]
    site = Trial(grid, a=(battery(), Battery()))
    site.plan({"a": [5]}, timescale="DAY_AHEAD")
    site.plan({"a": [20, 80, 30]}, {"a": limit}, step_s=1, on_violation=policy)
    assert site.setpoints("a", 1.9) == approx([20] * 9 + [written_kw] * 10)
    which = "fallback" if policy == "fallback" else "verdict"
    assert site.verdict("a", which) == verdict
    assert getattr(site.outcomes["a"], which).action.name == policy.upper()
    assert site.setpoints("a", 0.5) == approx([30] * 5)


def test_a_kept_setpoint_that_no_longer_passes_is_corrected():
    site = Trial({"max_export_kw": 50}, a=(battery(), Battery()))
    site.plan({"a": [40, 80]}, step_s=5, on_violation="reject")
    site.run(7)
    site.plant.base_load_kw = -25
    assert site.setpoints("a", 0.2) == approx([25, 25])


def test_fallback_with_no_other_plan_runs_the_curve_and_does_not_flap():
    site = Trial({"max_export_kw": 50}, base_load_kw=40, a=(battery(), Battery()))
    site.plan({"a": [80]}, on_violation="fallback")
    site.run(2)
    site.plant.base_load_kw = 0
    assert site.setpoints("a", 0.1) == approx([50])
    site.plant.base_load_kw = 40
    seen = site.setpoints("a", 5)
    assert seen == sorted(seen, reverse=True)
    assert (seen[-1], site.mode("a")) == (0, "SAFE")


@pytest.mark.parametrize("policy", ["reject", "fallback"])
def test_a_plan_that_helps_a_limit_is_not_blamed_for_it(policy):
    site = Trial({"max_export_kw": 50}, a=(battery(), Battery()), sun=(pv(), Pv(sun_kw=150)))
    site.plan({"a": [-30]}, on_violation=policy)
    site.run(10)
    assert site.power() == approx({"a": -30, "sun": 80})


@pytest.mark.parametrize(("policy", "grid_kw"), [("correct", 50), ("reject", 10), ("fallback", 0)])
@pytest.mark.parametrize(("grid", "limit"), [({"max_export_kw": 50}, kw(0, 99)), ({}, kw(0, 50))])
def test_the_policy_applies_to_a_grid_value_too(policy, grid_kw, grid, limit):
    site = Trial(grid, a=(battery(), Battery()))
    site.plan({"grid": [10, 80]}, {"grid": limit, "a": kw(-100, 100)}, step_s=3, on_violation=policy)
    assert site.run(5.5)[-1] == approx(grid_kw)


def test_a_battery_stops_when_its_throughput_is_spent_and_a_renewal_resets_nothing():
    site = Trial(a=(battery(), Battery()))
    limits = {"a": kw(-100, 100, energy_kwh=0.1)}
    approved = site.plan({"a": [36, -36, 36]}, limits, step_s=6)
    site.run(8)
    site.admit(plane.permit(*approved, site.signers.permit, run_s=900, limits=limits, now_ms=site.now_ms))
    modes = site.run(4, lambda: site.mode("a"))
    assert modes.index("SAFE") in (21, 22)
    assert site.verdict("a", "fallback")[:3] == ("ENERGY_CAP", "a", 0.1)


def test_the_time_that_the_daemon_was_down_is_booked():
    site = Trial(a=(battery(), Battery()))
    site.plan({"a": [36]}, {"a": kw(-100, 100, energy_kwh=0.1)})
    site.run(3)
    ledger = site.checker.ledger(site.now_ms)
    site.plant.advance(5)
    site.checker = Checker(site.site)
    site.checker.resume_energy(ledger, unbooked_s=5)
    site.checker.hold(site.authority.plans)
    assert site.run(4, lambda: site.mode("a")).index("SAFE") in (21, 22)


@pytest.mark.parametrize(
    ("device", "cap_kw", "used_kwh"),
    [
        ((pv(100), Pv(sun_kw=70)), 28, 0.2),  # held at its cap, it might have given its rating
        ((pv(100), Pv(sun_kw=20)), 28, 0.0),
        ((load(82), Load(demand_kw=82)), -10, 0.2),
    ],
)
def test_curtailed_energy(device, cap_kw, used_kwh):
    site = Trial(a=device)
    site.plan({"a": [cap_kw]})
    site.run(10)
    assert sum(usage.used_kwh for usage in site.checker.ledger(0).values()) == approx(used_kwh, abs=0.003)


def test_curtailed_energy_is_exact_where_the_device_says_what_it_could_give():
    site = Trial(a=(pv(100), Pv(sun_kw=64, setpoint_kw=28)))
    site.plan({"a": [28]})
    for _ in range(100):
        site.measure()
        site.measurements["a"] = Measurement(site.plant.now_s, site.units["a"].p_kw, available_kw=64)
        site.decide()
    assert [usage.used_kwh for usage in site.checker.ledger(0).values()] == approx([0.1])


def test_an_envelopes_energy_counts_over_its_proposals_and_starts_again_at_midnight():
    site = Trial(cycle_s=1, a=(battery(), Battery(capacity_kwh=1e4)))
    envelope = site.envelope({"a": kw(-100, 100, energy_kwh=1)})
    site.plan({"a": [36]}, step_s=60, envelope=envelope)
    site.run(70)
    site.plan({"a": [36]}, step_s=80_000, envelope=envelope)
    assert site.run(100, lambda: site.mode("a")).count("PLAN") in (42, 43)
    site.plant.advance((86_400_000 - site.now_ms % 86_400_000) / 1000 - 3)
    assert site.run(4, lambda: site.mode("a")) == ["SAFE", "SAFE", "HOLD", "HOLD"]


def test_an_envelopes_total_holds_across_its_plans():
    site = Trial(a=(battery(), Battery()), b=(battery(default_kw=10), Battery()))
    envelope = site.envelope({"a": kw(-100, 100), "b": kw(-100, 100)}, total_kw=60)
    site.plan({"a": [50]}, envelope=envelope)
    site.plan({"b": [-20]}, envelope=envelope)
    site.run(1)
    assert site.power() == approx({"a": 40, "b": -10})
    assert site.verdict("a") == ("ENVELOPE_TOTAL", "a", 60, 80)


@pytest.mark.parametrize("limit", [kw(-100, 100), kw(70, 100)])
def test_an_envelopes_total_binds_tracking_whatever_the_permit_says(limit):
    site = Trial(a=(battery(), Battery()))
    envelope = site.envelope({"a": kw(-100, 100), "grid": kw(0, 100)}, total_kw=60)
    site.plan({"grid": [90]}, {"a": limit, "grid": kw(0, 100)}, envelope=envelope)
    assert site.run(2)[-1] == approx(60)


@pytest.mark.parametrize(
    ("device", "cap_kw"),
    [((pv(100), Pv(sun_kw=100, gain=0.9)), 64), ((load(100), Load(demand_kw=100, gain=0)), -64)],
)
def test_a_device_that_stays_under_its_cap_still_spends_its_energy(device, cap_kw):
    site = Trial(a=device)
    site.plan({"a": [cap_kw]}, {"a": kw(-100, 100, energy_kwh=0.1)})
    assert site.run(15, lambda: site.mode("a")).count("PLAN") == approx(100, abs=3)


def test_idle_pv_in_a_pool_uses_none_of_an_envelopes_total():
    site = Trial(base_load_kw=40, a=(battery(), Battery()), sun=(pv(), Pv(sun_kw=0)))
    limits = {"grid": kw(0, 0), "a": kw(-100, 100), "sun": kw(0, 150)}
    site.plan({"grid": [0]}, envelope=site.envelope(limits, total_kw=45))
    site.run(10)
    assert site.power() == approx({"a": 40, "sun": 0})
    assert site.units["sun"].setpoint_kw >= 145


def test_a_late_reading_drops_no_plan():
    sun = pv(settle_s=1), Pv(sun_kw=10, report_s=0.5)
    site = Trial({"max_export_kw": 100}, base_load_kw=20, a=(battery(), Battery()), sun=sun)
    site.plan({"a": [40]}, on_violation="fallback")
    site.run(10)
    site.units["sun"].sun_kw = 60
    assert set(site.run(10, lambda: site.mode("a"))) == {"PLAN"}
    assert site.power() == approx({"a": 40, "sun": 60})


def test_sun_that_pv_has_not_shown_drops_no_plan():
    site = Trial({"max_export_kw": 100}, a=(battery(), Battery()), sun=(pv(), Pv(sun_kw=20)))
    site.plan({"sun": [0]}, step_s=10)
    site.plan({"a": [40]}, on_violation="fallback")
    assert set(site.run(20, lambda: site.mode("a"))) == {"PLAN"}


@pytest.mark.parametrize("then_kw", [0, 90])
def test_an_envelopes_total_makes_no_device_leave_its_ramp(then_kw):
    site = Trial(cycle_s=1, a=(battery(ramp_kw_per_s=1), Battery()), b=(battery(), Battery()))
    envelope = site.envelope({"a": kw(-100, 100), "b": kw(-100, 100)}, total_kw=100)
    site.plan({"a": [90, 0], "b": [0, then_kw]}, step_s=100, envelope=envelope)
    site.run(100)
    assert site.run(3, site.power) == [approx({"a": 90 - k, "b": min(then_kw, 10 + k)}) for k in (1, 2, 3)]


def test_a_cap_that_tracking_cannot_afford_takes_nothing_from_the_battery():
    site = Trial(a=(battery(), Battery()), sun=(pv(), Pv(sun_kw=40)))
    limits = {"grid": kw(0, 0), "a": kw(-30, 30), "sun": kw(0, 150)}
    site.plan({"grid": [0]}, envelope=site.envelope(limits, total_kw=40))
    site.run(10)
    assert site.power() == approx({"a": -30, "sun": 40})
