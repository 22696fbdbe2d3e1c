"""The log of the daemon and its children. Writing it never holds up a control cycle."""

import json
import logging
import os
import select
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime

FORMATS = ("text", "json")
FORMAT_VARIABLE = "EDGE_LOG_FORMAT"  # which children inherit, and so does a restarted daemon
_LINE = "%(asctime)s %(levelname)s %(message)s"

_proposal_digest: ContextVar[bytes | None] = ContextVar("proposal_digest", default=None)

log = logging.getLogger(__name__)


class _JsonFormatter(logging.Formatter):
    """One line of ASCII. A record with an `event` gives its `fields` as keys of their own."""

    def format(self, record: logging.LogRecord) -> str:
        event = getattr(record, "event", None)
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "pid": record.process,
            "logger": record.name,
            "message": event or record.getMessage(),
        }
        if event:
            line["event"] = event
            line |= {key: value for key, value in getattr(record, "fields", {}).items() if key not in line}
        if proposal_digest := _proposal_digest.get():
            line.setdefault("proposal_digest", proposal_digest)
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=bytes.hex, allow_nan=False)


class _NonBlockingHandler(logging.Handler):
    """Drops what a stopped terminal or a full pipe would block on. A thread would not survive a fork."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor, self._dropped = descriptor, 0
        self._rest = b""  # of a line that was begun, and is finished before any other
        # A terminal polls as writable with any room at all. Opened anew, its flags are not the shell's too.
        with suppress(OSError):
            self._descriptor = os.open(os.ttyname(descriptor), os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            lines = f"{self._gap()}{self.format(record)}\n".encode(errors="backslashreplace")
        except Exception:
            self.handleError(record)
            return
        self._rest = self._write(self._rest)
        if self._rest or (unsent := self._write(lines)) == lines:
            self._dropped += 1
        else:
            self._rest, self._dropped = unsent, 0

    def _gap(self) -> str:
        if not self._dropped:
            return ""
        text = f"{self._dropped} lines were dropped, as the log was not being read."
        if isinstance(self.formatter, _JsonFormatter):
            text = self.format(logging.LogRecord(log.name, logging.WARNING, "", 0, text, (), None))
        return f"{text}\n"

    def _write(self, unsent: bytes) -> bytes:
        """Returns what there was no room for."""
        with suppress(OSError):
            while unsent and select.select([], [self._descriptor], [], 0)[1]:
                unsent = unsent[os.write(self._descriptor, unsent[: select.PIPE_BUF]) :]
        return unsent


def log_to_stderr() -> None:
    """In the format that the environment names."""
    stderr = sys.__stderr__  # None if it was closed, and then its number may become a device's socket
    handler = _NonBlockingHandler(stderr.fileno()) if stderr else logging.NullHandler()
    if os.environ.get(FORMAT_VARIABLE) == "json":
        handler.setFormatter(_JsonFormatter())
        _log_what_python_would_print()
    logging.basicConfig(level=logging.INFO, format=_LINE, handlers=[handler])


@contextmanager
def concerning(proposal_digest: bytes | None) -> Iterator[None]:
    """The JSON lines that are logged meanwhile carry it."""
    token = _proposal_digest.set(proposal_digest)
    try:
        yield
    finally:
        _proposal_digest.reset(token)


def _log_what_python_would_print() -> None:
    logging.captureWarnings(True)
    sys.excepthook = lambda _kind, error, _trace: log.critical("The process failed.", exc_info=error)
    threading.excepthook = lambda fault: log.error("A thread failed.", exc_info=fault.exc_value)
    sys.unraisablehook = lambda fault: log.error("An error was ignored.", exc_info=fault.exc_value)
