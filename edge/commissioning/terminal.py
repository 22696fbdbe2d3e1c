"""Keeps the terminal from holding up the control loop while a move stands."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import QueueHandler, QueueListener
from queue import SimpleQueue

# Ctrl-Z, Ctrl-\ and output from the background would each halt the process with no safe curve.
_HALTING_SIGNALS = (signal.SIGTSTP, signal.SIGQUIT, signal.SIGTTOU)


@contextmanager
def unattended() -> Iterator[None]:
    """Progress and warnings are printed by a thread, since Ctrl-S or a full pipe blocks whoever prints."""
    for number in _HALTING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    queue: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logging.basicConfig(format="%(message)s", handlers=[QueueHandler(queue)])
    logging.getLogger("edge.commissioning").setLevel(logging.INFO)
    printer = QueueListener(queue, logging.StreamHandler())
    printer.start()
    try:
        yield
    finally:
        printer.stop()
