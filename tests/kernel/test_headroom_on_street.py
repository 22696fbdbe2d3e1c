"""Trading, standing in and raising caps under a voltage limit. Each case is mirrored."""

import pytest
from pytest import approx

from edge.control.network.levers import note_present
from edge.control.network.trial import solve_range
from tests.kernel.correcting import limits, moving
from tests.kernel.street import OnStreet
from tests.mutation.mirror import interpreted

pytestmark = pytest.mark.parametrize("side", [1, -1])
MOST_KW = {1: 52.5, -1: 47.5}
NIMBLE, LOST = {"spec__nimble": True}, {"power__fresh": False}


def on_street(side, *rows, least_kw=-999, **cycle):
    """A row is a bus, a setpoint, a request, and more. A group limit keeps the sum above `least_kw`."""
    placed = [
        (bus, moving(side * from_kw, side * to_kw, belief__side=side, **dict(*more)))
        for bus, from_kw, to_kw, *more in rows
    ]
    node = limits(*sorted((side * least_kw, side * 999)))
    nimble = any("spec__nimble" in unit for _, unit in placed)
    site = OnStreet(*placed, node=node, any_nimble=nimble, **cycle)
    interpreted(note_present)(site.cycle, site.devices, site.net)
    interpreted(solve_range)(site.net, site.net.present)
    return site.run()


def way(side, *rows, **keys):
    return [side * p_kw for p_kw in on_street(side, *rows, **keys).setpoints_kw]


def fills_the_line(side, total_kw):
    """A move is held back by 5 % more than its excess, which is reckoned on a straight line."""
    return MOST_KW[side] - 2 < total_kw <= MOST_KW[side]


def test_a_setpoint_that_has_not_shown_yet_keeps_its_room(side):
    unseen = {"belief__low_kw": 0, "belief__high_kw": 0}
    assert way(side, ("far", 30, 30, unseen), ("far", 40, 0), ("far", 0, 10)) == approx([30, 0, 0])


def test_a_lost_device_is_not_told_to_wait(side):
    sent = {"output__p_kw": 0, "belief__setpoints__high" if side > 0 else "belief__setpoints__low": side * 20}
    assert on_street(side, ("far", 10, 0, LOST | sent), ("far", 40, 0)).verdicts == [None, None]


def test_a_rise_that_waits_for_the_line_trades_with_a_fall_that_waits_for_the_group(side):
    full_kw = MOST_KW[side] + 0.1
    rows = ("far", full_kw, full_kw - 40), ("far", 0, 30), ("supply", 0, 10)
    assert way(side, *rows, least_kw=full_kw) == approx([full_kw, 0, 10])
    assert way(side, *rows, least_kw=full_kw, unlocked_s=0) == approx([full_kw - 5, 30 / 8, 10])


def test_they_trade_at_once_if_the_voltage_is_clearly_past_its_limit(side):
    assert way(side, ("far", 60, 0), ("far", 0, 40), least_kw=40) == approx([0, 40])


def test_a_stand_in_gets_only_the_room_that_the_planned_moves_leave(side):
    rows = ("supply", -60, -20), ("far", 0, 20), ("far", 20, 20, NIMBLE)
    slow_kw, planned_kw, quick_kw = way(side, *rows, least_kw=-25)
    assert (slow_kw, planned_kw) == approx((-20, 20))
    assert fills_the_line(side, planned_kw + quick_kw)


def test_so_does_a_cap(side):
    planned_kw, cap_kw = way(side, ("far", 0, 20), ("far", 10, 36, {"belief__reach_kw": 10}))
    assert planned_kw == approx(20)
    assert fills_the_line(side, planned_kw + cap_kw)


def test_a_stand_in_goes_before_a_cap(side):
    rows = ("supply", -60, -20), ("far", 20, 20, NIMBLE), ("far", 10, 30, {"belief__reach_kw": 10})
    _, quick_kw, cap_kw = way(side, *rows, least_kw=-20)
    assert quick_kw == approx(30)
    assert fills_the_line(side, quick_kw + cap_kw)


def test_neither_adds_to_a_limit_that_cannot_be_met(side):
    one_way = {"demand__low_kw" if side > 0 else "demand__high_kw": 0}
    lost, shaded = ("far", 60, 60, LOST), ("far", 0, 40, one_way | {"belief__reach_kw": 0})
    assert way(side, lost, shaded) == approx([60, 0])
    rows = lost, ("supply", -60, -20), ("far", 0, 0, NIMBLE | one_way)
    assert way(side, *rows, least_kw=20) == approx([60, -20, 0])
