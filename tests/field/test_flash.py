"""Field case 14: a setpoint register that is kept in flash."""

import random

from edge.daemon.control_loop import make_safe
from edge.site.restrictions import Restriction
from edge.site.site import load_site
from tests.field.server import open_server
from tests.field.support import in_event_loop, meter
from tests.field.wired import BATTERY, DAY_S, LOAD, PV, READINGS, wired
from tests.site.support import write_files

FLASH = READINGS + 'controls.p_kw = { address = 10, type = "i16", scale = 0.01, flash.writes_per_day = 3 }'


async def written_kw(device, *setpoints_kw, **flags):
    writes = [write for p_kw in setpoints_kw for write in await device.cycle(p_kw, after_s=60, **flags)]
    return [(word - 0x10000 if word & 0x8000 else word) / 100 for _, word in writes]


@in_event_loop
async def test_case_14_it_is_written_only_on_a_change_past_the_deadband(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        assert await written_kw(device, 5, 5, 5, 5.1, 4.9, 5.19, 5.25, 5.25) == [5, 5.25]
        await device.outage()
        device.restart()
        assert await written_kw(device, 5.25, 5.25) == []


@in_event_loop
async def test_case_14_the_budget_outlasts_a_restart_and_is_new_the_next_day(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        assert await written_kw(device, 1, 2, 3, 4) == [1, 2, 3]
        assert "writes to its flash are spent" in device.driver.write_error
        device.restart()
        assert await written_kw(device, 4) == []
        device.now_s += DAY_S
        assert (await written_kw(device, 4), device.driver.write_error) == ([4], None)


@in_event_loop
async def test_case_14_a_safety_write_always_goes(tmp_path):
    async with wired(tmp_path, FLASH, **BATTERY) as device:
        await written_kw(device, 1, 2, 8)
        assert await written_kw(device, 6) == [6]
        assert await written_kw(device, 5.95, is_corrected=True) == [5.95]
        assert await written_kw(device, -4, -4) == [0]


@in_event_loop
async def test_case_14_a_load_is_shed_for_a_limit_and_served_again_with_no_budget_left(tmp_path):
    async with wired(tmp_path, FLASH, **LOAD) as device:
        await written_kw(device, -9, -8, -7)
        assert await written_kw(device, -2) == []
        assert await written_kw(device, -2, is_corrected=True) == [-2]
        assert await written_kw(device, -10) == [-10]


@in_event_loop
async def test_case_14_a_safe_curve_takes_few_writes_and_ends_on_its_value(tmp_path):
    async with wired(tmp_path, FLASH, **PV, safe_kw=0.5) as device:
        await written_kw(device, 10)
        curve_kw = [step / 10 for step in range(99, 4, -1)]
        assert await written_kw(device, *curve_kw, is_fallback=True) == [7.5, 5, 2.5, 0.5]


@in_event_loop
async def test_case_14_a_limit_that_jitters_all_day_wears_it_little(tmp_path):
    chance = random.Random(14)
    async with wired(tmp_path, FLASH, **PV) as device:
        jitter_kw = [chance.gauss(5, 0.3) for _ in range(1400)]
        assert len(await written_kw(device, *jitter_kw, is_corrected=True)) < 15


@in_event_loop
async def test_case_14_one_that_forgets_its_setpoint_is_rewritten_within_the_budget(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        writes_kw = []
        for _ in range(10):
            device.put(10, 1000)
            writes_kw += await written_kw(device, 5)
        assert writes_kw == [5, 5, 5]
        assert "does not keep" in device.driver.write_error


@in_event_loop
async def test_a_cap_that_was_handed_back_is_written_again_by_the_next_run(tmp_path):
    async with wired(tmp_path, FLASH.replace(" flash.", " restore = true, flash."), **PV) as device:
        device.put(10, 700)  # its installer's own cap
        await written_kw(device, 1, 2, 3)
        assert await device.part(hands_back=True) == [(10, 700)]
        device.restart()
        assert await written_kw(device, 3) == [3]


@in_event_loop
async def test_case_14_a_curve_ends_on_a_safe_value_that_a_restriction_has_lowered(tmp_path):
    async with wired(tmp_path, FLASH, **PV, safe_kw=6) as device:
        await written_kw(device, 3)
        assert await written_kw(device, 2, is_fallback=True) == []
        assert await written_kw(device, 1, is_fallback=True, ends_curve=True) == [1]
        assert await written_kw(device, 1.5, is_fallback=True, ends_curve=True) == []


@in_event_loop
async def test_case_14_the_last_safe_curve_leaves_the_cap_at_the_restriction(tmp_path):
    async with open_server() as server:
        server.words[2, 0] = 3000
        pv = meter(server, **PV, unit=2, safe_kw=6, ramp_kw_per_s=10, min_interval_s=0)
        tables = {"grid.meter": "meter", "devices": {"meter": meter(server), "pv": pv}}
        site = load_site(write_files(tmp_path, tables, f'name = "Flash"\n{FLASH}'))
        await make_safe(site, {"pv": (3, 0)}, Restriction(max_export_kw=1))
        assert (server.writes()[0], server.writes()[-1]) == ((10, 300), (10, 100))


@in_event_loop
async def test_case_14_a_curve_of_kvar_alone_takes_few_writes_too(tmp_path):
    reactive = """
points.q_kvar = { address = 2, type = "i16", scale = 0.001 }
controls.q_kvar = { address = 12, type = "i16", scale = 0.01, flash.writes_per_day = 3 }"""
    async with open_server() as server:
        server.words.update({(2, 1): 50, (2, 2): 8000})
        battery = meter(server, **BATTERY, unit=2, min_kvar=-10, max_kvar=10, ramp_kw_per_s=5)
        tables = {"cycle_s": 0.1, "grid.meter": "meter", "devices": {"meter": meter(server), "b": battery}}
        site = load_site(write_files(tmp_path, tables, f'name = "Flash"\n{FLASH}{reactive}'))
        await make_safe(site, {"b": (0, 8)}, Restriction())
        words = [word for address, word in server.writes() if address == 12]
    assert (words[0], words[-1]) == (800, 0)
    assert len(words) <= 5
