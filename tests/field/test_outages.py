"""The real control loop and checker, on devices that fail. Order is judged, never speed."""

import time
from contextlib import asynccontextmanager
from itertools import pairwise

import pytest

from edge.control.checker import Checker
from edge.control.compiled import load_kernel
from edge.control.image import Cause, Mode
from edge.daemon.control_loop import ControlLoop
from edge.field.field import open_field
from tests.field.server import HANG_UP, SILENCE, open_server
from tests.field.support import BRIEF_S, POWER, SETPOINT_KW, in_event_loop, meter, pv, site_of

GRID = {"meter": "meter", "max_export_kw": 500}


@pytest.fixture(scope="module", autouse=True)
def _compiled():
    """Outside the tests' own time limit."""
    load_kernel(False)


@asynccontextmanager
async def open_loop(site):
    checker = Checker(site)
    async with open_field(site) as field:
        yield ControlLoop(site, checker, field)


async def cycle_until(loop, condition):
    """Returns the modes that any device was in."""
    modes = set()
    while True:
        await loop.read()
        loop.decide(now_ms=1, stopped=False)
        modes |= {outcome.mode for outcome in loop.outcomes.values()}
        if condition():
            return modes


def power_kw(loop, name):
    return loop.field.drivers[name].values["p_kw"]


@in_event_loop
async def test_cycles_and_other_devices_go_on_while_one_keeps_a_request_waiting(tmp_path):
    async with (
        open_server() as healthy,
        open_server() as slow,
        open_loop(site_of(tmp_path, healthy=pv(healthy), slow=pv(slow))) as loop,
    ):
        await cycle_until(loop, lambda: healthy.words[1, SETPOINT_KW] == 100)
        slow.misbehave, asked = lambda request: SILENCE, len(slow.requests)
        await cycle_until(loop, lambda: len(slow.requests) > asked)
        healthy.words.update({(1, POWER): 42, (1, SETPOINT_KW): 0})
        await cycle_until(
            loop, lambda: power_kw(loop, "healthy") == 42 and healthy.words[1, SETPOINT_KW] == 100
        )
        assert (len(slow.requests), len(slow.connections)) == (asked + 1, 1)


@pytest.mark.parametrize(
    "answer",
    [lambda request: SILENCE, lambda request: request.exception(11)],
    ids=["silent", "behind a gateway"],
)
@in_event_loop
async def test_on_a_shared_connection_the_meter_is_read_between_tries_of_dead_units(tmp_path, answer):
    dead_units = {2, 3, 4}

    def tries():
        return [index for index, request in enumerate(server.requests) if request.unit in dead_units]

    async with open_server() as server:
        devices = {f"pv{unit}": pv(server, unit=unit, timeout_s=BRIEF_S) for unit in (2, 3, 4, 5)}
        async with open_loop(site_of(tmp_path, meter=meter(server, timeout_s=BRIEF_S), **devices)) as loop:
            await cycle_until(loop, lambda: server.words[5, SETPOINT_KW] == 100)
            server.requests.clear()
            server.misbehave = lambda request: answer(request) if request.unit in dead_units else None
            server.words.update({(5, POWER): 42, (5, SETPOINT_KW): 0})
            await cycle_until(loop, lambda: len(tries()) >= 6 and server.words[5, SETPOINT_KW] == 100)
            assert power_kw(loop, "pv5") == 42
        for earlier, later in pairwise(tries()):
            assert 1 in [request.unit for request in server.requests[earlier:later]]


@in_event_loop
async def test_a_dead_device_is_tried_ever_less_often(tmp_path):
    tried_s = []

    def fail(request):
        tried_s.append(time.monotonic())
        return request.exception(11)

    async with open_server() as server, open_loop(site_of(tmp_path, pv=pv(server))) as loop:
        server.misbehave = fail
        await cycle_until(loop, lambda: len(tried_s) >= 5)
    assert tried_s[4] - tried_s[3] >= 0.8


@pytest.mark.parametrize("answer", [SILENCE, HANG_UP], ids=["silence", "dropped connection"])
@in_event_loop
async def test_one_lost_reply_is_ridden_through(tmp_path, answer):
    async with open_server() as grid, open_server() as roof:
        site = site_of(tmp_path, GRID, meter=meter(grid, timeout_s=BRIEF_S, stale_after_s=20), pv=pv(roof))
        async with open_loop(site) as loop:
            await cycle_until(loop, lambda: roof.words[1, SETPOINT_KW] == 100)
            roof.requests.clear()
            grid.misbehave_once(lambda request: answer)
            driver = loop.field.drivers["meter"]
            modes = await cycle_until(
                loop, lambda: driver.status()["failed_requests"] and not driver.read_error
            )
            assert modes == {Mode.DEFAULT}
            assert set(roof.writes()) <= {(SETPOINT_KW, 100)}


@pytest.mark.parametrize(
    "answer", [lambda request: SILENCE, lambda request: request.registers(0x8000)], ids=["silent", "no value"]
)
@in_event_loop
async def test_a_lost_meter_makes_the_site_safe_and_it_returns_by_itself(tmp_path, answer):
    async with open_server() as grid, open_server() as roof:
        site = site_of(tmp_path, GRID, meter=meter(grid, timeout_s=BRIEF_S, stale_after_s=1.5), pv=pv(roof))
        async with open_loop(site) as loop:
            await cycle_until(loop, lambda: roof.words[1, SETPOINT_KW] == 100)
            last_good_s, grid.misbehave = loop.field.drivers["meter"].read_at_s, answer
            await cycle_until(loop, lambda: roof.words[1, SETPOINT_KW] == 0)
            assert time.monotonic() - last_good_s >= 1.5
            assert (loop.outcomes["pv"].mode, loop.outcomes["pv"].cause) == (Mode.SAFE, Cause.METER_LOST)

            grid.misbehave = lambda request: None
            await cycle_until(loop, lambda: roof.words[1, SETPOINT_KW] == 100)
            assert loop.outcomes["pv"].mode is Mode.DEFAULT


@in_event_loop
async def test_a_dead_neighbour_does_not_make_the_first_cycle_unsafe(tmp_path):
    async with open_server() as roof, open_server() as dead:
        dead.misbehave = lambda request: SILENCE
        healthy = pv(roof, timeout_s=BRIEF_S, stale_after_s=2)
        async with open_loop(site_of(tmp_path, pv=healthy, dead=meter(dead, timeout_s=2.5))) as loop:
            assert await cycle_until(loop, lambda: True) == {Mode.DEFAULT}
