"""How a trial on this machine ends: passed, failed, or broken off."""

import hashlib
import os
import signal

import pytest

import hil
from edge.plane import BadFile
from hil.processes import is_running, wait_for
from tests.trial.support import ORDER, REACHES_40, SITE, Run, event, expect, scenario

pytestmark = [pytest.mark.lasts(60), pytest.mark.usefixtures("mosquitto")]


def test_a_missed_expectation_or_a_wrong_receipt_fails_the_run_and_both_reports_say_so(tmp_path):
    wrong_receipt = event("send", message="plan", answer="revoked")
    path = scenario(tmp_path, ORDER, wrong_receipt, REACHES_40, expect("grid.p_kw", max=30))
    run = Run(tmp_path, "run", path).finish()

    assert run.status == 1
    assert [check["verdict"] for check in run.first["checks"]] == ["PASS", "FAIL", "PASS", "FAIL"]
    assert "grid.p_kw was 40 kW" in run.first["checks"][1]["found"]
    assert len(run.junit.findall(".//failure")) == 2
    gateway, page = run.first["gateway"], (tmp_path / "report.html").read_text()
    assert gateway["site_digest"] == run.first["site_digest"]
    assert run.first["given_site_digest"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert gateway["step_us"]["p50"] > 0
    assert os.uname().nodename in gateway["machine"]
    for shown in (
        gateway["site_digest"],
        gateway["code_digest"],
        hashlib.sha256(path.read_bytes()).hexdigest(),
    ):
        assert shown in page


def test_a_scenario_can_be_run_from_python(tmp_path):
    result = hil.run_scenario(scenario(tmp_path, ORDER, REACHES_40, expect("grid.p_kw", max=30)))
    (failure,) = result.failures
    assert (result.verdict, "grid.p_kw was 40 kW" in failure, "<svg" in result.html) == ("FAIL", True, True)
    with pytest.raises(BadFile, match="absent"):
        hil.run_scenario("absent")


def test_a_permit_is_renewed_and_a_site_with_no_clock_is_told_the_time(tmp_path):
    site = SITE.replace(
        "[site]", "[site]\nclock.has_rtc = false\ntrust = { max_permit_s = 6, approvals_needed = 2 }"
    )
    path = scenario(
        tmp_path, ORDER, expect("battery.p_kw", from_s=10, near=40, within=0.5), end_s=11, site=site
    )
    Run(tmp_path, "run", path).finish().assert_passed()


def test_a_daemon_that_dies_by_itself_fails_its_trial(tmp_path):
    run = Run(tmp_path, "run", scenario(tmp_path, ORDER, expect("battery.p_kw", max=100), end_s=300))
    run.read_until("Order plan")
    os.kill(run.daemon_pid(), signal.SIGKILL)
    run.finish()
    assert (run.status, run.first["verdict"], run.first["checks"][0]["verdict"]) == (1, "FAIL", "NOT RUN")
    assert run.first["problem"].startswith("The daemon ended by itself, on SIGKILL")


def test_an_interrupted_run_passes_nothing_and_leaves_nothing_running(tmp_path):
    paths = [
        scenario(tmp_path, ORDER, expect("battery.p_kw", max=100), end_s=300, name=name) for name in "ab"
    ]
    run = Run(tmp_path, "run", *paths)
    run.read_until("Order plan")
    children = run.children()
    run.process.terminate()
    run.finish()
    assert (run.status, [each["verdict"] for each in run.scenarios]) == (1, ["NOT RUN", "NOT RUN"])
    assert len(run.junit.findall(".//error")) >= 2
    assert len(children) == 2
    wait_for(lambda: not any(map(is_running, children)), "the broker and the daemon to end")
