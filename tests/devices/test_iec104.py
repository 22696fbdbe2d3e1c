"""The outstation, under the gateway's own controlling station."""

import asyncio
import sys
import time
from urllib.parse import urlsplit

import c104
import pytest
from pytest import approx

from hil.devices import Unservable
from tests.devices.bench import bench_of, device, gateway, served, until
from tests.field.support import in_event_loop

SWITCH = device("simulated-rtu-switch", "breaker")
BATTERY = device("simulated-rtu-battery", "battery")
START, STARTED = bytes.fromhex("680407000000"), bytes.fromhex("68040b000000")
OWN_SWITCH = """name = "Own"
protocol = "iec104"
points.position = { address = 1, type = "single", map = { 0 = 1, 1 = 2 } }
controls.position = { address = 9, type = "single", inverted = true, select = false, time_tag = true }
"""


def connect(url):
    return asyncio.open_connection(urlsplit(url).hostname, urlsplit(url).port)


@in_event_loop
async def test_bays_and_stations_share_a_link():
    tables = {f"q{bay}": SWITCH | {"address_offset": 100 * bay} for bay in range(3)}
    async with bench_of(**tables, far=SWITCH | {"unit": 300}, it=BATTERY) as bench:
        bench.plant.switchgear["q1"].travel_s = 5
        await bench.switch(True, "q1")
        await bench.switch(True, "far")
        await bench.read_until(lambda values: values["position"] == 0, "q1")
        bench.wait(6)
        await bench.read_until(lambda values: values["position"] == 2, "q1")
        assert [switch.closed for switch in bench.plant.switchgear.values()] == [False, True, False, True]
        assert await bench.set(-2) == approx(-2)


@in_event_loop
async def test_a_command_that_was_not_selected_is_refused(tmp_path):
    direct = OWN_SWITCH.replace("inverted = true, ", "")
    (tmp_path / "direct.toml").write_text(direct)
    (tmp_path / "selecting.toml").write_text(direct.replace("select = false", "select = true"))
    async with (
        served(folder=tmp_path, it=SWITCH | {"profile": "selecting.toml"}) as (plant, url),
        gateway(plant, url, {"it": SWITCH | {"profile": "direct.toml"}}, tmp_path) as bench,
    ):
        assert "refused" in (await bench.switch(True)).error
        assert plant.switchgear["it"].commands == []


@in_event_loop
async def test_a_direct_inverted_command_with_a_time_tag(tmp_path):
    (tmp_path / "own.toml").write_text(OWN_SWITCH)
    async with bench_of(folder=tmp_path, it=SWITCH | {"profile": "own.toml"}) as bench:
        await bench.switch(True)
        await bench.read_until(lambda values: values == {"position": 2})


@pytest.mark.parametrize(("kind", "scale"), [("normalized", 4), ("scaled", -0.001)])
@in_event_loop
async def test_the_other_types_of_object(tmp_path, kind, scale):
    (tmp_path / "own.toml").write_text(f"""name = "Own"
        protocol = "iec104"
        points.p_kw = {{ address = 1, type = "{kind}", scale = {scale} }}
        points.soc_pct = {{ address = 2, type = "step", offset = 50 }}
        points.alarms = {{ address = 3, type = "bits" }}
        controls.p_kw = {{ address = 9, type = "{kind}", scale = {scale} }}""")
    async with bench_of(folder=tmp_path, it=BATTERY | {"profile": "own.toml"}) as bench:
        says = bench.plant.units["it"].says = {"alarms": 0x8000_0102}
        assert await bench.set(-1.5) == approx(-1.5, abs=0.001)
        await bench.read_until(
            lambda values: values == approx({"p_kw": -1.5, "soc_pct": 62} | says, abs=0.001)
        )
        says["p_kw"] = 99
        await bench.read_until(lambda values: values["p_kw"] is None)
        assert "overflow" in bench.field.drivers["it"].read_error


@in_event_loop
async def test_a_value_with_an_age_limit_is_sent_though_it_stands_still(tmp_path):
    point = 'points.p_kw = { address = 1, type = "float", max_age_s = 0.3 }'
    (tmp_path / "own.toml").write_text(f'name = "Own"\nprotocol = "iec104"\n{point}')
    async with bench_of(folder=tmp_path, it=device("own.toml", "meter")) as bench:
        await bench.read()
        await asyncio.sleep(0.4)
        await bench.read_until(lambda values: values["p_kw"] == 0)


@in_event_loop
async def test_one_device_that_is_offline_is_invalid_and_takes_no_command():
    async with bench_of(it=SWITCH, battery=BATTERY) as bench:
        assert (await bench.read())["position"] == 1
        bench.plant.switchgear["it"].online = False
        await bench.read_until(lambda values: values["position"] is None)
        assert "refused" in (await bench.switch(True)).error
        assert bench.plant.switchgear["it"].commands == []
        assert await bench.set(1, name="battery") == approx(1)


@in_event_loop
async def test_with_every_device_offline_the_link_is_silent_until_one_returns():
    async with served(it=BATTERY) as (plant, url):
        plant.units["it"].online = False
        reader, writer = await connect(url)
        writer.write(START)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(reader.read(1), 0.3)
        plant.units["it"].online = True
        await until(lambda: reader.at_eof() or reader.exception())
        writer.close()
        async with gateway(plant, url, {"it": BATTERY}) as bench:
            assert await bench.set(1) == approx(1)


@in_event_loop
async def test_replies_can_be_slow():
    async with served(it=BATTERY) as (plant, url):
        plant.units["it"].reply_s = 0.3
        reader, writer = await connect(url)
        began_s = time.monotonic()
        writer.write(START)
        assert await reader.readexactly(len(STARTED)) == STARTED
        assert time.monotonic() - began_s >= 0.3
        writer.close()


@in_event_loop
async def test_a_change_that_c104_loses_is_sent_again(monkeypatch):
    async with bench_of(it=SWITCH) as bench:
        await bench.switch(True)
        await bench.read_until(lambda values: values["position"] == 2)
        lost = []
        with monkeypatch.context() as patch:
            patch.setattr(c104.Server, "transmit_batch", lambda _, batch: lost.append(batch))
            bench.plant.switchgear["it"].closed = False
            await until(lambda: lost)
        await bench.read_until(lambda values: values["position"] == 1)


@in_event_loop
async def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "c104", None)
    monkeypatch.delitem(sys.modules, "hil.devices.iec104", raising=False)
    with pytest.raises(Unservable, match=r"it cannot be served .*\.\[iec104\]"):
        async with served(it=BATTERY):
            pass
