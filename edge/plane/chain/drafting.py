"""Making a proposal of a plan, and opening its case."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from uuid import uuid4

from edge.authority.plan import Plan, Schedule
from edge.plane.chain.envelopes import known_envelope, plan_under_envelope
from edge.plane.chain.rules import form_faults
from edge.plane.chain.scope import limits_for
from edge.plane.chain.vetting import taken_over_at_ms
from edge.plane.errors import NotAllowed, Unknown
from edge.plane.settings import check_name
from edge.plane.storage.books import Desk
from edge.plane.storage.cases import Notes, find_case, open_case
from edge.plane.storage.envelopes import envelopes_at
from edge.plane.storage.evidence import LEDGER, as_refs, present_versions
from edge.protocol import messages as wire
from edge.protocol.codec import digest, encode
from edge.protocol.refusals import Refusal
from edge.site.reading import suggestion

_ROOM_FOR_SIGNATURES_BYTES = 512 * 1024  # an order holds the grant and the permit too


def draft(
    desk: Desk,
    payload: wire.Payload,
    cited: wire.ToolCall,
    originator: wire.Originator,
    proposal_type: wire.ProposalType = "CONTROL_PLAN",
    timescale: wire.Timescale = "INTRADAY",
    uses: Sequence[str] = (),
) -> wire.Proposal:
    versions = present_versions(desk)
    for name in uses:
        if name not in versions:
            raise Unknown(f"No evidence is named {name!r}; {suggestion(name, versions)}.")
    data_refs = as_refs({name: versions[name] for name in uses})
    return wire.Proposal(
        id=str(uuid4()),
        site=desk.site_id,
        created_at_ms=desk.now_ms,
        type=proposal_type,
        timescale=timescale,
        originator=originator,
        payload=payload,
        lineage=wire.Lineage(tool_calls=[cited], data_refs=data_refs, ledger_version=versions[LEDGER]),
    )


def with_envelope(
    desk: Desk, proposal: wire.Proposal, envelope_id: str | None, using: Sequence[str] | None
) -> bytes:
    """Naming that envelope, or else one that covers it. The name is part of what is digested."""
    if envelope_id is not None:
        return encode(proposal.model_copy(update={"envelope_ref": known_envelope(desk, envelope_id).id}))
    plain = encode(proposal)
    if any(form_faults(desk, open_proposal(plain), using, {})):
        return plain
    limits = limits_for(proposal.payload, desk.site, using)
    covered = []
    for envelope in envelopes_at(desk):
        with suppress(NotAllowed):
            named = encode(proposal.model_copy(update={"envelope_ref": envelope.id}))
            covered.append(plan_under_envelope(desk, Schedule(named), limits))
    roomiest = max(covered, key=lambda plan: _room(plan, limits), default=None)
    return roomiest.schedule.proposal_bytes if roomiest else plain


def _room(plan: Plan, limits: Mapping[str, wire.Limit]) -> tuple[float, bool]:
    """Only a simulation can tell whether a cap or a narrower range would cut the plan."""
    caps_kwh = [plan.grant.body.limits[target].energy_kwh for target in limits]
    least_kwh = min((cap for cap in caps_kwh if cap is not None), default=math.inf)
    return least_kwh, plan.permit.body.effect_limits == limits


def open_proposal(body: bytes) -> Schedule:
    """Raises ValueError."""
    if len(body) > wire.MAX_MESSAGE_BYTES - _ROOM_FOR_SIGNATURES_BYTES:
        raise ValueError(f"The proposal has {len(body)} bytes; the limit is 3.5 MiB.")
    try:
        return Schedule(body)
    except Refusal as refusal:
        raise ValueError(refusal.detail) from refusal


def submit(desk: Desk, body: bytes, using: Sequence[str] | None, socs_pct: Mapping[str, float]) -> str:
    """Returns its id. The same bytes again are the same case."""
    case_id, agent = digest(body).hex(), open_proposal(body).proposal.originator.agent
    check_name(agent, "An originator's name")
    if not all(0 <= soc_pct <= 100 for soc_pct in socs_pct.values()):
        raise ValueError("A state of charge is from 0 to 100 %.")
    if find_case(desk, case_id) is None:
        notes = Notes(using=None if using is None else list(using), start_socs_pct=dict(socs_pct))
        open_case(desk, case_id, body, notes, agent, taken_over_at_ms(desk))
    return case_id
