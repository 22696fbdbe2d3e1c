import math

import pytest

from edge.control.image import Cycle, Device, Kind, Node, Plan, Policy, Rule, Term
from edge.control.kernel import NONE
from edge.control.policy import fall_back, judge_band, judge_together, reject_if_asked
from tests.kernel.rows import device, row, ruling, table, unit

INF = math.inf
BANDS = {
    "on the permit's limits": ((-20, 30), None),
    "open at both ends": ((-INF, INF), None),
    "past the permit": ((-INF, 31), ("PERMIT_GRID_KW", 30, 31, 4)),
    "below the permit": ((-21, INF), ("PERMIT_GRID_KW", -20, -21, 4)),
    "on the export limit": ((50, 50), ("PERMIT_GRID_KW", 30, 50, 4)),
    "past it": ((51, INF), ("EXPORT_LIMIT", 50, 51, 4)),
    "on the import limit": ((-40, -40), ("PERMIT_GRID_KW", -20, -40, 4)),
    "past that": ((-INF, -41), ("IMPORT_LIMIT", -40, -41, 4)),
}


@pytest.mark.parametrize(("band_kw", "verdict"), BANDS.values(), ids=BANDS)
def test_a_grid_series_is_at_fault_only_beyond_the_permit_or_the_site(band_kw, verdict):
    plan = row(Plan, band_low_kw=band_kw[0], band_high_kw=band_kw[1], grid_min_kw=-20, grid_max_kw=30)
    battery = device()
    judge_band(battery, plan, row(Node, min_kw=-40, max_kw=50), 4)
    assert ruling(battery.output.verdict) == verdict


def ask(p_kw, **fields):
    return unit(**{"demand__p_kw": p_kw, "demand__policy": Policy.FALLBACK} | fields)


def judged(*units, cycle=None, parent=NONE, total_kw=None, low_kw=-50):
    limits = {"min_kw": low_kw, "low_kw": low_kw, "max_kw": 50, "high_kw": 50}
    nodes = table(Node, {"end": len(units), "parent": parent, **limits})
    first = {"total_holder": NONE} if total_kw is None else {"total_kw": total_kw}
    devices = table(Device, *units)
    judge_together(row(Cycle, **cycle or {}), devices, nodes, table(Plan, first, {"total_holder": NONE}))
    return devices


FREE = {"demand__commands_p": False, "demand__policy": Policy.CORRECT}
PV = {"spec__kind": Kind.PV, "spec__free_kw": 100}
LOAD = {"spec__kind": Kind.LOAD, "belief__side": -1, "spec__free_kw": -90}
# Beside a battery asked for 30 kW: the other device, the sum if it breaks the limit, and its own blame.
BLAME = {
    "on the limit": (ask(20 + 1e-9), None, False),
    "both push": (ask(21), 51, True),
    "a cap pushes": (ask(21, **PV), 51, True),
    "a little": (ask(0.5, power__fresh=False, power__value=21), 51, True),
    "an idle one does not": (ask(0, power__fresh=False, power__value=21), 51, False),
    "as far as it is permitted": (ask(90, demand__high_kw=22), 52, True),
    "as far as it can": (ask(90, belief__reach_kw=23), 53, True),
    "correct needs no blame": (ask(21, demand__policy=Policy.CORRECT), 51, False),
    "a plan for kvar alone": (ask(21, demand__commands_p=False), 51, False),
    "a pooled device gives way": (ask(90, demand__pooled=True), None, False),
    "as far as it may": (ask(90, demand__pooled=True, demand__low_kw=24), 54, False),
    "free PV counts for what it gives": (
        ask(100, power__value=27, belief__bias_kw=2, **PV, **FREE),
        55,
        False,
    ),
    "or for its cap": (ask(22, power__value=80, **PV, **FREE), 52, False),
    "a free load helps with all that it may": (ask(-10, power__value=40, **LOAD, **FREE), None, False),
}


@pytest.mark.parametrize(("other", "sum_kw", "is_blamed"), BLAME.values(), ids=BLAME)
def test_a_broken_export_limit_is_blamed_on_the_requests_that_push_against_it(other, sum_kw, is_blamed):
    verdict = sum_kw and ("EXPORT_LIMIT", 50, sum_kw, 0)
    verdicts = [ruling(each.output.verdict) for each in judged(ask(30), other)]
    assert verdicts == [verdict, verdict if is_blamed else None]


IMPORTS = {
    "a free load counts for what it draws": (ask(-90, power__value=-25, **LOAD, **FREE), -55),
    "a cap on a load is no push": (ask(-26, **LOAD), -56),
    "a load's cap counts, not its power": (ask(-26, power__value=-5, **LOAD), -56),
    "free PV counts for its cap": (ask(10, power__value=-40, **PV, **FREE), None),
    "a pooled device gives way": (ask(-90, demand__pooled=True), None),
}


@pytest.mark.parametrize(("other", "sum_kw"), IMPORTS.values(), ids=IMPORTS)
def test_and_so_is_an_import_limit(other, sum_kw):
    verdicts = [ruling(each.output.verdict) for each in judged(ask(-30), other)]
    assert verdicts == [sum_kw and ("IMPORT_LIMIT", -50, sum_kw, 0), None]


def test_each_side_has_its_own_limit_and_a_pooled_device_goes_as_far_as_it_may():
    assert ruling(judged(ask(-21), low_kw=-20)[0].output.verdict) == ("IMPORT_LIMIT", -20, -21, 0)
    assert ruling(judged(ask(49), low_kw=-20)[0].output.verdict) is None
    assert ruling(judged(ask(90), ask(0, demand__pooled=True))[0].output.verdict) is None
    assert judged(ask(55), ask(-10, power__value=-40, **LOAD, **FREE))[0].output.verdict.rule == Rule.NONE
    assert judged(ask(65), ask(-10, power__value=-40, **LOAD, **FREE))[0].output.verdict.value == 55


def test_shedding_a_load_pushes_export_up_and_an_earlier_verdict_stands():
    load, battery = judged(ask(-10, **LOAD), ask(70, output__verdict__rule=Rule.PERMIT_KW))
    assert (load.output.verdict.rule, battery.output.verdict.rule) == (Rule.EXPORT_LIMIT, Rule.PERMIT_KW)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("p_kw", "parent", "policy", "then"),
    [
        (55, NONE, Policy.FALLBACK, Policy.REJECT),
        (55.5, NONE, Policy.FALLBACK, Policy.FALLBACK),
        (55, 1, Policy.FALLBACK, Policy.FALLBACK),
        (55, NONE, Policy.ESCALATE, Policy.ESCALATE),
    ],
    ids=["in doubt", "beyond doubt", "a group has no meter", "escalate stays"],
)
def test_fallback_holds_still_while_the_excess_may_be_timing(side, p_kw, parent, policy, then):
    """The meter shows 30 kW and the devices have lately given up to 25, so a base of 10 may be 5."""
    low_kw, high_kw = sorted((side * 20, side * 25))
    cycle = {"base_kw": side * 10, "meter__value": side * 30}
    cycle |= {"device_sums__low": low_kw, "device_sums__high": high_kw}
    (battery,) = judged(ask(side * p_kw, demand__policy=policy), cycle=cycle, parent=parent)
    assert battery.demand.policy == then


@pytest.mark.parametrize(("total_kw", "verdict"), [(20.5 - 1e-9, None), (20, ("ENVELOPE_TOTAL", 20, 20.5))])
def test_a_broken_total_is_blamed_on_the_envelopes_own_moves(total_kw, verdict):
    others = ask(0), ask(5, output__plan=1), ask(5, demand__pooled=True)
    devices = judged(ask(0.5), ask(-10), ask(10, demand__policy=Policy.CORRECT), *others, total_kw=total_kw)
    assert [ruling(each.output.verdict) for each in devices] == [verdict] * 2 + [None] * 4


@pytest.mark.parametrize(("hold_until_ms", "until_ms"), [(9000, 1330), (1300, 1300)])
def test_fallback_drops_a_plan_for_one_device_until_the_next_step(hold_until_ms, until_ms):
    broken = {
        "output__verdict__rule": Rule.PERMIT_KW,
        "output__verdict__limit": 5,
        "output__verdict__node": NONE,
    }
    devices = table(Device, ask(0), ask(0, **broken), ask(0, demand__policy=Policy.REJECT, **broken))
    plans = table(Plan, {"start_ms": 1030, "step_ms": 100, "hold_until_ms": hold_until_ms, "first_term": 1})
    terms = table(Term, *[{}] * 4)
    assert not fall_back(devices[:1], plans, terms, 1250)
    assert fall_back(devices, plans, terms, 1250)
    assert list(terms.dropped_until_ms) == [0, 0, until_ms, 0]
    assert (ruling(terms[2].dropped_for), terms[2].dropped_for.policy) == (
        ("PERMIT_KW", 5, 0),
        Policy.FALLBACK,
    )


REJECTIONS = {
    "both quantities": ({}, (1, 2, Policy.ESCALATE, False)),
    "kW alone": ({"demand__commands_q": False}, (1, 20, Policy.ESCALATE, False)),
    "kvar alone": ({"demand__commands_p": False}, (10, 2, Policy.ESCALATE, False)),
    "nothing broken": ({"output__verdict__rule": Rule.NONE}, (10, 20, Policy.CORRECT, True)),
    "under correct": ({"demand__policy": Policy.CORRECT}, (10, 20, Policy.CORRECT, True)),
}


@pytest.mark.parametrize(("fields", "expected"), REJECTIONS.values(), ids=REJECTIONS)
def test_a_rejected_request_gives_way_to_the_last_setpoint(fields, expected):
    request = ask(10, demand__q_kvar=20, demand__commands_q=True, demand__policy=Policy.ESCALATE)
    last = {
        "output__p_kw": 1,
        "output__q_kvar": 2,
        "output__plan": 3,
        "output__verdict__rule": Rule.PERMIT_KW,
    }
    battery = row(Device, **request | last | {"demand__pooled": True} | fields)
    reject_if_asked(battery)
    demand, verdict = battery.demand, battery.output.verdict
    assert (demand.p_kw, demand.q_kvar, verdict.policy, demand.pooled, verdict.plan) == (*expected, 3)
