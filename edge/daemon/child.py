"""A child process that can neither stall nor crash control: started, listened to, and replaced."""

import asyncio
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from typing import Any, NamedTuple, cast

from edge.daemon import frames
from edge.daemon.realtime import keep_off_our_cpus

SILENCE_S = 5.0
STARTUP_S = 30.0
_FIRST_RESTART_S = 0.25
_LONGEST_RESTART_S = 30.0
_MAX_UNSENT_BYTES = 1024 * 1024


class Lost(Exception):
    pass


class Channel(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def offer(self, frame: bytes) -> None:
        """Never waits. What the child cannot take is dropped."""
        writer = self.writer
        if not writer.is_closing() and writer.transport.get_write_buffer_size() < _MAX_UNSENT_BYTES:
            writer.write(frame)

    async def frames(self) -> AsyncIterator[Any]:
        unpacker = frames.new_unpacker()
        while chunk := await self.reader.read(frames.CHUNK_BYTES):
            unpacker.feed(chunk)
            for frame in unpacker:
                yield frame
                await asyncio.sleep(0)  # a cycle that is due goes first
        raise Lost("it ended")

    async def pass_frames(self, take: Callable[..., None]) -> None:
        """As `frames`, without a turn of the event loop before each. Call it before anything has come."""
        transport = cast(asyncio.Transport, self.writer.transport)
        transport.set_protocol(prompt := _Prompt(transport, take))
        await prompt.ended


class _Prompt(asyncio.BufferedProtocol):
    """Takes one frame a turn, so a cycle that is due goes first. Its own buffer spares an allocation."""

    def __init__(self, transport: asyncio.Transport, take: Callable[..., None]) -> None:
        self._loop, self._transport, self._take = asyncio.get_running_loop(), transport, take
        self.ended: asyncio.Future[None] = self._loop.create_future()
        self._buffer, self._unpacker = memoryview(bytearray(frames.CHUNK_BYTES)), frames.new_unpacker()
        self._is_busy = False

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._unpacker.feed(self._buffer[:nbytes])
        if self._is_busy:
            self._transport.pause_reading()
        else:
            self._take_next()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._is_busy:  # what has come is still taken
            self._loop.call_soon(self.connection_lost, exc)
        elif not self.ended.done():
            self.ended.set_exception(exc or Lost("it ended"))

    def _take_next(self) -> None:
        self._is_busy = False
        if self.ended.done():
            return
        try:
            if (frame := next(self._unpacker, None)) is None:
                self._transport.resume_reading()
                return
            self._take(*frame)
        except Exception as error:
            self.ended.set_exception(error)
            return
        self._is_busy = True
        self._loop.call_soon(self._take_next)


async def spawn(module: str, channel_count: int, cleanup: ExitStack) -> tuple[int, list[Channel]]:
    """Returns its process id, and our end of each channel. It gets its ends as its arguments."""
    pairs = [socket.socketpair() for _ in range(channel_count)]
    with ExitStack() as theirs:
        ours = [cleanup.enter_context(end) for end, _ in pairs]
        fds = [theirs.enter_context(end).fileno() for _, end in pairs]
        pid = _start([sys.executable, "-P", "-m", module, *map(str, fds)], fds, cleanup)
    channels = [Channel(*await asyncio.open_connection(sock=end)) for end in ours]
    for channel in channels:
        cleanup.callback(channel.writer.transport.abort)
    return pid, channels


def _start(command: list[str], fds: list[int], cleanup: ExitStack) -> int:
    # In a group of its own, it outlasts a Ctrl-C and reports the safe curve that follows.
    # In a session of its own, Linux would not weigh its priority against ours.
    process = subprocess.Popen(command, pass_fds=fds, stdin=subprocess.DEVNULL, process_group=0)
    keep_off_our_cpus(process.pid)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    return process.pid


async def _cancellably(work: Awaitable[None]) -> None:
    """A task group forgets a cancellation that comes together with an error, and the exit would hang."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        raise
    task.result()


async def keep_running(run_once: Callable[[], Awaitable[None]], on_lost: Callable[[str], None]) -> None:
    """One that keeps failing at once is replaced less and less often."""
    delay_s = _FIRST_RESTART_S
    while True:
        started_s = time.monotonic()
        try:
            await _cancellably(run_once())
        except* (Lost, OSError, ValueError) as faults:
            on_lost(str(faults.exceptions[0]))
        ran_long = time.monotonic() - started_s > SILENCE_S
        delay_s = _FIRST_RESTART_S if ran_long else min(2 * delay_s, _LONGEST_RESTART_S)
        await asyncio.sleep(delay_s)
