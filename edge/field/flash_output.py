"""A setpoint that the device keeps in flash, and how a change that failed on the way is taken up again."""

import math
import time
from collections import deque

from edge.field.driver import Command
from edge.field.flash import FlashBudget
from edge.field.modbus import DeviceError, Refused
from edge.field.outputs import Output
from edge.field.pen import Pen, Requests
from edge.field.station import Station
from edge.site.profiles.controls import Control, Write

_FIRST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 60.0


class _Pace:
    """Retries are not counted, or an outage would spend the budget. They come ever more slowly instead."""

    def __init__(self) -> None:
        self._pause_s, self._due_s = _FIRST_PAUSE_S, -math.inf

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_s

    def slow_down(self) -> None:
        self._due_s = time.monotonic() + self._pause_s
        self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)


class FlashOutput(Output):
    def __init__(self, control: Control, pen: Pen, budget: FlashBudget) -> None:
        super().__init__(control, pen)
        self.value, self._budget = budget.held, budget
        self._last_stored = [write for write in control.sequence if write.follows_setpoint][-1]
        self._pace = _Pace()
        self._ignores_reads = False
        # Of the change that is under way:
        self._unsent: deque[Requests] = deque()
        self._has_worn = False  # a write of it was not refused
        self._is_stored = False  # only the writes that come after the value are left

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
        is_retry = not self._begin_change(value, command)
        if not self._unsent:
            return False
        if is_retry and not self._is_stored and self._prepare(value) != self._unsent[-1]:
            self._aim_at(value)  # the device may be anywhere, and may never take the older value
        requests, aim = self._unsent[-1], self._budget.held
        assert aim is not None
        await self._send_unsent(station, is_retry)
        is_change = requests != self._written
        self._arrive(aim, requests)
        self._budget.confirm()
        return is_change and aim == value

    def _begin_change(self, wanted: float, command: Command) -> bool:
        """Returns whether one was needed, and the budget allowed it."""
        budget, is_under_way = self._budget, bool(self._unsent)
        renews = self._is_in_doubt and budget.has_room and not is_under_way
        value = budget.allowed(wanted, command)
        if value is None and not renews:
            return False
        value = wanted if value is None else value
        latest = self._unsent[-1] if is_under_way else self._written
        if self._prepare(value) == latest and budget.held is not None and not renews:
            return False
        if self._has_worn or not is_under_way:
            budget.count_write()
        self._has_worn, self._pace = False, _Pace()
        self._aim_at(value)
        return True

    def _aim_at(self, value: float) -> None:
        self._unsent, self._is_stored = deque(self._set_out(value, self._prepare(value))), False
        self._budget.aim_at(value)

    async def _send_unsent(self, station: Station, is_retry: bool) -> None:
        may_store = not is_retry
        while self._unsent:
            for write, words in self._unsent[0]:
                if not write.follows_setpoint:
                    await self._pen.send(station, [(write, words)])
                elif is_retry and await self._is_seen(station, write, words):
                    self._pen.read_back.note(write, words)
                elif may_store := may_store or self._pace.is_due:
                    await self._store(station, write, words, is_retry)
                else:
                    raise DeviceError("a write failed, and is retried slowly to spare its flash")
                self._is_stored |= write is self._last_stored and len(self._unsent) == 1
            self._unsent.popleft()

    async def _is_seen(self, station: Station, write: Write, words: list[int]) -> bool:
        if self._ignores_reads and self._pace.is_due:  # it may still take its safe value
            return False
        was_silent, self._ignores_reads = self._ignores_reads, True
        held = await self._pen.look_at(station, write)
        self._ignores_reads = False
        if was_silent:  # the outage is over
            self._pace = _Pace()
        return held == words

    async def _store(self, station: Station, write: Write, words: list[int], is_retry: bool) -> None:
        wears = True
        try:
            await self._pen.send(station, [(write, words)])
            self._ignores_reads = False  # worth another look
        except Refused:
            wears = False
            raise
        finally:
            self._has_worn |= wears
            if wears and is_retry:
                self._pace.slow_down()
