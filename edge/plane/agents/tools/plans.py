"""A plan as an agent writes it, and the proposal that it makes. A dry run and a proposal share all this."""

from typing import Annotated, Any

from pydantic import Field

from edge.plane.agents.shapes import Arguments, Name, Time, to_ms
from edge.plane.agents.visit import Visit
from edge.plane.chain import drafting, lineage
from edge.plane.storage.books import Desk
from edge.plane.storage.calls import Call
from edge.protocol import messages as wire

_MAX_STEP_S = 366 * 86_400


class Series(Arguments):
    target: Name = Field(description="A device, or grid for the connection point.")
    quantity: wire.Quantity = Field(
        default="p_kw",
        description="p_kw or q_kvar is a setpoint. For grid, min_kw or max_kw is a one-sided limit: "
        "to import at most 300 kW, give min_kw -300.",
    )
    values: wire.Array[float | None] = Field(
        max_length=wire.MAX_SERIES_VALUES, description="One a step, in kW or kvar. null asks for nothing."
    )


class Switching(Arguments):
    """One operation of switchgear. It always needs a person."""

    id: Name
    at: Time
    until: Time = Field(description="If it has not run by then, the sequence halts.")
    target: Name
    to: wire.Move
    de_energises: list[Name] = Field(default=[], description="The buses that it is meant to cut off.")


class Strategy(Arguments):
    """In this window the gateway chooses these batteries' power, anywhere in the range that is approved.

    Neither they nor grid may have values in it.
    """

    name: wire.StrategyName = Field(
        description="self_consumption charges from surplus and discharges against import. peak_shaving keeps "
        "the window's highest import low. soc_balancing evens out the charge of two or more batteries."
    )
    targets: list[Name] = Field(min_length=1, description="Batteries.")
    start: Time = Field(description="It and end are whole steps from the plan's start.")
    end: Time


class Plan(Arguments):
    start: Time
    step_s: float = Field(ge=0.001, le=_MAX_STEP_S, description="How long each value holds.")
    series: wire.Array[Series] = Field(default=[])
    steps: wire.Array[Switching] | None = Field(default=None, max_length=wire.MAX_STEPS)
    strategies: wire.Array[Strategy] | None = Field(
        default=None,
        max_length=wire.MAX_STRATEGIES,
        description="In order, and not overlapping. Only for a site that takes_strategies.",
    )

    def payload(self) -> wire.Payload:
        """Raises ValueError."""
        plan: dict[str, Any] = {"start_ms": to_ms(self.start), "step_ms": round(1000 * self.step_s)}
        plan["series"] = [each.model_dump() for each in self.series]
        if self.steps:
            plan["steps"] = [
                step.model_dump(exclude={"at", "until"})
                | {"at_ms": to_ms(step.at), "until_ms": to_ms(step.until)}
                for step in self.steps
            ]
        if self.strategies:
            plan["strategies"] = [
                strategy.model_dump(exclude={"start", "end"})
                | {"from_ms": to_ms(strategy.start), "to_ms": to_ms(strategy.end)}
                for strategy in self.strategies
            ]
        return lineage.payload_from(plan)


class Terms(Arguments):
    """All that makes a proposal, apart from its numbers."""

    site: Name
    type: wire.ProposalType = "CONTROL_PLAN"
    timescale: wire.Timescale = Field(
        default="INTRADAY", description="Of overlapping plans, the shortest governs."
    )
    using: list[Name] | None = Field(
        default=None, description="The devices that serve a grid series; by default, the batteries."
    )
    start_socs_pct: dict[Name, Annotated[float, Field(ge=0, le=100)]] = Field(
        default={},
        description="By battery, the charge expected at the start; by default, as now. "
        "The plan turns stale if that proves wrong.",
    )
    uses: list[Name] = Field(default=[], description="The names of evidence that the plan was made on.")


def proposal_body(visit: Visit, desk: Desk, terms: Terms, payload: wire.Payload, cited: Call) -> bytes:
    originator = wire.Originator(agent=visit.agent, trigger="EVENT", task_id=visit.call.trace_id)
    proposal = drafting.draft(
        desk, payload, lineage.citation(cited), originator, terms.type, terms.timescale, terms.uses
    )
    return drafting.with_envelope(desk, proposal, None, terms.using)
