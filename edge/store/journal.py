"""The record of what happened. Each entry's hash covers its text and the hash before it."""

import json
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

# With AUTOINCREMENT, SQLite remembers the highest number used, which shows records removed from the end.
SCHEMA = """
CREATE TABLE journal (seq INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT NOT NULL, hash BLOB NOT NULL);
"""
_GENESIS = bytes(32)


class Entry(NamedTuple):
    at_ms: int
    kind: str
    fields: Mapping[str, object]


class Verification(NamedTuple):
    records: int
    head: bytes
    fault: str | None


def to_json(value: object) -> str:
    """Printable ASCII, so it is inert in a terminal. Digests and keys are written in hexadecimal."""
    return json.dumps(value, default=bytes.hex, allow_nan=False)


def append(database: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    """Within the caller's transaction."""
    last = database.execute("SELECT CAST(hash AS BLOB) FROM journal ORDER BY seq DESC LIMIT 1").fetchone()
    head = last[0] if last else _GENESIS
    for seq, entry in enumerate(entries, _highest_seq(database) + 1):
        record = to_json({"seq": seq, "at_ms": entry.at_ms, "kind": entry.kind, **entry.fields})
        head = sha256(head + record.encode()).digest()
        database.execute("INSERT INTO journal VALUES (?, ?, ?)", (seq, record, head))


def verify(database: sqlite3.Connection) -> Verification:
    highest_seq = _highest_seq(database)  # first, as a running daemon may append meanwhile
    count, head = 0, _GENESIS
    for seq, record, stored in database.execute(
        "SELECT seq, CAST(record AS BLOB), hash FROM journal ORDER BY seq"
    ):
        if seq != count + 1:
            return Verification(count, head, f"record {count + 1} is missing")
        if sha256(head + record).digest() != stored:
            return Verification(count, head, f"record {seq} has been changed or moved")
        count, head = seq, stored
    return Verification(count, head, f"record {count + 1} is missing" if count < highest_seq else None)


def records(database: sqlite3.Connection, last: int | None) -> Iterator[dict[str, Any]]:
    """The oldest first."""
    query = "SELECT seq, record FROM journal WHERE seq > (SELECT max(seq) FROM journal) - ? ORDER BY seq"
    for seq, text in database.execute(query, (last or sys.maxsize,)):
        match record := json.loads(text):
            case {"seq": int(), "at_ms": int(), "kind": str()}:
                yield record
            case _:
                raise sqlite3.DatabaseError(f"record {seq} lacks its number, time or kind")


def _highest_seq(database: sqlite3.Connection) -> int:
    row = database.execute("SELECT seq FROM sqlite_sequence WHERE name = 'journal'").fetchone()
    return int(row[0]) if row else 0
