"""What a driver sends, and when."""

import asyncio
from contextlib import asynccontextmanager

from edge.field.driver import Command
from edge.field.field import open_field
from tests.field.server import SILENCE, open_server
from tests.field.support import BRIEF_S, SETPOINT_KVAR, SETPOINT_KW, in_event_loop, pv, site_of


class Bench:
    def __init__(self, server, field):
        self.server, self.field, self.driver = server, field, field.drivers["device"]
        self.confirmed_kw = []

    def command(self, p_kw, q_kvar=0):
        self.field.write({"device": Command(p_kw, q_kvar, lambda: self.confirmed_kw.append(p_kw))})

    async def write(self, p_kw, q_kvar=0):
        self.command(p_kw, q_kvar)
        while self.driver.owes_write:
            await asyncio.sleep(0.01)
            self.field.write({})


@asynccontextmanager
async def open_bench(folder, **keys):
    async with open_server() as server, open_field(site_of(folder, device=pv(server, **keys))) as field:
        yield Bench(server, field)


@in_event_loop
async def test_after_a_lost_write_the_newest_setpoint_goes_and_the_loss_is_counted(tmp_path):
    async with open_bench(tmp_path, timeout_s=BRIEF_S) as bench:
        bench.server.misbehave_once(lambda request: SILENCE)
        bench.command(80)
        await bench.field.poll(patience_s=None)
        await bench.write(20)
        assert bench.server.writes() == [(SETPOINT_KW, 80), (SETPOINT_KW, 20)]
        assert bench.confirmed_kw == [20]
        assert (bench.driver.write_error, bench.driver.status()["failed_requests"]) == (None, 1)


@in_event_loop
async def test_an_unchanged_setpoint_is_refreshed_for_a_device_that_forgot_it(tmp_path):
    async with open_bench(tmp_path) as bench:
        await bench.write(50)
        bench.server.words.clear()
        while bench.server.words[1, SETPOINT_KW] != 50:
            await bench.write(50)
        assert bench.confirmed_kw == [50]


@in_event_loop
async def test_of_kw_and_kvar_the_one_that_shrinks_goes_first(tmp_path):
    async with open_bench(tmp_path, max_kvar=100) as bench:
        await bench.write(0, q_kvar=100)
        await bench.write(100, q_kvar=0)
        assert bench.server.writes() == [
            (SETPOINT_KW, 0),
            (SETPOINT_KVAR, 100),
            (SETPOINT_KVAR, 0),
            (SETPOINT_KW, 100),
        ]


@in_event_loop
async def test_rounding_never_sheds_more_of_a_load(tmp_path):
    async with open_bench(tmp_path, kind="load", min_kw=-40, max_kw=-10) as bench:
        await bench.write(-10.5)
        assert bench.server.writes() == [(SETPOINT_KW, 0xFFF5)]


@in_event_loop
async def test_a_device_that_ignores_reads_still_gets_its_setpoint(tmp_path):
    async with open_bench(tmp_path, timeout_s=BRIEF_S) as bench:
        bench.server.misbehave = lambda request: None if request.written else SILENCE
        await bench.field.poll(patience_s=None)
        await bench.write(7)
        assert bench.server.words[1, SETPOINT_KW] == 7
        assert bench.driver.values == {"p_kw": None}
