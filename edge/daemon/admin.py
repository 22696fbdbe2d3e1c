"""The local control socket: one command a connection, with any arguments as JSON, and one JSON answer.

It lies in the state folder, and only the daemon's own user may open it. On a disk that cannot take it, it
lies in Linux's abstract namespace, which has no permissions, so each end checks who the other is.
"""

import asyncio
import json
import os
import socket
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from edge.store.journal import to_json

_SOCKET_NAME = "control.sock"
_COMMAND_PATIENCE_S = 5.0

Handler = Callable[..., Awaitable[Mapping[str, object]]]


class NotRunning(Exception):
    pass


@contextmanager
def _socket_path(state_dir: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, so it is reached through the open folder."""
    folder = os.open(state_dir, os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{_SOCKET_NAME}"
    finally:
        os.close(folder)


def _abstract_name(state_dir: Path) -> str:
    folder = state_dir.stat()
    return f"\0vpp-edge/{folder.st_dev}/{folder.st_ino}"


def _check_peer(connection: socket.socket, state_dir: Path) -> None:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    if struct.unpack("iII", credentials)[1] not in (0, os.geteuid(), state_dir.stat().st_uid):
        raise PermissionError


def _listen(state_dir: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    os.fchmod(listener.fileno(), 0o600)
    try:
        (state_dir / _SOCKET_NAME).unlink(missing_ok=True)
        with _socket_path(state_dir) as path:
            listener.bind(path)
    except OSError:
        listener.bind(_abstract_name(state_dir))
    return listener


def _connect(connection: socket.socket, state_dir: Path) -> None:
    try:
        with _socket_path(state_dir) as path:
            connection.connect(path)
    except (FileNotFoundError, ConnectionRefusedError):
        connection.connect(_abstract_name(state_dir))
        _check_peer(connection, state_dir)


@asynccontextmanager
async def serve(state_dir: Path, handlers: Mapping[str, Handler]) -> AsyncIterator[None]:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError, TypeError):
            _check_peer(writer.get_extra_info("socket"), state_dir)
            line = await asyncio.wait_for(reader.readline(), _COMMAND_PATIENCE_S)
            command, _, arguments = line.decode().strip().partition(" ")
            reply: Mapping[str, object] = {"error": f"This daemon has no command {command!r}."}
            if command in handlers:
                reply = await handlers[command](**json.loads(arguments or "{}"))
            writer.write(to_json(reply).encode())
        writer.close()

    server = await asyncio.start_unix_server(answer, sock=_listen(state_dir))
    try:
        yield
    finally:
        server.close()
        with suppress(OSError):
            (state_dir / _SOCKET_NAME).unlink(missing_ok=True)


def ask(
    state_dir: Path, command: str, timeout_s: float = 10, arguments: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Raises NotRunning if no daemon takes the command, or OSError if the socket is barred or silent."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout_s)
            _connect(connection, state_dir)
            connection.sendall(f"{command} {to_json(arguments) if arguments else ''}\n".encode())
            with connection.makefile("rb") as stream:
                reply: dict[str, Any] = json.load(stream)
    except (FileNotFoundError, NotADirectoryError, ConnectionError, json.JSONDecodeError):
        raise NotRunning(f"No daemon is running on {state_dir}; start one with `edge run`.") from None
    except TimeoutError:
        mend = "if it stays so, kill it and start it again"
        raise TimeoutError(f"The daemon on {state_dir} did not answer in {timeout_s:g} s; {mend}.") from None
    except PermissionError:
        raise PermissionError(f"{state_dir}: belongs to another user; run this as the daemon's.") from None
    return reply
