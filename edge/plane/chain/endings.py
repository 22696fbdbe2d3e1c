"""Every way in which a plan loses its authority early."""

from collections.abc import Sequence

from edge.authority.checks import CLOCK_SKEW_MS
from edge.plane.states import PERMITTED, State
from edge.plane.storage import outbox
from edge.plane.storage.books import UPDATE_SITE, Desk
from edge.plane.storage.cases import GATEWAY, PLANE, Case, cases_at, open_cases, save_all
from edge.plane.storage.notices import raise_notice, settle_notice
from edge.protocol.codec import digest
from edge.protocol.messages import Permit, Revocation

_RESTLESS_TIMES, _RESTLESS_WITHIN_MS = 5, 600_000


def turn_stale(case: Case, grounds: Sequence[str], actor: str = PLANE) -> None:
    said = " ".join(grounds)
    if case.state in PERMITTED:
        supersede(case, said)
        open_review(case, "stale", said)
    case.grant = case.notes.envelope_id = case.notes.permitted_at_ms = None
    case.notes.stale_at_ms = [*case.notes.stale_at_ms, case.desk.now_ms][-_RESTLESS_TIMES:]
    if case.desk.now_ms >= case.permit_due_at_ms:
        case.notes.start_socs_pct = {}  # they can be measured now
    case.move(State.STALE, said, actor=actor, due_at_ms=case.desk.now_ms)


def is_restless(case: Case) -> bool:
    """It keeps turning stale, which an envelope would let go on for ever."""
    times_ms = case.notes.stale_at_ms
    return len(times_ms) == _RESTLESS_TIMES and times_ms[-1] - times_ms[0] < _RESTLESS_WITHIN_MS


def supersede(case: Case, grounds: str) -> None:
    """A higher permit that has expired, and that allows nothing even by a clock that is behind.

    Unlike a revocation, it leaves the proposal free to be approved again.
    """
    term = case.term
    term.issued_at_ms += 1
    permit = Permit(
        site=case.desk.site_id,
        proposal_digest=digest(case.body),
        grant_digest=digest(case.signed_grant.body),
        issued_at_ms=term.issued_at_ms,
        expires_at_ms=term.issued_at_ms + 1,
        hold_until_ms=term.issued_at_ms + 1,
        effect_limits={},
        on_violation="fallback",
    )
    outbox.post_permit(case, permit, "ending", grounds, in_full=True)


def roll_back(case: Case, cause: str, grounds: str, actor: str) -> None:
    case.move(State.ROLLED_BACK, grounds, actor=actor, due_at_ms=None)
    open_review(case, cause, grounds)


def open_review(case: Case, cause: str, detail: str) -> None:
    raise_notice(case.desk, "review", cause, detail, occasion=case.round, proposal=case.id)


def reject(case: Case, grounds: str, actor: str = PLANE) -> None:
    case.move(State.REJECTED, grounds, actor=actor, due_at_ms=None)
    if actor != PLANE:
        settle_notice(case.desk, "deadline", case.id, actor, "Rejected.")


def revoke(
    desks: Sequence[Desk],
    actor: str,
    reason: str,
    *,
    case_id: str | None = None,
    envelope_id: str | None = None,
) -> list[int]:
    """One proposal, one envelope, or else everything. Returns the number of each site's message.

    A plan that has a permit is rolled back only when the gateway says so, or when the permit runs out.
    A fleet takes no more statements than one site, since nothing is sent until all are committed.
    """
    if not desks:
        return []
    is_all = case_id is None and envelope_id is None
    revocations = {
        desk.site_id: Revocation(
            site=desk.site_id,
            issued_at_ms=desk.now_ms,
            reason=reason,
            proposal_digest=None if case_id is None else bytes.fromhex(case_id),
            envelope_id=envelope_id,
            all=is_all or None,
        )
        for desk in desks
    }
    if is_all:
        cutoffs = [
            {"site": each.site_id, "cutoff_ms": max(each.cutoff_ms or 0, each.now_ms + CLOCK_SKEW_MS)}
            for each in desks
        ]
        desks[0].db.execute(UPDATE_SITE, cutoffs)
    running = []
    for case in open_cases(desks):
        if not _covers(revocations[case.desk.site_id], case):
            continue
        if case.state in PERMITTED:
            case.is_revoked, case.due_at_ms = True, case.term.hold_until_ms + CLOCK_SKEW_MS
            running.append(case)
        else:
            reject(case, f"Revoked: {reason}", actor)
    save_all(running)
    outbox.stop_sending_permits(running)
    return outbox.post_revocations([(desk, revocations[desk.site_id]) for desk in desks], actor)


def confirm_revocation(desk: Desk, revocation: Revocation, actor: str) -> None:
    for case in cases_at(desk, PERMITTED):
        if case.is_revoked and _covers(revocation, case):
            grounds = f"The gateway accepted the revocation by {actor}: {revocation.reason}"
            roll_back(case, "revoked", grounds, GATEWAY)


def _covers(revocation: Revocation, case: Case) -> bool:
    if revocation.proposal_digest:
        return revocation.proposal_digest.hex() == case.id
    if revocation.envelope_id is not None:
        return revocation.envelope_id == case.proposal.envelope_ref
    return case.proposal.created_at_ms <= revocation.issued_at_ms + CLOCK_SKEW_MS
