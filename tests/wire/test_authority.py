"""What earlier messages mean for later ones, with no daemon."""

import pytest

from tests.wire.depot import NOW_MS
from tests.wire.messages import (
    ALICE,
    BOB,
    FALSE_PLANE,
    HOUR_MS,
    PLANE,
    ROOT,
    STRANGER,
    After,
    Draft,
    revocation,
)

LATE = {"permit.issued_at_ms": After(-2000), "permit.expires_at_ms": After(-1000)}


@pytest.mark.parametrize("without", [("proposal",), ("grant",), ("proposal", "grant")])
def test_a_renewal_may_leave_out_only_what_the_gateway_holds(gateway, without):
    first = Draft(NOW_MS)
    second = first.reissued(1)
    assert gateway.order(second.order(without)) == "unknown_proposal"
    assert gateway.order(first.order()) == "accepted"
    assert gateway.order(second.order(without)) == "accepted"
    assert gateway.order(first.order()) == "superseded"
    assert gateway.permits == [second.permit_digest]


def test_a_renewal_is_checked_against_the_grant_that_it_leaves_out(gateway):
    draft = Draft(NOW_MS)
    gateway.order(draft.order())
    assert gateway.order(draft.reissued(1, max_kw=81).renewal()) == "outside_scope"
    assert gateway.order(draft.order()) == "accepted"


def test_a_renewal_keeps_its_own_copy_of_a_shared_envelope(gateway):
    cosigned = Draft(NOW_MS, envelope_id="e").changed({"approvers": [ALICE, BOB]})
    by_bob = Draft(NOW_MS, envelope_id="e").changed({"proposal.originator.agent": BOB.id})
    assert [gateway.order(draft.order()) for draft in (cosigned, by_bob)] == ["accepted"] * 2
    assert gateway.order(by_bob.reissued(1).renewal()) == "accepted"


def test_permits_of_one_moment_rank_by_digest(gateway):
    draft = Draft(NOW_MS)
    lower, higher = sorted([draft, draft.reissued(0, 70)], key=lambda each: each.permit_digest)
    answers = [gateway.order(each.order()) for each in (lower, higher, lower, higher)]
    assert answers == ["accepted", "accepted", "superseded", "accepted"]


def test_plans_rank_by_timescale_then_age_then_digest(gateway):
    def draft(timescale, age_ms):
        return Draft(NOW_MS).changed(
            {"proposal.timescale": timescale, "proposal.created_at_ms": After(-age_ms)}
        )

    twins = sorted([draft("INTRADAY", 1), draft("INTRADAY", 1)], key=lambda each: each.digest, reverse=True)
    ranked = [draft("REALTIME", 9), draft("INTRADAY", 0), *twins]
    ranked += [draft("DAY_AHEAD", 2), draft("MONTHLY", 1), draft("ANNUAL", 0)]
    for each in reversed(ranked):
        gateway.order(each.order())
    assert gateway.permits == [each.permit_digest for each in ranked]


def test_a_late_permit_ends_a_lower_one_but_not_a_higher(gateway):
    draft = Draft(NOW_MS)
    lower, late = draft.reissued(-3000), draft.changed(LATE)
    answers = [gateway.order(each.order()) for each in (lower, late, lower)]
    assert (answers, gateway.permits) == (["accepted", "expired", "superseded"], [])
    answers = [gateway.order(each.order()) for each in (draft, late)]
    assert (answers, gateway.permits) == (["accepted", "expired"], [draft.permit_digest])


def test_a_late_permit_with_another_fault_ends_nothing(gateway):
    lower = Draft(NOW_MS).reissued(-3000)
    gateway.order(lower.order())
    assert gateway.order(lower.changed({**LATE, "permitters": [FALSE_PLANE]}).order()) == "bad_signature"
    assert gateway.permits == [lower.permit_digest]


def test_a_permit_is_remembered_for_max_hold_s_and_its_replay_then_leaves_no_trace(gateway):
    order = Draft(NOW_MS).order()
    gateway.order(order)
    assert gateway.authority.forget_old_permits(NOW_MS + HOUR_MS) is None
    gateway.now_ms = NOW_MS + HOUR_MS + 1
    assert gateway.authority.forget_old_permits(gateway.now_ms) == NOW_MS + 1
    assert gateway.order(order) == "expired"
    assert gateway.authority.forget_old_permits(gateway.now_ms) is None


def test_an_envelope_id_is_never_reused(gateway):
    first = Draft(NOW_MS, envelope_id="e")
    gateway.order(first.order())
    gateway.revoke(first.revocation())
    assert gateway.order(Draft(NOW_MS - 1, envelope_id="e").order()) == "digest_mismatch"
    assert gateway.order(Draft(NOW_MS, envelope_id="e").order(without=["grant"])) == "unknown_proposal"
    assert gateway.order(Draft(NOW_MS, envelope_id="e").order()) == "accepted"


def test_a_place_is_free_again_when_a_hold_ends(gateway):
    short = Draft(NOW_MS).changed({"permit.expires_at_ms": After(5), "permit.hold_until_ms": After(10)})
    for draft in (short, *(Draft(NOW_MS) for _ in range(63))):
        gateway.order(draft.order())
    order = Draft(NOW_MS).order()
    gateway.authority.drop_finished(NOW_MS + 9)
    assert gateway.order(order) == "busy"
    gateway.authority.drop_finished(NOW_MS + 10)
    assert gateway.order(order) == "accepted"


def test_a_revocation_overtakes_an_order_on_its_way_to_disk(gateway):
    draft = Draft(NOW_MS)
    ruling = gateway.authority.judge(draft.order(), NOW_MS)
    gateway.revoke(draft.revocation())
    assert gateway.authority.apply(ruling).reason == "revoked"
    assert gateway.permits == []


@pytest.mark.parametrize(("created_after_ms", "answer"), [(30_000, "revoked"), (30_001, "accepted")])
def test_revoking_all_reaches_30_s_ahead_and_an_older_one_does_not_lower_that(
    gateway, created_after_ms, answer
):
    gateway.revoke(revocation(NOW_MS, all=True))
    gateway.revoke(revocation(NOW_MS - HOUR_MS, all=True))
    gateway.now_ms += 1
    draft = Draft(NOW_MS).changed({"proposal.created_at_ms": After(created_after_ms)})
    assert gateway.order(draft.order()) == answer


@pytest.mark.parametrize(
    ("answer", "signer", "fields"),
    [
        ("accepted", PLANE, {"all": True}),
        ("accepted", ALICE, {"envelope_id": "e", "all": None}),
        ("not_approved", ROOT, {"all": True}),
        ("unknown_key", STRANGER, {"all": True}),
        ("bad_signature", FALSE_PLANE, {"all": True}),
        ("wrong_site", PLANE, {"all": True, "site": "elsewhere"}),
        ("unsupported", PLANE, {"all": True, "until_ms": 1}),
        ("malformed", PLANE, {}),
        ("malformed", PLANE, {"all": False}),
        ("malformed", PLANE, {"all": 1}),
        ("malformed", PLANE, {"all": True, "envelope_id": "e"}),
    ],
)
def test_only_a_good_revocation_ends_a_plan(gateway, answer, signer, fields):
    draft = Draft(NOW_MS, envelope_id="e")
    gateway.order(draft.order())
    assert gateway.revoke(revocation(NOW_MS, signer, **fields)) == answer
    assert gateway.permits == ([] if answer == "accepted" else [draft.permit_digest])
