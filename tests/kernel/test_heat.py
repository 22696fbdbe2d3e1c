"""The ONAF transformer of IEC 60076-7's worked example, against its equations written out again."""

import math

import pytest
from pytest import approx

from edge.control.image import Rule, Verdict
from edge.control.network.heat import rule_on_heat, warm
from edge.control.network.image import Heat
from tests.kernel.rows import put, row

AHEAD_MIN = (15, 7.5, 3.75, 1.875)


def transformer(oil_c=38.3, winding_k=0, flow_k=0, **fields):
    constants = {"oil_exponent": 0.8, "winding_exponent": 1.3, "k21": 2, "oil_s": 4500, "winding_s": 840}
    constants |= {"flow_s": 4500, "top_oil_rise_k": 38.3, "loss_ratio": 1000, "hot_spot_gradient_k": 20.3}
    constants |= {"max_hot_spot_c": 120, "max_top_oil_c": 105, "most_load": 4, "allowed_load": 4}
    state = {"ambient_c": 25.6, "measured_oil_c": math.nan, "top_oil_c": oil_c}
    heat = row(Heat, **constants | state | {"winding_k": winding_k, "flow_k": flow_k} | fields)
    for horizon, minutes in zip(heat.horizons, AHEAD_MIN, strict=True):
        put(
            horizon,
            oil=math.exp(-minutes / 75),
            winding=math.exp(-minutes / 14),
            flow=math.exp(-minutes / 75),
        )
    return heat


def temperatures(heat):
    return heat.top_oil_c, heat.top_oil_c + heat.winding_k - heat.flow_k


def after(heat, load, minutes):
    """The top oil and the hot spot."""
    steady_c = 25.6 + 38.3 * ((1 + heat.loss_ratio * load**2) / (1 + heat.loss_ratio)) ** 0.8
    gradient_k, slow, quick = 20.3 * load**1.3, 1 - math.exp(-minutes / 75), 1 - math.exp(-minutes / 14)
    oil_c = heat.top_oil_c + (steady_c - heat.top_oil_c) * slow
    winding_k = heat.winding_k + (heat.k21 * gradient_k - heat.winding_k) * quick
    return oil_c, oil_c + winding_k - heat.flow_k - ((heat.k21 - 1) * gradient_k - heat.flow_k) * slow


def test_the_worked_example():
    heat, hot_spots_c = transformer(), []
    for load, minutes in ((1, 190), (0.6, 175), (1.5, 135), (0.3, 205), (2.1, 25), (0, 15)):
        warm(heat, load, 60 * minutes)
        hot_spots_c.append(temperatures(heat)[1])
    assert hot_spots_c == approx([83.8, 54.0, 128.05, 37.54, 138.6, 75.3], abs=0.11)


@pytest.mark.parametrize(("before", "now"), [(1.4, 0.5), (0.5, 1.4)])
def test_time_down_counts_once_at_the_higher_of_the_loads_around_it(before, now):
    heat = transformer(load=before, unaccounted_s=1200, k21=3, loss_ratio=5)
    expected_c = after(heat, 1.4, 20)
    for _ in range(2):
        warm(heat, now, 0)
        assert (temperatures(heat), heat.load) == (approx(expected_c), now)


@pytest.mark.parametrize(
    ("saved", "expected_c"),
    [((-math.inf, 0, 0), (63.9, 84.2)), ((90, 50, 25), (90, 115)), ((90, 30, 25), (90, 110.3))],
)
def test_an_unknown_history_is_at_least_as_hot_as_the_first_load_would_make_it(saved, expected_c):
    heat = transformer(*saved, history_unknown=True, k21=3)
    warm(heat, 1, 0)
    assert temperatures(heat) == approx(expected_c)
    warm(heat, 3, 0)
    assert temperatures(heat) == approx(expected_c)


def test_a_saved_winding_that_is_just_as_hot_as_that_is_kept():
    heat = transformer(90, 30, 10, history_unknown=True, hot_spot_gradient_k=20)
    warm(heat, 1, 0)
    assert (heat.winding_k, heat.flow_k) == (30, 10)


def test_from_a_steady_start_nothing_drifts_and_a_sensor_sets_the_oil():
    heat = transformer(-math.inf, history_unknown=True, k21=3)
    warm(heat, 1, 600)
    assert temperatures(heat) == approx((63.9, 84.2))
    warm(put(heat, measured_oil_c=70), 1, 600)
    assert temperatures(heat) == approx((70, 90.3))


AHEAD_SHARE = 1 - math.exp(-15 / 75)  # of its way that the oil goes in the look-ahead


@pytest.mark.parametrize(
    ("before_k", "measured_c", "error_k"),
    [(3, 62, 3 + 2 / AHEAD_SHARE), (9, 59, 9 - 1 / AHEAD_SHARE), (3, 59, 0), (3, 80, 80 - 25.6)],
    ids=["hotter", "cooler", "never below the model", "at most its rise over the air"],
)
def test_oil_that_outruns_the_model_is_expected_to_do_so_again_in_the_look_ahead(
    before_k, measured_c, error_k
):
    heat = transformer(60, measured_oil_c=measured_c, oil_error_k=before_k, oil_was_measured=True)
    warm(heat, 1, 0)
    assert heat.oil_error_k == approx(error_k)


@pytest.mark.parametrize("gap", [{"unaccounted_s": 1, "oil_was_measured": True}, {}], ids=str)
def test_nothing_is_learnt_from_the_first_reading_or_across_time_down(gap):
    heat = transformer(60, measured_oil_c=80, **gap)
    warm(heat, 1, 0)
    assert (heat.top_oil_c, heat.oil_error_k) == (80, 0)
    warm(put(heat, measured_oil_c=81), 1, 0)
    assert heat.oil_error_k == approx(1 / AHEAD_SHARE)


def test_the_oil_heads_for_a_temperature_that_is_higher_by_its_error():
    heat, verdict = transformer(63.9, oil_error_k=10, max_top_oil_c=60), row(Verdict)
    rule_on_heat(verdict, heat, 1)
    warm(heat, 1, 900)
    assert (verdict.value, heat.top_oil_c) == approx([63.9 + 10 * AHEAD_SHARE] * 2)


STATES = {
    "cold": transformer,
    "at rated load": lambda: transformer(63.9, 40.6, 20.3, loss_ratio=5),
    "the oil binds": lambda: transformer(68, 10, 5, max_top_oil_c=70),
    "the hot spot peaks early": lambda: transformer(119, 0, 0, max_top_oil_c=200),
    "already too hot": lambda: transformer(100, 60, 30),
    "just too hot, and peaks early": lambda: transformer(121, 2, 2, max_top_oil_c=200),
    "the oil is too hot": lambda: transformer(72, max_top_oil_c=70),
    "too hot, and peaks early": lambda: transformer(135, 0, 0, max_top_oil_c=200),
}


@pytest.mark.parametrize("start", [1e-3, 4])
@pytest.mark.parametrize("make", STATES.values(), ids=STATES)
def test_the_allowed_load_is_the_most_that_stays_inside_for_the_look_ahead(make, start):
    heat = put(make(), allowed_load=start)
    on_the_way_c = max(120, temperatures(heat)[1])

    def stays_inside(load):
        (oil_c, last_c), *nearer = (after(heat, load, minutes) for minutes in AHEAD_MIN)
        return oil_c <= heat.max_top_oil_c and last_c <= 120 and max(c for _, c in nearer) <= on_the_way_c

    warm(heat, 1, 0)
    assert stays_inside(heat.allowed_load - 1e-4)
    assert not stays_inside(heat.allowed_load + 1e-4)


def test_a_round_of_the_search_for_it_is_a_step_of_newtons_method(monkeypatch):
    monkeypatch.setattr("edge.control.network.heat._MAX_ROUNDS", 1)
    heat = transformer(68, max_top_oil_c=70, loss_ratio=5, allowed_load=1)
    below_c, oil_c, above_c = (after(heat, load, 15)[0] for load in (0.999, 1, 1.001))
    warm(heat, 1, 0)
    assert heat.allowed_load == approx(1 + (70 - oil_c) * 0.002 / (above_c - below_c))


def test_the_allowed_load_stays_between_almost_nothing_and_the_short_time_ceiling():
    hot, cold = transformer(200), transformer(most_load=1.5)
    for heat in (hot, cold):
        warm(heat, 1, 0)
    assert (hot.allowed_load, cold.allowed_load) == (approx(0, abs=0.005), 1.5)


@pytest.mark.parametrize(
    ("oil_c", "load", "max_oil_c", "rule", "minutes"),
    [(60, 2.5, 105, "HOT_SPOT", 15), (140, 0.1, 200, "HOT_SPOT", 1.875), (68, 1.3, 70, "TOP_OIL", 15)],
)
def test_a_verdict_names_the_temperature_that_goes_furthest_past_its_limit(
    oil_c, load, max_oil_c, rule, minutes
):
    heat, verdict = transformer(oil_c, max_top_oil_c=max_oil_c), row(Verdict)
    rule_on_heat(verdict, heat, load)
    limit_c, value_c = (120, max_oil_c)[rule == "TOP_OIL"], after(heat, load, minutes)[rule == "HOT_SPOT"]
    assert (verdict.rule, verdict.limit, verdict.value) == (Rule[rule], limit_c, approx(value_c))


def test_on_a_tie_a_verdict_names_the_hot_spot():
    heat, verdict = transformer(hot_spot_gradient_k=0, max_top_oil_c=120), row(Verdict)
    rule_on_heat(verdict, heat, 2)
    assert (verdict.rule, verdict.value) == (Rule.HOT_SPOT, approx(after(heat, 2, 15)[0]))
