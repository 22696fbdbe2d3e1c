"""What trust rests on: root updates, bans, time, and which store is ours. It lies with the latches."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from edge.authority.revocations import Ban
from edge.store.journal import Entry, to_json
from edge.store.latches import transaction


class SavedTime(NamedTuple):
    floor_ms: int = 0
    boot_id: str = ""
    lead_ms: int | None = None  # of trusted time over that boot's monotonic clock
    doubted_from_ms: int | None = None  # root keys have said that the system clock is wrong up there
    resets: int = 0
    reset_at_ms: int = -1


class Loss(NamedTuple):
    """The last time that the store had to begin anew."""

    detail: str
    at_ms: int | None  # None until a trusted clock has dated it
    dated_until_ms: int  # the latest date on anything that was admitted ahead of the clock


def load_root_updates(state_dir: Path) -> dict[str, bytes]:
    with transaction(state_dir, only_reads=True) as database:
        return dict(database.execute("SELECT name, payload FROM root_updates"))


def latch_root_update(
    state_dir: Path, name: str, payload: bytes, bans: Iterable[Ban] = (), time: SavedTime | None = None
) -> None:
    """With what it changes besides, all or nothing."""
    with transaction(state_dir) as database:
        database.execute("REPLACE INTO root_updates VALUES (?, ?)", (name, payload))
        _add_bans(database, dict.fromkeys(bans))
        if time:
            _replace_time(database, time)


def load_bans(state_dir: Path) -> dict[Ban, Entry | None]:
    """Each with the record of it that belongs in the journal, if any does."""
    with transaction(state_dir, only_reads=True) as database:
        rows = database.execute("SELECT kind, subject, record FROM bans").fetchall()
    return {Ban(kind, subject): record and Entry(*json.loads(record)) for kind, subject, record in rows}


def latch_bans(state_dir: Path, bans: Mapping[Ban, Entry | None]) -> None:
    with transaction(state_dir) as database:
        _add_bans(database, bans)


def load_time(state_dir: Path) -> SavedTime:
    with transaction(state_dir, only_reads=True) as database:
        return SavedTime(*database.execute("SELECT * FROM clock").fetchone())


def latch_time(state_dir: Path, time: SavedTime) -> None:
    with transaction(state_dir) as database:
        _replace_time(database, time)


def load_loss(state_dir: Path) -> Loss | None:
    with transaction(state_dir, only_reads=True) as database:
        row = database.execute("SELECT loss, lost_at_ms, dated_until_ms FROM store").fetchone()
    return Loss(*row) if row[0] else None


def latch_loss(state_dir: Path, detail: str) -> None:
    with transaction(state_dir) as database:
        database.execute("UPDATE store SET journal = NULL, loss = ?, lost_at_ms = NULL", (detail,))


def date_loss(state_dir: Path, at_ms: int, ban: Ban) -> None:
    with transaction(state_dir) as database:
        database.execute("UPDATE store SET lost_at_ms = ?", (at_ms,))
        _add_bans(database, {ban: None})


def latch_date_ahead(state_dir: Path, dated_ms: int) -> None:
    with transaction(state_dir) as database:
        database.execute("UPDATE store SET dated_until_ms = max(dated_until_ms, ?)", (dated_ms,))


def adopt_store(state_dir: Path, journal: bytes) -> None:
    """Any other store than the last does not know what has run, and counts as a loss."""
    with transaction(state_dir) as database:
        (known,) = database.execute("SELECT journal FROM store").fetchone()
        if known not in (None, journal):
            detail = "store.db was removed, emptied or exchanged for another"
            database.execute("UPDATE store SET loss = ?, lost_at_ms = NULL", (detail,))
        if known != journal:
            database.execute("UPDATE store SET journal = ?", (journal,))


def _add_bans(database: sqlite3.Connection, bans: Mapping[Ban, Entry | None]) -> None:
    rows = [(*ban, entry and to_json(entry)) for ban, entry in bans.items()]
    database.executemany("INSERT OR IGNORE INTO bans VALUES (?, ?, ?)", rows)


def _replace_time(database: sqlite3.Connection, time: SavedTime) -> None:
    """A save that was under way during a reset must not undo it."""
    if database.execute("DELETE FROM clock WHERE resets <= ?", (time.resets,)).rowcount:
        database.execute("INSERT INTO clock VALUES (?, ?, ?, ?, ?, ?)", time)
