"""Reach and bias, by the figures in docs/control.md. Each device is rated 100 kW and settles in a second."""

import pytest
from pytest import approx

from edge.control.belief import attainable, counted, start_belief, update_belief
from edge.control.image import Kind
from edge.control.window import reset_window
from tests.kernel.rows import device, put

CAPS = pytest.mark.parametrize(("kind", "side"), [(Kind.PV, 1), (Kind.LOAD, -1)], ids=["pv", "load"])
SIDES = pytest.mark.parametrize("side", [1, -1])


class Watched:
    """It was found at `power_kw` at 10 s, under `setpoint_kw`."""

    def __init__(self, kind, setpoint_kw, power_kw, **fields):
        slack_kw, probe_kw = (2, 5) if kind == Kind.BATTERY else (0.25, 0.25)
        margins = {"spec__least_slack_kw": slack_kw, "spec__least_probe_kw": probe_kw}
        self.device = device(spec__kind=kind, belief__setpoints__span_s=1, **margins, **fields)
        self.belief = put(self.device, output__p_kw=setpoint_kw, power__value=power_kw).belief
        reset_window(self.belief.setpoints, min(setpoint_kw, power_kw), max(setpoint_kw, power_kw), 10)
        start_belief(self.device, 10)

    def read(self, now_s, setpoint_kw, power_kw, is_new=True):
        put(self.device, output__p_kw=setpoint_kw, power__value=power_kw, power__is_new=is_new)
        update_belief(self.device, now_s)
        return self

    def reach_kw(self, side=1):
        return side * attainable(self.belief, side * 1000)


@CAPS
def test_a_cap_in_shade_counts_for_its_power_with_2_per_cent_and_half_a_per_cent_of_rating(kind, side):
    shaded = Watched(kind, side * 100, side * 40).read(12, side * 100, side * 40)
    assert counted(shaded.belief, side * 100) == approx(side * 41.3)
    assert counted(shaded.belief, side * 30) == side * 30
    assert (shaded.belief.under_kw, shaded.belief.over_kw)[::side] == approx((1.3, 0))
    assert (shaded.belief.low_kw, shaded.belief.high_kw) == approx((side * 40, side * 40))
    assert shaded.device.output.following


@CAPS
@pytest.mark.parametrize(("power_kw", "reach_kw"), [(40, 40.65), (-1, 0.26)])
def test_a_cap_starts_out_able_to_do_only_what_it_is_doing(kind, side, power_kw, reach_kw):
    assert Watched(kind, side * 100, side * power_kw).reach_kw(side) == approx(reach_kw)


@SIDES
def test_a_battery_starts_out_able_to_do_anything_whatever_was_believed_before(side):
    battery = Watched(Kind.BATTERY, 0, 0, belief__reach_kw=1, belief__bias_kw=7).read(
        10.1, side * 100, 0, False
    )
    assert attainable(battery.belief, side * 100) + battery.belief.bias_kw == side * 100


@SIDES
def test_a_late_device_teaches_nothing_and_may_be_anywhere_on_its_way(side):
    battery = Watched(Kind.BATTERY, 0, 0).read(10.1, side * 50, 0).read(10.9, side * 50, 0)
    assert (battery.belief.bias_kw, battery.belief.short, battery.device.output.following) == (0, False, True)
    assert (battery.belief.low_kw, battery.belief.high_kw)[::side] == (0, side * 50)


@SIDES
@pytest.mark.parametrize(("shown_kw", "furthest_kw"), [(0, 50), (49.25, 50), (49.5, 10)])
def test_a_setpoint_that_was_taken_back_may_be_in_force_until_a_reading_shows_it(side, shown_kw, furthest_kw):
    battery = (
        Watched(Kind.BATTERY, 0, 0).read(10.1, side * 50, side * shown_kw).read(10.2, side * 10, side * 5)
    )
    assert max(side * battery.belief.low_kw, side * battery.belief.high_kw) == furthest_kw
    battery.read(12, side * 10, side * 10)
    assert (battery.belief.low_kw, battery.belief.high_kw) == (side * 10, side * 10)


@SIDES
def test_the_setpoint_at_the_start_may_be_in_force_too(side):
    battery = Watched(Kind.BATTERY, side * 50, 0).read(10.1, side * 10, 0)
    assert (battery.belief.low_kw, battery.belief.high_kw)[::side] == (0, side * 50)


@SIDES
@pytest.mark.parametrize(
    ("given_kw", "following", "expected_kw"),
    [(41.5, False, 41.5), (42, True, 72), (60, True, 90), (60.5, False, 90.5)],
)
def test_a_battery_asked_for_50_kw_has_a_bias_or_a_limit_of_its_own(side, given_kw, following, expected_kw):
    """`expected_kw` is what it should then give for 80 kW."""
    battery = Watched(Kind.BATTERY, 0, 0).read(12, side * 50, side * given_kw)
    assert battery.device.output.following == following
    assert attainable(battery.belief, side * 80) + battery.belief.bias_kw == approx(side * expected_kw)


@SIDES
def test_a_bias_keeps_room_on_its_own_side_and_shifts_what_a_setpoint_will_give(side):
    battery = Watched(Kind.BATTERY, 0, 0).read(12, 0, side * 4)
    assert (battery.belief.under_kw, battery.belief.over_kw)[::side] == (0, 4)
    battery.read(12.1, -20, side * 4).read(12.2, 20, side * 4)
    assert battery.belief.high_kw == 20 + side * 4
    assert battery.belief.low_kw == -20 + side * 4


def test_an_old_reading_teaches_nothing():
    battery = Watched(Kind.BATTERY, 0, 0).read(12, 50, 0, is_new=False)
    assert (attainable(battery.belief, 50), battery.device.output.following) == (50, True)


@SIDES
def test_a_dead_battery_is_still_asked_for_7_per_cent_and_is_free_the_other_way(side):
    battery = Watched(Kind.BATTERY, 0, 0).read(12, side * 50, 0)
    assert (counted(battery.belief, side * 50), counted(battery.belief, -side * 50)) == (side * 7, -side * 50)


def test_a_battery_that_goes_the_wrong_way_has_no_reach_and_the_rest_is_bias():
    battery = Watched(Kind.BATTERY, 0, 0).read(12, 50, -30)
    assert (battery.reach_kw(), battery.belief.bias_kw) == (0, -30)


def test_a_small_cap_can_be_fallen_short_of_too():
    assert Watched(Kind.PV, 50, 50).read(12, 0.5, 0).reach_kw() == 0.25
    assert Watched(Kind.PV, 50, 50).read(12, 0.25, 0).reach_kw() > 50  # within the slack


@CAPS
def test_a_device_that_keeps_up_is_tried_with_ever_larger_steps(kind, side):
    unit = Watched(kind, side * 100, side * 40).read(12, side * 100, side * 40)
    assert unit.read(12.5, side * 41, side * 41).reach_kw(side) == approx(41.66)  # only what it has shown
    strides_kw = []
    for now_s in (13, 15, 17, 19):
        asked_kw = unit.reach_kw(side)
        unit.read(now_s, side * asked_kw, side * asked_kw)
        strides_kw.append(unit.reach_kw(side) - (1.01 * asked_kw + 0.25))
    assert strides_kw == approx([1.3, 5.2, 20.8, 83.2])


@CAPS
def test_a_reach_grows_once_a_settling_time(kind, side):
    unit = Watched(kind, side * 50, side * 50)  # its reach is 50.75 kW
    reset_window(unit.belief.setpoints, side * 51, side * 51, 10)
    assert unit.read(10.9, side * 51, side * 51).reach_kw(side) == approx(51.76)
    assert unit.read(11, side * 51, side * 51).reach_kw(side) == approx(52.51)
    reset_window(unit.belief.setpoints, side * 53, side * 53, 11)
    assert unit.read(11.9, side * 53, side * 53).reach_kw(side) == approx(53.78)
    assert unit.read(12, side * 53, side * 53).reach_kw(side) == approx(56.78)


@CAPS
def test_a_device_that_is_held_below_its_reach_gains_none_for_two_minutes(kind, side):
    unit = Watched(kind, side * 40, side * 40)
    assert unit.read(130.9, side * 20, side * 20).reach_kw(side) == approx(40.65)
    assert unit.read(131, side * 20, side * 20).reach_kw(side) == approx(41.3)
    assert unit.read(133, side * 41, side * 40.5).reach_kw(side) == approx(41.3)  # not tried at its new reach


def test_reach_and_stride_stay_bounded():
    pv = Watched(Kind.PV, 40, 40)
    for hour in range(1, 9):
        pv.read(3600 * hour, 20, 20)
    assert 100 < pv.reach_kw() <= 200
    assert pv.belief.growth_kw <= 100


def test_a_staged_load_that_keeps_up_is_trusted_with_every_stage():
    load = Watched(Kind.LOAD, -30, -30, spec__level_count=4).read(10.1, -30, -30)
    assert attainable(load.belief, -100) == -100
    assert load.read(12, -90, -30).reach_kw(-1) == approx(30.55)


@SIDES
def test_setpoints_that_a_reading_has_passed_are_not_doubted_when_an_unseen_one_grows_old(side):
    battery = Watched(Kind.BATTERY, 0, 0).read(10.1, side * 50, 0).read(10.4, side * 40, side * 45)
    battery.read(10.7, side * 40, side * 40).read(10.9, side * 30, side * 30)
    assert (battery.belief.low_kw, battery.belief.high_kw)[::side][1] == side * 50
    battery.read(11.3, side * 30, side * 30).read(11.4, side * 30, side * 30)
    assert (battery.belief.low_kw, battery.belief.high_kw) == (side * 30, side * 30)


@SIDES
def test_a_reading_from_before_a_setpoint_does_not_vouch_for_it(side):
    battery = Watched(Kind.BATTERY, side * 50, side * 50).read(10.1, 0, 0).read(10.2, side * 40, 0)
    battery.read(10.3, 0, 0).read(10.4, 0, 0)
    assert (battery.belief.low_kw, battery.belief.high_kw)[::side][1] == side * 40


@SIDES
def test_a_setpoint_that_is_missed_only_by_the_bias_leads_the_reading_nowhere(side):
    battery = Watched(Kind.BATTERY, side * 30, side * 33).read(12, side * 30, side * 33)
    put(battery.device, belief__seen_low_kw=-99, belief__seen_high_kw=99)
    battery.read(12.1, side * 30, side * 33)
    assert (battery.belief.seen_low_kw, battery.belief.seen_high_kw) == (-99, 99)
