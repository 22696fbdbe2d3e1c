"""One connection: a reply is data only if it answers the request."""

from contextlib import asynccontextmanager, closing

import pytest

from edge.field.modbus import DeviceError, ModbusLink, NoAnswer, Refused
from edge.site.section import Address
from tests.field.server import HANG_UP, SILENCE, open_server
from tests.field.support import BRIEF_S, PATIENT_S, in_event_loop
from tests.operating.support import refusing_port


def link_to(port):
    return closing(ModbusLink(Address("modbus-tcp", "127.0.0.1", port)))


@asynccontextmanager
async def connected():
    async with open_server() as server:
        server.words.update({(1, 0): 11, (1, 1): 22})
        with link_to(server.port) as link:
            yield server, link


@in_event_loop
async def test_each_request_uses_its_function_code_and_unit():
    async with connected() as (server, link):
        await link.write(7, PATIENT_S, 4, [1])
        await link.write(7, PATIENT_S, 5, [2, 3])
        assert await link.read(7, PATIENT_S, "holding", range(4, 7)) == [1, 2, 3]
        await link.read(8, PATIENT_S, "input", range(1))
        assert [(sent.unit, sent.function) for sent in server.requests] == [(7, 6), (7, 16), (7, 3), (8, 4)]


BAD_READS = {
    "too few registers": (lambda request: request.registers(1), "gave 1 registers, not 2"),
    "too many registers": (lambda request: request.registers(1, 2, 3), "gave 3 registers, not 2"),
    "exception": (lambda request: request.exception(2), "refused with Modbus exception 2"),
    "gateway's exception": (lambda request: request.exception(11), "did not reach the unit"),
    "another table": (lambda request: request._replace(function=4).registers(1, 2), "no valid answer"),
    "another unit": (lambda request: request._replace(unit=2).registers(1, 2), "no valid answer"),
    "another transaction": (
        lambda request: request._replace(transaction=99).registers(1, 2),
        "no valid answer",
    ),
    "garbage": (lambda request: b"HTTP/1.1 400 Bad Request\r\n\r\n", "no valid answer"),
    "garbage in a frame": (lambda request: request.frame(b"\x03\xff\x01"), "no valid answer"),
    "a stub of a write echo": (lambda request: request.frame(b"\x10\x00"), "no valid answer"),
    "half a frame": (lambda request: request.registers(1, 2)[:-3], "no valid answer"),
    "silence": (lambda request: SILENCE, "no valid answer"),
    "dropped connection": (lambda request: HANG_UP, "no valid answer"),
}


@pytest.mark.parametrize(("answer", "complaint"), BAD_READS.values(), ids=BAD_READS)
@in_event_loop
async def test_a_bad_reply_is_an_error_and_the_next_read_is_good(answer, complaint, caplog):
    async with connected() as (server, link):
        server.misbehave_once(answer)
        with pytest.raises(DeviceError, match=complaint):
            await link.read(1, BRIEF_S, "holding", range(2))
        assert await link.read(1, PATIENT_S, "holding", range(2)) == [11, 22]
    assert not caplog.records


@pytest.mark.parametrize(
    ("words", "address", "value"),
    [([5], 10, 6), ([5], 11, 5), ([5, 6], 10, 1), ([5, 6], 11, 2)],
    ids=["another value", "another address", "another count", "another start"],
)
@in_event_loop
async def test_a_wrong_echo_is_an_error(words, address, value):
    async with connected() as (server, link):
        server.misbehave_once(lambda request: request.echo(address, value))
        with pytest.raises(DeviceError, match="answered as another write"):
            await link.write(1, PATIENT_S, 10, words)


@in_event_loop
async def test_a_late_reply_never_answers_the_next_request():
    def answer_the_first(_second):
        # Some gateways leave the transaction number at 0, so nothing in the frame says that it is late.
        server.connections[0].write(server.requests[0]._replace(transaction=0).registers(11))

    async with connected() as (server, link):
        server.misbehave_once(lambda request: SILENCE)
        with pytest.raises(NoAnswer):
            await link.read(1, BRIEF_S, "holding", range(1))
        server.misbehave_once(answer_the_first)
        assert await link.read(1, PATIENT_S, "holding", range(1, 2)) == [22]


@pytest.mark.parametrize("answer", [SILENCE, HANG_UP], ids=["silence", "dropped connection"])
@in_event_loop
async def test_an_unanswered_write_is_not_sent_again(answer):
    async with connected() as (server, link):
        server.misbehave_once(lambda request: answer)
        with pytest.raises(NoAnswer):
            await link.write(1, BRIEF_S, 10, [5])
        await link.read(1, PATIENT_S, "holding", range(1))
        assert server.writes() == [(10, 5)]


@in_event_loop
async def test_a_refused_connection_names_the_address():
    with (
        refusing_port() as port,
        link_to(port) as link,
        pytest.raises(NoAnswer, match=f"connect to .*:{port}"),
    ):
        await link.read(1, PATIENT_S, "holding", range(1))


@in_event_loop
async def test_bits_identity_and_refusals():
    async with connected() as (server, link):
        server.discretes[1, 11], server.identities[1] = 1, ("Acme", "X1", "2.0")
        await link.write(1, PATIENT_S, 3, [1], function=5)
        await link.write(1, PATIENT_S, 3, [9], function=16)
        assert await link.read(1, PATIENT_S, "coil", range(2, 5)) == [0, 1, 0]
        assert await link.read(1, PATIENT_S, "discrete", range(2, 12)) == [0] * 9 + [1]
        assert await link.identify(1, PATIENT_S) == {"maker": "Acme", "model": "X1", "firmware": "2.0"}
        assert [sent.function for sent in server.requests] == [5, 16, 1, 2, 43]
        server.holes.add((1, 1))
        with pytest.raises(Refused) as refusal:
            await link.read(1, PATIENT_S, "input", range(2))
        assert refusal.value.code == 2
