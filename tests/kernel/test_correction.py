"""The order in which a site limit takes from ramps, permits and stages."""

import math

import pytest
from pytest import approx

from edge.control.image import Device, Kind, Mode, Policy, Rule
from edge.control.kernel import NONE
from edge.control.levels import fit_range_to_levels, most_shifted_stage
from edge.control.nearest import Variable
from tests.kernel.correcting import Corrected, limits, moving, settled
from tests.kernel.rows import row, staged, table

SIDES = pytest.mark.parametrize("side", [1, -1])
SLOW = {"spec__ramp_kw_per_s": 10}
UNPLANNED = {"demand__commands_p": False}
STOPPING = {"output__mode": Mode.STOP, **UNPLANNED}
REJECTING = {"demand__policy": Policy.REJECT}


def battery(side, from_kw, to_kw, permit_kw=(-100, 100), aim_kw=math.nan, safe_kw=0, **fields):
    low_kw, high_kw = sorted(side * end_kw for end_kw in permit_kw)
    fields |= {"demand__low_kw": low_kw, "demand__high_kw": high_kw, "spec__safe_kw": side * safe_kw}
    return moving(side * from_kw, side * to_kw, aim_kw=side * aim_kw, **fields)


# The limit, and for each battery its setpoint, its request, more about it, and its next setpoint.
CASES = {
    "a ramp": (math.inf, [(0, 50, SLOW, 10)]),
    "a permit outranks it": (math.inf, [(50, 50, SLOW | {"permit_kw": (0, 20)}, 20)]),
    "so does a limit": (5, [(50, 50, SLOW, 5)]),
    "but only once others have used theirs": (60, [(50, 50, SLOW, 40), (50, 50, {}, 20)]),
    "and before any permit gives way": (60, [(50, 50, SLOW, 15), (50, 50, {"permit_kw": (45, 99)}, 45)]),
    "a permit gives way as far as zero": (-20, [(50, 50, {"permit_kw": (45, 99)}, 0)]),
    "with no plan, to zero and no further": (-20, [(50, 50, UNPLANNED, 0)]),
    "and with no permit to hold it up": (
        60,
        [(50, 50, UNPLANNED | SLOW, 15), (50, 50, {"permit_kw": (45, 99)}, 45)],
    ),
    "nor any way from zero": (-20, [(-5, -5, UNPLANNED, -5)]),
    "a stop to the other side, as far as zero": (-20, [(50, 40, STOPPING | {"safe_kw": -10}, 0)]),
    "a stop may be hastened": (0, [(50, 40, STOPPING | {"safe_kw": 10}, 10)]),
    "no stop, no floor": (0, [(50, 40, UNPLANNED | {"safe_kw": 10}, 0)]),
    "a strict request moves last": (70, [(50, 50, REJECTING, 50), (50, 50, {}, 20)]),
    "unless it is tracking's": (70, [(50, 50, REJECTING | {"demand__pooled": True}, 35), (50, 50, {}, 35)]),
    "a lost device counts as last read": (
        70,
        [(50, 0, {"power__fresh": False} | SLOW, 40), (50, 50, {}, 20)],
    ),
    "a setpoint does not jump to an aim": (math.inf, [(0, 90, SLOW | {"aim_kw": 50}, 10)]),
    "with no plan either": (math.inf, [(0, 90, SLOW | UNPLANNED | {"aim_kw": 50}, 10)]),
    "on its way to zero": (math.inf, [(90, 20, SLOW | UNPLANNED | {"aim_kw": 50}, 80)]),
}


@SIDES
@pytest.mark.parametrize(("limit_kw", "rows"), CASES.values(), ids=CASES)
def test_what_gives_way_first(side, limit_kw, rows):
    units = [battery(side, from_kw, to_kw, **fields) for from_kw, to_kw, fields, _ in rows]
    site = Corrected(units, limits(*sorted((-side * math.inf, side * limit_kw))))
    assert site.setpoints_kw == approx([side * each[-1] for each in rows])


@SIDES
@pytest.mark.parametrize(("aim_kw", "to_kw", "next_kw"), [(50, 90, 60), (50, -90, -10), (65, 90, 70)])
def test_an_aim_ramps_on_within_the_permit_while_the_setpoint_lags(side, aim_kw, to_kw, next_kw):
    site = Corrected([battery(side, 0, to_kw, (-70, 70), aim_kw, **SLOW)])
    assert site.devices[0].aim_kw == side * next_kw


@SIDES
@pytest.mark.parametrize(
    ("from_kw", "to_kw", "sum_kw"), [(30, 90, 100), (60, 0, 80)], ids=["asked", "ramping"]
)
def test_a_verdict_gives_what_the_permitted_requests_or_the_ramps_come_to(side, from_kw, to_kw, sum_kw):
    kept = {"output__verdict__policy": Policy.REJECT, "output__verdict__rule": Rule.PERMIT_KW}
    units = [battery(side, from_kw, to_kw, (0, 70), **SLOW), battery(side, 30, 30, **kept | SLOW)]
    first, second = Corrected(units, limits(-20, 20)).verdicts
    assert first == ("EXPORT_LIMIT" if side > 0 else "IMPORT_LIMIT", side * 20, side * sum_kw, 0)
    assert second[0] == "PERMIT_KW"


@SIDES
def test_an_aim_ramps_on_with_no_plan_too(side):
    assert Corrected([battery(side, 0, 90, aim_kw=50, **SLOW, **UNPLANNED)]).devices[0].aim_kw == side * 60


@SIDES
@pytest.mark.parametrize(
    ("rows", "limit_kw", "sum_kw"),
    [
        ([(-20, 60, {"permit_kw": (-40, -20)})], -40, -20),
        ([(60, 0, SLOW), (30, 30, {"power__fresh": False})], 40, 50 + 30),
    ],
    ids=["a permit on the other side of zero", "a lost device"],
)
def test_what_else_a_verdicts_sum_counts(side, rows, limit_kw, sum_kw):
    units = [battery(side, from_kw, to_kw, **fields) for from_kw, to_kw, fields in rows]
    site = Corrected(units, limits(*sorted((-side * math.inf, side * limit_kw))))
    assert site.verdicts[0][1:3] == (side * limit_kw, side * sum_kw)


LOAD = {"spec__kind": Kind.LOAD, "spec__max_kw": -10, "belief__side": -1, "demand__high_kw": -10}


@pytest.mark.parametrize(
    ("fields", "p_kw"),
    [
        (UNPLANNED, -80),
        (UNPLANNED | {"spec__sheddable": True}, -10),
        (STOPPING | {"spec__sheddable": True}, -80),
    ],
)
def test_a_load_with_no_permit_is_shed_only_if_the_site_file_says_so_and_never_in_a_stop(fields, p_kw):
    assert Corrected([moving(-80, -80, **LOAD, **fields)], limits(low_kw=0)).setpoints_kw == [p_kw]


def inverter(p_kw, q_kvar, last_kvar=0, **fields):
    circle = {"spec__max_kva": 100, "demand__low_kvar": -100, "demand__high_kvar": 100}
    return moving(0, p_kw, demand__q_kvar=q_kvar, output__q_kvar=last_kvar, **circle | fields)


CIRCLES = {
    "inside": (30, 40, 0, {}, (30, 40)),
    "both give way": (120, 160, 0, {}, (60, 80)),
    "kW keeps what its permit demands": (120, 160, 0, {"kw": (80, 100)}, (80, 60)),
    "kvar keeps what its permit demands": (900, 80, 0, {"kvar": (80, 100)}, (60, 80)),
    "kW wins if both do": (90, 90, 0, {"kw": (80, 100), "kvar": (80, 100)}, (80, 60)),
    "kvar may take the whole circle": (0, 200, 0, {}, (0, 100)),
    "so may kW": (200, 0, 0, {}, (100, 0)),
    "kvar that is ramping down keeps its room": (
        100,
        0,
        90,
        {"spec__ramp_kw_per_s": 10, "output__p_kw": 0, "kw": (55, 100)},
        (55, 80),
    ),
    "kvar has a range": (0, 90, 0, {"kvar": (-5, 20)}, (0, 20)),
    "and takes no room beyond it": (90, 80, 0, {"kvar": (-30, 30)}, (90, 30)),
    "and a ramp": (0, 90, 30, {"spec__ramp_kw_per_s": 10}, (0, 40)),
    "which the range outranks": (0, 90, 90, {"spec__ramp_kw_per_s": 10, "kvar": (0, 20)}, (0, 20)),
}


@SIDES
@pytest.mark.parametrize(("p_kw", "q_kvar", "last_kvar", "more", "point"), CIRCLES.values(), ids=CIRCLES)
def test_the_kva_circle(side, p_kw, q_kvar, last_kvar, more, point):
    fields = {key: value for key, value in more.items() if key not in ("kw", "kvar")}
    for name in more.keys() - fields.keys():
        fields[f"demand__low_{name}"], fields[f"demand__high_{name}"] = sorted(
            side * end for end in more[name]
        )
    site = Corrected([inverter(side * p_kw, side * q_kvar, side * last_kvar, **fields)])
    assert (*site.setpoints_kw, *site.setpoints_kvar) == approx((side * point[0], side * point[1]))


@SIDES
@pytest.mark.parametrize("limit_kw", [90, 120])
def test_a_limit_does_not_push_kw_into_the_kvar_that_a_permit_demands(side, limit_kw):
    unit = inverter(0, 0, demand__low_kvar=80)
    site = Corrected([unit], limits(*sorted((side * limit_kw, side * math.inf))))
    assert (*site.setpoints_kw, *site.setpoints_kvar) == approx((side * 60, 80))
    assert site.nodes[0].excess_kw == approx(side * (60 - limit_kw))


@SIDES
def test_kvar_does_not_grow_into_the_kw_that_a_limit_takes_from_a_permit(side):
    site = Corrected([inverter(80, side * 100, demand__low_kw=80)], limits(high_kw=20))
    assert (*site.setpoints_kw, *site.setpoints_kvar) == approx((20, side * 60))


def stages(from_kw, to_kw, **fields):
    return staged(**settled(from_kw) | {"demand__p_kw": to_kw} | fields)


CURBED = {"staging__curbed": True, "staging__room_since_s": 999}
STAGES = {
    "a cap between stages draws less": (limits(), [stages(-90, -70)], [-60]),
    "if the permit covers that": (limits(), [stages(-90, -70, demand__high_kw=-65)], [-90]),
    "a permit's lower end is a stage too": (limits(), [stages(-60, -90, demand__low_kw=-70)], [-60]),
    "a permit between stages sheds less": (
        limits(),
        [stages(-60, -50, demand__low_kw=-55, demand__high_kw=-40)],
        [-60],
    ),
    "others help before a stage is shed": (limits(-70), [stages(-90, -90), moving(0, 0)], [-90, 20]),
    "one load is enough": (limits(-160), [stages(-90, -90), stages(-90, -90)], [-60, -90]),
    "the larger goes first": (
        limits(-160),
        [stages(-90, -90), stages(-90, -90, spec__rating_kw=101)],
        [-90, -60],
    ),
    "two are needed": (limits(-10), [stages(-90, -90), stages(-90, -90)], [0, 0]),
    "export takes a stage back": (limits(high_kw=-40), [stages(-30, -30)], [-60]),
    "one stage is released at a time": (limits(), [stages(-30, -90)], [-60]),
    "a release shares in a cut": (limits(-100), [stages(-60, -90), moving(0, -30)], [-60, -30]),
    "so does shedding": (limits(high_kw=-50), [stages(-90, -60), moving(0, 30)], [-90, 30]),
    "a stage that the permit takes away is not counted on": (
        limits(high_kw=10),
        [stages(-90, -90, demand__low_kw=-30), moving(0, 60)],
        [-30, 40],
    ),
    "nor is one that it no longer sheds": (
        limits(-100),
        [stages(0, 0, demand__high_kw=-60), moving(0, -60)],
        [-60, -40],
    ),
    "a quick battery stands in for a stage, however quick": (
        limits(-60),
        [stages(-90, -60, spec__nimble=True), moving(0, 0, spec__nimble=True)],
        [-60, 30],
    ),
    "a light load is not capped ahead of need": (
        limits(-40),
        [stages(-30, -60, belief__reach_kw=20, belief__low_kw=-20, belief__high_kw=-20)],
        [-60],
    ),
    "a release waits": (limits(), [stages(-60, -90, **CURBED)], [-60]),
    "and leaves its room to others": (limits(-90), [stages(-60, -90, **CURBED), moving(0, -30)], [-60, -30]),
    "and the rest is solved again": (
        limits(high_kw=-30),
        [stages(-60, -90, **CURBED), moving(30, 60)],
        [-60, 30],
    ),
    "room that a stage has yet to leave": (limits(-70), [stages(-90, -60), moving(0, -40)], [-60, 0]),
    "but not once the permit is gone": (limits(), [stages(-60, -90, **CURBED | UNPLANNED)], [-90]),
    "nor for a lost load": (limits(), [stages(-60, -90, power__fresh=False, **CURBED)], [-90]),
    "shedding does not wait": (limits(), [stages(-60, -30, **CURBED)], [-30]),
    "a stage that there is no room for yet": (
        limits(-90),
        [stages(-60, -90), moving(0, 0, belief__low_kw=-10)],
        [-60, 0],
    ),
}


@pytest.mark.parametrize(("node", "units", "setpoints_kw"), STAGES.values(), ids=STAGES)
def test_stages(node, units, setpoints_kw):
    assert Corrected(units, node).setpoints_kw == approx(setpoints_kw)


def test_a_stage_is_forced_by_a_limit_or_a_wait_and_not_by_its_plan():
    units = [stages(-90, -90), stages(-60, -90, **CURBED), stages(-90, -60), stages(-60, -60, **CURBED)]
    site = Corrected(units, limits(-80, end=1, parent=1), limits())
    assert list(site.devices["staging"]["forced"]) == [True, True, False, False]
    assert site.verdicts == [("IMPORT_LIMIT", -80, -90, 0), ("STAGE_DWELL", 5, 1), None, None]


def test_a_rounded_stage_keeps_the_verdict_of_the_limit_that_moved_it():
    site = Corrected([stages(-60, -90)], limits(-20, 0))
    assert (site.setpoints_kw, site.verdicts) == ([0], [("IMPORT_LIMIT", -20, -90, 0)])


def test_a_release_waits_even_if_export_needs_it_and_the_limit_is_then_unmet():
    site = Corrected([stages(0, 0, **CURBED)], limits(high_kw=-10))
    assert (site.setpoints_kw, site.nodes[0].excess_kw) == ([0], 10)


def test_stages_that_are_shed_at_once_take_their_room_under_an_outer_limit_at_once():
    units = [stages(-90, -90), moving(40, 0, spec__node=1), moving(0, 40, spec__node=1)]
    assert Corrected(units, limits(-10, end=1, parent=1), limits(high_kw=50)).setpoints_kw == [0, 0, 10]


def test_a_range_with_no_stage_in_it_becomes_the_stage_below():
    load = row(Device, **staged(demand__low_kw=-55, demand__high_kw=-40))
    fit_range_to_levels(load)
    assert (load.demand.low_kw, load.demand.high_kw) == (-60, -60)


@pytest.mark.parametrize(("by_groups", "chosen"), [(True, 0), (False, 1)])
def test_the_stage_to_round_is_the_one_that_has_moved_most_and_is_not_pinned(by_groups, chosen):
    loads = table(Device, *[staged(demand__base_kw=-30)] * 3)
    free = {"path": [-90, -30, -30, -30, -30, -30]}
    shifted = free | {"at": -40}, free | {"at": -50, "moved_by": NONE}, {"at": -60, "path": [-60] * 6}
    assert most_shifted_stage(loads, table(Variable, *shifted), by_groups) == chosen
