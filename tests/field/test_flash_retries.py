"""Field case 14, where a write to flash fails: it is neither lost nor repeated without end."""

import pytest

from edge.field.driver import Command
from tests.field.server import SILENCE
from tests.field.support import in_event_loop
from tests.field.test_flash import FLASH, written_kw
from tests.field.wired import BATTERY, PV, wired

COMMITTED = FLASH.replace(" flash.", ' after = [{ address = 11, type = "u16", value = 1 }], flash.')
HASTY_PV = PV | {"timeout_s": 0.1}


@in_event_loop
async def test_case_14_retries_in_an_outage_do_not_spend_the_budget(tmp_path):
    async with wired(tmp_path, FLASH.replace("= 3", "= 4"), **PV) as device:
        await written_kw(device, 5)
        device.driver.command(Command(0, 0, lambda: None, is_fallback=True))
        await device.outage(cycles=10)
        assert await written_kw(device, 0, 5) == [0, 5]


@in_event_loop
async def test_case_14_a_refused_write_after_it_does_not_wear_it(tmp_path):
    async with wired(tmp_path, COMMITTED, **PV) as device:
        device.server.holes.add((1, 11))
        assert [write for write in await device.run(5, for_s=10) if write[0] == 10] == [(10, 500)]


@in_event_loop
async def test_case_14_it_is_finished_once_the_write_after_it_is_taken(tmp_path):
    async with wired(tmp_path, COMMITTED, **PV) as device:
        device.server.holes.add((1, 11))
        await device.run(5, for_s=2)
        device.server.holes.clear()
        assert set(await device.run(5, for_s=2)) == {(11, 1)}
        assert (device.word(10), device.word(11), device.driver.write_error) == (500, 1, None)


@in_event_loop
async def test_case_14_refusals_do_not_spend_the_budget(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        device.server.holes.add((1, 10))
        await device.run(1, for_s=10)
        device.server.holes.clear()
        assert await written_kw(device, 1, 2, 3, 4) == [1, 2, 3]


@in_event_loop
async def test_case_14_a_write_that_landed_unanswered_is_not_repeated(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        await written_kw(device, 5)
        device.driver.command(Command(7, 0, lambda: None))
        await device.outage()
        device.put(10, 700)
        assert (await written_kw(device, 7, 7), device.driver.write_error) == ([], None)


@in_event_loop
async def test_case_14_a_limit_is_not_stuck_behind_a_value_that_is_refused(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        await written_kw(device, 9, 10)
        device.server.misbehave = lambda request: request.exception(3) if request.written == (50,) else None
        await written_kw(device, 0.5)
        await written_kw(device, 3, is_corrected=True)
        assert device.word(10) == 300


@in_event_loop
async def test_case_14_a_device_that_ignores_reads_gets_its_safe_value_again(tmp_path):
    async with wired(tmp_path, FLASH, **HASTY_PV) as device:
        await written_kw(device, 9)
        device.server.misbehave = lambda request: SILENCE
        await written_kw(device, 0, is_fallback=True)
        device.server.misbehave = lambda request: None if request.written else SILENCE
        await written_kw(device, 0, 0, 0, is_fallback=True)
        assert device.word(10) == 0


@in_event_loop
async def test_case_14_a_safe_value_that_was_lost_before_its_commit_is_stored_again(tmp_path):
    async with wired(tmp_path, COMMITTED, **PV) as device:
        await written_kw(device, 7, 8, 9)
        device.server.holes.add((1, 11))
        await written_kw(device, 0, is_fallback=True)
        await device.outage()
        device.put(10, 900)
        device.server.holes.clear()
        assert await device.run(0, for_s=2) == [(10, 0), (11, 1)]


@pytest.mark.parametrize("keys", ["", " read_back = false,"], ids=["rounding", "unreadable"])
@in_event_loop
async def test_case_14_one_that_stores_without_answering_is_retried_ever_more_slowly(tmp_path, keys):
    def store_silently(request):
        if request.written:
            device.put(10, request.written[0] // 10 * 10)
        return SILENCE if request.written else None

    async with wired(tmp_path, FLASH.replace(" flash.", f"{keys} flash."), **HASTY_PV) as device:
        device.server.misbehave = store_silently
        # The first try, one at once, and then after 1, 2, 4, 8 and 16 s.
        assert len(await device.run(7.55, for_s=50)) == 7


@in_event_loop
async def test_case_14_each_register_of_a_pair_is_spared(tmp_path):
    pair = 'carries = "positive_part", before = [{ address = 9, type = "i16", carries = "negative_part" }],'
    async with wired(tmp_path, COMMITTED.replace(" flash.", f" {pair} flash."), **BATTERY) as device:
        device.server.holes.add((1, 11))
        assert [write for write in await device.run(-5, for_s=10) if write[0] != 11] == [(9, 0), (10, 0)]
