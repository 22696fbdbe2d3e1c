"""Messages that arrive in time give the same authority in any order."""

import random
from itertools import permutations
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.wire.depot import NOW_MS, PaperGateway, wall_ms
from tests.wire.messages import HOUR_MS, After, Draft, revocation
from tests.wire.sender import TRY_AGAIN

pytestmark = pytest.mark.lasts(35)

SKEW_MS = 30_000


class Letter(NamedTuple):
    first_try: bytes
    in_full: bytes | None = None  # None for a revocation


def order(draft, without=()):
    return Letter(draft.order(without), draft.order())


def deliver(gateway, letters):
    """A letter that is told to try again comes back in full, after all the others."""
    again = []
    for letter in letters:
        if letter.in_full is None:
            assert gateway.revoke(letter.first_try) == "accepted"
        elif gateway.order(letter.first_try) in TRY_AGAIN:
            again.append(letter.in_full)
    for payload in again:
        assert gateway.order(payload) not in TRY_AGAIN


def story(now_ms, envelope_id):
    """Four plans, of which three are revoked, each in its own way. Also returns the permit that is left."""
    kept = Draft(now_ms, 60)
    renewed = kept.reissued(1, max_kw=25)
    urgent = {"proposal.timescale": "REALTIME"}
    named = Draft(now_ms, -10).changed(urgent)
    enveloped = Draft(now_ms, -20, envelope_id).changed(urgent)
    old = Draft(now_ms, -30).changed({**urgent, "proposal.created_at_ms": After(-HOUR_MS)})
    survivor = [order(kept), order(renewed, without=("proposal", "grant"))]
    doomed = [
        [order(named), Letter(named.revocation())],
        [order(enveloped), Letter(revocation(now_ms, envelope_id=envelope_id))],
        [order(old), Letter(revocation(now_ms - HOUR_MS, all=True))],
    ]
    return survivor, doomed, renewed.permit_digest


@pytest.mark.parametrize("left_out", range(3))
def test_every_order_of_six_messages(site, left_out):
    survivor, doomed, permit_digest = story(NOW_MS, "e")
    del doomed[left_out]
    for letters in permutations([*survivor, *doomed[0], *doomed[1]]):
        gateway = PaperGateway(site)
        deliver(gateway, letters)
        assert gateway.permits == [permit_digest]


@st.composite
def histories(draw):
    """Letters, and the permits that the protocol says must be left, worked out from the set alone."""
    ages_ms, envelope_ids = st.integers(0, 3), ["e", "f"]
    revoked_ids = draw(st.lists(st.sampled_from(envelope_ids), max_size=1))
    revoked_ages_ms = draw(st.lists(st.integers(2, 4), max_size=2))
    letters = [Letter(revocation(NOW_MS, envelope_id=each)) for each in revoked_ids]
    letters += [Letter(revocation(NOW_MS - SKEW_MS - age_ms, all=True)) for age_ms in revoked_ages_ms]
    left = set()
    for number in range(draw(st.integers(1, 4))):
        envelope_id, age_ms = draw(st.sampled_from([None, *envelope_ids])), draw(ages_ms)
        plan = Draft(NOW_MS, envelope_id=envelope_id)
        plan = plan.changed({"proposal.id": str(number), "proposal.created_at_ms": After(-age_ms)})
        permits = []
        for max_kw in range(draw(st.integers(1, 3))):
            permit = plan.reissued(-draw(ages_ms), max_kw)
            if envelope_id is None:  # a renewal may come with a new approval
                permit = permit.changed({"grant.issued_at_ms": After(-draw(ages_ms))})
            letters.append(order(permit, without=draw(st.sets(st.sampled_from(["proposal", "grant"])))))
            permits.append((permit.parts["permit"]["issued_at_ms"], permit.permit_digest))
        if draw(st.integers(0, 4)) == 4:
            letters.append(Letter(plan.revocation()))
        elif envelope_id not in revoked_ids and all(age_ms < cutoff for cutoff in revoked_ages_ms):
            left.add(max(permits)[1])
    repeats = draw(st.lists(st.sampled_from(letters), max_size=4))
    return letters + repeats, left


@settings(max_examples=200)
@given(histories(), st.randoms(use_true_random=True))
def test_any_history_leaves_the_highest_permit_of_each_unrevoked_plan(site, history, dice):
    letters, left = history
    rankings = set()
    for _ in range(3):
        gateway = PaperGateway(site)
        deliver(gateway, dice.sample(letters, len(letters)))
        assert set(gateway.permits) == left
        rankings.add(tuple(gateway.permits))
    assert len(rankings) == 1


@pytest.mark.parametrize("seed", range(6))
def test_the_battery_ends_up_the_same(depot, seed):
    survivor, doomed, permit_digest = story(wall_ms(), f"envelope {seed}")
    letters = 2 * [*survivor, *(letter for pair in doomed for letter in pair)]
    random.Random(seed).shuffle(letters)
    deliver(depot.sender, letters)
    depot.settle(25)
    assert depot.status()["permits"] == [permit_digest.hex()]
