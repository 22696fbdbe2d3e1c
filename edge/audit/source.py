"""A journal to be audited, wherever it lies. Nothing in it has been verified."""

import json
import math
import sqlite3
import sys
from collections.abc import Iterator
from typing import Any, Protocol

from edge.store import journal
from edge.store.journal import Row, Seal

Record = dict[str, Any]


class Broken(Exception):
    """What does not hold, as a clause."""


class Source(Protocol):
    seal: Seal
    counted_seq: int  # how many records it says were written: all that an unsigned journal has to go by

    def rows(self, last: int | None = None) -> Iterator[Row]:
        """The oldest first, and from the start at each call. Raises Broken."""


class StoreSource:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.seal = journal.load_seal(database)
        query = "SELECT CAST(total(seq) AS INTEGER) FROM sqlite_sequence WHERE name = 'journal'"
        self.counted_seq: int = database.execute(query).fetchone()[0]

    def rows(self, last: int | None = None) -> Iterator[Row]:
        after_seq = journal.highest_seq(self._database) - last if last else -sys.maxsize
        return journal.rows(self._database, after_seq)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def record_of(row: Row) -> Record:
    """Raises Broken."""
    try:
        record: Record = _DECODER.decode(row.record.decode())
    except (ValueError, RecursionError):
        raise Broken(f"record {row.seq} is not JSON") from None
    match record:
        case {"seq": int(), "at_ms": int(), "kind": str()}:
            return record
    raise Broken(f"record {row.seq} lacks its number, time or kind")
