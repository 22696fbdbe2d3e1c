"""What a daemon that ends in good order leaves for the next: the advice in force, and its half-hour so far.

It is read once. Losing it costs a second of advice, so it has no format to keep, and any fault is ignored.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgpack
from pydantic import TypeAdapter

from edge.daemon.advice.counsel import Piece
from edge.daemon.advice.tally import Sums

_FILE_NAME = "advice.carry"


class Carry(NamedTuple):
    pieces: dict[bytes, Piece]
    sums: Sums


def leave(state_dir: Path, carry: Carry) -> None:
    with suppress(OSError):
        (state_dir / _FILE_NAME).write_bytes(msgpack.packb(carry))


def pick_up(state_dir: Path) -> Carry | None:
    path = state_dir / _FILE_NAME
    with suppress(OSError, ValueError, msgpack.UnpackException):
        data = path.read_bytes()
        path.unlink()
        return TypeAdapter(Carry).validate_python(msgpack.unpackb(data))
    return None
