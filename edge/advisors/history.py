"""What the site has drawn and made, by the half-hour."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

STEP_MS = 1_800_000
STEP_H = 0.5
DAY_STEPS = 48
DAY_MS = DAY_STEPS * STEP_MS
RECENT_STEPS = 56 * DAY_STEPS  # what a back end is shown

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class History:
    """Means of the half-hours before `end_ms`, the oldest first, with NaN for a gap.

    `load_kw` is all that the site draws apart from its batteries, and `pv_kw` what its PV gives.
    """

    end_ms: int
    load_kw: Floats
    pv_kw: Floats

    def __len__(self) -> int:
        return len(self.load_kw)

    @property
    def start_ms(self) -> int:
        return self.end_ms - len(self) * STEP_MS

    @property
    def known_days(self) -> float:
        return float(np.count_nonzero(~np.isnan(self.load_kw + self.pv_kw))) / DAY_STEPS

    def before(self, end_ms: int, steps: int = RECENT_STEPS) -> "History":
        """Exactly that many half-hours, up to a time on a half-hour. What it does not reach is a gap."""
        places = np.arange(-steps, 0) + (end_ms - self.start_ms) // STEP_MS
        places[(places < 0) | (places >= len(self))] = len(self)
        return History(end_ms, *(np.append(values, np.nan)[places] for values in (self.load_kw, self.pv_kw)))


def without_gaps(values_kw: Floats) -> Floats:
    """Of whole days. A gap takes the same time of the nearest day before, else after, else the mean."""
    days = values_kw.reshape(-1, DAY_STEPS).copy()
    if np.isnan(days).all():
        return np.zeros(days.size)
    for in_turn in (days, days[::-1]):
        for previous, day in pairwise(in_turn):
            np.copyto(day, previous, where=np.isnan(day))
    return np.nan_to_num(days.ravel(), nan=float(np.nanmean(values_kw)))
