"""`edge hil serve`, with a daemon that the rig reaches only through sockets and hooks."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from hil.processes import Daemon, is_running, wait_for
from hil.trial import aftermath
from tests.operating.support import edge
from tests.trial.support import (
    ORDER,
    REACHES_40,
    Run,
    event,
    expect,
    gateway_hooks,
    not_run,
    rig_file,
    scenario,
)

pytestmark = [pytest.mark.lasts(70), pytest.mark.usefixtures("mosquitto")]


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("offline-power-cycle", "the hooks kill, start"),
        ("clock-steps", "the hook step_clock"),
        ("full-disk", "the hooks fill_disk, free_disk"),
        ("mixed-buses", "serial_ports"),
    ],
)
def test_another_host_without_the_means_is_not_run(tmp_path, name, why):
    assert why in not_run(tmp_path, "serve", name)


def test_hooks_start_kill_and_describe_another_host_and_undo_what_they_did(tmp_path):
    noted = {act: f'echo {act} "$EDGE_STEP_S" >> acts' for act in ("step_clock", "fill_disk", "free_disk")}
    rig = rig_file(tmp_path, hooks=gateway_hooks(tmp_path) | noted)
    timeline = [
        event("step_clock", by_s=-90.5),
        event("fill_disk"),
        event("kill", at_s=3),
        event("power_cycle", device="battery"),
        event("start", name="back"),
    ]
    checks = expect("battery.p_kw", from_s=3, to_s="back", near=0, within=0.5, ever=True)
    checks += expect("battery.p_kw", from_s="back", near=40, within=0.5, ever=True)
    run = Run(tmp_path, "serve", scenario(tmp_path, ORDER, *timeline, checks, end_s="back + 3"), "--rig", rig)
    run.finish().assert_passed()
    assert run.first["gateway"]["site_digest"] == run.first["site_digest"]
    assert (tmp_path / "acts").read_text().split() == [
        *("step_clock", "-90.5", "fill_disk"),
        *("step_clock", "90.5", "free_disk"),
    ]


def test_a_hook_that_fails_is_no_pass(tmp_path):
    rig = rig_file(tmp_path, hooks={"start": "echo no route to host >&2; exit 255"})
    run = Run(tmp_path, "serve", scenario(tmp_path, ORDER, REACHES_40), "--rig", rig).finish()
    assert run.first["verdict"] == "NOT RUN"
    assert run.first["problem"] == "The start hook failed with status 255. no route to host"


def test_a_gateway_that_is_started_by_hand_is_tried_and_left_with_no_plan(tmp_path):
    run = Run(tmp_path, "serve", scenario(tmp_path, ORDER, REACHES_40))
    folder = Path(run.read_until("to the gateway").split()[1])
    daemon = Daemon(shutil.copytree(folder, tmp_path / "copy") / "site.toml")
    try:
        daemon.start()
        run.finish().assert_passed()
        assert run.first["gateway"]["key"] == daemon.status()["gateway_key"]
        assert run.first["gateway"]["step_us"] is None
        wait_for(lambda: daemon.status()["plans"] == [], "the plan to end")
    finally:
        daemon.kill()


@pytest.mark.parametrize("act", ["kill", "cut_link"])
def test_a_hook_that_does_nothing_is_found_out(tmp_path, act):
    rig = rig_file(
        tmp_path, hooks=gateway_hooks(tmp_path) | {act: "true", "mend_link": "true", "cut_link": "true"}
    )
    run = Run(
        tmp_path, "serve", scenario(tmp_path, ORDER, event(act), REACHES_40, end_s=60), "--rig", rig
    ).finish()
    assert run.first["verdict"] == "NOT RUN"
    assert run.first["problem"] == f"The {act} hook ended well, but the gateway still answered after it."
    wait_for(lambda: not is_running(int((tmp_path / "daemon.pid").read_text())), "the daemon to end")


def test_a_daemon_that_dies_unseen_by_the_plant_fails_its_trial(tmp_path, monkeypatch):
    monkeypatch.setattr(aftermath, "_ANSWER_PATIENCE_S", 1)
    hooks = gateway_hooks(tmp_path)
    rig = rig_file(tmp_path, hooks=hooks | {"step_clock": f"{hooks['kill']} || true", "terminate": "true"})
    path = scenario(tmp_path, ORDER, event("step_clock", at_s=2, by_s=1), REACHES_40, end_s=3)
    result = edge("hil", "serve", path, "--rig", rig, "--out", tmp_path)
    assert result.exit_code == 1
    assert "=> FAIL. The gateway no longer answered at the end of the trial." in result.output


def test_a_daemon_that_outlives_its_terminate_hook_is_left_with_no_plan(tmp_path, monkeypatch):
    monkeypatch.setattr(aftermath, "_EXIT_MARGIN_S", 0)
    rig = rig_file(tmp_path, hooks=gateway_hooks(tmp_path) | {"terminate": "true"})
    try:
        why = not_run(tmp_path, "serve", scenario(tmp_path, ORDER, REACHES_40), "--rig", rig)
    finally:
        os.kill(int((tmp_path / "daemon.pid").read_text()), signal.SIGKILL)
    assert "the daemon still runs" in why
    assert "The plans are revoked" in why
