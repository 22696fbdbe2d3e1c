"""One way of timing, for `step()` and for its peers."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from edge.daemon.timings import Timings


class Stopwatch:
    """Keeps a series of times under each name, but only while `counting`."""

    def __init__(self, capacity: int) -> None:
        self.counting = False
        self._series: dict[str, Timings] = defaultdict(lambda: Timings(capacity))

    def time(self, name: str, call: Callable[..., Any], *arguments: Any) -> Any:
        read_ns = time.perf_counter_ns
        started_ns = read_ns()
        result = call(*arguments)
        taken_ns = read_ns() - started_ns
        if self.counting:
            self._series[name].add(taken_ns / 1000)
        return result

    def summaries(self) -> dict[str, Any]:
        return {name: timings.summary() for name, timings in self._series.items()}
