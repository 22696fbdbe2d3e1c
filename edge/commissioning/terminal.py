"""Keeps the terminal from holding up the control loop while a move stands."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import QueueHandler, QueueListener
from queue import SimpleQueue

from edge.daemon.exit_request import ignore_halting_signals


@contextmanager
def unattended() -> Iterator[None]:
    """Progress and warnings are printed by a thread, since Ctrl-S or a full pipe blocks whoever prints."""
    ignore_halting_signals()
    queue: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logging.basicConfig(format="%(message)s", handlers=[QueueHandler(queue)])
    logging.getLogger("edge.commissioning").setLevel(logging.INFO)
    printer = QueueListener(queue, logging.StreamHandler())
    printer.start()
    try:
        yield
    finally:
        printer.stop()
