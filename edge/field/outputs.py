"""One setpoint of one device: when it is written, and by which way."""

import math
import time

from edge.field.driver import Command
from edge.field.pen import Pen, Requests
from edge.field.station import Station
from edge.site.profiles.controls import Control


class Output:
    def __init__(self, control: Control, pen: Pen) -> None:
        self.control, self.refresh_s = control, control.refresh_s
        self.value: float | None = None  # as last confirmed
        self.written_at_s = -math.inf
        self._pen, self._wordings = pen, [(write, pen.wording(write)) for write in control.sequence]
        self._written: Requests | None = None
        self._is_in_doubt = False
        following = [write for write in control.sequence if write.follows_setpoint]
        self._has_direction = len(following) > 1 and any(write.carries != "setpoint" for write in following)

    @property
    def is_spent(self) -> bool:
        return False

    def doubt(self) -> None:
        """The device may not have what was last written."""
        self._is_in_doubt = True

    def lose_hold(self) -> None:
        """The device may have restarted, or reverted."""
        self.doubt()

    def give_up(self) -> None:
        """The register is the device's own again, to hold whatever it likes."""
        self.value = self._written = None

    async def serve(self, station: Station, value: float, command: Command, refresh_s: float) -> bool:
        """Returns whether the device has confirmed `value` as a change. Raises DeviceError."""
        is_due = self._is_in_doubt or time.monotonic() >= self.written_at_s + refresh_s
        requests = self._prepare(value)
        is_change = requests != self._written
        if is_change or is_due:
            for step in self._set_out(value, requests):
                await self._pen.send(station, step)
            self._arrive(value, requests)
        return is_change

    def _prepare(self, value: float) -> Requests:
        return [(write, wording(value)) for write, wording in self._wordings]

    def _set_out(self, value: float, requests: Requests) -> list[Requests]:
        before, self.value, self._is_in_doubt = self.value, None, True
        # Turning round takes two writes. Between them, the old value of one must not meet the other's new.
        if self._has_direction and value and (before is None or before * value < 0):
            return [self._prepare(0.0), requests]
        return [requests]

    def _arrive(self, value: float, requests: Requests) -> None:
        self.value, self._written, self.written_at_s = value, requests, time.monotonic()
        self._is_in_doubt = False
