"""The time that permits are judged by."""

import ctypes
import time
from collections.abc import Callable

_SMALLEST_STEP_MS = 1000
_TIME_ERROR = 5
_TIMEX_BYTES = 512  # more than struct timex takes on any architecture


def kernel_clock_is_synchronised() -> bool:
    state: int = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
    return 0 <= state < _TIME_ERROR


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


class Clock:
    """Follows the system clock forward but never back, so that nothing expired comes back to life."""

    def __init__(
        self,
        has_rtc: bool,
        read_wall_ns: Callable[[], int] = time.time_ns,
        read_monotonic_ns: Callable[[], int] = time.monotonic_ns,
        is_synchronised: Callable[[], bool] = kernel_clock_is_synchronised,
    ) -> None:
        self._trusted, self._is_synchronised = has_rtc, is_synchronised
        self._read_wall_ns, self._read_monotonic_ns = read_wall_ns, read_monotonic_ns
        self._lead_ns = -(2**63)  # over the monotonic clock
        self._system_lead_ns = read_wall_ns() - read_monotonic_ns()

    def now_ms(self) -> int | None:
        """None until there is reason to trust the system clock."""
        self._trusted = self._trusted or self._is_synchronised()
        if not self._trusted:
            return None
        wall_ns, monotonic_ns = self._read_wall_ns(), self._read_monotonic_ns()
        self._lead_ns = max(self._lead_ns, wall_ns - monotonic_ns)
        return (monotonic_ns + self._lead_ns) // 1_000_000

    def stamp_ms(self) -> int:
        """For records, which need a time even while none is trusted."""
        return self.now_ms() or self._read_wall_ns() // 1_000_000

    def take_step_ms(self) -> int:
        """How far the system clock has been set since the last call, or 0 if that is under a second."""
        before_ns = self._system_lead_ns
        self._system_lead_ns = self._read_wall_ns() - self._read_monotonic_ns()
        step_ms = round((self._system_lead_ns - before_ns) / 1_000_000)
        return step_ms if abs(step_ms) >= _SMALLEST_STEP_MS else 0
