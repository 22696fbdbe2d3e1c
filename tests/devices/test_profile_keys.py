"""Faults of the readings, and the keys of a profile that no shipped one uses."""

import math

import pytest
from pytest import approx

from tests.devices.bench import PROFILES, bench_of, client_of, device, gateway, served
from tests.field.support import in_event_loop

POWER = 'points.p_kw = { address = 0, type = "i16", scale = 0.001 }\n'
METERS = [name for name in PROFILES if name.endswith("-meter")] + ["sunspec"]


def own(folder, text, kind="meter", **keys):
    (folder / "own.toml").write_text(f'name = "Own"\n{text}')
    return {"folder": folder, "it": device("own.toml", kind, **keys)}


@pytest.mark.parametrize("name", METERS)
@in_event_loop
async def test_nan_is_no_value(name):
    async with bench_of(it=device(name, "meter")) as bench:
        assert (await bench.read())["p_kw"] == 0
        bench.plant.meters["it"].forced = {"p_kw": math.nan}
        await bench.read_until(lambda values: values["p_kw"] is None)


@pytest.mark.parametrize(
    "name",
    [name for name, each in PROFILES.items() if "available" in each.get("points", ["available"])],
)
@in_event_loop
async def test_a_battery_can_say_that_it_is_unavailable(name):
    async with bench_of(it=device(name, "battery")) as bench:
        assert (await bench.read())["available"] == 1
        bench.plant.units["it"].says = {"available": 0}
        await bench.read_until(lambda values: values["available"] == 0)


@pytest.mark.parametrize("name", ["sma-sunny-meter", "sunspec", "simulated-rtu-meter"])
@in_event_loop
async def test_a_reversed_meter_is_wired_backwards(name):
    async with served(it=device(name, "meter", reversed=True)) as (plant, url):
        plant.base_load_kw = 3
        for is_corrected, p_kw in ((True, -3), (False, 3)):
            async with gateway(plant, url, {"it": device(name, "meter", reversed=is_corrected)}) as bench:
                await bench.read_until(lambda values, p_kw=p_kw: values["p_kw"] == approx(p_kw))


@in_event_loop
async def test_counters_follow_the_plants_time():
    async with bench_of(it=device("janitza-umg-meter", "meter")) as bench:
        before = await bench.read()
        for load_kw in (6, -2):
            bench.plant.base_load_kw = load_kw
            bench.wait(1800)
            after = await bench.read()
        counted_kwh = [after[name] - before[name] for name in ("import_kwh", "export_kwh")]
        assert counted_kwh == approx([3, 1], abs=0.001)


@pytest.mark.parametrize(
    ("keys", "value", "words"),
    [
        ('type = "i32", byte_order = "little"', 0x01020304, [0x0201, 0x0403]),
        ('type = "i32", byte_order = "little", word_order = "little"', 0x01020304, [0x0403, 0x0201]),
        ('type = "f64", word_order = "little"', 1.5, [0, 0, 0, 0x3FF8]),
        ('type = "u16", scale = 0.5, offset = -40', -10, [60]),
        ('type = "u16", mask = 0x0C, map = { 0x2 = 7 }', 7, [8]),
        ('type = "i16", no_value = [-1]', math.nan, [0xFFFF]),
        ('type = "i16"', 40_000, [0x8000]),
        ('type = "i16", no_value = []', 40_000, [0x7FFF]),
        ('type = "u16"', -0.7, [0]),
        ('type = "u16", counter = true', 65_540, [4]),
        ('type = "i16", no_value = []', math.nan, []),
    ],
)
@in_event_loop
async def test_a_value_becomes_words(tmp_path, keys, value, words):
    text = f"address_base = 1\npoints.x = {{ address = 8, {keys} }}"
    async with served(**own(tmp_path, text)) as (plant, url), client_of(url) as client:
        plant.meters["it"].forced = {"x": value}
        reply = await client.read_holding_registers(7, count=len(words) or 1)
        assert (reply.registers, reply.isError()) == (words, not words)


@in_event_loop
async def test_formulas_are_worked_backwards(tmp_path):
    text = """[points]
    _dc_v = { address = 0, type = "f32" }
    _dc_a = { address = 2, type = "f32" }
    _cap_kw = { address = 4, type = "f32" }
    _out = { address = 6, type = "u16", mask = 0x10 }
    _off = { address = 6, type = "u16", mask = 0x01 }
    _size_kw = { multiply = ["_dc_v", "_dc_a"], scale = 0.001, at_most = ["_cap_kw"] }
    p_kw = { add = ["_size_kw"], negative_if = ["_out"], zero_if = ["_off"] }
    """
    async with bench_of(**own(tmp_path, text)) as bench:
        for p_kw in (4.2, -1.3, 0):
            bench.plant.base_load_kw = -p_kw
            assert await bench.read() == {"p_kw": approx(p_kw)}
        bench.plant.meters["it"].forced = {"p_kw": 5, "_off": 1}
        assert await bench.read() == {"p_kw": 0}


@pytest.mark.parametrize(
    ("point", "keys", "words"),
    [
        ('points.firmware = { address = 20, type = "text", length = 4 }', {}, [20]),
        ("", {"firmware": "2.10"}, [20]),
        ("", {"firmware": "2.9"}, [2000]),
    ],
)
@in_event_loop
async def test_the_firmware_chooses_the_revision(tmp_path, point, keys, words):
    revision = (
        '[[revisions]]\nfrom_firmware = "2.10"\npoints.p_kw = { address = 0, type = "i16", scale = 0.1 }'
    )
    async with bench_of(**own(tmp_path, f"{POWER}{point}\n{revision}", **keys)) as bench:
        bench.plant.base_load_kw = -2
        assert (await bench.read())["p_kw"] == 2
        async with client_of(bench.url) as client:
            assert (await client.read_holding_registers(0)).registers == words


@in_event_loop
async def test_a_setpoint_may_share_a_scale_factor_with_its_reading(tmp_path):
    text = """
    points.p_kw = { address = 0, type = "i16", scale = 0.001, scale_factor = "_exponent" }
    points._exponent = { address = 1, type = "i16" }
    controls.p_kw = { address = 5, type = "i16", scale = 0.001, scale_factor = "_exponent" }
    """
    async with bench_of(**own(tmp_path, text, "pv", max_kw=5000)) as bench:
        for p_kw in (3, 3500):
            assert await bench.set(p_kw) == approx(p_kw)
            assert (await bench.read())["p_kw"] == approx(p_kw)


@in_event_loop
async def test_a_coil_switches_a_load(tmp_path):
    control = (
        '{ address = 3, table = "coil", type = "bit", by_sign = { positive = 0, negative = 1, zero = 0 } }'
    )
    text = f'{POWER}points.available = {{ address = 2, table = "discrete", type = "bit" }}\n'
    async with bench_of(**own(tmp_path, f"{text}controls.p_kw = {control}", "load")) as bench:
        assert (await bench.set(0), await bench.set(-6)) == (0, -3)
        assert await bench.read() == {"p_kw": -3, "available": 1}
