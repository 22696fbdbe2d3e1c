"""What kill -9 must not undo. Each start takes seconds, so each is used for several things."""

from uuid import uuid4

from pytest import approx

from edge.daemon import admin
from edge.plane import Step
from tests.operating.support import edge, edge_json, wait_for
from tests.switching.live import CLOSE_FEEDER, OPEN_FEEDER, open_spur
from tests.wire.messages import digest


def wait_for_receipt(live, sent, since):
    def answers():
        receipts = live.sender.bodies("receipt", since)
        return [receipt["result"] for receipt in receipts if receipt["subject"] == digest(sent.order)]

    assert wait_for(answers, "the retained order to be answered")[0] == "accepted"


def test_a_sequence_goes_on_after_a_kill_between_steps_and_tags_counts_times_and_heat_survive(live):
    site, first = live.rig.site_path, open_spur("rationed", id=str(uuid4()))
    before = live.status()["switchgear"]["rationed"]["operations_today"]
    live.gear["resting"].closed = False
    meter = live.rig.plant.meters["vy"]
    meter.forced = {"voltage_v": 230.0}
    isolation = OPEN_FEEDER, Step("dl", "open"), Step("da", "open", ["x"])
    sent = live.send(first, *isolation, Step("ey", "closed"))
    live.wait_until(sent, steps_done=4, rule="voltage_present")
    assert edge("tag", site, "cb", "--reason", "hung before").exit_code == 0
    assert live.journal("tag")[-1]["device"] == "cb"

    oil_c = live.status()["network"]["transformers"]["t1"]["top_oil_c"]

    live.daemon.kill()
    live.rig.plant.feeder.load_scale = 0.01
    assert not edge_json("tag", site, "db", "--reason", "hung meanwhile")["daemon_running"]
    assert edge("tag", site, "bd", "--reason", "a slip").exit_code == 2
    assert edge("tag", site, "ca", "--reason", "lifted again").exit_code == 0
    assert not edge_json("untag", site, "ca")["daemon_running"]
    assert edge("untag", site, "ca").exit_code == 2
    assert edge_json("read", site)["breaker"]["position"] == 1
    meter.forced = {}
    live.start()

    live.assert_done(sent)
    assert live.commands == {step.target: ["open"] for step in (first, *isolation)} | {"ey": ["closed"]}
    status = live.status()
    # Had it forgotten, it would start from the steady state at next to no load, which is 2 K cooler.
    assert status["network"]["transformers"]["t1"]["top_oil_c"] == approx(oil_c, abs=0.2)
    live.rig.plant.feeder.load_scale = 1
    assert {name: tag["reason"] for name, tag in status["tags"].items()} == {
        "cb": "hung before",
        "db": "hung meanwhile",
    }
    assert status["switchgear"]["rationed"]["operations_today"] == before + 1
    live.assert_halted(live.send(Step("db", "closed")), rule="tagged")
    live.assert_halted(live.send(Step("rationed", "closed")), rule="operations")
    live.assert_halted(live.send(Step("rationed", "closed", id=first.id)), cause="id_used")
    resting = live.send(Step("resting", "closed"))
    live.wait_until(resting, rule="min_off_time")
    live.revoke(resting)
    for name in status["tags"]:
        edge("untag", site, name)


def test_a_retained_order_is_tried_once_at_most_across_a_kill_and_a_restart(live):
    """The breaker has its command but has not moved, so by position alone the step would run again."""
    refused = live.send(OPEN_FEEDER._replace(de_energises=[]))
    live.assert_halted(refused, rule="wrong_switch")
    live.gear["breaker"].stuck = True
    sent = live.draft(OPEN_FEEDER, CLOSE_FEEDER)
    before = live.status()["switchgear"]["breaker"]["operations_today"]
    live.sender.publish("order", sent.order, retain=True)
    wait_for(lambda: live.commands, "the command")
    live.daemon.kill()
    live.gear["breaker"].stuck = False

    since = len(live.sender.heard())
    live.start()
    wait_for_receipt(live, sent, since)
    live.assert_halted(sent, cause="unknown_outcome", commanded=True, steps_done=0)
    assert live.progress(refused)["rule"] == "wrong_switch"
    assert live.status()["switchgear"]["breaker"]["operations_today"] == before + 1
    other = live.send(Step("db", "closed"))
    live.pass_cycles()
    assert live.commands == {"breaker": ["open"]}, "nothing may move while the breaker still might"
    live.revoke(other)

    live.daemon.kill()
    since = len(live.sender.heard())
    live.start()
    wait_for_receipt(live, sent, since)
    wait_for(
        lambda: any(halt["proposal_digest"] == sent.digest for halt in live.sender.bodies("halt", since)),
        "the halt to be reported on the new connection",
    )
    live.pass_cycles()
    assert live.commands == {"breaker": ["open"]}
    live.sender.publish("order", b"", retain=True)
    assert edge("journal", "verify", live.rig.site_path).exit_code == 0


def test_a_restart_waits_for_the_step_in_flight_and_leaves_the_next_to_its_successor(live):
    sent = live.hold_mid_travel("breaker", OPEN_FEEDER, CLOSE_FEEDER)
    run = admin.ask(live.daemon.state_dir, "restart", timeout_s=600)["run"]
    live.pass_cycles()
    assert live.status()["run"] == run
    live.gear["breaker"].jams = False
    live.assert_done(sent)
    assert [each["kind"] for each in live.journal("step", "start")[-3:]] == ["step", "start", "step"]
    live.daemon.wait_for_link()
