"""An IEC 104 outstation for the devices of one bus.

c104 answers on threads of its own, and can be neither silenced nor slowed. So it listens on a spare port,
and the bus's port passes bytes to and from it.
"""

import asyncio
import socket
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

import c104

from hil.devices.equipment import Equipment
from hil.devices.iec104_objects import Objects
from hil.devices.listening import listen
from hil.devices.placement import Bus, Unservable, names_on
from hil.plant import Plant

_CHUNK_BYTES = 4096
_MOST_QUEUED_FRAMES = 24
_LOST_AFTER_S = 1.0
_CAUSE_AT, _CAUSE_BITS, _SPONTANEOUS = 8, 0x3F, 3


class Outstation:
    def __init__(self, plant: Plant, bus: Bus, host: str) -> None:
        self._bus, self._host = bus, host
        try:
            with socket.create_server(("127.0.0.1" if host in ("", "0.0.0.0") else host, 0)) as probe:
                self._spare: tuple[str, int] = probe.getsockname()
        except OSError as error:
            fault = f"cannot be served on {host} ({error})"
            raise Unservable(f"{names_on(bus)} {fault}; choose an IPv4 address of this machine") from error
        self._server = c104.Server(*self._spare)
        self._devices = deque(Objects(Equipment(plant, each), each, self._server) for each in bus.placements)
        self._queued_frames, self._moved_at_s = 0, 0.0
        self._broken: set[asyncio.StreamWriter] = set()  # connections that have lost bytes

    @property
    def _is_silent(self) -> bool:
        return not any(each.equipment.device.online for each in self._devices)

    @property
    def _delay_s(self) -> float:
        return max(each.equipment.device.reply_s for each in self._devices)

    def tick(self) -> None:
        while self._broken and not self._is_silent:
            self._broken.pop().transport.abort()
        for device in self._devices:
            device.tick()
        self._send_changes()

    def _send_changes(self) -> None:
        """c104 can lose frames under load. So changes go a few at a time, and again if they are lost."""
        if self._is_silent or not self._server.has_active_connections:
            self._queued_frames = 0
            return
        if self._queued_frames:
            if time.monotonic() < self._moved_at_s + _LOST_AFTER_S + self._delay_s:
                return
            for device in self._devices:
                device.doubt()
        self._queued_frames, self._moved_at_s = 0, time.monotonic()
        for _ in range(len(self._devices)):
            if self._queued_frames >= _MOST_QUEUED_FRAMES:
                return
            self._queued_frames += self._devices[0].send()
            self._devices.rotate(-1)

    def _note(self, frame: bytes) -> None:
        if len(frame) > _CAUSE_AT:  # so it carries data
            self._moved_at_s = time.monotonic()
            if self._queued_frames and frame[_CAUSE_AT] & _CAUSE_BITS == _SPONTANEOUS:
                self._queued_frames -= 1

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[str]:
        self.tick()
        try:
            await asyncio.to_thread(self._server.start)
        except RuntimeError as error:
            fault = f"cannot be served, as c104 did not start on port {self._spare[1]} ({error})"
            raise Unservable(f"{names_on(self._bus)} {fault}; try again") from error
        try:
            async with listen(self._relay, self._bus, self._host) as url:
                yield url
        finally:
            await asyncio.to_thread(self._server.stop)

    async def _relay(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        replies, station = await asyncio.open_connection(*self._spare)
        delayed: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def passes() -> bool:
            if self._is_silent:
                self._broken.add(client)
            return client not in self._broken and not client.is_closing()

        async def pass_requests() -> None:
            while data := await requests.read(_CHUNK_BYTES):
                if passes():
                    station.write(data)

        async def take_replies() -> None:
            with suppress(asyncio.IncompleteReadError):
                while True:
                    frame = await replies.readexactly(2)  # the start, and the length of the rest
                    frame += await replies.readexactly(frame[1])
                    self._note(frame)
                    delayed.put_nowait((loop.time() + self._delay_s, frame))
            if not passes():  # a station that is silent does not hang up either
                await asyncio.Event().wait()

        async def pass_replies() -> None:
            while True:
                due_s, data = await delayed.get()
                await asyncio.sleep(due_s - loop.time())
                if passes():
                    client.write(data)

        tasks = [asyncio.create_task(each()) for each in (pass_requests, take_replies, pass_replies)]
        with closing(station):
            try:
                ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                ended.pop().result()
            finally:
                self._broken.discard(client)
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
