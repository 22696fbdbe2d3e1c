"""The simplest durable record of a site: one row of SQLite a second, each committed."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from hil.bench.usage import written_bytes


def checkpoint(path: Path) -> int:
    """Copies a database's write-ahead log into it, as SQLite would later. Returns the bytes written."""
    before_bytes = written_bytes("thread-self")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA wal_checkpoint(FULL)")
    return written_bytes("thread-self") - before_bytes


class BareLogger:
    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self.path, self.written_bytes = path, 0
        self._due_s = time.monotonic()
        self._database = sqlite3.connect(path, isolation_level=None)
        self._database.executescript(f"""
            PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
            CREATE TABLE readings (at_s, {", ".join(columns)});""")

    def log_if_due(self, values: Sequence[float]) -> None:
        if time.monotonic() >= self._due_s:
            self._due_s += 1
            before_bytes = written_bytes("thread-self")
            self._database.execute(
                f"INSERT INTO readings VALUES (?{', ?' * len(values)})", (time.time(), *values)
            )
            self.written_bytes += written_bytes("thread-self") - before_bytes

    def close(self) -> None:
        self._database.close()
