"""The models that a gateway has been offered, in `models.db`."""

import json
import sqlite3
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from edge.store.database import open_for_writing

FILE_NAME = "models.db"
_FORMATS = [
    """CREATE TABLE models (
        digest BLOB PRIMARY KEY, offer BLOB NOT NULL, issued_at_ms INTEGER NOT NULL, state TEXT NOT NULL,
        arrived_at_ms INTEGER NOT NULL, detail TEXT NOT NULL, scores TEXT NOT NULL);
    CREATE TABLE pieces (digest BLOB, number INTEGER, data BLOB NOT NULL, PRIMARY KEY (digest, number));
    CREATE TABLE rollbacks (digest BLOB PRIMARY KEY, issued_at_ms INTEGER NOT NULL);"""
]
_REMEMBERED = 32


class State(StrEnum):
    """One model at most is in each of the first four, and only those have their file."""

    RECEIVING = "receiving"
    SHADOW = "shadow"
    ACTIVE = "active"
    PREVIOUS = "previous"

    REFUSED = "refused"
    REJECTED = "rejected"
    REPLACED = "replaced"
    ROLLED_BACK = "rolled_back"
    KEY_REMOVED = "key_removed"


HELD = (State.RECEIVING, State.SHADOW, State.ACTIVE, State.PREVIOUS)


@dataclass
class Entry:
    digest: bytes
    offer: bytes  # as it arrived
    issued_at_ms: int
    state: State = State.RECEIVING
    arrived_at_ms: int = 0
    detail: str = ""
    scores: dict[str, list[float]] = field(default_factory=dict)  # its error and the rules', by quantity

    @property
    def serves(self) -> tuple[str, ...]:
        return tuple(quantity for quantity, (own_kw, rules_kw) in self.scores.items() if own_kw < rules_kw)


def open_models(path: Path) -> sqlite3.Connection:
    return open_for_writing(path, _FORMATS, "PRAGMA auto_vacuum = FULL; PRAGMA busy_timeout = 2000;")


class Shelf:
    """Its caller makes the transactions."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def entries(self) -> list[Entry]:
        """The newest first."""
        rows = self._database.execute("SELECT * FROM models ORDER BY issued_at_ms DESC, digest DESC")
        return [
            Entry(digest, offer, issued_at_ms, State(state), arrived_at_ms, detail, json.loads(scores))
            for digest, offer, issued_at_ms, state, arrived_at_ms, detail, scores in rows
        ]

    def find(self, digest: bytes) -> Entry | None:
        return next((entry for entry in self.entries() if entry.digest == digest), None)

    def in_state(self, state: State) -> Entry | None:
        return next((entry for entry in self.entries() if entry.state is state), None)

    def save(self, entry: Entry) -> None:
        row = vars(entry) | {"scores": json.dumps(entry.scores)}
        self._database.execute("REPLACE INTO models VALUES (?, ?, ?, ?, ?, ?, ?)", [*row.values()])
        if entry.state not in HELD:
            self.drop_pieces(entry.digest)
            for old in [each for each in self.entries() if each.state not in HELD][_REMEMBERED:]:
                self._database.execute("DELETE FROM models WHERE digest = ?", (old.digest,))

    def save_piece(self, digest: bytes, index: int, data: bytes) -> None:
        self._database.execute("REPLACE INTO pieces VALUES (?, ?, ?)", (digest, index, data))

    def drop_pieces(self, digest: bytes) -> None:
        self._database.execute("DELETE FROM pieces WHERE digest = ?", (digest,))

    def missing(self, digest: bytes, piece_count: int) -> list[int]:
        held = self._database.execute("SELECT number FROM pieces WHERE digest = ?", (digest,))
        return sorted(set(range(piece_count)) - {index for (index,) in held})

    def file(self, digest: bytes) -> bytes:
        pieces = self._database.execute("SELECT data FROM pieces WHERE digest = ? ORDER BY number", (digest,))
        return b"".join(data for (data,) in pieces)

    def save_rollback(self, digest: bytes, issued_at_ms: int) -> None:
        latest_ms = max(issued_at_ms, self.rolled_back_until_ms(digest))
        self._database.execute("REPLACE INTO rollbacks VALUES (?, ?)", (digest, latest_ms))

    def rolled_back_until_ms(self, digest: bytes) -> int:
        query = "SELECT ifnull(max(issued_at_ms), -1) FROM rollbacks WHERE digest = ?"
        return int(self._database.execute(query, (digest,)).fetchone()[0])
