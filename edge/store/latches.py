"""The stop, restrictions, tags and the count of starts: in their own file, to outlive a damaged store."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from edge.site.restrictions import DISPATCH, Restriction
from edge.store.database import StoreError, open_database

_SCHEMA = """
CREATE TABLE latches (stopped INTEGER NOT NULL, run INTEGER NOT NULL);
INSERT INTO latches VALUES (0, 0);
CREATE TABLE tags (device TEXT PRIMARY KEY, reason TEXT NOT NULL, at_ms INTEGER NOT NULL);
"""
# Made on first use, as older files lack it.
_RESTRICTIONS = """
CREATE TABLE IF NOT EXISTS restrictions (
    source TEXT PRIMARY KEY, max_export_kw REAL, max_import_kw REAL, stop INTEGER NOT NULL,
    since_ms INTEGER NOT NULL, meaning TEXT NOT NULL)
"""


class Standing(NamedTuple):
    """What one source asks for, which may be nothing."""

    restriction: Restriction
    since_ms: int
    meaning: str = ""  # of an input: what the site file then said of it

    def as_fields(self) -> dict[str, object]:
        return self.restriction._asdict() | {"since_ms": self.since_ms}


class Tag(NamedTuple):
    reason: str
    at_ms: int


def begin_run(state_dir: Path) -> tuple[int, bool]:
    """Returns the number of this run, and whether the site is stopped."""
    with _transaction(state_dir) as database:
        database.execute("UPDATE latches SET run = run + 1")
        run, stopped = database.execute("SELECT run, stopped FROM latches").fetchone()
    return run, bool(stopped)


def is_stopped(state_dir: Path) -> bool:
    with _transaction(state_dir) as database:
        return bool(database.execute("SELECT stopped FROM latches").fetchone()[0])


def latch_stop(state_dir: Path, stopped: bool) -> None:
    with _transaction(state_dir) as database:
        database.execute("UPDATE latches SET stopped = ?", (stopped,))


def load_tags(state_dir: Path) -> dict[str, Tag]:
    with _transaction(state_dir) as database:
        return {device: Tag(*tag) for device, *tag in database.execute("SELECT * FROM tags")}


def latch_tag(state_dir: Path, device: str, tag: Tag | None) -> None:
    with _transaction(state_dir) as database:
        if tag:
            database.execute("REPLACE INTO tags VALUES (?, ?, ?)", (device, *tag))
        else:
            database.execute("DELETE FROM tags WHERE device = ?", (device,))


def load_restrictions(state_dir: Path) -> dict[str, Standing]:
    """By source."""
    with _transaction(state_dir) as database:
        database.execute(_RESTRICTIONS)
        rows = database.execute("SELECT * FROM restrictions").fetchall()
    return {
        source: Standing(Restriction(export_kw, import_kw, bool(stop)), since_ms, meaning)
        for source, export_kw, import_kw, stop, since_ms, meaning in rows
    }


def latch_dispatch(state_dir: Path, standing: Standing) -> None:
    with _transaction(state_dir) as database:
        database.execute(_RESTRICTIONS)
        _replace(database, {DISPATCH: standing})


def latch_inputs(state_dir: Path, standings: Mapping[str, Standing]) -> None:
    """Any other input is forgotten."""
    with _transaction(state_dir) as database:
        database.execute(_RESTRICTIONS)
        database.execute("DELETE FROM restrictions WHERE source != ?", (DISPATCH,))
        _replace(database, standings)


def _replace(database: sqlite3.Connection, standings: Mapping[str, Standing]) -> None:
    rows = [(source, *restriction, *rest) for source, (restriction, *rest) in standings.items()]
    database.executemany("REPLACE INTO restrictions VALUES (?, ?, ?, ?, ?, ?)", rows)


@contextmanager
def _transaction(state_dir: Path) -> Iterator[sqlite3.Connection]:
    path = state_dir / "latches.db"
    try:
        with closing(open_database(path, _SCHEMA)) as database, database:
            yield database
    except sqlite3.Error as error:
        raise StoreError(f"{path}: cannot be written ({error}); check the disk.") from error
