"""How a profile's points are shared out among requests."""

import random

from tests.field.server import SILENCE
from tests.field.support import BRIEF_S, in_event_loop
from tests.field.wired import wired


def points_at(*addresses, type_="u32"):
    return "".join(f'points.at_{at} = {{ address = {at}, type = "{type_}" }}\n' for at in addresses)


async def settled_reads(device, cycles=8):
    for _ in range(cycles):
        await device.cycle()
    return device.reads()


@in_event_loop
async def test_gaps_are_spanned_but_for_the_one_that_is_refused(tmp_path):
    async with wired(tmp_path, points_at(0, 2, 10, 20, 30)) as device:
        device.server.holes.add((1, 15))
        for _ in range(5):
            await device.cycle()
            assert None not in device.values.values()
        assert device.reads() == [(0, 12), (20, 12)]
        assert (device.driver.read_error, device.driver.failed_requests) == (None, 0)


@in_event_loop
async def test_a_request_ends_before_the_point_that_it_would_split(tmp_path):
    async with wired(tmp_path, points_at(*range(0, 128, 2))) as device:
        assert await settled_reads(device) == [(0, 124), (124, 4)]


@in_event_loop
async def test_the_profile_s_limits_are_kept(tmp_path):
    profile = "max_read_words = 10\nmax_gap_words = 4\n" + points_at(0, 6, 10, 17)
    async with wired(tmp_path, profile) as device:
        assert await settled_reads(device) == [(0, 8), (10, 2), (17, 2)]


@in_event_loop
async def test_a_register_that_the_device_lacks_costs_no_other_its_value(tmp_path):
    async with wired(tmp_path, points_at(0, 2, 4, 6, 8)) as device:
        device.server.holes.add((1, 4))
        await device.cycle()
        assert device.values == {"at_0": 0, "at_2": 0, "at_4": None, "at_6": 0, "at_8": 0}
        assert await settled_reads(device) == [(0, 4), (4, 2), (6, 4)]
        assert "register 4 was refused" in device.driver.read_error

        device.server.holes.clear()
        assert await settled_reads(device) == [(0, 10)]


@in_event_loop
async def test_a_device_that_meets_a_gap_with_silence_is_not_tried_so_again(tmp_path):
    async with wired(tmp_path, points_at(0, 10, 20), timeout_s=BRIEF_S) as device:
        device.server.misbehave = lambda request: SILENCE if request.count > 2 else None
        assert await settled_reads(device) == [(0, 2), (10, 2), (20, 2)]
        assert device.driver.failed_requests == 1


@in_event_loop
async def test_a_slow_point_is_read_at_its_own_pace_and_keeps_its_value_between(tmp_path):
    profile = points_at(0) + 'points.slow = { address = 200, type = "u16", every_s = 10 }'
    async with wired(tmp_path, profile) as device:
        device.put(200, 7)
        await device.cycle()
        device.put(200, 8)
        await device.cycle(after_s=9)
        assert (device.reads(), device.values["slow"]) == ([(0, 2)], 7)
        assert [point.get("age_s") for point in device.driver.details().values()] == [None, 9]
        await device.cycle(after_s=1.1)
        assert device.values["slow"] == 8


def fewest_requests(addresses, holes, max_words):
    """By trying every place to cut."""
    fewest = [0]
    for end, last in enumerate(addresses):
        fewest.append(
            1
            + min(
                fewest[start]
                for start, first in enumerate(addresses[: end + 1])
                if last + 2 - first <= max_words and holes.isdisjoint(range(first, last))
            )
        )
    return fewest[-1]


@in_event_loop
async def test_the_requests_end_up_the_fewest_that_the_device_takes(tmp_path):
    for seed in range(40):
        chance = random.Random(seed)
        addresses = sorted(chance.sample(range(0, 60, 2), 14))
        holes = set(chance.sample(sorted(set(range(0, 60, 2)) - set(addresses)), 2))
        max_words = chance.choice([6, 10, 20, 125])
        async with wired(tmp_path, f"max_read_words = {max_words}\n" + points_at(*addresses)) as device:
            device.server.holes.update((1, hole) for hole in holes)
            for address in addresses:
                device.put(address, 1, address)
            reads = await settled_reads(device, cycles=16)
            assert len(reads) == fewest_requests(addresses, holes, max_words), seed
            assert list(device.values.values()) == [0x10000 + address for address in addresses]
