"""From a history to an ONNX forecaster: a weighted sum of the features for each quantity and quantile."""

import math
from itertools import count

import numpy as np

from edge.advisors.forecast import HIGH, LOW, MIDDLE, QUANTILES, QUANTITIES, Quantity, measured_kw
from edge.advisors.history import DAY_MS, DAY_STEPS, RECENT_STEPS, STEP_MS, Floats, History
from edge.advisors.models.runtime import Session
from edge.advisors.models.tensors import HISTORY_INPUTS, OUTPUT_SHAPE, OUTPUTS, Shapes, inputs_from
from edge.training.errors import TooLittleHistory
from edge.training.features import WEEK_DAYS, Features, add_features
from edge.training.graph import Graph
from edge.training.regression import fit_quantile
from edge.training.span import Span

LEAST_DAYS = 28
_LEAST_ORIGINS = WEEK_DAYS * DAY_STEPS
_MOST_ORIGINS = 1_000
_LEAST_STRIDE = 5  # closer origins tell little that is new
_RIDGE = 0.05
_GLITCH_FACTOR = 20


def train(history: History) -> bytes:
    """The same history gives the same file. Raises TooLittleHistory."""
    history = History(history.end_ms, _without_glitches(history.load_kw), _without_glitches(history.pv_kw))
    if history.known_days < LEAST_DAYS:
        known_days = math.floor(history.known_days * 10) / 10
        raise TooLittleHistory(
            f"The history holds {known_days:g} days of values; training needs {LEAST_DAYS}."
        )
    # Half of a short history is left to learn from.
    window_days = min(int(history.known_days / 2) // WEEK_DAYS * WEEK_DAYS, RECENT_STEPS // DAY_STEPS)
    origins_ms = _origins_ms(history, window_days)

    graph = Graph()
    inputs = {name: [1, window_days * DAY_STEPS] for name in HISTORY_INPUTS}
    features = {quantity: add_features(graph, name, window_days) for name, quantity in HISTORY_INPUTS.items()}
    seen_kw = _seen_kw(graph, inputs, features, origins_ms, history)
    days = [history.before(origin_ms + DAY_MS, DAY_STEPS) for origin_ms in origins_ms]
    for input_name, (output_name, quantity) in zip(HISTORY_INPUTS, OUTPUTS.items(), strict=True):
        truth_kw = np.concatenate([measured_kw(day, quantity) for day in days])
        weights = _weights(features[quantity], seen_kw[quantity], truth_kw)
        sums = graph.op("MatMul", weights[np.newaxis], features[quantity].matrix)
        # One wild reading must not throw the forecast outside all that the site has done.
        bounds = [graph.op(kind, input_name, keepdims=0) for kind in ("ReduceMin", "ReduceMax")]
        graph.op("Clip", sums, *bounds, name=output_name)
    span = Span(history.start_ms, history.end_ms)
    return graph.model(inputs, dict.fromkeys(OUTPUTS, OUTPUT_SHAPE), span.as_metadata())


def _without_glitches(values_kw: Floats) -> Floats:
    """A single reading such as 65535 would teach the fit to distrust every feature that it enters."""
    sizes_kw = np.abs(values_kw)
    if not len(active_kw := sizes_kw[sizes_kw > 0]):
        return values_kw
    return np.where(sizes_kw > _GLITCH_FACTOR * np.percentile(active_kw, 99), np.nan, values_kw)


def _origins_ms(history: History, window_days: int) -> list[int]:
    """Spread over every time of day and week. At least half is known of the window, and of the day ahead."""
    window_steps = window_days * DAY_STEPS
    known_before = np.cumsum(np.append(0, ~np.isnan(history.load_kw + history.pv_kw)))
    places = np.arange(window_steps, len(history) - DAY_STEPS + 1)
    behind = known_before[places] - known_before[places - window_steps]
    ahead = known_before[places + DAY_STEPS] - known_before[places]
    places = places[(2 * behind >= window_steps) & (2 * ahead >= DAY_STEPS)]
    if len(places) < _LEAST_ORIGINS:
        raise TooLittleHistory(
            f"The history has too many gaps; training needs {WEEK_DAYS} days that are at least half known,"
            f" each after {window_days} days that are too."
        )
    strides = count(max(_LEAST_STRIDE, math.ceil(len(places) / _MOST_ORIGINS)))
    stride = next(each for each in strides if math.gcd(each, WEEK_DAYS * DAY_STEPS) == 1)
    return [history.start_ms + int(place) * STEP_MS for place in places[::stride]]


def _seen_kw(
    graph: Graph, inputs: Shapes, features: dict[Quantity, Features], origins_ms: list[int], history: History
) -> dict[Quantity, Floats]:
    """The features as a gateway would work them out: a row for each half-hour ahead of each origin."""
    session = Session(
        graph.model(inputs, {each.matrix: [len(each), DAY_STEPS] for each in features.values()})
    )
    runs = [session.run(inputs_from(history.before(origin_ms), inputs)) for origin_ms in origins_ms]
    return {
        quantity: np.concatenate([run[features[quantity].matrix].T for run in runs], dtype=float)
        for quantity in QUANTITIES
    }


def _weights(features: Features, seen_kw: Floats, truth_kw: Floats) -> Floats:
    """A row a quantile. The median starts from a plain profile, and the others from the median."""
    known = ~np.isnan(truth_kw)
    seen_kw, truth_kw = seen_kw[known], truth_kw[known]
    only = np.eye(len(features))

    def fitted(quantile: int, start: Floats, profiles: list[int]) -> Floats:
        # A profile gains only what the start loses, so that a flat history is forecast as it is.
        ways = np.vstack([only[profiles] - start, only[features.corrections]])
        return (
            start
            + fit_quantile(seen_kw @ ways.T, truth_kw - seen_kw @ start, QUANTILES[quantile], _RIDGE) @ ways
        )

    middle = fitted(MIDDLE, only[features.profiles[0]], [*features.profiles])
    low, high = (fitted(side, middle, [*features.profiles, *features.edges]) for side in (LOW, HIGH))
    return np.array([low, middle, high])
