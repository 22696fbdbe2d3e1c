"""Opens the store for the daemon. One that is damaged is set aside, never deleted, and a new one begun."""

import logging
import os
import sqlite3
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from edge.store import journal, outbox, switching, tables, trust
from edge.store.database import Damaged, StoreError, explained, result_code

_LARGE_TABLES = ("journal", "telemetry", "reports")  # checking these through would take minutes on flash
_LEAST_ROOM_BYTES = 256 * 1024
_MARK_NAME = "store.db-damaged"

log = logging.getLogger(__name__)


def claim_store(state_dir: Path) -> sqlite3.Connection:
    """Raises a StoreError for a fault that may pass, such as a full disk."""
    try:
        database = _open_checked(state_dir)
    except Damaged as error:
        _set_aside(state_dir, str(error.__cause__ or error))
        database = _open_checked(state_dir)
    with ExitStack() as on_failure:
        on_failure.callback(database.close)
        trust.adopt_store(state_dir, journal.load_seal(database).journal)
        on_failure.pop_all()
    return database


def mark_if_damaged(state_dir: Path, error: BaseException) -> None:
    """Damage deep in a large table shows only in use. The next start then sets the store aside."""
    if result_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        try:
            (state_dir / _MARK_NAME).touch()
        except OSError as failure:
            log.warning("The store is damaged, and cannot be marked so: %s", failure)


def check_room(state_dir: Path) -> None:
    """On a full disk a small commit may still fit the last block, which does not mean that an order would."""
    disk = os.statvfs(state_dir)
    if (
        disk.f_blocks
        and (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize < _LEAST_ROOM_BYTES
    ):
        raise StoreError("the disk is full")


def _open_checked(state_dir: Path) -> sqlite3.Connection:
    path = state_dir / tables.FILE_NAME
    if path.exists() and not (path.is_file() and os.access(path, os.R_OK)):
        raise Damaged("it is not a file that this user can read")
    if (mark := state_dir / _MARK_NAME).exists():
        if path.exists():
            raise Damaged("the last run found damage in it")
        mark.unlink()
    with ExitStack() as on_failure:
        database = on_failure.enter_context(closing(tables.open_store(state_dir)))
        try:
            _read_through(database)
        except (sqlite3.Error, ValueError, TypeError) as error:
            raise explained(path, error) from error
        on_failure.pop_all()
    return database


def _read_through(database: sqlite3.Connection) -> None:
    """All that a start reads."""
    for (name,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
        if name not in _LARGE_TABLES:
            (finding,) = database.execute("SELECT * FROM pragma_quick_check(?)", (name,)).fetchone()
            if finding != "ok":
                raise sqlite3.DatabaseError(" ".join(finding.split()))
    for load in (
        *(tables.load_memory, tables.load_ledger, tables.load_checker_memory, tables.load_executions),
        *(tables.load_deviations, tables.load_floor, journal.load_seal, outbox.load_queues),
        *(switching.load_tried_ids, switching.load_progress, switching.load_histories),
    ):
        load(database)


def _set_aside(state_dir: Path, fault: str) -> None:
    folders = (state_dir / f"damaged-{number}" for number in count(1))
    folder = next(folder for folder in folders if not (folder / tables.FILE_NAME).exists())
    detail = f"store.db could not be opened ({fault}), and was moved to {folder.name}/"
    trust.latch_loss(state_dir, detail)
    try:
        folder.mkdir(exist_ok=True)
        # The store itself goes last, or a power cut could leave its log to a new one.
        for path in sorted(state_dir.glob(f"{tables.FILE_NAME}-[ws]*")):
            path.rename(folder / path.name)
        (state_dir / tables.FILE_NAME).rename(folder / tables.FILE_NAME)
    except OSError as error:
        raise StoreError(f"{state_dir}: a damaged store cannot be set aside ({error.strerror}).") from error
    log.error("%s.", detail)
