"""The real daemon, with Modbus sockets and Mosquitto."""

import shutil
import signal

from edge import plane
from hil.processes import Daemon
from tests.operating.support import send, site_following_a_plan, wait_for
from tests.replay.support import replay, triggers_of
from tests.switching.live import CLOSE_FEEDER, OPEN_FEEDER, open_yard


def end(daemon):
    daemon.process.send_signal(signal.SIGTERM)
    assert daemon.process.wait(90) == 0


def test_a_correction_an_exit_and_a_run_that_only_observes(mosquitto, tmp_path):
    with site_following_a_plan(tmp_path) as rig:
        values, limits = {"battery": {"p_kw": [140]}}, {"battery": plane.Limit(min_kw=0, max_kw=140)}
        proposal = plane.propose(rig.site_id, values, agent="optimiser", step_s=3600, timescale="REALTIME")
        grant = plane.approve(proposal, limits, rig.signers.approver, valid_s=3600)
        assert send(rig, plane.permit(proposal, grant, rig.signers.permit, run_s=900)).result == "accepted"
        wait_for(lambda: rig.daemon.status()["captures"]["saved"], "a capture")
        rig.site_path.write_text(rig.site_path.read_text().replace("= 400", "= 390"))
        end(rig.daemon)
        observer = Daemon(rig.site_path, "--observe")
        try:
            observer.start()
            wait_for(lambda: observer.status()["captures"]["saved"], "a capture")
        finally:
            observer.kill()

    reports = replay(rig.site_path)
    assert {("correct", "battery", "rating_kw"), ("fallback", "battery", "stopped")} <= triggers_of(reports)
    assert all(report["in_journal"] for report in reports if not report["observing"])
    for report, label in ((reports[0], "written"), (reports[-1], "would write")):
        (explained,) = replay(rig.site_path, "--capture", report["number"], "--cycle", 1)
        assert label in explained["explanation"]["battery battery"]


def test_switching_is_replayed_from_a_copy_of_the_state_folder(mosquitto, tmp_path):
    (folder := tmp_path / "gateway").mkdir()
    with open_yard(folder) as live:
        live.assert_done(live.send(OPEN_FEEDER, CLOSE_FEEDER))
        live.assert_halted(live.send(plane.Step("dl", "open", ["z", "far"])), rule="under_load")
        end(live.daemon)
    copy = shutil.move(live.daemon.state_dir, tmp_path / "copy")
    shutil.rmtree(folder)

    reports = replay(copy)
    assert all(report["in_journal"] for report in reports)
    assert {("switch_cleared", "breaker", ""), ("switch_refused", "dl", "under_load")} <= triggers_of(reports)
    number, cycle = next(
        (report["number"], each["cycle"])
        for report in reports
        for each in report["triggers"]
        if each["device"] == "dl"
    )
    switching = replay(copy, "--capture", number, "--cycle", cycle)[0]["explanation"]["switching"]
    assert switching["question"] == "may dl open, which de-energises z, far?"
    assert switching["answer"].startswith("refused: dl would make or break current")
