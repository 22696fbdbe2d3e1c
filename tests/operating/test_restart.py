import os
import signal
from contextlib import contextmanager

import pytest

from edge.daemon import admin
from edge.daemon.state_dir import take_lock
from tests.operating.support import (
    FREE_KW,
    PLAN_KW,
    SAFE_KW,
    assert_came_down_a_curve,
    edge,
    edge_json,
    forget_writes,
    site_without_broker,
    wait_for,
    wait_for_setpoints,
    wait_for_writes,
)
from tests.site.support import PROFILE

pytestmark = pytest.mark.lasts(40)


def edit_site(rig, old, new):
    text = rig.site_path.read_text()
    assert old in text
    rig.site_path.write_text(text.replace(old, new))


def test_a_restart_holds_the_setpoints(rig):
    run = rig.daemon.status()["run"]
    assert edge_json("restart", rig.site_path) == {"run": run + 1, "mode": "PLAN"}
    wait_for(lambda: rig.daemon.status()["cycles"] > 20, "the successor to have cycled")
    assert rig.daemon.status()["pid"] == rig.daemon.process.pid
    written_kw = {name: set(unit.writes_kw.copy()) for name, unit in rig.plant.units.items()}
    assert written_kw == {"battery": {PLAN_KW}, "pv": {150}, "load": {-40}}


def test_a_restart_takes_up_a_changed_site_file_and_keeps_a_stop(idle_rig):
    idle_rig.daemon.start()
    edge("stop", idle_rig.site_path)
    edit_site(idle_rig, "max_kw = 150", "max_kw = 70")
    assert edge_json("restart", idle_rig.site_path)["mode"] == "STOP"
    edge("release", idle_rig.site_path)
    wait_for_setpoints(idle_rig.plant, FREE_KW | {"pv": 70})


UNUSABLE_TLS = 'ca_file = "site.toml"\ncert_file = "site.toml"\nkey_file = "site.toml"\nurl = "mqtts:'


@pytest.mark.parametrize(
    ("old", "new", "exit_code", "complaint"),
    [
        ("capacity_kwh", "capacity_kw", 2, "devices.battery.capacity_kw is not a known key"),
        ('url = "mqtt:', UNUSABLE_TLS, 2, "is of no use as mqtt.ca_file"),
        ('kind = "pv"', 'unit = 2\nkind = "pv"', 1, "no longer has devices.pv"),
    ],
    ids=["misspelt key", "bad certificate", "device left behind"],
)
def test_a_bad_site_file_is_refused_and_the_daemon_runs_on(rig, old, new, exit_code, complaint):
    run = rig.daemon.status()["run"]
    edit_site(rig, old, new)
    result = edge("restart", rig.site_path)
    assert result.exit_code == exit_code
    assert complaint in result.stderr
    # The daemon checks for itself too: the command may have been given another copy of the file.
    assert complaint in admin.ask(rig.daemon.state_dir, "restart", timeout_s=90)["error"]
    wait_for_writes(rig.plant)
    assert (rig.daemon.status()["run"], set(rig.plant.units["battery"].writes_kw.copy())) == (run, {PLAN_KW})


def test_a_restart_may_not_take_a_kvar_range_away(idle_rig):
    edit_site(idle_rig, 'kind = "battery"', 'max_kvar = 30\nkind = "battery"')
    idle_rig.daemon.start()
    edit_site(idle_rig, "max_kvar = 30\n", "")
    result = edge("restart", idle_rig.site_path)
    assert result.exit_code == 1
    assert "no longer has a kvar range for devices.battery" in result.stderr


def test_a_restart_may_not_leave_a_register_on_its_last_setpoint(idle_rig):
    idle_rig.daemon.start()
    idle_rig.site_path.with_name("moved.toml").write_text(PROFILE.replace("address = 10", "address = 900"))
    edit_site(idle_rig, "simulated-inverter", "moved.toml")
    result = edge("restart", idle_rig.site_path)
    assert result.exit_code == 1
    assert "no longer has devices.battery writing register" in result.stderr


@contextmanager
def site_with_broken_upgrade(folder, monkeypatch, fault, hold_s):
    """The fault strikes only the successor, so the checks before the restart pass."""
    (folder / "sitecustomize.py").write_text(f"import os, time\nif 'EDGE_HANDOVER' in os.environ: {fault}\n")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    with site_without_broker(folder, restart_hold_s=hold_s) as rig:
        rig.daemon.start()
        wait_for_setpoints(rig.plant, FREE_KW)
        forget_writes(rig.plant)
        yield rig


def assert_the_guard_made_it_safe(rig):
    wait_for_setpoints(rig.plant, SAFE_KW)
    assert_came_down_a_curve(rig.plant.units["pv"], 100)
    with take_lock(rig.daemon.state_dir, patience_s=90):  # the guard makes way for a new daemon
        pass
    assert "did not take over" in rig.daemon.log_path.read_text()


def test_the_guard_does_not_wait_out_the_hold_for_a_successor_that_dies(tmp_path, monkeypatch):
    with site_with_broken_upgrade(tmp_path, monkeypatch, "os._exit(3)", hold_s=600) as rig:
        assert "error" not in admin.ask(rig.daemon.state_dir, "restart", timeout_s=90)
        assert rig.daemon.process.wait(90) == 3
        assert_the_guard_made_it_safe(rig)


def test_the_guard_kills_a_successor_that_hangs_and_the_command_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("edge.cli.restart._HANDOVER_PATIENCE_S", 0)
    with site_with_broken_upgrade(tmp_path, monkeypatch, "time.sleep(600)", hold_s=2) as rig:
        result = edge("restart", rig.site_path)
        assert result.exit_code == 1
        assert "did not come back" in result.stderr
        assert rig.daemon.process.wait(90) == -signal.SIGKILL
        assert_the_guard_made_it_safe(rig)
