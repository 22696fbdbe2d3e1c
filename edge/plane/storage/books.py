"""The database, the settings and the clock, as every part of the plane meets them.

Whatever changes a site's proposals, envelopes or records does so at that site's desk, which only one
transaction has at a time. So any number of workers and commands can run, and none needs to own a site.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, select

from edge.authority.checks import CLOCK_SKEW_MS
from edge.plane.errors import Unknown
from edge.plane.settings import LiveSettings, Settings
from edge.plane.status import Status
from edge.plane.storage.database import Database
from edge.plane.storage.schema import sites
from edge.plane.storage.site_copy import site_from
from edge.protocol.codec import decode
from edge.site.reading import suggestion
from edge.site.site import Site

# All who lock several do so in this order, so that none can deadlock.
_SITES = select(*(column for column in sites.c if column is not sites.c.sources)).order_by(sites.c.id)
_ONE_SITE = _SITES.where(sites.c.id == bindparam("id"))
_ONE_SITE_LOCKED = _ONE_SITE.with_for_update()
_SOME_LOCKED = _SITES.where(sites.c.id.in_(bindparam("ids", expanding=True))).with_for_update()
UPDATE_SITE = sites.update().where(sites.c.id == bindparam("site"))


class Books:
    def __init__(self, settings: LiveSettings, clock: Callable[[], int]) -> None:
        self._settings, self.clock = settings, clock
        self.database = Database(self.settings.database)
        self._models: dict[str, tuple[str, Site]] = {}

    @property
    def settings(self) -> Settings:
        return self._settings.current()

    @contextmanager
    def desk(self, site_id: str) -> Iterator["Desk"]:
        with self.database.writing() as db:
            yield self._desk(db, site_id, db.execute(_ONE_SITE_LOCKED, {"id": site_id}).first())

    @contextmanager
    def desks(self, site_id: str | None) -> Iterator[tuple[Connection, list["Desk"]]]:
        """One site's, or given None the whole fleet's."""
        with self.database.writing() as db:
            yield db, self._desks(db, site_id, _SITES.with_for_update())

    @contextmanager
    def desks_of(self, site_ids: Iterable[str]) -> Iterator[list["Desk"]]:
        with self.database.writing() as db:
            yield [
                self._desk(db, row.id, row) for row in db.execute(_SOME_LOCKED, {"ids": list(site_ids)}).all()
            ]

    @contextmanager
    def look_at(self, site_id: str) -> Iterator["Desk"]:
        """Locks nothing, and is only for reading."""
        with self.database.reading() as db:
            yield self._desk(db, site_id, db.execute(_ONE_SITE, {"id": site_id}).first())

    @contextmanager
    def look_at_all(self, site_id: str | None = None) -> Iterator[list["Desk"]]:
        with self.database.reading() as db:
            yield self._desks(db, site_id, _SITES)

    def model(self, db: Connection, site_id: str, version: str) -> Site:
        if self._models.get(site_id, (None,))[0] != version:
            row = db.execute(select(sites.c.version, sites.c.sources).where(sites.c.id == site_id)).one()
            self._models[site_id] = row.version, site_from(row.sources)
        return self._models[site_id][1]

    def _desks(self, db: Connection, site_id: str | None, query: Select[*tuple[Any, ...]]) -> list["Desk"]:
        if site_id is None:
            return [self._desk(db, row.id, row) for row in db.execute(query).all()]
        return [self._desk(db, site_id, db.execute(query.where(sites.c.id == site_id)).first())]

    def _desk(self, db: Connection, site_id: str, row: Row[Any] | None) -> "Desk":
        if row is None:
            mend = suggestion(site_id, db.scalars(select(sites.c.id)))
            raise Unknown(f"There is no site named {site_id!r}; {mend}.")
        columns: list[Any] = list(row)
        return Desk(self, db, self.clock(), *columns)


@dataclass
class Desk:
    """One site, in one transaction, at one moment."""

    books: Books
    db: Connection
    now_ms: int
    site_id: str
    site_version: str
    file_digest: str
    gateway_key: bytes
    status_body: bytes | None
    heard_at_ms: int | None
    cutoff_ms: int | None

    @cached_property
    def settings(self) -> Settings:
        return self.books.settings

    @cached_property
    def site(self) -> Site:
        return self.books.model(self.db, self.site_id, self.site_version)

    @cached_property
    def last_status(self) -> Status | None:
        return None if self.status_body is None else decode(Status, self.status_body)

    @property
    def status(self) -> Status | None:
        """None unless it tells how the site stands now. A broker may have retained it for days."""
        status = self.last_status
        if status is None or self.heard_at_ms is None or status.exiting or status.clock_untrusted:
            return None
        age_ms = self.now_ms - min(self.heard_at_ms, status.at_ms + CLOCK_SKEW_MS)
        return status if age_ms <= 1000 * self.settings.freshness.silence_s else None

    def update_site(self, **columns: object) -> None:
        self.db.execute(UPDATE_SITE, {"site": self.site_id, **columns})

    def when(self, time_ms: int) -> str:
        return self.settings.when(time_ms)
