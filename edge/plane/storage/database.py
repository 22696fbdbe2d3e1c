"""Transactions. This is the one place where SQLite and PostgreSQL differ."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, func, inspect, select
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from edge.plane.errors import Unavailable
from edge.plane.storage.schema import FORMAT, formats, metadata

_PATIENCE_S = 30
_CREATION_LOCK = 0x76_70_70  # any number that the planes of one database agree on
# A worker that hangs inside a transaction must not keep its site from the others.
_POSTGRES_OPTIONS = (
    f"-c idle_in_transaction_session_timeout={_PATIENCE_S}s -c lock_timeout={2 * _PATIENCE_S}s"
)
# By the system's own timeouts, a server that has vanished would hold a worker for up to two hours.
_POSTGRES_TIMEOUTS = {
    "connect_timeout": _PATIENCE_S,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 1000 * _PATIENCE_S,
}


class Database:
    """Each commit is on disk before it returns."""

    def __init__(self, url: URL) -> None:
        self._name = url.database if url.drivername == "sqlite" else url.set(query={}).render_as_string()
        if url.drivername == "sqlite":
            self._engine = create_engine(url, connect_args={"timeout": _PATIENCE_S}, max_overflow=-1)
            event.listen(self._engine, "connect", _prepare_sqlite)
        else:
            options = " ".join([_POSTGRES_OPTIONS, *url.normalized_query.get("options", ())])
            arguments = _POSTGRES_TIMEOUTS | {"options": options}
            try:
                # Without the ping, the first call after a restart of the server would fail.
                self._engine = create_engine(url, connect_args=arguments, max_overflow=-1, pool_pre_ping=True)
            except ImportError as error:
                raise Unavailable(
                    'PostgreSQL needs an extra; in a clone, run: pip install ".[postgres]"'
                ) from error
        try:
            self._check_format()
        except Unavailable:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as db:
                yield db
        except (DataError, IntegrityError):
            raise  # a fault of ours, which no waiting would mend
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise Unavailable(f"{self._name}: cannot be used ({cause}).") from error

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """SQLite has one writer at a time. PostgreSQL has many, which lock the rows of their sites."""
        with self.reading() as db:
            if db.dialect.name == "sqlite":
                db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db
            db.commit()

    def _check_format(self) -> None:
        with self.reading() as db:
            version = _format_of(db)
        if version is None:
            version = self._create()
        if version != FORMAT:
            raise Unavailable(f"{self._name}: has format {version}, from a later vpp-edge; upgrade this one.")

    def _create(self) -> int:
        with self.writing() as db:
            if db.dialect.name == "postgresql":
                db.execute(select(func.pg_advisory_xact_lock(_CREATION_LOCK)))
            if version := _format_of(db):
                return version
            if inspect(db).get_table_names():
                raise Unavailable(f"{self._name}: holds another program's tables; give the plane its own.")
            metadata.create_all(db)
            db.execute(formats.insert(), {"version": FORMAT})
        return FORMAT


def _format_of(db: Connection) -> int | None:
    return db.scalar(select(formats.c.version)) if inspect(db).has_table(formats.name) else None


def _prepare_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    connection.isolation_level = None  # the driver would begin too late to lock what has been read
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
