"""What must outlast kill -9, a dead broker and a failing store."""

import pytest

from tests.wire.depot import open_depot, trust, wait_for, wall_ms
from tests.wire.messages import ALICE, BOB, HOUR_MS, PLANE, STANDBY, After, Draft, digest, revocation

pytestmark = pytest.mark.lasts(40)

DAY_MS = 24 * HOUR_MS
LOWER = {"permit.issued_at_ms": After(-3000)}
LATE = {"permit.issued_at_ms": After(-2000), "permit.expires_at_ms": After(-1000)}


def assert_never_moved(depot):
    wait_for(lambda: depot.battery.writes_kw, "a first write")
    depot.pass_cycles()
    assert set(depot.battery.writes_kw.copy()) == {0}


def test_a_renewed_plan_resumes_with_the_broker_down(depot):
    draft = depot.run(60)
    assert depot.sender.order(draft.reissued(1, max_kw=25).renewal()) == "accepted"
    depot.broker.kill()
    depot.crash_and_restart()
    depot.settle(25)
    status = depot.status()
    assert (status["mode"], status["link"]["connected"]) == ("PLAN", False)
    assert max(depot.battery.writes_kw.copy()) == 25

    depot.broker.start()
    assert depot.sender.order(draft.order()) == "superseded"
    assert depot.sender.order(draft.reissued(2).renewal()) == "accepted"
    depot.settle(60)


def test_a_lapsed_permit_resumes_in_hold(depot):
    draft = Draft(wall_ms(), 30)

    def renew_briefly():
        age_ms = wall_ms() - draft.now_ms
        brief = draft.reissued(age_ms).changed({"permit.expires_at_ms": After(age_ms + 1500)})
        return depot.sender.order(brief.order()) == "accepted"

    wait_for(renew_briefly, "a brief permit to arrive in time")
    wait_for(lambda: depot.status()["mode"] == "HOLD", "the permit to lapse")
    depot.crash_and_restart()
    depot.settle(30)
    assert depot.status()["mode"] == "HOLD"


def test_revoked_plans_stay_dead_through_retained_replay_and_restart(depot):
    old = depot.run(10, {"proposal.created_at_ms": After(-HOUR_MS)})
    enveloped, named, unseen = depot.run(20, envelope_id="ended"), depot.run(30), Draft(wall_ms(), 40)
    depot.sender.publish("order", named.order(), retain=True)
    for payload in (
        revocation(wall_ms() - HOUR_MS, all=True),
        revocation(wall_ms(), envelope_id="ended"),
        named.revocation(),
        unseen.revocation(),
    ):
        assert depot.sender.revoke(payload) == "accepted"
    depot.settle(0)
    replays = [each.order() for each in (old, enveloped, unseen, named.reissued(1))] + [named.renewal()]
    with depot.unchanged():
        assert {depot.sender.order(payload) for payload in replays} == {"revoked"}

    since = len(depot.sender.heard())
    depot.crash_and_restart()
    receipts = wait_for(lambda: depot.sender.bodies("receipt", since), "the retained order's answer")
    depot.sender.publish("order", b"", retain=True)
    assert {each["reason"] for each in receipts if each["subject"] == digest(named.order())} == {"revoked"}
    assert {depot.sender.order(payload) for payload in replays} == {"revoked"}
    assert_never_moved(depot)


def test_a_late_higher_permit_ends_the_lower_for_good(depot):
    lower = depot.run(30, LOWER)
    assert depot.sender.order(lower.changed(LATE).renewal()) == "expired"
    depot.settle(0)
    depot.crash_and_restart()
    assert depot.sender.order(lower.order()) == "superseded"
    assert_never_moved(depot)


def test_an_envelope_id_stays_used(depot):
    depot.run(30, envelope_id="once")
    depot.revoke_held_plans()
    depot.crash_and_restart()
    assert depot.sender.order(Draft(wall_ms(), envelope_id="once").order()) == "digest_mismatch"


@pytest.mark.parametrize(("name", "final_answer"), [("revocation", "accepted"), ("order", "expired")])
def test_an_ending_acts_at_once_but_has_no_final_answer_until_it_is_on_disk(depot, name, final_answer):
    draft = depot.run(30, LOWER)
    ending = draft.revocation() if name == "revocation" else draft.changed(LATE).order()
    send = depot.sender.revoke if name == "revocation" else depot.sender.order
    with depot.disk_refusing():
        assert send(ending) == "store_failed"
        depot.settle(0)
        assert send(ending) == "store_failed"
    wait_for(lambda: depot.status()["store_error"] is None, "the store to be written with no more asking")
    depot.crash_and_restart()
    assert_never_moved(depot)
    assert send(ending) == final_answer


def test_a_revocation_that_is_on_disk_stays_accepted_when_the_store_fails(depot):
    draft = depot.run(30)
    with depot.disk_refusing():
        assert depot.sender.revoke(draft.revocation()) == "store_failed"
    wait_for(lambda: depot.sender.revoke(draft.revocation()) == "accepted", "it to be on disk")
    with depot.disk_refusing():
        assert depot.sender.revoke(draft.revocation()) == "accepted"


@pytest.mark.parametrize("envelope_id", [None, "daily"])
def test_a_spent_energy_cap_stays_spent(depot, envelope_id):
    wait_for(lambda: wall_ms() % DAY_MS < DAY_MS - 50_000, "UTC midnight, which starts a new count, to pass")
    limits = "grant.bounds" if envelope_id else "grant.scope.limits"
    draft = Draft(wall_ms(), 72, envelope_id).changed({f"{limits}.battery.energy_kwh": 0.02})  # a second
    depot.battery.writes_kw.clear()
    assert depot.sender.order(draft.order()) == "accepted"
    wait_for(lambda: 72 in depot.battery.writes_kw.copy(), "the plan to start")
    depot.settle(0)
    with depot.unchanged():
        assert depot.sender.order(draft.reissued(1).renewal()) == "accepted"
    depot.crash_and_restart()
    assert depot.sender.order(draft.reissued(2).order()) == "accepted"
    assert_never_moved(depot)
    assert depot.status()["devices"]["battery"]["fallback"]["rule"] == "energy_cap"


def test_removing_a_key_ends_its_plans_but_not_its_revocations(mosquitto, tmp_path):
    with open_depot(tmp_path) as depot:
        depot.run(10)
        depot.run(20, {"approvers": [BOB]})
        depot.run(30, {"permitters": [STANDBY]})
        revoked = depot.run(40)
        assert depot.sender.revoke(revoked.revocation(STANDBY)) == "accepted"

        depot.crash_and_restart(trust=trust(ALICE, PLANE))
        depot.settle(10)
        assert max(depot.battery.writes_kw.copy()) == 10
        assert depot.sender.order(revoked.order()) == "revoked"
        assert [record["cause"] for record in depot.journal("ended")] == ["revoked", *["unknown_key"] * 2]
