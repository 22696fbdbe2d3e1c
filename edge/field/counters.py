"""Booking energy from a device's counter, which may drop to zero for a moment, spike, or be reset."""

import math

RESET_AFTER_S = 120.0
_RESET_READINGS = 3


class Counter:
    def __init__(self) -> None:
        self.booked = 0.0  # since the first reading, in the counter's unit
        self._last: float | None = None
        self._before_last = math.inf
        self._drop: tuple[float, float] | None = None  # when, and to what
        self._low_readings = 0

    def take(self, reading: float | None, now_s: float) -> float | None:
        """Returns the reading if it is believed."""
        if reading is None:
            return None
        if not self._last:  # nothing is booked from zero, which is also what a waking device shows
            self._last = reading
        elif reading >= self._last or reading >= self._before_last:  # or the last was a spike
            if reading > self._last:
                self._before_last = self._last
            self._book(reading, since=self._last)
        else:
            return self._doubt(reading, now_s)
        return reading

    def _doubt(self, reading: float, now_s: float) -> float | None:
        """A reset is believed once it has lasted, and the counter has begun to count again."""
        if self._drop is None or reading < self._drop[1]:
            self._drop, self._low_readings = (now_s, reading), 0
        self._low_readings += 1
        dropped_s, dropped_to = self._drop
        if now_s < dropped_s + RESET_AFTER_S or self._low_readings < _RESET_READINGS or reading == dropped_to:
            return None
        self._before_last = math.inf
        self._book(reading, since=dropped_to)
        return reading

    def _book(self, reading: float, since: float) -> None:
        self.booked, self._last, self._drop = self.booked + reading - since, reading, None
