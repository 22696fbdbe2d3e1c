"""Plans to try out. Nobody has signed their permits, and no gateway sees them."""

from edge.authority import checks
from edge.authority.keyring import Verified
from edge.authority.plan import Plan, Schedule
from edge.protocol import messages as wire
from edge.protocol.codec import digest
from edge.protocol.upkeep import LATEST_TIME_MS
from edge.site.site import Site

_UNSIGNED = wire.Signed(type="", body=b"", sigs=[])


def as_if_approved(schedule: Schedule, site: Site, limits: dict[str, wire.Limit]) -> Plan:
    """Raises a Refusal for a plan that the gateway could not follow."""
    approval = wire.Approval(
        site=site.id,
        issued_at_ms=0,
        proposal_digest=digest(schedule.proposal_bytes),
        scope=wire.ApprovalScope(effect_type=schedule.proposal.type, limits=limits),
        validity=wire.Window(from_ms=0, to_ms=LATEST_TIME_MS),
        evidence_versions=wire.EvidenceVersions(policy_pack="", ledger_version="", data_snapshot_refs=[]),
    )
    return as_if_permitted(schedule, site, Verified(approval, b"", frozenset(), _UNSIGNED), limits)


def as_if_permitted(
    schedule: Schedule, site: Site, grant: Verified[wire.Grant], limits: dict[str, wire.Limit]
) -> Plan:
    """For as long as the grant is valid. Raises a Refusal likewise."""
    permit = wire.Permit(
        site=site.id,
        proposal_digest=digest(schedule.proposal_bytes),
        grant_digest=digest(grant.signed.body),
        issued_at_ms=grant.body.validity.from_ms,
        expires_at_ms=grant.body.validity.to_ms,
        hold_until_ms=grant.body.validity.to_ms,
        effect_limits=limits,
        on_violation="correct",
    )
    plan = Plan(schedule, grant, Verified(permit, b"", frozenset(), _UNSIGNED))
    checks.check_parts_agree(plan, site)
    checks.check_references(plan, site)
    checks.check_enforceable(plan, site)
    return plan
