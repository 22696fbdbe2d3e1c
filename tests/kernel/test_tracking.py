import math

import pytest
from pytest import approx

from edge.control.image import Cycle, Device, Kind, Node, Plan, Rule
from edge.control.kernel import NONE
from edge.control.nearest import Variable
from edge.control.network.image import Net
from edge.control.tracking import track
from tests.kernel.rows import put, row, staged, table, unit

INF = math.inf


def battery(**fields):
    return unit(**{"demand__pooled": True, "belief__probe_kw": 1} | fields)


def pv(sun_kw=200, **fields):
    ranges = {"demand__p_kw": 100, "demand__low_kw": 0, "belief__reach_kw": sun_kw}
    return battery(spec__kind=Kind.PV, **ranges | fields)


def load(demand_kw=200, **fields):
    ranges = {"demand__p_kw": -100, "demand__high_kw": 0, "belief__reach_kw": demand_kw}
    return battery(spec__kind=Kind.LOAD, belief__side=-1, **ranges | fields)


def tracked(band_kw, units, base_kw=0, nets=None):
    """The permit allows 150 kW each way at the grid, and the site's limits leave the devices 160."""
    devices = table(Device, *units)
    inner = {"low_kw": -INF, "high_kw": INF, "parent": 2}
    nodes = table(Node, inner, inner, {"end": len(units), "low_kw": -160, "high_kw": 160, "parent": NONE})
    plan = row(Plan, band_low_kw=band_kw[0], band_high_kw=band_kw[1], grid_min_kw=-150, grid_max_kw=150)
    variables = table(Variable, *({"weight": 100, "high": 9} for _ in units))
    track(row(Cycle, base_kw=base_kw, any_staged=True), plan, 0, devices, nodes, variables, nets)
    assert (nodes[2].low_kw, nodes[2].high_kw) == (-160, 160)
    return devices


WEAK = {"belief__reach_kw": 20}
# The band, the base, the devices, and what each is asked for.
CASES = {
    "at rest inside the band": ((-50, 50), 10, [battery(demand__p_kw=5)], [5]),
    "the base and the bias are made up for": ((30, 30), -10, [battery(belief__bias_kw=3)], [37]),
    "a device with its own value counts as read": (
        (30, 30),
        0,
        [unit(demand__p_kw=99, power__value=12, belief__bias_kw=2), battery()],
        [99, 18],
    ),
    "a lower plan's device counts as asked": ((30, 30), 0, [pv(25, output__plan=1), battery()], [100, 5]),
    "within its permit": (
        (30, 30),
        0,
        [battery(output__plan=1, demand__p_kw=50, demand__high_kw=9), battery()],
        [50, 21],
    ),
    "the permit bounds the target": ((200, 200), 0, [battery(), battery()], [75, 75]),
    "but not an open end": ((0, INF), 0, [pv(), pv(demand__high_kw=55)], [100, 55]),
    "the site bounds export": ((150, 150), -40, [battery(), battery()], [80, 80]),
    "and import": ((-150, -150), 40, [battery(), battery()], [-80, -80]),
    "a target beyond the site's export limit": ((150, INF), -40, [battery(), battery()], [80, 80]),
    "an open end is the site's limit": ((-INF, INF), 0, [battery(demand__p_kw=-100)] * 2, [-80, -80]),
    "a lower plan's PV is not counted on to give way": ((-INF, 20), 0, [pv(output__plan=1), pv()], [100, 0]),
    "a lower plan's battery neither": ((30, 30), 0, [battery(output__plan=1), battery()], [0, 30]),
    "a battery with no room lifts no cap": ((-INF, 25), 0, [pv(20), battery(demand__low_kw=0)], [25, 0]),
    "batteries go before PV": ((-INF, 20), 0, [pv(), battery()], [100, -80]),
    "PV gives the rest": ((-INF, -20), 0, [pv(), battery()], [80, -100]),
    "batteries go before loads": ((20, INF), 0, [load(), battery()], [-80, 100]),
    "shaded PV may have the room that is left": ((-INF, 50), 0, [pv(20)], [50]),
    "and what batteries could take up": (
        (20, 20),
        0,
        [pv(10), pv(40), battery(demand__low_kw=-60)],
        [28, 52, -30],
    ),
    "also when the series is just met": ((20, 20), 0, [pv(20), battery()], [100, 0]),
    "and its probe at least": ((-INF, 20), 0, [pv(20)], [21]),
    "but no more than its permit": ((-INF, 90), 0, [pv(20, demand__high_kw=20.5)], [20.5]),
    "a light load likewise": ((-50, INF), 0, [load(20)], [-50]),
    "with what batteries could give": ((-10, -10), 0, [load(20), battery(demand__high_kw=25)], [-35, 10]),
    "PV that is held below its reach is not lifted": ((-INF, 15), 0, [pv(20)], [15]),
    "weak batteries share what is lacking": (
        (70, INF),
        0,
        [battery(**WEAK), battery(demand__high_kw=60, **WEAK)],
        [40, 30],
    ),
    "one that gives what it can is asked for no more than is lacking": (
        (50, INF),
        0,
        [battery(power__value=20, **WEAK)],
        [50],
    ),
    "also when charging": ((-INF, -50), 0, [battery(belief__side=-1, **WEAK)], [-50]),
    "one that goes the wrong way is not chased": ((50, INF), 0, [battery(power__value=-8, **WEAK)], [42]),
    "one that has no reach one way is not pushed the other": ((0, 0), 0, [battery(belief__reach_kw=0)], [1]),
    "a stage is taken whole": (
        (-50, INF),
        0,
        [staged(demand__pooled=True, demand__p_kw=-90, output__p_kw=-90)],
        [-30],
    ),
    "within the permit": (
        (-10, INF),
        0,
        [staged(demand__pooled=True, demand__p_kw=-90, output__p_kw=-90, demand__high_kw=-40)],
        [-60],
    ),
    "a light staged load stays uncurtailed": (
        (-50, INF),
        0,
        [staged(demand__pooled=True, demand__p_kw=-90, output__p_kw=-90, belief__probe_kw=1, **WEAK)],
        [-90],
    ),
    "a stage with its own value counts as read, though its release waits": (
        (0, 0),
        0,
        [staged(demand__base_kw=-90, output__p_kw=-30, power__value=-60, staging__curbed=True), battery()],
        [0, 60],
    ),
    "a shed stage waits for its release": (
        (-INF, INF),
        0,
        [staged(demand__pooled=True, demand__p_kw=-90, output__p_kw=-30, staging__curbed=True)],
        [-30],
    ),
}


@pytest.mark.parametrize(("band_kw", "base_kw", "units", "asked_kw"), CASES.values(), ids=CASES)
def test_requests_are_solved_for_outright(band_kw, base_kw, units, asked_kw):
    assert list(tracked(band_kw, units, base_kw)["demand"]["p_kw"]) == approx(asked_kw)


def test_a_stage_that_is_shed_for_the_series_breaks_no_limit_but_a_wait_is_reported():
    pooled = {"demand__pooled": True, "demand__p_kw": -90}
    (shed,) = tracked((-50, INF), [staged(output__p_kw=-90, **pooled)])
    (waiting,) = tracked((-INF, INF), [staged(output__p_kw=-30, staging__curbed=True, **pooled)])
    assert (shed.output.verdict.rule, waiting.output.verdict.rule) == (Rule.NONE, Rule.STAGE_DWELL)


SHEDDABLE = staged(demand__pooled=True, demand__p_kw=-90, output__p_kw=-90)
TWO = [battery(), battery()]
# The target, the devices, the first one's curb and its side, the requests, and whether the curb stays.
CURBS = {
    "the other makes up for it, and it asks for 5 % more": (60, TWO, (10, -1), [15, 50], True),
    "also when charging": (-60, TWO, (-10, 1), [-15, -50], True),
    "but within its permit": (60, [battery(demand__high_kw=12), battery()], (10, -1), [12, 50], True),
    "a curb that is not reached": (60, TWO, (40, -1), [30, 30], False),
    "nor from above": (60, TWO, (10, 1), [30, 30], False),
    "one that was left alone": (60, TWO, (30, 0), [30, 30], False),
    "a lower plan's": (60, [battery(output__plan=1, demand__p_kw=20), battery()], (10, -1), [20, 40], True),
    "a staged load": (-80, [SHEDDABLE, battery()], (-30, 1), [-90, 10], True),
}


@pytest.mark.parametrize(("target_kw", "units", "curb", "asked_kw", "stays"), CURBS.values(), ids=CURBS)
def test_a_series_is_served_around_a_device_that_the_network_curbs(target_kw, units, curb, asked_kw, stays):
    nets = table(Net, {})
    lever = put(nets[0].levers[0], last_at=curb[0], curb_side=curb[1])
    assert list(tracked((target_kw, target_kw), units, nets=nets)["demand"]["p_kw"]) == approx(asked_kw)
    assert lever.curb_side == (curb[1] if stays else 0)
