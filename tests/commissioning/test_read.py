import asyncio
import os
import re
import select
import signal
import subprocess

import pytest

from edge.control.compiled import load_kernel
from edge.field.field import open_field
from edge.site.site import load_site
from hil.processes import Daemon
from tests.commissioning.support import EDGE, installed, plant_of
from tests.field.server import open_server
from tests.field.support import in_event_loop, meter
from tests.operating.support import edge, edge_json, refusing_port, wait_for
from tests.site.support import REMOVED, write_files

PROFILE = """\
name = "Meter"
points.p_kw = { address = 0, type = "i32", scale = 0.001 }
points.state = { address = 2, type = "u16", enum = { 4 = "running" } }
points.model = { address = 3, type = "text", length = 2 }
points._helper = { address = 5, type = "f32" }
"""


@pytest.fixture(scope="module", autouse=True)
def _compiled_outside_the_time_limit():
    load_kernel(False)


def two_meters(folder, server, **tables):
    server.words.update(
        {(1, 0): 0xFFFF, (1, 1): 0xFE0C, (1, 2): 4, (1, 3): 0x1B5B, (1, 4): 0x324A, (2, 1): 177}
    )
    server.words.update({(1, 5): 0x4248, (1, 6): 0x0A3D})
    devices = {"east": meter(server), "west": meter(server, unit=2)}
    return write_files(folder, {"grid": REMOVED, "devices": devices, **tables}, PROFILE)


@in_event_loop
async def test_the_table_has_units_ages_and_raw_words_and_text_stays_text(tmp_path):
    async with open_server() as server:
        result = await asyncio.to_thread(edge, "read", two_meters(tmp_path, server), "east")
    rows = [re.split(r"\s{2,}", re.sub(r"\d+\.\d s", "AGE", line)) for line in result.stdout.splitlines()]
    assert rows == [
        ["device", "point", "value", "unit", "age", "raw words"],
        ["east", "p_kw", "-0.5", "kW", "AGE", "FFFF FE0C"],
        ["east", "state", "4 (running)", "AGE", "0004"],
        ["east", "model", r"\x1b[2J", "AGE", "1B5B 324A"],
        ["east", "_helper", "50.01", "AGE", "4248 0A3D"],
    ]
    assert server.writes() == []


@in_event_loop
async def test_case_10_edge_read_shares_the_connection_of_a_running_daemon(tmp_path):
    async with open_server() as server:
        with refusing_port() as port:
            server.max_connections = 1
            path = two_meters(tmp_path, server, **{"mqtt.url": f"mqtt://127.0.0.1:{port}"})
            daemon = Daemon(path)
            try:
                await asyncio.to_thread(daemon.start)
                readings = await asyncio.to_thread(edge_json, "read", path)
                table = (await asyncio.to_thread(edge, "read", path)).stdout
            finally:
                await asyncio.to_thread(daemon.kill)
    assert (readings["east"]["p_kw"], readings["west"]["p_kw"]) == (-0.5, 0.177)
    assert ("FFFF FE0C" in table, "_helper" in table) == (True, False)
    assert len(server.connections) == 1


def test_on_a_terminal_the_table_is_live_and_gives_way_to_a_daemon(tmp_path):
    ours, theirs = os.openpty()
    screen = bytearray()

    def shows(pattern):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 65_536))
        return re.search(pattern, screen.decode(errors="replace"))

    with installed(tmp_path, plant_of("battery")) as rig:
        process = subprocess.Popen([*EDGE, "read", rig.site_path], stdout=theirs)
        try:
            wait_for(lambda: shows(r"meter +p_kw +-30 +kW"), "the first table")
            rig.plant.base_load_kw = 45
            wait_for(lambda: shows(r"meter +p_kw +-45 +kW"), "the next table")
            rig.daemon.start()
            wait_for(lambda: shows("through the daemon"), "the daemon's table")
            process.send_signal(signal.SIGINT)
            wait_for(
                lambda: shows(r"\x1b\[\?1049l[\s\S]*battery +soc_pct"), "the last table, on the old screen"
            )
            assert process.wait() == 0
        finally:
            process.kill()
            process.wait()
            os.close(ours)
            os.close(theirs)


def test_an_unknown_device_is_bad_input(tmp_path):
    result = edge("read", write_files(tmp_path), "metre")
    assert (result.exit_code, "write meter" in result.stderr) == (2, True)


@in_event_loop
async def test_a_state_of_charge_past_100_is_shown_and_named_as_a_fault(tmp_path):
    async with open_server() as server:
        server.words[1, 0] = 555
        profile = 'name = "Meter"\npoints.soc_pct = { address = 0, type = "u16" }'
        site_path = write_files(tmp_path, {"grid": REMOVED, "devices": {"pack": meter(server)}}, profile)
        result = await asyncio.to_thread(edge, "read", site_path)
    assert (result.exit_code, "022B" in result.stdout) == (1, True)
    assert "pack: soc_pct is 555" in result.stderr


@in_event_loop
async def test_a_fault_of_the_gateways_own_ends_a_read(tmp_path, monkeypatch):
    monkeypatch.setattr("edge.field.gauges.Gauges.read", lambda *_: 1 / 0)
    async with open_server() as server, open_field(load_site(two_meters(tmp_path, server))) as field:
        with pytest.raises(RuntimeError, match="A field task has ended"):
            await asyncio.wait_for(field.poll(patience_s=None), 10)
