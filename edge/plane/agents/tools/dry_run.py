"""dry_run_plan: the chain's own checks, on a case that is never saved."""

from typing import Literal, Self

from pydantic import Field, model_validator

from edge.plane.agents.shapes import Answer, Name
from edge.plane.agents.tool import Tool
from edge.plane.agents.tools.gateway import Gateway, gateway_of
from edge.plane.agents.tools.plans import Plan, Terms, proposal_body
from edge.plane.agents.visit import Visit
from edge.plane.chain import drafting, lineage
from edge.plane.chain.rules import form_faults, rating_faults, rule_faults
from edge.plane.chain.simulation import Simulation
from edge.plane.chain.vetting import as_covered
from edge.plane.errors import NotAllowed
from edge.plane.storage.books import Desk
from edge.plane.storage.calls import find_call
from edge.plane.storage.cases import Case, Notes


class DryRunArguments(Terms):
    plan: Plan | None = None
    call_id: Name | None = Field(default=None, description="To try the plan that a recorded call gave.")

    @model_validator(mode="after")
    def _has_numbers(self) -> Self:
        if self.plan is None and self.call_id is None:
            raise ValueError("give plan, or call_id")
        return self


class Charge(Answer):
    battery: str
    start_pct: float
    end_pct: float


class DryRun(Answer):
    would_be: Literal["REJECTED", "PENDING_HUMAN", "AUTO_APPROVED"] = Field(description="If proposed now.")
    cite: str = Field(
        description="The call_id to give propose_plan. If it is an earlier call's, restate the rest."
    )
    faults: list[str] = Field(description="For which it would be rejected.")
    envelope_id: str | None = Field(default=None, description="That would let it run without a person.")
    why_a_person: list[str] | None = Field(default=None, description="Why no envelope would.")
    warnings: list[str] | None = Field(default=None, description="Where the gateway would not do as asked.")
    charges: list[Charge] | None = Field(default=None, description="None is foreseen under a strategy.")
    assumptions: list[str] | None = Field(default=None, description="Absent if it could not be simulated.")
    gateway: Gateway = Field(description="The simulation starts from its last report.")


def _dry_run(visit: Visit, arguments: DryRunArguments) -> DryRun:
    with visit.look_at(arguments.site) as desk:
        earlier = None if arguments.call_id is None else find_call(desk.db, arguments.call_id)
    cited = earlier or visit.call
    payload = arguments.plan.payload() if arguments.plan else lineage.plan_in(cited, arguments.site)
    visit.record(lineage.as_output(arguments.site, payload))  # first, since the rule check looks it up

    with visit.look_at(arguments.site) as desk:
        case = _unsaved_case(desk, proposal_body(visit, desk, arguments, payload, cited), arguments)
        faults, gateway = rule_faults(case), gateway_of(visit, desk)
        # One that is only beyond the agent's rights is simulated still, which is a safe way to learn.
        setting = case.schedule, arguments.using, arguments.start_socs_pct
        if any(form_faults(desk, *setting)) or any(rating_faults(case.schedule, desk.site)):
            return DryRun(would_be="REJECTED", cite=cited.id, faults=faults, gateway=gateway)
        simulation = Simulation(desk, *setting)

    findings = case.notes.findings = simulation.run()
    try:
        as_covered(case, simulation)
        objections = None
    except NotAllowed as objection:
        objections = [str(objection)]
    return DryRun(
        would_be="REJECTED" if faults else "PENDING_HUMAN" if objections else "AUTO_APPROVED",
        cite=cited.id,
        faults=faults,
        envelope_id=None if objections else case.proposal.envelope_ref,
        why_a_person=objections,
        warnings=findings.warnings,
        charges=[
            Charge(battery=name, start_pct=findings.basis.socs_pct[name], end_pct=end_pct)
            for name, end_pct in findings.end_socs_pct.items()
        ],
        assumptions=findings.assumptions,
        gateway=gateway,
    )


def _unsaved_case(desk: Desk, body: bytes, terms: Terms) -> Case:
    drafting.open_proposal(body)  # refuses what `submit` would
    notes = Notes(using=terms.using, start_socs_pct=terms.start_socs_pct).model_dump_json()
    return Case(desk, "", body, notes)


TOOL = Tool(
    name="dry_run_plan",
    title="Dry-run a plan",
    purpose="""Puts a plan through the rule check and the simulation that a proposal gets, and says whether an
    envelope would cover it. Nothing is proposed and nothing moves. It takes seconds, and up to a minute the
    first time. The plan is recorded, so that propose_plan can cite it. The example discharges a battery at
    40 kW for 15 minutes, then charges it at 20 kW for 15.""",
    arguments=DryRunArguments,
    answer=DryRun,
    run=_dry_run,
    simulates=True,
    example_arguments={
        "site": "depot",
        "plan": {
            "start": "2030-06-01T18:00:00+02:00",
            "step_s": 900,
            "series": [{"target": "battery", "quantity": "p_kw", "values": [40, -20]}],
        },
    },
    example_answer={
        "would_be": "PENDING_HUMAN",
        "cite": "call-5e1f",
        "faults": [],
        "why_a_person": ["No envelope covers it."],
        "warnings": [],
        "charges": [{"battery": "battery", "start_pct": 64, "end_pct": 61.5}],
        "assumptions": ["battery starts at 64 % of charge"],
        "gateway": {"is_online": True, "last_report": {"at": "2030-06-01T17:40:01+02:00", "age_s": 4}},
    },
)
