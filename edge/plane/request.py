"""What an approver is shown. The figures are read from the very bytes that their key will sign."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from edge.dry_run.plan_file import span_ms
from edge.dry_run.strategies import advised_batteries
from edge.plane.chain.approvals import check_pending, needed_for
from edge.plane.chain.freshness import stale_grounds
from edge.plane.chain.grants import body_of, signatures
from edge.plane.chain.scope import cut_to, serving_grid
from edge.plane.errors import NotAllowed
from edge.plane.keys import Key, cosign
from edge.plane.plot import plot
from edge.plane.states import PERMITTED, State
from edge.plane.storage.cases import Case, cases_at
from edge.plane.strategy_wording import describe_strategies
from edge.plane.wording import describe_limits
from edge.protocol.codec import decode, digest
from edge.protocol.messages import GRID, TIMESCALES_SHORTEST_FIRST, Approval, Limit, Proposal, Series

_MAX_LISTED_RUNS = 8
_UNITS = {"p_kw": "kW", "q_kvar": "kvar", "min_kw": "kW at least", "max_kw": "kW at most"}
# What a positive and a negative value mean.
_WAYS = {
    "battery": ("discharges", "charges"),
    "pv": ("may give", ""),
    "load": ("", "may draw"),
    GRID: ("exports", "imports"),
}
_WILL_RUN = (State.APPROVED, State.AUTO_APPROVED, State.FRESH_CHECK, *PERMITTED)


@dataclass(frozen=True)
class ApprovalRequest:
    proposal_id: str
    summary: list[str]  # lines, with the plots among them
    approval: bytes  # a `Signed`, with the signatures that it has so far

    def sign(self, key: Key) -> bytes:
        """For `Plane.approve`. Call it where the approver's key is."""
        return cosign(self.approval, key)


def request_for(case: Case) -> ApprovalRequest:
    asked = check_pending(case)
    approval = decode(Approval, case.signed_grant.body)
    if approval.proposal_digest != digest(case.body):
        raise NotAllowed(f"The stored proposal {case.short_id} is not the one that its approval names.")
    return ApprovalRequest(case.id, [*describe_plan(case), "", *_terms(case, approval)], asked)


def describe_plan(case: Case) -> Iterator[str]:
    proposal, when = case.proposal, case.desk.when
    payload, findings = proposal.payload, case.notes.findings
    from_ms, to_ms = span_ms(payload)
    yield f"{proposal.type}, {proposal.timescale}, for {proposal.site}, by {proposal.originator.agent}."
    yield f"It runs from {when(from_ms)} to {when(to_ms)}. Positive is into the grid."
    for series in payload.series:
        yield from ("", *_series(case, series))
    if payload.strategies:
        yield from describe_strategies(payload.strategies, _permitted(case), case.desk.settings)
    if payload.steps:
        yield from ("", "Switching, in this order:")
    for number, step in enumerate(payload.steps or (), 1):
        cut = f", which de-energises {', '.join(step.de_energises)}" if step.de_energises else ""
        window = f"between {when(step.at_ms)} and {when(step.until_ms)}"
        yield f"  {number}. {step.target} to {step.to}{cut}, {window}"
    yield from _section("It overlaps", list(_overlaps(case)))
    yield from _section("Warnings", findings.warnings)
    yield from _section("Simulated as if", findings.assumptions)


def _permitted(case: Case) -> dict[str, Limit]:
    asked = case.notes.findings.limits
    if case.grant is None:
        return asked
    grant = body_of(case.signed_grant)
    return grant.limits if isinstance(grant, Approval) else cut_to(asked, grant.limits)


def _section(heading: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield from ("", f"{heading}:", *(f"  - {line}" for line in lines))


def _series(case: Case, series: Series) -> Iterator[str]:
    payload, when, unit = case.proposal.payload, case.desk.when, _UNITS[series.quantity]
    if not (known := [value for value in series.values if value is not None]):
        return
    yield f"{series.target}: {min(known):g} to {max(known):g} {unit}{_effect(case, series, known)}."
    runs = [(value, len(list(steps))) for value, steps in groupby(series.values)]
    at_ms = payload.start_ms
    for value, count in runs if len(runs) <= _MAX_LISTED_RUNS else ():
        yield f"  from {when(at_ms)}  {'no value' if value is None else f'{value:g} {unit}'}"
        at_ms += count * payload.step_ms
    end_ms = payload.start_ms + len(series.values) * payload.step_ms
    yield from plot(series.values, when(payload.start_ms), when(end_ms))


def _effect(case: Case, series: Series, known: list[float]) -> str:
    site, findings = case.desk.site, case.notes.findings
    device, parts = site.devices.get(series.target), []
    if series.quantity == "p_kw":
        hours = case.proposal.payload.step_ms / 3_600_000
        for side, way in zip((1, -1), _WAYS.get(device.kind if device else GRID, ("", "")), strict=True):
            if way and (energy_kwh := hours * sum(max(side * value, 0) for value in known)):
                parts.append(f"it {way} {energy_kwh:,.6g} kWh")
        if device:
            parts.append(f"with no plan it would be at {device.unplanned_kw:g} kW")
        if (end_pct := findings.end_socs_pct.get(series.target)) is not None:
            parts.append(
                f"its charge goes from {findings.basis.socs_pct[series.target]:.0f} to {end_pct:.0f} %"
            )
    if series.target == GRID:
        payload = case.proposal.payload
        # Outside its windows, a strategy's battery is one more that the permit names and that has no value.
        pool = dict.fromkeys([*serving_grid(payload, site, case.notes.using), *advised_batteries(payload)])
        parts.append(f"it is served by {', '.join(pool)}")
    return "".join(f"; {part}" for part in parts)


def _overlaps(case: Case) -> Iterator[str]:
    from_ms, to_ms = span_ms(case.proposal.payload)
    for other in cases_at(case.desk, _WILL_RUN):
        other_from_ms, other_to_ms = span_ms(other.proposal.payload)
        shared = sorted(case.notes.findings.limits.keys() & other.notes.findings.limits.keys())
        if other.id != case.id and shared and from_ms < other_to_ms and other_from_ms < to_ms:
            way = "takes over from" if _rank(case.proposal) > _rank(other.proposal) else "gives way to"
            yield f"{other.short_id}, which is {other.state}: it {way} that plan at {', '.join(shared)}"


def _rank(proposal: Proposal) -> tuple[int, int]:
    return -TIMESCALES_SHORTEST_FIRST.index(proposal.timescale), proposal.created_at_ms


def _terms(case: Case, approval: Approval) -> Iterator[str]:
    desk, versions = case.desk, approval.evidence_versions
    named = {"policy_pack": versions.policy_pack, "ledger": versions.ledger_version}
    evidence = [
        *(f"{name}@{version}" for name, version in named.items() if version),
        *versions.data_snapshot_refs,
    ]
    signers = ", ".join(signatures(desk, case.signed_grant)) or "nobody"
    if desk.now_ms > span_ms(case.proposal.payload)[0]:
        yield from (
            "The plan has begun: only what is left of it will run, though the kWh are of all of it.",
            "",
        )
    yield "The approval:"
    yield f"  - is for the proposal {approval.proposal_digest.hex()} alone"
    yield from (f"  - allows {line}" for line in describe_limits(approval.limits))
    yield f"  - ends at {desk.when(approval.validity.to_ms)}"
    yield f"  - rests on {', '.join(evidence)}"
    yield f"  - needs {needed_for(case)} to sign, and is signed by {signers}"
    yield from _section("As things stand now, it would turn stale and get no permit", stale_grounds(case))
