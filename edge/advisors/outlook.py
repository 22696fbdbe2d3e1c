"""Ways that the rest of a window may go, and what the batteries could do about each."""

from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from edge.advisors.forecast import HIGH, LOW, MIDDLE, QUANTILES, Forecast
from edge.advisors.history import DAY_STEPS, STEP_H, STEP_MS, Floats
from edge.advisors.interface import Battery, Task

_PATHS = 32
_THRESHOLDS = 48
_PERSISTENCE = 0.6  # of a surprise, from one half-hour to the next
_HELD_WITHIN_OF_RATING = 0.1


def _surprises() -> Floats:
    """A row a path; 1 is the high quantile. Always the same ones, so that advice can be repeated."""
    draws = np.random.RandomState(0).standard_normal((_PATHS // 2, DAY_STEPS))
    for step in range(1, DAY_STEPS):
        draws[:, step] = _PERSISTENCE * draws[:, step - 1] + np.sqrt(1 - _PERSISTENCE**2) * draws[:, step]
    return np.vstack([draws, -draws]) / NormalDist().inv_cdf(QUANTILES[HIGH])


_SURPRISES = _surprises()


class Hold(NamedTuple):
    """The import above which to discharge, the peak to expect, and the share of paths that keep to it."""

    threshold_kw: float
    peak_kw: float
    chance: float


class Outlook:
    """Up to a day ahead. The batteries count as one, without loss: later advice makes up for that.

    Any other batteries are taken to go on as they are.
    """

    def __init__(self, task: Task, forecast: Forecast) -> None:
        self.battery = Battery(
            **{
                name: sum(getattr(_within_cap(each), name) for each in task.batteries.values())
                for name in ("capacity_kwh", "stored_kwh", "min_kw", "max_kw")
            }
        )
        self._peak_kw = task.peak_kw
        edges_ms = np.clip(
            task.history.end_ms + STEP_MS * np.arange(DAY_STEPS + 1), task.at_ms, task.window_to_ms
        )
        spans_h = np.diff(edges_ms) * (STEP_H / STEP_MS)
        self._spans_h = spans_h[spans_h > 0]
        self._imports_kw = _paths_kw(task, forecast)[:, spans_h > 0] - task.other_batteries_kw

    def best_hold(self, stored_kwh: float, charges_from_grid: bool) -> Hold:
        """The threshold with the lowest mean peak. Too low a one empties the battery before the peak."""
        thresholds_kw = np.linspace(self._peak_kw, max(self._peak_kw, self._imports_kw.max()), _THRESHOLDS)
        peaks_kw = self._peaks_kw(thresholds_kw[:, np.newaxis], stored_kwh, charges_from_grid)
        best = int(peaks_kw.mean(axis=1).round(9).argmin())
        is_held = peaks_kw[best] <= thresholds_kw[best] + _HELD_WITHIN_OF_RATING * self.battery.max_kw
        return Hold(float(thresholds_kw[best]), float(peaks_kw[best].mean()), float(is_held.mean()))

    def _peaks_kw(self, thresholds_kw: Floats, start_kwh: float, charges_from_grid: bool) -> Floats:
        """A row a threshold, and a column a path."""
        battery, shape = self.battery, (len(thresholds_kw), _PATHS)
        stored_kwh, peaks_kw = np.full(shape, start_kwh, float), np.full(shape, self._peak_kw, float)
        lowest_kw = thresholds_kw if charges_from_grid else 0.0
        for import_kw, span_h in zip(self._imports_kw.T, self._spans_h, strict=True):
            wanted_kw = import_kw - np.clip(import_kw, lowest_kw, thresholds_kw)
            drawn_kwh = wanted_kw.clip(battery.min_kw, battery.max_kw) * span_h
            drawn_kwh = drawn_kwh.clip(stored_kwh - battery.capacity_kwh, stored_kwh)
            stored_kwh -= drawn_kwh
            np.maximum(peaks_kw, import_kw - drawn_kwh / span_h, out=peaks_kw)
        return peaks_kw


def _within_cap(battery: Battery) -> Battery:
    """What it has yet to charge counts twice towards the cap: once in, and once out."""
    stored_kwh = min(battery.stored_kwh, battery.throughput_left_kwh)
    capacity_kwh = min(battery.capacity_kwh, (stored_kwh + battery.throughput_left_kwh) / 2)
    return replace(battery, stored_kwh=stored_kwh, capacity_kwh=capacity_kwh)


def _paths_kw(task: Task, forecast: Forecast) -> Floats:
    """Import without the batteries. Each path starts from what the meter shows."""
    quantiles_kw = forecast["load"] - forecast["pv"][MIDDLE]
    middle_kw = quantiles_kw[MIDDLE]
    # The sun's spread is independent of the load's.
    above_kw = np.hypot(quantiles_kw[HIGH] - middle_kw, forecast["pv"][MIDDLE] - forecast["pv"][LOW])
    below_kw = np.hypot(middle_kw - quantiles_kw[LOW], forecast["pv"][HIGH] - forecast["pv"][MIDDLE])
    paths_kw = middle_kw + _SURPRISES * np.where(_SURPRISES > 0, above_kw, below_kw)
    persistence = _PERSISTENCE if task.history.known_days else 1.0
    return np.asarray(paths_kw - (task.base_kw + paths_kw[:, :1]) * persistence ** np.arange(DAY_STEPS))
