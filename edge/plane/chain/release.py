"""From an approval to the end of the plan: the fresh check before each permit, and renewals."""

from edge.authority.checks import CLOCK_SKEW_MS
from edge.plane.chain import approvals, endings
from edge.plane.chain.freshness import outdated_grounds, stale_grounds
from edge.plane.chain.grants import body_of, signatures
from edge.plane.chain.scope import cut_to
from edge.plane.states import PERMITTED, State
from edge.plane.storage import outbox
from edge.plane.storage.cases import PLANE, Case, Term
from edge.plane.storage.envelopes import find_envelope
from edge.plane.storage.notices import raise_notice, settle_notice
from edge.protocol.codec import digest
from edge.protocol.messages import Permit

_LOOK_AGAIN_MS = 1000
_REPORT_DUE_AFTER_MS = 600_000
_RENEWED_AT_OF_RUN = 0.5
_LEAST_RUN_MS = 10  # room for the permit that would supersede it


def attend(case: Case, listened_s: float) -> None:
    """Takes the step that is due. `listened_s` is for how long the gateway could have been heard."""
    if case.state is State.PENDING_HUMAN:
        if not approvals.withdraw_if_outdated(case):
            approvals.watch_deadline(case)
    elif case.state in (State.APPROVED, State.AUTO_APPROVED):
        _await_start(case)
    elif case.state is State.FRESH_CHECK:
        _authorize(case, listened_s)
    elif case.state in PERMITTED:
        keep(case)


def _await_start(case: Case) -> None:
    desk = case.desk
    ask_at_ms = max(case.permit_due_at_ms, body_of(case.signed_grant).validity.from_ms)
    case.notes.asked_at_ms = desk.now_ms
    if desk.now_ms >= ask_at_ms:
        case.move(State.FRESH_CHECK, "Its time has come.", due_at_ms=desk.now_ms)
    elif grounds := outdated_grounds(case):  # now, while people have time to look at it again
        case.move(State.FRESH_CHECK, "What it rests on has changed.", due_at_ms=desk.now_ms)
        endings.turn_stale(case, grounds)
    else:
        case.wait_until(ask_at_ms)


def _authorize(case: Case, listened_s: float) -> None:
    desk, grounds = case.desk, stale_grounds(case)
    silence_s = desk.settings.freshness.silence_s
    if desk.now_ms + _LEAST_RUN_MS >= case.proposal.payload.end_ms:
        grounds.append("The plan has ended.")
    if case.notes.envelope_id is not None:
        envelope = find_envelope(desk, case.notes.envelope_id)
        if envelope and envelope.state != "active":
            grounds.append(f"The envelope {envelope.id!r} is {envelope.state}.")
    if len(signatures(desk, case.signed_grant)) < approvals.needed_for(case):
        grounds.append("It has fewer approvers than are now needed.")
    if desk.status is None and min(listened_s, (desk.now_ms - case.notes.asked_at_ms) / 1000) >= silence_s:
        grounds.append(f"The gateway has given no usable status for {silence_s:g} s.")

    if grounds:
        endings.turn_stale(case, grounds)
    elif desk.status is None:
        case.wait_until(desk.now_ms + _LOOK_AGAIN_MS)
    else:
        case.notes.permitted_at_ms = desk.now_ms
        said = _permit(case)
        case.move(State.AUTHORIZED, said, due_at_ms=_renew_at_ms(case))


def keep(case: Case, is_held: bool | None = None) -> None:
    """For a plan that has a permit, when it is due and with each status."""
    desk, term, end_ms = case.desk, case.term, case.proposal.payload.end_ms
    if case.is_revoked:
        if desk.now_ms >= term.hold_until_ms + CLOCK_SKEW_MS:
            endings.roll_back(
                case, "revoked", "Revoked. No receipt came, but its last permit has run out.", PLANE
            )
        else:
            case.wait_until(term.hold_until_ms + CLOCK_SKEW_MS)
    elif desk.now_ms + _LEAST_RUN_MS >= end_ms:
        _await_report(case, end_ms + _REPORT_DUE_AFTER_MS)
    elif grounds := stale_grounds(case):
        endings.turn_stale(case, grounds)
    elif desk.now_ms < _renew_at_ms(case):
        case.wait_until(_renew_at_ms(case))
    elif _may_renew(case, is_held):
        _permit(case)
        case.due_at_ms = _renew_at_ms(case)
        case.save()
    else:  # the next status brings it back here
        case.wait_until(end_ms)


def _may_renew(case: Case, is_held: bool | None) -> bool:
    """A plan that the gateway has dropped is not brought back by a renewal: its report says why it went."""
    if (status := case.desk.status) is None:
        return False
    if is_held is None:
        is_held = (case.id, case.round) in outbox.rounds_of(case.desk, status.permits)
    return is_held or case.state is State.AUTHORIZED


def _await_report(case: Case, due_at_ms: int) -> None:
    if case.desk.now_ms < due_at_ms:
        case.wait_until(due_at_ms)
        return
    if case.desk.status and case.desk.status.waiting == 0:
        settle_notice(case.desk, "no_report", case.id, PLANE, "None will come.")
        grounds = "The gateway has sent all that it had, and no report: it never held the plan, or lost it."
        outbox.stop_sending_permits([case])
        endings.roll_back(case, "not_reported", grounds, PLANE)
        return
    detail = "The plan has ended, and its report has not come."
    raise_notice(case.desk, "alarm", "no_report", detail, proposal=case.id)
    case.wait_until(None)


def _renew_at_ms(case: Case) -> int:
    term, end_ms = case.term, case.proposal.payload.end_ms
    if term.expires_at_ms >= end_ms and case.state in (State.RELEASED, State.EXECUTING):
        return end_ms
    return min(
        term.issued_at_ms + round(_RENEWED_AT_OF_RUN * (term.expires_at_ms - term.issued_at_ms)), end_ms
    )


def _permit(case: Case) -> str:
    """Only after a fresh check has passed. Returns the grounds."""
    desk, signed, last = case.desk, case.signed_grant, case.notes.term
    terms, trust, grant = desk.settings.permits, desk.site.trust, body_of(signed)
    # Permits rank by their time, whatever the clock of the worker that issued the last.
    issued_at_ms = max(desk.now_ms, last.issued_at_ms + 1 if last else 0)
    run_s = min(terms.run_s, trust.max_permit_s)
    hold_s = min(run_s + terms.hold_s, trust.max_hold_s)
    term = case.notes.term = Term(
        issued_at_ms=issued_at_ms,
        expires_at_ms=min(issued_at_ms + int(1000 * run_s), grant.validity.to_ms),
        hold_until_ms=min(issued_at_ms + int(1000 * hold_s), grant.validity.to_ms),
    )
    permit = Permit(
        site=desk.site_id,
        proposal_digest=digest(case.body),
        grant_digest=digest(signed.body),
        effect_limits=cut_to(case.notes.findings.limits, grant.limits),
        on_violation=terms.on_violation,
        **term.model_dump(),
    )
    grounds = f"The fresh check passed. Permitted until {desk.when(term.expires_at_ms)}."
    outbox.post_permit(
        case, permit, "permit", grounds, in_full=case.state not in (State.RELEASED, State.EXECUTING)
    )
    return grounds
