"""The checks on an order that depend on nothing that came before it."""

from edge.authority.plan import Plan
from edge.protocol.messages import GRID, STRATEGIES, Approval, Series, Step, Strategy
from edge.protocol.refusals import Reason, Refusal
from edge.site.site import Site

CLOCK_SKEW_MS = 30_000


def check_parts_agree(plan: Plan, site: Site) -> None:
    grant, proposal = plan.grant.body, plan.proposal
    if proposal.site != site.id:
        raise Refusal(Reason.WRONG_SITE, f"The proposal is for the site {proposal.site!r}.")
    if isinstance(grant, Approval):
        if grant.proposal_digest != plan.digest:
            raise Refusal(Reason.DIGEST_MISMATCH, "The approval is for another proposal.")
    elif proposal.envelope_ref != grant.id:
        raise Refusal(Reason.DIGEST_MISMATCH, f"The proposal's envelope_ref does not name {grant.id!r}.")


def check_approvers(plan: Plan, site: Site) -> None:
    needed = max(site.trust.approvals_needed, plan.envelope.level if plan.envelope else 0)
    if plan.steps:
        if plan.envelope:
            raise Refusal(Reason.NOT_APPROVED, "Steps need an approval of their own, never an envelope.")
        needed = site.trust.switching_approvals_needed
    signers, agent = plan.grant.signers, plan.proposal.originator.agent
    if len(signers) < needed:
        raise Refusal(Reason.NOT_APPROVED, f"The grant needs {needed} approvers and has {len(signers)}.")
    if agent in signers:
        raise Refusal(Reason.SELF_APPROVED, f"{agent} both proposed and approved this plan.")


def check_references(plan: Plan, site: Site) -> None:
    payload = plan.proposal.payload
    parts: list[Series | Step | Strategy] = [*payload.series, *plan.steps, *plan.strategies]
    for source in (part.source for part in parts):
        if not 0 <= source < len(plan.proposal.lineage.tool_calls):
            raise Refusal(Reason.NO_LINEAGE, f"The source {source} is not among the tool calls.")
    targets = site.controlled.keys() | ({GRID} if site.grid else set())
    limited = (target for target in plan.permit.body.effect_limits if target not in site.switchgear)
    advised = (target for strategy in plan.strategies for target in strategy.targets)
    for target in (*(series.target for series in payload.series), *advised, *limited):
        if target not in targets:
            raise Refusal(Reason.UNKNOWN_TARGET, f"Nothing on this site takes a setpoint as {target!r}.")
    for step in plan.steps:
        if site.network is None or step.target not in site.switchgear:
            raise Refusal(Reason.UNKNOWN_TARGET, f"This site has no switchgear named {step.target!r}.")
        for bus in step.de_energises:
            if bus not in site.network.model.buses_kv:
                raise Refusal(Reason.UNKNOWN_TARGET, f"This site has no bus named {bus!r}.")


def check_enforceable(plan: Plan, site: Site) -> None:
    """What the checker could not follow or hold is refused, never skipped."""
    for series in plan.proposal.payload.series:
        if series.target == GRID:
            followed = series.quantity != "q_kvar"
        else:
            device = site.devices[series.target]
            reactive = device.min_kvar < device.max_kvar
            followed = series.quantity == "p_kw" or (series.quantity == "q_kvar" and reactive)
        if not followed:
            raise Refusal(Reason.UNSUPPORTED, f"{series.target} cannot follow a {series.quantity} series.")
    for step in plan.steps:
        if site.switchgear[step.target].profile.controls.position is None:
            raise Refusal(Reason.UNSUPPORTED, f"{step.target} is only watched: its profile has no control.")
    for strategy in plan.strategies:
        if lack := _lack_for(strategy, site):
            raise Refusal(Reason.UNSUPPORTED, f"The strategy {strategy.name[:40]!r} {lack}.")
    for limits in (plan.grant.body.limits, plan.permit.body.effect_limits):
        if GRID in limits and limits[GRID].energy_kwh is not None:
            raise Refusal(Reason.UNSUPPORTED, "energy_kwh applies to devices, not to grid.")


def _lack_for(strategy: Strategy, site: Site) -> str | None:
    if strategy.name not in STRATEGIES:
        return f"is none of {', '.join(STRATEGIES)}"
    if site.advisors is None:
        return "needs an [advisors] table in the site file"
    for target in strategy.targets:
        if target == GRID or site.devices[target].kind != "battery":
            return f"steers only batteries, and {target} is none"
    if strategy.name == "soc_balancing" and len(strategy.targets) < 2:
        return "needs two batteries or more"
    return None


def check_terms(plan: Plan, site: Site) -> None:
    permit, validity = plan.permit.body, plan.grant.body.validity
    if not permit.issued_at_ms < permit.expires_at_ms <= permit.hold_until_ms:
        raise Refusal(Reason.MALFORMED, "A permit needs issued_at_ms < expires_at_ms <= hold_until_ms.")
    if permit.issued_at_ms < validity.from_ms or permit.hold_until_ms > validity.to_ms:
        raise Refusal(Reason.OUTSIDE_SCOPE, "The permit's times are not all inside the grant's validity.")
    for name, until_ms, limit_s in (
        ("runs", permit.expires_at_ms, site.trust.max_permit_s),
        ("holds", permit.hold_until_ms, site.trust.max_hold_s),
    ):
        if (span_s := (until_ms - permit.issued_at_ms) / 1000) > limit_s:
            raise Refusal(
                Reason.TOO_LONG, f"The permit {name} for {span_s:g} s; this site allows {limit_s:g}."
            )


def check_not_dated_ahead(plan: Plan, now_ms: int) -> None:
    latest_ms = max(plan.made_at_ms, plan.permit.body.issued_at_ms)
    if latest_ms > now_ms + CLOCK_SKEW_MS:
        ahead_s = (latest_ms - now_ms) / 1000
        raise Refusal(Reason.NOT_YET_VALID, f"A part is dated {ahead_s:.0f} s ahead of the gateway's clock.")
