"""A broker, a database, gateways and two workers, wired together on loopback."""

import resource
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import ColumnElement, func, select

from edge.plane import Plane
from edge.plane.orders import or_now
from edge.plane.serving.crew import BEAT_S
from edge.plane.settings import load_settings
from edge.plane.storage import schema
from edge.plane.storage.database import Database
from hil.bench.usage import cpu_s
from hil.fleet.sites import AGENT, make_site
from hil.fleet.swarm import PATIENCE_S, Swarm
from hil.processes import EDGE, Broker, Program, RigError, wait_for
from hil.site_file import Signers, write_site

WORKERS = 2

_QUEUED_A_SITE = 20  # Mosquitto drops what passes its queue for a client, of 1,000 by default
_SPARE_DESCRIPTORS = 200


class Worker(Program):
    def __init__(self, folder: Path, number: int) -> None:
        super().__init__([*EDGE, "plane", "serve", "--plane", str(folder)], folder / f"worker-{number}.log")

    def start(self) -> None:
        self._launch(lambda: True, "a worker", PATIENCE_S)


class Fleet:
    """Made by `open_fleet`."""

    def __init__(self, folder: Path, database_url: str, size: int, run_s: float, cleanup: ExitStack) -> None:
        self.sites = [f"site-{number:04}" for number in range(size)]
        self.signers = Signers()
        self.broker = Broker(folder, f"max_queued_messages {max(1000, _QUEUED_A_SITE * size)}\n")
        if self.broker.name != "Mosquitto":
            raise RigError("Mosquitto is not installed: put it on PATH.")
        self.swarm = Swarm(folder / "sites", self.broker.port)
        self.workers = [Worker(folder, number) for number in range(WORKERS)]
        for program in (self.broker, self.swarm, *self.workers):
            cleanup.callback(program.kill)

        self.signers.permit.save(folder / "permit.key")
        settings = {
            "database": database_url,
            "mqtt": {"url": self.broker.url},
            "permits": {"run_s": run_s, "lead_s": 0},
            "originators": {AGENT: {"types": ["CONTROL_PLAN"]}},
        }
        write_site(folder / "plane.toml", settings)
        self.plane = cleanup.enter_context(Plane(folder))
        self.database = Database(load_settings(folder).database)
        cleanup.callback(self.database.close)

        (folder / "sites").mkdir()
        for site in self.sites:
            path = folder / "sites" / f"{site}.toml"
            self.plane.add_site(path, make_site(path, self.signers, self.broker.url))

    def count(self, rows: ColumnElement[bool]) -> int:
        with self.database.reading() as db:
            return db.execute(select(func.count()).where(rows)).scalar_one()

    def start_workers(self) -> None:
        """Those that are not running. Returns when they have shared the sites."""
        for worker in self.workers:
            if not worker.is_running:
                worker.start()
        wait_for(self._have_all_joined, "the workers to share the sites", PATIENCE_S)
        time.sleep(BEAT_S)  # for each to see the last

    def await_backlog(self) -> None:
        wait_for(lambda: not self.swarm.progress().waiting, "every record to be acknowledged", PATIENCE_S)

    def workers_cpu_s(self) -> float:
        return sum(cpu_s(worker.process.pid) for worker in self.workers if worker.process)

    def _have_all_joined(self) -> bool:
        for worker in self.workers:
            if not worker.is_running:
                raise RigError(f"A worker ended: {worker.last_words()}")
        return self.count(schema.workers.c.alive_until_ms >= or_now(None)) == WORKERS


@contextmanager
def open_fleet(folder: Path, database_url: str, size: int, run_s: float) -> Iterator[Fleet]:
    """The plane has heard from every gateway. Permits run for `run_s`."""
    _allow_descriptors(size + _SPARE_DESCRIPTORS)
    with ExitStack() as cleanup:
        fleet = Fleet(folder, database_url, size, run_s, cleanup)
        fleet.broker.start()
        fleet.swarm.start()
        fleet.start_workers()
        wait_for(lambda: not fleet.count(schema.sites.c.status.is_(None)), "every status", PATIENCE_S)
        fleet.await_backlog()
        yield fleet


def _allow_descriptors(count: int) -> None:
    """The broker and the gateways inherit the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        raise RigError(f"This fleet needs {count} open files, and the limit is {hard}; raise `ulimit -Hn`.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))
