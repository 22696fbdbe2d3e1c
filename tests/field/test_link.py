"""One connection: a reply is data only if it answers the request."""

import asyncio
import time
from contextlib import suppress
from itertools import pairwise

import pytest

from edge.field.modbus import DeviceError, NoAnswer, Refused
from tests.field.buses import connected, link_to, on_every_bus
from tests.field.server import HANG_UP, SILENCE
from tests.field.support import BRIEF_S, PATIENT_S, in_event_loop
from tests.operating.support import refusing_port


@on_every_bus
@in_event_loop
async def test_each_request_uses_its_function_code_and_unit(scheme, tmp_path):
    async with connected(scheme, tmp_path) as (server, link):
        server.inputs, server.discretes[8, 11] = {(8, 4): 0xFFFF}, 1
        await link.write(7, PATIENT_S, 4, [1])
        await link.write(7, PATIENT_S, 5, [2, 3])
        await link.write(7, PATIENT_S, 7, [4], function=16)
        await link.write(7, PATIENT_S, 3, [1], function=5)
        await link.write(7, PATIENT_S, 4, [0], function=5)
        assert await link.read(7, PATIENT_S, "holding", range(4, 129)) == [1, 2, 3, 4] + [0] * 121
        assert await link.read(7, PATIENT_S, "coil", range(2, 5)) == [0, 1, 0]
        assert await link.read(8, PATIENT_S, "input", range(4, 5)) == [0xFFFF]
        assert await link.read(8, PATIENT_S, "discrete", range(2, 12)) == [0] * 9 + [1]
        assert [sent.function for sent in server.requests] == [6, 16, 16, 5, 5, 3, 1, 4, 2]
        assert [sent.unit for sent in server.requests] == [7] * 7 + [8] * 2


@on_every_bus
@in_event_loop
async def test_an_identity_is_gathered_from_as_many_replies_as_it_takes(scheme, tmp_path):
    parts = {0: ({0: b"Acme \0\0"}, 1), 1: ({1: b"X\xff1", 2: b"2.0"}, None)}
    async with connected(scheme, tmp_path) as (server, link):
        server.misbehave = lambda request: request.objects(*parts[request.address])
        assert await link.identify(1, PATIENT_S) == {"maker": "Acme", "model": "X\ufffd1", "firmware": "2.0"}

        server.misbehave = lambda request: request.objects({0: b"Endless"}, next_object=0)
        assert await link.identify(1, PATIENT_S) == {"maker": "Endless", "model": "", "firmware": ""}


@on_every_bus
@in_event_loop
async def test_a_refusal_has_its_code_but_a_gateways_failure_is_no_answer(scheme, tmp_path):
    async with connected(scheme, tmp_path) as (server, link):
        server.holes.add((1, 1))
        with pytest.raises(Refused, match="input register 0 was refused with Modbus exception 2") as refusal:
            await link.read(1, PATIENT_S, "input", range(2))
        assert refusal.value.code == 2
        for code in (10, 11):
            server.misbehave_once(lambda request, code=code: request.exception(code))
            with pytest.raises(NoAnswer, match="did not reach the unit"):
                await link.read(1, PATIENT_S, "holding", range(1))


@on_every_bus
@pytest.mark.parametrize(
    ("table", "answer", "complaint"),
    [
        ("holding", lambda request: request.registers(1), "gave 1 registers, not 2"),
        ("holding", lambda request: request.registers(1, 2, 3), "gave 3 registers, not 2"),
        ("holding", lambda request: request.frame(b"\x03\x03abc"), "gave 1.5 registers, not 2"),
        ("coil", lambda request: request.bits(), "gave 0 bits, not 2"),
        ("coil", lambda request: request.bits(*[1] * 9), "gave 16 bits, not 2"),
    ],
    ids=["too few", "too many", "half a register", "too few bits", "too many bits"],
)
@in_event_loop
async def test_case_13_a_reply_of_another_size_is_an_error(scheme, tmp_path, table, answer, complaint):
    async with connected(scheme, tmp_path) as (server, link):
        server.misbehave_once(answer)
        with pytest.raises(DeviceError, match=complaint):
            await link.read(1, BRIEF_S, table, range(2))
        assert await link.read(1, PATIENT_S, "holding", range(2)) == [11, 22]


@on_every_bus
@pytest.mark.parametrize(
    ("function", "words", "address", "value"),
    [(6, [5], 10, 6), (6, [5], 11, 5), (16, [5, 6], 10, 1), (16, [5, 6], 11, 2), (5, [1], 10, 0)],
    ids=["another value", "another address", "another count", "another start", "a coil left off"],
)
@in_event_loop
async def test_case_13_a_wrong_echo_is_an_error(scheme, tmp_path, function, words, address, value):
    async with connected(scheme, tmp_path) as (server, link):
        server.misbehave_once(lambda request: request.echo(address, value))
        with pytest.raises(DeviceError, match="answered as another write"):
            await link.write(1, PATIENT_S, 10, words, function)
        assert server.writes() == [(10, *words)]


NO_REPLIES = {
    "another table": lambda request: request._replace(function=4).registers(1, 2),
    "another unit": lambda request: request._replace(unit=2).registers(1, 2),
    "another transaction": lambda request: request._replace(transaction=99).registers(1, 2),
    "garbage": lambda request: b"HTTP/1.1 400 Bad Request\r\n\r\n",
    "garbage in a frame": lambda request: request.frame(b"\x03\xff\x01"),
    "a stub of a write echo": lambda request: request.frame(b"\x10\x00"),
    "half a frame": lambda request: request.registers(1, 2)[:-3],
    "silence": lambda request: SILENCE,
    "dropped connection": lambda request: HANG_UP,
}


@pytest.mark.parametrize("answer", NO_REPLIES.values(), ids=NO_REPLIES)
@in_event_loop
async def test_what_is_no_reply_is_an_error_and_the_next_read_is_good(answer, caplog):
    async with connected() as (server, link):
        server.misbehave_once(answer)
        with pytest.raises(NoAnswer, match="no valid answer"):
            await link.read(1, BRIEF_S, "holding", range(2))
        assert await link.read(1, PATIENT_S, "holding", range(2)) == [11, 22]
    assert not caplog.records


@in_event_loop
async def test_padding_after_a_reply_does_not_spoil_the_next():
    async with connected() as (server, link):
        server.misbehave = lambda request: server.answer(request) + b"\xff\xff"
        assert [await link.read(1, PATIENT_S, "holding", range(at, at + 1)) for at in (0, 1)] == [[11], [22]]


@pytest.mark.parametrize(("is_numbered", "connections"), [(True, 1), (False, 2)])
@in_event_loop
async def test_a_late_reply_never_answers_the_next_request(is_numbered, connections):
    """Some gateways leave the transaction number at 0, so nothing in the frame says that it is late."""

    def answer(request):
        return server.answer(request if is_numbered else request._replace(transaction=0))

    def answer_the_one_before(_request):
        server.connections[0].write(answer(server.requests[-2]))

    async with connected() as (server, link):
        server.misbehave_once(answer)
        assert await link.read(2, PATIENT_S, "holding", range(1)) == [0]
        server.misbehave_once(lambda request: SILENCE)
        with pytest.raises(NoAnswer):
            await link.read(1, BRIEF_S, "holding", range(1))
        server.misbehave_once(answer_the_one_before)
        assert await link.read(1, PATIENT_S, "holding", range(1, 2)) == [22]
        assert len(server.connections) == connections


@on_every_bus
@in_event_loop
async def test_an_earlier_requests_timeout_does_not_end_a_later_ones_wait(scheme, tmp_path):
    def answer_late(request):
        asyncio.get_running_loop().call_later(0.3, server.connections[-1].write, server.answer(request))
        return SILENCE

    async with connected(scheme, tmp_path) as (server, link):
        with suppress(NoAnswer):  # on a busy machine
            await link.read(2, 0.2, "holding", range(1))
        server.misbehave_once(answer_late, on=lambda request: request.unit == 1)
        assert await link.read(1, PATIENT_S, "holding", range(1)) == [11]


@in_event_loop
async def test_a_connection_on_which_nothing_answers_is_made_anew():
    async with connected() as (server, link):
        await link.read(2, PATIENT_S, "holding", range(1))
        server.misbehave = lambda request: SILENCE
        for unit, is_kept in ((1, True), (2, False)):
            with pytest.raises(NoAnswer):
                await link.read(unit, 0.05, "holding", range(1))
            assert link.is_connected is is_kept


@on_every_bus
@pytest.mark.parametrize("answer", [SILENCE, b"\x01"], ids=["silence", "a stub"])
@in_event_loop
async def test_an_unanswered_write_is_not_sent_again(scheme, tmp_path, answer):
    async with connected(scheme, tmp_path) as (server, link):
        await link.read(1, PATIENT_S, "holding", range(1))
        server.misbehave_once(lambda request: answer)
        with pytest.raises(NoAnswer):
            await link.write(1, 0.2, 10, [5])
        await link.read(1, PATIENT_S, "holding", range(1))
        assert server.writes() == [(10, 5)]


@in_event_loop
async def test_a_write_is_not_sent_again_after_a_dropped_connection():
    async with connected() as (server, link):
        server.misbehave_once(lambda request: HANG_UP)
        with pytest.raises(NoAnswer, match="the connection was lost"):
            await link.write(1, PATIENT_S, 10, [5])
        await link.read(1, PATIENT_S, "holding", range(1))
        assert server.writes() == [(10, 5)]


@on_every_bus
@in_event_loop
async def test_a_cancelled_read_leaves_no_reply_for_the_next(scheme, tmp_path):
    def cancel(_request):
        reading.cancel()
        return SILENCE

    async with connected(scheme, tmp_path) as (server, link):
        server.misbehave_once(cancel)
        reading = asyncio.create_task(link.read(1, PATIENT_S, "holding", range(1)))
        await asyncio.wait([reading])
        server.misbehave_once(lambda request: server.answer(server.requests[0]) + server.answer(request))
        assert await link.read(1, PATIENT_S, "holding", range(1, 2)) == [22]


@on_every_bus
@in_event_loop
async def test_case_12_the_gap_holds_after_a_reply_a_refusal_a_silence_and_a_reconnect(scheme, tmp_path):
    gap_s, timeout_s, arrivals_s = 0.025, 0.2, []

    def note(request):
        arrivals_s.append(time.monotonic())
        return {2: request.exception(4), 3: SILENCE}.get(request.unit)

    async with connected(scheme, tmp_path, gap_s) as (server, link):
        server.misbehave = note
        for unit in range(1, 6):
            with suppress(DeviceError):
                await link.read(unit, timeout_s if unit == 3 else PATIENT_S, "holding", range(1))
            if unit == 4:
                link.close()
        assert min(later - earlier for earlier, later in pairwise(arrivals_s)) >= gap_s
        assert arrivals_s[3] - arrivals_s[1] >= gap_s + timeout_s + gap_s


@in_event_loop
async def test_a_refused_connection_names_the_address():
    with (
        refusing_port() as port,
        link_to(f"modbus-tcp://127.0.0.1:{port}") as link,
        pytest.raises(NoAnswer, match=f"connect to .*:{port}"),
    ):
        await link.read(1, PATIENT_S, "holding", range(1))
