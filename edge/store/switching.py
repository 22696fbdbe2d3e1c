"""Switching in the store: the steps ever tried, each sequence's progress, each switch's history."""

import json
import sqlite3
from typing import Literal, NamedTuple

from edge.store.database import Statement


class Setback(NamedTuple):
    """Why a step does not go ahead."""

    cause: str
    detail: str
    rule: str | None = None
    element: str | None = None
    limit: float | None = None
    value: float | None = None


class Progress(NamedTuple):
    proposal_digest: bytes
    proposal_id: str
    state: Literal["waiting", "running", "done", "halted"]
    changed_at_ms: int
    step_count: int
    steps_done: int
    step_id: str  # the step at hand, or the last one
    target: str
    commanded: bool  # whether that step's command may have gone out
    setback: Setback | None = None


class History(NamedTuple):
    closed: bool | None  # where it was last seen
    changed_at_ms: int | None  # None if the clock was untrusted
    day: int  # in UTC, since the epoch
    operations: int


def load_tried_ids(database: sqlite3.Connection) -> set[str]:
    return {step_id for (step_id,) in database.execute("SELECT id FROM steps")}


def load_progress(database: sqlite3.Connection) -> list[Progress]:
    """In the order in which they last changed."""
    rows = database.execute("SELECT * FROM sequences ORDER BY rowid")
    return [
        Progress._make((*row, bool(commanded), setback and Setback(*json.loads(setback))))
        for *row, commanded, setback in rows
    ]


def load_histories(database: sqlite3.Connection) -> dict[str, History]:
    rows = database.execute("SELECT * FROM switches")
    return {name: History(None if closed is None else bool(closed), *rest) for name, closed, *rest in rows}


def save_tried(step_id: str, proposal_digest: bytes) -> list[Statement]:
    """It fails for an id that is there already."""
    return [("INSERT INTO steps VALUES (?, ?)", (step_id, proposal_digest))]


def save_progress(progress: Progress) -> list[Statement]:
    row = (*progress[:-1], progress.setback and json.dumps(progress.setback))
    return [("REPLACE INTO sequences VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)]


def save_history(device: str, history: History) -> list[Statement]:
    return [("REPLACE INTO switches VALUES (?, ?, ?, ?, ?)", (device, *history))]
