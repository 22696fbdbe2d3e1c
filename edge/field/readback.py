"""Reading back what was written. A device may echo a write, and then ignore it or let it lapse."""

import math
import time
from collections import deque
from dataclasses import dataclass, field

from edge.field.modbus import Refused
from edge.field.station import Station
from edge.site.profiles.controls import Write

_ROUND_S = 1.0
_LEAST_PAUSE_S = 0.25
_NO_SUCH_REGISTER = (1, 2)  # Modbus exceptions


@dataclass
class Watched:
    write: Write
    written: deque[tuple[float, list[int]]] = field(default_factory=deque)  # changes, and when
    refreshed_s: float = -math.inf
    was_held: bool = False  # the latest words have been read back
    complaint: str | None = None


class ReadBack:
    """One register at a time, in turn, so that it costs a bus little."""

    def __init__(self, grace_s: float) -> None:
        """For `grace_s` after a write, the device may still show what it had before."""
        self._grace_s = grace_s
        self._watched: dict[str, Watched] = {}
        self._unreadable: set[str] = set()
        self._due_s = -math.inf

    @property
    def complaint(self) -> str | None:
        return next((watched.complaint for watched in self._watched.values() if watched.complaint), None)

    def clear(self) -> None:
        self._watched.clear()

    def note(self, write: Write, words: list[int]) -> None:
        if not write.read_back or (place := write.place_of(write.address)) in self._unreadable:
            return
        if place not in self._watched:
            self._watched[place] = Watched(write)
        watched = self._watched[place]
        watched.refreshed_s = now_s = time.monotonic()
        if not watched.written or watched.written[-1][1] != words:
            watched.written.append((now_s, words))
            watched.was_held = False
            self._forget_old(watched, now_s)

    async def check_one(self, station: Station) -> Watched | None:
        """Returns a register that does not hold what was written. Raises DeviceError."""
        if not self._watched or (now_s := time.monotonic()) < self._due_s:
            return None
        self._due_s = now_s + max(_ROUND_S / len(self._watched), _LEAST_PAUSE_S)
        place = next(iter(self._watched))
        watched = self._watched[place] = self._watched.pop(place)
        if now_s < watched.written[0][0] + self._grace_s:
            return None
        try:
            words = await station.read_back(watched.write)
        except Refused as refusal:
            if refusal.code in _NO_SUCH_REGISTER:
                self._unreadable.add(place)
                del self._watched[place]
            return None
        self._forget_old(watched, now_s)
        if any(words == written for _, written in watched.written):
            watched.was_held, watched.complaint = words == watched.written[-1][1], None
            return None
        watched.complaint = f"{place} does not keep what is written to it"
        return watched

    def _forget_old(self, watched: Watched, now_s: float) -> None:
        while len(watched.written) > 1 and watched.written[1][0] + self._grace_s <= now_s:
            watched.written.popleft()
