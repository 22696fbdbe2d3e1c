"""Day-ahead forecasts from past origins, scored beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from edge.advisors.forecast import (
    HIGH,
    LOW,
    MIDDLE,
    QUANTILES,
    Forecaster,
    Quantity,
    day_after,
    measured_kw,
    seasonal,
)
from edge.advisors.history import DAY_MS, DAY_STEPS, Floats, History, without_gaps
from edge.training.days import days_of, midnight_ms
from edge.training.regression import pinball

MODEL, RULE = "model", "seven_day_mean"
LEAD_DAYS = 7  # what the baselines look back on
_DAYS_BACK = {"yesterday": 1, "last_week": 7}
_ROUNDING = 1e-6  # a model works in float32, which must decide neither a tie nor a band's edge


@dataclass(frozen=True)
class Score:
    """A forecast with no band has only the first."""

    mae_kw: float
    pinball_kw: float | None = None
    coverage_pct: float | None = None


@dataclass(frozen=True)
class Backtest:
    """Of one quantity. Arrays go by origin, then quantile if there are any, then half-hour."""

    measured_kw: Floats
    quantiles_kw: dict[str, Floats]
    points_kw: dict[str, Floats]

    @property
    def scores(self) -> dict[str, Score]:
        known = ~np.isnan(self.measured_kw)
        truth_kw = self.measured_kw[known]
        banded = {
            name: _score(truth_kw, kw.swapaxes(0, 1)[:, known]) for name, kw in self.quantiles_kw.items()
        }
        return banded | {
            name: Score(float(abs(truth_kw - kw[known]).mean())) for name, kw in self.points_kw.items()
        }

    @property
    def gain_pct(self) -> float | None:
        """How far the model's error is below the rule's. None if the rule makes none."""
        scores = self.scores
        if scores[RULE].mae_kw <= _ROUNDING * np.nanmean(abs(self.measured_kw)):
            return None
        return 100 * (1 - scores[MODEL].mae_kw / scores[RULE].mae_kw)

    @property
    def model_wins(self) -> bool:
        """A tie goes to the rule."""
        return round(self.gain_pct or 0.0, 2) > 0


def midnights_ms(history: History, zone: tzinfo) -> list[int]:
    """Those a week or more into the history, with half known of the week before and of the day ahead."""
    return [
        origin_ms
        for origin_ms in (midnight_ms(day, zone) for day in days_of(history, zone))
        if origin_ms >= history.start_ms + LEAD_DAYS * DAY_MS
        and 2 * history.before(origin_ms, LEAD_DAYS * DAY_STEPS).known_days >= LEAD_DAYS
        and day_after(history, origin_ms) is not None
    ]


def backtest(forecaster: Forecaster, history: History, origins_ms: Sequence[int]) -> dict[Quantity, Backtest]:
    """For each quantity that it forecasts. Each forecast sees only what came before its origin."""
    days = [history.before(origin_ms + DAY_MS, DAY_STEPS) for origin_ms in origins_ms]
    pasts = [history.before(origin_ms) for origin_ms in origins_ms]
    forecasts = {MODEL: [*map(forecaster, pasts)], RULE: [*map(seasonal, pasts)]}
    results = {}
    for quantity in forecasts[MODEL][0]:
        past_days_kw = np.array(
            [without_gaps(measured_kw(past, quantity)).reshape(-1, DAY_STEPS) for past in pasts]
        )
        results[quantity] = Backtest(
            np.array([measured_kw(day, quantity) for day in days]),
            {name: np.array([each[quantity] for each in made]) for name, made in forecasts.items()},
            {name: past_days_kw[:, -back] for name, back in _DAYS_BACK.items()},
        )
    return results


def _score(truth_kw: Floats, quantiles_kw: Floats) -> Score:
    misses_kw = truth_kw - quantiles_kw
    slack_kw = _ROUNDING * abs(truth_kw)
    return Score(
        mae_kw=float(abs(misses_kw[MIDDLE]).mean()),
        pinball_kw=float(np.mean([pinball(*each) for each in zip(misses_kw, QUANTILES, strict=True)])),
        coverage_pct=100 * float(np.mean((misses_kw[LOW] >= -slack_kw) & (misses_kw[HIGH] <= slack_kw))),
    )
