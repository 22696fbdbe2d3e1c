"""What a device says of itself. `stale_after_s` is 3 s."""

import math

import pytest

from edge.control.condition import is_asleep, is_unavailable, live_range_kw, notice_condition, watch_condition
from edge.control.image import Kind
from edge.control.signals import watch
from tests.kernel.rows import device, put

INF, NAN = math.inf, math.nan
PLAIN = {"p_kw": 5, "max_charge_kw": INF, "max_discharge_kw": INF, "available": 1, "asleep": 0}
NIGHT = {"p_kw": NAN, "asleep": 1}
LIMITS = {"max_charge_kw": 30, "max_discharge_kw": 40}


def new(kind=Kind.BATTERY, **fields):
    unread = {"power__at_s": -INF, "condition__low_kw": -INF, "condition__high_kw": INF}
    return device(spec__kind=kind, spec__stale_after_s=3, **unread | fields)


def hear(unit, now_s, at_s=None, **says):
    put(unit.reading, at_s=at_s or now_s, **PLAIN | says)
    notice_condition(unit)
    watch(unit.power, unit.reading.p_kw, unit.reading.at_s, 3, now_s)
    if unit.has_condition:
        watch_condition(unit, now_s)
    return unit


@pytest.mark.parametrize("point", PLAIN)
def test_any_point_beside_power_is_noticed(point):
    assert hear(new(), 10, **{point: 0.5}).has_condition == (point != "p_kw")


def test_a_first_missing_value_is_ridden_through_from_the_last_plain_reply_and_no_longer():
    unit = hear(new(), 10)
    usable = [hear(unit, now_s, available=NAN).condition.signal.usable for now_s in (12, 13, 13.1)]
    assert usable == [True, True, False]


RANGES = {
    "battery": (Kind.BATTERY, LIMITS, (-30, 40)),
    "full and empty": (Kind.BATTERY, dict.fromkeys(LIMITS, 0), (0, 0)),
    "PV": (Kind.PV, LIMITS | {"max_charge_kw": NAN}, (-INF, 40)),
    "load": (Kind.LOAD, dict.fromkeys(LIMITS, NAN), (-INF, INF)),
    "faulted battery": (Kind.BATTERY, LIMITS | {"available": 0}, (0, 0)),
    "faulted load": (Kind.LOAD, {"available": 0}, (-INF, INF)),
}


@pytest.mark.parametrize(("kind", "says", "range_kw"), RANGES.values(), ids=RANGES)
def test_the_range_of_each_kind(kind, says, range_kw):
    unit = hear(new(kind), 10, **says)
    assert (live_range_kw(unit), unit.condition.signal.usable) == (range_kw, True)


@pytest.mark.parametrize("missing", [NAN, -0.5])
@pytest.mark.parametrize("point", [*LIMITS, "available"])
def test_the_last_good_value_stands(point, missing):
    condition = hear(
        hear(new(), 10, **LIMITS, available=0), 11, **LIMITS | {"available": 0, point: missing}
    ).condition
    assert (condition.low_kw, condition.high_kw, condition.faulted, condition.signal.at_s) == (
        -30,
        40,
        True,
        10,
    )


def test_a_fault_counts_until_twice_the_stale_time_after_it():
    unit = hear(new(), 10, available=0)
    assert [is_unavailable(hear(unit, now_s)) for now_s in (11, 15.9, 16)] == [True, True, False]


@pytest.mark.parametrize(("p_kw", "kept_kw"), [(5, 40), (NAN, 0)])
def test_it_may_keep_to_its_limit_before_it_is_told_to(p_kw, kept_kw):
    assert hear(new(output__p_kw=90), 10, p_kw=p_kw, **LIMITS).belief.setpoints.high == kept_kw


SLEEPERS = {
    "PV at night": (Kind.PV, NIGHT, 10, True),
    "a battery": (Kind.BATTERY, NIGHT, 10, False),
    "it has a power value": (Kind.PV, {"asleep": 1, "available": NAN}, 10, False),
    "it does not say so": (Kind.PV, {"p_kw": NAN, **LIMITS}, 10, False),
    "its reply is old": (Kind.PV, NIGHT, 7, True),
    "too old": (Kind.PV, NIGHT, 6.9, False),
}


@pytest.mark.parametrize(("kind", "says", "at_s", "sleeps"), SLEEPERS.values(), ids=SLEEPERS)
def test_what_is_asleep(kind, says, at_s, sleeps):
    assert is_asleep(hear(new(kind), 10, at_s, **says)) == sleeps


def test_sleep_begins_when_its_power_is_stale_and_ends_when_that_is_usable():
    unit = hear(new(Kind.PV), 10)
    replies = [(13, NIGHT), (14, NIGHT), (15, {}), (19.9, {}), (20, {})]
    assert [is_asleep(hear(unit, now_s, **says)) for now_s, says in replies] == [
        False,
        True,
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("point", ["p_kw", "available"])
def test_one_that_wakes_without_a_value_is_asleep_no_longer(point):
    unit = hear(new(Kind.PV), 10, **NIGHT, available=NAN)
    assert not is_asleep(hear(unit, 11, **{point: NAN}))


def test_it_is_still_waking_until_its_limits_are_usable_too():
    unit = hear(new(Kind.PV), 10, **NIGHT)
    put(unit.condition.signal, usable_from_s=20)
    assert [is_asleep(hear(unit, now_s)) for now_s in (11, 19.9, 20)] == [True, True, False]
