"""One setpoint of one device: when it is written, and by which way."""

import math
import time
from collections import deque

from edge.field.driver import Command
from edge.field.flash import FlashBudget
from edge.field.modbus import DeviceError, Refused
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


class FlashOutput(Output):
    """A change that failed on the way is taken up again without writing the flash a second time."""

    def __init__(self, control: Control, pen: Pen, budget: FlashBudget) -> None:
        super().__init__(control, pen)
        self.value, self._budget = budget.held, budget
        self._unsent: deque[Requests] = deque()
        self._stored: list[int] | None = None  # what the register has taken in this change
        self._may_have_landed = False

    @property
    def is_spent(self) -> bool:
        return self._budget.is_spent

    def give_up(self) -> None:
        super().give_up()
        self._unsent.clear()
        self._budget.forget_held()

    async def serve(self, station: Station, value: float, command: Command, refresh_s: float) -> bool:
        if self._written is None and self.value is not None:  # an earlier run wrote it
            self._written = self._prepare(self.value)
            for write, words in self._written:
                self._pen.read_back.note(write, words)
        self._choose(value, command)
        if not self._unsent:
            return False
        requests, aim = self._unsent[-1], self._budget.held
        assert aim is not None
        while self._unsent:
            for write, words in self._unsent[0]:
                if write is self.control:
                    await self._store(station, words)
                else:
                    await self._pen.send(station, [(write, words)])
            self._unsent.popleft()
        is_change = requests != self._written
        self._arrive(aim, requests)
        self._budget.confirm()
        return is_change and aim == value

    def _choose(self, wanted: float, command: Command) -> None:
        """Begins a change, if one is needed and the budget allows it."""
        budget = self._budget
        renews = self._is_in_doubt and budget.has_room and not self._unsent
        value = budget.allowed(wanted, command)
        if value is None and not renews:
            return
        value = wanted if value is None else value
        requests = self._prepare(value)
        latest = self._unsent[-1] if self._unsent else self._written
        if requests != latest or budget.held is None or renews:
            self._unsent = deque(self._set_out(value, requests))
            self._stored, self._may_have_landed = None, False
            budget.aim_at(value)

    async def _store(self, station: Station, words: list[int]) -> None:
        if self._may_have_landed:
            self._stored = await self._pen.look_at(station, self.control)
            if self._stored != words:
                self._budget.count_write()
            self._may_have_landed = False
        if self._stored == words:
            self._pen.read_back.note(self.control, words)
            return
        try:
            await self._pen.send(station, [(self.control, words)])
        except DeviceError as error:
            self._may_have_landed = not isinstance(error, Refused)
            raise
        self._stored = words
