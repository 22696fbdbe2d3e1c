"""An event loop whose time leaps to whatever is due next."""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from itertools import count
from typing import Any, TypeVarTuple

Ts = TypeVarTuple("Ts")
_LATE_S = 1e-6  # as on a real clock; or what rounding left of a wait would be waited for without end
_MOST_AT_ONE_TIME = 10_000  # callbacks; `asyncio.timeout` sets no timer for such a rest, so time must creep


class VirtualLoop(asyncio.BaseEventLoop):
    """Timers that are due together run in the sequence in which they were set, so a run repeats."""

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        super().__init__()
        self.now_s = 0.0
        self.executor = Executor()  # for `asyncio.to_thread`
        self._on_error = on_error
        self._soon: deque[asyncio.Handle] = deque()
        self._timers: list[tuple[float, int, asyncio.TimerHandle]] = []
        self._numbers = count()
        self._goes_on = False

    def run_until(self, end_s: float) -> None:
        """Or until `stop`."""
        ready, timers, in_a_row = self._soon, self._timers, 0
        asyncio._set_running_loop(self)
        self._goes_on = True
        try:
            while self._goes_on:
                if ready:
                    handle, in_a_row = ready.popleft(), in_a_row + 1
                    if in_a_row % _MOST_AT_ONE_TIME == 0:
                        self.now_s += _LATE_S
                elif timers and timers[0][0] <= end_s:
                    due_s, _, handle = heapq.heappop(timers)
                    self.now_s, in_a_row = max(due_s, self.now_s), 0
                else:
                    self.now_s = end_s
                    return
                if not handle.cancelled():
                    handle._run()
        finally:
            self._goes_on = False
            asyncio._set_running_loop(None)

    def stop(self) -> None:
        self._goes_on = False

    def time(self) -> float:
        return self.now_s

    def call_soon(self, callback: Callable[[*Ts], object], *args: *Ts, context: Any = None) -> asyncio.Handle:
        self._soon.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_soon_threadsafe(
        self, callback: Callable[[*Ts], object], *args: *Ts, context: Any = None
    ) -> asyncio.Handle:
        return self.call_soon(callback, *args, context=context)

    def call_at(
        self, when: float, callback: Callable[[*Ts], object], *args: *Ts, context: Any = None
    ) -> asyncio.TimerHandle:
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (max(when, self.now_s) + _LATE_S, next(self._numbers), timer))
        return timer

    def run_in_executor(self, executor: Any, func: Callable[[*Ts], Any], *args: *Ts) -> asyncio.Future[Any]:
        return asyncio.wrap_future((executor or self.executor).submit(func, *args), loop=self)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        self._on_error(context.get("exception") or RuntimeError(context["message"]))

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        """It is skipped when its time comes."""
