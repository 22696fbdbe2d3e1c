"""Real devices and another host. The "real" ones are a second plant, which the rig knows only by address."""

import shlex
import shutil
from pathlib import Path

import pytest
from pytest import approx

from edge.site.toml_text import inline
from hil.plant import Battery, Plant
from hil.processes import EDGE, Daemon, wait_for
from hil.servers import serve_plant
from tests.operating.support import edge, refusing_port
from tests.trial.support import ORDER, REACHES_40, SITE, Run, event, expect, scenario

pytestmark = [pytest.mark.lasts(80), pytest.mark.usefixtures("mosquitto")]
WRITE = "--write-to-real-devices"


@pytest.fixture
def real():
    plant = Plant({"battery": Battery()})
    with serve_plant(plant) as ports:
        yield plant.units["battery"], {name: f"modbus-tcp://127.0.0.1:{port}" for name, port in ports.items()}


def rig_file(folder, **tables):
    (path := folder / "rig.toml").write_text(
        "".join(f"{key} = {inline(value)}\n" for key, value in tables.items())
    )
    return path


def gateway_hooks(folder):
    command, site, pid = shlex.join(EDGE), f"{folder}/$EDGE_TRIAL", f"{folder}/daemon.pid"
    return {
        "start": f'cp -rn "$EDGE_SITE" {folder}; {command} run {site} & echo $! > {pid}',
        "status": f"{command} status {site} --json",
        "kill": f"kill -KILL $(cat {pid})",
        "terminate": f"kill $(cat {pid})",
    }


def not_run(folder, command, path, *arguments):
    """Returns why."""
    result = edge("hil", command, path, "--out", folder, *arguments)
    assert result.exit_code == 1
    assert "0 passed, 0 failed, 1 not run" in result.output
    assert 'type="NOT RUN"' in (folder / "junit.xml").read_text()
    return result.output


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
    ],
    ids=["a fault", "a signal"],
)
def test_what_only_a_simulated_device_allows_is_not_run_on_a_real_one(tmp_path, real, part, why):
    rig = rig_file(tmp_path, devices={"battery": {"url": real[1]["battery"]}})
    assert why in not_run(tmp_path, "run", scenario(tmp_path, ORDER, part, REACHES_40), "--rig", rig, WRITE)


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
