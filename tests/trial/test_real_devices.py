"""The "real" devices are a second plant, which the rig knows only by address."""

import os
import signal

import pytest
from pytest import approx

from hil.plant import Battery, Plant
from hil.processes import wait_for
from hil.servers import serve_plant
from tests.operating.support import refusing_port
from tests.trial.support import ORDER, REACHES_40, SITE, Run, event, expect, not_run, rig_file, scenario

pytestmark = [pytest.mark.lasts(90), pytest.mark.usefixtures("mosquitto")]
WRITE = "--write-to-real-devices"


@pytest.fixture
def real():
    plant = Plant({"battery": Battery()})
    with serve_plant(plant) as ports:
        yield plant.units["battery"], {name: f"modbus-tcp://127.0.0.1:{port}" for name, port in ports.items()}


def test_a_real_device_gets_no_write_without_the_flag(tmp_path, real):
    battery, urls = real
    rig = rig_file(tmp_path, devices={"battery": {"url": urls["battery"]}})
    assert WRITE in not_run(tmp_path, "run", scenario(tmp_path, ORDER, REACHES_40), "--rig", rig)
    assert battery.writes == 0


def test_an_address_in_the_site_file_is_never_used(tmp_path, real):
    battery, urls = real
    path = scenario(tmp_path, ORDER, REACHES_40, site=f'{SITE}url = "{urls["battery"]}"\n')
    Run(tmp_path, "run", path, WRITE).finish().assert_passed()
    assert battery.writes == 0


def test_a_real_device_shows_at_the_simulated_meter_and_is_left_safe_also_after_a_kill(tmp_path, real):
    battery, urls = real
    rig = rig_file(tmp_path, devices={"battery": {"url": urls["battery"]}})
    order = '[plant]\nbase_load_kw = 25\n[[timeline]]\ndo = "order"\nvalues.grid.p_kw = [15]\n'
    path = scenario(tmp_path, order, event("kill", at_s=6, name="crash"), REACHES_40, end_s="crash + 0.2")
    Run(tmp_path, "run", path, "--rig", rig, WRITE).finish().assert_passed()
    assert max(battery.writes_kw) == approx(40, abs=0.5)
    assert battery.setpoint_kw == 0


def test_a_witness_outweighs_what_a_device_says_of_itself(tmp_path, real):
    battery, urls = real
    battery.gain, battery.frozen, battery.reported_kw = 0, True, 40
    witness = {"url": urls["meter"], "profile": "simulated-meter"}
    rig = rig_file(tmp_path, devices={"battery": {"url": urls["battery"], "witness": witness}})
    run = Run(tmp_path, "run", scenario(tmp_path, ORDER, REACHES_40, end_s=2), "--rig", rig, WRITE).finish()
    assert run.first["verdict"] == "FAIL"
    assert "came no nearer than 0 kW" in run.first["checks"][0]["found"]


def test_a_real_device_that_cannot_be_read_is_no_pass(tmp_path):
    with refusing_port() as port:
        rig = rig_file(tmp_path, devices={"battery": {"url": f"modbus-tcp://127.0.0.1:{port}"}})
        run = Run(tmp_path, "run", scenario(tmp_path, ORDER, REACHES_40), "--rig", rig, WRITE).finish()
    assert run.first["verdict"] == "NOT RUN"
    assert run.first["problem"].startswith("The rig cannot read battery")


@pytest.mark.parametrize(
    ("part", "why"),
    [
        (event("set", device="battery", online=False), "the hooks restore, set"),
        (expect("battery.setpoint_kw", max=100), "cannot measure battery.setpoint_kw"),
        (expect("*.setpoint_kw", max=100), "cannot measure battery.setpoint_kw"),
    ],
    ids=["a fault", "a signal", "a wildcard"],
)
def test_what_only_a_simulated_device_allows_is_not_run_on_a_real_one(tmp_path, real, part, why):
    rig = rig_file(tmp_path, devices={"battery": {"url": real[1]["battery"]}})
    assert why in not_run(tmp_path, "run", scenario(tmp_path, ORDER, part, REACHES_40), "--rig", rig, WRITE)


def test_it_is_left_safe_after_the_daemon_dies_and_a_hook_fails(tmp_path, real):
    battery, urls = real
    hooks = {"set": "true", "restore": "false"}
    rig = rig_file(tmp_path, devices={"battery": {"url": urls["battery"]}}, hooks=hooks)
    path = scenario(tmp_path, event("set", device="battery", gain=2), ORDER, REACHES_40, end_s=300)
    run = Run(tmp_path, "run", path, "--rig", rig, WRITE)
    wait_for(lambda: battery.setpoint_kw == 40, "the plan", 300)
    os.kill(run.daemon_pid(), signal.SIGKILL)
    assert run.finish().first["verdict"] == "FAIL"
    assert "The restore hook failed" in run.first["problem"]
    assert battery.setpoint_kw == 0


def test_it_is_left_safe_after_an_interrupt_in_a_restart(tmp_path, real):
    battery, urls = real
    rig = rig_file(tmp_path, devices={"battery": {"url": urls["battery"]}})
    path = scenario(tmp_path, ORDER, event("kill", at_s=3), event("start"), REACHES_40, end_s=300)
    run = Run(tmp_path, "run", path, "--rig", rig, WRITE)
    run.read_until("SIGKILL")
    wait_for(run.daemon_pid, "the second start")
    run.process.send_signal(signal.SIGINT)
    assert run.finish().first["problem"] == "The trial was interrupted."
    assert (max(battery.writes_kw), battery.setpoint_kw) == (40, 0)


def test_one_that_does_not_come_to_its_safe_value_is_named_and_ends_the_run(tmp_path, real):
    battery, urls = real
    battery.frozen, battery.reported_kw = True, 40
    rig = rig_file(tmp_path, devices={"battery": {"url": urls["battery"]}})
    paths = [scenario(tmp_path, ORDER, REACHES_40, end_s=1, name=name) for name in "ab"]
    run = Run(tmp_path, "run", *paths, "--rig", rig, WRITE).finish()
    assert [(each["verdict"], each["duration_s"] > 0) for each in run.scenarios] == [
        ("NOT RUN", True),
        ("NOT RUN", False),
    ]
    assert run.first["problem"].startswith("battery IS NOT SEEN AT ITS SAFE VALUE: it reads 40 kW")


def test_another_host_must_have_the_hooks_that_leave_it_safe(tmp_path, real):
    rig = rig_file(tmp_path, devices={"battery": {"url": real[1]["battery"]}}, hooks={"start": "false"})
    why = not_run(tmp_path, "serve", scenario(tmp_path, ORDER, REACHES_40), "--rig", rig, WRITE)
    assert "the hooks status, terminate" in why


def test_a_real_serial_line_needs_the_flag_too(tmp_path):
    rig = rig_file(tmp_path, serial_ports={f"{tmp_path}/gateway": f"{tmp_path}/rig"})
    path = scenario(tmp_path, ORDER, REACHES_40, site=f'{SITE}url = "modbus-rtu://{tmp_path}/gateway"\n')
    assert WRITE in not_run(tmp_path, "run", path, "--rig", rig)
