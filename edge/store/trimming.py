"""Keeps the store under its cap, giving up what is worth least first. Each step is small, and recorded."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from itertools import groupby

from edge.store import intervals, journal, outbox
from edge.store.database import Statement

Record = tuple[str, Mapping[str, object]]  # a kind, and its fields

_STEP_ROWS = 500
_THINNED_ROWS = 120  # merging them holds the interpreter, which the control loop needs
_KEPT_RECORDS = 100
_HOUR_MS = 3_600_000
# What intervals are merged to, once they are this much older than the newest.
_THINNINGS_MS = ((_HOUR_MS // 4, _HOUR_MS), (6 * _HOUR_MS, 24 * _HOUR_MS))
_LAST_THINNINGS_MS = tuple((span_ms, 0) for span_ms, _ in _THINNINGS_MS)  # before any energy is given up
_LARGEST_SHARE = 0.25  # for reports, and for thinned telemetry, before they go ahead of the journal


def used_bytes(database: sqlite3.Connection) -> int:
    """Less the held proposals, which cannot be given up and have a limit of their own."""
    query = """
        SELECT (page_count - freelist_count) * page_size - (SELECT total(length(proposal)) FROM proposals)
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(database.execute(query).fetchone()[0])


def trim(database: sqlite3.Connection, max_bytes: int) -> list[Record] | None:
    """One step, within the caller's transaction. Returns what to record, or None if nothing can go."""
    queues = outbox.load_queues(database)
    delivered = "DELETE FROM telemetry WHERE seq IN (SELECT seq FROM telemetry WHERE seq <= ? LIMIT ?)"
    if database.execute(delivered, (queues["telemetry"].acknowledged, _STEP_ROWS)).rowcount:
        return []
    records = queues["journal"]
    last_to_go = records.newest - _KEPT_RECORDS
    return (
        _trim_journal(database, min(records.acknowledged, last_to_go), records.acknowledged)
        or _thin_telemetry(database, _THINNINGS_MS)
        or _shrink_telemetry(database, _LARGEST_SHARE * max_bytes)
        or _drop_oldest(database, "report", _LARGEST_SHARE * max_bytes)
        or _trim_journal(database, last_to_go, records.acknowledged)
    )


def _trim_journal(database: sqlite3.Connection, last_seq: int, acknowledged: int) -> list[Record] | None:
    """Its record, which a checkpoint will cover, is what tells trimming from tampering."""
    base_seq = journal.load_seal(database).base_seq
    if (through_seq := min(last_seq, base_seq + _STEP_ROWS)) <= base_seq:
        return None
    base_hash, unsent = journal.hash_before(database, through_seq + 1), max(through_seq - acknowledged, 0)
    _run(
        database,
        ("DELETE FROM journal WHERE seq <= ?", (through_seq,)),
        ("UPDATE seal SET base_seq = ?, base_hash = ?", (through_seq, base_hash)),
        *outbox.save_acknowledged("journal", through_seq),
        *outbox.save_dropped("journal", unsent),
    )
    total = outbox.load_queues(database)["journal"].dropped
    fields = {"through_seq": through_seq, "hash": base_hash, "dropped": unsent, "dropped_in_all": total}
    return [("trimmed", fields)]


def _shrink_telemetry(database: sqlite3.Connection, max_bytes: float) -> list[Record] | None:
    if database.execute("SELECT total(length(record)) FROM telemetry").fetchone()[0] <= max_bytes:
        return None
    return _thin_telemetry(database, _LAST_THINNINGS_MS) or _drop_oldest(database, "telemetry", max_bytes)


def _thin_telemetry(
    database: sqlite3.Connection, thinnings_ms: Iterable[tuple[int, int]]
) -> list[Record] | None:
    newest = database.execute("SELECT from_ms FROM telemetry ORDER BY seq DESC LIMIT 1").fetchone()
    query = """
        SELECT seq, first_seq, from_ms, record FROM telemetry
        WHERE seq > ? AND thinned_to_ms < ? AND from_ms < ? ORDER BY seq LIMIT ?"""
    for span_ms, age_ms in thinnings_ms if newest else ():
        before_ms = (newest[0] - age_ms) // span_ms * span_ms
        after_seq = outbox.last_sendable_interval(database)
        if rows := database.execute(query, (after_seq, span_ms, before_ms, _THINNED_ROWS)).fetchall():
            runs = _runs(rows, span_ms)
            if len(rows) == _THINNED_ROWS and len(runs) > 1:
                runs.pop()  # the rest of its span comes with the next step
            return [_merge(database, runs, span_ms)]
    return None


_Row = tuple[int, int, int, str]


def _runs(rows: Iterable[_Row], span_ms: int) -> list[list[_Row]]:
    """Neighbours in one span. After a reset of the clock, rows that were passed over may lie between two."""
    runs: list[list[_Row]] = []
    for _, in_span in groupby(rows, key=lambda row: row[2] // span_ms):
        last_seq = None
        for row in in_span:
            if row[1] - 1 != last_seq:
                runs.append([])
            runs[-1].append(row)
            last_seq = row[0]
    return runs


def _merge(database: sqlite3.Connection, runs: list[list[_Row]], span_ms: int) -> Record:
    for run in runs:
        (_, first_seq, from_ms, _), last_seq = run[0], run[-1][0]
        record = outbox.compact_json(intervals.merged([json.loads(row[3]) for row in run]))
        _run(
            database,
            ("DELETE FROM telemetry WHERE seq BETWEEN ? AND ?", (first_seq, last_seq)),
            ("INSERT INTO telemetry VALUES (?, ?, ?, ?, ?)", (last_seq, first_seq, from_ms, span_ms, record)),
        )
    count = sum(map(len, runs)) - len(runs)
    _run(database, *outbox.save_thinned(count))
    span = {"first_seq": runs[0][0][1], "through_seq": runs[-1][-1][0]}
    return "thinned", {**span, "count": count, "to_s": span_ms // 1000}


def _drop_oldest(
    database: sqlite3.Connection, stream: outbox.Stream, max_bytes: float
) -> list[Record] | None:
    table, first, text = (
        ("reports", "seq", "fields") if stream == "report" else (stream, "first_seq", "record")
    )
    size, row_count = database.execute(f"SELECT total(length({text})), count(*) FROM {table}").fetchone()
    if size <= max_bytes or row_count < 2:
        return None
    oldest = f"SELECT min({first}), max(seq) FROM (SELECT * FROM {table} ORDER BY seq LIMIT ?)"
    first_seq, through_seq = database.execute(oldest, (min(row_count // 10 + 1, _STEP_ROWS),)).fetchone()
    count = through_seq - first_seq + 1
    _run(
        database,
        (f"DELETE FROM {table} WHERE seq <= ?", (through_seq,)),
        *outbox.save_acknowledged(stream, through_seq),
        *outbox.save_dropped(stream, count),
    )
    return [("dropped", {"stream": stream, "through_seq": through_seq, "count": count})]


def _run(database: sqlite3.Connection, *statements: Statement) -> None:
    for statement in statements:
        database.execute(*statement)
