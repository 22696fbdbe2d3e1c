"""Walking the chain, and noticing when it has changed."""

from random import Random

import pytest

from edge.field.modbus import DeviceError
from tests.field.server import HANG_UP, SILENCE
from tests.field.support import BRIEF_S, in_event_loop
from tests.field.wired import BATTERY, PV
from tests.sunspec.devices import (
    BASE,
    END,
    MARKER,
    chain,
    common,
    controls_123,
    dc_inputs,
    der,
    inverter,
    load,
    meter_203,
    model,
    read_once,
    settings,
    storage_124,
    sunspec,
    survey_of,
)

_PV = (inverter(), settings(), controls_123())
_PAST_THE_METER = 40_177


@pytest.mark.parametrize("base", [40_000, 0, 50_000])
@pytest.mark.parametrize("elsewhere", ["refused", "zeros"])
@in_event_loop
async def test_the_chain_is_found_at_each_usual_base(tmp_path, base, elsewhere):
    async with sunspec(tmp_path, chain(meter_203()), base=base) as bench:
        if elsewhere == "zeros":
            bench.server.holes = set()
        await bench.cycle()
        assert bench.values["p_kw"] == -1


@in_event_loop
async def test_a_device_that_is_not_sunspec_is_named_so_and_never_written(tmp_path):
    async with sunspec(tmp_path, [1, 2, 3], **PV) as bench:
        assert await bench.cycle(5) == []
        assert bench.driver.read_error.startswith("it has no SunSpec marker at any of the registers 40000, 0")
        assert await survey_of(bench) is None


@in_event_loop
async def test_case_8_an_unknown_model_is_skipped_by_its_length(tmp_path):
    async with sunspec(tmp_path, chain([64_999, 3, 0xFFFF, 0, 203], [64_998, 0], meter_203())) as bench:
        await bench.cycle()
        assert bench.values["p_kw"] == -1
        assert bench.reads()[3:6] == [(40_070, 2), (40_075, 2), (40_077, 2)]


@pytest.mark.parametrize(
    "end",
    [[], [0xFFFF], [0, 0], [64_999, 0xFFFF], [64_999, 0] * 500, [160, 20_000]],
    ids=["none", "no length", "zeros", "past the last address", "endless", "a length that lies"],
)
@in_event_loop
async def test_case_8_a_chain_with_no_proper_end_keeps_what_was_found(tmp_path, end):
    async with sunspec(tmp_path, chain(meter_203(), end=end)) as bench:
        await bench.cycle()
        assert (bench.values["p_kw"], bench.driver.read_error) == (-1, None)
        assert len(bench.reads()) < 300


@pytest.mark.parametrize(
    "answer",
    [lambda request: SILENCE, lambda request: HANG_UP, lambda request: request.exception(4)],
    ids=["silence", "hanging up", "a failure"],
)
@in_event_loop
async def test_case_8_a_device_that_chokes_past_its_last_model_keeps_what_was_found(tmp_path, answer):
    async with sunspec(tmp_path, chain(meter_203(), end=[])) as bench:
        bench.server.misbehave = lambda request: (
            answer(request) if request.address == _PAST_THE_METER else None
        )
        assert (await survey_of(bench, BRIEF_S)).models == [1, 203]


@in_event_loop
async def test_case_8_one_lost_reply_does_not_pass_for_the_end(tmp_path):
    async with sunspec(tmp_path, chain(*_PV)) as bench:
        bench.server.misbehave_once(lambda request: HANG_UP, on=lambda request: request.address == 40_122)
        assert (await survey_of(bench)).models == [1, 103, 121, 123]


@pytest.mark.parametrize("answer", [lambda request: HANG_UP, lambda request: request.exception(6)])
@in_event_loop
async def test_case_8_a_device_that_goes_or_is_busy_halfway_has_no_short_chain(tmp_path, answer):
    async with sunspec(tmp_path, chain(*_PV)) as bench:
        bench.server.misbehave = lambda request: answer(request) if len(bench.server.requests) > 5 else None
        with pytest.raises(DeviceError):
            await survey_of(bench)


@in_event_loop
async def test_a_common_model_without_its_padding_moves_the_rest_by_one(tmp_path):
    driver = await read_once(tmp_path, [*MARKER, 1, 65, *common()[2:-1], *meter_203(), *END])
    assert driver.values["p_kw"] == -1


@in_event_loop
async def test_a_register_that_cannot_be_read_costs_only_its_own_point(tmp_path):
    async with sunspec(tmp_path, chain(*_PV), **PV) as bench:
        bench.server.holes.also = {40_086, 40_156}  # Hz, and Conn_WinTms
        assert (40_159, 500) in await bench.cycle(4)
        assert (bench.values["p_kw"], bench.driver.read_error) == (5, None)
        assert "frequency_hz" not in bench.values


@in_event_loop
async def test_models_that_move_are_noticed_in_the_same_reading_and_found_again(tmp_path):
    async with sunspec(tmp_path, chain(*_PV), **PV) as bench:
        await bench.cycle(4)
        load(bench, chain(model(113, W=1234.0), *_PV[1:]))  # as floats, it is 10 words longer
        assert await bench.cycle() == []
        assert bench.values["p_kw"] is None
        assert await bench.cycle(2) == [(40_171, 0x3C), (40_171, 0x3C), (40_169, 250), (40_173, 1)]
        assert (bench.values["p_kw"], bench.driver.read_error) == (1.234, None)


@pytest.mark.parametrize("event", ["an outage", "new firmware", "dawn"])
@in_event_loop
async def test_a_device_is_discovered_anew_after(tmp_path, event):
    first = inverter(W=None if event == "dawn" else 5000)
    async with sunspec(
        tmp_path, chain(first, settings(), controls_123(WMaxLimPct_RvrtTms=None)), **PV
    ) as bench:
        assert await bench.cycle(4) == [(40_163, 1), (40_159, 500)]
        load(bench, chain(*_PV))
        if event == "an outage":
            await bench.outage()
        elif event == "new firmware":
            bench.put(BASE + 2, *common(firmware="2.0"))
        await bench.cycle(after_s=60 if event == "new firmware" else 0.1)
        assert (await bench.cycle(4))[0] == (40_161, 60)


@in_event_loop
async def test_one_refused_read_neither_loses_the_device_nor_takes_it_over_again(tmp_path):
    async with sunspec(tmp_path, chain(*_PV), **PV) as bench:
        await bench.run(4, for_s=2)
        bench.server.misbehave_once(lambda request: request.exception(6), on=lambda r: r.address == 40_070)
        assert set(await bench.run(4, for_s=5)) == {(40_161, 60), (40_159, 500), (40_163, 1)}
        assert (bench.values["p_kw"], bench.driver.read_error) == (5, None)


@in_event_loop
async def test_on_a_slow_bus_rediscovery_goes_one_model_a_turn(tmp_path):
    async with sunspec(tmp_path, chain(*_PV), **PV) as bench:
        await bench.cycle()
        await bench.outage()

        def take_time(request):
            bench.now_s += 0.2

        bench.server.misbehave, turns = take_time, []
        for _ in range(4):
            assert await bench.cycle() == []
            turns.append(len(bench.reads()))
        assert (turns, bench.values["p_kw"]) == ([3, 2, 2, 2], None)
        await bench.cycle()
        assert bench.values["p_kw"] == 5


@pytest.mark.parametrize("keys", [{}, PV | {"max_kvar": 1}, BATTERY], ids=["meter", "pv", "battery"])
@in_event_loop
async def test_whatever_its_registers_hold_a_device_is_read_or_refused_with_a_reason(tmp_path, keys):
    random, outcomes = Random(4), set()
    bank = model(802, SoC=5, SoC_SF=0, V=400, V_SF=0, AChaMax=9, AMax_SF=0, CtrlHb=0)
    hybrid = [*_PV, storage_124(), dc_inputs(("StCha", 1), ("StDisCha", 2))]
    chains = [chain(*hybrid, meter_203()), chain(der(), bank, model(213, W=1.0))]
    async with sunspec(tmp_path, [], **keys) as bench:
        for _ in range(30):
            words = list(random.choice(chains))
            for at in random.sample(range(len(words)), random.choice([3, 30])):
                words[at] = random.choice([0, 1, 11, 0x7FFF, 0x8000, 0xFFF6, 0xFFFF, random.getrandbits(16)])
            load(bench, words)
            bench.restart()
            await bench.cycle(1 if keys else None)
            await bench.part(hands_back=True)
            is_read = bench.driver.read_at_s == bench.now_s
            assert is_read or "; " in bench.driver.read_error
            outcomes.add(is_read)
    assert outcomes == {True, False}
