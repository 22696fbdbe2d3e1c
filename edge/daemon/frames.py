"""What the two processes say to each other: MessagePack arrays, over four socket pairs.

orders, revocations,
upkeep                uplink to control   [name, payload, is_repeat: true also if it is unscreened]
notes                 uplink to control   ["alive", connected, problem, dropped]
                                          ["refused", subject, reason, detail]
                                          ["console", url, error]
                                          ["look", the charts that are wanted]
                      control to uplink   the settings first, then
                                          [name, payload, subject that this finally answers or nil]
                                          ["trust", the keys to screen by, nil]
                                          ["snapshot", what a look asked for, nil]
"""

import socket
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgpack

from edge.protocol.messages import MAX_MESSAGE_BYTES

CHANNELS = ("order", "revocation", "upkeep", "notes")
CHUNK_BYTES = 65_536
HEARTBEAT_S = 0.5


class Settings(NamedTuple):
    """The uplink does not read the site file, which may have changed since the daemon started."""

    site_id: str
    url: tuple[str, str, int]
    tls_files: list[str]
    keys: list[dict[str, object]]
    console_listen: tuple[str, str, int] | None = None
    console_hosts: Sequence[str] = ()


def new_unpacker() -> Any:
    """Its buffer grows as needed. The default one would take a megabyte, a page at a time, like a leak."""
    return msgpack.Unpacker(read_size=CHUNK_BYTES, max_buffer_size=2 * MAX_MESSAGE_BYTES)


def received_on(channel: socket.socket) -> Iterator[Any]:
    """For a child, which may block. It ends when the control process does."""
    unpacker = new_unpacker()
    while chunk := channel.recv(CHUNK_BYTES):
        unpacker.feed(chunk)
        yield from unpacker
