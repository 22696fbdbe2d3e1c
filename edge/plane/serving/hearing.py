"""What a gateway's statuses, receipts and reports do to the chain. All may come twice, late or never."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, select

from edge.dry_run.plan_file import span_ms
from edge.plane.chain import endings, release
from edge.plane.states import PERMITTED, State
from edge.plane.status import Escalation, Status
from edge.plane.storage import outbox
from edge.plane.storage.books import Desk
from edge.plane.storage.cases import GATEWAY, Case, case_at, cases_at, find_case
from edge.plane.storage.notices import raise_notice, settle_notice
from edge.plane.storage.schema import reports
from edge.protocol.codec import decode
from edge.protocol.messages import Halt, Receipt, Revocation
from edge.protocol.refusals import TRY_AGAIN, Reason
from edge.protocol.upkeep import ExecutionReport

_SENDINGS_BEFORE_ALARM = 5
_OUTRUN = (Reason.EXPIRED, Reason.SUPERSEDED)  # the next permit may well pass
_MAX_NUMBER = 2**63 - 1


def hear_status(desk: Desk, status: Status, body: bytes) -> None:
    if (last := desk.last_status) and not _follows(status, last):
        return
    desk.status_body, desk.heard_at_ms, desk.last_status = body, desk.now_ms, status
    desk.update_site(status=body, heard_at_ms=desk.now_ms)
    cases = cases_at(desk, PERMITTED)
    held = outbox.rounds_of(desk, status.permits) if cases else set()
    for case in cases:
        if is_held := (case.id, case.round) in held:
            has_begun = status.at_ms >= span_ms(case.proposal.payload)[0]
            _advance(
                case, State.EXECUTING if has_begun else State.RELEASED, "Its status shows the plan held."
            )
        elif case.state is not State.AUTHORIZED and (status.store_lost_at_ms or 0) > case.term.issued_at_ms:
            endings.roll_back(
                case, "store_lost", "The gateway has lost its store, and the plan with it.", GATEWAY
            )
            continue
        release.keep(case, is_held)


def _follows(status: Status, last: Status) -> bool:
    """One that has lost its store may count its runs from 1 again."""
    return (status.run, status.seq) > (last.run, last.seq) or (
        status.at_ms > last.at_ms and (status.store_lost_at_ms or 0) > (last.store_lost_at_ms or 0)
    )


def _advance(case: Case, to: State, grounds: str) -> None:
    """Through the states between, since a later message vouches for an earlier one that was lost."""
    way: Sequence[State] = (*PERMITTED, State.COMPLETED)
    for state in way[way.index(case.state) + 1 : way.index(to) + 1]:
        due_at_ms = None if state is State.COMPLETED else case.due_at_ms
        case.move(state, grounds, actor=GATEWAY, due_at_ms=due_at_ms)


def hear_receipt(desk: Desk, receipt: Receipt) -> None:
    if (message := outbox.awaiting(desk, receipt.subject)) is None:
        return
    said = f"The gateway refused the {message.kind} as {receipt.reason}: {receipt.detail}"
    if receipt.reason in TRY_AGAIN:
        _try_again(desk, message, receipt, said)
        return
    outbox.update_message(desk, message.id, answer=receipt.reason or receipt.result, send_at_ms=None)
    if message.kind == "permit":
        _hear_of_permit(case_at(desk, message.proposal), message, receipt, said)
    elif message.kind == "revocation" and receipt.result == "accepted":
        endings.confirm_revocation(desk, decode(Revocation, message.body), message.actor)
    elif receipt.reason not in (None, *_OUTRUN, Reason.REVOKED, Reason.SUSPENDED):
        detail = f"{said} What it was to end may run until its hold is over."
        raise_notice(desk, "alarm", "not_ended", detail, occasion=message.id, proposal=message.proposal)


def _try_again(desk: Desk, message: Row[Any], receipt: Receipt, said: str) -> None:
    if receipt.reason == Reason.UNKNOWN_PROPOSAL:
        # It dropped the plan as the renewal was on its way. That is not undone: its report will say why.
        outbox.update_message(desk, message.id, answer=receipt.reason, send_at_ms=None)
    elif message.sendings >= _SENDINGS_BEFORE_ALARM:
        occasion = f"{message.kind} {receipt.reason} {message.round or message.id}"
        raise_notice(desk, "alarm", "not_accepted", said, occasion=occasion, proposal=message.proposal)


def _hear_of_permit(case: Case, message: Row[Any], receipt: Receipt, said: str) -> None:
    if case.state not in PERMITTED or case.round != message.round:
        return
    if receipt.result == "accepted":
        _advance(case, State.RELEASED, "It accepted the permit.")
    elif receipt.reason == Reason.EXPIRED:
        detail = f"{said} Check both clocks, and the delay of the link."
        raise_notice(case.desk, "alarm", "permit_expired", detail, occasion=case.round, proposal=case.id)
    elif receipt.reason != Reason.SUPERSEDED:
        if receipt.reason not in (Reason.REVOKED, Reason.SUSPENDED) and case.state is not State.AUTHORIZED:
            endings.supersede(case, said)  # it still holds an earlier permit
        endings.roll_back(case, receipt.reason or "refused", said, GATEWAY)


def hear_report(desk: Desk, report: ExecutionReport, payload: bytes) -> None:
    key = {"site": desk.site_id, "journal": report.journal, "number": report.number}
    if not 0 < report.number <= _MAX_NUMBER or desk.db.scalar(select(reports.c.number).filter_by(**key)):
        return
    case_id, extras = report.proposal_digest.hex(), report.model_extra or {}
    desk.db.execute(reports.insert(), key | {"proposal": case_id, "at_ms": desk.now_ms, "payload": payload})
    cause, permit_digest = str(extras.get("cause")), extras.get("permit_digest")
    grounds = f"Its report says {report.outcome}{'' if report.outcome == 'COMPLETED' else f': {cause}'}."
    settle_notice(desk, "no_report", case_id, GATEWAY, grounds)
    case = find_case(desk, case_id)
    rounds = outbox.rounds_of(desk, [permit_digest] if isinstance(permit_digest, bytes) else [])
    if case and case.state in PERMITTED and (case.id, case.round) in rounds:
        if report.outcome == "COMPLETED":
            outbox.stop_sending_permits([case])
            _advance(case, State.COMPLETED, grounds)
        else:
            if cause not in (Reason.REVOKED, Reason.SUSPENDED, "deviation"):
                endings.supersede(case, grounds)  # a renewal that is on its way would bring it back
            endings.roll_back(case, cause, grounds, GATEWAY)
    elif report.outcome != "COMPLETED" and (case is None or extras.get("review")):
        raise_notice(
            desk, "review", cause, grounds, occasion=report.number, proposal=case_id, payload=payload
        )


def hear_halt(desk: Desk, halt: Halt, payload: bytes) -> None:
    detail = f"The sequence halted at the step {halt.step_id!r} ({halt.cause}): {halt.detail}"
    raise_notice(desk, "alarm", "halt", detail, proposal=halt.proposal_digest.hex(), payload=payload)


def hear_escalation(desk: Desk, escalation: Escalation, payload: bytes) -> None:
    raise_notice(
        desk,
        "escalation",
        escalation.rule[:100],
        escalation.detail,
        occasion=escalation.device,
        proposal=escalation.proposal_digest.hex(),
        payload=payload,
    )
