"""The control process's hold on the uplink: starts it, listens to it, and replaces it if it dies or hangs."""

import asyncio
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, suppress
from typing import Any, Protocol

from edge.daemon import frames
from edge.protocol.codec import pack
from edge.protocol.refusals import Reason, Refusal
from edge.site.site import Site

_SILENCE_S = 5.0
_STARTUP_S = 30.0
_FIRST_RESTART_S = 0.25
_LONGEST_RESTART_S = 30.0
_MAX_UNSENT_BYTES = 1024 * 1024


class Desk(Protocol):
    async def take_order(self, payload: bytes, is_repeat: bool) -> None: ...
    def take_revocation(self, payload: bytes, is_repeat: bool) -> None: ...
    def take_screened(self, subject: bytes, refusal: Refusal) -> None: ...


class _UplinkLost(Exception):
    pass


class Supervisor:
    def __init__(self, site: Site) -> None:
        self.connections = 0
        self.connected = False
        self.problem: str | None = None
        self.dropped = self.restarts = 0
        self.pid: int | None = None
        self._settings = frames.Settings(
            site.id,
            site.mqtt.url,
            [str(path) for path in site.mqtt.tls_files],
            [{"id": key.id, "role": key.role, "public_key": key.public_key.hex()} for key in site.trust.keys],
        )
        self._notes: asyncio.StreamWriter | None = None
        self._order_in_hand: asyncio.Future[None] | None = None

    def publish(self, name: str, payload: bytes, answered: bytes | None = None) -> None:
        """Never waits. What the uplink cannot take is dropped: senders repeat, and so does the status."""
        notes = self._notes
        if notes and not notes.is_closing() and notes.transport.get_write_buffer_size() < _MAX_UNSENT_BYTES:
            notes.write(pack([name, payload, answered]))

    async def run(self, desk: Desk, on_restart: Callable[[str], None]) -> None:
        delay_s = _FIRST_RESTART_S
        while True:
            started_s = time.monotonic()
            try:
                await self._run_once(desk)
            except* (_UplinkLost, OSError, ValueError) as faults:
                self.problem = f"the uplink process was replaced: {faults.exceptions[0]}"
            self.connected, self.pid, self.restarts = False, None, self.restarts + 1
            on_restart(str(self.problem))
            ran_long = time.monotonic() - started_s > _SILENCE_S
            delay_s = _FIRST_RESTART_S if ran_long else min(2 * delay_s, _LONGEST_RESTART_S)
            await asyncio.sleep(delay_s)

    async def _run_once(self, desk: Desk) -> None:
        with ExitStack() as cleanup:
            streams = [await asyncio.open_connection(sock=end) for end in self._spawn(cleanup)]
            for _, writer in streams:
                cleanup.callback(writer.transport.abort)
            (orders, _), (revocations, _), (notes, self._notes) = streams
            self._notes.write(pack(self._settings))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._pass_orders(orders, desk))
                tasks.create_task(self._pass_revocations(revocations, desk))
                tasks.create_task(self._read_notes(notes, desk))

    def _spawn(self, cleanup: ExitStack) -> list[socket.socket]:
        """Returns our end of each channel."""
        pairs = [socket.socketpair() for _ in frames.CHANNELS]
        with ExitStack() as theirs:
            ours = [cleanup.enter_context(end) for end, _ in pairs]
            fds = [theirs.enter_context(end).fileno() for _, end in pairs]
            command = [sys.executable, "-P", "-m", "edge.daemon.uplink_process", *map(str, fds)]
            # In a group of its own, it outlasts a Ctrl-C and reports the safe curve that follows.
            # In a session of its own, Linux would not weigh its priority against ours.
            process = subprocess.Popen(command, pass_fds=fds, stdin=subprocess.DEVNULL, process_group=0)
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        self.pid = process.pid
        return ours

    async def _pass_orders(self, reader: asyncio.StreamReader, desk: Desk) -> None:
        # An order on its way to disk is seen through, even if the uplink that brought it is gone.
        if self._order_in_hand:
            await asyncio.shield(self._order_in_hand)
        async for payload, is_repeat in _frames_from(reader):
            self._order_in_hand = asyncio.ensure_future(desk.take_order(payload, is_repeat))
            await asyncio.shield(self._order_in_hand)

    async def _pass_revocations(self, reader: asyncio.StreamReader, desk: Desk) -> None:
        async for payload, is_repeat in _frames_from(reader):
            desk.take_revocation(payload, is_repeat)

    async def _read_notes(self, reader: asyncio.StreamReader, desk: Desk) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_STARTUP_S) as deadline:
                async for kind, *fields in _frames_from(reader):
                    if kind == "alive":
                        deadline.reschedule(asyncio.get_running_loop().time() + _SILENCE_S)
                        self.connections += fields[0] and not self.connected
                        self.connected, self.problem, self.dropped = fields
                    else:
                        subject, reason, detail = fields
                        desk.take_screened(subject, Refusal(Reason(reason), detail))
        raise _UplinkLost("it stopped answering")


async def _frames_from(reader: asyncio.StreamReader) -> AsyncIterator[Any]:
    unpacker = frames.new_unpacker()
    while chunk := await reader.read(frames.CHUNK_BYTES):
        unpacker.feed(chunk)
        for frame in unpacker:
            yield frame
            await asyncio.sleep(0)  # a cycle that is due goes first
    raise _UplinkLost("it ended")
