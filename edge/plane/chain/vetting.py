"""From a draft, or a stale plan, to the decision whether a person is needed. Each step is one commit."""

from edge.authority.plan import Plan
from edge.plane.chain import approvals, endings
from edge.plane.chain.envelopes import misfits, plan_under_envelope
from edge.plane.chain.rules import form_faults, rule_faults
from edge.plane.chain.simulation import Simulation
from edge.plane.errors import NotAllowed
from edge.plane.states import State
from edge.plane.storage.books import Books, Desk
from edge.plane.storage.cases import Case, case_at
from edge.protocol.codec import encode

# Whoever takes one step goes on to the next. A worker takes over only if they have not by then.
_TAKEN_OVER_AFTER_MS = 5000


def taken_over_at_ms(desk: Desk) -> int:
    return desk.now_ms + _TAKEN_OVER_AFTER_MS


def vet(books: Books, site_id: str, case_id: str) -> None:
    while _take_step(books, site_id, case_id):
        pass


def _take_step(books: Books, site_id: str, case_id: str) -> bool:
    with books.desk(site_id) as desk:
        case = case_at(desk, case_id)
        if case.state in (State.DRAFT, State.STALE):
            case.move(State.RULE_CHECK, "To be checked.", due_at_ms=taken_over_at_ms(desk))
            return True
        if case.state is State.RULE_CHECK:
            _check_rules(case)
            return True
        if case.state not in (State.SIMULATION, State.ENVELOPE_CHECK):
            return False
        notes = case.notes
        # The site file may have changed since the rule check, or the plan have ended.
        if faults := list(form_faults(desk, case.schedule, notes.using, notes.start_socs_pct)):
            endings.reject(case, " ".join(faults))
            return False
        simulation = Simulation(desk, case.schedule, notes.using, notes.start_socs_pct)
    return (_simulate if case.state is State.SIMULATION else _check_envelope)(case, simulation)


def _check_rules(case: Case) -> None:
    if faults := rule_faults(case):
        endings.reject(case, " ".join(faults))
    else:
        grounds = "Its form, ratings, originator and lineage are sound."
        case.move(State.SIMULATION, grounds, due_at_ms=taken_over_at_ms(case.desk))


def _simulate(seen: Case, simulation: Simulation) -> bool:
    findings = simulation.run()
    with seen.desk.books.desk(seen.desk.site_id) as desk:
        if case := _unchanged(desk, seen):
            case.notes.findings, count = findings, len(findings.warnings)
            grounds = f"Simulated, with {count or 'no'} warning{'s' * (count != 1)}."
            case.move(State.ENVELOPE_CHECK, grounds, due_at_ms=taken_over_at_ms(desk))
    return True


def _check_envelope(seen: Case, simulation: Simulation) -> bool:
    try:
        answer: Plan | str = as_covered(seen, simulation)
    except NotAllowed as objection:
        answer = str(objection)
    with seen.desk.books.desk(seen.desk.site_id) as desk:
        if (case := _unchanged(desk, seen)) is None:
            return True
        if isinstance(answer, str):
            approvals.ask_people(case, answer)
        else:  # the fresh check sees to an envelope that was suspended meanwhile
            case.grant, case.notes.envelope_id = encode(answer.grant.signed), case.proposal.envelope_ref
            signers = ", ".join(sorted(answer.grant.signers))
            grounds = f"Inside the envelope {case.notes.envelope_id!r}, signed by {signers}."
            case.move(State.AUTO_APPROVED, grounds, due_at_ms=desk.now_ms)
    return False


def as_covered(case: Case, simulation: Simulation) -> Plan:
    """Raises NotAllowed if a person is needed."""
    findings = case.notes.findings
    with case.desk.books.look_at(case.desk.site_id) as desk:
        if case.proposal.envelope_ref is None:
            reasons = misfits(desk, case.proposal, findings.limits)
            raise NotAllowed(" ".join(["No envelope covers it.", *reasons]))
        if findings.warnings:
            raise NotAllowed(f"A warning always goes to a person: {findings.warnings[0]}")
        if endings.is_restless(case):
            raise NotAllowed("It keeps turning stale.")
        plan = plan_under_envelope(desk, case.schedule, findings.limits)
    assert plan.envelope is not None
    caps = [plan.envelope.total_kw, *(limit.energy_kwh for limit in plan.envelope.bounds.values())]
    is_tighter = any(cap is not None for cap in caps) or plan.permit.body.effect_limits != findings.limits
    if is_tighter and (warnings := simulation.under(plan)[0]):
        raise NotAllowed(f"The envelope {plan.envelope.id!r} would cut it: {warnings[0]}")
    return plan


def _unchanged(desk: Desk, seen: Case) -> Case | None:
    """None if a person or another worker has moved it on since it was seen."""
    case = case_at(desk, seen.id)
    return case if (case.state, case.round) == (seen.state, seen.round) else None
