"""The truth of a run, which the gateway sees only through its devices, clocks and link."""

import math
from collections import Counter, deque
from hashlib import sha256
from random import Random
from traceback import format_exception
from typing import NamedTuple

from hil.simulation.loop import VirtualLoop
from hil.simulation.sites import Setting

_REMEMBERED_EVENTS = 25


class Failure(NamedTuple):
    check: str
    at_s: float
    detail: str
    events: list[str]


class World:
    def __init__(self, seed: int, setting: Setting) -> None:
        self.seed, self.setting, self.plant = seed, setting, setting.plant
        self.loop = VirtualLoop(self.note_crash)
        self.failure: Failure | None = None
        self.counts: Counter[tuple[str, str]] = Counter()  # by check, and by what was judged or excused
        self.faults: Counter[str] = Counter()
        self.trace = sha256()  # of all that left the gateway
        self.events: deque[tuple[float, str]] = deque(maxlen=_REMEMBERED_EVENTS)

        self.is_up = self.is_exiting = self.is_disk_full = False
        self.disk_delay_s = 0.002
        self.is_stopped: bool | None = False  # None while the command has no answer
        self.tagged: set[str] = set()
        self.clock_offset_s = 0.0  # of the gateway's system clock
        self.is_clock_synchronised = True
        self.ailments: dict[str, str] = {}  # by device
        self.ailing_until_s = -math.inf  # when the last of those ended
        self.disturbed_s = 0.0  # when load, sun, frequency, switchgear, a device or the daemon last changed

    @property
    def now_ms(self) -> int:
        return self.setting.epoch_ms + math.floor(1000 * self.loop.now_s)

    def dice(self, purpose: str) -> Random:
        """Each purpose has its own, so that a change to one leaves the others' draws as they were."""
        return Random(f"{self.seed} {purpose}")

    def note(self, event: str) -> None:
        self.events.append((self.loop.now_s, event))

    def disturb(self, event: str) -> None:
        self.disturbed_s = self.loop.now_s
        self.note(event)

    def advance_plant(self) -> None:
        if (step_s := self.loop.now_s - self.plant.now_s) > 1e-6:
            self.plant.advance(step_s)

    def fail(self, check: str, detail: str) -> None:
        """The first failure ends the run. An exception would be the gateway's to catch."""
        if self.failure is None:
            events = [f"{at_s:10.3f} s  {event}" for at_s, event in self.events]
            self.failure = Failure(check, round(self.loop.now_s, 3), detail, events)
            self.loop.stop()

    def note_crash(self, error: BaseException) -> None:
        self.fail("crash", "".join(format_exception(error)).strip())
