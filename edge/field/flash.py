"""Rationing the writes to a setpoint that the device keeps in flash."""

import time

from edge.field.driver import Command
from edge.field.memory import Memory
from edge.site.device import Device
from edge.site.profiles.controls import Flash

_DAY_S = 86_400
_CURVE_STEP_PCT = 25.0  # or one safe curve would spend the day's writes


class FlashBudget:
    """A safety write always goes. It undoes what a rationed one did, so the budget bounds its wear too."""

    def __init__(self, flash: Flash, device: Device, rest: float, memory: Memory, key: str) -> None:
        """`rest` is the value at which the device does least on the gateway's word."""
        self.is_spent = False
        self._flash, self._rest, self._memory, self._key = flash, rest, memory, key
        self._one_pct_kw = device.rating_kw / 100
        self._landmarks = (rest, device.safe_kw, device.free_kw)
        self._is_load = device.kind == "load"
        self._aim: float | None = None

    @property
    def held(self) -> float | None:
        """What is being written, or else what the device last confirmed, in this run or an earlier one."""
        state = self._memory.get(self._key, [])
        return state[2] if len(state) > 2 else self._aim

    def allowed(self, wanted: float, command: Command) -> float | None:
        """The value to write now, if any."""
        held, self.is_spent = self.held, False
        if held is None:
            return wanted
        eases = min(held, self._rest) <= wanted <= max(held, self._rest)
        relieves = command.is_corrected and (eases or self._is_load)
        least_pct = max(self._flash.deadband_pct, _CURVE_STEP_PCT if command.is_fallback else 0)
        is_landmark = wanted in self._landmarks or (command.ends_curve and eases)
        if abs(wanted - held) < least_pct * self._one_pct_kw and not (relieves or is_landmark):
            return None
        if eases or relieves or command.is_fallback or self.has_room:
            return wanted
        self.is_spent = True
        turns_round = (wanted - self._rest) * (held - self._rest) < 0
        return self._rest if turns_round else None

    @property
    def has_room(self) -> bool:
        return self._writes_today() < self._flash.writes_per_day

    def aim_at(self, value: float) -> None:
        """After `count_write`."""
        self._aim = value

    def count_write(self) -> None:
        """Before it goes out: it may land unanswered, so a later run cannot know what is held."""
        self._memory[self._key] = [time.time() // _DAY_S, self._writes_today() + 1]

    def forget_held(self) -> None:
        self._aim = None
        self._memory[self._key] = self._memory.get(self._key, [0, 0])[:2]

    def confirm(self) -> None:
        assert self._aim is not None
        self._memory[self._key] = [time.time() // _DAY_S, self._writes_today(), self._aim]

    def _writes_today(self) -> float:
        day, count, *_ = self._memory.get(self._key, [0, 0])
        return count if day == time.time() // _DAY_S else 0
