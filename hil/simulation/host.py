"""The threads of one run of the daemon, as turns in virtual time, and the fuse that kills it."""

import math
import sqlite3
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from edge.authority.keyring import Keyring
from edge.daemon.admin import Handler
from edge.daemon.host import Host
from edge.daemon.service import ServiceManager
from edge.daemon.supervisor import Supervisor
from edge.site.site import Site
from edge.store.database import Statement
from edge.store.journal import Scribe
from edge.store.writer import Housekeeping, Writer
from hil.simulation.life import Life
from hil.simulation.link import Link, VirtualUplink
from hil.simulation.world import World

_SELDOM_CYCLES = (
    20  # at their usual pace, polls of the backlog and repeated reports would be most of the work
)


class VirtualHost(Host):
    serves_console = False
    takes_captures = False

    def __init__(self, world: World, life: Life, link: Link, dice: Random) -> None:
        self.backlog_poll_s = self.repeat_s = _SELDOM_CYCLES * world.setting.beat_s
        self.handlers: Mapping[str, Handler] = {}
        self._world, self._life, self._link, self._dice = world, life, link, dice

    def writer(
        self, open_store: Callable[[], sqlite3.Connection], scribe: Scribe, housekeeping: Housekeeping
    ) -> Writer:
        def check_room() -> None:
            if self._world.is_disk_full:
                raise sqlite3.OperationalError("database or disk is full")

        def with_each_commit() -> Sequence[Statement]:
            check_room()  # inside the transaction, which SQLite then rolls back
            return housekeeping.with_each_commit()

        cramped = replace(
            housekeeping,
            with_each_commit=with_each_commit,
            check_recovery=check_room,
            on_failure=lambda _: None,
        )
        return _Writer(self._world, self._life, open_store, scribe, cramped)

    def thread(self, name: str) -> Executor:
        return _Thread(self._world, self._life, name)

    def uplink(self, site: Site, keyring: Keyring) -> Supervisor:
        return VirtualUplink(site, keyring, self._life, self._link)

    @asynccontextmanager
    async def serve_commands(self, state_dir: Path, handlers: Mapping[str, Handler]) -> AsyncIterator[None]:
        self.handlers = handlers
        try:
            yield
        finally:
            self.handlers = {}

    def service_manager(self, site: Site) -> ServiceManager:
        return ServiceManager(site, {})

    def random_bytes(self, count: int) -> bytes:
        return self._dice.randbytes(count)

    async def provenance(self) -> dict[str, object]:
        return {}


class _Writer(Writer):
    """Each turn takes the jobs that waited when it began, and commits them a disk's delay later."""

    def __init__(self, world: World, life: Life, *arguments: Any) -> None:
        self._world, self._life = world, life
        self._is_busy = False
        super().__init__(*arguments)

    def wait_for_commit(self, patience_s: float) -> bool:
        done = self.attempt()
        self._end_turn(len(self._jobs))
        return done.done() and done.result()

    def close(self, patience_s: float = 5) -> None:
        self._closing = True
        self._end_turn(len(self._jobs))
        self._let_go()

    def _start(self) -> None:
        """No thread."""

    def _work_within(self, wait_s: float) -> None:
        if (due_s := self._world.loop.now_s + wait_s) < self._due_s:
            self._due_s = due_s
            self._world.loop.call_at(due_s, self._begin_turn)

    def _begin_turn(self) -> None:
        if not self._is_busy and self._world.loop.now_s >= self._due_s:
            self._is_busy, self._due_s = True, math.inf
            self._world.loop.call_later(self._world.disk_delay_s, self._end_turn, len(self._jobs))

    def _end_turn(self, count: int) -> None:
        if self._life.survives("commit"):
            self._take_turn(count, self._closing)
            self._is_busy = False
            self._begin_turn()


class _Thread(Executor):
    """Runs its jobs in turn, each a disk's delay after it was given."""

    def __init__(self, world: World, life: Life, name: str) -> None:
        self._world, self._life, self._name = world, life, name
        self._jobs: deque[tuple[Future[Any], Callable[[], Any]]] = deque()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._jobs.append((done := Future[Any](), lambda: fn(*args, **kwargs)))
        self._world.loop.call_later(self._world.disk_delay_s, self._run_next)
        return done

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for _ in range(len(self._jobs)):
            self._run_next()

    def _run_next(self) -> None:
        if self._jobs and self._life.survives(self._name):
            done, job = self._jobs.popleft()
            if done.set_running_or_notify_cancel():
                try:
                    done.set_result(job())
                except Exception as error:
                    done.set_exception(error)
