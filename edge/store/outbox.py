"""What waits on disk for the plane's acknowledgement: three streams, each numbered from 1."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

from edge.protocol.codec import pack
from edge.store import journal
from edge.store.database import Statement

Stream = Literal["report", "journal", "telemetry"]

BATCH_RECORDS: Mapping[Stream, int] = {"report": 1, "journal": 500, "telemetry": 60}
_BATCH_BYTES = 128 * 1024
_NEXT = "SELECT newest FROM streams WHERE name = ?"

Item = TypeVar("Item", bound=tuple[Any, ...])


class Queue(NamedTuple):
    newest: int = 0
    acknowledged: int = 0  # or dropped
    dropped: int = 0
    thinned: int = 0


def load_queues(database: sqlite3.Connection) -> dict[Stream, Queue]:
    queues = {name: Queue(*figures) for name, *figures in database.execute("SELECT * FROM streams")}
    if queues.keys() != BATCH_RECORDS.keys():
        raise sqlite3.DatabaseError("the outbox has lost a stream")
    queues["journal"] = queues["journal"]._replace(newest=journal.highest_seq(database))
    return queues


def save_interval(interval: Mapping[str, Any]) -> list[Statement]:
    row = (interval["from_ms"], compact_json(interval), "telemetry")
    query = "INSERT INTO telemetry SELECT newest, newest, ?, 0, ? FROM streams WHERE name = ?"
    return [_count("telemetry", "newest", 1), (query, row)]


def save_report(fields: Mapping[str, object]) -> list[Statement]:
    return [
        _count("report", "newest", 1),
        (f"INSERT INTO reports VALUES (({_NEXT}), ?)", ("report", pack(fields))),
    ]


def save_acknowledged(stream: Stream, through_seq: int) -> list[Statement]:
    """Telemetry and the journal stay for as long as there is room, as the gateway's own history."""
    query = "UPDATE streams SET acknowledged = max(acknowledged, ?) WHERE name = ?"
    statements: list[Statement] = [(query, (through_seq, stream))]
    if stream == "report":
        statements.append(("DELETE FROM reports WHERE seq <= ?", (through_seq,)))
    return statements


def save_dropped(stream: Stream, count: int) -> list[Statement]:
    return [_count(stream, "dropped", count)]


def save_thinned(count: int) -> list[Statement]:
    return [_count("telemetry", "thinned", count)]


def next_records(database: sqlite3.Connection, after_seq: int) -> list[journal.Row]:
    return _within_a_batch(islice(journal.rows(database, after_seq), BATCH_RECORDS["journal"]))


def next_intervals(database: sqlite3.Connection, after_seq: int) -> list[tuple[int, bytes]]:
    query = "SELECT seq, first_seq, record FROM telemetry WHERE seq > ? AND seq <= ? ORDER BY seq"
    return _within_a_batch(
        (seq, compact_json({"seq": seq, "first_seq": first_seq, **json.loads(record)}).encode())
        for seq, first_seq, record in database.execute(query, (after_seq, last_sendable_interval(database)))
    )


def next_report(database: sqlite3.Connection, after_seq: int) -> tuple[int, bytes] | None:
    query = "SELECT seq, fields FROM reports WHERE seq > ? ORDER BY seq LIMIT 1"
    row: tuple[int, bytes] | None = database.execute(query, (after_seq,)).fetchone()
    return row


def last_sendable_interval(database: sqlite3.Connection) -> int:
    """Those up to it may have reached the plane, so they are never merged: it would count them twice."""
    query = """
        SELECT ifnull(max(seq), 0) FROM (SELECT seq FROM telemetry
        WHERE seq > (SELECT acknowledged FROM streams WHERE name = 'telemetry') ORDER BY seq LIMIT ?)"""
    return int(database.execute(query, (BATCH_RECORDS["telemetry"],)).fetchone()[0])


def compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _count(stream: Stream, column: Literal["newest", "dropped", "thinned"], count: int) -> Statement:
    return f"UPDATE streams SET {column} = {column} + ? WHERE name = ?", (count, stream)


def _within_a_batch(rows: Iterable[Item]) -> list[Item]:
    """Each row has its text in second place."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        if (size := size + len(row[1])) >= _BATCH_BYTES:
            break
    return batch
