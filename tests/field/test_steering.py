"""Sequences, watchdogs and handing back, as the writes that a device gets."""

import pytest

from tests.field.support import in_event_loop
from tests.field.wired import BATTERY, LOAD, PV, READINGS, wired

SETPOINT, MODE, TIMER, FALLBACK, BEAT = 10, 20, 30, 31, 40
OWN_MODE, REMOTE = 2, 3
CONTROL = READINGS + 'controls.p_kw = { address = 10, type = "i16", scale = 0.001, refresh_s = 30 }\n'
ENABLE = 'enable = [{ address = 20, type = "u16", value = 3, restore = true }]\n'
REVERSION = """
[reversion]
timeout_s = 60
arm = [
  { address = 31, type = "i16", scale = 0.001, carries = "safe_kw" },
  { address = 30, type = "u16", carries = "timeout_s" },
]
disarm = [{ address = 30, type = "u16", value = 0 }]
"""
GUARDED = CONTROL + ENABLE + REVERSION


@in_event_loop
async def test_the_timer_is_armed_and_then_the_mode_set_before_the_first_setpoint(tmp_path):
    async with wired(tmp_path, GUARDED, **PV, safe_kw=1, revert_after_s=20) as device:
        assert await device.cycle() == []
        assert await device.cycle(p_kw=4) == [(FALLBACK, 1000), (TIMER, 20), (MODE, REMOTE), (SETPOINT, 4000)]
        assert await device.cycle(p_kw=5) == [(SETPOINT, 5000)]


@in_event_loop
async def test_no_setpoint_goes_to_a_device_that_refuses_its_timer(tmp_path):
    async with wired(tmp_path, GUARDED, **PV) as device:
        device.server.holes.add((1, TIMER))
        assert set(await device.run(p_kw=4, for_s=2)) == {(TIMER, 60)}
        assert "register 30 was refused" in device.driver.write_error


@in_event_loop
async def test_a_device_that_comes_back_restarted_is_armed_again(tmp_path):
    async with wired(tmp_path, GUARDED, **PV) as device:
        await device.cycle(p_kw=4)
        await device.outage()
        device.server.words.clear()
        assert await device.cycle(p_kw=4) == [(TIMER, 60), (MODE, REMOTE), (SETPOINT, 4000)]


@in_event_loop
async def test_case_16_a_watchdog_of_60_s_that_lapses_after_10_is_fed_sooner(tmp_path):
    async with wired(tmp_path, CONTROL + ENABLE + "reversion.timeout_s = 60", **BATTERY) as device:
        fed_s, lapses = 0, []
        while device.now_s < 200:
            if any(address == SETPOINT for address, _ in await device.cycle(p_kw=4, after_s=0.5)):
                fed_s = device.now_s
            if device.now_s >= fed_s + 10 and device.word(MODE) == REMOTE:
                lapses.append(device.now_s)
                device.put(MODE, OWN_MODE)
                device.put(SETPOINT, 0)
        assert lapses == [10.5]
        assert (device.word(MODE), device.word(SETPOINT), device.driver.write_error) == (REMOTE, 4000, None)


@pytest.mark.parametrize("found", [0, OWN_MODE])
@in_event_loop
async def test_case_16_handing_back_restores_the_mode_that_was_found_also_after_a_crash(tmp_path, found):
    release = 'release = [{ address = 11, type = "u16", value = 9 }]\n'
    async with wired(tmp_path, release + GUARDED, **PV) as device:
        device.put(MODE, found)
        await device.cycle(p_kw=4)
        device.restart()
        await device.cycle(p_kw=0)
        assert await device.part(hands_back=True) == [(11, 9), (MODE, found)]

        device.put(MODE, 5)  # its owner has chosen another since
        device.restart()
        await device.cycle(p_kw=0)
        assert await device.part(hands_back=True) == [(11, 9), (MODE, 5)]


@in_event_loop
async def test_a_device_that_is_not_handed_back_is_disarmed_at_its_safe_value(tmp_path):
    async with wired(tmp_path, GUARDED, **PV) as device:
        await device.cycle(p_kw=0)
        assert await device.part(hands_back=False) == [(TIMER, 0)]


@in_event_loop
async def test_a_device_that_was_never_taken_over_is_not_written_at_parting(tmp_path):
    async with wired(tmp_path, GUARDED, **PV) as device:
        assert await device.part(hands_back=False) == []


@in_event_loop
async def test_a_heartbeat_counts_and_wraps_and_ends_with_the_control_cycle(tmp_path):
    heartbeat = 'heartbeat = { address = 40, type = "u16", carries = "counter", every_s = 1, wraps_at = 3 }'
    async with wired(tmp_path, CONTROL + heartbeat, **PV) as device:
        writes = await device.run(p_kw=4, for_s=4)
        assert writes == [(BEAT, 1), (SETPOINT, 4000), (BEAT, 2), (BEAT, 0), (BEAT, 1)]
        assert await device.run(p_kw=None, for_s=4) == []


@in_event_loop
async def test_a_write_that_is_echoed_and_ignored_is_a_fault_until_it_holds(tmp_path):
    async with wired(tmp_path, CONTROL, **PV) as device:
        device.server.misbehave = lambda asked: asked.echo(SETPOINT, 4000) if asked.written else None
        await device.run(p_kw=4, for_s=3)
        assert device.driver.write_error == "register 10 does not keep what is written to it"
        device.server.misbehave = lambda request: None
        await device.run(p_kw=4, for_s=3)
        assert (device.word(SETPOINT), device.driver.write_error) == (4000, None)


@in_event_loop
async def test_a_write_that_is_ignored_is_a_fault_also_while_the_setpoint_keeps_changing(tmp_path):
    async with wired(tmp_path, CONTROL, **PV) as device:
        device.server.misbehave = lambda asked: (
            asked.echo(SETPOINT, *asked.written) if asked.written else None
        )
        for step in range(40):
            await device.cycle(p_kw=1 + step / 10)
        assert device.driver.write_error == "register 10 does not keep what is written to it"


@in_event_loop
async def test_a_device_that_shows_a_setpoint_only_after_settling_is_no_fault(tmp_path):
    async with wired(tmp_path, CONTROL, **PV, settle_s=1) as device:
        for step in range(60):
            await device.cycle(p_kw=1 + step / 10)
            device.put(SETPOINT, 1000 + 100 * (step - 5) if step >= 5 else 0)
            assert device.driver.write_error is None


@in_event_loop
async def test_a_write_only_register_is_no_fault_and_is_not_read_again(tmp_path):
    async with wired(tmp_path, CONTROL, **PV) as device:
        refused = []

        def refuse_reads(request):
            if request.address == SETPOINT and not request.written:
                refused.append(request)
                return request.exception(2)
            return None

        device.server.misbehave = refuse_reads
        await device.run(p_kw=4, for_s=40)
        assert (len(refused), device.driver.write_error) == (1, None)


@in_event_loop
async def test_a_size_never_meets_the_wrong_direction(tmp_path):
    control = """
    [controls.p_kw]
    address = 10
    type = "u16"
    scale = 0.001
    carries = "magnitude"
    before = [{ address = 9, type = "u16", by_sign = { positive = 0xBB, negative = 0xAA, zero = 0xCC } }]
    """
    async with wired(tmp_path, READINGS + control, **BATTERY) as device:
        assert await device.cycle(p_kw=9) == [(9, 0xCC), (10, 0), (9, 0xBB), (10, 9000)]
        assert await device.cycle(p_kw=8) == [(9, 0xBB), (10, 8000)]
        assert await device.cycle(p_kw=-1) == [(9, 0xCC), (10, 0), (9, 0xAA), (10, 1000)]


@in_event_loop
async def test_two_registers_for_the_two_directions_are_never_both_set(tmp_path):
    control = """
    [controls.p_kw]
    address = 10
    type = "u16"
    scale = 0.001
    carries = "positive_part"
    after = [{ address = 11, type = "u16", scale = -0.001, carries = "negative_part" }]
    """
    async with wired(tmp_path, READINGS + control, **BATTERY) as device:
        held = {10: 0, 11: 700}
        device.put(11, 700)
        for p_kw, expected in ((2, (2000, 0)), (-3, (0, 3000)), (4, (4000, 0))):
            for address, word in await device.cycle(p_kw=p_kw):
                held[address] = word
                assert 0 in held.values()
            assert (held[10], held[11]) == expected


@in_event_loop
async def test_per_cent_of_a_point_with_a_scale_factor_outlasts_the_loss_of_both(tmp_path):
    profile = """
    points._most_kw = { address = 2, type = "u16" }
    points._factor = { address = 3, type = "i16" }
    controls.p_kw = { address = 10, type = "u16", percent_of = "_most_kw", scale_factor = "_factor" }
    """
    async with wired(tmp_path, READINGS + profile, **PV) as device:
        device.put(2, 0xFFFF, 0x8000)
        assert await device.cycle(p_kw=2) == []
        assert "_most_kw has no value" in device.driver.write_error
        device.put(2, 8, 0xFFFF)
        assert (await device.cycle(p_kw=2))[-1] == (10, 250)
        assert await device.cycle(p_kw=10) == [(10, 1000)]
        device.put(2, 0xFFFF, 0x8000)
        assert await device.cycle(p_kw=1) == [(10, 125)]


@in_event_loop
async def test_a_load_is_switched_by_a_coil(tmp_path):
    sign = "{ positive = 0, negative = 1, zero = 0 }"
    control = f'controls.p_kw = {{ address = 4, table = "coil", type = "bit", by_sign = {sign} }}'
    async with wired(tmp_path, READINGS + control, **LOAD) as device:
        for p_kw, state in ((-10, 1), (0, 0)):
            assert await device.cycle(p_kw=p_kw) == [(4, state)]
            assert device.server.coils[1, 4] == state


@in_event_loop
async def test_a_write_takes_the_profile_s_function_and_its_own_unit(tmp_path):
    enable = 'write_function = 16\nenable = [{ address = 20, type = "u16", value = 3, unit_id = 100 }]'
    async with wired(tmp_path, CONTROL + enable, **PV) as device:
        await device.cycle(p_kw=1)
        written = [(each.unit, each.function) for each in device.server.requests if each.written]
        assert written == [(100, 16), (1, 16)]


@in_event_loop
async def test_a_setting_that_was_found_as_it_is_wanted_is_never_written(tmp_path):
    async with wired(tmp_path, CONTROL + ENABLE, **PV) as device:
        device.put(MODE, REMOTE)
        assert await device.cycle(p_kw=1) + await device.part(hands_back=True) == [(SETPOINT, 1000)]


@in_event_loop
async def test_a_device_that_could_not_be_given_back_as_found_is_not_taken_over(tmp_path):
    async with wired(tmp_path, GUARDED, **PV) as device:
        device.server.holes.add((1, MODE))
        assert await device.cycle(p_kw=1) == []
        assert "register 20 was refused" in device.driver.write_error
