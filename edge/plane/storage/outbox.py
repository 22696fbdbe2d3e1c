"""Permits and revocations, kept from the decision to send one until its final receipt, and after."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from sqlalchemy import Row, bindparam, select

from edge.plane.storage.books import Desk
from edge.plane.storage.cases import PLANE, Case
from edge.plane.storage.schema import messages
from edge.protocol.codec import digest, encode
from edge.protocol.messages import Permit, Revocation

Kind = Literal["permit", "ending", "revocation"]

# A permit that arrives expired ends the plan, so none is sent in the last of its time.
_SENT_FOR_OF_RUN = 0.75
_BY_SUBJECT = select(messages).where(
    messages.c.subject == bindparam("subject"),
    messages.c.site == bindparam("site"),
    messages.c.answer.is_(None),
)
_BY_DIGESTS = select(messages.c.proposal, messages.c.round, messages.c.digest).where(
    messages.c.digest.in_(bindparam("digests", expanding=True)), messages.c.site == bindparam("site")
)
_INSERT = messages.insert().returning(messages.c.id, sort_by_parameter_order=True)
_UPDATE = messages.update().where(messages.c.id == bindparam("message"))
_STOP_PERMITS = (
    messages.update()
    .where(messages.c.proposal == bindparam("case"), messages.c.send_at_ms.is_not(None))
    .where(messages.c.kind == "permit")
    .values(send_at_ms=None)
)


def post_permit(case: Case, permit: Permit, kind: Kind, grounds: str, *, in_full: bool) -> None:
    """The case's earlier permits are sent no more. An ending still is, in case this one is refused."""
    stop_sending_permits([case])
    run_ms = permit.expires_at_ms - permit.issued_at_ms
    until_ms = permit.issued_at_ms + round(_SENT_FOR_OF_RUN * run_ms) if kind == "permit" else None
    columns = {"proposal": case.id, "round": case.round, "grant": case.grant if in_full else None}
    row = _row(case.desk, kind, encode(permit), PLANE, grounds, send_until_ms=until_ms, **columns)
    case.desk.db.execute(_INSERT, row)


def post_revocations(revocations: Sequence[tuple[Desk, Revocation]], actor: str) -> list[int]:
    """Of one transaction. Returns the number of each one's message."""
    rows = [
        _row(desk, "revocation", encode(each), actor, each.reason, proposal=case_id and case_id.hex())
        for desk, each in revocations
        for case_id in [each.proposal_digest]
    ]
    return list(revocations[0][0].db.scalars(_INSERT, rows))


def stop_sending_permits(cases: Sequence[Case]) -> None:
    if cases:
        cases[0].desk.db.execute(_STOP_PERMITS, [{"case": case.id} for case in cases])


def awaiting(desk: Desk, subject: bytes) -> Row[Any] | None:
    """The message that a receipt answers, unless it has had a final one."""
    return desk.db.execute(_BY_SUBJECT, {"subject": subject.hex(), "site": desk.site_id}).first()


def update_message(desk: Desk, message_id: int, **columns: object) -> None:
    desk.db.execute(_UPDATE, {"message": message_id, **columns})


def rounds_of(desk: Desk, permit_digests: Iterable[bytes]) -> set[tuple[str, int]]:
    """The case and round of each permit that is this plane's."""
    digests = [each.hex() for each in permit_digests]
    rows = desk.db.execute(_BY_DIGESTS, {"digests": digests, "site": desk.site_id}) if digests else ()
    return {(row.proposal, row.round) for row in rows}


def _row(
    desk: Desk, kind: Kind, body: bytes, actor: str, grounds: str, **columns: object
) -> dict[str, object]:
    columns |= {
        "site": desk.site_id,
        "kind": kind,
        "body": body,
        "digest": digest(body).hex(),
        "actor": actor,
    }
    columns |= {"grounds": grounds, "at_ms": desk.now_ms, "send_at_ms": desk.now_ms, "sendings": 0}
    return columns
