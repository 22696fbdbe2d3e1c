"""An event loop whose time leaps to whatever is due next."""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from itertools import count
from typing import Any

_LATE_S = 1e-6  # as on a real clock; or what rounding left of a wait would be waited for without end


class VirtualLoop(asyncio.AbstractEventLoop):
    """Timers that are due together run in the sequence in which they were set, so a run repeats."""

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        self.now_s = 0.0
        self.executor = Executor()  # for `asyncio.to_thread`
        self._on_error = on_error
        self._ready: deque[asyncio.Handle] = deque()
        self._timers: list[tuple[float, int, asyncio.TimerHandle]] = []
        self._numbers = count()
        self._is_running = False

    def run_until(self, end_s: float) -> None:
        """Or until `stop`."""
        ready, timers = self._ready, self._timers
        asyncio._set_running_loop(self)
        self._is_running = True
        try:
            while self._is_running:
                if ready:
                    handle = ready.popleft()
                elif timers and timers[0][0] <= end_s:
                    self.now_s, _, handle = heapq.heappop(timers)
                else:
                    self.now_s = end_s
                    return
                if not handle.cancelled():
                    handle._run()
        finally:
            self._is_running = False
            asyncio._set_running_loop(None)

    def stop(self) -> None:
        self._is_running = False

    def time(self) -> float:
        return self.now_s

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:
        return self.call_soon(callback, *args, context=context)

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> asyncio.TimerHandle:
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (max(when, self.now_s) + _LATE_S, next(self._numbers), timer))
        return timer

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> asyncio.TimerHandle:
        return self.call_at(self.now_s + delay, callback, *args, context=context)

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        return asyncio.Task(coro, loop=self, **options)

    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> asyncio.Future[Any]:
        return asyncio.wrap_future((executor or self.executor).submit(func, *args), loop=self)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        self._on_error(context.get("exception") or RuntimeError(context["message"]))

    def get_debug(self) -> bool:
        return False

    def is_closed(self) -> bool:
        return False

    def is_running(self) -> bool:
        return self._is_running

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        """It is skipped when its time comes."""
