"""Asking people, and hearing their answer. All approvers sign the same bytes, and the plane holds no key."""

from edge.dry_run.plan_file import span_ms
from edge.plane.chain import endings
from edge.plane.chain.freshness import outdated_grounds
from edge.plane.chain.grants import approvers_needed, gather, signatures
from edge.plane.errors import NotAllowed
from edge.plane.states import State
from edge.plane.storage.cases import Case
from edge.plane.storage.evidence import on_the_wire
from edge.plane.storage.notices import raise_notice, settle_notice
from edge.protocol.codec import decode, digest, encode
from edge.protocol.messages import Approval, ApprovalScope, Signed, Window
from edge.protocol.signing import sign

_OUTLASTS_PLAN_MS = 60_000


def ask_people(case: Case, grounds: str) -> None:
    desk, findings = case.desk, case.notes.findings
    from_ms, to_ms = span_ms(case.proposal.payload)
    approval = Approval(
        site=desk.site_id,
        issued_at_ms=desk.now_ms,
        proposal_digest=digest(case.body),
        scope=ApprovalScope(effect_type=case.proposal.type, limits=findings.limits),
        validity=Window(from_ms=desk.now_ms, to_ms=max(to_ms, desk.now_ms) + _OUTLASTS_PLAN_MS),
        evidence_versions=on_the_wire(findings.basis.evidence),
    )
    deadline_ms = min(desk.now_ms + round(1000 * desk.settings.approvals.deadline_s), to_ms)
    case.notes.deadline_ms = min(deadline_ms, from_ms) if from_ms > desk.now_ms else deadline_ms
    case.grant = encode(sign(Approval.NAME, encode(approval)))
    case.move(State.PENDING_HUMAN, grounds, due_at_ms=case.notes.deadline_ms)


def check_pending(case: Case) -> bytes:
    """Returns the approval that waits for signatures."""
    if case.state is not State.PENDING_HUMAN or case.grant is None:
        raise NotAllowed(f"Proposal {case.short_id} is {case.state}, and waits for no approval.")
    if case.desk.now_ms >= case.proposal.payload.end_ms:
        raise NotAllowed(f"The plan of proposal {case.short_id} has ended.")
    return case.grant


def withdraw_if_outdated(case: Case) -> bool:
    """Nobody should sign what the fresh check is bound to turn down."""
    is_open = case.state is State.PENDING_HUMAN and case.desk.now_ms < case.proposal.payload.end_ms
    if grounds := outdated_grounds(case) if is_open else []:
        endings.turn_stale(case, grounds)
    return bool(grounds)


def needed_for(case: Case) -> int:
    return approvers_needed(case.desk, switching=bool(case.proposal.payload.steps))


def approve(case: Case, offered: Signed) -> None:
    asked, agent = check_pending(case), case.proposal.originator.agent
    if offered.body != decode(Signed, asked).body:
        raise NotAllowed(f"That is not the approval that {case.short_id} waits for; look at it again.")
    if agent in signatures(case.desk, offered):
        raise NotAllowed(f"{agent} proposed this plan, and so may not approve it.")
    case.grant, signers = gather(case.desk, offered, asked)
    if len(signers) < needed_for(case):
        case.save()
        return
    grounds = f"Signed the approval {digest(offered.body).hex()[:12]}."
    case.move(State.APPROVED, grounds, actor=", ".join(signers), due_at_ms=case.desk.now_ms)
    settle_notice(case.desk, "deadline", case.id, ", ".join(signers), "Approved.")


def watch_deadline(case: Case) -> None:
    """Silence never approves."""
    desk, deadline_ms, end_ms = case.desk, case.notes.deadline_ms, case.proposal.payload.end_ms
    assert deadline_ms is not None
    if desk.now_ms < deadline_ms:
        case.wait_until(deadline_ms)
        return
    detail = f"For {desk.settings.approvals.escalate_to}: no decision came by {desk.when(deadline_ms)}."
    raise_notice(desk, "escalation", "deadline", detail, occasion=case.round, proposal=case.id)
    if desk.now_ms < end_ms:
        case.wait_until(end_ms)
    else:
        endings.reject(case, "The plan ended before it was approved.")
