"""The literal order of writes. Each is an address and its words, by the offsets in the public definitions."""

import asyncio

import pytest

from edge.field.driver import Command
from hil.processes import Daemon
from tests.field.support import in_event_loop, pv
from tests.field.wired import BATTERY, PV
from tests.operating.support import edge, refusing_port, wait_for
from tests.site.support import REMOVED, write_files
from tests.sunspec.devices import chain, controls_123, der, inverter, model, settings, storage_124, sunspec

# Model 123 at 40154
LIMIT, WINDOW, LIMIT_TIMER, LIMIT_ON = 40_159, 40_160, 40_161, 40_163
VAR_PCT_OF_W, VAR_PCT_OF_VAR, VAR_TIMER, VAR_MODE, VAR_ON = 40_169, 40_170, 40_173, 40_175, 40_176
# Model 124 at 40122
STORAGE_MODE, RATES, RATES_TIMER, GRID_CHARGING = 40_127, 40_134, 40_137, 40_139
# Model 704 at 40277
CAP_ON, CAP, CAP_REVERTS_TO, CAP_REVERTS_ON, CAP_TIMER = range(40_291, 40_296)
SET_ON, SET_MODE, SET_W, SET_REVERTS_TO, SET_PCT = 40_299, 40_300, 40_301, 40_303, 40_305
SET_REVERTS_ON, SET_TIMER = 40_307, 40_308
Q_ON, Q_MODE, Q_VAR, Q_REVERTS_TO, Q_REVERTS_ON, Q_TIMER = 40_312, 40_313, 40_315, 40_317, 40_321, 40_322

_REACTIVE = {"min_kvar": -3, "max_kvar": 3}


def _pv_123(maker="Acme", **points):
    return chain(inverter(), settings(), controls_123(**points), maker=maker)


async def _set(bench, p_kw, q_kvar):
    bench.driver.command(Command(p_kw, q_kvar, lambda: None))
    return await bench.cycle()


@in_event_loop
async def test_case_15_model_704_is_told_to_revert_to_safe_kw_before_the_first_limit(tmp_path):
    async with sunspec(tmp_path, chain(der()), **PV, safe_kw=2, revert_after_s=30) as bench:
        each_time = [(CAP_TIMER, 0, 30), (CAP, 750), (CAP_ON, 1)]
        assert await bench.cycle(6) == [
            (CAP_REVERTS_TO, 250),
            (CAP_REVERTS_ON, 1),
            (CAP_TIMER, 0, 30),
            *each_time,
        ]
        assert {request.function for request in bench.server.requests if request.written} == {16}
        assert await bench.cycle(6) == []
        assert await bench.cycle(6, after_s=1) == each_time
        assert await bench.part(hands_back=True) == [(CAP_ON, 0), (CAP_REVERTS_ON, 0), (CAP_TIMER, 0, 0)]


@in_event_loop
async def test_case_15_a_battery_under_704_is_armed_and_its_old_setpoint_is_never_switched_on(tmp_path):
    async with sunspec(tmp_path, chain(der()), **BATTERY) as bench:
        assert await bench.cycle(-3) == [
            *[(SET_REVERTS_TO, 0, 0), (SET_REVERTS_ON, 1), (SET_TIMER, 0, 60), (SET_MODE, 1)],
            *[(SET_TIMER, 0, 60), (SET_W, 0xFFFF, 0xFED4), (SET_ON, 1)],
        ]
        released = [(SET_ON, 0), (SET_REVERTS_ON, 0), (SET_MODE, 0), (SET_TIMER, 0, 0)]
        assert await bench.part(hands_back=True) == released


@in_event_loop
async def test_case_15_model_123_has_its_timer_set_before_the_limit_and_given_back_as_found(tmp_path):
    async with sunspec(tmp_path, _pv_123(WMaxLimPct_RvrtTms=600, WMaxLimPct_WinTms=20), **PV) as bench:
        taking_over = [(LIMIT_TIMER, 60), (WINDOW, 0)]
        assert await bench.cycle(4) == [*taking_over, (LIMIT_TIMER, 60), (LIMIT, 500), (LIMIT_ON, 1)]
        assert await bench.part(hands_back=True) == [(LIMIT_ON, 0), (WINDOW, 20), (LIMIT_TIMER, 600)]


@in_event_loop
async def test_case_15_model_124_is_armed_and_both_its_rates_go_in_one_request(tmp_path):
    async with sunspec(tmp_path, chain(inverter(), storage_124()), **BATTERY) as bench:
        assert await bench.cycle(2) == [
            *[(RATES_TIMER, 60), (GRID_CHARGING, 1)],
            *[(RATES_TIMER, 60), (RATES, 4000, 0x10000 - 4000), (STORAGE_MODE, 3)],
        ]
        assert (await bench.cycle(-1))[1] == (RATES, 0x10000 - 2000, 2000)
        assert (await bench.run(0, for_s=4))[1] == (RATES, 0, 0)
        assert bench.driver.write_error is None
        assert await bench.part(hands_back=True) == [
            *[(STORAGE_MODE, 0), (RATES, 10_000), (RATES + 1, 10_000)],
            *[(GRID_CHARGING, 0), (RATES_TIMER, 0)],
        ]


@in_event_loop
async def test_case_15_no_limit_goes_to_a_device_that_refuses_its_timer(tmp_path):
    async with sunspec(tmp_path, _pv_123(), **PV) as bench:
        bench.server.misbehave = lambda request: request.exception(3) if request.written == (60,) else None
        assert set(await bench.run(4, for_s=2)) == {(LIMIT_TIMER, 60)}
        assert "register 40161 was refused" in bench.driver.write_error


@in_event_loop
async def test_case_15_a_device_that_has_quietly_restarted_is_armed_again(tmp_path):
    async with sunspec(tmp_path, chain(der()), **PV) as bench:
        await bench.run(4, for_s=2)
        bench.put(40_000, *chain(der()))
        await bench.run(4, for_s=5)
        assert [bench.word(at) for at in range(CAP_ON, CAP_TIMER + 2)] == [1, 500, 0, 1, 0, 60]


@in_event_loop
async def test_case_15_a_killed_daemon_leaves_the_timer_armed(tmp_path):
    async with sunspec(tmp_path, chain(der())) as bench:
        roof = pv(bench.server, profile="sunspec", max_kw=8, default_kw=6, safe_kw=2, revert_after_s=300)
        with refusing_port() as port:
            site = {"grid": REMOVED, "mqtt.url": f"mqtt://127.0.0.1:{port}", "devices": {"roof": roof}}
            site_path = write_files(tmp_path, site)
            assert (
                "whether it has a reversion timer: run `edge scan` for roof"
                in edge("check", site_path).output
            )
            daemon = Daemon(site_path)
            try:
                await asyncio.to_thread(daemon.start)
                await asyncio.to_thread(wait_for, lambda: bench.word(CAP) == 750, "the limit")
            finally:
                await asyncio.to_thread(daemon.kill)
        armed = [(CAP_REVERTS_TO, 250), (CAP_REVERTS_ON, 1), (CAP_TIMER, 0, 300)]
        assert bench.server.writes()[:3] == armed
        assert [bench.word(at) for at in range(CAP_ON, CAP_TIMER + 2)] == [1, 750, 250, 1, 0, 300]


@in_event_loop
async def test_a_device_that_is_to_stay_safe_has_its_timer_stopped(tmp_path):
    async with sunspec(tmp_path, _pv_123(), **PV) as bench:
        await bench.cycle(0)
        assert await bench.part(hands_back=False) == [(LIMIT_TIMER, 0), (LIMIT_ON, 1)]
        assert bench.word(LIMIT) == 0


@in_event_loop
async def test_the_model_with_a_timer_is_preferred(tmp_path):
    async with sunspec(tmp_path, chain(der(WMaxLimPctRvrtTms=None), controls_123()), **PV) as bench:
        assert await bench.cycle(4) == [(40_360, 60), (40_360, 60), (40_358, 500), (40_362, 1)]


@in_event_loop
async def test_with_no_value_to_revert_to_model_704_reverts_to_off(tmp_path):
    async with sunspec(tmp_path, chain(der(WSetRvrt=None, WSetEnaRvrt=1)), **BATTERY) as bench:
        assert (await bench.cycle(1))[:2] == [(SET_REVERTS_ON, 0), (SET_TIMER, 0, 60)]


@in_event_loop
async def test_a_battery_that_takes_only_per_cent_gets_them_of_its_own_maximum(tmp_path):
    async with sunspec(tmp_path, chain(der(WSet=None, WSetPct=0, WSetMod=1)), **BATTERY) as bench:
        assert (await bench.cycle(-2))[1:] == [
            (SET_MODE, 0),
            (SET_TIMER, 0, 60),
            (SET_PCT, 0xFFE7),
            (SET_ON, 1),
        ]


@in_event_loop
async def test_a_limit_follows_the_devices_maximum_or_else_the_site_files_and_never_passes_100_pct(tmp_path):
    async with sunspec(tmp_path, _pv_123(), **PV) as bench:
        assert (LIMIT, 1000) in await bench.cycle(10)
        bench.put(40_124, 500)
        assert (LIMIT, 800) in await bench.cycle(4, after_s=1)
    async with sunspec(tmp_path, chain(inverter(), model(121), controls_123()), **PV) as bench:
        assert (LIMIT, 400) in await bench.cycle(4)


@pytest.mark.parametrize(
    ("words", "first"),
    [(_pv_123(WMaxLimPct_RvrtTms=None), []), (_pv_123("SMA"), [(LIMIT_TIMER, 60)])],
    ids=["no timer", "SMA"],
)
@in_event_loop
async def test_a_switch_that_may_be_a_stored_setting_is_written_once(tmp_path, words, first):
    async with sunspec(tmp_path, words, **PV) as bench:
        assert await bench.run(4, for_s=2.5) == [*first, (LIMIT_ON, 1), *[(LIMIT, 500)] * 3]
        assert (await bench.part(hands_back=True))[:2] == [(LIMIT, 1000), (LIMIT_ON, 0)]


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        ([der(WSetRvrtTms=None)], [(SET_MODE, 1), (SET_W, 0, 0), (SET_ON, 1), (SET_W, 0, 100)]),
        (
            [inverter(), storage_124(InOutWRte_RvrtTms=None, ChaGriSet=None)],
            [(RATES, 0, 0), (STORAGE_MODE, 3), (RATES, 2000, 0x10000 - 2000)],
        ),
    ],
)
@in_event_loop
async def test_with_no_timer_an_old_setpoint_is_cleared_before_the_switch_goes_on(tmp_path, models, expected):
    async with sunspec(tmp_path, chain(*models), **BATTERY) as bench:
        assert await bench.cycle(1) == expected


@in_event_loop
async def test_reactive_power_through_704_has_its_own_timer_which_ends_at_zero(tmp_path):
    async with sunspec(tmp_path, chain(der()), **PV, **_REACTIVE) as bench:
        assert [write for write in await _set(bench, 4, -1.5) if write[0] >= Q_ON] == [
            *[(Q_REVERTS_TO, 0, 0), (Q_REVERTS_ON, 1), (Q_TIMER, 0, 60), (Q_MODE, 4)],
            *[(Q_TIMER, 0, 60), (Q_VAR, 0xFFFF, 0xFA24), (Q_ON, 1)],
        ]


@pytest.mark.parametrize(
    ("point", "mode", "write"),
    [("VArWMaxPct", 1, (VAR_PCT_OF_W, 25)), ("VArMaxPct", 2, (VAR_PCT_OF_VAR, 50))],
)
@in_event_loop
async def test_reactive_power_through_123_is_in_per_cent(tmp_path, point, mode, write):
    words = _pv_123(VArPct_SF=0, VArPct_Ena=0, VArPct_Mod=0, VArPct_RvrtTms=0, **{point: 0})
    async with sunspec(tmp_path, words, **PV, **_REACTIVE) as bench:
        written = [write for write in await _set(bench, 4, 2) if write[0] > LIMIT_ON]
        assert written == [(VAR_TIMER, 60), (VAR_MODE, mode), (VAR_TIMER, 60), write, (VAR_ON, 1)]


@in_event_loop
async def test_a_battery_bank_gets_a_count_each_second(tmp_path):
    async with sunspec(tmp_path, chain(der(), model(802, CtrlHb=0)), **BATTERY) as bench:
        beats = [write for write in await bench.run(1, for_s=3) if write[0] >= 40_353]
        assert beats == [(40_372, 1), (40_372, 2), (40_372, 3)]


_LONGER_123 = [123, 25, *controls_123()[2:], 0]


@pytest.mark.parametrize(
    ("words", "keys", "is_written", "complaint"),
    [
        (chain(inverter()), PV, False, "it cannot be controlled, as it has no power limit"),
        (chain(inverter(), _LONGER_123), PV, False, "it cannot be controlled"),
        (_pv_123(WMaxLimPct_SF=None), PV, False, "it cannot be controlled"),
        (chain(inverter(), storage_124(WChaMax=0)), BATTERY, False, "it cannot be controlled"),
        (_pv_123(), PV | _REACTIVE, True, "it has no reactive setpoint"),
        (
            _pv_123(WMaxLimPct_RvrtTms=None),
            PV | {"revert_after_s": 30},
            True,
            "its SunSpec model 123 has no rev",
        ),
    ],
)
@in_event_loop
async def test_a_device_that_lacks_a_control_is_still_read_and_says_so(
    tmp_path, words, keys, is_written, complaint
):
    async with sunspec(tmp_path, words, **keys) as bench:
        assert bool(await bench.cycle(1)) == is_written
        assert bench.driver.write_error.startswith(complaint)
        assert (bench.values["p_kw"], bench.driver.read_error) == (5, None)


@in_event_loop
async def test_a_control_that_is_switched_on_in_the_device_later_is_found_within_a_minute(tmp_path):
    async with sunspec(tmp_path, _pv_123(WMaxLim_Ena=None), **PV) as bench:
        assert await bench.cycle(4) == []
        bench.put(LIMIT_ON, 0)
        assert (LIMIT, 500) in await bench.cycle(4, after_s=60)
        assert bench.driver.write_error is None
