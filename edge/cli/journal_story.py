"""A traced decision in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any

from edge.audit.evidence import Evidence, Part
from edge.audit.history import Admitted, History, began_ms
from edge.audit.source import Record
from edge.cli.journal_text import SHORT_DIGEST_CHARS, iso_time, record_line
from edge.protocol.messages import GRID, Envelope, Limit, Proposal

_MAX_QUOTED_CHARS = 200
_MODES = {
    "PLAN": "it followed a plan under a live permit",
    "HOLD": "it followed a plan whose permit had expired, for as long as that permit said to hold",
    "DEFAULT": "it took the default that the site file gives it",
    "SAFE": "it was taken towards its safe value",
    "STOP": "it was taken towards its safe value",
}
_CAUSES = {
    "no_plan": "no plan had a value for it",
    "stopped": "the site was stopped, or the daemon was ending",
    "clock_untrusted": "the clock was not trusted",
    "reading_lost": "its reading was lost",
    "meter_lost": "a meter that it needs was lost",
    "meter_frozen": "a meter that it needs was frozen",
    "de_energised": "its bus was dead",
    "position_lost": "a switch's position was lost",
    "network_looped": "the network had a loop",
    "unavailable": "it was unavailable",
    "asleep": "it was asleep",
}
_ACTIONS = {
    "correct": "corrected to the nearest setpoint that passes",
    "reject": "rejected",
    "escalate": "rejected, and escalated to the plane",
    "fallback": "passed over for the next plan, or the safe curve",
}


def grounds(subject: Record) -> str | None:
    if (mode := subject.get("mode")) is None:
        return None
    cause = subject.get("cause")
    return f"{mode}: {_MODES.get(mode, 'no plan')}" + (
        f", since {_CAUSES.get(cause, cause)}" if cause else ""
    )


def story(subject: Record, history: History, evidence: Evidence) -> Iterator[str]:
    target = subject.get("device") or subject["target"]
    yield f"Record {subject['seq']}, {iso_time(subject['at_ms'])}: {_deed(subject, target)}"
    sections = {
        "Verdict": [_verdict(subject), *_rules_of_all(subject)],
        "Grounds": list(filter(None, [grounds(subject)])),
        "Admission": list(_admission(history.admitted)),
        "Permit": list(_permit(evidence, subject, target)),
        "Envelope" if evidence.grant and isinstance(evidence.grant.body, Envelope) else "Approval": list(
            _grant(evidence, subject, target)
        ),
        "Proposal": list(_proposal(evidence.proposal, subject, target)),
        "In force": [record_line(record).strip() for record in history.context],
        "Captures": [f"{each['file']} (record {each['seq']})" for each in history.captures]
        or ["none covers that time"],
    }
    for title, lines in sections.items():
        yield from (f"  {'' if index else title:<10} {line}" for index, line in enumerate(lines))


def _deed(subject: Record, target: str) -> str:
    match subject["kind"]:
        case "verdict":
            return f"a request for {target} broke a rule"
        case "step" | "step_done":
            verb = "was to be commanded" if subject["kind"] == "step" else "was confirmed"
            return f"{target} {verb} {subject['to']}, as the step {subject['step_id']}"
    setpoint = f"{subject['p_kw']:.10g} kW and {subject['q_kvar']:.10g} kvar"
    if subject["kind"] == "write":
        return f"{target} was set to {setpoint}"
    span = (
        f"from {subject['min_kw']:.10g} to {subject['max_kw']:.10g} kW, since {iso_time(subject['since_ms'])}"
    )
    return f"{target} was set {subject['count']} times, {span}; the last time to {setpoint}"


def _verdict(subject: Record) -> str:
    if subject["kind"].startswith("step"):
        return "passed: a step is recorded only once it has met the interlocks"
    action = subject.get("verdict") or subject.get("action")
    if "rule" not in subject:
        return "passed: it broke no rule" if action else "not recorded"
    figures = (
        f"{subject['element']}: {subject['value']} against {subject['limit']}" if "limit" in subject else ""
    )
    outcome = _ACTIONS.get(str(action), "shaped")
    return f"{outcome}, by the rule {subject['rule']} ({subject.get('detail') or figures or 'no figures'})"


def _rules_of_all(subject: Record) -> Iterator[str]:
    if "rules" in subject:
        counts = ", ".join(f"{rule} {count} times" for rule, count in subject["rules"].items())
        yield f"that is of the last write; rules broken in them all: {counts or 'none'}"


def _admission(admitted: Admitted | None) -> Iterator[str]:
    if admitted is None:
        return
    record, keys = admitted.admission, admitted.keys
    yield f"record {record['seq']}, {iso_time(record['at_ms'])}" + (
        f", under the keys of record {keys['seq']} (version {keys['version']})" if keys else ""
    )
    yield (
        f"the gateway's word: {record['proposal_id']} from {record['originator']}, approved by "
        f"{', '.join(record['approvers'])}, permitted by {', '.join(record['permitted_by'])}"
    )
    if ended := admitted.ended:
        cause = ended.get("cause", "renewed")
        yield f"the permit ended with record {ended['seq']}, {iso_time(ended['at_ms'])}: {cause}"


def _permit(evidence: Evidence, subject: Record, target: str) -> Iterator[str]:
    if evidence.permit:
        permit = evidence.permit.body
        yield from _signed(evidence.permit, subject["permit_digest"])
        yield f"live from {iso_time(permit.issued_at_ms)} to {iso_time(permit.expires_at_ms)}"
        yield f"held until {iso_time(permit.hold_until_ms)}; on a violation, {permit.on_violation}"
        yield from _limits(permit.effect_limits, target)


def _grant(evidence: Evidence, subject: Record, target: str) -> Iterator[str]:
    if evidence.grant:
        grant = evidence.grant.body
        yield from _signed(evidence.grant, subject["grant_digest"])
        if isinstance(grant, Envelope):
            yield f"approval given ahead as {grant.id[:_MAX_QUOTED_CHARS]}, of level {grant.level}"
        yield f"valid from {iso_time(grant.validity.from_ms)} to {iso_time(grant.validity.to_ms)}"
        yield from _limits(grant.limits, target)


def _signed(part: Part[Any], digest: str) -> Iterator[str]:
    yield f"{digest[:SHORT_DIGEST_CHARS]} for the site {part.body.site}, in record {part.seq}"
    yield from (f"signed by {name or 'the key'} {key.hex()}" for key, name in part.signers.items())


def _limits(limits: Mapping[str, Limit], target: str) -> Iterator[str]:
    for name in (target, GRID):
        if name in limits:
            terms = limits[name].model_dump(exclude_none=True)
            yield f"allows {name}: " + ", ".join(f"{term} {value:.10g}" for term, value in terms.items())


def _proposal(proposal: Proposal | None, subject: Record, target: str) -> Iterator[str]:
    if proposal is None:
        return
    payload, agent = proposal.payload, proposal.originator.agent[:_MAX_QUOTED_CHARS]
    yield f"{subject['proposal_digest'][:SHORT_DIGEST_CHARS]}: {proposal.id[:_MAX_QUOTED_CHARS]} from {agent}"
    yield f"{proposal.type}, {proposal.timescale}, made {iso_time(proposal.created_at_ms)}"
    at_ms = began_ms(subject)
    index = (at_ms - payload.start_ms) // payload.step_ms
    if (strategy := payload.strategy_at(at_ms)) and target in strategy.targets:
        yield f"leaves {target} to the advice for {strategy.name[:_MAX_QUOTED_CHARS]} at {iso_time(at_ms)}"
    for series in payload.series:
        value = series.values[index] if 0 <= index < len(series.values) else None
        if series.target in (target, GRID) and value is not None:
            yield f"asks of {series.target} at {iso_time(at_ms)}: {series.quantity} {value:.10g}"
