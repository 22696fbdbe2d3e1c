"""The sequencer with real parts but no daemon, so that a test sets the time and acts between two cycles."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from edge import plane
from edge.authority.authority import Authority
from edge.control.checker import Checker
from edge.daemon.clock import Clock
from edge.daemon.control_loop import ControlLoop
from edge.daemon.recorder import Recorder
from edge.daemon.sequencer import Sequencer
from edge.field.field import open_field
from edge.site.site import load_site
from hil.rig import open_rig
from tests.field.support import in_event_loop
from tests.stores import open_writer
from tests.switching.live import OPEN_FEEDER, live_site, new_plant
from tests.wire.depot import NOW_MS

DAY_MS = 86_400_000


class Bench:
    def __init__(self, rig, site, field, writer):
        self.rig, self.gear, self.tagged = rig, rig.plant.switchgear, set()
        self._writer, checker, clock = writer, Checker(site), Clock(has_rtc=True)
        self._authority, self._loop = Authority(site), ControlLoop(site, checker, field)
        self.sequencer = Sequencer(site, checker, field, self.tagged, writer, Recorder(writer, clock), clock)

    def admit(self, step):
        signers, limits = self.rig.signers, {step.target: plane.Limit(operations=1)}
        proposal = plane.propose("depot", steps=[step], agent="planner", now_ms=NOW_MS)
        grant = plane.approve(proposal, limits, signers.approver, valid_s=900, now_ms=NOW_MS)
        order = plane.permit(proposal, grant, signers.permit, run_s=100, hold_s=100, now_ms=NOW_MS)
        self._authority.apply(self._authority.judge(order, NOW_MS))

    async def cycles(self, count, now_ms=NOW_MS, stopped=False, may_begin=True):
        for _ in range(count):
            await asyncio.wrap_future(self._writer.attempt(()))
            await self._loop.field.poll(patience_s=None)
            await self._loop.field.poll(patience_s=None)
            self.sequencer.follow(now_ms)
            self.sequencer.ask(self._authority.plans, now_ms, stopped, may_begin)
            self._loop.decide(now_ms, stopped)
            self.sequencer.act()

    async def claim(self):
        """Runs up to the cycle that puts the step's id on disk."""
        while not self.sequencer.is_mid_step:
            await self.cycles(1)

    @property
    def progress(self):
        (progress,) = self.sequencer.sequences(self._authority.plans)
        return progress


@asynccontextmanager
async def open_bench(folder):
    with open_rig(folder, live_site(), new_plant()) as rig:
        site = load_site(rig.site_path)
        with open_writer(folder) as writer:
            async with open_field(site) as field:
                yield Bench(rig, site, field, writer)


@in_event_loop
async def test_a_step_needs_a_trusted_time_a_live_permit_and_an_open_window(tmp_path):
    async with open_bench(tmp_path) as bench:
        bench.admit(OPEN_FEEDER._replace(after_s=10))
        await bench.cycles(3, now_ms=None)
        await bench.cycles(3, now_ms=NOW_MS + 9999)
        await bench.cycles(3, now_ms=NOW_MS + 100_000)
        await bench.cycles(3, now_ms=NOW_MS + 10_000, may_begin=False)
        assert (bench.progress.state, bench.gear["breaker"].commands) == ("waiting", [])
        while bench.progress.state != "done":
            await bench.cycles(1, now_ms=NOW_MS + 10_000)


@pytest.mark.parametrize(
    ("tagged", "keys", "cause"),
    [
        ({"breaker"}, {}, "refused"),
        (set(), {"stopped": True}, "stopped"),
        (set(), {"now_ms": NOW_MS + 50_000}, "window_missed"),
        (set(), {"now_ms": None}, None),
    ],
)
@in_event_loop
async def test_a_step_on_disk_is_checked_again_before_it_goes_out(tmp_path, tagged, keys, cause):
    async with open_bench(tmp_path) as bench:
        bench.admit(OPEN_FEEDER._replace(within_s=50))
        await bench.claim()
        bench.tagged |= tagged
        await bench.cycles(3, **keys)
        assert bench.gear["breaker"].commands == []
        if cause:
            assert (bench.progress.setback.cause, bench.progress.commanded) == (cause, False)


@in_event_loop
async def test_moves_by_hand_count_and_only_a_later_day_starts_afresh(tmp_path):
    async with open_bench(tmp_path) as bench:
        counts = []
        for now_ms in (NOW_MS, None, NOW_MS - DAY_MS, NOW_MS + DAY_MS):
            await bench.cycles(1, now_ms)
            bench.gear["db"].closed ^= True
            await bench.cycles(1, now_ms)
            counts.append(bench.sequencer.switches.operations_today("db"))
        assert counts == [1, 2, 3, 1]
