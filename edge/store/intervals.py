"""Merging intervals of telemetry. Energy and extremes are kept whole; only the detail in time is lost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

DECIMALS, ENERGY_DECIMALS = 3, 6
ENERGIES = ("export_kwh", "import_kwh")


def merged(intervals: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The oldest first."""
    parts: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for interval in intervals:
        for name, figures in interval["devices"].items():
            for key, figure in figures.items():
                parts[name][key].append(figure)
    devices = {
        name: {
            key: round(sum(figures), ENERGY_DECIMALS) if key in ENERGIES else _spanning(figures)
            for key, figures in by_key.items()
        }
        for name, by_key in parts.items()
    }
    return {
        **intervals[-1],
        "from_ms": intervals[0]["from_ms"],
        "clock_trusted": all(interval["clock_trusted"] for interval in intervals),
        "devices": devices,
    }


def _spanning(figures: Sequence[Sequence[float]]) -> list[float]:
    """Each is a mean, a minimum, a maximum, and the seconds that they cover."""
    means, lows, highs, spans_s = zip(*figures, strict=True)
    mean = sum(mean * span_s for mean, span_s in zip(means, spans_s, strict=True)) / sum(spans_s)
    return [round(mean, DECIMALS), min(lows), max(highs), round(sum(spans_s), DECIMALS)]
