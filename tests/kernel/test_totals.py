"""An envelope's total of 60 kW, held by the first two plans and not by the third."""

import pytest
from pytest import approx

from edge.control.image import Cycle, Device, Kind, Plan, Rule
from edge.control.kernel import NONE
from edge.control.nearest import Variable
from edge.control.totals import hold_total
from tests.kernel.rows import row, ruling, table, unit


def ask(p_kw, **fields):
    return unit(demand__p_kw=p_kw, **fields)


def held(*units):
    plans = table(Plan, {"total_kw": 60}, {}, {"total_holder": NONE}, {})
    devices = table(Device, *units)
    variables = table(Variable, *({"weight": each["spec__rating_kw"], "found": 77} for each in units))
    hold_total(row(Cycle, period_s=1, elapsed_s=1), devices, plans, 0, variables)
    return devices


PV = {"spec__kind": Kind.PV, "spec__unplanned_kw": 100}
RAMPING = {"output__p_kw": 50, "spec__ramp_kw_per_s": 10}
RANGES = {
    "requests are cut alike": ([ask(50), ask(-30, output__plan=1)], [(-40, 40), (-20, 20)]),
    "the spare goes by rating": ([ask(10), ask(10, spec__rating_kw=300)], [(-20, 20), (-40, 40)]),
    "also after a ramp back": (
        [ask(0, **RAMPING | {"output__p_kw": 30}), ask(10)],
        [(-25, 25), (-35, 35)],
    ),
    "a request counts as permitted": ([ask(90, demand__high_kw=20), ask(40)], [(-20, 20), (-40, 40)]),
    "a total that is all but used": (
        [ask(59.5), ask(0, demand__pooled=True, demand__low_kw=0, **PV)],
        [(-59.5, 59.5), (99.5, 100)],
    ),
    "from the default": ([ask(10, **PV)], [(40, 100)]),
    "another envelope's plan": ([ask(70), ask(70, output__plan=2)], [(-60, 60), (-100, 100)]),
    "no plan": ([ask(70), ask(70, output__plan=NONE)], [(-60, 60), (-100, 100)]),
    "a plan for kvar alone": ([ask(70), ask(70, demand__commands_p=False)], [(-60, 60), (-100, 100)]),
    "ramping back comes first": ([ask(0, **RAMPING), ask(50)], [(-40, 40), (-20, 20)]),
    "also from below the default": ([ask(100, **RAMPING, **PV), ask(50)], [(60, 100), (-20, 20)]),
    "and takes no more than it needs": ([ask(0, **RAMPING), ask(20), ask(0)], [(-40, 40), (-20, 20), (0, 0)]),
    "tracking's caps come after requests": (
        [ask(0, demand__pooled=True, **PV), ask(25, demand__pooled=True), ask(75, **PV), ask(0)],
        [(90, 100), (-25, 25), (75, 100), (0, 0)],
    ),
    "the state of charge outranks it": ([ask(0, demand__hard_high_kw=5, demand__high_kw=5, **PV)], [(5, 5)]),
    "on either side": (
        [ask(0, spec__unplanned_kw=-100, demand__hard_low_kw=-5, demand__low_kw=-5)],
        [(-5, -5)],
    ),
}


@pytest.mark.parametrize(("units", "ranges_kw"), RANGES.values(), ids=RANGES)
def test_the_total_is_given_out_in_turns(units, ranges_kw):
    found_kw = [(device.demand.low_kw, device.demand.high_kw) for device in held(*units)]
    assert found_kw == [approx(range_kw, abs=1e-6) for range_kw in ranges_kw]


def test_those_that_are_cut_are_told_the_total_and_the_sum_unless_they_have_a_verdict():
    devices = held(ask(50), ask(-30, output__verdict__rule=Rule.RATING_KW), ask(0), ask(9, output__plan=2))
    assert [device.output.verdict.rule for device in devices[1:]] == [Rule.RATING_KW, Rule.NONE, Rule.NONE]
    assert ruling(devices[0].output.verdict) == ("ENVELOPE_TOTAL", 60, 80)
