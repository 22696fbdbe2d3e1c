"""The log of the daemon and its children. Writing it never holds up a control cycle."""

import logging
import os
import select
import sys
from contextlib import suppress

_LINE = "%(asctime)s %(levelname)s %(message)s"


class _NonBlockingHandler(logging.Handler):
    """Drops what a stopped terminal or a full pipe would block on. A thread would not survive a fork."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor, self._dropped = descriptor, 0
        # A terminal polls as writable with any room at all. Opened anew, its flags are not the shell's too.
        with suppress(OSError):
            self._descriptor = os.open(os.ttyname(descriptor), os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)

    def emit(self, record: logging.LogRecord) -> None:
        gap = f"{self._dropped} lines were dropped, as the log was not being read.\n" if self._dropped else ""
        try:
            unsent = f"{gap}{self.format(record)}\n".encode(errors="backslashreplace")
        except Exception:
            self.handleError(record)
            return
        with suppress(OSError):
            while unsent and select.select([], [self._descriptor], [], 0)[1]:
                unsent = unsent[os.write(self._descriptor, unsent[: select.PIPE_BUF]) :]
        self._dropped = self._dropped + 1 if unsent else 0


def log_to_stderr() -> None:
    stderr = sys.__stderr__  # None if it was closed, and then its number may become a device's socket
    handler = _NonBlockingHandler(stderr.fileno()) if stderr else logging.NullHandler()
    logging.basicConfig(level=logging.INFO, format=_LINE, handlers=[handler])
