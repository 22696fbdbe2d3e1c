import logging
import signal
import threading
from pathlib import Path

import click

from edge.cli.common import inert
from edge.cli.plane.common import opened, plane_option


class _Inert(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802 - logging's name
        return inert(super().formatMessage(record))


@click.command()
@plane_option
def serve(plane_path: Path) -> None:
    """Issue and renew permits, and collect what gateways send, until stopped.

    Several may run on one database: they share the sites, and take over from one that dies.
    """
    handler, stop = logging.StreamHandler(), threading.Event()
    handler.setFormatter(_Inert("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("edge").setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with opened(plane_path) as plane:
        plane.serve(stop)
