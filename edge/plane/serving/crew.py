"""Sharing the sites among the workers that are alive. It only spreads the load: an overlap does no harm."""

from hashlib import sha256

from sqlalchemy import select

from edge.plane.storage.books import Books
from edge.plane.storage.schema import sites, workers

BEAT_S = 1.0
_PRESUMED_DEAD_AFTER_MS = 5000


class Crew:
    def __init__(self, books: Books, name: str) -> None:
        self._books, self._name = books, name
        self._names: list[str] = []
        self._is_mine: dict[str, bool] = {}

    def beat(self) -> dict[str, bytes]:
        """Says that this worker is alive. Returns the gateway's key of each site that is now its to serve."""
        now_ms = self._books.clock()
        alive = {"alive_until_ms": now_ms + _PRESUMED_DEAD_AFTER_MS}
        with self._books.database.writing() as db:
            if not db.execute(workers.update().filter_by(name=self._name), alive).rowcount:
                db.execute(workers.delete().where(workers.c.alive_until_ms < now_ms))
                db.execute(workers.insert(), {"name": self._name, **alive})
            names = sorted(db.scalars(select(workers.c.name).where(workers.c.alive_until_ms >= now_ms)))
            keys = db.execute(select(sites.c.id, sites.c.gateway_key)).all()
        if names != self._names:
            self._names, self._is_mine = names, {}
        return {site: key for site, key in keys if self._serves(site)}

    def leave(self) -> None:
        with self._books.database.writing() as db:
            db.execute(workers.delete().filter_by(name=self._name))

    def _serves(self, site: str) -> bool:
        """By rendezvous hashing, so that a worker's coming or going moves only its own share."""
        if site not in self._is_mine:
            chosen = max(self._names, key=lambda name: sha256(f"{name}/{site}".encode()).digest())
            self._is_mine[site] = chosen == self._name
        return self._is_mine[site]
