"""The SunSpec chain, as pysunspec2's own client and the gateway find it."""

import asyncio
from urllib.parse import urlsplit

from pytest import approx
from sunspec2.modbus.client import SunSpecModbusClientDeviceTCP

from tests.devices.bench import bench_of, device
from tests.field.support import PATIENT_S, in_event_loop

BATTERY = device("sunspec", "battery", min_kw=-8000, max_kw=10_000, capacity_kwh=20_000)


async def scanned(url):
    address = urlsplit(url)
    client = SunSpecModbusClientDeviceTCP(1, address.hostname, address.port, timeout=PATIENT_S)
    try:
        await asyncio.to_thread(client.scan)
    finally:
        client.disconnect()
    return {key: models[0] for key, models in client.models.items() if isinstance(key, int)}


def values(model, *names):
    return [getattr(model, name).cvalue for name in names]


@in_event_loop
async def test_pysunspec2_reads_a_battery_and_its_meter():
    keys = {"safe_kw": 100, "revert_after_s": 20}
    async with bench_of(grid=device("sunspec", "meter"), it=BATTERY | keys) as bench:
        bench.plant.base_load_kw = 500
        await bench.set(-7000)
        bench.wait(5.5)
        models = await scanned(bench.url)
        assert list(models) == [1, 701, 702, 704, 713, 203]
        assert values(models[701], "W", "Hz", "LLV", "TmpCab") == [-7e6, 50, 400, None]
        assert values(models[702], "WMax", "WChaRteMax") == [10e6, 8e6]
        assert values(models[713], "WHRtg", "SoC") == approx([20e6, 62], abs=0.01)
        assert values(models[203], "W", "PPV") == [7.5e6, 400]
        assert values(models[704], "WSetEna", "WSet", "WSetRvrtRem") == [1, -7e6, 15]
        bench.wait(15)
        assert values((await scanned(bench.url))[704], "WSetEna", "WSet", "WSetRvrtRem") == [1, 1e5, 0]
        assert (await bench.read("grid"))["p_kw"] == -400


@in_event_loop
async def test_pysunspec2_reads_a_limit_on_pv():
    async with bench_of(it=device("sunspec", "pv")) as bench:
        assert values((await scanned(bench.url))[704], "WMaxLimPctEna", "WMaxLimPct", "WSet") == [
            0,
            100,
            None,
        ]
        await bench.set(2)
        assert values((await scanned(bench.url))[704], "WMaxLimPctEna", "WMaxLimPct") == [1, 40]


@in_event_loop
async def test_each_meter_of_a_chain_is_its_own(tmp_path):
    for name, meter in (("first", "1"), ("second", "2"), ("watched", '"inverter"')):
        (tmp_path / f"{name}.toml").write_text(f'name = "Own"\nprotocol = "sunspec"\nmeter = {meter}')
    profiles = {"b": "second.toml", "a": "first.toml", "c": "watched.toml"}
    async with bench_of(
        folder=tmp_path, **{name: device(each, "meter") for name, each in profiles.items()}
    ) as bench:
        for p_kw, name in enumerate(profiles, 1):
            bench.plant.meters[name].forced = {"p_kw": p_kw}
        for p_kw, name in enumerate(profiles, 1):
            await bench.read_until(lambda values, p_kw=p_kw: values["p_kw"] == p_kw, name)
