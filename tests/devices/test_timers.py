"""Reversion timers, handing back and power cycles, in the plant's own time."""

import pytest
from pytest import approx

from tests.devices.bench import PROFILES, REACTIVE, bench_of, client_of, device, served, until
from tests.field.support import in_event_loop

WATCHDOG = "simulated-inverter-watchdog"
FREE_KW = {"battery": 0, "pv": 4}  # with the bench's sun
TIMED = [
    (name, each.get("kinds", ["battery"])[0], each["reversion"]["timeout_s"])
    for name, each in PROFILES.items()
    if "reversion" in each
]
TIMED += [("sunspec", "pv", 60), ("sunspec", "battery", 60)]
ENDS_SAFE = {WATCHDOG, "sma-sunny-pv", "sunspec"}


async def holding(url, address, count=1):
    async with client_of(url) as client:
        return (await client.read_holding_registers(address, count=count)).registers


@pytest.mark.parametrize(("name", "kind", "timeout_s"), TIMED)
@in_event_loop
async def test_a_timer_lapses_once_the_gateway_is_silent_and_a_new_gateway_takes_over(name, kind, timeout_s):
    async with bench_of(it=device(name, kind, safe_kw=0.5)) as bench:
        unit = bench.plant.units["it"]
        await bench.set(2)
        if (beat := PROFILES[name].get("heartbeat", {})).get("carries") == "counter":
            async with client_of(bench.url) as client:  # as after a long run: a new gateway counts from 1
                await client.write_register(beat["address"], 50)
        bench.wait(0.9 * timeout_s)
        assert unit.p_kw == approx(2, abs=0.01)
        bench.wait(0.15 * timeout_s)
        assert unit.p_kw == approx(0.5 if name in ENDS_SAFE else FREE_KW[kind], abs=0.01)
        async with bench.restarted() as again:
            assert await again.set(1) == approx(1, abs=0.01)
            bench.wait(0.9 * timeout_s)
            assert unit.p_kw == approx(1, abs=0.01)


@pytest.mark.parametrize("name", [WATCHDOG, "sunspec"])
@in_event_loop
async def test_setpoints_feed_the_timer_that_the_site_file_asks_for(name):
    async with bench_of(it=device(name, "battery", safe_kw=-1, revert_after_s=2, **REACTIVE)) as bench:
        unit = bench.plant.units["it"]
        for p_kw in (1, 2, 1.5):
            await bench.set(p_kw, p_kw / 2)
            bench.wait(1.5)
            assert (unit.p_kw, unit.q_kvar) == (p_kw, p_kw / 2)
        bench.wait(0.6)
        assert (unit.p_kw, unit.q_kvar) == (-1, 0)


@in_event_loop
async def test_the_registers_show_a_lapse():
    async with bench_of(it=device(WATCHDOG, "battery", safe_kw=0.5)) as bench:
        await bench.set(2)
        assert await holding(bench.url, 10, 2) == [0, 2000]
        bench.wait(11)
        assert await holding(bench.url, 10, 2) == [0, 500]
    async with bench_of(it=device("sungrow-sh-battery", "battery")) as bench:
        await bench.set(2)
        assert await holding(bench.url, 13049, 3) == [3, 0xBB, 2000]
        bench.wait(31)
        assert await holding(bench.url, 13049, 3) == [0, 0xCC, 0]


@pytest.mark.parametrize(
    ("address", "words", "ends_kw"),
    [(39903, lambda n: [n + 2], 2), (39903, lambda n: [1], 0), (39905, lambda n: [0, 2000], 0)],
    ids=["a count that moves", "a count that stands still", "setpoints alone"],
)
@in_event_loop
async def test_only_a_live_heartbeat_feeds_a_device_that_has_one(address, words, ends_kw):
    async with (
        served(it=device("pixii-powershaper-battery", "battery")) as (plant, url),
        client_of(url) as client,
    ):
        await client.write_register(39903, 1)
        await client.write_registers(39905, [0, 2000])
        for n in range(8):
            plant.advance(10)
            await client.write_registers(address, words(n))
        assert plant.units["it"].p_kw == ends_kw


@pytest.mark.parametrize(
    ("name", "kind"),
    [(WATCHDOG, "pv"), ("sma-sunny-pv", "pv"), ("sungrow-sh-battery", "battery"), ("sunspec", "pv")],
)
@pytest.mark.parametrize("hands_back", [True, False], ids=["handed back", "disarmed"])
@in_event_loop
async def test_an_exit_leaves_a_device_in_its_own_mode_or_where_it_is(name, kind, hands_back):
    async with bench_of(it=device(name, kind, safe_kw=0.5)) as bench:
        await bench.set(2)
        await bench.part(hands_back)
        bench.wait(3600)
        assert bench.plant.units["it"].p_kw == approx(FREE_KW[kind] if hands_back else 2, abs=0.01)


@in_event_loop
async def test_a_device_obeys_only_while_it_is_enabled():
    async with (
        served(it=device("marstek-venuse3-battery", "battery")) as (plant, url),
        client_of(url) as client,
    ):
        seen_kw = []
        for address, word in ((42021, 1500), (42010, 2), (42000, 0x55AA), (42000, 0x55BB), (42021, 700)):
            await client.write_register(address, word)
            seen_kw.append(plant.units["it"].setpoint_kw)
        assert seen_kw == [0, 0, 1.5, 0, 0]


@pytest.mark.parametrize("name", ["simulated-inverter", "simulated-rtu-battery"])
@in_event_loop
async def test_a_timer_set_by_hand_works_where_the_profile_has_none(name):
    async with bench_of(it=device(name, "battery")) as bench:
        unit = bench.plant.units["it"]
        unit.revert_after_s, unit.revert_kw = 5, -1
        for p_kw in (1, 2):
            await bench.set(p_kw)
            bench.wait(4)
            assert unit.p_kw == approx(p_kw)
        bench.wait(2)
        assert unit.p_kw == -1
        assert await bench.set(0.5) == approx(0.5)


@in_event_loop
async def test_a_power_cycle_clears_the_setpoint_the_enable_and_the_timer():
    async with bench_of(it=device(WATCHDOG, "battery", safe_kw=1)) as bench:
        unit = bench.plant.units["it"]
        await bench.set(2)
        assert await holding(bench.url, 20, 4) == [0, 1000, 100, 1]
        unit.power_cycle()
        assert await holding(bench.url, 10, 14) == [0] * 14
        bench.wait(60)
        assert (unit.power_cycles, unit.p_kw) == (1, 0)


@pytest.mark.parametrize("name", ["simulated-inverter", "sunspec", "simulated-rtu-battery"])
@in_event_loop
async def test_the_gateway_gets_a_device_back_after_a_power_cycle(name):
    async with bench_of(it=device(name, "battery", settle_s=0.01)) as bench:
        unit = bench.plant.units["it"]
        await bench.set(2)
        unit.power_cycle()
        assert unit.setpoint_kw == 0
        await until(lambda: unit.p_kw == approx(2), lambda: bench.cycle(2))


@in_event_loop
async def test_a_cap_in_flash_outlasts_a_power_cycle():
    async with bench_of(it=device("huawei-sun2000-pv", "pv")) as bench:
        await bench.set(2)
        bench.plant.units["it"].power_cycle()
        assert await holding(bench.url, 40125) == [400]
        assert bench.plant.units["it"].setpoint_kw == approx(2)
