"""The stop, restrictions, tags and the count of starts: in their own file, to outlive a damaged store.

The file holds blank pages, and keeps its rollback journal, so a write needs no new space on a full disk.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from edge.site.restrictions import DISPATCH, Restriction
from edge.store import formats
from edge.store.database import Damaged, StoreError, open_for_writing

_FILE_NAME = "latches.db"
_JOURNAL_NAME = f"{_FILE_NAME}-journal"
_RESERVED_BYTES = 512 * 1024  # some thousand revocations
_RESERVED_JOURNAL_BYTES = 256 * 1024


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


def exist(state_dir: Path) -> bool:
    return (state_dir / _FILE_NAME).exists()


def begin_run(state_dir: Path) -> tuple[int, bool]:
    """Returns the number of this run, and whether it is a new one: on a read-only disk, it is the last's."""
    is_counted = False
    with suppress(StoreError):
        with transaction(state_dir) as database:
            database.execute("UPDATE latches SET run = run + 1")
        is_counted = True
    reserve_space(state_dir)
    with transaction(state_dir) as database:
        return database.execute("SELECT run FROM latches").fetchone()[0], is_counted


def reserve_space(state_dir: Path) -> None:
    """As far as the disk allows. Call it with the state folder locked."""
    with suppress(StoreError, OSError), transaction(state_dir) as database:
        with (state_dir / _JOURNAL_NAME).open("ab") as journal:
            os.posix_fallocate(journal.fileno(), 0, _RESERVED_JOURNAL_BYTES)
        query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        if database.execute(query).fetchone()[0] < _RESERVED_BYTES:
            database.execute("INSERT INTO reserve VALUES (zeroblob(?))", (2 * _RESERVED_BYTES,))
            database.commit()
            database.execute("DELETE FROM reserve")


def is_stopped(state_dir: Path) -> bool:
    with transaction(state_dir, only_reads=True) as database:
        return bool(database.execute("SELECT stopped FROM latches").fetchone()[0])


def latch_stop(state_dir: Path, stopped: bool) -> None:
    with transaction(state_dir) as database:
        database.execute("UPDATE latches SET stopped = ?", (stopped,))


def load_tags(state_dir: Path) -> dict[str, Tag]:
    with transaction(state_dir, only_reads=True) as database:
        return {device: Tag(*tag) for device, *tag in database.execute("SELECT * FROM tags")}


def latch_tag(state_dir: Path, device: str, tag: Tag | None) -> None:
    with transaction(state_dir) as database:
        if tag:
            database.execute("REPLACE INTO tags VALUES (?, ?, ?)", (device, *tag))
        else:
            database.execute("DELETE FROM tags WHERE device = ?", (device,))


def load_restrictions(state_dir: Path) -> dict[str, Standing]:
    """By source."""
    with transaction(state_dir, only_reads=True) as database:
        rows = database.execute("SELECT * FROM restrictions").fetchall()
    return {
        source: Standing(Restriction(export_kw, import_kw, bool(stop)), since_ms, meaning)
        for source, export_kw, import_kw, stop, since_ms, meaning in rows
    }


def latch_dispatch(state_dir: Path, standing: Standing) -> None:
    with transaction(state_dir) as database:
        _replace(database, {DISPATCH: standing})


def latch_inputs(state_dir: Path, standings: Mapping[str, Standing]) -> None:
    """Any other input is forgotten."""
    with transaction(state_dir) as database:
        database.execute("DELETE FROM restrictions WHERE source != ?", (DISPATCH,))
        _replace(database, standings)


def _replace(database: sqlite3.Connection, standings: Mapping[str, Standing]) -> None:
    rows = [(source, *restriction, *rest) for source, (restriction, *rest) in standings.items()]
    database.executemany("REPLACE INTO restrictions VALUES (?, ?, ?, ?, ?, ?)", rows)


@contextmanager
def transaction(state_dir: Path, only_reads: bool = False) -> Iterator[sqlite3.Connection]:
    path, pragmas = state_dir / _FILE_NAME, "PRAGMA journal_mode = PERSIST; PRAGMA secure_delete = OFF;"
    if _has_vanished(path):
        mend = (
            f"restore it, or remove {_JOURNAL_NAME} too, to begin anew with the site file's keys and no stop"
        )
        raise Damaged(f"{path}: is missing or empty, but has been in use; {mend}.")
    try:
        with closing(open_for_writing(path, formats.LATCHES, pragmas, only_reads)) as database, database:
            yield database
    except sqlite3.Error as error:
        raise StoreError(f"{path}: cannot be written ({error}); check the disk.") from error


def _has_vanished(path: Path) -> bool:
    """SQLite would begin it anew without a word. Only a file that has been used has its journal reserved."""
    sizes = [each.stat().st_size if each.exists() else 0 for each in (path, path.with_name(_JOURNAL_NAME))]
    return sizes[0] == 0 and sizes[1] >= _RESERVED_JOURNAL_BYTES
