"""Thins a trace to the least and the greatest sample of each column of a plot, so that no spike is lost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.trial.result import Samples


class Columns(NamedTuple):
    """Only those in which a sample was taken. One with no value has NaN."""

    places: NDArray[np.intp]
    low: Samples
    high: Samples
    falls: NDArray[np.bool_]  # so its high is drawn before its low
    has_gap: NDArray[np.bool_]


class Thinner:
    """For all the signals that were sampled at `times_s`."""

    def __init__(self, times_s: Samples, end_s: float, columns: int) -> None:
        places = np.rint(np.clip(times_s / end_s, 0, 1) * columns).astype(np.intp)
        self._firsts = np.flatnonzero(np.diff(places, prepend=-1))
        self._lasts = np.append(self._firsts[1:], len(places)) - 1
        self._places = places[self._firsts]

    def thin(self, values: Samples) -> Columns:
        missing = ~np.isfinite(values)
        if missing.any():
            values = np.where(missing, np.nan, values)
        return Columns(
            self._places,
            np.fmin.reduceat(values, self._firsts),
            np.fmax.reduceat(values, self._firsts),
            values[self._firsts] > values[self._lasts],
            np.logical_or.reduceat(missing, self._firsts),
        )


def envelope(signals: Sequence[Columns]) -> Columns:
    low = np.fmin.reduce([each.low for each in signals])
    high = np.fmax.reduce([each.high for each in signals])
    return signals[0]._replace(low=low, high=high, has_gap=np.isnan(low))


def runs(columns: Columns) -> list[slice]:
    """The stretches to be drawn unbroken. A column that lacks a sample is joined to neither neighbour."""
    cuts = (np.flatnonzero(columns.has_gap[1:] | columns.has_gap[:-1]) + 1).tolist()
    bounds = zip([0, *cuts], [*cuts, len(columns.places)], strict=True)
    return [slice(start, stop) for start, stop in bounds if not np.isnan(columns.low[start])]
