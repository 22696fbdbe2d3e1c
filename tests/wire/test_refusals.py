"""Every reason, from the real daemon, with a signed receipt and no change at the devices."""

import pytest

from tests.wire import faults
from tests.wire.depot import wait_for, wall_ms
from tests.wire.messages import FALSE_PLANE, After, Draft, digest, revocation


def assert_refused(depot, payload, reason):
    with depot.unchanged():
        receipt = depot.sender.receipt("order", payload)
    assert (receipt["result"], receipt["reason"]) == ("refused", reason)
    assert receipt["detail"].endswith(".")


@pytest.mark.parametrize(("reason", "changes"), faults.IN_SEQUENCE, ids=faults.REASONS)
def test_a_faulty_order_is_refused_and_journalled(depot, reason, changes):
    depot.sender.revoke(revocation(wall_ms(), envelope_id=faults.REVOKED_ENVELOPE_ID))
    depot.run(10)
    sound = Draft(wall_ms(), 30, envelope_id=reason).changed({"proposal.timescale": "REALTIME"})
    faulty = sound.changed(changes).order()
    assert_refused(depot, faulty, reason)
    refusals = [record for record in depot.journal("refusal") if record["subject"] == digest(faulty).hex()]
    assert [record["reason"] for record in refusals] == [reason]

    assert depot.sender.order(sound.reissued(1).order()) == "accepted"  # so the fault alone was the cause
    depot.settle(30)


def test_unknown_proposal(depot):
    draft = Draft(wall_ms())
    assert_refused(depot, draft.renewal(), "unknown_proposal")
    assert depot.sender.order(draft.order()) == "accepted"
    depot.settle(30)


def test_superseded(depot):
    assert_refused(depot, depot.run(30).reissued(-1, max_kw=5).order(), "superseded")


def test_a_forged_revocation_ends_nothing(depot):
    draft = depot.run(30)
    with depot.unchanged():
        assert depot.sender.revoke(draft.revocation(FALSE_PLANE)) == "bad_signature"


def test_busy_with_64_plans_but_not_for_a_renewal(depot):
    first = depot.run(10, {"proposal.timescale": "REALTIME", "proposal.created_at_ms": After(-1)})
    assert {depot.sender.order(Draft(wall_ms()).order()) for _ in range(63)} == {"accepted"}
    extra = Draft(wall_ms(), 50).changed({"proposal.timescale": "REALTIME"}).order()
    assert_refused(depot, extra, "busy")
    assert depot.sender.order(first.reissued(1).renewal()) == "accepted"
    assert depot.sender.revoke(first.revocation()) == "accepted"
    assert depot.sender.order(extra) == "accepted"
    depot.settle(50)


def test_store_failed(depot):
    depot.run(10)
    order = Draft(wall_ms(), 30).order()
    with depot.store_locked():
        assert_refused(depot, order, "store_failed")
        assert "locked" in depot.status()["store_error"]
    wait_for(lambda: depot.sender.order(order) == "accepted", "the order to be accepted")
    depot.settle(30)
