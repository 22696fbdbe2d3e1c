"""Repeats and forgeries fill neither the link nor the disk, and do not keep good messages out."""

import time

import msgpack
import pytest

from edge.authority.keyring import Keyring
from edge.uplink.screen import Screen, Sort
from tests.wire.depot import NOW_MS, wall_ms
from tests.wire.messages import ALICE, BOB, FALSE_PLANE, HOUR_MS, PLANE, STRANGER, Draft, digest

BURST, PER_S = 20, 5


@pytest.fixture
def screen(site):
    return Screen(Keyring(site.id, site.trust.keys))


def passed(screen, payload, now_s):
    return sum(screen.sort("order", payload, now_s) is not None for _ in range(50))


def test_forgeries_get_a_burst_and_then_a_trickle(screen):
    assert [passed(screen, b"junk", now_s) for now_s in (0, 0, 1, 1000)] == [BURST, 0, PER_S, BURST]
    assert screen.dropped == 200 - 2 * BURST - PER_S


def test_no_sort_of_noise_uses_up_the_allowance_of_another(screen):
    answered, unanswered = Draft(NOW_MS).order(), Draft(NOW_MS).order()
    assert [screen.sort("order", each, 0) for each in (answered, unanswered)] == [Sort.NEW] * 2
    screen.note_final_answer(digest(answered))
    assert [passed(screen, each, 0) for each in (b"junk", answered, unanswered)] == [BURST] * 3
    assert screen.sort("revocation", Draft(NOW_MS).revocation(), 0) is Sort.NEW


def test_a_repeat_is_known_by_what_is_signed(screen):
    draft = Draft(NOW_MS)
    screen.sort("order", draft.order(), 0)
    screen.note_final_answer(digest(draft.order()))
    reordered = msgpack.packb(dict(reversed(msgpack.unpackb(draft.order()).items())))
    padded = draft.changed({"permitters": [STRANGER, PLANE]}).order()
    assert [screen.sort("order", each, 0) for each in (reordered, padded)] == [Sort.REPEAT] * 2


def test_a_stripped_copy_does_not_make_the_whole_order_a_repeat(screen):
    whole = Draft(NOW_MS).changed({"approvers": [ALICE, BOB]})
    copies = [whole.changed({"approvers": [ALICE]}).order(), whole.renewal(), whole.order()]
    assert [screen.sort("order", each, 0) for each in copies] == [Sort.NEW] * 3


def flood(depot, name, payloads):
    """Returns the receipts for them, and how many the allowance had room for."""
    since, started_s = len(depot.sender.heard()), time.monotonic()
    for payload in payloads:
        depot.sender.publish(name, payload)
    assert depot.sender.order(Draft(wall_ms()).renewal()) == "unknown_proposal"  # it comes behind them all
    depot.pass_cycles()
    subjects = set(map(digest, payloads))
    receipts = [each for each in depot.sender.bodies("receipt", since) if each["subject"] in subjects]
    return receipts, BURST + PER_S * (time.monotonic() - started_s) + 1


def test_repeats_are_answered_within_the_limit_and_not_journalled(depot):
    kept, revoked = depot.run(10), depot.run(30)
    assert depot.sender.revoke(revoked.revocation()) == "accepted"
    depot.settle(10)
    for name, payload in (("order", kept.order()), ("revocation", revoked.revocation())):
        with depot.unchanged():
            receipts, room = flood(depot, name, [payload] * 500)
        assert len(receipts) <= room
        assert depot.sender.receipt(name, payload)["result"] == "accepted"
        records = depot.journal("admission") + depot.journal("revocation") + depot.journal("refusal")
        assert [record["subject"] for record in records].count(digest(payload).hex()) == 1


def test_a_flood_of_forgeries_is_thinned_and_a_revocation_behind_it_works(depot):
    draft = depot.run(30)
    forgeries = [Draft(wall_ms(), -80).changed({"permitters": [FALSE_PLANE]}).order() for _ in range(600)]
    with depot.unchanged():
        receipts, room = flood(depot, "order", forgeries)
    assert BURST <= len(receipts) <= room
    assert {receipt["reason"] for receipt in receipts} == {"bad_signature"}
    assert BURST / 2 < sum(each["reason"] == "bad_signature" for each in depot.journal("refusal")) < 2 * BURST

    for forgery in forgeries:
        depot.sender.publish("revocation", forgery)
    assert depot.sender.revoke(draft.revocation()) == "accepted"
    depot.settle(0)
    assert depot.status()["link"]["dropped"] >= len(forgeries) - room


def test_a_hoard_of_old_orders_does_not_fill_the_journal(depot):
    old = Draft(wall_ms() - 2 * HOUR_MS)
    assert {depot.sender.order(old.reissued(after_ms).order()) for after_ms in range(100)} == {"expired"}
    assert sum(record["reason"] == "expired" for record in depot.journal("refusal")) < 2 * BURST


def test_only_a_small_revocation_goes_ahead_unscreened_and_only_with_no_noise_about(screen):
    revocation = Draft(NOW_MS).revocation()
    assert screen.may_go_ahead("revocation", revocation, 0)
    assert not screen.may_go_ahead("order", revocation, 0)
    assert not screen.may_go_ahead("revocation", bytes(1025), 0)
    screen.sort("order", b"junk", 0)
    assert [screen.may_go_ahead("revocation", revocation, now_s) for now_s in (0.1, 0.3)] == [False, True]


def test_forged_revocations_change_nothing_and_get_one_receipt_each_within_the_limit(depot):
    draft = depot.run(30)
    true = msgpack.unpackb(draft.revocation())
    forgeries = [
        msgpack.packb(true | {"sigs": [true["sigs"][0] | {"sig": number.to_bytes(64)}]})
        for number in range(300)
    ]
    time.sleep(BURST / PER_S)  # for the noise of other tests to die down
    with depot.unchanged():
        answers, room = flood(depot, "revocation", forgeries)  # the first goes ahead, for control to refuse
    subjects = [each["subject"] for each in answers]
    assert digest(forgeries[0]) in subjects
    assert BURST <= len(subjects) == len(set(subjects)) <= room
    assert {each["reason"] for each in answers} == {"bad_signature"}
    assert depot.sender.revoke(draft.revocation()) == "accepted"
    depot.settle(0)


def test_a_burst_of_true_revocations_is_taken_whole_and_in_order(depot):
    revocations = [Draft(wall_ms()).revocation() for _ in range(200)]
    for revocation in revocations:
        depot.sender.publish("revocation", revocation)
    sent = [digest(revocation).hex() for revocation in revocations]
    assert [record["subject"] for record in depot.journal("revocation") if record["subject"] in sent] == sent
