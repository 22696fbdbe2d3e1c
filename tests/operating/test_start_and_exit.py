import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from edge.store import latches
from hil.processes import is_running
from tests.operating.support import (
    FREE_KW,
    PATIENT_LINK,
    PLAN_KW,
    SAFE_KW,
    assert_came_down_a_curve,
    edge,
    edge_json,
    forget_writes,
    setpoints_kw,
    site_without_broker,
    wait_for,
    wait_for_setpoints,
    wait_for_writes,
)

pytestmark = pytest.mark.lasts(50)


def run_to_its_end(site_path):
    command = [sys.executable, "-m", "edge", "run", str(site_path)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_it_controls_with_no_broker_in_reach_and_keeps_its_state_private(idle_rig):
    idle_rig.plant.units["battery"].setpoint_kw = 80
    idle_rig.plant.units["pv"].setpoint_kw = 5
    idle_rig.daemon.start()
    wait_for_setpoints(idle_rig.plant, FREE_KW)
    status = edge_json("status", idle_rig.site_path)
    assert (status["mode"], status["link"]["connected"]) == ("DEFAULT", False)
    for name, mode in ((".", 0o700), ("gateway.key", 0o600), ("control.sock", 0o600)):
        assert stat.S_IMODE((idle_rig.daemon.state_dir / name).stat().st_mode) == mode


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_runs_the_safe_curve_and_leaves_no_process(rig, number):
    uplink_pid = wait_for(lambda: rig.daemon.status()["uplink_pid"], "the uplink")
    rig.daemon.process.send_signal(number)
    wait_for(lambda: rig.plant.units["battery"].setpoint_kw < PLAN_KW, "the curve to begin")
    rig.daemon.process.send_signal(number)  # an impatient operator must not cut the curve short

    assert rig.daemon.process.wait(90) == 0
    assert setpoints_kw(rig.plant) == SAFE_KW
    assert_came_down_a_curve(rig.plant.units["battery"], PLAN_KW)
    assert not is_running(uplink_pid)
    (last,) = edge_json("journal", "show", rig.site_path, "--last", 1)
    assert (last["kind"], last["unconfirmed"]) == ("exit", [])


def test_the_uplink_yields_to_control_on_a_busy_core(rig):
    wait_for(lambda: rig.daemon.status()["link"]["connected"], "the uplink")
    control, uplink = (rig.daemon.status()[key] for key in ("pid", "uplink_pid"))
    niceness = min(os.getpriority(os.PRIO_PROCESS, control) + 10, 19)
    threads = [int(task.name) for task in Path(f"/proc/{uplink}/task").iterdir()]
    assert {os.getpriority(os.PRIO_PROCESS, thread) for thread in threads} == {niceness}
    assert os.getsid(uplink) == os.getsid(control)  # Linux weighs priorities within a session


def test_an_exit_releases_a_shed_load_however_slow_its_ramp(tmp_path):
    load = {"kind": "load", "min_kw": -40, "max_kw": -10, "default_kw": -10, "ramp_kw_per_s": 10}
    devices = {"load": load | PATIENT_LINK | {"safe_curve": [[0, 1.0], [0.1, 0.0]]}}
    with site_without_broker(tmp_path, devices=devices, grid=None) as rig:
        rig.daemon.start()
        wait_for(lambda: rig.plant.units["load"].setpoint_kw == -10, "the load to be shed")
        rig.daemon.process.terminate()
        assert rig.daemon.process.wait(90) == 0
        assert rig.plant.units["load"].setpoint_kw == -40


def test_an_exit_names_a_dead_device_and_makes_the_others_safe(idle_rig):
    idle_rig.daemon.start()
    wait_for_setpoints(idle_rig.plant, FREE_KW)
    idle_rig.plant.units["battery"].online = False
    wait_for(lambda: idle_rig.daemon.status()["devices"]["battery"]["read_error"], "the loss to be seen")
    idle_rig.daemon.process.terminate()
    assert idle_rig.daemon.process.wait(90) == 0
    assert idle_rig.plant.units["pv"].setpoint_kw == 0
    assert "No confirmation of the safe value came from battery." in idle_rig.daemon.log_path.read_text()
    assert edge_json("journal", "show", idle_rig.site_path)[-1]["unconfirmed"] == ["battery"]


def test_under_nohup_a_hangup_is_ignored(idle_rig):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        idle_rig.daemon.start()
    finally:
        signal.signal(signal.SIGHUP, before)
    idle_rig.daemon.process.send_signal(signal.SIGHUP)
    forget_writes(idle_rig.plant)
    wait_for_writes(idle_rig.plant)
    assert idle_rig.daemon.status()["exiting"] is False


@pytest.mark.parametrize("number", [signal.SIGTSTP, signal.SIGQUIT])
def test_a_key_that_would_halt_it_with_no_safe_curve_is_ignored(rig, number):
    rig.daemon.process.send_signal(number)
    forget_writes(rig.plant)
    wait_for_writes(rig.plant)
    assert rig.daemon.status()["exiting"] is False


def test_a_second_daemon_is_refused_and_disturbs_nothing(rig):
    result = run_to_its_end(rig.site_path)
    assert result.returncode == 1
    assert result.stderr.endswith(f"Another daemon is running on {rig.daemon.state_dir}.\n")
    assert rig.daemon.status()["pid"] == rig.daemon.process.pid
    wait_for_writes(rig.plant)
    assert set(rig.plant.units["battery"].writes_kw.copy()) == {PLAN_KW}


@pytest.mark.parametrize("vanish", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["gone", "emptied"])
def test_latches_that_have_vanished_do_not_release_a_stop(idle_rig, vanish):
    state_dir = idle_rig.daemon.state_dir
    edge("stop", idle_rig.site_path)
    latches.begin_run(state_dir)
    vanish(state_dir / "latches.db")
    assert edge("release", idle_rig.site_path).exit_code == 1
    result = run_to_its_end(idle_rig.site_path)
    assert (result.returncode, "is missing or empty" in result.stderr) == (1, True)
    assert setpoints_kw(idle_rig.plant) == SAFE_KW
    (state_dir / "latches.db-journal").unlink()
    assert not latches.is_stopped(state_dir)


def test_damaged_latches_make_the_site_safe_and_are_named(idle_rig):
    battery, damaged = idle_rig.plant.units["battery"], idle_rig.daemon.state_dir / "latches.db"
    battery.setpoint_kw = PLAN_KW
    damaged.parent.mkdir()
    damaged.write_bytes(b"not a database" * 1000)

    result = run_to_its_end(idle_rig.site_path)
    assert result.returncode == 1
    assert f"{damaged}: is damaged" in result.stderr
    assert result.stderr.endswith("restore it, or move it aside.\n")
    assert "Traceback" not in result.stderr
    assert setpoints_kw(idle_rig.plant) == SAFE_KW
    assert_came_down_a_curve(battery, PLAN_KW)
    assert damaged.read_bytes() == b"not a database" * 1000
