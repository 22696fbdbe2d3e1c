"""One call of one agent. Tools reach sites only through it, so that the agent's rights bound them all."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from sqlalchemy import select

from edge.plane.agents.shapes import Age, from_ms
from edge.plane.errors import Unknown
from edge.plane.settings import Originator
from edge.plane.storage.books import Books, Desk
from edge.plane.storage.calls import Call, amend_call
from edge.plane.storage.schema import sites


@dataclass
class Visit:
    books: Books
    call: Call

    @property
    def agent(self) -> str:
        return self.call.agent

    @property
    def rights(self) -> Originator:
        """None at all, once it has been taken out of plane.toml."""
        return self.books.settings.originators.get(self.agent) or Originator(sites=[], proposals_per_hour=0)

    def site_ids(self) -> list[str]:
        with self.books.database.reading() as db:
            return list(filter(self.rights.reaches, db.scalars(select(sites.c.id).order_by(sites.c.id))))

    def check_site(self, site_id: str) -> None:
        """Another's site is answered like none at all, and no name is suggested."""
        with self.books.database.reading() as db:
            exists = db.scalar(select(sites.c.id).filter_by(id=site_id)) is not None
        if not (exists and self.rights.reaches(site_id)):
            raise Unknown(f"You have no site named {site_id!r}; site_status with no site lists yours.")

    @contextmanager
    def look_at(self, site_id: str) -> Iterator[Desk]:
        self.check_site(site_id)
        with self.books.look_at(site_id) as desk:
            yield desk

    def record(self, output: object, error: str | None = None) -> None:
        self.call = replace(self.call, output=output, error=error)
        with self.books.database.writing() as db:
            amend_call(db, self.call)

    def time(self, time_ms: int) -> datetime:
        zone = self.books.settings.zone
        return from_ms(time_ms).astimezone(ZoneInfo(zone) if zone else UTC)

    def age(self, time_ms: int) -> Age:
        return Age(at=self.time(time_ms), age_s=round(max(self.books.clock() - time_ms, 0) / 1000, 1))
