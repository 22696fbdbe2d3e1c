"""The stop, the tags and the count of starts. They have a file of their own, to outlive a damaged store."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from edge.store.database import StoreError, open_database

_SCHEMA = """
CREATE TABLE latches (stopped INTEGER NOT NULL, run INTEGER NOT NULL);
INSERT INTO latches VALUES (0, 0);
CREATE TABLE tags (device TEXT PRIMARY KEY, reason TEXT NOT NULL, at_ms INTEGER NOT NULL);
"""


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


@contextmanager
def _transaction(state_dir: Path) -> Iterator[sqlite3.Connection]:
    path = state_dir / "latches.db"
    try:
        with closing(open_database(path, _SCHEMA)) as database, database:
            yield database
    except sqlite3.Error as error:
        raise StoreError(f"{path}: cannot be written ({error}); check the disk.") from error
