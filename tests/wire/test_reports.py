"""Receipts, status and escalations, as a plane hears them. `Sender` verifies the signature of each."""

from contextlib import closing
from types import SimpleNamespace

from nacl.signing import SigningKey

from edge.daemon import reporter as reporter_module
from tests.wire.depot import wait_for, wall_ms
from tests.wire.messages import SITE_ID, Draft, digest
from tests.wire.sender import Sender


def wait_for_status(sender, since=0, **wanted):
    def matches():
        return [status for status in sender.bodies("status", since) if wanted.items() <= status.items()]

    return wait_for(matches, f"a status with {wanted}")[0]


def newcomer(depot):
    return closing(Sender(depot.broker.port, depot.daemon.state_dir / "gateway.pub"))


def test_a_receipt_names_the_payload_and_the_time(depot):
    before_ms, order = wall_ms(), Draft(wall_ms()).order()
    receipt = depot.sender.receipt("order", order)
    assert receipt.keys() == {"site", "run", "seq", "at_ms", "subject", "result"}
    assert (receipt["site"], receipt["subject"], receipt["result"]) == (SITE_ID, digest(order), "accepted")
    assert before_ms - 1000 <= receipt["at_ms"] <= wall_ms() + 1000


def test_a_status_tells_each_devices_mode_and_plan(depot):
    draft = depot.run(30)
    status = wait_for_status(depot.sender, permits=[draft.permit_digest])
    battery, spare = status["devices"]["battery"], status["devices"]["spare"]
    assert (status["mode"], battery["mode"], spare["mode"]) == ("PLAN", "PLAN", "SAFE")
    assert ("plan" in battery, spare) == (False, {"mode": "SAFE", "p_kw": 0, "soc": 50})

    higher = Draft(wall_ms(), None).changed({"proposal.timescale": "REALTIME"})
    assert depot.sender.order(higher.order()) == "accepted"
    status = wait_for_status(depot.sender, permits=[higher.permit_digest, draft.permit_digest])
    assert status["devices"]["battery"]["plan"] == 1


def test_a_change_brings_a_status_of_its_own(depot):
    """Timed statuses are ten seconds apart by their own stamps, so a smaller gap shows the other kind."""

    def gap_after_a_change_ms():
        draft = depot.run(30)
        started = wait_for_status(depot.sender, permits=[draft.permit_digest])
        since = len(depot.sender.heard())
        depot.revoke_held_plans()
        return wait_for_status(depot.sender, since, permits=[], mode="SAFE")["at_ms"] - started["at_ms"]

    assert wait_for(lambda: gap_after_a_change_ms() < 9000, "a status ahead of the timed one")


def test_a_status_is_due_on_connecting_on_change_and_every_ten_seconds():
    sent_at_s, time = [], SimpleNamespace(now_s=0)
    uplink = SimpleNamespace(publish=lambda *_: sent_at_s.append(time.now_s))
    clock = SimpleNamespace(stamp_ms=wall_ms, monotonic_s=lambda: time.now_s)
    reporter = reporter_module.Reporter(SITE_ID, 1, SigningKey.generate(), clock, uplink)
    for time.now_s, uplink.connected, uplink.connections, gist in [
        (0, False, 0, "idle"),
        (1, True, 1, "idle"),  # connected
        (10.9, True, 1, "idle"),
        (11, True, 1, "idle"),  # ten seconds on
        (11.1, True, 1, "busy"),  # changed, but too soon after the last
        (11.3, True, 1, "busy"),
        (12, True, 1, "busy"),
        (13, True, 2, "busy"),  # connected again
    ]:
        reporter.status(gist, dict)
    assert sent_at_s == [1, 11, 11.3, 13]


def test_the_status_is_retained_and_receipts_are_not(depot):
    draft = depot.run(30)
    wait_for_status(depot.sender, permits=[draft.permit_digest])
    with newcomer(depot) as sender:
        sender.order(draft.order())
        (retained,) = [heard for heard in sender.heard() if heard.retained]
    assert (retained.name, retained.body["permits"]) == ("status", [draft.permit_digest])


def test_a_broker_that_has_forgotten_the_status_is_sent_it_again(depot):
    depot.broker.kill()
    wait_for(lambda: not depot.status()["link"]["connected"], "the link to be missed")
    depot.broker.start()
    with newcomer(depot) as sender:
        assert wait_for_status(sender)["mode"] == "SAFE"


def test_run_rises_with_each_start_and_seq_with_each_message(depot):
    run = depot.sender.receipt("order", b"junk")["run"]
    depot.crash_and_restart()
    assert depot.sender.receipt("order", b"junk")["run"] == run + 1
    wait_for_status(depot.sender, run=run + 1)
    stamps = [(heard.body["run"], heard.body["seq"]) for heard in depot.sender.heard() if not heard.retained]
    assert stamps == sorted(set(stamps))


def test_only_the_escalate_policy_asks_for_a_person(depot):
    since = len(depot.sender.heard())
    corrected = Draft(wall_ms(), 60).reissued(0, max_kw=25)
    assert depot.sender.order(corrected.order()) == "accepted"
    depot.settle(25)
    escalated = corrected.reissued(1, max_kw=25).changed({"permit.on_violation": "escalate"})
    with depot.unchanged():
        assert depot.sender.order(escalated.renewal()) == "accepted"
        first = wait_for(lambda: depot.sender.bodies("escalation", since), "an escalation")[0]
    wanted = {"device": "battery", "rule": "permit_kw", "element": "battery", "limit": 25, "value": 60}
    wanted |= {"action": "escalate", "proposal_digest": escalated.digest}
    assert (wanted | {"permit_digest": escalated.permit_digest}).items() <= first.items()
    later = depot.sender.bodies("escalation", since)[1:]
    assert all(each["at_ms"] - first["at_ms"] >= 9_000 for each in later)
