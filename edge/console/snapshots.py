"""Asks control what it is doing: only while someone waits, and once a second however many do."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any

import msgpack

Snapshot = dict[str, Any]

EVERY_S = 1.0
PATIENCE_S = 2.5
MAX_CHARTS = 4  # in one snapshot; further ones wait for the next


class Snapshots:
    def __init__(self, ask: Callable[[list[str]], object]) -> None:
        """`ask` takes the names of the charts that are wanted, and does not wait."""
        self._ask = ask
        self._arrival = threading.Condition()
        self._latest: Snapshot = {}
        self._good_until_s = self._next_ask_s = -math.inf
        self._wanted: list[str] = []  # one for each who waits, in turn

    def take(self, packed: bytes) -> None:
        snapshot = msgpack.unpackb(packed)
        with self._arrival:
            self._latest, self._good_until_s = snapshot, time.monotonic() + EVERY_S
            self._arrival.notify_all()

    def get(self, chart: str | None = None) -> Snapshot | None:
        """A recent one, which has that chart. None if control does not answer."""
        with self._arrival:
            if chart is None:
                return self._wait_for(lambda _: True)
            self._wanted.append(chart)
            try:
                return self._wait_for(lambda snapshot: chart in snapshot["charts"])
            finally:
                self._wanted.remove(chart)

    def _wait_for(self, will_do: Callable[[Snapshot], bool]) -> Snapshot | None:
        deadline_s = time.monotonic() + PATIENCE_S
        while (now_s := time.monotonic()) >= self._good_until_s or not will_do(self._latest):
            if now_s >= deadline_s:
                return None
            if now_s >= self._next_ask_s:
                self._next_ask_s = now_s + EVERY_S
                self._ask(list(dict.fromkeys(self._wanted))[:MAX_CHARTS])
            self._arrival.wait(min(deadline_s, self._next_ask_s) - now_s)
        return self._latest
