"""For any plan and any measurements, what is written meets the rules, the earlier before the later."""

import math
import random
import sys
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from edge.control.checker import Measurement
from hil.plant import Battery, Load, Pv
from tests.control.sites import Trial, battery, kw
from tests.control.strategies import between, nested_groups, ratings_kw, simulated

pytestmark = [pytest.mark.heavy, pytest.mark.lasts(20)]

POLICIES = ["correct", "correct", "reject", "escalate", "fallback"]
CYCLE_S = 0.1
STALE_AFTER_S = 0.75
CURVE_S = 0.5
HUGE = sys.float_info.max / 2
NONSENSE = (math.nan, math.inf, -math.inf, HUGE, -HUGE, 0.0, 5e-324)


@st.composite
def device_tables(draw):
    kind, rating_kw = draw(st.sampled_from(["battery", "battery", "pv", "load"])), draw(ratings_kw)
    table = {
        "kind": kind,
        "min_kw": 0 if kind == "pv" else -rating_kw,
        "max_kw": -0.1 * rating_kw if kind == "load" else rating_kw,
        "ramp_kw_per_s": rating_kw * draw(st.sampled_from([0.5, 3, 100])),
        "settle_s": 0.1,
        "stale_after_s": STALE_AFTER_S,
        "safe_curve": [[0, 1.0], [CURVE_S, 0.0]],
    }
    if draw(st.booleans()):
        table["default_kw"] = draw(between(-rating_kw, rating_kw)) if kind == "battery" else "free"
    if kind == "battery":
        table["capacity_kwh"] = 10.0 * rating_kw
    if kind == "load":
        table["shed_for_site_limits"] = draw(st.booleans())
        table["stages_kw"] = draw(st.sampled_from([[], [-0.7 * rating_kw, -0.4 * rating_kw]]))
    elif draw(st.booleans()):
        table |= {"min_kvar": -0.8 * rating_kw, "max_kvar": 0.6 * rating_kw, "max_kva": 1.1 * rating_kw}
    return table


def rating_of(table):
    return max(-table["min_kw"], table["max_kw"])


def safe_of(table):
    return table["min_kw"] if table["kind"] == "load" else 0


class Case:
    def __init__(self, draw, least_import_share=0):
        self.tables = {
            f"unit{index}": table
            for index, table in enumerate(draw(st.lists(device_tables(), min_size=1, max_size=6)))
        }
        sizes_kw = {name: rating_of(table) for name, table in self.tables.items()}
        draws_kw = {
            name: least_import_share * rating_of(table) - safe_of(table)
            for name, table in self.tables.items()
        }
        self.size_kw = sum(sizes_kw.values())
        groups, self.devices_in = draw(nested_groups(sizes_kw, draws_kw))
        grid = {
            "max_export_kw": draw(between(0, self.size_kw)),
            "max_import_kw": sum(draws_kw.values()) + draw(between(0, self.size_kw)),
        }
        self.limits = groups | {"grid": grid}
        self.devices_in["grid"] = list(self.tables)
        units = {
            "battery": lambda size_kw: Battery(
                capacity_kwh=10.0 * size_kw, soc_pct=draw(st.sampled_from([5, 10, 50, 50, 95]))
            ),
            "pv": lambda size_kw: Pv(sun_kw=draw(between(0, size_kw))),
            "load": lambda size_kw: Load(demand_kw=draw(between(0, size_kw))),
        }
        devices = {name: (table, units[table["kind"]](sizes_kw[name])) for name, table in self.tables.items()}
        self.site = Trial(grid, groups, meter={"stale_after_s": STALE_AFTER_S, "settle_s": 0}, **devices)
        self.chance = random.Random(draw(st.integers(0, 2**32)))

    def give_plans(self, steps, step_s):
        for timescale in self.chance.sample(["REALTIME", "INTRADAY", "ANNUAL"], self.chance.randint(0, 3)):
            values, limits = {}, {}
            for name, table in (*self.tables.items(), ("grid", {"min_kw": 0, "max_kw": self.size_kw})):
                size_kw = rating_of(table)
                quantities = (
                    ["p_kw", "min_kw", "max_kw"]
                    if name == "grid"
                    else ["p_kw", "q_kvar"][: 1 + ("max_kva" in table)]
                )
                values[name] = {
                    quantity: [self._value(size_kw) for _ in range(steps)]
                    for quantity in quantities
                    if self.chance.random() < (0.25 if name == "grid" else 0.7)
                }
                low_kvar, high_kvar = self._range(size_kw)
                limits[name] = kw(*self._range(size_kw), min_kvar=low_kvar, max_kvar=high_kvar)
            policy = self.chance.choice(POLICIES)
            run_s, hold_s = (self.chance.uniform(0.2, 1) * steps * step_s for _ in range(2))
            self.site.plan(
                values,
                limits,
                step_s=step_s,
                timescale=timescale,
                on_violation=policy,
                run_s=run_s,
                hold_s=hold_s,
            )

    def _value(self, size_kw):
        return self.chance.choice(
            [None, HUGE, -HUGE, *(self.chance.uniform(-1.3, 1.3) * size_kw for _ in range(9))]
        )

    def _range(self, size_kw):
        return self.chance.choice(
            [(-HUGE, HUGE), sorted(self.chance.uniform(-1.2, 1.2) * size_kw for _ in range(2))]
        )


def is_between(value, *ends, slack):
    return min(ends) - slack <= value <= max(ends) + slack


def check_ratings(table, outcome):
    slack = 1e-9 * rating_of(table)
    assert is_between(outcome.p_kw, table["min_kw"], table["max_kw"], slack=slack)
    assert is_between(outcome.q_kvar, table.get("min_kvar", 0), table.get("max_kvar", 0), slack=slack)
    assert math.hypot(outcome.p_kw, outcome.q_kvar) <= table.get("max_kva", math.inf) + slack
    if table.get("stages_kw"):
        assert approx(outcome.p_kw, abs=1e-9) in (table["min_kw"], *table["stages_kw"], table["max_kw"])


def check_authority(table, outcome, before, name):
    """A device goes where its permit covers, or where no permit is needed."""
    slack, kind = 1e-9 * rating_of(table), table["kind"]
    if outcome.mode.name == "STOP":
        assert is_between(outcome.p_kw, before.p_kw, safe_of(table), slack=slack)
        return
    free_kw = table["max_kw"] if kind == "pv" else table["min_kw"]
    default_kw = table.get("default_kw", safe_of(table)) if outcome.mode.name != "SAFE" else safe_of(table)
    ends = [before.p_kw, safe_of(table), free_kw if default_kw == "free" else default_kw]
    if table.get("shed_for_site_limits"):
        ends.append(table["max_kw"])
    if outcome.plan:
        ends += outcome.plan.permit.body.effect_limits[name].range_kw
    assert is_between(outcome.p_kw, *ends, slack=slack)


def check_ramp(table, outcome, before, name):
    """Only an earlier rule makes a setpoint jump. It may also drop at once to what the device can give."""
    limit = outcome.plan and outcome.plan.permit.body.effect_limits[name]
    outside_permit = limit and not limit.min_kw <= before.p_kw <= limit.max_kw
    rule = outcome.verdict and outcome.verdict.rule.name
    may_jump = rule in ("EXPORT_LIMIT", "IMPORT_LIMIT", "STATE_OF_CHARGE", "RATING_KVA")
    may_jump |= bool(rule) and (table["kind"] == "battery" or outcome.verdict.action.name != "CORRECT")
    if outcome.mode.name == "STOP" or may_jump or outside_permit or table.get("stages_kw"):
        return
    stride_kw = table["ramp_kw_per_s"] * CYCLE_S * (1 + 1e-9)
    assert is_between(outcome.p_kw, before.p_kw, 0, slack=stride_kw)


@settings(simulated, max_examples=250)
@given(st.data())
def test_the_rules_hold_whatever_the_devices_report(data):
    case = Case(data.draw)
    site, chance = case.site, case.chance
    case.give_plans(steps=8, step_s=1)
    noise = dict.fromkeys(site.measurements, 0.0)
    good_at_s = dict.fromkeys(site.measurements, -math.inf)
    stopped_cycles = 0
    for _ in range(80):
        site.measure()
        for name, reading in site.measurements.items():
            noise[name] = chance.choice([0, 0, 0.3, 1]) if chance.random() < 0.05 else noise[name]
            size_kw = rating_of(case.tables[name]) if name in case.tables else case.size_kw
            if chance.random() < noise[name]:
                lie = chance.choice([*NONSENSE, chance.uniform(-2, 2) * size_kw])
                reading = Measurement(reading.at_s, lie, *chance.choices([*NONSENSE, 50], k=2))
            site.measurements[name] = reading
            if abs(reading.p_kw) < HUGE:
                good_at_s[name] = reading.at_s
        site.stopped ^= chance.random() < 0.03
        stopped_cycles = stopped_cycles + 1 if site.stopped else 0
        before = site.outcomes
        site.decide()

        for name, outcome in site.outcomes.items():
            table, soc_pct = case.tables[name], site.measurements[name].soc_pct
            check_ratings(table, outcome)
            if table["kind"] == "battery" and 0 <= soc_pct <= 100:
                assert not (soc_pct <= 10 and outcome.p_kw > 0)
                assert not (soc_pct >= 90 and outcome.p_kw < 0)
            assert (outcome.mode.name == "STOP") == site.stopped
            if stopped_cycles * CYCLE_S > CURVE_S + 2 * CYCLE_S:
                assert (outcome.p_kw, outcome.q_kvar) == (safe_of(table), 0)
            if site.plant.now_s - min(good_at_s[name], good_at_s["meter"]) > STALE_AFTER_S:
                assert outcome.mode.name in ("SAFE", "STOP")
            if before:
                check_authority(table, outcome, before[name], name)
                check_ramp(table, outcome, before[name], name)
            for finding in filter(None, (outcome.verdict, outcome.fallback)):
                assert math.isfinite(finding.limit)
                assert math.isfinite(finding.value)
        assert all(math.isfinite(usage.used_kwh) for usage in site.checker.ledger(0).values())


@settings(simulated, max_examples=250)
@given(st.data())
def test_the_plant_comes_inside_every_site_limit_that_it_has_the_means_to_meet(data):
    case = Case(data.draw, least_import_share=0.1)  # the margins for weak devices need some room
    site, slack_kw = case.site, 1e-6 * case.size_kw
    case.give_plans(steps=3, step_s=4)

    def unexcused():
        """The limits that the plant is past, though the checker has not said that it cannot meet them."""
        unmet, found = {finding.element for finding in site.checker.unmet_limits()}, set()
        for element, limits in case.limits.items():
            units = {name: site.units[name] for name in case.devices_in[element]}
            power_kw = (
                sum(unit.p_kw for unit in units.values()) - (element == "grid") * site.plant.base_load_kw
            )
            for side, limit_kw in ((1, limits["max_export_kw"]), (-1, limits["max_import_kw"])):
                # Moving toward zero needs no permit; only a group that needs the power excuses not doing it.
                movable = [unit for name, unit in units.items() if case.tables[name]["kind"] != "load"]
                could_relieve = len(case.limits) == 1 and any(
                    side * unit.setpoint_kw > slack_kw for unit in movable
                )
                if side * power_kw > limit_kw + slack_kw and (element not in unmet or could_relieve):
                    found.add(element)
        return found

    for _ in range(3):
        site.plant.base_load_kw = case.chance.uniform(-0.3, 0.5) * case.size_kw
        seen = site.run(4, unexcused)
        assert not any(set.intersection(*seen[start : start + 20]) for start in range(20))  # never for 2 s


@settings(simulated, max_examples=100)
@given(st.data())
def test_batteries_that_follow_and_meet_no_limit_never_leave_their_ramps(data):
    ramps_kw_per_s = data.draw(st.lists(between(1, 500), min_size=1, max_size=3))
    devices = {
        f"unit{index}": (battery(ramp_kw_per_s=ramp), Battery()) for index, ramp in enumerate(ramps_kw_per_s)
    }
    site = Trial(**devices)
    values = {
        name: data.draw(st.lists(st.none() | between(-300, 300), min_size=6, max_size=6)) for name in devices
    }
    site.plan(values, step_s=0.7, on_violation=data.draw(st.sampled_from(POLICIES)))
    seen = [dict.fromkeys(devices, 0), *site.run(6, site.power)]
    for name, ramp_kw_per_s in zip(devices, ramps_kw_per_s, strict=True):
        assert (
            max(abs(after[name] - before[name]) for before, after in pairwise(seen))
            <= ramp_kw_per_s * CYCLE_S + 1e-9
        )


@settings(simulated, max_examples=100)
@given(st.data())
def test_plans_under_an_envelope_stay_inside_its_total_and_its_energy(data):
    names, total_kw, cap_kwh = ("a", "b", "c"), data.draw(between(10, 100)), data.draw(between(0.001, 0.1))
    site = Trial({"max_import_kw": 100}, **{name: (battery(), Battery()) for name in names})
    limits = {"grid": kw(-100, 100)} | dict.fromkeys(names, kw(-100, 100, energy_kwh=cap_kwh))
    envelope = site.envelope(limits, total_kw=total_kw)
    for target in data.draw(st.lists(st.sampled_from([*names, "grid"]), min_size=1, max_size=4)):
        values = data.draw(st.lists(between(-total_kw, total_kw), min_size=4, max_size=4))
        site.plan(
            {target: values}, step_s=2, envelope=envelope, on_violation=data.draw(st.sampled_from(POLICIES))
        )
        site.plant.advance(0.001)
    site.plant.base_load_kw = data.draw(between(0, 200))
    used_kwh = dict.fromkeys(names, 0.0)
    for _ in range(80):
        site.run(CYCLE_S)
        governed = [name for name in names if site.outcomes[name].plan]
        assert sum(abs(site.outcomes[name].p_kw) for name in governed) <= total_kw + 1e-5
        for name in governed:
            assert used_kwh[name] < cap_kwh + 1e-12
            used_kwh[name] += abs(site.units[name].p_kw) * CYCLE_S / 3600
