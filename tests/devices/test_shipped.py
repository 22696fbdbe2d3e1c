"""Every shipped profile, read and driven by the gateway's drivers, and judged at the plant."""

import math

import pytest
from pytest import approx

from tests.devices.bench import PROFILES, REACTIVE, bench_of, device
from tests.field.support import in_event_loop

SETPOINTS_KW = {"battery": [2, -1.5, 0.5, 0], "pv": [2, 0, 3], "load": [-2, 0, -1]}


def kinds_of(profile):
    if profile.get("protocol") == "sunspec":
        return ["meter", "pv", "battery"]
    if "position" in profile["points"]:
        return ["breaker"]
    return profile.get("kinds") or (list(SETPOINTS_KW) if "controls" in profile else ["meter"])


def uses(*kinds):
    pairs = [
        (name, kind) for name, profile in PROFILES.items() for kind in kinds_of(profile) if kind in kinds
    ]
    return pytest.mark.parametrize(("name", "kind"), pairs)


@uses("meter")
@in_event_loop
async def test_a_meter_shows_the_plant(name, kind):
    async with bench_of(it=device(name, kind)) as bench:
        meter, driver = bench.plant.meters["it"], bench.field.drivers["it"]
        for p_kw in [7.2] if name == "victron-gx-pv" else [7.2, -5.4]:  # that one has no sign
            meter.forced = {"p_kw": p_kw, "q_kvar": -p_kw / 3, "voltage_v": 410, "frequency_hz": 49.9}
            meter.forced |= {"ambient_c": -4, "top_oil_c": 61}
            truth = meter.forced | {"current_a": 1000 * math.hypot(p_kw, p_kw / 3) / (410 * math.sqrt(3))}

            def is_shown(values, truth=truth):
                known = {point: values[point] for point in truth.keys() & values.keys()}
                return known and known == approx({point: truth[point] for point in known}, abs=0.011)

            await bench.read_until(is_shown)
            assert driver.read_error is None
        assert name == "sunspec" or None not in driver.values.values()


@uses(*SETPOINTS_KW)
@in_event_loop
async def test_a_unit_follows_its_setpoints_and_shows_its_power(name, kind):
    async with bench_of(it=device(name, kind)) as bench:
        for p_kw in SETPOINTS_KW[kind]:
            assert await bench.set(p_kw) == approx(p_kw, abs=0.01)
            values = await bench.read_until(
                lambda values, p_kw=p_kw: values["p_kw"] == approx(p_kw, abs=0.02)
            )
        assert values.get("available", 1) == 1
        if kind == "battery":
            assert values["soc_pct"] == approx(62)
            assert {values.get("max_charge_kw", 2.5), values.get("max_discharge_kw", 2.5)} == {2.5}
        driver = bench.field.drivers["it"]
        assert (driver.read_error, driver.write_error) == (None, None)


@pytest.mark.parametrize(
    "name",
    [name for name, each in PROFILES.items() if "q_kvar" in each.get("controls", {}) or name == "sunspec"],
)
@in_event_loop
async def test_reactive_power_follows_too(name):
    async with bench_of(it=device(name, "battery", **REACTIVE)) as bench:
        for q_kvar in (1.5, -0.5):
            await bench.set(1, q_kvar)
            await bench.read_until(lambda values, q=q_kvar: values["q_kvar"] == approx(q, abs=0.01))
            assert bench.plant.units["it"].q_kvar == approx(q_kvar, abs=0.01)


@uses("breaker")
@in_event_loop
async def test_a_switch_closes_and_opens(name, kind):
    async with bench_of(it=device(name, kind)) as bench:
        switch = bench.plant.switchgear["it"]
        for closes, position in ((True, 2), (False, 1)):
            await bench.switch(closes)
            assert switch.closed == closes
            await bench.read_until(lambda values, position=position: values["position"] == position)
        assert switch.commands == ["closed", "open"]
        switch.local = switch.faulty = True
        await bench.read_until(lambda values: values == {"position": 3, "local": 1})
