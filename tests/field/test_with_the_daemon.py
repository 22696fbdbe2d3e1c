"""What a device is left with when the daemon only observes, is ended, or is killed."""

import asyncio
import signal
from contextlib import asynccontextmanager

import pytest

from edge.control.compiled import load_kernel
from hil.processes import Daemon
from tests.field.server import open_server
from tests.field.support import in_event_loop, meter
from tests.field.test_steering import CONTROL, FALLBACK, GUARDED, MODE, OWN_MODE, REMOTE, SETPOINT, TIMER
from tests.field.wired import PV
from tests.operating.support import PATIENT_LINK, edge, edge_json, refusing_port, wait_for
from tests.site.support import REMOVED, assert_refused, write_files

LIMITED = PV | PATIENT_LINK | {"default_kw": 4, "safe_kw": 1, "ramp_kw_per_s": 100}


@pytest.fixture(autouse=True)
def _compiled_outside_the_time_limit():
    load_kernel(False)


@asynccontextmanager
async def inverter_and_daemon(folder, *flags):
    async with open_server() as server:
        server.words[1, MODE] = OWN_MODE
        with refusing_port() as port:
            tables = {"grid": REMOVED, "mqtt.url": f"mqtt://127.0.0.1:{port}"}
            tables["devices"] = {"pv": meter(server, **LIMITED)}
            daemon = Daemon(write_files(folder, tables, f'name = "Guarded"\n{GUARDED}'), *flags)
            try:
                await asyncio.to_thread(daemon.start)
                yield server, daemon
            finally:
                await asyncio.to_thread(daemon.kill)


async def until(condition):
    await asyncio.to_thread(wait_for, condition, "the device or the status")


async def end(daemon):
    daemon.process.send_signal(signal.SIGTERM)
    assert await asyncio.to_thread(daemon.process.wait) == 0


@in_event_loop
async def test_case_15_a_killed_daemon_leaves_the_timer_armed_and_its_successor_hands_back(tmp_path):
    async with inverter_and_daemon(tmp_path) as (server, daemon):
        await until(lambda: server.words[1, SETPOINT] == 4000)
        await asyncio.to_thread(edge, "stop", tmp_path)  # once it is on disk, so is all before it
        await asyncio.to_thread(edge, "release", tmp_path)
        await until(lambda: server.words[1, SETPOINT] == 4000)
        await asyncio.to_thread(daemon.kill)
        assert server.writes()[:3] == [(FALLBACK, 1000), (TIMER, 60), (MODE, REMOTE)]
        assert (server.words[1, TIMER], server.words[1, SETPOINT]) == (60, 4000)

        await asyncio.to_thread(daemon.start)
        await end(daemon)
        assert server.writes()[-2:] == [(SETPOINT, 1000), (MODE, OWN_MODE)]


@in_event_loop
async def test_a_stopped_site_s_device_is_disarmed_at_exit_and_not_handed_back(tmp_path):
    async with inverter_and_daemon(tmp_path) as (server, daemon):
        await until(lambda: server.words[1, SETPOINT] == 4000)
        await asyncio.to_thread(edge, "stop", tmp_path)
        await end(daemon)
        assert [server.words[1, address] for address in (SETPOINT, TIMER, MODE)] == [1000, 0, REMOTE]


@in_event_loop
async def test_an_observing_daemon_decides_and_writes_nothing_not_even_at_a_stop_or_its_exit(tmp_path):
    async with inverter_and_daemon(tmp_path, "--observe") as (server, daemon):
        server.words[1, 0] = 3500
        await until(lambda: daemon.status()["devices"]["pv"]["reading"]["p_kw"] == 3.5)
        await until(lambda: daemon.status()["devices"]["pv"].get("setpoint_kw") == 4)
        assert daemon.status()["observing"]
        assert "only observes" in (await asyncio.to_thread(edge, "restart", tmp_path)).output
        await asyncio.to_thread(edge, "stop", tmp_path)
        await until(lambda: daemon.status()["devices"]["pv"].get("setpoint_kw") == 1)
        await end(daemon)
        assert {request.function for request in server.requests} == {3}


@pytest.mark.parametrize(
    ("profile", "warning"),
    [
        (CONTROL, "No reversion timer is armed on battery, pv"),
        (CONTROL + "reversion.timeout_s = 60", "battery, pv will revert to the device's own mode"),
        (GUARDED, None),
    ],
)
def test_case_15_edge_check_names_the_devices_that_have_no_timer(tmp_path, profile, warning):
    changes = {"devices.load": REMOVED, "devices.battery.min_kw": -10, "devices.battery.max_kw": 10}
    write_files(tmp_path, changes | {"devices.pv.max_kw": 10}, f'name = "Any"\n{profile}')
    about_timers = [line for line in edge_json("check", tmp_path)["warnings"] if "gateway dies" in line]
    assert [warning in line for line in about_timers] == ([True] if warning else [])


def test_a_cycle_that_a_timer_would_outrun_is_refused(tmp_path):
    changes = {"cycle_s": 1, "devices.load": REMOVED, "devices.battery": REMOVED, "devices.pv.max_kw": 10}
    path = write_files(tmp_path, changes | {"devices.pv.revert_after_s": 2}, f'name = "Any"\n{GUARDED}')
    assert_refused(path, path, "cycle_s is too long for devices.pv", "at most 0.667")


def test_edge_check_warns_of_a_slow_neighbour_and_of_a_hybrid(tmp_path):
    (tmp_path / "pv.toml").write_text(f'name = "PV"\n{CONTROL.replace("= 10,", "= 50,")}')
    changes = {"devices.load": REMOVED, "devices.battery.min_kw": -10, "devices.battery.max_kw": 10}
    changes |= {"devices.pv.max_kw": 10, "devices.pv.profile": "pv.toml", "devices.pv.timeout_s": 31}
    write_files(tmp_path, changes, f'name = "Any"\n{GUARDED}')
    apart = edge_json("check", tmp_path)["warnings"]
    changes["devices.pv.url"] = "modbus-tcp://127.0.0.1:2"
    write_files(tmp_path, changes, f'name = "Any"\n{GUARDED}')
    slow, hybrid = (line for line in edge_json("check", tmp_path)["warnings"] if line not in apart)
    assert "the reversion timer of battery run out" in slow
    assert "the same url and unit as pv" in hybrid
