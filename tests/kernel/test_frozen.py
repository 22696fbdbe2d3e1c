"""The test of a meter that keeps its value: a leeway of 10 kW, waits of 4 s, and 2 s for a late report."""

import math

import pytest

from edge.control.frozen import watch_stillness
from edge.control.image import Cycle
from edge.control.signals import watch
from tests.kernel.rows import put, row

INF, NAN = math.inf, math.nan
SIDES = pytest.mark.parametrize("side", [1, -1])


class Meter:
    """It takes its value at 100 s, while the devices give 20 kW."""

    def __init__(self, side=1, shown_kw=0.5, leeway_kw=10, start_kw=(20, 20)):
        still = {"stillness__leeway_kw": leeway_kw, "stillness__patience_s": 4, "stillness__late_for_s": 2}
        self.cycle = row(Cycle, meter__at_s=-INF, meter_stale_after_s=3, stillness__value_kw=NAN, **still)
        self.side, self.shown_kw = side, shown_kw
        self.see(0, *start_kw)

    def see(self, since_s, low_kw, high_kw=None, surprise_kw=0, answers=True, **fields):
        """Returns how far the base is from what the first reading gave, against the devices' move."""
        cycle, side, now_s = self.cycle, self.side, 100 + since_s
        low, high = sorted((side * low_kw, side * (low_kw if high_kw is None else high_kw)))
        watch(cycle.meter, self.shown_kw if answers else NAN, now_s, 3, now_s)
        put(cycle, now_s=now_s, device_sums__low=low, device_sums__high=high, **fields)
        cycle.base_kw = self.shown_kw - side * low_kw
        watch_stillness(cycle, side * surprise_kw)
        return side * (self.shown_kw - cycle.base_kw) - 20

    @property
    def is_doubted(self):
        return bool(self.cycle.stillness.is_doubted)

    @property
    def trust(self):
        return self.cycle.meter.fresh, self.cycle.meter.usable, self.cycle.stillness.is_to_blame


SOUND, FROZEN, RECOVERING = (True, True, False), (False, False, True), (True, False, True)
LOST = (False, False, False)


def frozen(shown_kw):
    """Doubted from 1 s on."""
    meter = Meter(shown_kw=shown_kw)
    for since_s in (1, 9):
        meter.see(since_s, 50)
    return meter


@SIDES
def test_the_base_is_held_then_put_back_and_only_then_is_the_meter_frozen(side):
    meter = Meter(side)
    assert (meter.see(1, 30), meter.is_doubted) == (10, False)
    for since_s, moved_kw in ((2, 10), (5.9, 10), (6, 0), (9.9, 0)):
        assert (meter.see(since_s, 30.5), meter.trust) == (moved_kw, SOUND)
    meter.see(10, 20)
    assert meter.trust == FROZEN


def test_a_new_value_ends_it_after_twice_the_stale_time():
    meter, seen = frozen(0.5), []
    meter.shown_kw = 0.6
    for since_s in (10, 14.9, 15):
        meter.see(since_s, 50)
        seen.append(meter.trust)
    assert seen == [RECOVERING, RECOVERING, SOUND]


def test_a_meter_that_falls_silent_is_lost_and_not_frozen():
    meter = frozen(0.5)
    meter.see(13, 50, answers=False)
    assert meter.trust == LOST
    meter.shown_kw = 0.6
    meter.see(14, 50)
    assert meter.trust == (True, False, False)


def test_only_a_reply_counts_against_it():
    meter = Meter()
    assert (meter.see(1, 50, answers=False), meter.is_doubted) == (30, False)
    meter.see(2, 50)
    assert meter.see(5, 50) == meter.see(7, 50, answers=False) == 10


def test_a_meter_that_has_never_answered_has_no_value_to_keep():
    cycle = row(Cycle, meter__at_s=-INF, stillness__value_kw=NAN)
    watch_stillness(cycle, 0)
    assert math.isnan(cycle.stillness.value_kw)


@SIDES
@pytest.mark.parametrize(("back_kw", "is_doubted"), [(25, True), (24.9, False)])
def test_doubt_ends_if_the_devices_come_back_within_half_the_leeway(side, back_kw, is_doubted):
    meter = Meter(side)
    meter.see(1, 50)
    meter.see(2, back_kw)
    assert meter.is_doubted == is_doubted


@pytest.mark.parametrize(
    ("shown_kw", "leeway_kw", "held_kw"), [(7.5, 0.5, 0.5), (7, 0.5, 2), (0, 0.5, 2), (7, 3, 3)]
)
def test_a_whole_number_has_a_leeway_of_2_kw_at_least(shown_kw, leeway_kw, held_kw):
    assert Meter(1, shown_kw, leeway_kw).see(1, 50) == held_kw


@SIDES
def test_a_move_counts_only_once_all_that_the_meter_may_be_showing_is_past_the_leeway(side):
    meter = Meter(side)
    meter.see(1, 30, 90)
    assert not meter.is_doubted


@SIDES
@pytest.mark.parametrize(("answers", "moved_kw"), [(True, 20), (False, 50)])
def test_a_reply_narrows_down_what_the_devices_gave_at_the_start(side, answers, moved_kw):
    meter = Meter(side, start_kw=(20, 60))
    meter.see(1, 25, 30, answers=answers)
    assert meter.see(2, 90) == moved_kw


@SIDES
@pytest.mark.parametrize(
    ("since_s", "fields", "excused_kw"), [(2, {}, 15), (2.1, {}, 0), (2.1, {"base_is_new": True}, 15)]
)
def test_a_surprise_is_excused_if_the_meter_may_have_shown_it_first(side, since_s, fields, excused_kw):
    for direction, moved_kw in ((1, 10 + excused_kw), (-1, -10)):
        meter = Meter(side)
        meter.see(since_s, 20, surprise_kw=15, **fields)
        assert meter.see(3, 20 + direction * 70, base_is_new=False) == moved_kw


def test_a_new_value_forgets_what_was_excused():
    meter = Meter()
    meter.see(1, 20, surprise_kw=15)
    meter.shown_kw = 1.5
    meter.see(2, 20, surprise_kw=15)
    assert meter.see(3, 90) == 10


@pytest.mark.parametrize(
    ("shown_kw", "since_s", "trust"), [(0, 608.9, FROZEN), (0, 609, RECOVERING), (1, 609, FROZEN)]
)
def test_only_one_that_froze_at_zero_is_tried_again(shown_kw, since_s, trust):
    meter = frozen(shown_kw)
    meter.see(since_s - 1, 50)
    meter.see(since_s, 50)
    assert meter.trust == trust


def test_a_sound_meter_at_zero_is_not_tried_afresh_in_each_cycle():
    assert Meter(shown_kw=0).see(700, 50) == 10
