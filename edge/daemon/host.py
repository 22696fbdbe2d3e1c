"""What the control process takes from its machine, beside the clock and the field."""

import asyncio
import os
import secrets
import sqlite3
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from edge.authority.keyring import Keyring
from edge.daemon import admin, provenance
from edge.daemon.reporter import REPEAT_S
from edge.daemon.service import ServiceManager
from edge.daemon.supervisor import Supervisor
from edge.site.site import Site
from edge.store.journal import Scribe
from edge.store.writer import Housekeeping, Writer


class Host:
    """Threads, processes, sockets and chance. The simulation passes in a host that has none of them."""

    takes_captures = True
    serves_console = True
    backlog_poll_s = 0.2
    repeat_s = REPEAT_S  # of a status, an escalation or a halt

    def writer(
        self, open_store: Callable[[], sqlite3.Connection], scribe: Scribe, housekeeping: Housekeeping
    ) -> Writer:
        return Writer(open_store, scribe, housekeeping)

    def thread(self, name: str) -> Executor:
        return ThreadPoolExecutor(1, name)

    def uplink(self, site: Site, keyring: Keyring) -> Supervisor:
        return Supervisor(site, keyring)

    def serve_commands(
        self, state_dir: Path, handlers: Mapping[str, admin.Handler]
    ) -> AbstractAsyncContextManager[object]:
        return admin.serve(state_dir, handlers)

    def service_manager(self, site: Site) -> ServiceManager:
        return ServiceManager(site, os.environ)

    def random_bytes(self, count: int) -> bytes:
        return secrets.token_bytes(count)

    async def provenance(self) -> dict[str, object]:
        code_digest = await asyncio.to_thread(provenance.code_digest)
        return {"code_digest": code_digest, "machine": provenance.machine()}
