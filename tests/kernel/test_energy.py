import math

import pytest
from pytest import approx

from edge.control.energy import book_energy, has_energy_left
from edge.control.image import Cycle, Day, Kind, Plan, Policy, Term
from edge.control.kernel import NONE
from tests.kernel.rows import device, row, ruling, table

MIDNIGHT_MS = 20_000 * 24 * 3600 * 1000

CAPS = {
    "both have some": ((4, 5), (6, 7), None),
    "the proposal's is spent": ((5, 5), (6, 7), ("ENERGY_CAP", 5, 5)),
    "the day's is spent": ((4, 5), (8, 7), ("ENERGY_CAP", 7, 8)),
}


@pytest.mark.parametrize(("proposal_kwh", "day_kwh", "verdict"), CAPS.values(), ids=CAPS)
def test_either_cap_ends_the_plan(proposal_kwh, day_kwh, verdict):
    term = row(Term, used_kwh=proposal_kwh[0], cap_kwh=proposal_kwh[1])
    days = table(Day, {}, {}, {}, {"until_ms": 1, "used_kwh": day_kwh[0], "cap_kwh": day_kwh[1]})
    assert has_energy_left(row(Plan, first_day=2), term, days, 1, 0) == (verdict is None)
    assert ruling(term.dropped_for) == verdict
    assert verdict is None or term.dropped_for.policy == Policy.FALLBACK


def test_a_day_ends_at_midnight_utc():
    plan, term = row(Plan), row(Term, cap_kwh=math.inf)
    days = table(Day, {"until_ms": MIDNIGHT_MS, "used_kwh": 7, "cap_kwh": 7})
    assert not has_energy_left(plan, term, days, 0, MIDNIGHT_MS - 1)
    assert has_energy_left(plan, term, days, 0, MIDNIGHT_MS)
    assert (days[0].used_kwh, days[0].until_ms) == (0, MIDNIGHT_MS + 24 * 3600 * 1000)


def booked(unit, first_day=2, elapsed_s=3600):
    """The kWh in each term and each day, for the second of two devices under a plan that is an hour old."""
    plans = table(Plan, {"first_term": 2, "first_day": first_day, "start_ms": MIDNIGHT_MS - 3_600_000})
    terms, days = table(Term, *[{}] * 4), table(Day, *[{}] * 4)
    book_energy(row(Cycle, elapsed_s=elapsed_s, now_ms=MIDNIGHT_MS), unit, 1, plans, terms, days)
    return [*terms.used_kwh, *days.used_kwh]


def test_throughput_is_booked_to_the_plan_that_governs_and_to_its_envelope():
    assert booked(device(power__value=-30)) == approx([0, 0, 0, 30, 0, 0, 0, 30])
    assert booked(device(power__value=-30), first_day=NONE) == approx([0, 0, 0, 30, 0, 0, 0, 0])
    assert booked(device(power__value=-30, output__plan=NONE)) == [0] * 8


@pytest.mark.parametrize(("down_s", "booked_kwh"), [(1800, 15), (7200, 30)])
def test_time_down_is_booked_once_and_only_since_the_plan_began(down_s, booked_kwh):
    battery = device(power__value=30, unbooked_s=down_s)
    assert [booked(battery, elapsed_s=0)[3] for _ in range(2)] == approx([booked_kwh, 0])


def test_time_down_waits_for_a_reading():
    battery = device(output__plan=NONE, power__usable=False, unbooked_s=60)
    booked(battery)
    assert battery.unbooked_s == 60


# The kind, its cap, its power, what it says it could do, and what it loses; rated 100 kW.
CURTAILED = {
    "PV at its cap": (Kind.PV, 50, 50, math.nan, 50),
    "PV over its cap": (Kind.PV, 50, 70, math.nan, 30),
    "PV at 80 % of its cap less 2 kW": (Kind.PV, 50, 38, math.nan, 50),
    "PV below that": (Kind.PV, 50, 37.9, math.nan, 0),
    "PV that draws at night": (Kind.PV, 50, -0.2, math.nan, 0),
    "a cap that the permit lowers": (Kind.PV, 95, 80, math.nan, 20),
    "PV that says what it could give": (Kind.PV, 50, 50, 60, 10),
    "and could give less than its cap": (Kind.PV, 50, 20, 20, 0),
    "and says more than its rating": (Kind.PV, 50, 50, 500, 50),
    "a load that is off": (Kind.LOAD, -50, 0, math.nan, 50),
    "a load that says what it would draw": (Kind.LOAD, -50, -50, -70, 20),
    "or more than its rating": (Kind.LOAD, -50, -50, -500, 50),
}


@pytest.mark.parametrize(("kind", "cap_kw", "p_kw", "could_kw", "lost_kw"), CURTAILED.values(), ids=CURTAILED)
def test_a_cap_spends_what_it_keeps_from_the_device(kind, cap_kw, p_kw, could_kw, lost_kw):
    fields = {"spec__kind": kind, "demand__p_kw": cap_kw, "demand__high_kw": 80}
    fields |= {"power__value": p_kw, "reading__available_kw": could_kw}
    assert booked(device(**fields))[3] == approx(lost_kw)
    assert booked(device(**fields, demand__commands_p=False))[3] == 0


@pytest.mark.parametrize("could_kw", [math.nan, 90])
def test_what_a_live_limit_keeps_from_pv_is_not_spent(could_kw):
    pv = {"spec__kind": Kind.PV, "demand__p_kw": 50, "power__value": 50, "reading__available_kw": could_kw}
    assert booked(device(**pv, demand__hard_high_kw=70))[3] == approx(70 - 50)


def test_small_pv_in_the_shade_loses_nothing_either():
    pv = device(spec__kind=Kind.PV, spec__rating_kw=2, demand__p_kw=0.5, reading__available_kw=math.nan)
    assert booked(pv)[3] == 0
