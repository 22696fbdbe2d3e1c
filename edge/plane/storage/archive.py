"""Reading what has been collected from a gateway."""

import json
from collections.abc import Collection, Iterator
from typing import Any, Literal

from sqlalchemy import Select, select

from edge.plane.errors import Unknown
from edge.plane.storage.books import Desk
from edge.plane.storage.schema import journals, records
from edge.protocol.chain import GENESIS
from edge.store.journal import Row, Seal

Stream = Literal["journal", "telemetry"]

_PAGE = 1000


def latest_records(
    desk: Desk, stream: Stream, from_ms: int, to_ms: int | None, kinds: Collection[str], count: int
) -> list[dict[str, Any]]:
    query = (
        select(records.c.line).filter_by(site=desk.site_id, stream=stream).where(records.c.at_ms >= from_ms)
    )
    query = query if to_ms is None else query.where(records.c.at_ms < to_ms)
    query = query.where(records.c.kind.in_(kinds)) if kinds else query
    lines = desk.db.scalars(query.order_by(records.c.at_ms.desc(), records.c.seq.desc()).limit(count))
    return [json.loads(line) for line in reversed(lines.all())]


class CollectedJournal:
    """The site's newest journal, as `edge.audit` reads one."""

    counted_seq = 0

    def __init__(self, desk: Desk) -> None:
        newest = select(journals).filter_by(site=desk.site_id).order_by(journals.c.found_at_ms.desc())
        if (journal := desk.db.execute(newest).first()) is None:
            raise Unknown(f"No journal has come from {desk.site_id} yet.")
        self.seal = Seal(journal.journal, journal.checkpoint, 0, GENESIS)
        self._db = desk.db
        self._rows: Select[int, bytes, bytes] = (
            select(records.c.seq, records.c.line, records.c.hash)
            .filter_by(site=desk.site_id, journal=journal.journal, stream="journal")
            .order_by(records.c.seq)
            .limit(_PAGE)
        )
        self._last_seq: int = journal.last_seq

    def rows(self, last: int | None = None) -> Iterator[Row]:
        """A page at a time, so that no transaction stays open while a slow reader takes them."""
        after_seq = self._last_seq - last if last else 0
        while page := self._db.execute(
            self._rows.where(records.c.seq.between(after_seq + 1, self._last_seq))
        ).all():
            self._db.rollback()
            yield from (Row(*row) for row in page)
            after_seq = page[-1].seq
