"""What a person must look at."""

import logging
from dataclasses import dataclass, fields
from typing import Literal

from sqlalchemy import Connection, select

from edge.plane.errors import NotAllowed, Unknown
from edge.plane.storage.books import Desk
from edge.plane.storage.schema import notices

Kind = Literal["review", "escalation", "alarm"]

_MAX_DETAIL_CHARS = 2000
_MAX_ID = 2**63 - 1

log = logging.getLogger("edge.plane")


@dataclass(frozen=True)
class Notice:
    id: int
    site: str
    kind: Kind
    cause: str
    proposal: str | None
    detail: str
    payload: bytes | None  # what the gateway signed, where that is the evidence
    opened_at_ms: int
    closed_at_ms: int | None
    closed_by: str | None
    conclusion: str | None


def raise_notice(
    desk: Desk,
    kind: Kind,
    cause: str,
    detail: str,
    *,
    occasion: object = "",
    proposal: str | None = None,
    payload: bytes | None = None,
) -> None:
    """Once for each cause, proposal and occasion, so that neither a repeat nor a replay opens it again."""
    key = {"site": desk.site_id, "occasion": f"{cause} {proposal or ''} {occasion}"[:500]}
    if desk.db.scalar(select(notices.c.id).filter_by(**key)) is None:
        content = {"kind": kind, "cause": cause, "proposal": proposal, "payload": payload}
        detail = detail[:_MAX_DETAIL_CHARS]
        desk.db.execute(notices.insert(), key | content | {"detail": detail, "opened_at_ms": desk.now_ms})
        log.warning("%s: %s (%s): %s", desk.site_id, kind, cause, detail)


def settle_notice(desk: Desk, cause: str, proposal: str, actor: str, conclusion: str) -> None:
    """What it waited for has come."""
    waiting = notices.update().filter_by(site=desk.site_id, cause=cause, proposal=proposal, closed_at_ms=None)
    desk.db.execute(waiting.values(closed_at_ms=desk.now_ms, closed_by=actor, conclusion=conclusion))


def list_notices(db: Connection, site: str | None, closed_too: bool) -> list[Notice]:
    query = select(*(notices.c[field.name] for field in fields(Notice))).order_by(notices.c.id)
    query = query if closed_too else query.filter_by(closed_at_ms=None)
    return [Notice(*row) for row in db.execute(query if site is None else query.filter_by(site=site))]


def close_notice(db: Connection, number: int, now_ms: int, actor: str, conclusion: str) -> None:
    found = select(notices.c.closed_by).filter_by(id=number).with_for_update()
    if not 0 < number <= _MAX_ID or (row := db.execute(found).first()) is None:
        raise Unknown(f"There is no notice {number}.")
    if row.closed_by is not None:
        raise NotAllowed(f"{row.closed_by} has closed notice {number} already.")
    closing = {"closed_at_ms": now_ms, "closed_by": actor, "conclusion": conclusion}
    db.execute(notices.update().filter_by(id=number), closing)
