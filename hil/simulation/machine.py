"""The gateway's computer: its clocks, its state folder, and the daemon that is started, ended and killed."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

from edge.control.checker import Checker
from edge.daemon.clock import Clock
from edge.daemon.exit_request import Request
from edge.daemon.gateway import Gateway
from edge.daemon.parts import Disk, Parts
from edge.site.keyfile import write_key
from edge.site.site import load_site
from edge.store import tables
from hil.simulation.field import VirtualField
from hil.simulation.host import VirtualHost
from hil.simulation.life import Life
from hil.simulation.link import Link
from hil.simulation.messages import digest
from hil.simulation.oracle.oracle import Oracle
from hil.simulation.world import World
from hil.site_file import write_site

_BOOT_S = 20.0  # what the monotonic clock shows as the daemon is started


class Machine:
    def __init__(self, folder: Path, world: World, link: Link, oracle: Oracle) -> None:
        self.life = Life(lambda: None)
        self.on_down: Callable[[], None] = lambda: None
        self._world, self._link, self._oracle, self._dice = world, link, oracle, world.dice("machine")
        self._path = folder / "site.toml"
        write_site(self._path, world.setting.tables)
        self._site = load_site(self._path)
        self._exit_request, self._host = Request(), VirtualHost(world, self.life, link, self._dice)
        self._boots, self._booted_s = 0, -_BOOT_S
        # The key and the journal's id, which a first start would leave to chance.
        self._site.state_dir.mkdir()
        write_key(self._site.state_dir / "gateway.key", world.setting.keys["gateway"])
        with closing(tables.open_store(self._site.state_dir)) as database, database:
            database.execute("UPDATE seal SET journal = ?", (self._dice.randbytes(16),))

    def start(self, after_reboot: bool = False) -> None:
        world = self._world
        if after_reboot:
            self._boots, self._booted_s = self._boots + 1, world.loop.now_s - _BOOT_S
        self.life, self._exit_request = Life(self._bury), Request()
        self._host = VirtualHost(world, self.life, self._link, self._dice)
        world.loop.executor = self._host.thread("read or latch")
        world.is_up, world.is_exiting = True, False
        world.disturb("the daemon starts" + " after a reboot" * after_reboot)
        self._oracle.see_start()
        world.loop.create_task(self._run(self.life, self._host))

    def terminate(self) -> None:
        self._exit_request.is_made = self._world.is_exiting = True
        self._world.disturb("SIGTERM")

    @property
    def takes_commands(self) -> bool:
        return self._world.is_up and bool(self._host.handlers)

    def command(self, name: str, on_reply: Callable[[Mapping[str, object]], None], *arguments: str) -> None:
        """As over the local socket. There is no reply if the daemon dies first."""
        life, handler = self.life, self._host.handlers[name]

        async def ask() -> None:
            reply = await handler(*arguments)
            if life.survives("reply"):
                if "bad_input" not in reply:
                    self._oracle.events.owe(name, *arguments[:1])
                on_reply(reply)

        self._world.loop.create_task(ask())

    async def _run(self, life: Life, host: VirtualHost) -> None:
        site, world = self._site, self._world
        clock = Clock(
            site.clock.has_rtc,
            lambda: world.setting.epoch_ms * 10**6 + round(1e9 * (world.loop.now_s + world.clock_offset_s)),
            lambda: round(1e9 * (world.loop.now_s - self._booted_s)),
            lambda: world.is_clock_synchronised,
            lambda: f"boot {self._boots}",
        )
        try:
            with closing(Disk(site, clock, host)) as disk:
                parts = Parts(
                    site,
                    Checker(site),
                    VirtualField(site, world, life, self._oracle, clock),
                    disk,
                    clock,
                    host,
                )
                parts.begin(digest(self._path.read_bytes()))
                await Gateway(self._path, parts, self._exit_request).run(None, None)
            if not life.is_over:
                self._oracle.events.see_exit()
        except Exception as error:
            if not life.is_over:
                world.note_crash(error)
        life.end()

    def _bury(self) -> None:
        """Its tasks unwind, but nothing that they still do reaches the world."""
        self._world.is_up = False
        self._world.disturb("the daemon is gone")
        self._link.attach(None)
        self._oracle.see_end()
        self._world.loop.call_later(0, self._cancel_tasks)
        self.on_down()

    def _cancel_tasks(self) -> None:
        for task in asyncio.all_tasks(self._world.loop):
            task.cancel()
