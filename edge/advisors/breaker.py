"""Keeps a back end that fails again and again from costing every task its deadline."""

_FAILURES_TO_OPEN = 3
_FIRST_REST_S, _LONGEST_REST_S = 900.0, 6 * 3600.0


class Breaker:
    """After a rest it lets one try through. If that fails too, the next rest is twice as long."""

    def __init__(self) -> None:
        self.failures = 0  # in a row
        self._rest_s = self._open_until_s = 0.0

    def is_open(self, now_s: float) -> bool:
        return self.failures >= _FAILURES_TO_OPEN and now_s < self._open_until_s

    def note_success(self) -> None:
        self.failures, self._rest_s = 0, 0.0

    def note_failure(self, now_s: float) -> None:
        self.failures += 1
        if self.failures >= _FAILURES_TO_OPEN:
            self._rest_s = min(max(2 * self._rest_s, _FIRST_REST_S), _LONGEST_REST_S)
            self._open_until_s = now_s + self._rest_s
