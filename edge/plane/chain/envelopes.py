"""Approval given ahead: granting it, finding what it covers, and taking it back."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from edge.authority import checks
from edge.authority.plan import Plan, Schedule
from edge.authority.scope import check_scope
from edge.dry_run.plan_file import span_ms
from edge.dry_run.unsigned import as_if_permitted
from edge.plane.chain import endings
from edge.plane.chain.grants import approvers_needed, body_of, gather, verified
from edge.plane.chain.scope import cut_to
from edge.plane.errors import NotAllowed, Unknown
from edge.plane.settings import check_name
from edge.plane.states import PERMITTED
from edge.plane.storage.books import Desk
from edge.plane.storage.cases import cases_at
from edge.plane.storage.envelopes import (
    EnvelopeState,
    StoredEnvelope,
    envelopes_at,
    find_envelope,
    save_envelope,
)
from edge.protocol.codec import decode, encode
from edge.protocol.messages import GRID, Envelope, Limit, Proposal, Signed
from edge.protocol.refusals import Refusal
from edge.protocol.upkeep import LATEST_TIME_MS
from edge.site.reading import suggestion


def add_envelope(desk: Desk, offered: Signed) -> StoredEnvelope:
    """A second copy adds its signatures."""
    body = decode(Envelope, offered.body)
    check_name(body.id, "An envelope's id")
    _check_terms(desk, body)
    held = find_envelope(desk, body.id)
    if held and decode(Signed, held.grant).body != offered.body:
        raise NotAllowed(f"Another envelope has had the id {body.id!r}, and an id is never used again.")
    if held and held.state in ("suspended", "revoked"):
        raise NotAllowed(f"The envelope {body.id!r} is {held.state} for good; grant one with a new id.")
    grant, signers = gather(desk, offered, held.grant if held else None)
    needed = approvers_needed(desk, level=body.level)
    grounds = f"Signed by {len(signers)} of the {needed} approvers needed."
    state: EnvelopeState = "active" if len(signers) >= needed else "pending"
    stored = StoredEnvelope(
        desk.site_id, body.id, grant, state, False, desk.now_ms, ", ".join(signers), grounds
    )
    save_envelope(desk, stored)
    return stored


def _check_terms(desk: Desk, body: Envelope) -> None:
    targets = [*desk.site.controlled, *([GRID] if desk.site.grid else [])]
    for target in body.bounds:
        if target not in targets:
            raise ValueError(
                f"{target!r} takes no setpoint at {desk.site_id}; {suggestion(target, targets)}."
            )
    times_ms = [end for each in (body.validity, *(body.windows or ())) for end in (each.from_ms, each.to_ms)]
    if max(times_ms) >= LATEST_TIME_MS or body.validity.to_ms <= desk.now_ms:
        raise ValueError("The envelope has ended already, or ends after 9998.")


def plan_under_envelope(desk: Desk, schedule: Schedule, limits: Mapping[str, Limit]) -> Plan:
    """By the gateway's own checks. Raises NotAllowed, saying why the envelope that it names does not do."""
    envelope_id = schedule.proposal.envelope_ref
    if envelope_id is None or (envelope := find_envelope(desk, envelope_id)) is None:
        raise NotAllowed("No envelope covers it.")
    if envelope.state != "active":
        raise NotAllowed(f"The envelope {envelope_id!r} is {envelope.state}.")
    grant, (from_ms, to_ms) = verified(desk, envelope.grant), span_ms(schedule.proposal.payload)
    validity = grant.body.validity
    if not (validity.from_ms <= max(from_ms, desk.now_ms) and to_ms <= validity.to_ms):
        raise NotAllowed(f"The envelope {envelope_id!r} is not valid for all of the plan's time.")
    if len(grant.signers) < approvers_needed(desk):
        raise NotAllowed(f"The envelope {envelope_id!r} has too few signers by the present rules.")
    try:
        plan = as_if_permitted(schedule, desk.site, grant, cut_to(limits, grant.body.limits))
        checks.check_approvers(plan, desk.site)
        check_scope(plan, desk.site)
    except Refusal as refusal:
        raise NotAllowed(f"The envelope {envelope_id!r} does not cover it: {refusal.detail}") from refusal
    return plan


def misfits(desk: Desk, proposal: Proposal, limits: Mapping[str, Limit]) -> Iterator[str]:
    """Why each envelope in force does not cover a proposal that names none."""
    for envelope in envelopes_at(desk):
        if (
            envelope.state == "active"
            and body_of(decode(Signed, envelope.grant)).validity.to_ms > desk.now_ms
        ):
            naming_it = encode(proposal.model_copy(update={"envelope_ref": envelope.id}))
            try:
                plan_under_envelope(desk, Schedule(naming_it), limits)
            except NotAllowed as objection:
                yield str(objection)


def known_envelope(desk: Desk, envelope_id: str) -> StoredEnvelope:
    if envelope := find_envelope(desk, envelope_id):
        return envelope
    mend = suggestion(envelope_id, (each.id for each in envelopes_at(desk)))
    raise Unknown(f"{desk.site_id} has no envelope {envelope_id!r}; {mend}.")


def suspend_envelope(desk: Desk, envelope: StoredEnvelope, actor: str, reason: str, *, barred: bool) -> None:
    """Its plans turn stale, and so go to a person. A gateway that has suspended it ends them itself."""
    if envelope.state == "revoked":
        raise NotAllowed(f"The envelope {envelope.id!r} is revoked.")
    _change(desk, replace(envelope, state="suspended", is_barred=barred or envelope.is_barred), actor, reason)
    for case in () if barred else cases_at(desk, PERMITTED):
        if case.notes.envelope_id == envelope.id and not case.is_revoked:
            endings.turn_stale(case, [f"The envelope {envelope.id!r} is suspended: {reason}"], actor)


def revoke_envelope(desk: Desk, envelope: StoredEnvelope, actor: str, reason: str) -> int:
    _change(desk, replace(envelope, state="revoked", is_barred=True), actor, reason)
    return endings.revoke([desk], actor, reason, envelope_id=envelope.id)[0]


def _change(desk: Desk, envelope: StoredEnvelope, actor: str, reason: str) -> None:
    save_envelope(desk, replace(envelope, changed_at_ms=desk.now_ms, actor=actor, grounds=reason))
