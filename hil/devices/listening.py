"""A bus's listening socket, and the connections to it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from hil.devices.placement import Bus, Unservable, names_on

Conversation = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


@asynccontextmanager
async def listen(converse: Conversation, bus: Bus, host: str) -> AsyncIterator[str]:
    """Yields the url. Leaving ends every connection."""
    conversations: set[asyncio.Task[None]] = set()

    async def attend(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            await converse(reader, writer)

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(attend(reader, writer))
        conversations.add(task)
        task.add_done_callback(conversations.discard)
        task.add_done_callback(lambda _: writer.transport.abort())

    try:
        server = await asyncio.start_server(accept, host, bus.port)
    except (OSError, OverflowError) as error:
        fault = f"cannot be served on {host}, port {bus.port} ({error})"
        raise Unservable(
            f"{names_on(bus)} {fault}; choose a free port on an address of this machine"
        ) from error
    try:
        yield f"{bus.scheme}://{f'[{host}]' if ':' in host else host}:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for task in conversations:
            task.cancel()
        await asyncio.gather(*conversations, return_exceptions=True)
