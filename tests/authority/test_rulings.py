"""What must go to disk, and what each change tells its caller."""

import pytest

from edge.authority.revocations import Ban
from edge.protocol.refusals import Refusal
from tests.wire.depot import NOW_MS
from tests.wire.messages import ALICE, BOB, HOUR_MS, After, Draft, revocation

LATE = {"permit.issued_at_ms": After(-2000), "permit.expires_at_ms": After(-1000)}
SHORT = {"proposal.payload.step_ms": 500}  # two steps, so it is over in a second


def test_no_order_passes_on_an_untrusted_clock(gateway):
    gateway.now_ms = None
    assert gateway.order(Draft(NOW_MS).order()) == "clock_untrusted"


def test_a_repeat_needs_no_ruling_but_a_higher_permit_does(gateway):
    draft = Draft(NOW_MS)
    gateway.order(draft.order())
    assert gateway.authority.judge(draft.order(), NOW_MS) is None
    assert not gateway.authority.judge(draft.reissued(1).order(), NOW_MS).late


def test_a_plan_is_let_go_at_its_end_and_a_repeat_does_not_bring_it_back(gateway):
    draft = Draft(NOW_MS).changed(SHORT)
    gateway.order(draft.order())
    assert gateway.authority.drop_finished(NOW_MS + 999) == []
    assert [plan.digest for plan in gateway.authority.drop_finished(NOW_MS + 1000)] == [draft.digest]
    gateway.now_ms += 1000
    assert (gateway.order(draft.order()), gateway.permits) == ("accepted", [])


def test_a_late_permit_needs_a_ruling_only_once(gateway):
    order = Draft(NOW_MS).changed(LATE).order()
    ruling = gateway.authority.judge(order, NOW_MS)
    assert ruling.late
    gateway.authority.apply(ruling)
    with pytest.raises(Refusal, match="expired"):
        gateway.authority.judge(order, NOW_MS)


def test_a_late_permit_is_ruled_on_until_max_hold_s_after_its_issue(gateway):
    order = Draft(NOW_MS).order()
    assert gateway.authority.judge(order, NOW_MS + HOUR_MS).late
    with pytest.raises(Refusal, match="expired"):
        gateway.authority.judge(order, NOW_MS + HOUR_MS + 1)


def test_a_late_order_does_not_use_up_its_envelopes_id(gateway):
    assert gateway.order(Draft(NOW_MS - 1, envelope_id="e").changed(LATE).order()) == "expired"
    assert gateway.order(Draft(NOW_MS, envelope_id="e").order()) == "accepted"


def test_a_full_gateway_still_takes_a_renewal(gateway):
    drafts = [Draft(NOW_MS) for _ in range(64)]
    assert {gateway.order(draft.order()) for draft in drafts} == {"accepted"}
    assert gateway.order(Draft(NOW_MS).order()) == "busy"
    assert gateway.order(drafts[0].reissued(1).renewal()) == "accepted"


def test_a_revocation_returns_the_plans_that_it_ends_and_is_then_known(gateway):
    inside, outside = Draft(NOW_MS, envelope_id="e"), Draft(NOW_MS)
    gateway.order(inside.order())
    gateway.order(outside.order())
    ban = Ban("envelope", "e")
    assert ban not in gateway.authority.revocations
    assert [plan.digest for plan, _ in gateway.authority.revoke(ban)] == [inside.digest]
    assert ban in gateway.authority.revocations
    assert gateway.permits == [outside.permit_digest]


def test_a_bare_renewal_of_a_revoked_plan_is_told_to_stop(gateway):
    draft = Draft(NOW_MS)
    gateway.order(draft.order())
    gateway.revoke(draft.revocation())
    assert gateway.order(draft.reissued(1).renewal()) == "revoked"


def test_a_revocation_dated_at_the_end_of_time_can_still_be_stored(gateway):
    body = gateway.authority.keyring.verify_revocation(revocation(2**63 - 1, all=True)).body
    assert Ban.of(body).subject == 2**63 - 1  # the largest integer that SQLite holds


def test_a_renewal_may_borrow_a_held_envelope_but_no_other_grant(gateway):
    gateway.order(Draft(NOW_MS).order())
    assert gateway.order(Draft(NOW_MS, envelope_id="e").order(without=["grant"])) == "unknown_proposal"
    gateway.order(Draft(NOW_MS, envelope_id="e").changed({"approvers": [ALICE, BOB]}).order())
    assert gateway.order(Draft(NOW_MS, envelope_id="e").order(without=["grant"])) == "accepted"


def test_a_renewal_in_full_does_not_decode_the_proposal_again(gateway):
    draft = Draft(NOW_MS)
    gateway.order(draft.order())
    (held,) = gateway.authority.plans
    assert gateway.authority.judge(draft.reissued(1).order(), NOW_MS).plan.schedule is held.schedule
