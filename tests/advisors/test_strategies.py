"""What the rules advise, against answers worked out by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from edge.advisors import Battery, History
from edge.advisors.dispatcher import Dispatcher
from edge.advisors.forecast import seasonal
from edge.advisors.history import without_gaps
from edge.advisors.rules import Rules
from edge.advisors.strategies import DECIDERS
from tests.advisors.support import HOUR_MS, MIDNIGHT_MS, battery, evening_peaks, task

NOON_MS = MIDNIGHT_MS + 12 * HOUR_MS


def band_kw(**changes):
    action = Rules().advise(task(**changes)).action
    return action.grid_min_kw, action.grid_max_kw


def test_peak_shaving_spreads_the_charge_over_the_peak():
    """4 kWh over two hours take 2 kW off 6."""
    assert band_kw() == approx((-4, -4), abs=0.11)


def test_peak_shaving_counts_on_charging_before_the_peak():
    assert band_kw(batteries={"battery": battery(stored_kwh=0)}) == approx((-4, -4), abs=0.11)


def test_peak_shaving_asks_no_more_than_the_rating_can_give():
    low_kw, _ = band_kw(batteries={"battery": battery(rating_kw=0.5)})
    assert -5.5 <= low_kw <= -1


def test_a_peak_that_has_happened_is_not_shaved_again():
    assert band_kw(peak_kw=7.0) == (-7, -7)


def test_peak_shaving_stays_inside_the_connection():
    assert band_kw(grid_min_kw=-3.0) == (-3, -3)


def test_self_consumption_keeps_charge_back_for_the_evening():
    low_kw, high_kw = band_kw(strategy="self_consumption")
    assert (low_kw, high_kw) == approx((-4, 0), abs=0.11)


@pytest.mark.parametrize(
    "changes",
    [
        {"history": evening_peaks(NOON_MS, peak_kw=1.0)},
        {"batteries": {"battery": battery(stored_kwh=40, capacity_kwh=40)}},
        {"window_to_ms": NOON_MS + 4 * HOUR_MS},
        {"at_h": 21},
    ],
    ids=["no peak", "charge to spare", "the window ends before it", "the peak is over"],
)
def test_self_consumption_covers_all_import_if_no_peak_needs_the_charge(changes):
    assert band_kw(strategy="self_consumption", **changes) == (0, 0)


def test_balancing_moves_charge_from_the_fuller_battery_at_the_weaker_ones_rating():
    batteries = {"full": battery(9, 10, rating_kw=5), "low": battery(2, 20, rating_kw=3)}
    action = Rules().advise(task("soc_balancing", batteries=batteries)).action
    assert action.p_kw == approx({"full": 3, "low": -3})
    assert (action.grid_min_kw, action.grid_max_kw) == (None, None)


def test_balanced_batteries_rest():
    batteries = {"small": battery(5, 10), "large": battery(10.1, 20)}
    assert Rules().advise(task("soc_balancing", batteries=batteries)).action.p_kw == {"small": 0, "large": 0}


def test_confidence_grows_with_the_history():
    confidences = [
        Rules().advise(task(history=evening_peaks(NOON_MS, days))).confidence for days in (0, 2, 7)
    ]
    assert confidences == approx([0, 2 / 7, 1])


def test_the_seasonal_forecast_is_the_mean_of_the_last_seven_days():
    day_numbers = np.repeat(np.arange(20.0), 48)
    forecast = seasonal(History(MIDNIGHT_MS, day_numbers, np.tile(np.arange(48.0), 20)))
    assert forecast["load"][1] == approx(16)
    assert forecast["pv"] == approx(np.tile(np.arange(48), (3, 1)))


def test_a_gap_takes_the_same_time_of_the_nearest_day():
    values = np.repeat([1.0, 2.0, 3.0], 48)
    values[[0, 50, 7, 55, 103]] = np.nan
    assert without_gaps(values)[[0, 50, 7]] == approx([2, 1, np.nanmean(values)])


@st.composite
def batteries(draw):
    low_kw, high_kw = sorted(draw(st.tuples(st.floats(-50, 50), st.floats(-50, 50))))
    capacity_kwh = draw(st.floats(0.01, 1000))
    stored_kwh = capacity_kwh * draw(st.floats(0, 1))
    return Battery(capacity_kwh=capacity_kwh, stored_kwh=stored_kwh, min_kw=low_kw, max_kw=high_kw)


@settings(max_examples=150)
@given(
    strategy=st.sampled_from(list(DECIDERS)),
    some=st.dictionaries(st.sampled_from("abc"), batteries(), min_size=1),
    base_kw=st.floats(-1e4, 1e4),
    grid_kw=st.tuples(st.floats(-100, 100), st.floats(-100, 100)).map(sorted),
    days=st.sampled_from([0, 1, 14]),
    left_ms=st.integers(1, 72 * HOUR_MS),
)
def test_the_rules_always_have_an_answer_inside_the_task(strategy, some, base_kw, grid_kw, days, left_ms):
    limits = {"grid_min_kw": grid_kw[0], "grid_max_kw": grid_kw[1], "window_to_ms": NOON_MS + left_ms}
    asked = task(strategy, batteries=some, base_kw=base_kw, history=evening_peaks(NOON_MS, days), **limits)
    (attempt,) = Dispatcher(None).advise(asked)
    assert (attempt.verdict, attempt.detail) == (None, None)
