"""A setpoint that the device keeps in flash, and how a change that failed on the way is taken up again."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from edge.field.driver import Command
from edge.field.flash import FlashBudget, Pace
from edge.field.modbus import DeviceError, Refused
from edge.field.outputs import Output
from edge.field.pen import Pen, Requests
from edge.field.station import Station
from edge.site.profiles.controls import Control, Write

_LONGEST_SAFETY_PAUSE_S = 60.0
_LONGEST_PAUSE_S = 900.0
_LONGEST_RENEWAL_PAUSE_S = 3600.0  # a device that rounds its setpoint never seems to keep it


@dataclass
class _Change:
    """It lasts until the device confirms a value, and counts once, or an outage would spend the budget."""

    before: float | None
    had_room: bool
    aim: float = math.nan
    unsent: deque[Requests] = field(default_factory=deque)
    acknowledged: set[int] = field(default_factory=set)  # places in `unsent[0]`
    ignores_reads: bool = False
    was_refused: bool = False
    is_urgent: bool = False  # the aim cannot wait for the pause
    has_worn: bool = False  # in this try
    # By whether the device answers its polls, so that tries in an outage do not delay the one after it.
    paces: dict[bool, Pace] = field(default_factory=lambda: defaultdict(Pace))
    extremes: tuple[float, ...] = ()  # the least and the greatest value that a try may have stored

    @property
    def is_aim_untried(self) -> bool:
        return not self.extremes or not min(self.extremes) <= self.aim <= max(self.extremes)

    def end_try(self, pace: Pace | None) -> None:
        """The first has no pace: one lost reply is no fault."""
        if self.has_worn:
            self.has_worn = self.is_urgent = False
            tried = (*self.extremes, self.aim)
            self.extremes = min(tried), max(tried)
            if pace:
                pace.slow_down()


class FlashOutput(Output):
    def __init__(
        self, control: Control, pen: Pen, budget: FlashBudget, answers_polls: Callable[[], bool]
    ) -> None:
        super().__init__(control, pen)
        self.value, self._budget, self._answers_polls = budget.held, budget, answers_polls
        self._change: _Change | None = None
        self._renewals = Pace()

    @property
    def is_spent(self) -> bool:
        return self._budget.is_spent

    def lose_hold(self) -> None:
        """Flash outlasts a restart, but a value that still waits for the writes after it may not."""
        if self._change:
            self._change.acknowledged.clear()

    def give_up(self) -> None:
        super().give_up()
        self._change = None
        self._budget.forget_held()

    async def serve(self, station: Station, value: float, command: Command, refresh_s: float) -> bool:
        if self._written is None and self.value is not None:  # an earlier run wrote it
            self._written = self._prepare(self.value)
            for write, words in self._written:
                self._pen.read_back.note(write, words)
        if change := self._change:
            self._follow(change, value, command)
            pace = change.paces[self._answers_polls()]
            is_due = change.is_urgent or pace.is_due(self._longest_pause_s(change, command))
        elif (aim := self._new_aim(value, command)) is not None:
            change, pace, is_due = self._begin(aim), None, True
        else:
            return False
        requests = change.unsent[-1]
        try:
            await self._send_unsent(station, change, pace is not None, is_due)
        finally:
            change.end_try(pace)
        is_change, self._change = requests != self._written, None
        self._arrive(change.aim, requests)
        self._budget.confirm(change.aim)
        return is_change and change.aim == value

    def _new_aim(self, wanted: float, command: Command) -> float | None:
        budget, held = self._budget, self._budget.held
        value = budget.allowed(wanted, held, command, budget.has_room)
        if value is not None and (held is None or self._prepare(value) != self._written):
            return value
        if not self._is_in_doubt:
            return None
        if budget.has_room:
            return wanted
        if (command.is_fallback or command.is_corrected) and self._renewals.is_due(_LONGEST_RENEWAL_PAUSE_S):
            self._renewals.slow_down()
            return held
        return None

    def _begin(self, aim: float) -> _Change:
        held = self._budget.held
        change = _Change(held, had_room=held is None or self._budget.has_room)
        self._aim_at(change, aim)
        self._budget.count_write()
        self._change = change
        return change

    def _follow(self, change: _Change, wanted: float, command: Command) -> None:
        """The aim moves as the setpoint would have if every write had been confirmed."""
        older, has_room = change.aim, change.had_room
        if change.was_refused and change.before is not None:  # it may never take the older aim
            has_room |= self._budget.is_for_safety(wanted, change.before, command)
        aim = self._budget.allowed(wanted, older, command, has_room)
        if aim is None or self._prepare(aim) == change.unsent[-1]:
            return
        self._aim_at(change, aim)
        is_needed = change.is_urgent or self._budget.cannot_wait(aim, older, command)
        change.is_urgent = is_needed and change.is_aim_untried

    def _aim_at(self, change: _Change, aim: float) -> None:
        change.unsent = deque(self._set_out(aim, self._prepare(aim)))
        change.aim, change.acknowledged = aim, set()

    def _longest_pause_s(self, change: _Change, command: Command) -> float:
        may_hold = [change.before, *(value for value in change.extremes if value != change.aim)]
        if any(held is None or self._budget.cannot_wait(change.aim, held, command) for held in may_hold):
            return _LONGEST_SAFETY_PAUSE_S
        return _LONGEST_PAUSE_S

    async def _send_unsent(self, station: Station, change: _Change, is_retry: bool, is_due: bool) -> None:
        while change.unsent:
            may_store = False  # a constant after the setpoint may be an order to save it
            for place, (write, words) in enumerate(change.unsent[0]):
                may_store |= write.follows_setpoint
                if place in change.acknowledged:
                    continue
                if (
                    is_retry
                    and write.follows_setpoint
                    and await self._look(station, change, write, is_due) == words
                ):
                    self._pen.read_back.note(write, words)
                    continue
                if not is_due:
                    raise DeviceError("a write failed, and is retried slowly to spare its flash")
                await self._send(station, change, write, words, may_store)
                if write.follows_setpoint:
                    change.acknowledged.add(place)
            change.unsent.popleft()
            change.acknowledged.clear()

    async def _look(self, station: Station, change: _Change, write: Write, is_due: bool) -> list[int] | None:
        if change.ignores_reads and is_due:  # it may still take its safe value
            return None
        change.ignores_reads = True
        words = await self._pen.look_at(station, write)
        change.ignores_reads = False
        return words

    async def _send(
        self, station: Station, change: _Change, write: Write, words: list[int], may_store: bool
    ) -> None:
        wears = True  # unanswered, even a constant may have been an order to save
        try:
            await self._pen.send(station, [(write, words)])
            wears, change.ignores_reads = may_store, False
        except Refused:
            wears, change.was_refused = False, True
            raise
        finally:
            change.has_worn |= wears
