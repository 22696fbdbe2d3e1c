"""One fault for each check on an order, in the sequence in which the protocol has them made."""

from tests.wire.messages import ALICE, FALSE_ALICE, HOUR_MS, STRANGER, After

IN_SEQUENCE = [
    ("too_large", {"order.grant": bytes(4 * 1024 * 1024)}),
    ("unsupported", {"order.priority": 1}),
    ("malformed", {"order.proposal": "text"}),
    ("unknown_key", {"permitters": [STRANGER]}),
    ("bad_signature", {"approvers": [FALSE_ALICE]}),
    ("wrong_site", {"proposal.site": "elsewhere"}),
    ("digest_mismatch", {"permit.proposal_digest": bytes(32)}),
    ("not_approved", {"grant.level": 2}),
    ("self_approved", {"proposal.originator.agent": ALICE.id}),
    ("no_lineage", {"proposal.payload.series.0.source": 1}),
    ("unknown_target", {"proposal.payload.series.0.target": "turbine"}),
    ("outside_scope", {"proposal.payload.series.0.values": [30, 81]}),
    ("revoked", {"proposal.envelope_ref": "withdrawn", "grant.id": "withdrawn"}),
    ("too_long", {"permit.hold_until_ms": After(2 * HOUR_MS)}),
    ("not_yet_valid", {"proposal.created_at_ms": After(HOUR_MS)}),
    ("expired", {"permit.issued_at_ms": After(-2000), "permit.expires_at_ms": After(-1000)}),
]
REASONS = [reason for reason, _ in IN_SEQUENCE]
REVOKED_ENVELOPE_ID = "withdrawn"
