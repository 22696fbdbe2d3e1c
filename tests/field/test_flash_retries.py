"""Field case 14, where a write to flash fails: it is neither lost nor repeated without end."""

import pytest

from edge.field.driver import Command
from tests.field.server import HANG_UP, SILENCE
from tests.field.support import in_event_loop
from tests.field.test_flash import FLASH, written_kw
from tests.field.wired import BATTERY, PV, wired

COMMITTED = FLASH.replace(" flash.", ' after = [{ address = 11, type = "u16", value = 1 }], flash.')
HASTY_PV = PV | {"timeout_s": 0.1}
SAFE = {"is_fallback": True, "ends_curve": True}
EITHER_READ_BACK = pytest.mark.parametrize(
    "keys", ["", " read_back = false,"], ids=["readable", "unreadable"]
)


def with_keys(profile, keys):
    return profile.replace(" flash.", f"{keys} flash.")


async def each_second(device, setpoints_kw, address=10, **flags):
    """How many writes reached that address."""
    writes = [write for p_kw in setpoints_kw for write in await device.cycle(p_kw, after_s=1, **flags)]
    return sum(write[0] == address for write in writes)


async def at_once(device, p_kw, **flags):
    """One visit, a second on, with no last try of the command before."""
    device.driver.command(Command(p_kw, 0, lambda: None, **flags))
    return await device.cycle(after_s=1)


def hang_up_on_writes(request):
    return HANG_UP if request.written else None


def lose_write_replies(device):
    def store_and_hang_up(request):
        if request.written:
            device.put(request.address, *request.written)
        return hang_up_on_writes(request)

    device.server.misbehave = store_and_hang_up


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


@pytest.mark.parametrize("earlier_kw", [[9, 10], [8, 9, 10]], ids=["with room", "spent"])
@in_event_loop
async def test_case_14_a_limit_is_not_stuck_behind_a_value_that_is_refused(tmp_path, earlier_kw):
    async with wired(tmp_path, FLASH, **PV) as device:
        await written_kw(device, *earlier_kw)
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


@EITHER_READ_BACK
@in_event_loop
async def test_case_14_one_that_stores_without_answering_is_retried_ever_more_slowly(tmp_path, keys):
    def store_silently(request):
        if request.written:
            device.put(10, request.written[0] // 10 * 10)
        return SILENCE if request.written else None

    async with wired(tmp_path, with_keys(FLASH, keys), **HASTY_PV) as device:
        device.server.misbehave = store_silently
        # The first try, one at once, and then after 1, 2, 4, 8 and 16 s.
        assert len(await device.run(7.55, for_s=50)) == 7


@in_event_loop
async def test_case_14_each_register_of_a_pair_is_spared(tmp_path):
    pair = 'carries = "positive_part", before = [{ address = 9, type = "i16", carries = "negative_part" }],'
    async with wired(tmp_path, with_keys(COMMITTED, f" {pair}"), **BATTERY) as device:
        device.server.holes.add((1, 11))
        assert [write for write in await device.run(-5, for_s=10) if write[0] != 11] == [(9, 0), (10, 0)]


@EITHER_READ_BACK
@in_event_loop
async def test_case_14_the_safe_value_goes_as_soon_as_an_outage_ends(tmp_path, keys):
    async with wired(tmp_path, with_keys(FLASH, keys), **PV) as device:
        await written_kw(device, 9)
        device.server.misbehave = lambda request: HANG_UP
        await each_second(device, [0] * 70, **SAFE)
        device.server.misbehave = lambda request: None
        await each_second(device, [0], **SAFE)
        assert device.word(10) == 0


@in_event_loop
async def test_case_14_one_that_falls_silent_after_each_store_is_still_spared(tmp_path):
    stored_at_s = [-10]

    def store_rounded(request):
        if device.now_s < stored_at_s[-1] + 1.5:
            return HANG_UP
        if request.written:
            device.put(10, request.written[0] // 10 * 10)
            stored_at_s.append(device.now_s)
        return hang_up_on_writes(request)

    async with wired(tmp_path, FLASH, **PV) as device:
        device.server.misbehave = store_rounded
        await each_second(device, [7.55] * 120)
        late_stores = len(stored_at_s)
        await each_second(device, [7.55] * 120)
        assert 2 <= len(stored_at_s) - late_stores <= 4


@in_event_loop
async def test_case_14_a_lost_safe_value_is_written_again_with_no_budget_left(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        await written_kw(device, 7, 8, 9)
        await written_kw(device, 0, **SAFE)
        device.put(10, 900)
        assert await written_kw(device, 0, 0, 0, **SAFE) == [0]


@in_event_loop
async def test_case_14_one_that_never_keeps_a_limit_gets_it_once_an_hour(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        device.server.misbehave = lambda request: (
            request.echo(10, *request.written) if request.written else None
        )
        await written_kw(device, *[5] * 120, is_corrected=True)
        assert await written_kw(device, *[5] * 120, is_corrected=True) == [5, 5]


@EITHER_READ_BACK
@in_event_loop
async def test_case_14_an_acknowledged_value_waits_for_its_commit_unworn(tmp_path, keys):
    def store_rounded(request):
        if request.written and request.address == 10:
            device.put(10, 50)
            return request.echo(10, *request.written)
        return request.exception(6) if request.written else None

    async with wired(tmp_path, with_keys(COMMITTED, keys), **PV) as device:
        device.server.misbehave = store_rounded
        assert await each_second(device, [0.55] * 70) == 1
        device.server.misbehave = lambda request: None
        assert await device.cycle(0.55) == [(11, 1)]


@in_event_loop
async def test_case_14_a_moving_limit_does_not_hasten_the_retries(tmp_path):
    async with wired(tmp_path, with_keys(FLASH, " read_back = false,"), **PV) as device:
        await written_kw(device, 1, 2, 6)
        device.server.misbehave = hang_up_on_writes
        await each_second(device, [5, 6] * 40, is_corrected=True)
        assert await each_second(device, [5, 6] * 60, is_corrected=True) == 2


@in_event_loop
async def test_case_14_a_safer_value_does_not_wait_for_the_pause(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        await written_kw(device, 9)
        device.server.misbehave = hang_up_on_writes
        await each_second(device, [5] * 70)
        assert await device.cycle(6) == []
        device.server.misbehave = lambda request: HANG_UP if request.address == 10 else None
        assert await at_once(device, 2, is_corrected=True) == []  # the look before it was lost
        device.server.misbehave = lambda request: None
        assert await at_once(device, 3, is_corrected=True) == [(10, 300)]


@in_event_loop
async def test_case_14_a_rise_that_keeps_failing_is_tried_four_times_an_hour(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        await written_kw(device, 2)
        device.server.misbehave = hang_up_on_writes
        await written_kw(device, *[5] * 60)
        assert await written_kw(device, *[5] * 60) == [5] * 4


@in_event_loop
async def test_case_14_a_failed_write_gives_no_rise_that_the_budget_denies(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        await written_kw(device, 1, 2, 6)
        device.server.misbehave = hang_up_on_writes
        await written_kw(device, 4)
        device.server.misbehave = lambda request: None
        device.put(10, 450)
        device.driver.command(Command(9, 0, lambda: None))
        assert await written_kw(device, 9, 9) == [4]


@in_event_loop
async def test_case_14_a_limit_is_not_stuck_behind_a_value_whose_commit_is_refused(tmp_path):
    def refuse_half_a_kw(request):
        return request.exception(3) if request.address == 11 and device.word(10) == 50 else None

    async with wired(tmp_path, COMMITTED, **PV) as device:
        device.server.misbehave = refuse_half_a_kw
        await written_kw(device, 9, 10, 0.5)
        assert (await device.cycle(3, is_corrected=True))[-2:] == [(10, 300), (11, 1)]


@in_event_loop
async def test_case_14_an_unanswered_commit_is_retried_ever_more_slowly(tmp_path):
    async with wired(tmp_path, COMMITTED, **PV) as device:
        device.server.misbehave = lambda request: (
            HANG_UP if request.written and request.address == 11 else None
        )
        assert await each_second(device, [5] * 50, address=11) == 7


@in_event_loop
async def test_case_14_the_safe_curve_does_not_undo_a_limit_that_landed_unanswered(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        await written_kw(device, 1, 2, 3)
        lose_write_replies(device)
        assert await at_once(device, 1, is_corrected=True) == [(10, 100)]
        assert await at_once(device, 0.98, is_fallback=True) == []


@in_event_loop
async def test_case_14_lost_replies_let_no_rise_through_a_spent_budget(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        await written_kw(device, 1, 2, 6)
        lose_write_replies(device)
        writes = [await at_once(device, p_kw, is_corrected=True) for p_kw in [2, 6, 6, 6] * 10]
        assert writes == [[(10, 200)]] + [[]] * 39


@in_event_loop
async def test_case_14_a_limit_below_a_rise_that_may_have_landed_waits_a_minute_at_most(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        await written_kw(device, 2)
        device.server.misbehave = hang_up_on_writes
        await written_kw(device, *[5] * 30)
        lose_write_replies(device)
        while device.word(10) != 800:
            await at_once(device, 8)
        for _ in range(60):
            await at_once(device, 5, is_corrected=True)
        assert device.word(10) == 500


@in_event_loop
async def test_case_14_a_turn_round_does_not_wait_for_the_pause(tmp_path):
    async with wired(tmp_path, FLASH, **BATTERY) as device:
        await written_kw(device, 5)
        device.server.misbehave = hang_up_on_writes
        await each_second(device, [8] * 70)
        assert await at_once(device, -4, is_corrected=True) == [(10, 65_136)]


@in_event_loop
async def test_case_14_the_safe_curve_keeps_its_steps_during_a_pause(tmp_path):
    async with wired(tmp_path, FLASH, **PV) as device:
        await written_kw(device, 9)
        device.server.misbehave = hang_up_on_writes
        await each_second(device, [10] * 70)
        device.server.misbehave = lambda request: None
        writes = [await at_once(device, p_kw, is_fallback=True) for p_kw in (9, 8, 7, 6, 5, 4)]
        assert writes == [[], [], [(10, 700)], [], [], [(10, 400)]]


@in_event_loop
async def test_case_14_a_commit_is_spared_when_the_write_after_it_is_refused(tmp_path):
    then_locked = COMMITTED.replace("value = 1 }]", 'value = 1 }, { address = 12, type = "u16", value = 0 }]')
    async with wired(tmp_path, then_locked, **PV) as device:
        device.server.holes.add((1, 12))
        assert await each_second(device, [5] * 50, address=11) == 7
