"""The record of what happened. Each entry's hash covers its text and the hash before it."""

import json
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from nacl.signing import SigningKey

from edge.protocol.chain import Checkpoint, link, open_checkpoint, seal
from edge.protocol.refusals import Refusal

_MAX_RECORD_BYTES = 1024 * 1024  # a batch that no message can hold would keep back all behind it for good


class Entry(NamedTuple):
    at_ms: int
    kind: str
    fields: Mapping[str, object]


class Row(NamedTuple):
    seq: int
    record: bytes
    hash: bytes


class Seal(NamedTuple):
    """What the store says of its journal, unverified."""

    journal: bytes
    checkpoint: bytes | None  # None before the first record; empty after a migration from unsigned records
    base_seq: int  # the last record that was trimmed away
    base_hash: bytes


def to_json(value: object) -> str:
    """Printable ASCII, so it is inert in a terminal. Digests and keys are written in hexadecimal."""
    return json.dumps(value, default=bytes.hex, allow_nan=False)


def _bounded(record: dict[str, object]) -> str:
    """The largest fields give way. `left_out` has the SHA-256 of each one's JSON."""
    left_out: dict[str, bytes] = {}
    while len(text := to_json(record | {"left_out": left_out} if left_out else record)) > _MAX_RECORD_BYTES:
        largest = max(record, key=lambda key: len(to_json(record[key])))
        left_out[largest] = sha256(to_json(record.pop(largest)).encode()).digest()
    return text


def load_seal(database: sqlite3.Connection) -> Seal:
    query = "SELECT journal, checkpoint, base_seq, base_hash FROM seal"
    match database.execute(query).fetchall():
        case [(bytes(), bytes() | None, int(), bytes()) as row]:
            return Seal(*row)
    raise sqlite3.DatabaseError("the journal's seal is missing")


class Scribe:
    """Appends records, and signs a checkpoint over the last.

    It goes on from the checkpoint, not from the last row, so it never vouches for another's edits.
    """

    def __init__(self, key: SigningKey, site_id: str | None = None) -> None:
        """Without a site's id, the last checkpoint's is kept."""
        self._key, self._site_id = key, site_id
        self._known: tuple[bytes, Checkpoint] | None = None  # to spare verifying our own signature

    def append(self, database: sqlite3.Connection, entries: Iterable[Entry]) -> None:
        """Within the caller's transaction."""
        if not (entries := list(entries)):
            return
        stored = load_seal(database)
        last = next(rows(database, after_seq=highest_seq(database) - 1), None)
        seq, head = (last.seq, last.hash) if last else (stored.base_seq, stored.base_hash)
        signed = self._open(stored)
        if signed and signed.last_seq >= seq:
            seq, head = signed.last_seq, signed.head
        elif seq or stored.checkpoint:
            cause = "migrated" if stored.checkpoint == b"" else "no_checkpoint"
            entries.insert(0, Entry(entries[0].at_ms, "unsealed", {"through_seq": seq, "cause": cause}))
        for entry in entries:
            seq += 1
            record = _bounded({"seq": seq, "at_ms": entry.at_ms, "kind": entry.kind, **entry.fields})
            head = link(head, record.encode())
            database.execute("INSERT INTO journal VALUES (?, ?, ?)", (seq, record, head))
        site_id = self._site_id or (signed.site if signed else "")
        checkpoint = Checkpoint(site=site_id, journal=stored.journal, last_seq=seq, head=head)
        self._known = seal(checkpoint, self._key), checkpoint
        database.execute("UPDATE seal SET checkpoint = ?", self._known[:1])

    def _open(self, stored: Seal) -> Checkpoint | None:
        if self._known and self._known[0] == stored.checkpoint:
            return self._known[1]
        try:
            return open_checkpoint(stored.checkpoint or b"", bytes(self._key.verify_key))
        except Refusal:
            return None


def rows(database: sqlite3.Connection, after_seq: int = 0) -> Iterator[Row]:
    """As they are stored, the oldest first."""
    query = "SELECT seq, CAST(record AS BLOB), CAST(hash AS BLOB) FROM journal WHERE seq > ? ORDER BY seq"
    return map(Row._make, database.execute(query, (after_seq,)))


def records(database: sqlite3.Connection, last: int | None) -> Iterator[dict[str, Any]]:
    """The oldest first."""
    for row in rows(database, highest_seq(database) - (last or sys.maxsize)):
        match record := json.loads(row.record):
            case {"seq": int(), "at_ms": int(), "kind": str()}:
                yield record
            case _:
                raise sqlite3.DatabaseError(f"record {row.seq} lacks its number, time or kind")


def highest_seq(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT ifnull(max(seq), 0) FROM journal").fetchone()[0])


def hash_before(database: sqlite3.Connection, seq: int) -> bytes:
    query = "SELECT CAST(hash AS BLOB) FROM journal WHERE seq < ? ORDER BY seq DESC LIMIT 1"
    row = database.execute(query, (seq,)).fetchone()
    return bytes(row[0]) if row else load_seal(database).base_hash
