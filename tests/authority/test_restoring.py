"""A new authority goes on from what the last one had stored."""

import msgpack
import pytest

from edge.authority.authority import HighestPermit, Memory, StoredOrder
from edge.authority.revocations import Ban
from tests.wire.depot import EVERYONE, NOW_MS, PaperGateway, paper_site, trust
from tests.wire.messages import BOB, PLANE, Draft


def stored(draft):
    proposal_bytes = msgpack.packb(draft.parts["proposal"])
    return StoredOrder(draft.digest, draft.permit_digest, draft.order(without=["proposal"]), proposal_bytes)


def test_a_stored_order_is_held_again(gateway):
    draft = Draft(NOW_MS)
    assert gateway.authority.restore(Memory(orders=[stored(draft)])) == {}
    assert gateway.permits == [draft.permit_digest]


def test_what_is_stored_of_an_order_is_all_but_its_proposal(gateway):
    draft = Draft(NOW_MS)
    gateway.order(draft.order())
    parts = msgpack.unpackb(gateway.authority.plans[0].as_renewal())
    assert {key: part for key, part in parts.items() if part} == msgpack.unpackb(stored(draft).renewal)


CHANGED_SITES = {
    "its approver's key was removed": ("unknown_key", trust(BOB, PLANE)),
    "more approvers are needed": ("not_approved", trust(*EVERYONE, approvals_needed=2)),
    "permits must be shorter": ("too_long", trust(*EVERYONE, max_permit_s=599)),
}


@pytest.mark.parametrize(("reason", "settings"), CHANGED_SITES.values(), ids=CHANGED_SITES)
def test_an_order_that_the_site_file_no_longer_allows_is_dropped(reason, settings):
    gateway, draft = PaperGateway(paper_site(trust=settings)), Draft(NOW_MS)
    dropped = gateway.authority.restore(Memory(orders=[stored(draft)]))
    assert {order: refusal.reason for order, refusal in dropped.items()} == {stored(draft): reason}
    assert gateway.permits == []


def test_a_revocation_still_ends_a_stored_order_and_its_replay(gateway):
    draft = Draft(NOW_MS)
    gateway.authority.restore(Memory(orders=[stored(draft)], bans=[Ban("proposal", draft.digest)]))
    assert (gateway.order(draft.order()), gateway.permits) == ("revoked", [])


def test_an_envelopes_id_stays_used(gateway):
    gateway.authority.restore(Memory(envelope_digests={"e": bytes(32)}))
    assert gateway.order(Draft(NOW_MS, envelope_id="e").order()) == "digest_mismatch"


def test_the_highest_permit_is_remembered_and_may_be_sent_again_if_its_plan_was_lost(gateway):
    lower = Draft(NOW_MS)
    higher = lower.reissued(1)
    highest = HighestPermit.of(gateway.authority.judge(higher.order(), NOW_MS).plan)
    gateway.authority.restore(Memory(highest=[highest]))
    assert gateway.order(lower.order()) == "superseded"
    assert (gateway.order(higher.order()), gateway.permits) == ("accepted", [higher.permit_digest])


def test_a_stored_order_that_a_late_permit_has_ended_is_dropped(gateway):
    lower = Draft(NOW_MS)
    highest = HighestPermit.of(gateway.authority.judge(lower.reissued(1).order(), NOW_MS).plan)
    dropped = gateway.authority.restore(Memory(orders=[stored(lower)], highest=[highest]))
    assert ([refusal.reason for refusal in dropped.values()], gateway.permits) == (["superseded"], [])
