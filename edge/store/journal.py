"""The record of what happened. Each entry's hash covers its text and the hash before it."""

import json
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

SCHEMA = "CREATE TABLE journal (seq INTEGER PRIMARY KEY, record TEXT NOT NULL, hash BLOB NOT NULL);"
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
    """Digests and keys are written in hexadecimal."""
    return json.dumps(value, default=bytes.hex, ensure_ascii=False, allow_nan=False)


def append(database: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    """Within the caller's transaction."""
    last = database.execute("SELECT seq, hash FROM journal ORDER BY seq DESC LIMIT 1").fetchone()
    last_seq, head = last or (0, _GENESIS)
    for seq, entry in enumerate(entries, last_seq + 1):
        record = to_json({"seq": seq, "at_ms": entry.at_ms, "kind": entry.kind, **entry.fields})
        head = sha256(head + record.encode()).digest()
        database.execute("INSERT INTO journal VALUES (?, ?, ?)", (seq, record, head))


def verify(database: sqlite3.Connection) -> Verification:
    count, head = 0, _GENESIS
    for seq, record, stored in database.execute(
        "SELECT seq, CAST(record AS BLOB), hash FROM journal ORDER BY seq"
    ):
        if seq != count + 1:
            return Verification(count, head, f"record {count + 1} is missing")
        if sha256(head + record).digest() != stored:
            return Verification(count, head, f"record {seq} has been changed or moved")
        count, head = seq, stored
    return Verification(count, head, None)


def records(database: sqlite3.Connection, last: int | None) -> Iterator[dict[str, Any]]:
    """The oldest first."""
    query = "SELECT record FROM journal WHERE seq > (SELECT max(seq) FROM journal) - ? ORDER BY seq"
    for (record,) in database.execute(query, (last or sys.maxsize,)):
        yield json.loads(record)
