"""Percentiles of recent durations, in fixed memory."""

import numpy as np


class Timings:
    def __init__(self, capacity: int = 10_000) -> None:
        self.count, self.total = 0, 0.0
        self._samples = np.empty(capacity)

    def add(self, duration: float) -> None:
        self._samples[self.count % len(self._samples)] = duration
        self.count += 1
        self.total += duration

    def summary(self) -> dict[str, float | None]:
        """Each figure is a sample that was really seen: the nearest rank, rounded up."""
        ordered = np.sort(self._samples[: self.count])
        ranks_per_mille = {"p50": 500, "p99": 990, "p99_9": 999, "max": 1000}
        return {
            name: round(float(ordered[-(-len(ordered) * rank // 1000) - 1]), 2) if len(ordered) else None
            for name, rank in ranks_per_mille.items()
        }
