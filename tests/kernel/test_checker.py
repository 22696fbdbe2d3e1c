"""The whole step, and the tables and findings around it, for a few cycles each."""

import math

import pytest
from pytest import approx

from edge.control.checker import Measurement
from edge.control.image import Cause, Mode, Policy, Rule
from edge.control.outcome import Finding
from edge.control.plan_tables import Account, Usage
from tests.kernel.paper import BATTERY, QUICK, Desk, found
from tests.kernel.street import street
from tests.wire.depot import NOW_MS
from tests.wire.messages import HOUR_MS

TWO = {"a": BATTERY, "b": BATTERY}
LOAD = {"kind": "load", "min_kw": -90, **QUICK}
REALTIME = {"proposal.timescale": "REALTIME"}
MIDNIGHT_MS = NOW_MS + 16 * HOUR_MS


def policy(name):
    return {"permit.on_violation": name}


def test_each_plan_keeps_its_own_values_and_limits():
    desk = Desk({"a": BATTERY | {"max_kvar": 50}, "b": BATTERY, "c": BATTERY})
    lower = desk.plan({"c": [30], "b": [99]}, b={"max_kw": 25})
    desk.plan({("a", "q_kvar"): [9, 0], "a": [10, 0], "b": [None, 5]}, REALTIME, a={"max_kvar": 7})
    assert desk.cycle() == {"a": 10, "b": 25, "c": 30}
    assert desk.checker.setpoints() == {"a": (10, 7), "b": (25, 0), "c": (30, 0)}
    outcome = desk.outcomes["b"]
    assert (outcome.plan.digest, outcome.verdict.plan.digest) == (lower.digest, lower.digest)
    assert (outcome.mode, outcome.cause, outcome.fallback) == (Mode.PLAN, Cause.NONE, None)
    assert (found(outcome.verdict), desk.outcomes["c"].verdict) == (("PERMIT_KW", "b", 25, 99), None)


def test_a_series_that_the_permit_gives_no_bounds_for_has_no_effect():
    desk = Desk(TWO)
    assert not desk.checker.holds_plans
    desk.plan({"a": [10], "grid": [50]}, a={"min_kw": None}, grid={"min_kw": None}, b={})
    assert (desk.cycle(), desk.outcomes["a"].plan, desk.checker.holds_plans) == ({"a": 0, "b": 0}, None, True)


@pytest.mark.parametrize(
    ("quantity", "value_kw", "p_kw"), [("p_kw", 90, 40), ("min_kw", 5, 5), ("max_kw", -5, -5)]
)
def test_each_grid_quantity_is_served_within_the_permit(quantity, value_kw, p_kw):
    desk = Desk(TWO, groups={name.upper(): {"members": [name], "max_export_kw": 99} for name in TWO})
    desk.plan({("grid", quantity): [value_kw]}, grid={"max_kw": 40}, a={})
    assert desk.cycle() == {"a": p_kw, "b": 0}
    assert found(desk.outcomes["a"].verdict) == (
        None if p_kw == value_kw else ("PERMIT_GRID_KW", "grid", 40, 90)
    )


def test_a_grid_series_is_judged_by_the_connection_point_and_a_devices_own_value_is_not():
    groups = {"inner": {"members": ["b"], "max_export_kw": 9}}
    desk = Desk(TWO, groups=groups, grid={"meter": "meter", "max_export_kw": 30})
    desk.plan({"grid": [50], "b": [5]}, policy("reject"), a={})
    assert desk.cycle() == {"a": 0, "b": 5}
    assert [found(desk.outcomes[name].verdict) for name in "ab"] == [("EXPORT_LIMIT", "grid", 30, 50), None]


def test_the_higher_of_two_grid_series_has_the_last_word():
    desk = Desk(TWO)
    desk.plan({"grid": [10]}, a={})
    desk.plan({"grid": [30]}, REALTIME, b={})
    assert desk.cycle() == {"a": 10, "b": 20}


def test_plans_fall_one_after_another_within_a_cycle():
    desk = Desk({"a": BATTERY}, grid={"meter": "meter", "max_export_kw": 30})
    for p_kw, timescale in ((50, "REALTIME"), (40, "INTRADAY")):
        desk.plan({"a": [p_kw]}, policy("fallback") | {"proposal.timescale": timescale})
    assert desk.cycle() == {"a": 0}
    fallback = desk.outcomes["a"].fallback
    assert (found(fallback), fallback.action) == (("EXPORT_LIMIT", "grid", 30, 50), Policy.FALLBACK)
    assert (desk.outcomes["a"].mode, fallback.plan.proposal.timescale) == (Mode.SAFE, "REALTIME")


def test_an_envelopes_total_is_one_for_all_its_plans_and_binds_no_other():
    desk = Desk(dict.fromkeys("abc", BATTERY))
    desk.plan({"c": [70]}, REALTIME)
    bounds = {name: {"min_kw": -80, "max_kw": 80} for name in "ab"}
    for name in "ab":
        terms = {"grant.total_kw": 40, "grant.bounds": bounds, "permit.effect_limits": bounds}
        desk.plan({name: [30]}, terms, "e")
    assert desk.cycle() == {"a": 20, "b": 20, "c": 70}


def test_the_first_cycle_is_one_period_long_and_later_ones_as_long_as_they_took():
    desk = Desk({"a": BATTERY | {"ramp_kw_per_s": 10}})
    desk.plan({"a": [90]})
    assert [desk.cycle(elapsed_s)["a"] for elapsed_s in (50, 0.5)] == [10, 15]


def test_an_interval_counts_from_the_last_change_and_a_shed_stage_waits_for_room():
    desk = Desk({"a": BATTERY | {"min_interval_s": 3}})
    desk.plan({"a": [10, 10, 20, 20, 20]}, {"proposal.payload.step_ms": 1000})
    assert [desk.cycle()["a"] for _ in range(4)] == [10, 10, 10, 20]
    desk = Desk(
        {"a": LOAD | {"stages_kw": [-30], "shed_for_site_limits": True}},
        grid={"meter": "meter", "max_import_kw": 95},
    )
    assert desk.cycle(a={"p_kw": -90}, meter={"p_kw": -140}) == {"a": -30}
    assert [desk.cycle()["a"] for _ in range(12)][3::8] == [-30, -90]


def test_frequency_a_stop_and_an_untrusted_clock_reach_the_step():
    desk = Desk(TWO, frequency={})
    desk.plan({"a": [10], "b": [-10]})
    assert desk.cycle(meter={"frequency_hz": 51}) == {"a": 0, "b": -10}
    desk.cycle(6, meter={"frequency_hz": math.nan})
    assert desk.outcomes["a"].cause == Cause.METER_LOST
    assert [desk.cycle(5) for _ in range(2)][1] == {"a": 10, "b": -10}
    desk.checker.freeze(dict.fromkeys(desk.site.devices, Measurement()), 20, None, stopped=False)
    desk.checker.step()
    assert desk.checker.outcomes()["a"].cause == Cause.CLOCK_UNTRUSTED


def test_a_stop_runs_the_safe_curve():
    desk = Desk({"a": BATTERY | {"safe_curve": [[0, 1], [4, 0]]}})
    desk.plan({"a": [40]})
    assert [desk.cycle(stopped=stopped)["a"] for stopped in (False, True, True, True)] == [40, 40, 30, 20]


def test_a_site_needs_no_meter():
    desk = Desk(TWO, grid=None)
    desk.plan({"a": [10]})
    assert (desk.cycle(), desk.checker.network_status()) == ({"a": 10, "b": 0}, None)


@pytest.mark.parametrize(
    ("meter_kw", "findings"),
    [(0, []), (130.5, [("EXPORT_LIMIT", "grid", 130, 130.5)]), (-50, [("IMPORT_LIMIT", "grid", -20, -50)])],
)
def test_a_limit_that_no_move_meets_is_listed(meter_kw, findings):
    desk = Desk(TWO, grid={"meter": "meter", "max_export_kw": 130, "max_import_kw": 20})
    desk.cycle(meter={"p_kw": meter_kw})
    assert list(map(found, desk.checker.unmet_limits())) == findings


def test_energy_is_counted_by_proposal_and_by_envelope_and_outlasts_the_plan_until_its_end():
    desk = Desk(TWO)
    desk.checker.resume_energy(
        {Account("e", "b"): Usage(2, MIDNIGHT_MS), Account("old", "b"): Usage(1, 5)}, 0
    )
    desk.plan({"a": [0]}, REALTIME, "other")
    draft = desk.plan({"b": [36]}, {"grant.bounds.b.energy_kwh": 10}, "e", b={"energy_kwh": 0.4})
    desk.cycle(b={"p_kw": 36})
    desk.cycle(4)
    assert desk.checker.whole_percents_spent() == 12 + 20
    desk.checker.hold([])
    day = {Account("e", "b"): (approx(2.05), MIDNIGHT_MS)}
    assert desk.checker.ledger(NOW_MS) == day | {Account(draft.digest, "b"): (approx(0.05), NOW_MS + HOUR_MS)}
    assert desk.checker.ledger(NOW_MS + HOUR_MS) == day
    assert desk.checker.ledger(NOW_MS) == day


@pytest.mark.parametrize(
    ("permit_kwh", "used_kwh", "day_kwh", "spent_kwh", "percents"),
    [
        (None, 9, 1, None, 100),
        (None, 10, 0, 10, 100),
        (4, 5, 0, 4, 100),
        (4, 1, 20, 10, 125),
        (0, 0, 0, 0, 0),
    ],
)
def test_a_cap_is_the_permits_or_else_the_grants(permit_kwh, used_kwh, day_kwh, spent_kwh, percents):
    desk = Desk(TWO)
    draft = desk.plan({"b": [30]}, {"grant.bounds.b.energy_kwh": 10}, "e", b={"energy_kwh": permit_kwh})
    ledger = {Account(draft.digest, "b"): Usage(used_kwh), Account("e", "b"): Usage(day_kwh, MIDNIGHT_MS)}
    desk.checker.resume_energy(ledger, 0)
    desk.checker.hold(desk.authority.plans)
    desk.cycle()
    fallback = desk.outcomes["b"].fallback
    assert (fallback and fallback.limit, desk.checker.whole_percents_spent()) == (spent_kwh, percents)


def test_a_cap_of_nothing_adds_no_per_cents_to_those_of_others():
    desk = Desk(dict.fromkeys("abc", BATTERY))
    desk.plan({"a": [0], "b": [36]}, a={"energy_kwh": 0}, b={"energy_kwh": 0.4})
    desk.cycle(b={"p_kw": 36})
    assert desk.checker.whole_percents_spent() == 2


def test_a_networks_unmet_limit_is_listed_before_the_sites_and_each_names_its_element():
    network = street(generators={"sun": {"bus": "far", "p_kw": 80}})
    desk = Desk({"a": BATTERY | {"bus": "far"}}, network=network, grid={"meter": "meter", "max_export_kw": 9})
    desk.cycle(meter={"p_kw": 75, "q_kvar": 0, "voltage_v": 1000})
    *first, last = (finding[:2] for finding in desk.checker.unmet_limits())
    assert last == (Rule.EXPORT_LIMIT, "grid")
    assert (Rule.OVERVOLTAGE, "far") in first


def test_a_site_limit_on_a_network_names_the_grid():
    devices = {"a": BATTERY | {"bus": "far"}}
    desk = Desk(devices, network=street(), grid={"meter": "meter", "max_export_kw": 9})
    desk.plan({"a": [20]})
    desk.cycle(meter={"q_kvar": 0, "voltage_v": 1000})
    assert found(desk.outcomes["a"].verdict) == ("EXPORT_LIMIT", "grid", 9, 20)


def test_time_down_is_booked_and_an_endless_plans_account_can_be_stored():
    desk = Desk(TWO)
    desk.checker.resume_energy({}, 99)
    draft = desk.plan({"a": [36, 36]}, {"proposal.payload.step_ms": 2**62})
    desk.cycle(200, a={"p_kw": 36})
    assert desk.checker.ledger(NOW_MS) == {Account(draft.digest, "a"): (approx(1), 2**63 - 1)}


def test_a_restart_goes_on_from_the_setpoints_and_the_loads_that_it_may_have_left_shed():
    slow = {"ramp_kw_per_s": 1}
    desk = Desk({"a": BATTERY | slow, "shed": LOAD | slow, "other": LOAD | slow})
    desk.plan({"a": [90], "shed": [-90]})
    desk.checker.resume_setpoints({"a": (50, 0), "gone": (1, 1)})
    desk.checker.resume_plans(desk.authority.plans)
    assert desk.cycle(shed={"p_kw": -30}, other={"p_kw": -30}) == {"a": 51, "shed": -31, "other": -90}


def test_the_days_operations_outlast_a_restart():
    counted = BATTERY | {"max_operations_per_day": 2}
    desk = Desk({"a": counted, "b": counted})
    desk.checker.resume_memory({"operations/a": [2.0, float(MIDNIGHT_MS)]}, None)
    assert desk.checker.memory()["operations/b"] == [0, 0]
    desk.plan({"a": [10], "b": [10]})
    assert [desk.cycle(), desk.cycle()] == [{"a": 0, "b": 10}] * 2
    assert desk.checker.memory() == {"operations/a": [2, MIDNIGHT_MS], "operations/b": [1, MIDNIGHT_MS]}


def test_a_finding_as_a_sentence_and_as_fields():
    finding = Finding(Rule.EXPORT_HEADROOM, "grid", 1 / 3, 2 / 3, Policy.CORRECT, None)
    detail = "grid: 0.666667 kW at worst against the export limit, 0.333333 kW"
    figures = {"limit": 0.3333, "value": 0.6667, "action": "correct", "detail": detail}
    assert finding.as_fields() == {"rule": "export_headroom", "element": "grid", **figures}
    assert "67% of the way" in str(finding._replace(rule=Rule.NO_CORRECTION))


def test_a_time_is_worded_to_the_millisecond():
    finding = Finding(Rule.MIN_INTERVAL, "a", 5, 0.0123456, Policy.CORRECT, None)
    assert str(finding).startswith("a: 0.012 s against")


def test_a_finding_is_the_same_while_only_its_figures_move():
    desk = Desk(TWO)
    desk.plan({"a": [1]})
    desk.plan({"a": [2]})
    one, other = (Finding(Rule.PERMIT_KW, "a", 1, 2, Policy.CORRECT, plan) for plan in desk.authority.plans)
    assert other.identity != one.identity == one._replace(value=3).identity
    assert one.identity[-1] == one.plan.digest  # which a renewed permit keeps
    assert one._replace(plan=None).identity == (Rule.PERMIT_KW, "a", False, Policy.CORRECT, None)
