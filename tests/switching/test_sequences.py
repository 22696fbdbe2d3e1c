"""Steps, from a signed order to the switchgear, through the real daemon."""

import math
import re
from pathlib import Path
from uuid import uuid4

from edge import plane
from edge.plane import Step
from tests.operating.support import edge, edge_json, wait_for
from tests.switching.live import CLOSE_FEEDER, OPEN_FEEDER, open_spur
from tests.wire.depot import wall_ms

TAKE_OUT = (
    OPEN_FEEDER,
    Step("dl", "open"),
    Step("da", "open", ["x"]),
    Step("ex", "closed"),
    Step("ey", "closed"),
    Step("door", "open"),
)
PUT_BACK = tuple(Step(step.target, "open" if step.to == "closed" else "closed") for step in TAKE_OUT[::-1])
TRANSFER = Step("tie", "closed"), Step("breaker", "open")


def test_a_bay_is_taken_out_for_work_and_put_back_in_order(live):
    sent = live.send(*TAKE_OUT, *PUT_BACK)
    live.assert_done(sent)
    assert live.commands == {
        out.target: [out.to, back.to] for out, back in zip(TAKE_OUT, PUT_BACK[::-1], strict=True)
    }
    records = [
        each for each in live.journal("step", "step_done") if each["proposal_digest"] == sent.digest.hex()
    ]
    assert [(each["kind"], each["target"], each["to"]) for each in records] == [
        (kind, step.target, step.to) for step in TAKE_OUT + PUT_BACK for kind in ("step", "step_done")
    ]


def test_neither_a_step_nor_another_sequence_starts_before_the_position_confirms_the_last(live):
    first = live.hold_mid_travel("db", Step("db", "closed"), Step("da", "open"))
    second = live.send(OPEN_FEEDER)
    live.pass_cycles()
    assert live.commands == {"db": ["closed"]}
    assert live.status()["switchgear"]["db"]["position"] == "between"
    assert [live.progress(sent)["state"] for sent in (first, second)] == ["running", "waiting"]
    live.gear["db"].jams = False
    live.assert_done(second)
    assert [each["target"] for each in live.journal("step")[-3:]] == ["db", "da", "breaker"]


def test_a_sequence_keeps_its_turn_between_steps(live):
    first = live.send(OPEN_FEEDER, CLOSE_FEEDER._replace(after_s=600))
    live.wait_until(first, steps_done=1)
    second = live.send(open_spur("brief", within_s=0.3))
    live.assert_halted(second, cause="window_missed", steps_done=0)
    live.revoke(first)
    live.assert_halted(first, cause="revoked", steps_done=1, commanded=False)
    assert live.commands == {"breaker": ["open"]}


def test_a_refused_step_halts_the_sequence_for_good(live):
    sent = live.send(Step("db", "closed"), Step("dl", "open", ["z", "far"], id=str(uuid4())), OPEN_FEEDER)
    halt = live.assert_halted(sent, cause="refused", rule="under_load", element="dl", steps_done=1)
    assert (halt["target"], halt["commanded"]) == ("dl", False)
    assert live.journal("halt")[-1]["step_id"] == halt["step_id"]
    assert (
        "halted, 1 of 3 steps done. At dl, under load: dl would" in edge("status", live.rig.site_path).stdout
    )

    live.gear["breaker"].closed = False
    live.renew(sent)
    live.pass_cycles()
    assert live.commands == {"db": ["closed"]}


def test_the_manual_s_example_hears_of_its_halt(live):
    page = (Path(__file__).parents[2] / "docs" / "plane.md").read_text()
    example = re.findall(r"```python\n(.*?)```", page.partition("## Switching")[2], re.DOTALL)[0]
    for there, here in (("q1", "coupler"), ("d1", "dl"), ("outgoing", "y"), ("works", "far")):
        example = example.replace(there, here)
    signers, key = live.rig.signers, live.status()["gateway_key"]
    names = {"plane": plane, "gateway": (live.rig.broker.url, "depot", key)}
    exec(example, names := names | {"approver": signers.approver, "permit_key": signers.permit})
    halt = names["halt"]
    assert (halt.cause, halt.rule, halt.element, halt.steps_done) == ("refused", "wrong_switch", "B", 0)
    assert live.commands == {}


def test_a_switch_that_stays_has_failed_and_one_that_jams_has_an_unknown_outcome(live):
    for fault, cause in (("stuck", "failed"), ("jams", "unknown_outcome")):
        live.put_back()
        setattr(live.gear["brief"], fault, True)
        sent = live.send(open_spur("brief"), OPEN_FEEDER)
        live.assert_halted(sent, cause=cause, commanded=True, steps_done=0, element="brief")
        assert live.commands == {"brief": ["open"]}


def test_local_mode_and_a_faulty_neighbour_block(live):
    live.gear["breaker"].local = live.gear["db"].faulty = True
    live.wait_for_positions()
    live.assert_halted(live.send(OPEN_FEEDER), rule="local_mode", element="breaker")
    live.assert_halted(live.send(open_spur("brief")), rule="unknown_position", element="db")
    assert live.commands == {}


def test_earthing_waits_for_the_voltage_to_fall(live):
    meter = live.rig.plant.meters["vy"]
    meter.forced = {"voltage_v": math.nan}
    sent = live.send(*TAKE_OUT[:3], Step("ey", "closed"))
    live.wait_until(sent, state="running", rule="no_voltage_reading")
    meter.forced = {"voltage_v": 230.0}
    live.wait_until(sent, state="running", rule="voltage_present")
    assert "ey" not in live.commands
    meter.forced = {}
    live.assert_done(sent)


def test_a_timer_is_waited_out_inside_the_window_and_no_longer(live):
    sent = live.send(open_spur("pausing"), Step("pausing", "closed"))
    live.assert_done(sent)
    opening, closing = live.journal("step")[-2:]
    assert closing["at_ms"] - opening["at_ms"] >= 500

    live.gear["resting"].closed = False
    live.wait_for_positions()
    sent = live.send(Step("resting", "closed", within_s=600))
    live.wait_until(sent, state="waiting", rule="min_off_time")
    live.revoke(sent)
    live.assert_halted(live.send(Step("resting", "closed", within_s=0.3)), cause="window_missed")
    assert "resting" not in live.commands


def test_a_step_never_runs_after_its_window(live):
    live.assert_halted(live.send(OPEN_FEEDER, start_ms=wall_ms() - 301_000), cause="window_missed")
    doomed = live.send(OPEN_FEEDER, CLOSE_FEEDER._replace(within_s=1), OPEN_FEEDER, start_ms=wall_ms() - 2000)
    live.assert_halted(doomed, cause="window_missed", steps_done=0)
    assert live.commands == {}


def test_nothing_is_switched_in_hold_until_the_permit_is_renewed(live):
    start_ms = wall_ms() + 1500
    sent = live.send(OPEN_FEEDER, start_ms=start_ms, run_s=1.4, hold_s=600)
    wait_for(lambda: wall_ms() > start_ms, "the window to open")
    live.pass_cycles()
    assert (live.progress(sent)["state"], live.commands) == ("waiting", {})
    live.renew(sent)
    live.assert_done(sent)


def test_the_permit_s_operations_count_over_the_whole_proposal(live):
    sent = live.send(OPEN_FEEDER, CLOSE_FEEDER, limits={"breaker": plane.Limit(operations=1)})
    live.assert_halted(sent, rule="permit_operations", steps_done=1)
    live.assert_halted(live.send(CLOSE_FEEDER, limits={}), rule="permit_operations")
    assert live.commands == {"breaker": ["open"]}


def test_an_id_is_spent_for_every_later_proposal(live):
    once = open_spur("pausing", id=str(uuid4()))
    live.assert_done(live.send(once))
    live.put_back()
    live.assert_halted(live.send(OPEN_FEEDER, once), cause="id_used", steps_done=0)
    assert live.commands == {}


def test_a_revocation_lets_the_step_in_flight_be_confirmed_and_halts_the_rest(live):
    sent = live.hold_mid_travel("breaker", OPEN_FEEDER, CLOSE_FEEDER)
    live.revoke(sent)
    live.gear["breaker"].jams = False
    live.assert_halted(sent, cause="revoked", steps_done=1, commanded=False)
    assert live.commands == {"breaker": ["open"]}


def test_a_stop_halts_a_sequence_that_has_begun_and_holds_back_one_that_has_not(live):
    begun = live.hold_mid_travel("breaker", OPEN_FEEDER, Step("dl", "open"))
    edge("stop", live.rig.site_path)
    waiting = live.send(CLOSE_FEEDER)
    live.gear["breaker"].jams = False
    live.assert_halted(begun, cause="stopped", steps_done=1)
    live.pass_cycles()
    assert live.commands == {"breaker": ["open"]}
    edge("release", live.rig.site_path)
    live.assert_done(waiting)
    assert live.commands == {"breaker": ["open", "closed"]}


def test_no_command_goes_out_while_its_id_cannot_reach_the_disk(live):
    first = live.hold_mid_travel("db", Step("db", "closed"), OPEN_FEEDER)
    with live.store_locked():
        live.gear["db"].jams = False
        live.assert_halted(first, cause="not_sent", steps_done=1, commanded=False)
    assert live.commands == {"db": ["closed"]}
    wait_for(lambda: live.status()["store_error"] is None, "the store to recover")
    assert live.journal("halt")[-1]["cause"] == "not_sent"


def test_a_feeder_is_moved_make_before_break(live):
    live.assert_done(live.send(*TRANSFER))
    assert live.commands == {"tie": ["closed"], "breaker": ["open"]}


def test_a_step_is_checked_on_the_network_as_it_would_be_afterwards(live):
    """The weak line could carry its share of the works in a loop, but not the whole."""
    halt = live.assert_halted(live.send(Step("weak tie", "closed"), Step("breaker", "open")), rule="current")
    assert (halt["element"], halt["steps_done"], live.commands) == ("weak", 0, {})
    assert halt["detail"].startswith("the loop could not be ended")
    halt = live.assert_halted(live.send(OPEN_FEEDER, Step("weak tie", "closed")), rule="current")
    assert (halt["element"], halt["steps_done"], live.commands) == ("weak", 1, {"breaker": ["open"]})
    assert halt["value"] > halt["limit"] == 35


def test_a_loop_is_not_closed_unless_its_sequence_can_open_it_in_time(live):
    halt = live.assert_halted(live.send(TRANSFER[0]), rule="loop")
    assert halt["detail"].startswith("tie would close a loop, and no later step opens it in time")
    live.assert_halted(live.send(TRANSFER[0], TRANSFER[1]._replace(after_s=600)), rule="loop")
    live.assert_halted(live.send(*TRANSFER, run_s=30), rule="loop")
    live.assert_halted(live.send(TRANSFER[0], OPEN_FEEDER), rule="wrong_switch", target="tie")
    live.gear["breaker"].local = True
    live.wait_for_positions()
    halt = live.assert_halted(live.send(*TRANSFER), rule="local_mode", target="tie", element="breaker")
    assert halt["detail"].startswith("the loop could not be ended by the step")
    assert live.commands == {}


def test_switchgear_shows_in_read_and_status(live):
    assert edge_json("read", live.rig.site_path)["db"] == {"position": 1, "local": 0}
    status = live.status()
    assert status["switchgear"].keys() == live.gear.keys()
    assert not status["meters"].keys() & live.gear.keys()
    # The model follows the meters, which lag behind the switches that were put back.
    network = r"Network: 0\.9\d+ to 1\.000 pu; most loaded is cable.*\nTransformer t1: hot spot"
    shown = wait_for(lambda: re.search(network, edge("status", live.rig.site_path).stdout), "the network")
    rows = [line.split()[:3] for line in shown.string.splitlines()]
    assert ["db", "disconnector", "open"] in rows

    live.gear["db"].closed = True
    moved = {"device": "db", "position": "closed", "commanded": False}
    wait_for(
        lambda: any(moved.items() <= last.items() for last in live.journal("position")[-1:]), "its record"
    )
    wait_for(
        lambda: live.sender.bodies("status")[-1]["switchgear"]["db"]["position"] == "closed", "the status"
    )


def test_a_sequences_report_says_how_far_it_got(live):
    def report_of(sent):
        with live.rig.link() as link:
            batches = link.collect(live.rig.signers.permit, timeout_s=60)
            reports = (batch.records[0] for batch in batches if batch.stream == "report")
            report = next(each for each in reports if each["proposal_digest"] == sent.digest)
        return report["outcome"], report["cause"], report["steps_done"], report.get("halt_cause")

    in_travel = live.hold_mid_travel("breaker", OPEN_FEEDER)
    live.revoke(in_travel)
    live.pass_cycles()
    live.gear["breaker"].jams = False
    assert report_of(in_travel) == ("COMPLETED", None, 1, None)

    refused = live.send(CLOSE_FEEDER._replace(within_s=3), CLOSE_FEEDER._replace(within_s=3))
    assert report_of(refused) == ("ROLLED_BACK", "halted", 1, "refused")
