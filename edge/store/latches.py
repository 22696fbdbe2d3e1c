"""The stop, and the count of starts. They have a file of their own, to outlive a damaged store."""

import sqlite3
from contextlib import closing
from pathlib import Path

from edge.store.database import StoreError, open_database

_SCHEMA = """
CREATE TABLE latches (stopped INTEGER NOT NULL, run INTEGER NOT NULL);
INSERT INTO latches VALUES (0, 0);
"""


def begin_run(state_dir: Path) -> tuple[int, bool]:
    """Returns the number of this run, and whether the site is stopped."""
    run, stopped = _update(state_dir, "run = run + ?", 1)
    return run, bool(stopped)


def latch_stop(state_dir: Path, stopped: bool) -> None:
    _update(state_dir, "stopped = ?", stopped)


def _update(state_dir: Path, assignment: str, value: int) -> tuple[int, int]:
    path = state_dir / "latches.db"
    try:
        with closing(open_database(path, _SCHEMA)) as database, database:
            database.execute(f"UPDATE latches SET {assignment}", (value,))
            run, stopped = database.execute("SELECT run, stopped FROM latches").fetchone()
    except sqlite3.Error as error:
        raise StoreError(f"{path}: cannot be written ({error}); check the disk.") from error
    return run, stopped
