"""A meter, batteries behind it, and one more for a peer: `python -m hil.bench.lean_batteries BATTERIES`.

It prints the ports in that order, and then `[device, watts, monotonic seconds]` for each new setpoint.
"""

import json
import sys

from hil.bench.lean_server import WATTS, serve

_HALF_FULL = (500).to_bytes(2)


class Batteries:
    def __init__(self, count: int) -> None:
        self._setpoints_w = [0] * (count + 2)

    def read(self, device: int) -> bytes:
        if device:
            return WATTS.pack(self._setpoints_w[device]) + _HALF_FULL
        return WATTS.pack(-sum(self._setpoints_w[:-1]))

    def write(self, device: int, setpoint_w: int, now_s: float) -> None:
        if setpoint_w != self._setpoints_w[device]:
            self._setpoints_w[device] = setpoint_w
            print(json.dumps([device, setpoint_w, now_s]), flush=True)


if __name__ == "__main__":
    serve(Batteries(int(sys.argv[1])), int(sys.argv[1]) + 2)
