"""explain."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Self

from pydantic import Field, model_validator
from sqlalchemy import select

from edge.authority.checks import CLOCK_SKEW_MS
from edge.plane.agents.shapes import Age, Answer, Arguments, Name, read_as
from edge.plane.agents.tool import Tool
from edge.plane.agents.tools.gateway import newest_record
from edge.plane.agents.tools.standing import Standing, latest_standings, next_step, standing_of
from edge.plane.agents.visit import Visit
from edge.plane.errors import Unknown
from edge.plane.states import State
from edge.plane.storage.archive import latest_records
from edge.plane.storage.cases import Case, case_at
from edge.plane.storage.schema import notices, proposals
from edge.plane.views import dossier_of

_KINDS = ("refusal", "verdict", "limit_unmet", "deviation", "suspension", "halt")
_MAX_LISTED = 20
_MAX_RECORDS_SEARCHED = 2000


class ExplainArguments(Arguments):
    proposal_id: Name | None = Field(default=None, description="Or its first 6 digits at least.")
    site: Name | None = Field(default=None, description="In place of a proposal.")

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if (self.proposal_id is None) == (self.site is None):
            raise ValueError("give either proposal_id or site")
        return self


class Move(Answer):
    at: datetime
    state: State
    actor: str = Field(description="plane, gateway, the originator or a person.")
    grounds: str


class Finding(Answer):
    """A record of the gateway's journal. The unit of limit and value is the rule's."""

    at: datetime
    kind: str
    reason: str | None = Field(default=None, description="Why a message was refused.")
    cause: str | None = None
    rule: str | None = None
    device: str | None = None
    element: str | None = None
    limit: float | None = None
    value: float | None = None
    action: str | None = None
    detail: str | None = None
    envelope_id: str | None = None
    proposal_id: str | None = None


class Trouble(Answer):
    at: datetime
    cause: str
    detail: str


class Correction(Answer):
    """How often, and for how long, a rule made the gateway depart from the plan."""

    device: str
    rule: str
    count: int
    duration_s: float


class Report(Answer):
    outcome: str
    cause: str | None = None
    corrections: list[Correction] = Field(default=[])


class Account(Answer):
    site: str
    standing: Standing
    next_step: str
    approvals_missing: int | None = None
    decision_due: datetime | None = Field(default=None, description="Then it is escalated, not approved.")
    warnings: list[str] = Field(description="Of its last simulation. Any warning sends it to a person.")
    moves: list[Move] = Field(description="Its changes of state, the latest first.")
    refusals: list[Trouble] = Field(description="Of its permits, by the gateway.")
    notices: list[Trouble] = Field(description="What people were asked to look at.")
    reports: list[Report] = Field(description="The gateway's, one for each time that it stopped holding it.")


class Explanation(Answer):
    proposal: Account | None = None
    setbacks: list[Standing] | None = Field(default=None, description="A site's latest plans that failed.")
    findings: list[Finding] = Field(description="The gateway's refusals and verdicts, the latest first.")
    newest_journal_record: Age | None = Field(default=None, description="Later findings have yet to come.")


def _explain(visit: Visit, arguments: ExplainArguments) -> Explanation:
    if arguments.site is not None:
        return _of_site(visit, arguments.site)
    site_id, case_id = _locate(visit, arguments.proposal_id or "")
    with visit.look_at(site_id) as desk:
        case = case_at(desk, case_id)
        # The gateway stamps its records by its own clock.
        span_ms = case.proposal.created_at_ms - CLOCK_SKEW_MS, case.proposal.payload.end_ms + CLOCK_SKEW_MS
        records = latest_records(desk, "journal", *span_ms, _KINDS, _MAX_RECORDS_SEARCHED)
        return Explanation(
            proposal=_account(visit, case),
            findings=_findings(visit, [each for each in records if each.get("proposal_digest") == case_id]),
            newest_journal_record=newest_record(visit, desk, "journal"),
        )


def _of_site(visit: Visit, site_id: str) -> Explanation:
    has_failed = proposals.c.state.in_((State.REJECTED, State.ROLLED_BACK))
    with visit.look_at(site_id) as desk:
        return Explanation(
            setbacks=latest_standings(visit, desk, _MAX_LISTED, has_failed),
            findings=_findings(visit, latest_records(desk, "journal", 0, None, _KINDS, _MAX_LISTED)),
            newest_journal_record=newest_record(visit, desk, "journal"),
        )


def _locate(visit: Visit, typed: str) -> tuple[str, str]:
    """Among the agent's sites only, so that no answer tells of a proposal elsewhere."""
    if not re.fullmatch(r"[0-9a-f]{6,64}", start := typed.lower()):
        raise ValueError("proposal_id: give 6 to 64 of its hexadecimal digits.")
    query = select(proposals.c.site, proposals.c.id)
    with visit.books.database.reading() as db:
        rows = db.execute(query.where(proposals.c.id.between(start.ljust(64, "0"), start.ljust(64, "f"))))
        found = [(row.site, row.id) for row in rows if visit.rights.reaches(row.site)]
    if len(found) != 1:
        raise Unknown(f"{len(found) or 'No'} proposals at your sites have an id that starts with {start}.")
    return found[0]


def _account(visit: Visit, case: Case) -> Account:
    dossier, is_pending = dossier_of(case), case.state is State.PENDING_HUMAN
    raised = select(notices).filter_by(site=dossier.site, proposal=case.id).order_by(notices.c.id.desc())
    return Account(
        site=dossier.site,
        standing=standing_of(visit, case),
        next_step=next_step(case),
        approvals_missing=dossier.approvers_needed - len(dossier.approvers) if is_pending else None,
        decision_due=None if dossier.deadline_ms is None else visit.time(dossier.deadline_ms),
        warnings=dossier.warnings,
        moves=[
            Move(at=visit.time(each.at_ms), state=each.state, actor=each.actor, grounds=each.grounds)
            for each in reversed(dossier.history)
        ],
        refusals=[
            Trouble(
                at=visit.time(each.at_ms), cause=each.answer, detail=f"Of the {each.kind}: {each.grounds}"
            )
            for each in reversed(dossier.deliveries)
            if each.answer and each.answer != "accepted"
        ],
        notices=[
            Trouble(at=visit.time(row.opened_at_ms), cause=row.cause, detail=row.detail)
            for row in case.desk.db.execute(raised.limit(_MAX_LISTED))
        ],
        reports=list(filter(None, (read_as(Report, each) for each in reversed(dossier.reports)))),
    )


def _findings(visit: Visit, records: Iterable[Mapping[str, Any]]) -> list[Finding]:
    """Takes them oldest first. In a record, `proposal_id` is not the id that the plane goes by."""
    findings = [
        read_as(Finding, {**each, "at": visit.time(at_ms), "proposal_id": each.get("proposal_digest")})
        for each in records
        if isinstance(at_ms := each.get("at_ms"), int)
    ]
    return list(filter(None, reversed(findings)))[:_MAX_LISTED]


TOOL = Tool(
    name="explain",
    title="Explain a refusal",
    purpose="""Given a proposal, tells where it stands and why: its rejection, staleness or warnings, what the
    gateway refused, corrected or rolled back, and what to do next. Given a site, lists its latest failed
    proposals, and its gateway's latest refusals and verdicts.""",
    arguments=ExplainArguments,
    answer=Explanation,
    run=_explain,
    example_arguments={"site": "depot"},
    example_answer={
        "setbacks": [],
        "findings": [
            {
                "at": "2030-06-01T12:15:00+02:00",
                "kind": "verdict",
                "rule": "export_limit",
                "device": "battery",
                "limit": 120,
                "value": 150,
                "action": "correct",
            }
        ],
        "newest_journal_record": {"at": "2030-06-01T17:38:00+02:00", "age_s": 125},
    },
)
