"""Keeping noise within bounds."""

from collections import OrderedDict
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Allowance:
    """A token bucket."""

    def __init__(self, burst: int, per_s: float) -> None:
        self._burst, self._per_s = burst, per_s
        self._tokens, self._counted_s = float(burst), 0.0

    def is_full(self, now_s: float) -> bool:
        return self._tokens + (now_s - self._counted_s) * self._per_s >= self._burst

    def take(self, now_s: float) -> bool:
        self._tokens = min(self._tokens + (now_s - self._counted_s) * self._per_s, self._burst)
        self._counted_s = now_s
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


class Recent(OrderedDict[K, V]):
    """Forgets what was set longest ago."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self._capacity = capacity

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self._capacity:
            self.popitem(last=False)
