"""The time that permits are judged by.

It is the monotonic clock plus a lead. A source of time may raise the lead, but nothing lowers it by a step
save a reset by the root keys. While no source is trusted, the same sum is the floor: it is at least so late.
"""

import ctypes
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from edge.store.trust import SavedTime

Source = Literal["system", "plane", "own"]

_SMALLEST_STEP_MS = 1000
_TOLERANCE_NS = 30 * 10**9  # by which a source may lag and still be believed
_SLEW = 1000  # it gives up one part in this many to meet such a source: more than any crystal drifts
_TIME_ERROR = 5
_TIMEX_BYTES = 512  # more than struct timex takes on any architecture
_NS_PER_MS = 1_000_000


def kernel_clock_is_synchronised() -> bool:
    state: int = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
    return 0 <= state < _TIME_ERROR


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def wall_ms() -> int:
    return time.time_ns() // _NS_PER_MS


class Clock:
    def __init__(
        self,
        has_rtc: bool,
        read_wall_ns: Callable[[], int] = time.time_ns,
        read_monotonic_ns: Callable[[], int] = time.monotonic_ns,
        is_synchronised: Callable[[], bool] = kernel_clock_is_synchronised,
        read_boot_id: Callable[[], str] = boot_id,
    ) -> None:
        self.source: Source | None = None  # None while untrusted; "own" while no source is near enough
        self._is_system_set, self._is_synchronised = has_rtc, is_synchronised
        self._read_wall_ns, self._read_monotonic_ns = read_wall_ns, read_monotonic_ns
        self._saved = SavedTime(boot_id=read_boot_id())
        self._read_ns = read_monotonic_ns()
        self._lead_ns = -self._read_ns
        self._plane_lead_ns: int | None = None
        self._system_lead_ns = read_wall_ns() - self._read_ns

    def resume(self, saved: SavedTime) -> None:
        """Within one boot the monotonic clock has run on, so a time that was trusted still is."""
        self._lead_ns = saved.floor_ms * _NS_PER_MS - self._read_monotonic_ns()
        self.source = self._plane_lead_ns = None
        if saved.boot_id == self._saved.boot_id and saved.lead_ms is not None:
            self._take("own", saved.lead_ms * _NS_PER_MS)
        self._saved = saved._replace(boot_id=self._saved.boot_id)

    def raise_floor(self, floor_ms: int, resets: int) -> None:
        """With one saved apart from the rest. It is void if there has been a reset since."""
        lead_ns = floor_ms * _NS_PER_MS - self._read_monotonic_ns()
        if resets == self._saved.resets and lead_ns > self._lead_ns:
            if lead_ns > self._lead_ns + _TOLERANCE_NS:
                self.source = None
            self._lead_ns = lead_ns

    def now_ms(self) -> int | None:
        """None while the time is untrusted."""
        wall_ns, monotonic_ns = self._read_wall_ns(), self._read_monotonic_ns()
        slew_ns, self._read_ns = (monotonic_ns - self._read_ns) // _SLEW, monotonic_ns
        if not (
            (self._believes_system(wall_ns) and self._take("system", wall_ns - monotonic_ns, slew_ns))
            or (self._plane_lead_ns is not None and self._take("plane", self._plane_lead_ns, slew_ns))
        ):
            self.source = self.source and "own"
            self._lead_ns -= 0 if self.source else slew_ns  # a floor must never overtake the truth
        return (monotonic_ns + self._lead_ns) // _NS_PER_MS if self.source else None

    def stamp_ms(self) -> int:
        """For records, which need a time even while none is trusted."""
        if (now_ms := self.now_ms()) is not None:
            return now_ms
        is_doubted = self._saved.doubted_from_ms is not None
        return max(self.floor()[0], 0 if is_doubted else self._read_wall_ns() // _NS_PER_MS)

    def monotonic_s(self) -> float:
        return self._read_monotonic_ns() / 1e9

    def floor(self) -> tuple[int, int]:
        """What `raise_floor` takes. Any thread may ask: a reset lowers the lead before it is counted."""
        resets = self._saved.resets
        return (self._read_monotonic_ns() + self._lead_ns) // _NS_PER_MS, resets

    def saved(self) -> SavedTime:
        """What `resume` takes."""
        lead_ms = self._lead_ns // _NS_PER_MS if self.source else None
        return self._saved._replace(floor_ms=self.floor()[0], lead_ms=lead_ms)

    def after_reset(self, to_ms: int, doubts_system: bool = False) -> SavedTime:
        """What to resume from, for the floor to be no later than this. The time must then be found anew."""
        to_ms, saved = min(to_ms, self.floor()[0]), self._saved
        doubted_from_ms = (self._read_wall_ns() - _TOLERANCE_NS) // _NS_PER_MS if doubts_system else None
        return SavedTime(to_ms, saved.boot_id, None, doubted_from_ms, saved.resets + 1, to_ms)

    def hear_plane(self, now_ms: int) -> bool:
        """Returns whether it is believed, which a time below the floor is not."""
        lead_ns = now_ms * _NS_PER_MS - self._read_monotonic_ns()
        if not self._take("plane", lead_ns):
            return False
        self._plane_lead_ns = lead_ns
        if abs(self._read_wall_ns() - now_ms * _NS_PER_MS) <= _TOLERANCE_NS:
            self._saved = self._saved._replace(doubted_from_ms=None)
        return True

    def take_step_ms(self) -> int:
        """How far the system clock has been set since the last call, or 0 if that is under a second."""
        before_ns = self._system_lead_ns
        self._system_lead_ns = self._read_wall_ns() - self._read_monotonic_ns()
        step_ms = round((self._system_lead_ns - before_ns) / _NS_PER_MS)
        return step_ms if abs(step_ms) >= _SMALLEST_STEP_MS else 0

    def _believes_system(self, wall_ns: int) -> bool:
        self._is_system_set = self._is_system_set or self._is_synchronised()
        if (doubted_from_ms := self._saved.doubted_from_ms) is not None:
            if wall_ns >= doubted_from_ms * _NS_PER_MS or not self._is_system_set:
                return False
            self._saved = self._saved._replace(doubted_from_ms=None)
        return self._is_system_set

    def _take(self, source: Source, lead_ns: int, slew_ns: int = 0) -> bool:
        if lead_ns < self._lead_ns - _TOLERANCE_NS:
            return False
        self.source, self._lead_ns = source, max(lead_ns, self._lead_ns - slew_ns)
        return True
