"""Rationing the writes to a setpoint that the device keeps in flash."""

import math
import time

from edge.field.driver import Command
from edge.field.memory import Memory
from edge.site.device import Device
from edge.site.profiles.controls import Flash

_DAY_S = 86_400
_CURVE_STEP_PCT = 25.0  # or one safe curve would spend the day's writes
_FIRST_PAUSE_S = 1.0


class FlashBudget:
    """A safety write always goes. It undoes what a rationed one did, so the budget bounds its wear too."""

    def __init__(self, flash: Flash, device: Device, rest: float, memory: Memory, key: str) -> None:
        """`rest` is the value at which the device does least on the gateway's word."""
        self._rest, self.is_spent = rest, False
        self._flash, self._memory, self._key = flash, memory, key
        self._one_pct_kw = device.rating_kw / 100
        self._landmarks = (rest, device.safe_kw, device.free_kw)
        self._is_load = device.kind == "load"

    @property
    def held(self) -> float | None:
        """What the device has confirmed, in this run or an earlier one, and nothing was written over."""
        state = self._memory.get(self._key, [])
        return state[2] if len(state) > 2 else None

    @property
    def has_room(self) -> bool:
        return self._writes_today() < self._flash.writes_per_day

    def allowed(self, wanted: float, held: float | None, command: Command, has_room: bool) -> float | None:
        """The value to write over `held`, if any."""
        self.is_spent = False
        if held is None:
            return wanted
        if not self._is_worth_a_write(wanted, held, command):
            return None
        if self.is_for_safety(wanted, held, command) or has_room:
            return wanted
        self.is_spent = True
        return self._rest if self._turns_round(wanted, held) else None

    def is_for_safety(self, wanted: float, held: float, command: Command) -> bool:
        return self._eases(wanted, held) or command.is_fallback or (command.is_corrected and self._is_load)

    def cannot_wait(self, wanted: float, held: float, command: Command) -> bool:
        return self.is_for_safety(wanted, held, command) or self._turns_round(wanted, held)

    def count_write(self) -> None:
        """Before it goes out: it may land unanswered, so a later run cannot know what is held."""
        self._memory[self._key] = [time.time() // _DAY_S, self._writes_today() + 1]

    def forget_held(self) -> None:
        self._memory[self._key] = self._memory.get(self._key, [0, 0])[:2]

    def confirm(self, value: float) -> None:
        self._memory[self._key] = [time.time() // _DAY_S, self._writes_today(), value]

    def _is_worth_a_write(self, wanted: float, held: float, command: Command) -> bool:
        eases = self._eases(wanted, held)
        relieves = command.is_corrected and (eases or self._is_load)
        is_landmark = wanted in self._landmarks or (command.ends_curve and eases)
        least_pct = max(self._flash.deadband_pct, _CURVE_STEP_PCT if command.is_fallback else 0)
        return relieves or is_landmark or abs(wanted - held) >= least_pct * self._one_pct_kw

    def _eases(self, wanted: float, held: float) -> bool:
        return min(held, self._rest) <= wanted <= max(held, self._rest)

    def _turns_round(self, wanted: float, held: float) -> bool:
        return (wanted - self._rest) * (held - self._rest) < 0

    def _writes_today(self) -> float:
        day, count, *_ = self._memory.get(self._key, [0, 0])
        return count if day == time.time() // _DAY_S else 0


class Pace:
    """For writes that the budget cannot refuse. The pause after each is twice the one before."""

    def __init__(self) -> None:
        self._pause_s, self._written_at_s = 0.0, -math.inf

    def is_due(self, longest_pause_s: float) -> bool:
        return time.monotonic() >= self._written_at_s + min(self._pause_s, longest_pause_s)

    def slow_down(self) -> None:
        self._written_at_s = time.monotonic()
        self._pause_s = min(2 * self._pause_s or _FIRST_PAUSE_S, _DAY_S)
