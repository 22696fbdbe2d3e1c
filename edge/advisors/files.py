"""Opening the advisors' databases. Advice is worth less without them, but it must go on."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from edge.store.database import Damaged, explained


def open_or_begin_anew(
    open_file: Callable[[Path], sqlite3.Connection], path: Path, say: Callable[[str], None]
) -> sqlite3.Connection:
    """A damaged file is kept beside the new one. Raises a StoreError for any other fault."""
    try:
        return _checked(open_file(path), path)
    except Damaged:
        aside = next(
            each for count in range(1, 10**6) if not (each := path.with_suffix(f".damaged-{count}")).exists()
        )
        try:
            path.rename(aside)
        except OSError:
            raise Damaged(f"{path}: is damaged, and cannot be moved aside.") from None
        say(f"{path.name} was damaged. It is now {aside.name}, and a new one is begun.")
        return open_file(path)


def _checked(database: sqlite3.Connection, path: Path) -> sqlite3.Connection:
    try:
        if (finding := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(finding)
    except sqlite3.Error as error:
        database.close()
        raise explained(path, error) from error
    return database
