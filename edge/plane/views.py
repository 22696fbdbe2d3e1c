"""What the plane tells of proposals, sites and envelopes. Each is a copy, as at the moment of asking."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, select

from edge.plane.chain.approvals import needed_for
from edge.plane.chain.grants import signatures
from edge.plane.states import State
from edge.plane.storage.books import Desk
from edge.plane.storage.cases import Case
from edge.plane.storage.envelopes import EnvelopeState, StoredEnvelope
from edge.plane.storage.evidence import present_versions
from edge.plane.storage.outbox import Kind
from edge.plane.storage.schema import messages, reports, transitions
from edge.protocol.codec import decode
from edge.protocol.messages import Envelope, Limit, Proposal, Signed
from edge.protocol.upkeep import ExecutionReport

_LATEST_MESSAGES = 20


@dataclass(frozen=True)
class Transition:
    at_ms: int
    state: State
    actor: str
    grounds: str


@dataclass(frozen=True)
class Delivery:
    """A permit, a permit that ends a plan, or a revocation."""

    id: int
    site: str
    kind: Kind
    at_ms: int
    actor: str
    grounds: str
    answer: str | None  # `accepted`, or the reason of a final refusal
    is_being_sent: bool


@dataclass(frozen=True)
class Dossier:
    id: str  # the proposal's digest
    site: str
    state: State
    proposal: Proposal
    history: list[Transition]
    warnings: list[str]
    limits: dict[str, Limit]
    approvers: list[str]
    approvers_needed: int
    deadline_ms: int | None
    is_being_revoked: bool
    deliveries: list[Delivery]  # the latest
    reports: list[dict[str, Any]]  # each verified against the gateway's key


@dataclass(frozen=True)
class Listing:
    id: str
    site: str
    state: State
    agent: str
    from_ms: int
    to_ms: int


@dataclass(frozen=True)
class SiteView:
    id: str
    is_online: bool
    heard_at_ms: int | None
    status: dict[str, Any] | None  # the last, however old
    evidence: dict[str, str]
    devices: dict[str, str]  # the kind of each that a plan can command
    gateway_key_hex: str


@dataclass(frozen=True)
class EnvelopeView:
    site: str
    id: str
    state: EnvelopeState
    has_ended: bool
    terms: Envelope
    approvers: list[str]
    changed_at_ms: int
    actor: str
    grounds: str
    grant: bytes


def dossier_of(case: Case) -> Dossier:
    db, notes, is_pending = case.desk.db, case.notes, case.state is State.PENDING_HUMAN
    steps = db.execute(select(transitions).filter_by(proposal=case.id).order_by(transitions.c.id))
    history = [Transition(row.at_ms, State(row.state), row.actor, row.grounds) for row in steps]
    sent = select(messages).filter_by(proposal=case.id).order_by(messages.c.id.desc()).limit(_LATEST_MESSAGES)
    signed_reports = select(reports.c.payload).filter_by(site=case.desk.site_id, proposal=case.id)
    return Dossier(
        id=case.id,
        site=case.desk.site_id,
        state=case.state,
        proposal=case.proposal,
        history=history,
        warnings=notes.findings.warnings,
        limits=notes.findings.limits,
        approvers=list(signatures(case.desk, case.signed_grant)) if case.grant else [],
        approvers_needed=needed_for(case),
        deadline_ms=notes.deadline_ms if is_pending else None,
        is_being_revoked=case.is_revoked and case.state not in (State.ROLLED_BACK, State.COMPLETED),
        deliveries=[delivery_of(row) for row in reversed(db.execute(sent).all())],
        reports=[
            decode(ExecutionReport, decode(Signed, payload).body).model_dump()
            for payload in db.scalars(signed_reports.order_by(reports.c.at_ms, reports.c.number))
        ],
    )


def delivery_of(row: Row[Any]) -> Delivery:
    is_being_sent = row.send_at_ms is not None
    return Delivery(row.id, row.site, row.kind, row.at_ms, row.actor, row.grounds, row.answer, is_being_sent)


def site_view(desk: Desk) -> SiteView:
    status = desk.last_status.model_dump(exclude_unset=True, by_alias=True) if desk.last_status else None
    kinds = {name: str(device.kind) for name, device in (desk.site.controlled | desk.site.switchgear).items()}
    return SiteView(
        desk.site_id,
        desk.status is not None,
        desk.heard_at_ms,
        status,
        present_versions(desk),
        kinds,
        desk.gateway_key.hex(),
    )


def envelope_view(desk: Desk, stored: StoredEnvelope) -> EnvelopeView:
    signed = decode(Signed, stored.grant)
    terms = decode(Envelope, signed.body)
    return EnvelopeView(
        site=stored.site,
        id=stored.id,
        state=stored.state,
        has_ended=terms.validity.to_ms <= desk.now_ms,
        terms=terms,
        approvers=list(signatures(desk, signed)),
        changed_at_ms=stored.changed_at_ms,
        actor=stored.actor,
        grounds=stored.grounds,
        grant=stored.grant,
    )
