"""A switch's command goes out once at most."""

import asyncio
import math
import time
from contextlib import asynccontextmanager

import pytest

from edge.field.driver import Operation
from edge.field.field import open_field
from tests.field.server import HANG_UP, SILENCE, open_server
from tests.field.support import BRIEF_S, in_event_loop
from tests.switching.yard import on_paper

CONTROL, OPEN, CLOSE = 10, 1, 2


@asynccontextmanager
async def open_breaker():
    async with open_server() as server:
        link = {"url": f"modbus-tcp://127.0.0.1:{server.port}", "timeout_s": BRIEF_S}
        network = {"buses": {"a": {"kv": 0.4}, "b": {"kv": 0.4}}, "sources": {"utility": {"bus": "a"}}}
        devices = {
            "meter": {"kind": "meter", "unit": 2, **link},
            "q": {"kind": "breaker", "buses": ["a", "b"], **link},
        }
        site = on_paper({"id": "yard", "grid": {"meter": "meter"}, "network": network, "devices": devices})
        async with open_field(site) as field:
            await field.poll(patience_s=None)
            yield server, field


async def read_twice(field):
    for _ in range(2):
        read_at_s = field.drivers["q"].read_at_s
        while field.drivers["q"].read_at_s == read_at_s:
            await field.poll(patience_s=None)
            await asyncio.sleep(0.005)


@in_event_loop
async def test_each_command_is_written_once():
    async with open_breaker() as (server, field):
        for closes in (False, True, True):
            field.offer("q", Operation(closes, math.inf))
            await read_twice(field)
        assert server.writes() == [(CONTROL, OPEN), (CONTROL, CLOSE), (CONTROL, CLOSE)]


@pytest.mark.parametrize(
    "answer",
    [lambda _: SILENCE, lambda _: HANG_UP, lambda request: request.exception(4)],
    ids=["silence", "hang-up", "refusal"],
)
@in_event_loop
async def test_a_command_is_not_repeated_whatever_the_answer(answer):
    async with open_breaker() as (server, field):
        server.misbehave_once(answer, on=lambda request: request.written)
        field.offer("q", operation := Operation(False, math.inf))
        await read_twice(field)
        assert server.writes() == [(CONTROL, OPEN)]
        assert operation.sent_at_s is not None
        assert "the write at register 10" in operation.error


@in_event_loop
async def test_a_command_that_is_late_or_withdrawn_never_goes():
    async with open_breaker() as (server, field):
        field.offer("q", late := Operation(False, time.monotonic()))
        await read_twice(field)
        field.offer("q", withdrawn := Operation(False, math.inf))
        field.drivers["q"].withdraw()
        await read_twice(field)
        assert (server.writes(), late.sent_at_s, withdrawn.sent_at_s) == ([], None, None)
