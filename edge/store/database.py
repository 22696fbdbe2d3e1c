"""Opening a database file."""

import sqlite3
from contextlib import ExitStack
from pathlib import Path

FORMAT_VERSION = 1


class StoreError(Exception):
    """A sentence that names the file."""


def open_database(path: Path, schema: str | None) -> sqlite3.Connection:
    """Creates the file from the schema if it is new. Without a schema, it is opened for reading only."""
    uri = f"{path.absolute().as_uri()}?mode={'rwc' if schema else 'ro'}"
    try:
        with ExitStack() as on_failure:
            database = sqlite3.connect(uri, uri=True, check_same_thread=False)
            on_failure.callback(database.close)
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise StoreError(f"{path}: was written by a newer vpp-edge; upgrade to open it.")
            if schema:
                database.execute("PRAGMA journal_mode = WAL")
                database.execute("PRAGMA synchronous = FULL")  # a commit must survive a power cut
                if version == 0:
                    database.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")
            on_failure.pop_all()
    except sqlite3.OperationalError as error:
        mend = "check the disk and the file's owner"
        raise StoreError(f"{path}: cannot be opened ({error}); {mend}.") from error
    except sqlite3.Error as error:
        raise StoreError(f"{path}: is damaged ({error}); restore it, or move it aside.") from error
    return database
