"""Times a revocation from its publishing to the device, in a real daemon and in a bare relay by turns."""

import statistics
import time
from typing import Any

from hil.bench.targets import at_most
from hil.bench.trials import open_trials
from hil.processes import RigError

_MOST_DELAY_RATIO = 3
_SIZES = {"one": 1, "ten": 10}
_FEWEST_TRIALS = 2


def time_revoking(duration_s: float) -> dict[str, Any]:
    """For that long on each site."""
    return {name: _time_site(batteries, duration_s) for name, batteries in _SIZES.items()}


def _time_site(batteries: int, duration_s: float) -> dict[str, Any]:
    delays_us: dict[str, list[float]] = {"daemon": [], "relay": []}
    with open_trials(batteries) as trials:
        ends_s = time.monotonic() + duration_s
        while time.monotonic() < ends_s or len(delays_us["relay"]) < _FEWEST_TRIALS:
            for name, trial in (("daemon", trials.of_daemon), ("relay", trials.of_relay)):
                if (delays_s := trial()) is None:
                    raise RigError(f"With no load, the {name} did not act on a revocation.")
                delays_us[name].append(1e6 * min(delays_s))
    ratio = statistics.median(delays_us["daemon"]) / statistics.median(delays_us["relay"])
    return {
        "batteries": batteries,
        "trials": len(delays_us["daemon"]),
        "first_write_us": {name: _summary(each) for name, each in delays_us.items()},
        "delay_ratio": at_most(ratio, _MOST_DELAY_RATIO),
    }


def _summary(delays_us: list[float]) -> dict[str, float]:
    deciles_us = statistics.quantiles(delays_us, n=10, method="inclusive")
    return {"p50": round(deciles_us[4], 1), "p90": round(deciles_us[8], 1), "max": round(max(delays_us), 1)}
