"""Stages and ramps."""

import math

import pytest
from pytest import approx

from edge.control.image import Cycle, Device, Mode, Rule
from edge.control.ramps import ramp_range_kw
from edge.control.stages import level_at_or_above, level_at_or_below, must_dwell, note_stage
from tests.kernel.rows import device, put, row, ruling, staged


def load(**fields):
    return row(Device, **staged(**{"demand__p_kw": -90, "staging__released_s": -math.inf} | fields))


@pytest.mark.parametrize(
    ("setpoint_kw", "below_kw", "above_kw"),
    [
        (-99, -90, -90),
        (-70, -90, -60),
        (-60 - 1e-9, -60, -60),
        (-60 + 1e-9, -60, -60),
        (-1, -30, 0),
        (5, 0, 0),
    ],
)
def test_the_levels_around_a_setpoint(setpoint_kw, below_kw, above_kw):
    unit = load()
    assert (level_at_or_below(unit, setpoint_kw), level_at_or_above(unit, setpoint_kw)) == (
        below_kw,
        above_kw,
    )
    assert level_at_or_below(device(), setpoint_kw) == level_at_or_above(device(), setpoint_kw) == setpoint_kw


@pytest.mark.parametrize(("now_s", "range_kw"), [(102.9, (-60, -60)), (103, (-90, -30)), (999, (-90, -30))])
def test_a_load_moves_one_stage_once_its_ramp_would_have_covered_it(now_s, range_kw):
    unit = load(spec__ramp_kw_per_s=10, output__p_kw=-60, changed_s=100)
    assert ramp_range_kw(row(Cycle, now_s=now_s), unit) == range_kw


RAMPS = {
    "a cycle's worth": (0.1, {}, (49, 51)),
    "a late cycle earns two at most": (5, {}, (48, 52)),
    "a cap beyond reach falls from the reach": (0.1, {"belief__reach_kw": 20}, (19, 51)),
    "so does a load's": (0.1, {"belief__reach_kw": 20, "belief__side": -1, "output__p_kw": -50}, (-51, -19)),
    "a stop has no ramp": (0.1, {"output__mode": Mode.STOP}, (-math.inf, math.inf)),
    "nor stages": (0.1, staged(output__mode=Mode.STOP), (-math.inf, math.inf)),
}


@pytest.mark.parametrize(("elapsed_s", "fields", "range_kw"), RAMPS.values(), ids=RAMPS)
def test_a_ramp_of_10_kw_a_second(elapsed_s, fields, range_kw):
    unit = device(**{"output__p_kw": 50} | fields | {"spec__ramp_kw_per_s": 10})
    assert ramp_range_kw(row(Cycle, period_s=0.1, elapsed_s=elapsed_s), unit) == approx(range_kw)


@pytest.mark.parametrize(("unchanged_s", "stride_kw"), [(0, 1), (2, 20), (60, 30)])
def test_a_setpoint_that_may_change_only_every_3_s_strides_as_far_as_it_has_waited(unchanged_s, stride_kw):
    unit = device(spec__ramp_kw_per_s=10, restraint__min_interval_s=3, changed_s=100 - unchanged_s)
    cycle = row(Cycle, period_s=0.1, elapsed_s=0.1, now_s=100, any_timed=True)
    assert ramp_range_kw(cycle, unit) == approx((-stride_kw, stride_kw))


def end_cycle(unit, level_kw, now_s, forced=False):
    note_stage(put(unit, staging__forced=forced), level_kw, now_s)
    put(unit, output__p_kw=level_kw, output__verdict__rule=Rule.NONE)


def test_a_shed_stage_is_released_after_5_s_of_unbroken_room():
    unit = load(output__p_kw=-90)
    end_cycle(unit, -60, 100, forced=True)
    assert must_dwell(unit, 102)
    end_cycle(unit, -60, 102)
    assert must_dwell(unit, 104)
    assert ruling(unit.output.verdict) == ("STAGE_DWELL", 5, 4)
    end_cycle(unit, -60, 104)
    end_cycle(unit, -60, 104.5)  # with no room
    assert must_dwell(unit, 109.25)
    assert not must_dwell(put(unit, output__verdict__rule=Rule.NONE), 109.5)
    assert ruling(unit.output.verdict) is None


def test_each_stage_waits_afresh_until_the_load_has_what_is_asked():
    unit = load(output__p_kw=-90, demand__p_kw=-100, demand__low_kw=-70)
    end_cycle(unit, 0, 100, forced=True)
    for level_kw, now_s, waits in ((-30, 110, True), (-60, 120, False)):
        assert not must_dwell(unit, now_s)
        end_cycle(unit, level_kw, now_s)
        assert must_dwell(unit, now_s + 1) == waits


def test_a_load_that_is_only_ramping_does_not_wait():
    unit = load(output__p_kw=0)
    end_cycle(unit, -30, 100)
    assert not must_dwell(unit, 101)
    end_cycle(unit, 0, 102, forced=True)
    assert must_dwell(unit, 103)
    assert unit.output.verdict.limit == 5  # what was taken back was no release


def test_the_wait_does_not_hide_another_verdict():
    unit = load(staging__curbed=True, output__verdict__rule=Rule.PERMIT_KW)
    assert must_dwell(unit, 1)
    assert unit.output.verdict.rule == Rule.PERMIT_KW


def test_each_release_taken_back_within_five_minutes_makes_the_wait_six_times_as_long():
    unit, now_s, waits_s = load(output__p_kw=-90), 10_000, []
    for lasted_s in (0, 299, 1, 1, 1, 1, 300):
        now_s += lasted_s
        end_cycle(unit, -60, now_s, forced=True)
        end_cycle(unit, -60, now_s + 1, forced=True)
        must_dwell(unit, now_s + 2)
        waits_s.append(unit.output.verdict.limit)
        now_s += 2000
        end_cycle(unit, -90, now_s)
    assert waits_s == [5, 30, 180, 1080, 1800, 1800, 5]


def test_holding_a_stage_is_no_release():
    unit = load(output__p_kw=-60, staging__curbed=True)
    end_cycle(unit, -60, 100, forced=True)
    end_cycle(unit, -30, 101, forced=True)
    must_dwell(unit, 102)
    assert unit.output.verdict.limit == 5


def test_a_stage_that_a_plan_sheds_takes_back_no_release():
    unit = load(output__p_kw=-60, staging__curbed=True, staging__released_s=99)
    end_cycle(unit, -30, 100)
    must_dwell(unit, 101)
    assert unit.output.verdict.limit == 5


def test_being_forced_lasts_one_cycle():
    unit = load(output__p_kw=-90, staging__forced=True)
    note_stage(unit, -60, 0)
    note_stage(unit, -90, 100)
    assert not must_dwell(unit, 101)
