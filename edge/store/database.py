"""Opening a database file, and bringing it up to the present format."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

Statement = tuple[str, tuple[object, ...]]

# With any other code, the fault lies with the disk or with another process, and may pass.
_OF_THE_CONTENT = {sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}


class StoreError(Exception):
    """A sentence that names the file."""


class Damaged(StoreError):
    pass


def open_for_writing(
    path: Path, migrations: Sequence[str], pragmas: str, only_reads: bool = False
) -> sqlite3.Connection:
    """The nth migration leads to format n. A new file takes them all, so they are never untried.

    One who `only_reads` migrates a copy, since a daemon of the older version may still be using the file.
    """
    with _opening(path) as on_failure:
        database = on_failure.enter_context(closing(_connect(path, "mode=rwc")))
        version = _version(database, path, migrations)
        database.executescript(f"{pragmas} PRAGMA synchronous = FULL;")  # a commit survives a power cut
        if only_reads and 0 < version < len(migrations):
            database = on_failure.enter_context(closing(_copy_of(database)))
        _migrate(database, migrations, version)
    return database


def open_for_reading(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    """A file of an older format is left as it is, and a copy is migrated."""
    with _opening(path) as on_failure:
        database = on_failure.enter_context(closing(_connect_to_read(path)))
        if (version := _version(database, path, migrations)) < len(migrations):
            database = on_failure.enter_context(closing(_copy_of(database)))
            _migrate(database, migrations, version)
    return database


def result_code(error: BaseException) -> int:
    """SQLite's primary code. An error from elsewhere counts as its generic one."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF


def explained(path: Path, error: Exception) -> StoreError:
    if result_code(error) in _OF_THE_CONTENT:
        return Damaged(f"{path}: is damaged ({error}); restore it, or move it aside.")
    return StoreError(f"{path}: cannot be used ({error}); check the disk and the file's owner.")


@contextmanager
def _opening(path: Path) -> Iterator[ExitStack]:
    """What is put on the stack is closed only if the opening fails."""
    try:
        with ExitStack() as on_failure:
            yield on_failure
            on_failure.pop_all()
    except sqlite3.Error as error:
        raise explained(path, error) from error


def _connect(path: Path, options: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True, check_same_thread=False)


def _connect_to_read(path: Path) -> sqlite3.Connection:
    """Even a reader makes files beside a database that has a log, which a full or read-only disk forbids."""
    database = _connect(path, "mode=ro")
    try:
        database.execute("PRAGMA user_version")
    except sqlite3.Error:
        database.close()
        log = path.with_name(f"{path.name}-wal")
        if log.exists() and log.stat().st_size:
            raise
        return _connect(path, "immutable=1")
    return database


def _copy_of(original: sqlite3.Connection) -> sqlite3.Connection:
    """In a temporary file. It closes the original."""
    with closing(original):
        original.backup(copy := sqlite3.connect(""))
    return copy


def _version(database: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > len(migrations):
        raise StoreError(f"{path}: was written by a newer vpp-edge; upgrade to open it.")
    return int(version)


def _migrate(database: sqlite3.Connection, migrations: Sequence[str], version: int) -> None:
    if script := "".join(migrations[version:]):
        database.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {len(migrations)}; COMMIT;")
