"""The day ahead: what a forecast is, the rules' own, and how one is scored."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, get_args

import numpy as np

from edge.advisors.history import DAY_MS, DAY_STEPS, Floats, History, without_gaps

Quantity = Literal["load", "pv"]
QUANTITIES: tuple[Quantity, ...] = get_args(Quantity)
QUANTILES = (0.1, 0.5, 0.9)
LOW, MIDDLE, HIGH = range(3)
_MEAN_DAYS, _SPREAD_DAYS = 7, 14
_LEAST_KNOWN_STEPS = DAY_STEPS // 2

# In kW: a row a quantile, and a column for each of the 48 half-hours from the history's end.
Forecast = Mapping[Quantity, Floats]
Forecaster = Callable[[History], Forecast]


def measured_kw(history: History, quantity: Quantity) -> Floats:
    return history.load_kw if quantity == "load" else history.pv_kw


def seasonal(history: History) -> Forecast:
    """The mean of the last seven days at that time, between quantiles of the last fourteen."""
    recent = history.before(history.end_ms, _SPREAD_DAYS * DAY_STEPS)
    return {quantity: _seasonal(measured_kw(recent, quantity)) for quantity in QUANTITIES}


def _seasonal(values_kw: Floats) -> Floats:
    days_kw = without_gaps(values_kw).reshape(-1, DAY_STEPS)
    mean_kw = days_kw[-_MEAN_DAYS:].mean(axis=0)
    low_kw, high_kw = np.quantile(days_kw, [QUANTILES[LOW], QUANTILES[HIGH]], axis=0)
    return np.array([np.minimum(low_kw, mean_kw), mean_kw, np.maximum(high_kw, mean_kw)])


def day_after(history: History, origin_ms: int) -> History | None:
    """None if too little of it is known to judge a forecast by."""
    day = history.before(origin_ms + DAY_MS, DAY_STEPS)
    return day if day.known_days * DAY_STEPS >= _LEAST_KNOWN_STEPS else None


def errors_kw(forecaster: Forecaster, history: History, origins_ms: Iterable[int]) -> dict[Quantity, float]:
    """The mean absolute error of the middle quantile. Each forecast sees only what came before its origin."""
    misses: dict[Quantity, list[Floats]] = {}
    for origin_ms in origins_ms:
        day = history.before(origin_ms + DAY_MS, DAY_STEPS)
        for quantity, quantiles_kw in forecaster(history.before(origin_ms)).items():
            misses.setdefault(quantity, []).append(abs(quantiles_kw[MIDDLE] - measured_kw(day, quantity)))
    return {quantity: float(np.nanmean(each)) for quantity, each in misses.items()}
