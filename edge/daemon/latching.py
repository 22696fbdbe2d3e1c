"""Writes what trust rests on, off the control loop and one write at a time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Concatenate, ParamSpec

from edge.protocol.refusals import Reason, Refusal
from edge.store import latches
from edge.store.database import StoreError

DISK_PATIENCE_S = 3.0

P = ParamSpec("P")


class Latching:
    """It has a thread of its own: a disk that hangs would use up those that look up devices' names."""

    def __init__(self, state_dir: Path, thread: Executor) -> None:
        self.state_dir = state_dir
        self._thread = thread

    def write(
        self, change: Callable[Concatenate[Path, P], None], *args: P.args, **kwargs: P.kwargs
    ) -> "asyncio.Future[str | None]":
        """Begins at once. The result is why it failed."""

        def attempt() -> str | None:
            try:
                change(self.state_dir, *args, **kwargs)
            except StoreError as error:
                return str(error).rstrip(".")
            return None

        written = asyncio.wrap_future(self._thread.submit(attempt))
        self._thread.submit(latches.reserve_space, self.state_dir)
        return written

    def close(self) -> None:
        self._thread.shutdown()


def store_failed(problem: str | None) -> Refusal:
    return Refusal(Reason.STORE_FAILED, f"The store cannot be written: {problem or 'it hangs'}.")
