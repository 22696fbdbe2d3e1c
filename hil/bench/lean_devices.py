"""A meter and PV inverters, each on a loopback port of its own: `python -m hil.bench.lean_devices COUNT`.

They answer at once and hold the stopwatch. At every sixth reading of the meter the load dips, each time
further, and every cap must be cut. In between there is room for the caps to rise.
It prints the ports, the meter's first, and on SIGTERM its `Reading`s.
"""

import json
import signal
import sys
import time
from contextlib import suppress
from dataclasses import astuple, dataclass

from hil.bench.lean_server import WATTS, serve

POWER, SETPOINT = 0, 10  # as in the profiles simulated-meter and simulated-inverter
READINGS_PER_DIP = 6

# For each inverter:
RATING_KW, EXPORT_LIMIT_KW = 1000, 20
_FIRST_LOAD_W, _DIP_W, _DEEPER_EACH_TIME_W = 900_000, 1000, 200
_TOLERANCE_W = 10


@dataclass
class Reading:
    """One reply of the meter, and what followed until the next. Times are on the monotonic clock."""

    replied_s: float
    is_over_limit: bool
    first_cut_s: float | None = None
    corrected_s: float | None = None  # every cap is cut and the limit met, perhaps after later readings
    reads: int = 0
    changes: int = 0


class Site:
    def __init__(self, inverters: int) -> None:
        self.readings = [Reading(time.monotonic(), False)]
        self._caps_w = [_FIRST_LOAD_W] * inverters
        self._output_w, self._load_w = sum(self._caps_w), 0
        self._most_export_w = (1000 * EXPORT_LIMIT_KW + _TOLERANCE_W) * inverters
        self._uncorrected: list[Reading] = []
        self._uncut: set[int] = set()

    @property
    def _is_over_limit(self) -> bool:
        return self._output_w - self._load_w > self._most_export_w

    def read_meter(self) -> bytes:
        dips, since_dip = divmod(len(self.readings), READINGS_PER_DIP)
        load_w = _FIRST_LOAD_W - dips * _DEEPER_EACH_TIME_W - (0 if since_dip else _DIP_W)
        self._load_w = load_w * len(self._caps_w)
        self.readings.append(reading := Reading(0.0, self._is_over_limit))
        if reading.is_over_limit:
            self._uncorrected.append(reading)
            self._uncut = set(range(len(self._caps_w)))
        reading.replied_s = time.monotonic()
        return WATTS.pack(self._load_w - self._output_w)

    def read_inverter(self, index: int) -> bytes:
        self.readings[-1].reads += 1
        return WATTS.pack(self._caps_w[index])

    def write_cap(self, index: int, cap_w: int, now_s: float) -> None:
        rise_w, self._caps_w[index] = cap_w - self._caps_w[index], cap_w
        self._output_w += rise_w
        self.readings[-1].changes += rise_w != 0
        if rise_w >= 0:
            return
        self._uncut.discard(index)
        for reading in self._uncorrected:
            reading.first_cut_s = reading.first_cut_s or now_s
        while self._uncorrected and not self._uncut and not self._is_over_limit:
            self._uncorrected.pop().corrected_s = now_s

    def read(self, device: int) -> bytes:
        """Device 0 is the meter."""
        return self.read_inverter(device - 1) if device else self.read_meter()

    def write(self, device: int, setpoint_w: int, now_s: float) -> None:
        self.write_cap(device - 1, setpoint_w, now_s)


def main(count: int) -> None:
    site = Site(count - 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(site, count)
    print(json.dumps([astuple(reading) for reading in site.readings]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
