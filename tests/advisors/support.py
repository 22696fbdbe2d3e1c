import math

import numpy as np

from edge.advisors import Battery, History, Task
from edge.advisors.history import DAY_MS, STEP_MS

MIDNIGHT_MS = 20_836 * DAY_MS  # a Monday
HOUR_MS = 3_600_000


def evening_peaks(end_ms, days=14, peak_kw=6.0):
    """The same each day: 1 kW, but for 18:00 to 20:00. No PV."""
    hours = (end_ms + STEP_MS * np.arange(-days * 48, 0)) % DAY_MS / HOUR_MS
    return History(end_ms, np.where((hours >= 18) & (hours < 20), peak_kw, 1.0), np.zeros(len(hours)))


def battery(stored_kwh=4.0, capacity_kwh=4.0, rating_kw=5.0):
    return Battery(capacity_kwh=capacity_kwh, stored_kwh=stored_kwh, min_kw=-rating_kw, max_kw=rating_kw)


def task(strategy="peak_shaving", at_h=12, **changes):
    at_ms = MIDNIGHT_MS + at_h * HOUR_MS
    usual = {
        "at_ms": at_ms,
        "next_at_ms": at_ms + 300_000,
        "window_to_ms": MIDNIGHT_MS + DAY_MS,
        "batteries": {"battery": battery()},
        "base_kw": -1.0,
        "grid_min_kw": -math.inf,
        "grid_max_kw": math.inf,
        "peak_kw": 1.0,
        "history": evening_peaks(at_ms),
    }
    return Task(strategy=strategy, **usual | changes)
