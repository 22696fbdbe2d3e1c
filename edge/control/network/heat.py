"""Transformer heat after IEC 60076-7, and the load that could be carried for the whole look-ahead."""

import math

from edge.control.exponentials import power, settled_share
from edge.control.image import Rule, Verdict
from edge.control.kernel import clip, kernel
from edge.control.network.image import Heat, Horizon

_LEAST_LOAD = 1e-3
_SETTLED_LOAD = 1e-3
_MAX_ROUNDS = 20


@kernel
def _steady(heat: Heat, load: float) -> tuple[float, float]:
    """The top oil's rise over the air and the hot spot's over the oil, in kelvin, if this load lasted."""
    losses = (1 + heat.loss_ratio * load * load) / (1 + heat.loss_ratio)
    return (
        heat.top_oil_rise_k * power(losses, heat.oil_exponent),
        heat.hot_spot_gradient_k * power(load, heat.winding_exponent),
    )


@kernel
def _steady_oil_c(heat: Heat, rise_k: float) -> float:
    return heat.ambient_c + rise_k + heat.oil_error_k


@kernel
def warm(heat: Heat, load: float, elapsed_s: float) -> None:
    """Time that the daemon was down for counts at the higher of the loads before and after it."""
    was_watched = heat.oil_was_measured and not heat.unaccounted_s
    if heat.unaccounted_s:
        _advance(heat, max(load, heat.load), heat.unaccounted_s)
    if heat.history_unknown:
        rise_k, gradient_k = _steady(heat, load)
        heat.top_oil_c = max(heat.top_oil_c, heat.ambient_c + rise_k)
        if gradient_k > heat.winding_k - heat.flow_k:
            heat.winding_k, heat.flow_k = heat.k21 * gradient_k, (heat.k21 - 1) * gradient_k
    _advance(heat, load, elapsed_s)
    heat.load, heat.unaccounted_s, heat.history_unknown = load, 0.0, False
    if not math.isnan(heat.measured_oil_c):
        if was_watched:
            _learn_oil_error(heat)
        heat.top_oil_c, heat.oil_was_measured = heat.measured_oil_c, True
    _find_allowed_load(heat)


@kernel
def _learn_oil_error(heat: Heat) -> None:
    """Oil that has outrun the model of late will go on doing so: a fan has failed, say."""
    outrun_k = (heat.measured_oil_c - heat.top_oil_c) / (1 - heat.horizons[0].oil)
    heat.oil_error_k = max(min(heat.oil_error_k + outrun_k, heat.measured_oil_c - heat.ambient_c), 0.0)


@kernel
def _advance(heat: Heat, load: float, span_s: float) -> None:
    rise_k, gradient_k = _steady(heat, load)
    heat.top_oil_c += (_steady_oil_c(heat, rise_k) - heat.top_oil_c) * settled_share(span_s / heat.oil_s)
    heat.winding_k += (heat.k21 * gradient_k - heat.winding_k) * settled_share(span_s / heat.winding_s)
    heat.flow_k += ((heat.k21 - 1) * gradient_k - heat.flow_k) * settled_share(span_s / heat.flow_s)


@kernel
def _ahead(heat: Heat, horizon: Horizon, rise_k: float, gradient_k: float) -> tuple[float, float]:
    """The top oil and the hot spot."""
    oil_c = heat.top_oil_c * horizon.oil + _steady_oil_c(heat, rise_k) * (1 - horizon.oil)
    lasting_k = heat.winding_k * horizon.winding - heat.flow_k * horizon.flow
    return oil_c, oil_c + lasting_k + gradient_k * _gradient_share(heat, horizon)


@kernel
def _gradient_share(heat: Heat, horizon: Horizon) -> float:
    return heat.k21 * (1 - horizon.winding) - (heat.k21 - 1) * (1 - horizon.flow)


@kernel
def _find_allowed_load(heat: Heat) -> None:
    """Newton's method from the last answer. The hot spot may peak early, so nearer horizons count too.

    What is already too hot need only be back inside by the last horizon, and get no hotter on the way.
    """
    hot_spot_c = heat.top_oil_c + heat.winding_k - heat.flow_k
    for _ in range(_MAX_ROUNDS):
        load = heat.allowed_load
        rise_k, gradient_k = _steady(heat, load)
        rise_slope = rise_k * heat.oil_exponent * 2 * load / (1 / heat.loss_ratio + load * load)
        gradient_slope = gradient_k * heat.winding_exponent / load
        change, most_hot_spot_c = math.inf, heat.max_hot_spot_c
        for index, horizon in enumerate(heat.horizons):
            oil_c, spot_c = _ahead(heat, horizon, rise_k, gradient_k)
            oil_slope = rise_slope * (1 - horizon.oil)
            spot_slope = oil_slope + gradient_slope * _gradient_share(heat, horizon)
            change = min(change, (most_hot_spot_c - spot_c) / spot_slope)
            if index == 0:  # the furthest. Oil moves one way only
                change = min(change, (heat.max_top_oil_c - oil_c) / oil_slope)
                most_hot_spot_c = max(most_hot_spot_c, hot_spot_c)
        heat.allowed_load = clip(load + change, _LEAST_LOAD, heat.most_load)
        if abs(heat.allowed_load - load) < _SETTLED_LOAD:
            return


@kernel
def rule_on_heat(verdict: Verdict, heat: Heat, load: float) -> None:
    """Names the temperature that this load would take further past its limit."""
    rise_k, gradient_k = _steady(heat, load)
    oil_c, hot_spot_c = _ahead(heat, heat.horizons[0], rise_k, gradient_k)
    for horizon in heat.horizons:
        hot_spot_c = max(hot_spot_c, _ahead(heat, horizon, rise_k, gradient_k)[1])
    if oil_c - heat.max_top_oil_c > hot_spot_c - heat.max_hot_spot_c:
        verdict.rule, verdict.limit, verdict.value = Rule.TOP_OIL, heat.max_top_oil_c, oil_c
    else:
        verdict.rule, verdict.limit, verdict.value = Rule.HOT_SPOT, heat.max_hot_spot_c, hot_spot_c
