"""Envelopes, as they stand."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import bindparam, select

from edge.plane.storage.books import Desk
from edge.plane.storage.schema import envelopes

EnvelopeState = Literal["pending", "active", "suspended", "revoked"]

_OF_SITE = select(envelopes).where(envelopes.c.site == bindparam("site")).order_by(envelopes.c.id)
_ONE = _OF_SITE.where(envelopes.c.id == bindparam("id"))


@dataclass(frozen=True)
class StoredEnvelope:
    site: str
    id: str
    grant: bytes
    state: EnvelopeState
    is_barred: bool
    changed_at_ms: int
    actor: str
    grounds: str


def envelopes_at(desk: Desk) -> list[StoredEnvelope]:
    return [StoredEnvelope(*row) for row in desk.db.execute(_OF_SITE, {"site": desk.site_id})]


def find_envelope(desk: Desk, envelope_id: str) -> StoredEnvelope | None:
    row = desk.db.execute(_ONE, {"site": desk.site_id, "id": envelope_id}).first()
    return None if row is None else StoredEnvelope(*row)


def save_envelope(desk: Desk, envelope: StoredEnvelope) -> None:
    desk.db.execute(envelopes.delete().filter_by(site=envelope.site, id=envelope.id))
    desk.db.execute(envelopes.insert(), vars(envelope))
