"""Each check on an order, at its boundaries, with no daemon."""

import math

import msgpack
import pytest

from tests.wire import faults
from tests.wire.depot import EVERYONE, NOW_MS, PaperGateway, paper_site, trust
from tests.wire.messages import (
    ABSENT,
    ALICE,
    BOB,
    FALSE_ALICE,
    FALSE_PLANE,
    HOUR_MS,
    PLANE,
    ROOT,
    STRANGER,
    After,
    Draft,
    Signer,
    revocation,
    series,
    signed,
)

SERIES = "proposal.payload.series"
VALUES = f"{SERIES}.0.values"
GRANTED, BOUNDS, ASKED = "grant.scope.limits", "grant.bounds", "permit.effect_limits"
RANGE = {"min_kw": -80, "max_kw": 80}
KVAR = {"min_kvar": -10, "max_kvar": 10}
STEP = {"id": "s", "at_ms": 0, "until_ms": 1, "target": "b", "to": "open", "de_energises": [], "source": 0}


def windows(*spans_ms):
    return {"grant.windows": [{"from_ms": NOW_MS + start, "to_ms": NOW_MS + end} for start, end in spans_ms]}


UNDER_APPROVAL = {
    "as drafted": ("accepted", {}),
    # Shape
    "nil for an optional key": ("accepted", {"proposal.envelope_ref": None, "proposal.payload.steps": None}),
    "more in originator": ("accepted", {"proposal.originator.team": {"a": [1]}}),
    "more in lineage": ("accepted", {"proposal.lineage.x": 1, "proposal.lineage.tool_calls.0.x": 1}),
    "more in evidence": ("accepted", {"grant.evidence_versions.x": 1}),
    "more in a proposal": ("unsupported", {"proposal.x": 1}),
    "more in a series": ("unsupported", {f"{SERIES}.0.x": 1}),
    "more in a grant": ("unsupported", {"grant.x": 1}),
    "more in a limit": ("unsupported", {f"{ASKED}.battery.max_amps": 1}),
    "a key renamed": ("unsupported", {"permit.on_violation": ABSENT, "permit.on_breach": "reject"}),
    "a key missing": ("malformed", {"permit.on_violation": ABSENT}),
    "an unknown policy": ("malformed", {"permit.on_violation": "ignore"}),
    "NaN": ("malformed", {VALUES: [math.nan]}),
    "an infinite limit": ("malformed", {f"{GRANTED}.battery.max_kw": math.inf}),
    "true as a value": ("malformed", {VALUES: [True]}),
    "a float as a time": ("malformed", {"permit.issued_at_ms": float(NOW_MS)}),
    "a time past 63 bits": ("malformed", {"proposal.payload.start_ms": 2**63}),
    "steps of no length": ("malformed", {"proposal.payload.step_ms": 0}),
    "bounds crossed": ("malformed", {f"{ASKED}.battery": {"min_kw": 1, "max_kw": 0}}),
    "a series twice": ("malformed", {SERIES: [series("battery", [1]), series("battery", [2])]}),
    "10,000 values": ("accepted", {VALUES: [1] * 10_000}),
    "10,001 values": ("too_large", {VALUES: [1] * 10_001}),
    "8 signatures": ("accepted", {"permitters": [STRANGER] * 7 + [PLANE]}),
    "9 signatures": ("too_large", {"permitters": [PLANE] * 9}),
    # 1: signers and site
    "no signature": ("unknown_key", {"permitters": []}),
    "a stranger's grant": ("unknown_key", {"approvers": [STRANGER]}),
    "a forged permit": ("bad_signature", {"permitters": [STRANGER, FALSE_PLANE]}),
    "a forgery beside a signature": ("accepted", {"permitters": [FALSE_PLANE, PLANE]}),
    "an approver's permit": ("not_approved", {"permitters": [ALICE]}),
    "a permit key's approval": ("not_approved", {"approvers": [PLANE]}),
    "a root key's approval": ("not_approved", {"approvers": [ROOT]}),
    "a revocation as permit": ("malformed", {"order.permit": signed("revocation", b"\x80", [PLANE])}),
    "a permit for elsewhere": ("wrong_site", {"permit.site": "elsewhere"}),
    "a grant for elsewhere": ("wrong_site", {"grant.site": "elsewhere"}),
    # 2: digests
    "a permit for another grant": ("digest_mismatch", {"permit.grant_digest": bytes(32)}),
    "an approval of another plan": ("digest_mismatch", {"grant.proposal_digest": bytes(32)}),
    # 3: approvers
    "the originator among two": (
        "self_approved",
        {"approvers": [ALICE, BOB], "proposal.originator.agent": "bob"},
    ),
    # 4: references
    "a negative source": ("no_lineage", {f"{SERIES}.0.source": -1}),
    "no tool calls": ("no_lineage", {"proposal.lineage.tool_calls": []}),
    "a meter as target": ("unknown_target", {f"{SERIES}.0.target": "meter"}),
    "a limit on no device": ("unknown_target", {f"{ASKED}.turbine": RANGE}),
    "a step for no switch": ("unknown_target", {"proposal.payload.steps": [STEP]}),
    # 5: scope
    "another type": ("outside_scope", {"proposal.type": "DISPATCH_PLAN"}),
    "values on the bounds": ("accepted", {VALUES: [-80, None, 80.0]}),
    "a value just over": ("outside_scope", {VALUES: [0, math.nextafter(80, 81)]}),
    "a value just under": ("outside_scope", {VALUES: [math.nextafter(-80, -81)]}),
    "a target not granted": ("outside_scope", {f"{SERIES}.0.target": "spare"}),
    "one bound only": ("outside_scope", {f"{GRANTED}.battery.min_kw": ABSENT, ASKED: {}}),
    "kvar not granted": ("outside_scope", {f"{SERIES}.0": series("battery", [0], "q_kvar")}),
    "kvar granted": (
        "accepted",
        {SERIES: [series("battery", [10], "q_kvar")], f"{GRANTED}.battery": RANGE | KVAR},
    ),
    "a one-sided grid limit": (
        "accepted",
        {SERIES: [series("grid", [-80], "min_kw")], f"{GRANTED}.grid": RANGE},
    ),
    "a permit that narrows": ("accepted", {f"{ASKED}.battery.max_kw": 10}),
    "a permit that widens": ("outside_scope", {f"{ASKED}.battery.max_kw": 80.001}),
    "a permit that adds a target": ("outside_scope", {f"{ASKED}.spare": RANGE}),
    "a permit that adds kvar": ("outside_scope", {f"{ASKED}.battery": RANGE | KVAR}),
    "a permit that adds operations": ("outside_scope", {f"{ASKED}.battery.operations": 1}),
    "all the energy": ("accepted", {f"{GRANTED}.battery.energy_kwh": 5, f"{ASKED}.battery.energy_kwh": 5}),
    "more energy": ("outside_scope", {f"{GRANTED}.battery.energy_kwh": 5, f"{ASKED}.battery.energy_kwh": 6}),
    "min_kw for a device": ("unsupported", {f"{SERIES}.0.quantity": "min_kw"}),
    "kvar at the grid": ("unsupported", {SERIES: [series("grid", [1], "q_kvar")], f"{GRANTED}.grid": KVAR}),
    "kvar with no rating": (
        "unsupported",
        {SERIES: [series("spare", [1], "q_kvar")], f"{GRANTED}.spare": KVAR},
    ),
    "energy at the grid": ("unsupported", {f"{GRANTED}.grid": {"energy_kwh": 1}}),
    # 7: times
    "expiry at issue": ("malformed", {"permit.expires_at_ms": After(0)}),
    "no hold": ("accepted", {"permit.hold_until_ms": After(600_000)}),
    "hold before expiry": ("malformed", {"permit.hold_until_ms": After(599_999)}),
    "validity just fits": ("accepted", {"grant.validity": {"from_ms": NOW_MS, "to_ms": NOW_MS + 1_200_000}}),
    "issued before validity": ("outside_scope", {"grant.validity.from_ms": After(1)}),
    "held past validity": ("outside_scope", {"grant.validity.to_ms": After(1_199_999)}),
    "the longest permit": ("accepted", {"permit.expires_at_ms": After(900_000)}),
    "a longer permit": ("too_long", {"permit.expires_at_ms": After(900_001)}),
    "the longest hold": ("accepted", {"permit.hold_until_ms": After(HOUR_MS)}),
    "a longer hold": ("too_long", {"permit.hold_until_ms": After(HOUR_MS + 1)}),
    **{
        f"{date} {ahead_ms} ms ahead": (answer, {date: After(ahead_ms)})
        for date in ("proposal.created_at_ms", "grant.issued_at_ms", "permit.issued_at_ms")
        for ahead_ms, answer in ((30_000, "accepted"), (30_001, "not_yet_valid"))
    },
    "about to expire": ("accepted", {"permit.issued_at_ms": After(-1), "permit.expires_at_ms": After(1)}),
    "just expired": ("expired", {"permit.issued_at_ms": After(-1), "permit.expires_at_ms": After(0)}),
}

BOTH_BATTERIES = {SERIES: [series("battery", [30]), series("spare", [-20])], f"{BOUNDS}.spare": RANGE}
UNDER_ENVELOPE = {
    "as drafted": ("accepted", {}),
    "no envelope_ref": ("digest_mismatch", {"proposal.envelope_ref": ABSENT}),
    "another envelope_ref": ("digest_mismatch", {"proposal.envelope_ref": "other"}),
    "level 2, two approvers": ("accepted", {"grant.level": 2, "approvers": [ALICE, BOB]}),
    "level 2, one approver twice": ("not_approved", {"grant.level": 2, "approvers": [ALICE, ALICE]}),
    "level 2, one forged": ("not_approved", {"grant.level": 2, "approvers": [FALSE_ALICE, BOB]}),
    "level 2, one a permit key": ("not_approved", {"grant.level": 2, "approvers": [ALICE, PLANE]}),
    "level 0": ("malformed", {"grant.level": 0}),
    "another type": ("outside_scope", {"grant.scope.proposal_type": "DISPATCH_PLAN"}),
    "another timescale": ("outside_scope", {"proposal.timescale": "ANNUAL"}),
    "an escalation rule": ("accepted", {"grant.escalation": {"deviation_kw": 5, "count": 3}}),
    "the total met": ("accepted", {**BOTH_BATTERIES, "grant.total_kw": 50}),
    "the total passed": ("outside_scope", {**BOTH_BATTERIES, "grant.total_kw": 49.999}),
    "a window that just fits": ("accepted", windows((0, 2 * HOUR_MS))),
    "a window that opens late": ("outside_scope", windows((1, 2 * HOUR_MS))),
    "a window that shuts early": ("outside_scope", windows((0, 2 * HOUR_MS - 1))),
    "windows that touch": ("accepted", windows((5, 2 * HOUR_MS), (0, 5))),
    "windows with a gap": ("outside_scope", windows((0, 5), (6, 2 * HOUR_MS))),
    "nil outside the window": ("accepted", {**windows((0, HOUR_MS)), VALUES: [30, None]}),
    "no windows at all": ("outside_scope", windows()),
}


def assert_answer(gateway, draft, answer):
    assert gateway.order(draft.order()) == answer
    assert gateway.permits == ([draft.permit_digest] if answer == "accepted" else [])


@pytest.mark.parametrize(("answer", "changes"), UNDER_APPROVAL.values(), ids=UNDER_APPROVAL)
def test_an_order_under_an_approval(gateway, answer, changes):
    assert_answer(gateway, Draft(NOW_MS).changed(changes), answer)


@pytest.mark.parametrize(("answer", "changes"), UNDER_ENVELOPE.values(), ids=UNDER_ENVELOPE)
def test_an_order_under_an_envelope(gateway, answer, changes):
    assert_answer(gateway, Draft(NOW_MS, envelope_id="e").changed(changes), answer)


@pytest.mark.parametrize("reason", faults.REASONS)
def test_of_many_faults_the_earliest_check_gives_the_reason(gateway, reason):
    gateway.revoke(revocation(NOW_MS, envelope_id=faults.REVOKED_ENVELOPE_ID))
    draft = Draft(NOW_MS, envelope_id="e")
    for _, changes in faults.IN_SEQUENCE[faults.REASONS.index(reason) :]:
        draft = draft.changed(changes)
    assert_answer(gateway, draft, reason)


def test_the_site_may_demand_more_approvers_and_counts_them_by_id():
    second_key = Signer("alice's second key", "approver")
    settings = trust(*EVERYONE, second_key, approvals_needed=2)
    settings["keys"][-1]["id"] = ALICE.id
    gateway, draft = PaperGateway(paper_site(trust=settings)), Draft(NOW_MS)
    assert_answer(gateway, draft.changed({"approvers": [ALICE, second_key]}), "not_approved")
    assert_answer(gateway, draft.changed({"approvers": [second_key, BOB]}), "accepted")


def test_a_signature_covers_the_type(gateway):
    order = msgpack.unpackb(Draft(NOW_MS).order())
    order["grant"]["type"] = "edge.v1.envelope"
    assert gateway.order(msgpack.packb(order)) == "bad_signature"


def test_a_body_is_verified_as_received_however_it_is_encoded(gateway):
    order = msgpack.unpackb(Draft(NOW_MS).order())
    body = order["permit"]["body"]
    with_long_header = b"\xdf\0\0\0" + bytes([body[0] & 0x0F]) + body[1:]
    order["permit"] = signed("permit", with_long_header, [PLANE])
    assert gateway.order(msgpack.packb(order)) == "accepted"
