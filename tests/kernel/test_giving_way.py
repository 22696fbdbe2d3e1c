"""Room ahead of a safe curve, with a site that answers in 2 s. Each case is mirrored for import."""

import pytest
from pytest import approx

from edge.control.image import Kind, Mode
from tests.kernel.correcting import NOW_S, Corrected, moving
from tests.kernel.test_headroom import headroom, way

pytestmark = pytest.mark.parametrize("side", [1, -1])
FROM_ZERO = {"floor_kw": 0}


def on_curve(at_kw, end_kw, **fields):
    """It has just set out on a straight curve of 10 s."""
    curve = {"curve__entry_kw": at_kw, "curve__end_kw": end_kw, "curve__entered_s": NOW_S}
    shape = {"spec__curve_length": 2, "curve_times_s": [0, 10], "curve_shares": [1, 0]}
    return {"demand__commands_p": False, "output__mode": Mode.SAFE} | curve | shape | fields


LEADS = {
    "a battery on its way to rest": (-50, 0, {}, 10),
    "no faster than its ramp": (-50, 0, {"spec__ramp_kw_per_s": 3}, 6),
    "unless it is stopping": (-50, 0, {"spec__ramp_kw_per_s": 3, "output__mode": Mode.STOP}, 10),
    "only as far as zero, where a limit can hold it": (-5, 95, {}, 5),
    "not away from zero": (10, 60, {}, 0),
    "not under a plan": (-50, 0, {"demand__commands_p": True}, 0),
    "not once it is lost": (-50, 0, {"power__fresh": False, "demand__lead_kw": 9}, 0),
}


@pytest.mark.parametrize(("at_kw", "end_kw", "fields", "lead_kw"), LEADS.values(), ids=LEADS)
def test_how_far_a_curve_leads(side, at_kw, end_kw, fields, lead_kw):
    unit = moving(side * at_kw, side * at_kw, **on_curve(side * at_kw, side * end_kw, **fields))
    assert Corrected([unit]).devices[0].demand.lead_kw == approx(side * lead_kw)


def test_a_cap_leads_only_by_what_it_will_take_from_the_device(side):
    fields = on_curve(side * 50, 0, belief__side=side, belief__reach_kw=44)
    assert Corrected([moving(side * 50, side * 50, **fields)]).devices[0].demand.lead_kw == approx(-side * 4)


def test_a_load_that_may_not_be_shed_leads_as_it_is_released_whatever_it_last_drew(side):
    fields = on_curve(-10, -60, spec__kind=Kind.LOAD, belief__side=-1, belief__reach_kw=16 + side)
    assert Corrected([moving(-10, -10, **fields)]).devices[0].demand.lead_kw == approx(-10)


def test_however_little(side):
    fields = on_curve(side * 10, side * 12, spec__kind=Kind.LOAD, belief__side=side, belief__reach_kw=10)
    assert Corrected([moving(side * 10, side * 10, **fields)]).devices[0].demand.lead_kw == approx(side * 0.4)


def test_the_others_give_way_by_what_they_can_spare(side):
    rows = [(-50, -50, on_curve(side * -50, 0)), (20, 20, FROM_ZERO), (60, 60, FROM_ZERO), (0, 0, FROM_ZERO)]
    site = way(side, rows, (-999, 32))
    assert site.way_kw == [-50, 18, 54, 0]
    assert site.verdicts == [None, headroom(side, 32, 40), headroom(side, 32, 40), None]
    assert way(side, rows, (-999, 40)).way_kw == [-50, 20, 60, 0]


def test_a_curve_the_other_way_makes_no_room_until_it_has_run(side):
    rows = [(-50, -50, on_curve(side * -50, 0)), (50, 50, on_curve(side * 50, 0))]
    assert way(side, rows, (-999, 4)).way_kw == [-50, 44]


def test_a_curve_in_another_group_asks_for_nothing(side):
    rows = [(60, 60, FROM_ZERO), (-50, -50, on_curve(side * -50, 0, spec__node=1))]
    assert way(side, rows, (-999, 60, {"end": 1, "parent": 1}), (-999, 999)).way_kw == [60, -50]


def test_giving_way_breaks_no_limit_that_is_met_but_does_not_wait_for_one_that_cannot_be(side):
    rows = [(-50, -50, on_curve(side * -50, 0)), (80, 80, FROM_ZERO)]
    group = -999, 30, {"parent": 1}
    assert way(side, rows, group, (27, 999)).way_kw == [-50, 77]
    assert sum(way(side, rows, group, (90, 999)).setpoints_kw) == approx(side * 20)
