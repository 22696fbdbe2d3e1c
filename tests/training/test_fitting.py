from dataclasses import replace

import numpy as np
import onnx
import pytest
from pytest import approx

from edge.advisors.forecast import errors_kw, seasonal
from edge.advisors.history import DAY_MS, STEP_MS, History
from edge.advisors.models.runtime import Session
from edge.advisors.models.vetting import check_file
from edge.training.errors import TooLittleHistory
from edge.training.fitting import train
from edge.training.span import trained_span
from tests.training.support import first_days, ms, office

pytestmark = pytest.mark.heavy

SITE = office(77)
TRAINED = first_days(SITE, 56)


@pytest.fixture(scope="module")
def model():
    return train(TRAINED)


def origins_ms(history, first_day, step=0):
    return range(history.start_ms + first_day * DAY_MS + step * STEP_MS, history.end_ms - DAY_MS, DAY_MS)


def share_of_the_rules_error(model, history, origins):
    return errors_kw(Session(model), history, origins)["load"] / errors_kw(seasonal, history, origins)["load"]


def test_the_file_is_small_standard_and_says_what_it_was_trained_on(model):
    check_file(model)
    onnx.checker.check_model(model, full_check=True)
    assert len(model) < 50_000
    assert trained_span(model) == (ms("2027-01-04"), ms("2027-03-01"))


@pytest.mark.parametrize("step", [0, 13, 24, 41])
def test_it_learns_the_weekend_from_any_time_of_day(model, step):
    assert share_of_the_rules_error(model, SITE, origins_ms(SITE, 56, step)) < 0.55


def test_a_tenth_of_unseen_values_lies_on_each_side_of_the_band(model):
    session, origins = Session(model), origins_ms(SITE, 56, 7)
    quantiles_kw = np.hstack([session(SITE.before(each))["load"] for each in origins])
    truth_kw = np.hstack([SITE.before(each + DAY_MS, 48).load_kw for each in origins])
    assert (truth_kw < quantiles_kw).mean(axis=1) == approx([0.1, 0.5, 0.9], abs=0.07)


def test_a_departure_from_the_usual_moves_the_next_hour_and_fades(model):
    raised = replace(TRAINED, load_kw=TRAINED.load_kw + np.append(np.zeros(len(TRAINED) - 4), [0.4] * 4))
    change_kw = Session(model)(raised)["load"][1] - Session(model)(TRAINED)["load"][1]
    assert change_kw[0] > 0.2
    assert abs(change_kw[24]) < 0.05


def test_pv_is_never_negative_and_is_zero_at_night(model):
    pv_kw = Session(model)(TRAINED)["pv"]
    assert pv_kw.min() == pv_kw[:, :12].max() == 0
    assert pv_kw[0, 24] > 0.5


def test_a_site_a_thousand_times_the_size_gets_a_thousand_times_the_forecast(model):
    large = History(TRAINED.end_ms, 1000 * TRAINED.load_kw, 1000 * TRAINED.pv_kw)
    expected, found = Session(model)(TRAINED), Session(train(large))(large)
    for quantity in ("load", "pv"):
        assert found[quantity] == approx(1000 * expected[quantity], abs=0.5)


def test_a_flat_load_without_pv_is_forecast_as_it_is():
    flat = History(TRAINED.end_ms, np.full(28 * 48, 7.0), np.zeros(28 * 48))
    forecast = Session(train(flat))(flat)
    assert forecast["load"] == approx(7.0)
    assert not forecast["pv"].any()


@pytest.mark.parametrize("period_days", [1, 7])
def test_a_history_that_repeats_exactly_is_forecast_as_it_is(period_days):
    angles = 2 * np.pi * np.arange(28 * 48) / 48
    site = History(TRAINED.end_ms, 20 + 10 * np.sin(angles / period_days), np.maximum(0, 50 * np.sin(angles)))
    forecast = Session(train(site))(site)
    assert forecast["load"][1] == approx(site.load_kw[:48], abs=0.1)
    assert forecast["pv"] == approx(np.tile(site.pv_kw[:48], (3, 1)), abs=0.1)


def test_gaps_and_a_change_of_the_clocks_leave_it_ahead_of_the_rule():
    site = office(84, start="2027-02-01")  # the clocks change on day 55
    lost = np.random.default_rng(2).random(len(site)) < 0.1
    lost[30 * 48 : 34 * 48] = True
    site.load_kw[lost] = site.pv_kw[lost] = np.nan
    assert share_of_the_rules_error(train(first_days(site, 63)), site, origins_ms(site, 63)) < 0.8


def test_one_wild_reading_does_not_spoil_the_training():
    spiked = replace(TRAINED, load_kw=TRAINED.load_kw.copy())
    spiked.load_kw[40 * 48 + 20] = 65_535
    assert share_of_the_rules_error(train(spiked), SITE, origins_ms(SITE, 56)) < 0.55


def test_a_history_with_no_values_is_forecast_as_zero(model):
    forecast = Session(model)(TRAINED.before(TRAINED.start_ms))
    assert not np.any([forecast["load"], forecast["pv"]])


def test_too_short_a_history_is_refused():
    with pytest.raises(TooLittleHistory, match=r"holds 27\.9 days of values; training needs 28"):
        train(TRAINED.before(TRAINED.end_ms, 28 * 48 - 1))


def test_too_scattered_a_history_is_refused():
    values_kw = np.tile([1.0, np.nan, np.nan], 30 * 48)
    with pytest.raises(TooLittleHistory, match="too many gaps"):
        train(History(TRAINED.end_ms, values_kw, values_kw))
