"""The journal has each start, clean exit and answered command, unless the daemon died before it could."""

from collections import deque
from typing import NamedTuple

from hil.simulation.messages import Fields
from hil.simulation.world import World

_COMMANDS = ("stop", "release", "tag", "untag")
# A command may be answered after the exit's record, so those two are not in sequence with each other.
_STRANDS = (("start", "exit"), ("start", *_COMMANDS))
_RETRY_S = 1.0
_ROUNDING_S = 1e-3


class Event(NamedTuple):
    kind: str
    device: str | None
    at_s: float


class Events:
    def __init__(self, world: World) -> None:
        self.owed: list[Event] = []
        self._world = world
        self._in_memory: deque[Event] = deque()
        self._kept: list[tuple[str, str | None]] = []
        self._disk_ready_s = 0.0

    def owe(self, kind: str, device: str | None = None) -> None:
        self._in_memory.append(Event(kind, device, self._world.loop.now_s))

    def foresee_disk_change(self) -> None:
        """A commit that is under way takes the old delay, and one that failed is tried again later."""
        world = self._world
        self.settle()
        ready_s = world.loop.now_s + world.disk_delay_s + _RETRY_S * world.is_disk_full
        self._disk_ready_s = max(self._disk_ready_s, ready_s)

    def see_exit(self) -> None:
        """It commits all that waits as it closes the store."""
        self.owe("exit")
        if not self._world.is_disk_full:
            self.owed += self._in_memory
            self._in_memory.clear()

    def see_end(self) -> None:
        self.settle()
        why = "a full disk" if self._world.is_disk_full else "a commit under way"
        self._world.counts["records", f"excused: the daemon ended during {why}"] += len(self._in_memory)
        self._in_memory.clear()

    def settle(self) -> None:
        """A record waits for the commit that is under way, and then for its own."""
        world, waiting = self._world, self._in_memory
        saved_until_s = world.loop.now_s - 2 * world.disk_delay_s - _ROUNDING_S
        while waiting and not world.is_disk_full and max(waiting[0].at_s, self._disk_ready_s) < saved_until_s:
            self.owed.append(waiting.popleft())

    def take(self, record: Fields) -> None:
        if any(record["kind"] in strand for strand in _STRANDS):
            self._kept.append((record["kind"], record.get("device")))

    def lacking(self) -> list[str]:
        """Records of one kind look alike, so they are matched by their sequence."""
        self.settle()
        lacking = []
        for strand in _STRANDS:
            kept = iter(self._kept)
            lacking += [
                f"{kind} at {at_s:.3f} s"
                for kind, device, at_s in self.owed
                if kind in strand and (kind, device) not in kept
            ]
        return lacking
