"""Cuts the run of cycles into captures: some cycles before a trigger, and some after the last one."""

import time
from collections.abc import Callable, Mapping, Sequence

from edge.control.outcome import Outcome
from edge.replay.capture import TOPICS, Capture, Cycle, Start, Trigger
from edge.replay.ration import Ration
from edge.replay.tape import Tape
from edge.replay.triggers import Triggers

LEAD_CYCLES = 20  # at least; at most twice as many
TRAIL_CYCLES = 10
MAX_CYCLES = 200


class Windows:
    """No cycle is in two captures: the next may begin where the last one ended."""

    def __init__(
        self, tape: Tape, ration: Ration, observing: bool, on_closed: Callable[[Capture], None]
    ) -> None:
        self.skipped = 0  # triggers that the ration left out
        self._tape, self._ration, self._observing, self._on_closed = tape, ration, observing, on_closed
        self._detector = Triggers()
        self._starts: list[Start] = []  # the second lies LEAD_CYCLES after the first
        self._cycles: list[Cycle] = []
        self._triggers: dict[Trigger, int] = {}
        self._rank = self._closes_at = 0  # of the open capture's topic; its length, or 0 if none is open

    def before_step(self) -> None:
        self._tape.before_step()
        if not self._starts:
            self._starts = [self._tape.start()]

    def add(self, cycle: Cycle, outcomes: Mapping[str, Outcome]) -> None:
        self._cycles.append(cycle)
        if triggers := self._detector.of(cycle, outcomes):
            self._take(triggers, cycle.now_s)
        if self._triggers:
            if len(self._cycles) >= self._closes_at:
                self.close()
                self._starts = [self._tape.start()]
        elif len(self._cycles) % LEAD_CYCLES == 0:
            self._starts = [self._starts[-1], self._tape.start()]
            del self._cycles[:-LEAD_CYCLES]

    def close(self) -> None:
        if not self._triggers:
            return
        capture = Capture(
            self._tape.setting,
            self._starts[0],
            self._cycles,
            self._triggers,
            TOPICS[self._rank],
            self._observing,
            time.time_ns() // 1_000_000,
        )
        self._starts, self._cycles, self._triggers = [], [], {}
        self._rank = self._closes_at = 0
        self._on_closed(capture)

    def _take(self, triggers: Sequence[Trigger], now_s: float) -> None:
        number = len(self._cycles)
        for trigger in triggers:
            # The highest topic pays for the capture, so a lower one may not lengthen it.
            rank = TOPICS.index(trigger.topic)
            if rank >= self._rank and self._ration.allows(trigger, now_s):
                self._rank, self._closes_at = rank, min(number + TRAIL_CYCLES, MAX_CYCLES)
        if not self._closes_at:
            self.skipped += len(triggers)
            return
        for trigger in triggers:
            if trigger not in self._triggers:
                self._triggers[trigger] = number
                self._ration.note_captured(trigger, now_s)
