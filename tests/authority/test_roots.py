"""The rules for what root keys send, with no daemon."""

from itertools import permutations

import pytest

from edge.authority.revocations import Ban, Origin, Revocations
from edge.authority.roots import Roots
from edge.protocol.messages import Revocation
from edge.protocol.refusals import Refusal
from edge.protocol.upkeep import ROOT_UPDATES, Curves, Keys
from tests.wire.depot import NOW_MS, PaperGateway, paper_site, trust
from tests.wire.messages import (
    ALICE,
    BOB,
    HOUR_MS,
    PLANE,
    ROOT,
    STANDBY,
    STRANGER,
    Draft,
    Signer,
    key_set,
    upkeep,
)

SECOND, THIRD = Signer("second", "root"), Signer("third", "root")
CREW = (ALICE, BOB, PLANE)


@pytest.fixture(scope="module")
def two_roots():
    return paper_site(trust=trust(*CREW, ROOT, SECOND, root_threshold=2))


def send(roots, name, payload):
    try:
        if roots.judge(ROOT_UPDATES[name], payload):
            roots.apply(name, payload)
    except Refusal as refusal:
        return refusal.reason.value
    return "accepted"


def ids(roots):
    return {key["id"] for key in roots.keyring.listing()}


def curves(version, signers=(ROOT,), **by_device):
    return upkeep("curves", signers, issued_at_ms=NOW_MS, version=version, curves=by_device)


KEY_SETS = {
    "both roots": ("accepted", (*CREW, ROOT, SECOND), (ROOT, SECOND), 2),
    "one root of two": ("not_approved", (*CREW, ROOT), (ROOT,), 1),
    "one root twice": ("not_approved", (*CREW, ROOT), (ROOT, ROOT), 1),
    "other roles making up the number": ("not_approved", (*CREW, ROOT), (ROOT, ALICE, PLANE), 1),
    "one root, and one yet to be added": ("unknown_key", (ROOT, THIRD), (ROOT, THIRD), 2),
    "a stranger": ("unknown_key", (THIRD,), (THIRD,), 1),
    "new roots that have not signed": ("not_approved", (*CREW, THIRD), (ROOT, SECOND), 1),
    "too few of the new roots": ("not_approved", (*CREW, ROOT, THIRD), (ROOT, SECOND), 2),
    "old and new roots": ("accepted", (*CREW, THIRD), (ROOT, SECOND, THIRD), 1),
    "no root at all": ("not_approved", CREW, (ROOT, SECOND), 1),
    "no approver or permit key left": ("accepted", (ROOT,), (ROOT, SECOND), 1),
    "a key twice": ("malformed", (ROOT, ROOT), (ROOT, SECOND), 1),
    "a key in two roles": ("malformed", (ROOT, Signer("root", "permit")), (ROOT, SECOND), 1),
}


@pytest.mark.parametrize(("answer", "members", "signers", "threshold"), KEY_SETS.values(), ids=KEY_SETS)
def test_a_key_set_needs_the_threshold_of_the_old_roots_and_the_new(
    two_roots, answer, members, signers, threshold
):
    roots = Roots(two_roots, {})
    before = ids(roots)
    assert send(roots, "keys", key_set(NOW_MS, 1, members, signers, root_threshold=threshold)) == answer
    assert ids(roots) == ({each.id for each in members} if answer == "accepted" else before)


@pytest.mark.parametrize("versions", list(permutations([1, 2, 5])))
def test_the_highest_version_holds_whatever_the_order(site, versions):
    roots, members = Roots(site, {}), {1: ALICE, 2: BOB, 5: STANDBY}
    for count, version in enumerate(versions * 2, 1):
        answer = send(roots, "keys", key_set(NOW_MS, version, (ROOT, members[version])))
        assert answer == ("accepted" if version == max(versions[:count]) else "superseded")
    assert (ids(roots), roots.version(Keys)) == ({"root", "standby"}, 5)


def test_a_version_is_used_once_and_a_removed_root_has_no_say(site):
    roots, handover = Roots(site, {}), key_set(NOW_MS, 1, (SECOND,), (ROOT, SECOND))
    assert [send(roots, "keys", handover) for _ in range(2)] == ["accepted"] * 2
    assert send(roots, "keys", key_set(NOW_MS, 1, (SECOND, STRANGER), (SECOND,))) == "superseded"
    assert send(roots, "keys", key_set(NOW_MS, 2, (ROOT,))) == "unknown_key"


def test_a_site_file_takes_the_keys_back_only_with_a_version_that_is_as_high():
    held = {"keys": key_set(NOW_MS, 3, (ROOT, STANDBY))}
    assert ids(Roots(paper_site(trust=trust(*CREW, version=2)), held)) == {"root", "standby"}
    roots = Roots(paper_site(trust=trust(*CREW, ROOT, version=3)), held)
    assert (ids(roots), roots.version(Curves)) == ({"alice", "bob", "plane", "root"}, 0)
    assert (
        send(Roots(paper_site(trust=trust(*CREW, ROOT, version=3)), {}), "keys", held["keys"]) == "superseded"
    )
    assert send(roots, "keys", held["keys"]) == "superseded"


CURVES = {
    "good": ("accepted", {"battery": [[0, 1], [2.5, 0]]}),
    "one point": ("accepted", {"battery": [[0, 0]]}),
    "16 points in an hour": ("accepted", {"battery": [[240 * point, 0] for point in range(16)]}),
    "none": ("accepted", {}),
    "of a meter": ("unknown_target", {"meter": [[0, 0]]}),
    "empty": ("malformed", {"battery": []}),
    "17 points": ("malformed", {"battery": [[second, 0] for second in range(17)]}),
    "a triple": ("malformed", {"battery": [[0, 0, 0]]}),
    "rising": ("malformed", {"battery": [[0, 0.5], [1, 1], [2, 0]]}),
    "below zero": ("malformed", {"battery": [[0, 1], [1, -1], [2, 0]]}),
    "never arriving": ("malformed", {"battery": [[0, 1], [1, 0.5]]}),
    "not a number": ("malformed", {"battery": [[0, float("nan")], [1, 0]]}),
    "over an hour": ("too_long", {"battery": [[0, 1], [3601, 0]]}),
}


@pytest.mark.parametrize(("answer", "by_device"), CURVES.values(), ids=CURVES)
def test_curves_are_checked_as_a_site_files_are(site, answer, by_device):
    roots = Roots(site, {})
    assert send(roots, "curves", curves(1, **by_device)) == answer
    assert roots.version(Curves) == (answer == "accepted")


def test_removing_a_root_voids_its_curves_and_frees_their_version(site):
    roots = Roots(site, {})
    assert send(roots, "curves", curves(2**62, battery=[[0, 1], [3600, 0]])) == "accepted"
    assert send(roots, "keys", key_set(NOW_MS, 1, (SECOND,), (ROOT, SECOND))) == "accepted"
    assert roots.in_force(Curves) is None
    assert send(roots, "curves", curves(1, (SECOND,))) == "accepted"


def test_removing_a_root_lets_no_older_update_come_back():
    site = paper_site(trust=trust(*CREW, ROOT, SECOND))
    roots, older, newer = Roots(site, {}), curves(1), curves(2, (SECOND,))
    assert [send(roots, "curves", each) for each in (older, newer, older)] == [
        "accepted",
        "accepted",
        "superseded",
    ]
    assert send(roots, "keys", key_set(NOW_MS + 1, 1, (ROOT,))) == "accepted"
    assert send(roots, "curves", older) == "superseded"
    removed_in_the_site_file = Roots(paper_site(trust=trust(*CREW, ROOT)), {"curves": newer})
    assert send(removed_in_the_site_file, "curves", older) == "superseded"


@pytest.mark.parametrize(
    ("removed", "survivors"),
    [(ALICE, {"bob", "both"}), (BOB, {"alice", "both", "standby"}), (PLANE, {"standby"})],
)
def test_removing_a_key_ends_just_the_plans_that_need_it(site, gateway, removed, survivors):
    signers = {"alice": {}, "bob": {"approvers": [BOB]}, "both": {"approvers": [ALICE, BOB]}}
    for name, changes in (signers | {"standby": {"permitters": [STANDBY]}}).items():
        assert gateway.order(Draft(NOW_MS).changed({"proposal.id": name, **changes}).order()) == "accepted"
    members = [each for each in (*CREW, STANDBY, ROOT) if each != removed]
    ended = gateway.authority.trust(Roots(site, {"keys": key_set(NOW_MS, 1, members)}).keyring)
    plans = gateway.authority.plans
    assert ({plan.proposal.id for plan in plans}, len(ended)) == (survivors, 4 - len(survivors))
    assert all(removed.id not in plan.grant.signers for plan in plans)


def test_a_plan_ends_if_too_few_of_its_approvers_are_left():
    site = paper_site(trust=trust(*CREW, ROOT, approvals_needed=2))
    gateway = PaperGateway(site)
    assert gateway.order(Draft(NOW_MS).changed({"approvers": [ALICE, BOB]}).order()) == "accepted"
    ((_, refusal),) = gateway.authority.trust(
        Roots(site, {"keys": key_set(NOW_MS, 1, (ALICE, PLANE))}).keyring
    )
    assert (refusal.reason, gateway.permits) == ("not_approved", [])


@pytest.mark.parametrize("overtaker", ["keys", "time_reset"])
def test_an_order_on_its_way_to_disk_is_overtaken(site, gateway, overtaker):
    authority = gateway.authority
    ruling = authority.judge(Draft(NOW_MS).order(), NOW_MS)
    if overtaker == "keys":
        authority.trust(Roots(site, {"keys": key_set(NOW_MS, 1, (BOB, PLANE))}).keyring)
    else:
        authority.void_permits(NOW_MS)
    assert authority.apply(ruling).reason == {"keys": "unknown_key", "time_reset": "superseded"}[overtaker]
    assert gateway.permits == []


def everything(issued_at_ms):
    return Revocation(site="depot", issued_at_ms=issued_at_ms, reason="", all=True)


def is_banned(revocations, created_at_ms):
    return revocations.refusal(Origin(bytes(32), created_at_ms, None)) is not None


@pytest.mark.parametrize("kind", ["created_until_ms", "made_until_ms"])
def test_a_cutoff_is_lowered_to_the_updates_own_time_in_whatever_order_the_bans_are_read(kind):
    first = Revocations()
    first.add(poison := Ban(kind, NOW_MS + HOUR_MS))
    for bans in permutations([poison, *first.lowering(NOW_MS)]):
        revocations = Revocations()
        for ban in bans:
            revocations.add(ban)
        assert (is_banned(revocations, NOW_MS), is_banned(revocations, NOW_MS + 1)) == (True, False)


@pytest.mark.parametrize(("ahead_ms", "is_lowered"), [(-HOUR_MS, False), (30_000, False), (30_001, True)])
def test_only_a_revocation_that_is_dated_ahead_is_lowered(ahead_ms, is_lowered):
    revocations = Revocations()
    revocations.add(Ban.of(everything(NOW_MS + ahead_ms)))
    assert bool(revocations.lowering(NOW_MS)) == is_lowered


def test_a_ban_on_a_huge_envelope_id_is_small_and_ends_that_envelope_alone():
    revocations, huge = Revocations(), "e" * 1_000_000
    revocations.add(ban := Ban.of(Revocation(site="depot", issued_at_ms=0, reason="", envelope_id=huge)))
    assert len(ban.subject) == 32
    assert revocations.refusal(Origin(bytes(32), 0, huge)).reason == "revoked"
    assert revocations.refusal(Origin(bytes(32), 0, huge + "e")) is None


def test_a_lowered_revocation_is_void_until_its_date_comes():
    revocations, later_ms = Revocations(), NOW_MS + HOUR_MS
    revocations.add(revocations.ban_for(everything(later_ms), NOW_MS))
    for ban in revocations.lowering(NOW_MS):
        revocations.add(ban)
    revocations.add(revocations.ban_for(everything(later_ms), NOW_MS))
    assert not is_banned(revocations, NOW_MS + 1)
    revocations.add(revocations.ban_for(everything(later_ms), later_ms - 30_000))
    assert is_banned(revocations, later_ms + 30_000)


def test_a_cutoff_is_not_lowered_onto_one_that_has_been_lifted():
    revocations = Revocations()
    for ban in (Ban("lifted_ms", NOW_MS), Ban("created_until_ms", NOW_MS + HOUR_MS)):
        revocations.add(ban)
    for ban in revocations.lowering(NOW_MS):
        revocations.add(ban)
    assert (is_banned(revocations, NOW_MS), is_banned(revocations, NOW_MS + 2)) == (True, False)


def test_a_cutoff_stands_when_it_is_added_again_or_another_is_lifted():
    revocations = Revocations()
    for ban in (*[Ban("created_until_ms", NOW_MS)] * 2, Ban("lifted_ms", NOW_MS + 1)):
        revocations.add(ban)
    assert is_banned(revocations, NOW_MS)


def test_curves_lapse_when_the_threshold_rises_above_their_signers(site):
    roots = Roots(site, {"curves": curves(1)})
    assert roots.version(Curves) == 1
    assert (
        send(roots, "keys", key_set(NOW_MS, 1, (ROOT, SECOND), (ROOT, SECOND), root_threshold=2))
        == "accepted"
    )
    assert roots.in_force(Curves) is None


def test_lowering_leaves_the_other_bans_alone():
    revocations = Revocations()
    revocations.add(Ban("envelope", "e"))
    assert revocations.lowering(NOW_MS) == []
