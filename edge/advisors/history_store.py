"""The gateway's own history, in `history.db`. It is apart from the store, which trims telemetry first."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.advisors.history import DAY_STEPS, STEP_MS, History
from edge.store.database import StoreError, explained, open_for_reading, open_for_writing

FILE_NAME = "history.db"
_KEPT_STEPS = 731 * DAY_STEPS
_FORMATS = [
    """CREATE TABLE half_hours (
        from_ms INTEGER PRIMARY KEY, load_kw REAL NOT NULL, pv_kw REAL NOT NULL, import_kw REAL NOT NULL);"""
]


class HalfHour(NamedTuple):
    from_ms: int
    load_kw: float
    pv_kw: float
    import_kw: float


def open_history(path: Path) -> sqlite3.Connection:
    return open_for_writing(path, _FORMATS, "PRAGMA busy_timeout = 2000;")


def in_memory() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:")
    database.executescript("".join(_FORMATS))
    return database


def save(database: sqlite3.Connection, half_hours: Iterable[HalfHour]) -> None:
    oldest_kept = f"SELECT from_ms FROM half_hours ORDER BY from_ms DESC LIMIT 1 OFFSET {_KEPT_STEPS - 1}"
    with database:
        database.executemany("REPLACE INTO half_hours VALUES (?, ?, ?, ?)", half_hours)
        database.execute(f"DELETE FROM half_hours WHERE from_ms < ({oldest_kept})")


def load(database: sqlite3.Connection, end_ms: int, steps: int) -> History:
    """That many half-hours, up to the last that ended by `end_ms`."""
    end_ms -= end_ms % STEP_MS
    start_ms, values_kw = end_ms - steps * STEP_MS, np.full((2, steps), np.nan)
    query = "SELECT (from_ms - ?1) / ?3, load_kw, pv_kw FROM half_hours WHERE from_ms >= ?1 AND from_ms < ?2"
    rows = np.array(database.execute(query, (start_ms, end_ms, STEP_MS)).fetchall()).reshape(-1, 3)
    values_kw[:, rows[:, 0].astype(int)] = rows[:, 1:].T
    return History(end_ms, *values_kw)


def peak_kw(database: sqlite3.Connection, from_ms: int, to_ms: int) -> float:
    """The highest import of the half-hours that lie wholly between these times, or 0."""
    query = "SELECT max(0.0, ifnull(max(import_kw), 0.0)) FROM half_hours WHERE from_ms BETWEEN ? AND ?"
    return float(database.execute(query, (from_ms, to_ms - STEP_MS)).fetchone()[0])


def read_history(state_dir: Path, now_ms: int) -> History:
    """All of it, also while the daemon runs. Raises a StoreError."""
    path = state_dir / FILE_NAME
    if not path.exists():
        raise StoreError(f"{path}: does not exist; `edge run` keeps it for a site with [advisors].")
    try:
        with closing(open_for_reading(path, _FORMATS)) as database:
            history = load(database, now_ms, _KEPT_STEPS)
    except sqlite3.Error as error:
        raise explained(path, error) from error
    known = np.flatnonzero(~np.isnan(history.load_kw))
    first, end = (int(known[0]), int(known[-1]) + 1) if len(known) else (0, 0)
    return history.before(history.start_ms + end * STEP_MS, end - first)
