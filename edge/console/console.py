"""Keeps the console on its port. One that is taken is tried again, and ends nothing."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from edge.console.routes import Routes
from edge.console.server import Server
from edge.console.snapshots import Snapshots
from edge.site.section import Address

RETRY_S = 2.0
_NEVER_S = 86_400.0  # nothing shuts the server down, so it need not wake to look
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}

log = logging.getLogger(__name__)


class Reach(NamedTuple):
    """Neither is known at first."""

    url: str | None = None
    error: str | None = None


class Console:
    def __init__(self, listen: Address, hosts: Sequence[str], ask: Callable[[list[str]], object]) -> None:
        self.snapshots = Snapshots(ask)
        self.reach = Reach()
        self._listen, self._hosts = listen, hosts

    def serve(self, on_change: Callable[[], None]) -> None:
        """For as long as the process lives. `on_change` is called when `reach` has changed."""
        scheme, host, port = self._listen
        routes = Routes(self.snapshots)
        while True:
            try:
                server = Server(host, port, self._hosts, routes)
                break
            except OSError as error:
                if self.reach.error != (problem := f"cannot listen at {self._listen}: {error.strerror}"):
                    log.warning("The console %s. Control goes on, and it is tried again.", problem)
                    self.reach = Reach(error=problem)
                    on_change()
            time.sleep(RETRY_S)
        self.reach = Reach(url=f"{Address(scheme, _LOOPBACK_OF.get(host, host), server.server_address[1])}/")
        log.info("The console is at %s", self.reach.url)
        on_change()
        server.serve_forever(_NEVER_S)
