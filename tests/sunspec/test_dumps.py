"""Real devices' registers, with pysunspec2 as the independent answer. Both read them from the same socket."""

import asyncio

import pytest
from pytest import approx
from sunspec2.modbus.client import SunSpecModbusClientDeviceTCP

from edge.field.station import Station
from edge.field.sunspec.chain import read_chain
from edge.site.profiles.profile import Fallback
from tests.field.buses import link_to
from tests.field.support import PATIENT_S, in_event_loop
from tests.field.wired import PV
from tests.sunspec.devices import DUMPS, dump, load, read_once, sunspec, survey_of

_NO_QUANTITY = ("pad", "eui48")
# Points compared, and how many of them have a value.
_COUNTS = dict(zip(DUMPS, [(1036, 568), (590, 273), (590, 256), (788, 621), (412, 284)], strict=True))


def _their_models(port):
    client = SunSpecModbusClientDeviceTCP(ipaddr="127.0.0.1", ipport=port, timeout=PATIENT_S)
    client.scan()
    return client.model_list


def _their_points(group, prefix=""):
    for name, point in group.points.items():
        if point.pdef["type"] not in _NO_QUANTITY:
            yield prefix + name, point
    for name, inner in group.groups.items():
        for number, one in enumerate(inner, start=1) if isinstance(inner, list) else [("", inner)]:
            yield from _their_points(one, f"{prefix}{name}{number}.")


@pytest.mark.parametrize("name", DUMPS)
@in_event_loop
async def test_a_dump_decodes_point_for_point_as_pysunspec2_decodes_it(tmp_path, public_data, name):
    async with sunspec(tmp_path, dump(public_data, name)) as bench:
        theirs = await asyncio.to_thread(_their_models, bench.server.port)
        with link_to(bench.server.url) as link:
            ours = [model async for model in read_chain(Station(link, 1, PATIENT_S), range(0x10000))]
    compared, differing = [], {}
    public = [model for model in ours if model.points]
    for our, their in zip(public, [model for model in theirs if model.model_def], strict=True):
        assert (our.id, our.address, our.length) == (their.model_id, their.model_addr, their.model_len)
        points = dict(_their_points(their))
        assert list(our.points) == list(map(our.key, points))
        for key, point in points.items():
            found = our.text(key) or None if point.pdef["type"] == "string" else our.value(key)
            compared.append(expected := point.cvalue)
            if found != (approx(expected, rel=1e-11) if isinstance(expected, int | float) else expected):
                differing[our.key(key)] = found
    assert differing == {}
    assert (len(compared), sum(value is not None for value in compared)) == _COUNTS[name]


_NAMES = ("p_kw", "q_kvar", "voltage_v", "current_a", "frequency_hz", "export_kwh", "available")
_READINGS = [
    (141.38, 0.01, 765.4, 106.8, 49.99, 459_493, 1),
    (3.68, 0.08, 244, 15.1, 49.99, 30_388.53, 1),
    (None, None, None, None, None, 30_847.78, 1),
    (9.8, 0.2, 480.2, 13.8, 60.01, 0.15, 1),
    (9.8, 0.2, 240, 13.8, 60.01, 150, 1),
]


@pytest.mark.parametrize(("name", "expected"), list(zip(DUMPS, _READINGS, strict=True)))
@in_event_loop
async def test_the_driver_reads_a_dump_in_the_gateways_names(tmp_path, public_data, name, expected):
    driver = await read_once(tmp_path, dump(public_data, name), **PV | {"max_kw": 185})
    assert tuple(driver.values[point] for point in _NAMES) == expected
    assert driver.read_error is None


@in_event_loop
async def test_case_2_a_real_inverter_asleep_raises_no_alarm_and_is_read_again_at_dawn(tmp_path, public_data):
    async with sunspec(tmp_path, dump(public_data, "SunSpec2025Night.hex"), **PV) as bench:
        await bench.run(3, for_s=3)
        driver = bench.driver
        assert (driver.values["p_kw"], driver.is_asleep) == (None, True)
        assert (driver.read_error, driver.write_error, driver.failed_requests) == (None, None, 0)
        load(bench, dump(public_data, "SunSpec2025.hex"))
        await bench.cycle()
        assert (driver.values["p_kw"], driver.values["voltage_v"], driver.is_asleep) == (3.68, 244, False)


@in_event_loop
async def test_a_real_inverter_with_no_timer_gets_only_its_limit_and_is_handed_back_at_100_pct(
    tmp_path, public_data
):
    async with sunspec(tmp_path, dump(public_data, "SunSpec2025.hex"), **PV) as bench:
        assert await bench.run(1.84, for_s=2.5) == [(40348, 5000)] * 3
        assert (await bench.part(hands_back=True))[0] == (40348, 10_000)
        assert bench.word(40352) == 1


_SMA = ("SMA", "SB3.6-1AV-41", "4.01.15.R"), {"pv": {"max_kw": 3.68}}, {"pv": Fallback.KEEPS_SETPOINT}
_SURVEYS = [
    (("FIMER", "-3Q58-", "2330F"), {"pv": {"max_kw": 185}}, {"pv": Fallback.OWN_MODE}),
    _SMA,
    _SMA,
    (
        ("DERSec", "DER Simulator", "1.2.3"),
        {"pv": {"max_kw": 10}, "battery": {"min_kw": -10, "max_kw": 10}},
        {"pv": Fallback.SAFE_KW, "battery": Fallback.SAFE_KW},
    ),
    (("SunSpecTest", "Test-1547-1", "1.2.3"), {"pv": {"max_kw": 10}}, {}),
]


@pytest.mark.parametrize(("name", "expected"), list(zip(DUMPS, _SURVEYS, strict=True)))
@in_event_loop
async def test_a_survey_tells_what_a_dump_is_and_writes_nothing(tmp_path, public_data, name, expected):
    async with sunspec(tmp_path, dump(public_data, name)) as bench:
        found = await survey_of(bench)
        assert bench.server.writes() == []
    assert ((found.maker, found.model, found.firmware), found.ratings, found.fallbacks) == expected
    assert found.kinds == list(expected[1])
