"""propose_plan: opens a case, and takes it as far as the chain goes without a person."""

import json
from dataclasses import replace

from pydantic import Field

from edge.plane.agents import budget
from edge.plane.agents.shapes import Answer, Name
from edge.plane.agents.tool import VERSION, Tool
from edge.plane.agents.tools import dry_run
from edge.plane.agents.tools.gateway import Gateway, gateway_of
from edge.plane.agents.tools.plans import Plan, Terms, proposal_body
from edge.plane.agents.tools.standing import Standing, next_step, standing_of
from edge.plane.agents.visit import Visit
from edge.plane.chain import drafting, lineage, vetting
from edge.plane.storage.calls import Call, call_if_any, find_call, hold_counts, save_call
from edge.plane.storage.cases import case_at
from edge.protocol.codec import digest
from edge.protocol.messages import Payload


class ProposeArguments(Terms):
    call_id: Name = Field(description="Of a dry run, or of a call that the platform recorded for you.")
    plan: Plan | None = Field(
        default=None,
        description="By default, all that the call gave. Restate a part of it to propose only that part: "
        "any number that differs gets the proposal rejected.",
    )
    attempt: int = Field(
        default=1, ge=1, le=10**9, description="Raise it to propose the same again on purpose."
    )


class Proposed(Answer):
    proposal: Standing
    is_repeat: bool = Field(description="You had proposed this already, and nothing new was made.")
    warnings: list[str]
    next_step: str
    gateway: Gateway


def _propose(visit: Visit, arguments: ProposeArguments) -> Proposed:
    with visit.look_at(arguments.site) as desk:
        cited = find_call(desk.db, arguments.call_id)
    payload = arguments.plan.payload() if arguments.plan else lineage.plan_in(cited, arguments.site)
    case_id, is_repeat = _open_once(visit, _terms(arguments, cited), payload, cited, arguments.attempt)
    vetting.vet(visit.books, arguments.site, case_id)  # also for a repeat: the first may have died halfway
    with visit.look_at(arguments.site) as desk:
        case = case_at(desk, case_id)
        return Proposed(
            proposal=standing_of(visit, case),
            is_repeat=is_repeat,
            warnings=case.notes.findings.warnings,
            next_step=next_step(case),
            gateway=gateway_of(visit, desk),
        )


def _terms(arguments: ProposeArguments, cited: Call) -> Terms:
    """What is not stated is as in the dry run, so that what is proposed is what was tried."""
    is_dry_run = (cited.tool, cited.version, cited.error) == (dry_run.TOOL.name, VERSION, None)
    stated = (cited.inputs if is_dry_run else {}) | arguments.model_dump(exclude_unset=True)
    return Terms.model_validate({key: stated[key] for key in Terms.model_fields if key in stated})


def _open_once(visit: Visit, terms: Terms, payload: Payload, cited: Call, attempt: int) -> tuple[str, bool]:
    """Returns the case's id, and whether it was there already.

    One commit has the case and a record of its opening. A retry finds that by its id; the budget counts it.
    """
    request = [visit.agent, cited.id, attempt, terms.model_dump(), payload.model_dump()]
    opening_id = f"opened-{digest(json.dumps(request, sort_keys=True).encode()).hex()[:32]}"
    with visit.books.desk(terms.site) as desk:
        if earlier := call_if_any(desk.db, opening_id):
            return earlier.output["proposal_id"], True
        body = proposal_body(visit, desk, terms, payload, cited)
        opening = replace(
            visit.call,
            id=opening_id,
            at_ms=desk.now_ms,
            tool=budget.PROPOSAL_OPENED,
            inputs={"call_id": visit.call.id},
            error=None,
        )
        hold_counts(desk.db)
        budget.check_proposals(desk.db, opening, visit.rights)
        case_id = drafting.submit(desk, body, terms.using, terms.start_socs_pct)
        save_call(desk.db, replace(opening, output={"proposal_id": case_id}))
    return case_id, False


TOOL = Tool(
    name="propose_plan",
    title="Propose a plan",
    purpose="""Proposes the plan that a recorded call gave. This only starts the checks: the plan is rejected,
    or waits for a person, or is approved by an envelope that people granted, and then it moves real equipment
    with no further step. You cannot withdraw it. What you leave out is as in the cited dry run. Repeating a
    call is safe, and gives the same proposal. Follow it with explain.""",
    arguments=ProposeArguments,
    answer=Proposed,
    run=_propose,
    writes=True,
    simulates=True,
    example_arguments={"site": "depot", "call_id": "call-80aa"},
    example_answer={
        "proposal": {
            "id": "3fa9c2d41b07",
            "state": "PENDING_HUMAN",
            "since": "2030-06-01T17:40:05+02:00",
            "grounds": "No envelope covers it.",
            "agent": "assistant",
            "timescale": "INTRADAY",
            "start": "2030-06-01T18:00:00+02:00",
            "end": "2030-06-01T18:30:00+02:00",
            "targets": ["battery"],
        },
        "is_repeat": False,
        "warnings": [],
        "next_step": "Nothing moves until a person approves it, and you cannot.",
        "gateway": {"is_online": True, "last_report": {"at": "2030-06-01T17:40:01+02:00", "age_s": 4}},
    },
)
