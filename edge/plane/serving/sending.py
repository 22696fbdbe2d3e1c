"""Signing what is due in the outbox."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from edge.plane.keys import Key, sign_bytes
from edge.plane.storage.schema import messages, proposals
from edge.protocol import topics
from edge.protocol.codec import decode, digest, encode
from edge.protocol.messages import Order, Permit, Revocation, Signed

_FIRST_REPEAT_MS, _DOUBLINGS = 2000, 2
_DUE = (
    select(messages.c.id)
    .where(messages.c.send_at_ms <= bindparam("now_ms"))
    .where((messages.c.sendings == 0) | (messages.c.send_at_ms <= bindparam("repeat_by_ms")))
    .order_by(messages.c.kind == "permit", messages.c.send_at_ms)  # what ends a plan goes first
    .limit(bindparam("most"))
    .with_for_update(skip_locked=True)
)
_TAKEN = (
    select(messages, proposals.c.body.label("proposal_body"))
    .outerjoin(proposals, (proposals.c.id == messages.c.proposal) & messages.c.grant.is_not(None))
    .where(messages.c.id.in_(bindparam("ids", expanding=True)), messages.c.send_at_ms <= bindparam("now_ms"))
    .with_for_update(of=messages, skip_locked=True)
)
_UPDATE = messages.update().where(messages.c.id == bindparam("message"))


def find_due(db: Connection, now_ms: int, lag_ms: int, most: int) -> Sequence[int]:
    """Of any site, so that no revocation waits for a dead worker to be missed. Repeats wait `lag_ms` more."""
    return db.scalars(_DUE, {"now_ms": now_ms, "repeat_by_ms": now_ms - lag_ms, "most": most}).all()


def repeat_now(db: Connection, site_ids: Collection[str], now_ms: int) -> None:
    """For sites that have changed hands: their receipts may have gone to nobody."""
    waiting = select(messages.c.id).where(messages.c.send_at_ms > now_ms, messages.c.site.in_(site_ids))
    unlocked = messages.c.id.in_(waiting.with_for_update(skip_locked=True))
    db.execute(messages.update().where(unlocked).values(send_at_ms=now_ms))


def take_for_sending(db: Connection, ids: Collection[int], key: Key, now_ms: int) -> list[tuple[str, bytes]]:
    """Topics and payloads. Commit before publishing them, so that each receipt finds its message."""
    publications, changes = [], []
    for row in db.execute(_TAKEN, {"ids": list(ids), "now_ms": now_ms}).all():
        change = {"message": row.id, "send_at_ms": None, "sendings": row.sendings, "subject": row.subject}
        if row.send_until_ms is None or now_ms < row.send_until_ms:
            topic, payload = _signed(row, key)
            publications.append((topic, payload))
            repeat_at_ms = now_ms + _FIRST_REPEAT_MS * 2 ** min(row.sendings, _DOUBLINGS)
            change |= {
                "send_at_ms": repeat_at_ms,
                "sendings": row.sendings + 1,
                "subject": digest(payload).hex(),
            }
        changes.append(change)
    if changes:
        db.execute(_UPDATE, changes)
    return publications


def _signed(row: Row[Any], key: Key) -> tuple[str, bytes]:
    """Ed25519 signs alike each time, so a repeat is the same bytes from any worker."""
    if row.kind == "revocation":
        return topics.down(row.site, Revocation.NAME), encode(sign_bytes(Revocation.NAME, row.body, key))
    grant = None if row.grant is None else decode(Signed, row.grant)
    order = Order(proposal=row.proposal_body, grant=grant, permit=sign_bytes(Permit.NAME, row.body, key))
    return topics.down(row.site, "order"), encode(order)
