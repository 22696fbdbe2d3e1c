"""Where a proposal stands, and what its originator can do about that."""

from datetime import datetime

from pydantic import Field
from sqlalchemy import ColumnElement, select

from edge.dry_run.plan_file import span_ms
from edge.dry_run.strategies import advised_batteries
from edge.plane.agents.shapes import Answer
from edge.plane.agents.visit import Visit
from edge.plane.states import PERMITTED, State
from edge.plane.storage.books import Desk
from edge.plane.storage.cases import Case, case_at
from edge.plane.storage.schema import proposals, transitions

_WAIT = "It is being checked. Ask explain again in a few seconds."
_APPROVED = "Nothing more is needed. Shortly before its start it gets a permit, if the site is as simulated."
_NEXT_STEPS = {
    State.PENDING_HUMAN: "Nothing moves until a person approves it, and you cannot. Wait, or tell your "
    "operator its id. Proposing it again would only add to their queue.",
    State.AUTO_APPROVED: _APPROVED,
    State.APPROVED: _APPROVED,
    State.FRESH_CHECK: "It gets its permit once a present report of the gateway shows the site as simulated.",
    State.AUTHORIZED: "Its permit is on the way. If this lasts, see in site_status if the gateway is online.",
    State.RELEASED: "The gateway holds it, and will follow it from its start.",
    State.EXECUTING: "The gateway follows it, as far as its limits allow. Watch it with site_status.",
    State.COMPLETED: "Nothing. Before the next plan, look at any corrections that explain lists.",
    State.STALE: "Its grounds changed, so it has lost its approval and is being checked anew. Wait.",
    State.REJECTED: "It will never run. Mend the cause, dry-run the new plan, and propose that. "
    "If a person rejected it, do not propose the same plan again unless they ask.",
    State.ROLLED_BACK: "It has ended for good, and a person will review it. Look at site_status, and do not "
    "propose it again until the cause is gone.",
}


class Standing(Answer):
    id: str
    state: State
    since: datetime
    grounds: str = Field(description="Why it is in this state. It may quote a person or a gateway.")
    agent: str
    timescale: str
    start: datetime
    end: datetime
    targets: list[str]
    strategies: list[str] | None = Field(default=None, description="That it leaves batteries to.")
    envelope_id: str | None = Field(default=None, description="That approved it, in place of a person.")


def standing_of(visit: Visit, case: Case) -> Standing:
    moves = select(transitions).filter_by(proposal=case.id).order_by(transitions.c.id.desc())
    last, proposal = case.desk.db.execute(moves.limit(1)).one(), case.proposal
    payload = proposal.payload
    from_ms, to_ms = span_ms(payload)
    commanded = {each.target for each in payload.series} | {each.target for each in payload.steps or ()}
    return Standing(
        id=case.id,
        state=last.state,
        since=visit.time(last.at_ms),
        grounds=last.grounds,
        agent=proposal.originator.agent,
        timescale=proposal.timescale,
        start=visit.time(from_ms),
        end=visit.time(to_ms),
        targets=sorted(commanded.union(advised_batteries(payload))),
        strategies=sorted({each.name for each in payload.strategies or ()}) or None,
        envelope_id=case.notes.envelope_id,
    )


def latest_standings(
    visit: Visit, desk: Desk, count: int, *conditions: ColumnElement[bool]
) -> list[Standing]:
    query = select(proposals.c.id).filter_by(site=desk.site_id).where(*conditions)
    ids = desk.db.scalars(query.order_by(proposals.c.submitted_at_ms.desc()).limit(count)).all()
    return [standing_of(visit, case_at(desk, case_id)) for case_id in ids]


def next_step(case: Case) -> str:
    if case.is_revoked and case.state in PERMITTED:
        return "It is revoked, and ends when the gateway hears of that. Do not propose it again unasked."
    return _NEXT_STEPS.get(case.state, _WAIT)
