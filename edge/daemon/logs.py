"""The log of the daemon and its children. Writing it never holds up a control cycle."""

import logging
import os
import select
from contextlib import suppress

_STDERR_FD = 2


class _NonBlockingStderr(logging.Handler):
    """Drops what Ctrl-S or a full pipe would block on. A thread would not survive the restart's fork."""

    def __init__(self) -> None:
        super().__init__()
        self._dropped = 0

    def emit(self, record: logging.LogRecord) -> None:
        gap = f"{self._dropped} lines were dropped, as the log was not being read.\n" if self._dropped else ""
        unsent = f"{gap}{self.format(record)}\n".encode(errors="backslashreplace")
        with suppress(OSError):
            while unsent and select.select([], [_STDERR_FD], [], 0)[1]:
                unsent = unsent[os.write(_STDERR_FD, unsent[: select.PIPE_BUF]) :]
        self._dropped = self._dropped + 1 if unsent else 0


def log_to_stderr() -> None:
    line = "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(level=logging.INFO, format=line, handlers=[_NonBlockingStderr()])
