"""RTU, on a pseudo-terminal and over TCP: late replies and noise."""

import asyncio
import math
import random
from contextlib import suppress

import pytest

from edge.field import unanswered
from edge.field.modbus import DeviceError, NoAnswer
from tests.field.buses import connected, on_rtu
from tests.field.server import SILENCE, Request, crc
from tests.field.support import BRIEF_S, PATIENT_S, in_event_loop

A, B = range(1), range(1, 2)  # they hold 11 and 22, and their replies look alike
LOST_S = 0.3  # the timeout of a request that the server will not answer in time


async def lose(server, link, request=None):
    """Returns the request, whose reply the server has held back."""
    await link.read(9, PATIENT_S, "holding", A)
    server.misbehave_once(lambda request: SILENCE)
    with pytest.raises(NoAnswer):
        await (request or link.read(1, LOST_S, "holding", A))
    return server.requests[-1]


def test_the_servers_crc_is_the_catalogued_one():
    assert crc(b"123456789") == bytes([0x37, 0x4B])


@on_rtu
@in_event_loop
async def test_case_9_a_reply_that_comes_1_2_s_late_is_not_taken_for_the_next_read(scheme, tmp_path):
    """The unit is busy meanwhile, and hears nothing."""

    def reply_late(request):
        server.misbehave = lambda request: SILENCE
        asyncio.get_running_loop().call_later(1.2, wake_up, server.answer(request))
        return SILENCE

    def wake_up(late_reply):
        server.misbehave = lambda request: None
        server.connections[-1].write(late_reply)

    async with connected(scheme, tmp_path) as (server, link):
        server.misbehave_once(reply_late)
        with pytest.raises(NoAnswer):
            await link.read(1, 0.5, "holding", A)
        words = None
        while words is None:
            with suppress(NoAnswer):
                words = await link.read(1, 0.5, "holding", B)
        assert words == [22]


@on_rtu
@pytest.mark.parametrize("addresses", [B, A], ids=["another register", "the same, which has changed"])
@in_event_loop
async def test_case_9_a_late_reply_just_ahead_of_the_next_is_dropped(scheme, tmp_path, addresses):
    async with connected(scheme, tmp_path) as (server, link):
        late_reply = server.answer(await lose(server, link))
        server.words[1, 0] = 22
        server.misbehave_once(lambda request: late_reply + server.answer(request))
        assert await link.read(1, PATIENT_S, "holding", addresses) == [22]


@on_rtu
@in_event_loop
async def test_case_9_a_late_reply_out_of_order_is_an_error(scheme, tmp_path):
    async with connected(scheme, tmp_path) as (server, link):
        late_reply = server.answer(await lose(server, link))
        server.misbehave_once(
            lambda request: late_reply + server.answer(request), on=lambda request: request.function == 3
        )
        with pytest.raises(NoAnswer, match="two replies came"):
            await link.read(1, PATIENT_S, "holding", B)
        assert await link.read(1, PATIENT_S, "holding", B) == [22]


@on_rtu
@in_event_loop
async def test_case_9_a_late_reply_or_refusal_costs_other_requests_nothing(scheme, tmp_path):
    async with connected(scheme, tmp_path) as (server, link):
        lost = await lose(server, link)
        server.requests.clear()
        server.misbehave_once(lambda request: lost.exception(4) + server.answer(request))
        assert await link.read(1, PATIENT_S, "holding", range(2)) == [11, 22]
        server.misbehave_once(lambda request: server.answer(lost) + server.answer(request))
        assert await link.read(2, PATIENT_S, "holding", A) == [0]
        assert len(server.requests) == 2


@on_rtu
@in_event_loop
async def test_case_9_a_late_echo_does_not_confirm_the_next_write(scheme, tmp_path):
    async with connected(scheme, tmp_path) as (server, link):
        late_echo = server.answer(await lose(server, link, link.write(1, LOST_S, 10, [1, 2])))
        server.misbehave_once(lambda request: late_echo)
        with pytest.raises(NoAnswer):
            await link.write(1, LOST_S, 10, [3, 4])
        await link.write(1, PATIENT_S, 10, [5, 6])
        assert server.writes() == [(10, 1, 2), (10, 5, 6)]


@in_event_loop
async def test_a_unit_that_hears_but_is_not_heard_still_gets_writes(tmp_path):
    async with connected("modbus-rtu", tmp_path) as (server, link):
        await lose(server, link, link.write(1, LOST_S, 10, [0]))
        server.misbehave = lambda request: SILENCE
        for _ in range(2):
            with pytest.raises(NoAnswer):
                await link.write(1, LOST_S, 10, [0])
        assert [request.function for request in server.requests[1:]] == [6, 4, 6]


UNITS = {
    "refuses other functions": (lambda request: request.exception(1) if request.function != 3 else None, 0),
    "ignores other functions": (lambda request: SILENCE if request.function != 3 else None, 1),
    "ignores all but the one read": (lambda request: None if request[2:5] == (3, 1, 1) else SILENCE, 3),
}


@pytest.mark.parametrize(("manner", "most_failures"), UNITS.values(), ids=UNITS)
@in_event_loop
async def test_reads_come_back_after_a_lost_reply_whatever_the_unit_makes_of_a_probe(
    tmp_path, manner, most_failures
):
    async with connected("modbus-rtu", tmp_path) as (server, link):
        await lose(server, link, link.read(1, 0.2, "holding", A))
        server.misbehave, readings = manner, []
        for _ in range(most_failures + 1):
            with suppress(NoAnswer):
                readings.append(await link.read(1, BRIEF_S, "holding", B))
        assert readings[-1] == [22]


@in_event_loop
async def test_case_9_no_read_gets_an_older_value_from_units_that_lag_and_lose_at_random(
    tmp_path, monkeypatch
):
    """Each reply holds the number of its request. Replies queue up, in order, and some are lost."""
    monkeypatch.setattr(unanswered, "_LATEST_REPLY_TIMEOUTS", math.inf)
    draw, queues, good = random.Random(9), {1: [], 2: []}, 0

    def lag(request):
        queue, number = queues[request.unit], len(server.requests)
        if draw.random() < 0.9:
            queue.append(request.registers(*[number] * request.count))
        sent = draw.choice([0, 1, 99, 99, 99])
        queues[request.unit] = queue[sent:]
        return b"".join(queue[:sent])

    async with connected("modbus-rtu", tmp_path) as (server, link):
        server.misbehave = lag
        while good < 60:
            asked = len(server.requests)
            with suppress(NoAnswer):
                assert (await link.read(draw.choice([1, 2]), 0.02, "holding", A))[0] > asked
                good += 1


NOISES = {
    "a stray byte": b"\x00",
    "the start of a long reply": b"\x01\x03\xf0\x00",
    "the start of this reply": b"\x01\x03\x04\x00",
    "a burst": random.Random(0).randbytes(600),
}


@on_rtu
@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
@in_event_loop
async def test_noise_around_a_reply_is_skipped(scheme, tmp_path, noise):
    async with connected(scheme, tmp_path) as (server, link):
        server.misbehave = lambda request: noise + server.answer(request) + noise
        for _ in range(3):
            assert await link.read(1, PATIENT_S, "holding", range(2)) == [11, 22]


@on_rtu
@pytest.mark.parametrize(
    "spoil",
    [lambda frame: frame[:-3], lambda frame: frame[:4] + b"\x0c" + frame[5:]],
    ids=["half a frame", "a changed byte"],
)
@in_event_loop
async def test_a_spoilt_frame_is_an_error_and_the_next_read_is_good(scheme, tmp_path, spoil):
    async with connected(scheme, tmp_path) as (server, link):
        server.misbehave_once(lambda request: spoil(server.answer(request)))
        with pytest.raises(NoAnswer, match="made no frame, so check the baud"):
            await link.read(1, BRIEF_S, "holding", A)
        assert await link.read(1, PATIENT_S, "holding", B) == [22]


@on_rtu
@in_event_loop
async def test_a_reply_may_come_byte_by_byte_and_hold_what_looks_like_a_frame(scheme, tmp_path):
    data = Request(None, 1, 3, 0, 0, ()).exception(2) + b"\0"
    words = [int.from_bytes(data[at : at + 2]) for at in (0, 2, 4)]

    def trickle(request):
        for index, byte in enumerate(request.registers(*words)):
            asyncio.get_running_loop().call_later(index / 200, server.connections[-1].write, bytes([byte]))
        return SILENCE

    async with connected(scheme, tmp_path) as (server, link):
        server.misbehave_once(trickle)
        assert await link.read(1, PATIENT_S, "holding", range(3)) == words


@on_rtu
@in_event_loop
async def test_nothing_is_broadcast(scheme, tmp_path):
    async with connected(scheme, tmp_path) as (server, link):
        with pytest.raises(DeviceError, match="every device at once"):
            await link.write(0, BRIEF_S, 10, [5])
        await link.read(1, PATIENT_S, "holding", A)
        assert not server.writes()
