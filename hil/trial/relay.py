"""The gateway's link to the broker, which a trial can cut."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from edge.site.section import Address

_CHUNK_BYTES = 65_536


class Relay:
    """A cut is silent, as a real one is: what is sent meanwhile waits, and comes late if its sender does."""

    def __init__(self, broker_port: int) -> None:
        self._broker_port = broker_port
        self._is_whole = asyncio.Event()
        self._is_whole.set()
        self._carrying: set[asyncio.Task[None]] = set()

    def set_cut(self, is_cut: bool) -> None:
        if is_cut:
            self._is_whole.clear()
        else:
            self._is_whole.set()

    @asynccontextmanager
    async def listen(self, host: str) -> AsyncIterator[Address]:
        server = await asyncio.start_server(self._accept, host, 0)
        try:
            yield Address("mqtt", host, server.sockets[0].getsockname()[1])
        finally:
            server.close()
            for task in self._carrying:
                task.cancel()
            await asyncio.gather(*self._carrying, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._carry(reader, writer))
        self._carrying.add(task)
        task.add_done_callback(self._carrying.discard)

    async def _carry(self, from_gateway: asyncio.StreamReader, to_gateway: asyncio.StreamWriter) -> None:
        with closing(to_gateway), suppress(OSError):
            if self._is_whole.is_set():
                from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self._broker_port)
                with closing(to_broker):
                    await asyncio.gather(
                        self._pump(from_gateway, to_broker), self._pump(from_broker, to_gateway)
                    )

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            while chunk := await reader.read(_CHUNK_BYTES):
                await self._is_whole.wait()
                writer.write(chunk)
                await writer.drain()
            await self._is_whole.wait()
