"""The time that permits are judged by."""

import ctypes
import time

_TIME_ERROR = 5
_TIMEX_BYTES = 512  # more than struct timex takes on any architecture


def kernel_clock_is_synchronised() -> bool:
    state: int = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
    return 0 <= state < _TIME_ERROR


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


class Clock:
    """Follows the system clock forward but never back, so that nothing expired comes back to life."""

    def __init__(self, has_rtc: bool) -> None:
        self._trusted = has_rtc
        self._lead_ns = -(2**63)  # over the monotonic clock

    def now_ms(self) -> int | None:
        """None until there is reason to trust the system clock."""
        self._trusted = self._trusted or kernel_clock_is_synchronised()
        if not self._trusted:
            return None
        wall_ns, monotonic_ns = time.time_ns(), time.monotonic_ns()
        self._lead_ns = max(self._lead_ns, wall_ns - monotonic_ns)
        return (monotonic_ns + self._lead_ns) // 1_000_000

    def stamp_ms(self) -> int:
        """For records, which need a time even while none is trusted."""
        return self.now_ms() or wall_ms()
