import math

import pytest
from pytest import approx

from edge.control.image import Cycle, Device, Kind, Node, Signal
from edge.control.kernel import NONE
from edge.control.observe import _expected_kw, observe
from edge.control.signals import watch
from tests.kernel.rows import put, row, staged, table, unit

INF, NAN = math.inf, math.nan
SIDES = pytest.mark.parametrize("side", [1, -1])


def test_a_value_stands_until_it_is_stale_and_returns_after_twice_that_time():
    signal, states = row(Signal, at_s=-INF, usable_from_s=-INF), []
    readings = [(NAN, 9, 9), (1, 10, 10), (2, 10, 11), (3, 99, 12), (NAN, 13, 13), (NAN, 14, 14)]
    readings += [(4, 15, 15), (5, 19.5, 19.5), (6, 20, 20)]
    for value, at_s, now_s in readings:
        watch(signal, value, at_s, 3, now_s)
        states.append((signal.value, sum((signal.is_new, signal.fresh, signal.usable))))
    assert states == [(0, 0), (1, 3), (1, 2), (1, 2), (1, 2), (1, 0), (4, 2), (5, 2), (6, 3)]


class Site:
    """A group of 40 kW in a group of 60 kW, behind a meter with 80 kW. The first device is innermost."""

    def __init__(self, *units):
        unread = {"power__at_s": -INF, "soc__at_s": -INF, "power__fresh": False, "spec__stale_after_s": 3}
        unread |= {"belief__setpoints__span_s": 1, "spec__kws_per_pct": 100, "spec__least_slack_kw": 2}
        self.devices = table(Device, *(each | unread | {"spec__node": 2 * n} for n, each in enumerate(units)))
        limits = ((40, 1), (60, 2), (80, NONE))
        self.nodes = table(Node, *({"min_kw": -kw, "max_kw": kw, "parent": up} for kw, up in limits))
        meter = {"meter_range_kw": 500, "meter_stale_after_s": 3, "meter__at_s": -INF}
        self.cycle = row(Cycle, elapsed_s=2, device_sums__span_s=1, **meter)

    def read(self, now_s, meter_kw, *powers_kw, soc_pct=50):
        put(self.cycle, now_s=now_s, meter_reading__at_s=now_s, meter_reading__p_kw=meter_kw)
        for device, p_kw in zip(self.devices, powers_kw, strict=True):
            put(device, reading__at_s=now_s, reading__p_kw=p_kw, reading__soc_pct=soc_pct)
        observe(self.cycle, self.devices, self.nodes)
        return self

    def room_kw(self, side=1):
        """Under each limit: against that side, and toward it."""
        return [tuple(sorted((side * node.low_kw, side * node.high_kw))) for node in self.nodes]


@SIDES
def test_what_is_plausible(side):
    def believed(meter_kw, p_kw, soc_pct):
        site = Site(unit()).read(10, side * meter_kw, side * p_kw, soc_pct=50 + side * soc_pct)
        return site.cycle.meter.fresh, site.devices[0].power.fresh, site.devices[0].soc.fresh

    assert (believed(500, 150, 50), believed(500.5, 150.5, 50.5)) == ((True,) * 3, (False,) * 3)


def test_an_unread_state_of_charge_goes_by_the_setpoint():
    site = Site(unit(output__p_kw=30), unit(spec__kind=Kind.PV, output__p_kw=30)).read(10, 0, 30, 30)
    assert site.devices[0].soc.value == 50
    assert site.read(12, 0, 30, 30, soc_pct=NAN).devices["soc"]["value"] == approx([49.4, 0])


STARTS = {
    "a battery": (unit(), 30, 30),
    "past its rating": (unit(), 120, 100),
    "unread": (unit(spec__safe_kw=5), NAN, 5),
    "a load": (staged(spec__safe_kw=-90), -40, -90),
    "a load that may have been shed": (staged(spec__safe_kw=-90, may_be_shed=True), -40, -60),
}


@pytest.mark.parametrize(("fields", "power_kw", "setpoint_kw"), STARTS.values(), ids=STARTS)
def test_the_first_setpoint_is_what_the_device_is_found_doing(fields, power_kw, setpoint_kw):
    assert Site(fields | {"output__p_kw": NAN}).read(10, 0, power_kw).devices[0].output.p_kw == setpoint_kw


@SIDES
def test_the_base_and_each_devices_bias_take_room(side):
    site = Site(unit(), unit()).read(10, side * 10, 0, 0).read(12, side * 15, side * 3, side * 2)
    assert site.cycle.base_kw == side * 10
    assert site.room_kw(side) == [(-40, 37), (-60, 57), (-90, 65)]


def test_without_a_meter_only_the_groups_bind():
    assert Site(unit()).read(10, NAN, 0).room_kw() == [(-40, 40), (-60, 60), (-INF, INF)]


@SIDES
def test_a_late_meter_is_no_load_step_but_a_real_one_shows_at_once(side):
    site = Site(unit()).read(10, 7, 0)
    put(site.devices[0], output__p_kw=side * 30)
    assert site.read(10.1, 7, side * 30).cycle.base_kw == 7
    assert site.read(10.2, 7 + side * 30, side * 30).cycle.base_kw == 7
    assert site.read(10.3, 7 + side * 50, side * 30).cycle.base_kw == 7 + side * 20
    assert site.read(12, NAN, side * 35).cycle.base_kw == 7 + side * 20  # an old reading says nothing new


@SIDES
def test_a_device_that_comes_back_may_still_follow_what_it_was_told_before(side):
    site = Site(unit(output__p_kw=side * 5), unit()).read(10, 7, NAN, 0).read(10.1, 7, side * 30, 0)
    belief = site.devices[0].belief
    assert (belief.low_kw, belief.high_kw)[::side] == (side * 5, side * 30)
    assert (belief.bias_kw, site.cycle.base_kw) == (0, 7 - side * 30)
    assert site.read(10.2, 7 + side * 3, side * 30, 0).cycle.base_kw == 7 - side * 27
    assert site.read(10.3, 7 - side * 30, side * 30, 0).cycle.base_kw == 7 - side * 35


@SIDES
def test_it_is_believed_afresh_and_has_time_to_reach_its_setpoint(side):
    site = Site(unit(output__p_kw=side * 30, belief__reach_kw=1)).read(10, 0, 0)
    belief = site.devices[0].belief
    assert (belief.low_kw, belief.high_kw)[::side] == (0, side * 30)
    assert (belief.setpoints.low, belief.setpoints.high)[::side] == (0, side * 30)


@SIDES
def test_a_lost_device_does_not_make_a_late_meter_a_load_step(side):
    site = Site(unit(), unit()).read(10, 7, 0, NAN)
    put(site.devices[0], output__p_kw=side * 30)
    assert site.read(10.1, 7, side * 30, NAN).cycle.base_kw == 7


@pytest.mark.parametrize(("p_kw", "may_hold_kw"), [(0, 0), (NAN, 30)])
def test_a_dead_device_forgets_its_old_setpoints_only_if_it_still_answers(p_kw, may_hold_kw):
    site = Site(unit(output__p_kw=30)).read(10, 30, 30)
    put(site.devices[0], dead=True, output__p_kw=0)
    assert site.read(14, 0, p_kw).devices[0].belief.setpoints.high == may_hold_kw


def test_a_meter_that_comes_back_starts_the_base_afresh():
    site = Site(unit()).read(10, NAN, 0)
    put(site.devices[0], output__p_kw=30)
    assert site.read(10.1, 25, 20).cycle.base_kw == 5


@SIDES
@pytest.mark.parametrize(("setpoint_kw", "room_kw"), [(25, (-28, 27)), (5, (-28, 40)), (-5, (-23, 40))])
def test_groups_keep_room_for_all_that_a_lost_member_may_do(side, setpoint_kw, room_kw):
    """Last seen at 12 kW when told 10, and then sent another setpoint. It is counted at 12 kW."""
    site = Site(unit(output__p_kw=side * 10)).read(10, 0, side * 10).read(12, 0, side * 12)
    put(site.devices[0], output__p_kw=side * setpoint_kw)
    site.read(16, side * 12, NAN)
    put(site.devices[0], output__p_kw=side * 10)
    low_kw, high_kw = room_kw
    assert site.read(17, side * 12, NAN).room_kw(side) == [room_kw, (low_kw - 20, high_kw + 20), (-80, 80)]


def test_a_dead_device_gives_nothing_and_takes_no_room():
    site = Site(unit(output__p_kw=30)).read(10, 30, 30)
    put(site.devices[0], dead=True)
    power = site.read(11, 0, 30).devices[0].power
    assert (power.value, power.fresh, power.usable) == (0, False, False)
    assert site.room_kw() == [(-40, 40), (-60, 60), (-80, 80)]


# It gives 20 kW and may be at 15 to 25. It can reach 40 kW, and gives 3 kW more than it is told.
BELIEF = {"belief__low_kw": 15, "belief__high_kw": 25, "belief__reach_kw": 40, "belief__bias_kw": 3}
UNLIMITED = {"condition__low_kw": -INF, "condition__high_kw": INF}
EXPECTED = {
    "told to rise past its reach": (60, {}, (15, 43)),
    "told to fall": (-10, {}, (-7, 25)),
    "lost": (60, {"power__fresh": False}, (20, 20)),
    "inside its live limit": (30, {"has_condition": True, "condition__high_kw": 30}, (15, 33)),
    "outside it": (10, {"has_condition": True, "condition__high_kw": 10}, (20, 20)),
}


@pytest.mark.parametrize(("setpoint_kw", "fields", "range_kw"), EXPECTED.values(), ids=EXPECTED)
def test_which_next_readings_its_setpoints_would_explain(setpoint_kw, fields, range_kw):
    battery = unit(power__value=20, output__p_kw=setpoint_kw, **BELIEF | UNLIMITED | fields)
    assert _expected_kw(row(Device, **battery)) == range_kw


def test_the_meters_test_is_told_what_no_setpoint_explains():
    site = Site(unit(), unit()).read(10, 7, 0, 0)
    put(site.cycle.stillness, late_for_s=2)
    put(site.devices[0], output__p_kw=30)
    assert site.read(11, 7, 42, -5).cycle.stillness.late_kw == (42 - 30) - 5
