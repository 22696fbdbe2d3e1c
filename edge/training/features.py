"""What a forecast is a weighted sum of, as ONNX operators. Training runs this graph too, so both agree.

The input is cut into days that end at the origin, so a column is one time of day whatever the origin is.
Every feature is in kW and grows in step with the input, so the site's size does not matter.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.advisors.forecast import HIGH, LOW, MIDDLE, QUANTILES
from edge.advisors.history import DAY_STEPS, Floats
from edge.training.graph import Graph, Value

WEEK_DAYS = 7
_RANK_WIDTH = 0.12  # as a share of the days
_BLUR_STEPS = 1.5
# How far back a departure from the usual is averaged, and how far ahead it fades.
_MEMORY_AND_FADE_STEPS = ((0.5, 2.0), (3.0, 8.0), (12.0, 24.0))
_DAMPING = 0.1  # of the day's mean, so that a ratio taken at dawn stays small
_TINY_KW = 1e-9
_STEPS = np.arange(DAY_STEPS)

Places = NDArray[np.int64]


@dataclass(frozen=True)
class Features:
    """`matrix` has a row a feature and a column a half-hour ahead. The other fields are its row numbers."""

    matrix: Value
    profiles: range  # each is a forecast by itself, and the first is where fitting starts
    edges: range  # profiles of low and high days, for the outer quantiles
    corrections: range  # each is zero while the site does as usual

    def __len__(self) -> int:
        return self.corrections.stop


def add_features(graph: Graph, history_kw: Value, window_days: int) -> Features:
    """`window_days` is the input's length, in whole weeks."""
    days = _Days(graph, history_kw, window_days)
    last = {count: np.arange(window_days)[-count:] for count in (1, 7, 14, 28, window_days)}
    same_weekday = np.arange(0, window_days, WEEK_DAYS)

    yesterday = days.mean(last[1])
    lately, always, weekly = (
        days.quantile(each, QUANTILES[MIDDLE]) for each in (last[14], last[window_days], same_weekday)
    )
    profiles = [lately, always, weekly, yesterday]
    profiles += [graph.op("MatMul", each, _blur()) for each in profiles]
    profiles += [
        days.mean(last[7]),
        # The best recent days show the sun's present course, without the clouds.
        _rescaled(graph, days.quantile(last[7], QUANTILES[HIGH]), to=yesterday),
        _rescaled(graph, days.quantile(last[14], QUANTILES[HIGH]), to=always),
    ]
    edges = [
        days.quantile(each, QUANTILES[side]) for each in (last[28], same_weekday) for side in (LOW, HIGH)
    ]
    edges += [graph.op("MatMul", each, _blur()) for each in edges]
    usual = days.quantile(last[28], QUANTILES[MIDDLE])
    weekly_yesterday = days.quantile(same_weekday[1:] - 1, QUANTILES[MIDDLE])
    corrections = _corrections(graph, yesterday, usual, usual)
    corrections += _corrections(
        graph, yesterday, weekly_yesterday, weekly
    )  # to which a Sunday is no surprise

    rows = [*profiles, *edges, *corrections]
    first_edge, first_correction = len(profiles), len(profiles) + len(edges)
    return Features(
        matrix=graph.op("Mul", graph.op("Concat", *rows, axis=0), days.ever_active()),
        profiles=range(first_edge),
        edges=range(first_edge, first_correction),
        corrections=range(first_correction, len(rows)),
    )


class _Days:
    """Statistics over chosen days, for each time of day."""

    def __init__(self, graph: Graph, history_kw: Value, count: int) -> None:
        self._graph = graph
        self._all = graph.op("Reshape", history_kw, np.array([count, DAY_STEPS]))

    def mean(self, days: Places) -> Value:
        return self._graph.op("ReduceMean", self._graph.op("Gather", self._all, days), axes=[0])

    def quantile(self, days: Places, share: float) -> Value:
        """A mean of the ranks around it, which is steadier than one rank of so few."""
        ranked = self._graph.sorted_rows(self._graph.op("Gather", self._all, days), len(days))
        ranks = (np.arange(len(days)) + 0.5) / len(days)
        return self._graph.op("MatMul", _bell((ranks - share) / _RANK_WIDTH)[np.newaxis], ranked)

    def ever_active(self) -> Value:
        """0 at a time that has always had no power, as PV at night, and else 1."""
        return self._graph.op("Sign", self._graph.op("ReduceL1", self._all, axes=[0]))


def _rescaled(graph: Graph, shape: Value, to: Value) -> Value:
    """The first day's shape, with the second's energy."""
    size = graph.op("Max", graph.op("ReduceL1", shape), np.array(_TINY_KW))
    return graph.op("Mul", graph.op("Div", shape, size), graph.op("ReduceL1", to))


def _corrections(graph: Graph, yesterday: Value, usual: Value, usual_ahead: Value) -> list[Value]:
    """The latest departures from the usual, carried ahead both in kW and as a share of the usual."""
    memory_steps, fade_steps = np.array(_MEMORY_AND_FADE_STEPS).T[:, :, np.newaxis]
    memory = np.exp(-_STEPS[::-1] / memory_steps)
    memory /= memory.sum(axis=1, keepdims=True)

    def recalled(weights: Floats, day: Value) -> Value:
        return graph.op("Gemm", weights, day, transB=1)

    departures = graph.op(
        "Mul", recalled(memory, graph.op("Sub", yesterday, usual)), np.exp(-_STEPS / fade_steps)
    )
    sizes = recalled(memory + _DAMPING / DAY_STEPS, graph.op("Abs", usual))
    shares = graph.op(
        "Mul", departures, graph.op("Div", usual_ahead, graph.op("Max", sizes, np.array(_TINY_KW)))
    )
    return [
        graph.op("Gather", each, np.array([row]))
        for each in (departures, shares)
        for row in range(len(memory))
    ]


def _blur() -> Floats:
    """Spreads each half-hour over its neighbours, around the clock."""
    apart_steps = abs(_STEPS[:, np.newaxis] - _STEPS)
    return _bell(np.minimum(apart_steps, DAY_STEPS - apart_steps) / _BLUR_STEPS)


def _bell(deviations: Floats) -> Floats:
    """Weights that sum to 1. The far tails are cut, since subnormal floats are slow to multiply."""
    weights = np.exp(-0.5 * deviations**2).round(12)
    return np.asarray(weights / weights.sum(axis=0))
