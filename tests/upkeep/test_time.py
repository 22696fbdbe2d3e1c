"""A real daemon whose system clock is set, and whose machine reboots."""

import pytest

from edge import plane
from tests.wire.depot import open_depot, wait_for, wall_ms
from tests.wire.messages import ALICE, HOUR_MS, PLANE, ROOT, After, Draft, digest, upkeep

pytestmark = pytest.mark.lasts(30)

DAY_MS = 24 * HOUR_MS


def reboot(depot, machine):
    depot.daemon.kill()
    machine.reboot()
    depot.crash_and_restart()


def answer_challenges(depot, signer=PLANE, off_ms=0):
    """Returns the gateway's answer, once that is to a challenge that was still open."""

    def answer():
        if challenges := depot.sender.bodies("challenge"):
            time = upkeep("time", [signer], nonce=challenges[-1]["nonce"], now_ms=wall_ms() + off_ms)
            return (result := depot.sender.send(time)) != "expired" and result
        return None

    return wait_for(answer, "a challenge")


def assert_safe_for_want_of_time(depot):
    cycles = depot.status()["cycles"]
    depot.settle(0)
    status = depot.status()
    assert (status["mode"], status["devices"]["battery"]["cause"]) == ("SAFE", "clock_untrusted")
    assert status["cycles"] > cycles
    assert depot.sender.order(Draft(wall_ms()).order()) == "clock_untrusted"


def test_without_an_rtc_a_reboot_waits_for_ntp(mosquitto, tmp_path, machine):
    with open_depot(tmp_path, clock={"has_rtc": False}) as depot:
        assert_safe_for_want_of_time(depot)
        machine.synchronise()
        wait_for(lambda: depot.status()["clock_trusted"], "the clock")
        depot.run(30)
        doomed = depot.run(50, {"proposal.timescale": "REALTIME"})

        reboot(depot, machine)
        assert depot.sender.revoke(doomed.revocation()) == "accepted"
        assert_safe_for_want_of_time(depot)
        assert set(depot.battery.writes_kw.copy()) == {0}
        machine.synchronise()
        depot.settle(30)
        assert 50 not in depot.battery.writes_kw.copy()


def test_the_plane_gives_the_time_by_answering_a_fresh_challenge(mosquitto, tmp_path, machine):
    machine.set_clock(-wall_ms())  # 1970
    with open_depot(tmp_path, clock={"has_rtc": False}) as depot:
        assert depot.sender.send(upkeep("time", [PLANE], nonce=bytes(16), now_ms=wall_ms())) == "expired"
        assert answer_challenges(depot, ALICE) == "not_approved"
        assert_safe_for_want_of_time(depot)
        assert answer_challenges(depot) == "accepted"
        depot.run(30)
        old_answer = upkeep(
            "time", [PLANE], nonce=depot.sender.bodies("challenge")[-1]["nonce"], now_ms=wall_ms()
        )
        depot.crash_and_restart()
        depot.settle(30)

        reboot(depot, machine)
        assert depot.sender.send(old_answer) == "expired"
        assert answer_challenges(depot, off_ms=-HOUR_MS) == "superseded"
        assert_safe_for_want_of_time(depot)
        (tmp_path / "plane.key").write_text(digest(PLANE.id.encode()).hex())
        with depot.rig.link() as link:
            link.tell_time(plane.Key.load(tmp_path / "plane.key"))
            assert link.send_order(Draft(wall_ms(), 40).order(), timeout_s=60).result == "accepted"
        depot.settle(40)


def test_a_step_forward_runs_one_cycle_is_recorded_and_only_root_keys_undo_it(mosquitto, tmp_path, machine):
    """Field case 18."""
    with open_depot(tmp_path) as depot:
        lapsed = depot.run(30)
        before = depot.status()
        started_ms = wall_ms()
        machine.set_clock(6 * HOUR_MS)
        depot.settle(0)
        cycles = depot.status()["cycles"] - before["cycles"]
        assert cycles <= (wall_ms() - started_ms) / 50 + 20
        (step,) = depot.journal("clock_step")
        assert abs(step["step_ms"] - 6 * HOUR_MS) < 1000

        machine.set_clock(0)
        assert depot.sender.order(Draft(wall_ms()).order()) == "expired"
        reboot(depot, machine)
        assert answer_challenges(depot) == "superseded"
        assert answer_challenges(depot, ROOT) == "superseded"
        assert (
            depot.sender.send(upkeep("time_reset", [PLANE], issued_at_ms=wall_ms(), version=1))
            == "not_approved"
        )
        assert_safe_for_want_of_time(depot)

        reset = upkeep("time_reset", [ROOT], issued_at_ms=wall_ms(), version=1)
        assert depot.sender.send(reset) == "accepted"
        assert depot.sender.order(lapsed.order()) == "superseded"
        kept = depot.run(40)
        assert depot.sender.send(reset) == "accepted"
        reboot(depot, machine)
        depot.settle(40)
        assert depot.sender.order(lapsed.order()) == "superseded"

        assert (
            depot.sender.send(upkeep("time_reset", [ROOT], issued_at_ms=wall_ms(), version=2)) == "accepted"
        )
        depot.settle(0)
        assert depot.report_of(kept)["cause"] == "time_reset"
        assert depot.sender.send(reset) == "superseded"


def test_nothing_expired_comes_back_when_the_clock_steps_back_or_boots_behind(mosquitto, tmp_path, machine):
    """Field case 19."""
    with open_depot(tmp_path) as depot:
        held = depot.run(10, {"permit.hold_until_ms": After(HOUR_MS), "proposal.timescale": "ANNUAL"})
        lapsed = depot.run(30)
        machine.set_clock(HOUR_MS // 2)
        depot.settle(10)
        machine.set_clock(-HOUR_MS // 2)
        for restarts in (False, True):
            if restarts:
                depot.crash_and_restart()
            depot.settle(10)
            assert (depot.status()["mode"], depot.status()["permits"]) == ("HOLD", [held.permit_digest.hex()])
            assert depot.sender.order(lapsed.order()) == "expired"

        machine.set_clock(-13 * DAY_MS)
        reboot(depot, machine)
        assert_safe_for_want_of_time(depot)
        machine.set_clock(HOUR_MS // 2)
        depot.settle(10)
        assert depot.status()["mode"] == "HOLD"
        assert set(depot.battery.writes_kw.copy()) == {0, 10}


def test_a_plan_that_runs_into_another_day_has_its_evidence_recorded_again(mosquitto, tmp_path, machine):
    machine.set_clock(ahead_ms := 2 * DAY_MS - HOUR_MS // 6 - wall_ms() % DAY_MS)  # ten minutes to midnight
    with open_depot(tmp_path) as depot:
        draft = Draft(wall_ms() + ahead_ms)
        assert depot.sender.order(draft.order()) == "accepted"
        for after_ms in (1, 700_000, 700_001):
            machine.set_clock(ahead_ms + after_ms)
            renewal = draft.reissued(after_ms).changed({"permit.expires_at_ms": After(after_ms + 400_000)})
            assert depot.sender.order(renewal.renewal()) == "accepted"
        quoted = [{"grant", "proposal"} <= record.keys() for record in depot.journal("admission")]
        assert quoted == [True, False, True, False]
