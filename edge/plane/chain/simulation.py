"""The gateway's own checker over the whole plan, from the site as it last reported itself.

It can take seconds, and a minute the first time, so it runs outside any transaction.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from edge.authority.plan import Plan, Schedule
from edge.dry_run.strategies import STRATEGY, advised_batteries, assumed_of_advice
from edge.dry_run.unsigned import as_if_approved
from edge.plane.chain.freshness import hindrances
from edge.plane.chain.rules import right_faults
from edge.plane.chain.scope import limits_for
from edge.plane.storage.books import Desk
from edge.plane.storage.cases import Basis, Findings
from edge.plane.storage.evidence import LEDGER, POLICY, SITE, cited_versions, present_versions
from edge.protocol.messages import GRID

if TYPE_CHECKING:
    from edge.dry_run.changes import Change
    from edge.dry_run.run import Result

_MAX_WARNINGS = 40
_STRAIGHT_PCT = 0.01
_ENDS = ("open", "closed")


class Simulation:
    """Takes all that it needs from the desk as it is made."""

    def __init__(
        self, desk: Desk, schedule: Schedule, using: Sequence[str] | None, socs_pct: Mapping[str, float]
    ) -> None:
        self._site, self._schedule, self._status = desk.site, schedule, desk.status
        self._now_ms, self._when = desk.now_ms, desk.when
        self._limits = limits_for(schedule.proposal.payload, desk.site, using)
        self._present, self._cited = present_versions(desk), cited_versions(schedule.proposal.lineage)
        devices = self._status.devices.items() if self._status else ()
        measured_pct = {name: each.soc_pct for name, each in devices if each.soc_pct is not None}
        self._socs_pct = measured_pct | dict(socs_pct)
        self._positions = self._status.positions if self._status else {}
        self._sun_pct = self._status.sun_pct(desk.site) if self._status else 100.0
        self._lost_rights = list(right_faults(desk, schedule.proposal))
        self._base_kw = self._status and self._status.base_kw

    def run(self) -> Findings:
        warnings, result = self.under(as_if_approved(self._schedule, self._site, self._limits))
        evidence = {name: self._present.get(name, "") for name in (POLICY, LEDGER, SITE, *self._cited)}
        basis = Basis(
            evidence=evidence, base_kw=self._base_kw, sun_pct=self._sun_pct, positions=self._positions
        )
        findings = Findings(basis=basis, limits=self._limits, warnings=[*self._doubts(), *warnings])
        if result:
            basis.socs_pct = {
                name: pct for name, pct in result.start_socs_pct.items() if self._rests_on_charge(name)
            }
            findings.end_socs_pct = {
                name: round(pct, 1) for name, pct in result.end_socs_pct.items() if name in basis.socs_pct
            }
            basis.soc_tracks = {
                name: _track(result, name) for name in basis.socs_pct if self._is_steered(name)
            }
        findings.assumptions = list(self._assumptions(basis))
        return findings

    def under(self, plan: Plan) -> tuple[list[str], "Result | None"]:
        # These import the checker, which most commands never need.
        from edge.control.network.flow import NoSolution, NotRadial
        from edge.dry_run.ideal_site import Assumptions
        from edge.dry_run.run import dry_run

        closed = {
            name: self._positions[name] == "closed"
            for name in self._site.switchgear
            if self._positions.get(name) in _ENDS
        }
        assumptions = Assumptions(self._sun_pct, 100.0, self._base_kw or 0.0, self._socs_pct, closed)
        try:
            result = dry_run(self._site, plan, assumptions, self._now_ms)
        except (NoSolution, NotRadial) as error:
            return [f"The network cannot be solved: {error}."], None
        warnings = list(self._warnings(result))
        if len(warnings) > _MAX_WARNINGS:
            warnings[_MAX_WARNINGS:] = [f"And {len(warnings) - _MAX_WARNINGS} more."]
        return warnings, result

    def _rests_on_charge(self, name: str) -> bool:
        """Advisors work from whatever charge they find, so only a series can depend on it."""
        payload = self._schedule.proposal.payload
        if name not in advised_batteries(payload):
            return name in self._limits
        return any(each.target in (name, GRID) and each.quantity != "q_kvar" for each in payload.series)

    def _is_steered(self, name: str) -> bool:
        """Else its charge depends on the site's load or on other plans, and cannot be foreseen."""
        payload = self._schedule.proposal.payload
        own = [each.values for each in payload.series if (each.target, each.quantity) == (name, "p_kw")]
        return bool(own) and len(own[0]) == payload.step_count and None not in own[0]

    def _doubts(self) -> Iterator[str]:
        yield from self._lost_rights
        for name, position in self._positions.items():
            if position not in _ENDS:
                yield f"{name} is {position}, and is simulated in its normal position."
        if self._status is None:
            yield "The gateway has not reported lately, so the state of the site is a guess."
        else:
            yield from hindrances(self._status, self._limits)
            if self._status.restrictions:
                yield "A grid operator's restriction stands, and is not simulated."
        for name, version in self._cited.items():
            if self._present.get(name) != version:
                now = f"is now {self._present[name]}" if self._present.get(name) else "is not on record"
                yield f"The plan was made on version {version or 'none'} of the {name}, which {now}."

    def _warnings(self, result: "Result") -> Iterator[str]:
        for change in result.corrections:
            yield f"{self._from(change)} {change.target} {_outcome(change, 'gets')}."
        for change in result.at_risk:
            yield f"{self._from(change)} {change.target} {_outcome(change, 'may get')}."
        for change in result.side_effects:
            moved = f"is moved from {change.asked:g} to {change.given:g} kW, outside the plan"
            yield f"{self._from(change)} {change.target} {moved} ({change.rule}: {change.detail})."
        for change in result.unmet_limits:
            yield f"{self._from(change)} a limit cannot be met ({change.rule}: {change.detail})."
        for step in result.steps:
            if step.result == "refused":
                yield f"Taking {step.target} to {step.to} is refused ({step.rule}: {step.detail})."
        for condition in result.assumed_met:
            yield f"The condition on {condition} cannot be simulated."

    def _from(self, change: "Change") -> str:
        count = change.last_step - change.first_step + 1
        return f"From {self._when(change.from_ms)}{f', for {count} steps,' if count > 1 else ''}"

    def _assumptions(self, basis: Basis) -> Iterator[str]:
        if self._status:
            yield f"the site stands as it did at {self._when(self._status.at_ms)}"
        kinds = {device.kind for device in self._site.devices.values()}
        for name, soc_pct in basis.socs_pct.items():
            yield f"{name} starts at {soc_pct:.0f} % of charge"
        yield from assumed_of_advice(self._schedule.proposal.payload)
        if "pv" in kinds:
            yield f"PV can give {self._sun_pct:.0f} % of its rating throughout"
        if self._site.network:
            yield "the network's loads draw their typical power"
        elif self._site.grid:
            yield f"all that the gateway does not control gives {self._base_kw or 0:.1f} kW throughout"
        yield "devices follow at once and without loss, and no other plan runs"


def _outcome(change: "Change", gets: str) -> str:
    why = f"({change.rule}: {change.detail})"
    if change.quantity == STRATEGY:
        return f"cannot follow its strategy {why}"
    return f"{gets} {change.given:g} for a {change.quantity} of {change.asked:g} {why}"


def _track(result: "Result", name: str) -> list[tuple[int, float]]:
    """Only its corners."""
    points = [(at_ms, round(socs_pct[name], 4)) for at_ms, socs_pct in result.socs_pct_by_ms.items()]
    corners = points[:1]
    for (at_ms, soc_pct), (next_ms, next_pct) in pairwise(points[1:]):
        last_ms, last_pct = corners[-1]
        on_line_pct = last_pct + (next_pct - last_pct) * (at_ms - last_ms) / (next_ms - last_ms)
        if abs(soc_pct - on_line_pct) > _STRAIGHT_PCT:
            corners.append((at_ms, soc_pct))
    return corners + points[1:][-1:]
