"""Hands compiled code many tables as one argument.

With cold caches, unpacking a dozen arrays takes 5 µs a call. A parcel lists their addresses instead.
"""

import struct
from collections.abc import Iterator
from typing import Any


def wrap(tables: tuple[Any, ...]) -> tuple[bytes, object]:
    """Each table's address and length. The tables come along, so that they live as long as those."""
    words = list(_words(tables))
    return struct.pack(f"{len(words)}P", *words), tables


def unwrap(parcel: Any) -> Any:
    """The tables. `parcel_type` teaches Numba this."""
    return parcel[1]


def _words(tables: Any) -> Iterator[int]:
    if isinstance(tables, tuple):
        for table in tables:
            yield from _words(table)
    else:
        yield from (tables.ctypes.data, len(tables))
