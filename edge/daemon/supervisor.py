"""The control process's hold on the uplink: starts it, listens to it, and replaces it if it dies or hangs."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from typing import Protocol

from edge.authority.keyring import Keyring
from edge.daemon import child, frames
from edge.protocol.codec import pack
from edge.protocol.refusals import Reason, Refusal
from edge.site.site import Site


class Desk(Protocol):
    async def take_order(self, payload: bytes, is_repeat: bool) -> None: ...
    def take_revocation(self, payload: bytes, is_repeat: bool) -> None: ...
    async def take_upkeep(self, name: str, payload: bytes, is_repeat: bool) -> None: ...
    def take_screened(self, subject: bytes, refusal: Refusal) -> None: ...


class Supervisor:
    def __init__(self, site: Site, keyring: Keyring) -> None:
        self.connections = 0
        self.connected = False
        self.problem: str | None = None
        self.dropped = self.restarts = 0
        self.pid: int | None = None
        self.console: dict[str, str | None] = {"url": None, "error": None}
        self.on_look: Callable[[list[str]], bytes | None] = lambda _charts: None
        self._settings = frames.Settings(
            site.id,
            site.mqtt.url,
            [str(path) for path in site.mqtt.tls_files],
            keyring.listing(),
            site.console.listen if site.console.enabled else None,
            site.console.hosts,
        )
        self._notes: child.Channel | None = None
        self._in_hand: dict[str, asyncio.Future[None]] = {}

    @property
    def connection(self) -> int:
        """Which link to the broker this is, or 0 while there is none."""
        return self.connections if self.connected else 0

    def trust(self, keyring: Keyring) -> None:
        self._settings = self._settings._replace(keys=keyring.listing())
        if self._notes and not self._notes.writer.is_closing():  # unlike a report, it must not be dropped
            self._notes.writer.write(pack(["trust", self._settings.keys, None]))

    def publish(self, name: str, payload: bytes, answered: bytes | None = None) -> None:
        """Never waits. What the uplink cannot take is dropped: senders repeat, and so does the status."""
        if self._notes:
            self._notes.offer(pack([name, payload, answered]))

    async def run(self, desk: Desk, on_restart: Callable[[str], None]) -> None:
        def note_lost(why: str) -> None:
            self.problem = f"the uplink process was replaced: {why}"
            self.connected, self.pid, self.restarts = False, None, self.restarts + 1
            self.console = {"url": None, "error": self.problem}
            on_restart(self.problem)

        await child.keep_running(lambda: self._run_once(desk), note_lost)

    async def _run_once(self, desk: Desk) -> None:
        with ExitStack() as cleanup:
            self.pid, channels = await child.spawn(
                "edge.daemon.uplink_process", len(frames.CHANNELS), cleanup
            )
            orders, revocations, upkeep, self._notes = channels
            self._notes.offer(pack(self._settings))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(
                    self._pass_in_turn("orders", orders, lambda _name, *order: desk.take_order(*order))
                )
                tasks.create_task(self._pass_in_turn("upkeep", upkeep, desk.take_upkeep))
                tasks.create_task(self._pass_revocations(revocations, desk))
                tasks.create_task(self._read_notes(self._notes, desk))

    async def _pass_in_turn(
        self, queue: str, channel: child.Channel, take: Callable[..., Awaitable[None]]
    ) -> None:
        # A message on its way to disk is seen through, even if the uplink that brought it is gone.
        if queue in self._in_hand:
            await asyncio.shield(self._in_hand[queue])
        async for frame in channel.frames():
            self._in_hand[queue] = asyncio.ensure_future(take(*frame))
            await asyncio.shield(self._in_hand[queue])

    async def _pass_revocations(self, channel: child.Channel, desk: Desk) -> None:
        await channel.pass_frames(lambda _name, payload, is_repeat: desk.take_revocation(payload, is_repeat))

    async def _read_notes(self, channel: child.Channel, desk: Desk) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(child.STARTUP_S) as deadline:
                async for kind, *fields in channel.frames():
                    if kind == "alive":
                        deadline.reschedule(asyncio.get_running_loop().time() + child.SILENCE_S)
                        self.connections += fields[0] and not self.connected
                        self.connected, self.problem, self.dropped = fields
                    elif kind == "console":
                        self.console = dict(zip(self.console, fields, strict=True))
                    elif kind == "look":
                        if snapshot := self.on_look(*fields):
                            self.publish("snapshot", snapshot)
                    else:
                        subject, reason, detail = fields
                        desk.take_screened(subject, Refusal(Reason(reason), detail))
        raise child.Lost("it stopped answering")
