"""The way to the nearest point. Each case is for export, and is mirrored for import."""

import math

import pytest
from pytest import approx

from edge.control.giving_way import _spare_kw
from edge.control.image import Rule
from edge.control.nearest import Variable
from tests.kernel.correcting import NOW_S, Corrected, limits, moving, settled
from tests.kernel.rows import device, row, staged

pytestmark = pytest.mark.parametrize("side", [1, -1])
NIMBLE = {"spec__nimble": True}


def way(side, rows, *nodes, **cycle):
    """A row is a setpoint, a request, and more. A node is its limits back and forth, and more."""
    units = []
    for from_kw, to_kw, *more in rows:
        fields = dict(*more)
        if "giving_kw" in fields:
            ends_kw = sorted((side * fields.pop("giving_kw"), side * from_kw))
            fields["belief__low_kw"], fields["belief__high_kw"] = ends_kw
        if "margin_kw" in fields:
            fields["belief__over_kw" if side > 0 else "belief__under_kw"] = fields.pop("margin_kw")
        if "floor_kw" in fields:
            fields["demand__low_kw" if side > 0 else "demand__high_kw"] = side * fields.pop("floor_kw")
        if "ceiling_kw" in fields:
            fields["demand__high_kw" if side > 0 else "demand__low_kw"] = side * fields.pop("ceiling_kw")
        if "lost_at_kw" in fields:
            last_read = settled(side * fields.pop("lost_at_kw"))
            fields |= last_read | {"output__p_kw": side * from_kw, "power__fresh": False}
        units.append(moving(side * from_kw, side * to_kw, belief__side=side, **fields))
    nodes = [
        limits(*sorted((side * back_kw, side * forth_kw)), **dict(*more))
        for back_kw, forth_kw, *more in nodes
    ]
    site = Corrected(units, *nodes, **cycle)
    site.way_kw = approx([side * p_kw for p_kw in site.setpoints_kw])
    return site


def headroom(side, limit_kw, worst_kw, node=0):
    return "EXPORT_HEADROOM" if side > 0 else "IMPORT_HEADROOM", side * limit_kw, side * worst_kw, node


def test_room_that_a_device_has_yet_to_leave_is_not_handed_on(side):
    site = way(side, [(40, 0), (0, 10), (0, 30)], (-999, 60))
    assert site.way_kw == [0, 5, 15]
    assert site.verdicts == [None, headroom(side, 60, 80), headroom(side, 60, 80)]
    assert site.devices[2].aim_kw == side * 30


def test_a_margin_that_the_limit_allows_for_is_not_taken_twice(side):
    assert way(side, [(40, 0, {"margin_kw": 5}), (0, 40)], (-999, 60)).way_kw == [0, 25]


def test_a_setpoint_that_has_not_shown_yet_keeps_its_room(side):
    unseen = {"belief__low_kw": 0, "belief__high_kw": 0}
    assert way(side, [(30, 30, unseen), (40, 0), (0, 30)], (-999, 60)).way_kw == [30, 0, 0]


def test_a_setpoint_that_its_permit_no_longer_allows_makes_no_room(side):
    rows = [(60, 60, {"ceiling_kw": 20}), (0, -30), (-20, 20)]
    assert way(side, rows, (10, 999)).way_kw == [20, 0, 20]


def test_a_lost_device_claims_no_room_for_its_setpoint(side):
    rows = [(70, 20, {"lost_at_kw": 10, "spec__ramp_kw_per_s": 10}), (40, 0), (0, 40)]
    assert way(side, rows, (-999, 60)).way_kw == [60, 0, 10]


def test_an_outer_limit_shares_out_what_the_inner_ones_grant(side):
    inner, outer = {"spec__node": 0}, {"spec__node": 2}
    rows = [(30, 0, inner), (0, 40, inner), (20, 0, outer), (0, 20, outer)]
    groups = (-999, 50, {"end": 2, "parent": 1}), (-999, 999, {"end": 2, "parent": 2})
    site = way(side, rows, *groups, (-999, 70))
    assert (site.way_kw, site.verdicts[1]) == ([0, 10, 0, 10], headroom(side, 70, 90, 2))
    site = way(side, rows, *groups, (-999, 999))
    assert (site.way_kw, site.verdicts[1]) == ([0, 20, 0, 20], headroom(side, 50, 70, 0))


def test_what_a_group_takes_and_wants_counts_outside_it(side):
    rows = [(30, 0), (0, 20), (0, 20, {"spec__node": 1})]
    assert way(side, rows, (-999, 999, {"end": 2, "parent": 1}), (-999, 50)).way_kw == [0, 10, 10]


def test_a_wait_does_not_hide_the_limit_that_cut_the_request(side):
    site = way(side, [(40, 0, {"floor_kw": 0}), (0, 90)], (-999, 60))
    assert (site.way_kw, site.verdicts[1][0][-5:]) == ([0, 20], "LIMIT")


def test_a_limit_that_cannot_be_met_does_not_hold_up_relief_further_in(side):
    rows = [(0, 0), (-9.5, 0, {"power__fresh": False, "spec__node": 1})]
    assert way(side, rows, (20, 999, {"end": 1, "parent": 1}), (-999, 10)).way_kw == [20, 0]


def test_not_even_while_a_slow_device_has_yet_to_relieve_it(side):
    rows = [(0, 0), (0, 0, {"giving_kw": 3, "floor_kw": 0, "ceiling_kw": 0, "spec__node": 1})]
    assert way(side, rows, (20, 999, {"end": 1, "parent": 1}), (-999, 10)).way_kw == [20, 0]


def test_nor_is_it_passed_further_for_two_devices_to_change_places(side):
    rows = [(0, 20, {"floor_kw": 20}), (20, 0), (0, 0, {"power__fresh": False, "spec__node": 1})]
    assert way(side, rows, (20, 999, {"end": 2, "parent": 1}), (-999, 10)).way_kw == [0, 20, 0]


@pytest.mark.parametrize(("waited_s", "moved_kw"), [(1.9, 0), (2, 5)])
def test_rises_and_falls_that_wait_for_each_other_move_5_per_cent_each_settling_time(
    side, waited_s, moved_kw
):
    site = way(
        side, [(40, 0), (0, 40, {"spec__rating_kw": 200}), (0, 0)], (40, 40), unlocked_s=NOW_S - waited_s
    )
    assert site.way_kw == [40 - moved_kw, moved_kw, 0]
    assert site.cycle.unlocked_s == (NOW_S if moved_kw else NOW_S - waited_s)


def test_what_is_left_to_trade_counts_from_where_each_has_got_to(side):
    site = way(side, [(40, 10), (10, 40)], (50, 50), unlocked_s=0, past_export=True, past_import=True)
    assert site.way_kw == [35, 15]


def test_a_small_trade_is_made_whole(side):
    assert way(side, [(2, 0), (0, 2)], (2, 2), unlocked_s=0).way_kw == [0, 2]


def test_the_wait_for_a_trade_starts_when_both_are_waiting(side):
    site = way(side, [(40, 0), (0, 40)], (-999, 40), unlocked_s=0)
    assert (site.way_kw, site.cycle.unlocked_s) == ([0, 0], NOW_S)


def test_they_trade_at_once_if_that_alone_relieves_a_limit_that_is_passed(side):
    rows = [(45, 0), (0, 45, {"spec__node": 1})]
    assert way(side, rows, (-999, 10, {"end": 1, "parent": 1}), (45, 45)).way_kw == [0, 45]


def test_they_do_not_if_the_moves_that_have_room_relieve_it(side):
    """The fall would otherwise count on a rise that may never come, as of PV in shade."""
    assert way(side, [(45, -40), (0, 20)], (-20, 44)).way_kw == [-20, 0]
    assert way(side, [(45, 0), (0, 40)], (40, 40)).way_kw == [40, 0]


def test_a_stage_does_not_trade_by_parts(side):
    from_kw, to_kw = (-60, -30)[::side]
    units = [staged(demand__p_kw=to_kw, **settled(from_kw)), moving(0, from_kw - to_kw)]
    assert Corrected(units, limits(from_kw, from_kw), unlocked_s=0).setpoints_kw == [from_kw, 0]
    units[1] = moving(side, from_kw - to_kw)  # past the limit, which it can relieve by itself
    assert Corrected(units, limits(from_kw, from_kw)).setpoints_kw == [from_kw, 0]


def test_a_stage_that_is_at_rest_holds_up_no_trade(side):
    units = [moving(side * 40, 0), moving(0, side * 40), staged()]
    site = Corrected(units, limits(side * 40, side * 40), unlocked_s=0)
    assert site.setpoints_kw == approx([side * 35, side * 5, 0])


def test_an_aim_is_dropped_once_a_limit_the_other_way_is_passed(side):
    rows = [(0, 0, {"giving_kw": 45}), (0, 40), (0, 0, {"giving_kw": -20, "spec__node": 1})]
    site = way(side, rows, (-999, 50, {"end": 2, "parent": 1}), (-10, 999))
    assert (site.way_kw, math.isnan(site.devices[1].aim_kw)) == ([0, 5, 0], True)
    site = way(side, [(45, 0), (0, 40)], (-999, 40))
    assert (site.way_kw, site.devices[1].aim_kw) == ([0, 0], side * 40)


def test_quick_devices_stand_in_for_a_slow_one_by_what_they_can_spare(side):
    rows = [(60, 20), (10, 10, NIMBLE | {"floor_kw": 0}), (30, 30, NIMBLE | {"floor_kw": 0})]
    site = way(side, rows, (-999, 80))
    assert site.way_kw == [20, 5, 15]
    limit = ("EXPORT_LIMIT" if side > 0 else "IMPORT_LIMIT", side * 80, side * 100, 0)
    assert site.verdicts == [None, limit, limit]


@pytest.mark.parametrize(("spare_kw", "limit_kw", "next_kw"), [(10, 40, 0), (0.5, 60, 0), (10, 70, 10)])
def test_they_give_no_more_than_they_have_or_is_needed(side, spare_kw, limit_kw, next_kw):
    rows = [(60, 20), (spare_kw, spare_kw, NIMBLE | {"floor_kw": 0})]
    assert way(side, rows, (-999, limit_kw)).way_kw == [20, next_kw]


def test_they_go_past_their_permits_toward_zero_but_not_beyond_and_keep_an_earlier_verdict(side):
    kept = {"output__verdict__rule": Rule.PERMIT_KW}
    rows = [
        (60, 20),
        (10, 10, NIMBLE | kept | {"floor_kw": 8}),
        (0, 0, NIMBLE | {"floor_kw": 0}),
        (0.5, 0.5, NIMBLE | {"floor_kw": 0}),
    ]
    site = way(side, rows, (-999, 40))
    assert site.way_kw == [20, 0, 0, 0]
    assert [verdict and verdict[0][-5:] for verdict in site.verdicts] == [None, "IT_KW", None, "LIMIT"]
    assert list(side * site.variables["found"]) == [20, 0, 0, 0]


def test_none_leaves_its_permit_while_another_has_room_inside_its_own(side):
    rows = [(60, 20), (30, 30, NIMBLE | {"floor_kw": 30}), (10, 10, NIMBLE | {"floor_kw": 0})]
    assert way(side, rows, (-999, 92)).way_kw == [20, 30, 2]
    assert way(side, rows, (-999, 85)).way_kw == [20, 25, 0]


def test_none_outruns_its_ramp_while_another_need_not(side):
    rows = [(60, 20), (30, 30, NIMBLE | {"spec__ramp_kw_per_s": 1}), (9, 9, NIMBLE | {"floor_kw": 0})]
    assert way(side, rows, (-999, 94)).way_kw == [20, 29.5, 4.5]


def test_a_quick_device_that_is_on_its_way_needs_no_stand_in(side):
    assert way(side, [(60, 20, NIMBLE), (10, 10, NIMBLE)], (-999, 40)).way_kw == [20, 10]


def test_they_stand_in_for_a_setpoint_that_has_not_shown_yet_but_not_for_a_move_that_waits(side):
    quick, unseen = (10, 10, NIMBLE | {"floor_kw": 0}), {"belief__low_kw": 0, "belief__high_kw": 0}
    assert way(side, [(60, 20), (30, 30, unseen), quick], (-999, 95)).way_kw == [20, 30, 5]
    assert way(side, [(60, 20), (0, 30), quick], (-999, 65)).way_kw == [20, 0, 5]


def test_one_that_has_yet_to_come_inside_its_path_has_nothing_to_spare(side):
    variable = row(Variable, goal=-side * 90, path=[-60, -60, -60, 60, 60, 60])
    assert _spare_kw(device(**NIMBLE), variable, side, 0, False) == 0


def test_a_lost_quick_device_cannot_stand_in(side):
    rows = [(60, 20), (10, 10, NIMBLE | {"power__fresh": False}), (10, 10, NIMBLE | {"floor_kw": 0})]
    assert way(side, rows, (-999, 75)).way_kw == [20, 10, 5]


def test_standing_in_for_one_limit_breaks_no_other(side):
    rows = [(10, 10, NIMBLE), (60, 20, {"spec__node": 1})]
    assert way(side, rows, (4, 999, {"end": 1, "parent": 1}), (-999, 40)).way_kw == [4, 20]


def test_a_cap_stands_above_its_reach_only_as_far_as_the_limit_could_bear(side):
    site = way(side, [(20, 100, {"belief__reach_kw": 20}), (30, 30)], (-999, 70))
    assert (site.way_kw, site.verdicts) == ([40, 30], [headroom(side, 70, 130), None])


def test_and_rises_on_its_ramp(side):
    shaded = {"belief__reach_kw": 20, "spec__ramp_kw_per_s": 10}
    assert way(side, [(20, 100, shaded | {"aim_kw": side * 60})], (-999, 999)).way_kw == [30]


def test_a_cap_that_a_limit_holds_below_its_reach_is_not_raised(side):
    rows = [(10, 21, {"belief__reach_kw": 20}), (0, 40, {"spec__ramp_kw_per_s": 1, "aim_kw": side * 40})]
    site = way(side, rows, (-999, 50))
    assert site.way_kw == [15.5, 1]


def test_neither_a_cap_nor_a_stand_in_adds_to_a_limit_that_cannot_be_met(side):
    lost = (70, 70, {"lost_at_kw": 70})
    assert way(side, [lost, (0, 40, {"belief__reach_kw": 0, "floor_kw": 0})], (-999, 60)).way_kw == [70, 0]
    rows = [lost, (0, 0, NIMBLE | {"floor_kw": 0}), (-60, -20, {"spec__node": 1})]
    assert way(side, rows, (-999, 60, {"end": 2, "parent": 1}), (50, 999)).way_kw == [70, 0, -20]
