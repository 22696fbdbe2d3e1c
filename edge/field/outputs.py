"""One setpoint of one device: when it is written, and by which way."""

import math
import time

from edge.field.driver import Command
from edge.field.flash import FlashBudget
from edge.field.pen import Pen, Requests
from edge.field.station import Station
from edge.site.profiles.controls import Control


class Output:
    def __init__(self, control: Control, pen: Pen, budget: FlashBudget | None) -> None:
        self.control, self.budget = control, budget
        self.value: float | None = budget.held if budget else None  # as last confirmed
        self.written_at_s = -math.inf
        self._pen, self._sequence = pen, control.sequence
        self._written: Requests | None = None
        self._is_in_doubt = False
        following = [write for write in self._sequence if write.follows_setpoint]
        self._has_direction = len(following) > 1 and any(write.carries != "setpoint" for write in following)

    def doubt(self) -> None:
        """The device may not have what was last written."""
        self._is_in_doubt = True

    def give_up(self) -> None:
        """The register is the device's own again, to hold whatever it likes."""
        self.value = self._written = None
        if self.budget:
            self.budget.forget_held()

    async def serve(self, station: Station, value: float, command: Command, refresh_s: float) -> bool:
        """Returns whether the device has confirmed `value` as a change. Raises DeviceError."""
        if self.budget:
            return await self._serve_flash(station, value, command, self.budget)
        is_due = self._is_in_doubt or time.monotonic() >= self.written_at_s + refresh_s
        requests = self._pen.prepare(self._sequence, value)
        is_change = requests != self._written
        if is_change or is_due:
            await self._write(station, value, requests)
        return is_change

    async def _serve_flash(
        self, station: Station, wanted: float, command: Command, budget: FlashBudget
    ) -> bool:
        if self._written is None and self.value is not None:  # an earlier run wrote it
            self._written = self._pen.prepare(self._sequence, self.value)
            for write, words in self._written:
                self._pen.read_back.note(write, words)
        value = budget.allowed(wanted, command)
        if value is None and self._is_in_doubt and budget.has_room:
            value = wanted
        if value is None:
            return False
        requests = self._pen.prepare(self._sequence, value)
        is_change = requests != self._written
        if is_change or budget.held is None or (self._is_in_doubt and budget.has_room):
            budget.count_write()
            await self._write(station, value, requests)
            budget.confirm(value)
        return is_change and value == wanted

    async def _write(self, station: Station, value: float, requests: Requests) -> None:
        before, self.value, self._is_in_doubt = self.value, None, True
        # Turning round takes two writes. Between them, the old value of one must not meet the other's new.
        if self._has_direction and value and (before is None or before * value < 0):
            await self._pen.send(station, self._pen.prepare(self._sequence, 0.0))
        await self._pen.send(station, requests)
        self.value, self._written, self.written_at_s = value, requests, time.monotonic()
        self._is_in_doubt = False
