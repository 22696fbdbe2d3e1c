"""The control process."""

import asyncio
import gc
import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from edge.control.checker import Checker
from edge.daemon import admin, restart
from edge.daemon.clock import Clock
from edge.daemon.control_loop import ControlLoop, Setpoints, make_safe
from edge.daemon.desk import Desk
from edge.daemon.exit_request import ExitRequest
from edge.daemon.holdings import Holdings, describe
from edge.daemon.memory_book import MemoryBook
from edge.daemon.recorder import Recorder
from edge.daemon.reporter import Reporter
from edge.daemon.restrictions.book import Restrictions
from edge.daemon.restrictions.outstation import Outstation
from edge.daemon.restrictions.saved import lack_of_meter, saved_restriction
from edge.daemon.restrictions.survey import Survey
from edge.daemon.sequence_book import progress_fields
from edge.daemon.sequencer import Sequencer
from edge.daemon.state_dir import gateway_key, take_lock
from edge.daemon.status import device_status, site_mode, switch_status
from edge.daemon.supervisor import Supervisor
from edge.daemon.tags import Tags
from edge.field.field import Field, open_field
from edge.site.restrictions import Restriction
from edge.site.site import Site
from edge.store import latches, tables
from edge.store.database import StoreError
from edge.store.writer import Writer

_LOCK_PATIENCE_S = 2.0  # `edge stop` holds the lock for a moment when it finds no daemon
_LAST_STATUS_S = 0.1

log = logging.getLogger(__name__)


# Stands in for the uplink, as the only source of orders. The daemon exits when it returns.
Pilot = Callable[[Holdings, ControlLoop], Awaitable[None]]


def run_daemon(site_path: Path, site: Site, observes: bool = False, pilot: Pilot | None = None) -> None:
    """Returns after the safe curve that follows SIGTERM. It runs that curve on a failure too."""
    handover = restart.Handover.received()
    log.info("Loading the checker. After an install or an upgrade it is compiled first, which takes a while.")
    checker = Checker(site)
    checker.resume_setpoints(handover.setpoints if handover else {})
    if pilot:  # to ramp from a battery's reading is to trust the sign and scale that are about to be tested
        batteries = [name for name, device in site.devices.items() if device.kind == "battery"]
        checker.resume_setpoints({name: (site.devices[name].safe_kw, 0.0) for name in batteries})

    gateway: _Gateway | None = None

    def restriction() -> Restriction:
        return gateway.restriction if gateway else saved_restriction(site)

    async def serve(exit_request: ExitRequest) -> Setpoints | None:
        nonlocal gateway
        with closing(Writer(tables.open_store(site.state_dir))) as writer:
            async with open_field(site, observes) as field:
                gateway = _Gateway(site_path, site, checker, field, writer, exit_request)
                return await gateway.run(handover, pilot)

    with take_lock(site.state_dir, _LOCK_PATIENCE_S):
        exit_request = ExitRequest()
        try:
            held_setpoints = asyncio.run(serve(exit_request))
        except Exception:
            if not observes:
                log.error("The daemon cannot go on; running the safe curve.")
                asyncio.run(make_safe(site, checker.setpoints(), restriction()))
            raise
    if held_setpoints is not None:
        restart.hand_over(site_path, site, held_setpoints, restriction(), exit_request)


class _Gateway:
    def __init__(
        self,
        site_path: Path,
        site: Site,
        checker: Checker,
        field: Field,
        writer: Writer,
        exit_request: ExitRequest,
    ) -> None:
        self._site_path, self._site, self._writer, self._exit_request = site_path, site, writer, exit_request
        self._run, self._stopped_locally = latches.begin_run(site.state_dir)
        self._key = gateway_key(site.state_dir)
        self._clock = Clock(site.clock.has_rtc)
        self._recorder = Recorder(writer, self._clock)
        self._loop = ControlLoop(site, checker, field)
        self._loop.on_written = self._recorder.note_write
        self._uplink = Supervisor(site)
        self._reporter = Reporter(site.id, self._run, self._key, self._clock, self._uplink)
        self._holdings = Holdings(site, checker, writer, self._recorder, self._clock)
        self._checker, self._memory = checker, MemoryBook(checker, field.memory, writer)
        self._tags = Tags(site, self._recorder, self._clock)
        self._sequencer = Sequencer(
            site, checker, field, self._tags.hung, writer, self._recorder, self._clock
        )
        self._holdings.on_ended = self._sequencer.note_ended
        self._observes, self._restarting = field.observes, False
        self._latching = asyncio.Lock()
        self._restrictions = Restrictions(site, checker, field, self._recorder, self._clock)
        self._restrictions.on_stop = self._sequencer.withdraw
        self._outstation: Outstation | None = None
        if site.dispatch:
            survey = Survey(site, checker, self._loop, self._restrictions, lambda: self._mode)
            self._outstation = Outstation(site.dispatch, survey, self._restrictions.obey, self._recorder)

        self._recorder.record(
            "start",
            run=self._run,
            version=version("vpp-edge"),
            stopped=self._stopped_locally,
            observing=self._observes,
        )
        if problem := lack_of_meter(site, self._restrictions.of_dispatch):
            self._recorder.record("fault", detail=problem)
            log.warning("Every device is held SAFE. %s", problem)
        with tables.reading_store(site.state_dir) as database:
            self._memory.restore(database, self._clock.now_ms())
            self._holdings.restore(database)
            self._sequencer.restore(database, self._holdings.plans)

    async def run(self, handover: restart.Handover | None, pilot: Pilot | None) -> Setpoints | None:
        """Returns the setpoints to hold if it ends for a restart."""
        handlers: dict[str, admin.Handler] = {
            "status": self._tell_status,
            "readings": self._tell_readings,
            "stop": lambda: self._latch(True),
            "release": lambda: self._latch(False),
            "release_dispatch": self._release_dispatch,
            "tag": self._tag,
            "untag": self._tags.lift,
            "restart": self._refuse_restart if pilot else self._begin_restart,
        }
        gc.collect()
        gc.freeze()  # a full collection of all that Numba imported would take a cycle's time
        await self._cycle()
        async with admin.serve(self._site.state_dir, handlers), asyncio.TaskGroup() as tasks:
            if handover:
                tasks.create_task(handover.dismiss_guard())
            desk = Desk(self._holdings, self._recorder, self._reporter)
            orders = self._follow(pilot) if pilot else self._uplink.run(desk, self._note_uplink_fault)
            children = [tasks.create_task(orders)]
            if self._outstation:
                children.append(tasks.create_task(self._outstation.run()))
            while not self._exiting and (not self._restarting or self._sequencer.is_mid_step):
                await self._cycle()
            holding = await self._finish()
            for child in children:
                child.cancel()
        return self._loop.setpoints if holding else None

    async def _follow(self, pilot: Pilot) -> None:
        await pilot(self._holdings, self._loop)
        self._exit_request.is_made = True

    async def _cycle(self) -> None:
        await self._loop.read()
        now_ms = self._clock.now_ms()
        if step_ms := self._clock.take_step_ms():
            self._recorder.record_thinned("clock", "clock_step", step_ms=step_ms)
        self._restrictions.follow()
        self._sequencer.follow(now_ms)
        self._holdings.prepare_cycle(now_ms)
        if not self._exiting and not self._observes:  # a step that is tried is spent, also if it is not sent
            self._sequencer.ask(self._holdings.plans, now_ms, self._stopped, may_begin=not self._restarting)
        self._loop.decide(now_ms, self._stopped)
        self._sequencer.act()
        await asyncio.sleep(0)  # the writes leave ahead of the bookkeeping
        self._recorder.note_cycle(self._loop)  # no reply has been read yet, so grounds precede their write
        self._memory.save_if_due(now_ms)
        self._report()

    def _follow_and_report(self) -> None:
        self._restrictions.follow()
        self._sequencer.follow(self._clock.now_ms())
        self._recorder.note_cycle(self._loop)
        self._report()

    def _report(self) -> None:
        loop = self._loop
        self._reporter.escalations(loop.outcomes)
        self._reporter.halts(self._sequencer.halts)
        modes = [
            (outcome.mode, outcome.cause, outcome.plan and outcome.plan.digest)
            for outcome in loop.outcomes.values()
        ]
        plans = self._holdings.plans
        permits = [plan.permit.digest for plan in plans]
        sequences = [
            (each.proposal_digest, each.state, each.steps_done) for each in self._sequencer.sequences(plans)
        ]
        switching = sequences, self._sequencer.switches.moves, dict(self._tags.hung)
        restricting = self._stopped_locally, self._restrictions.changes
        self._reporter.status((modes, permits, switching, restricting, self._writer.problem), self._status)

    async def _finish(self) -> bool:
        """Returns whether the setpoints are to be held. The curve of a stop is never frozen."""
        self._sequencer.withdraw()
        if not self._exiting and not self._stopped:
            await self._loop.finish_writes(self._site.controlled)
        holding = not self._exiting and not self._stopped
        unconfirmed = []
        if not holding and not self._observes:
            unconfirmed = await self._loop.wind_down(self._follow_and_report)
            if self._exiting:
                await self._loop.part(may_hand_back=not (self._stopped or self._restrictions.status()))
        if (now_ms := self._clock.now_ms()) is not None:
            self._holdings.save_energy(now_ms)
        self._memory.save(now_ms)
        await self._restrictions.flush()
        self._recorder.flush()
        self._recorder.record("exit" if self._exiting else "restart", unconfirmed=unconfirmed)
        self._reporter.status(None, self._status, at_once=True)
        await asyncio.sleep(_LAST_STATUS_S)
        if holding and (self._exiting or self._stopped):
            return await self._finish()
        return not self._exiting

    @property
    def restriction(self) -> Restriction:
        return self._restrictions.in_force

    @property
    def _exiting(self) -> bool:
        return self._exit_request.is_made

    @property
    def _stopped(self) -> bool:
        return self._stopped_locally or self._restrictions.in_force.stop

    @property
    def _mode(self) -> str:
        return site_mode(self._loop, self._stopped or self._exiting)

    async def _refuse_restart(self) -> Mapping[str, object]:
        return {"error": "Not restarted. It is `edge commission` that runs."}

    async def _begin_restart(self) -> Mapping[str, object]:
        if self._observes:
            return {"error": "Not restarted. It only observes, so end it and start it again."}
        if problem := await restart.preflight(self._site_path, self._site):
            return {"error": f"Not restarted. {problem}"}
        self._restarting = True
        return {"run": self._run, "within_s": self._site.longest_curve_s + self._site.restart_hold_s}

    async def _latch(self, stopped: bool) -> Mapping[str, object]:
        """A stop holds at once, whatever the disk does. A release holds only once it is on disk."""
        self._stopped_locally |= stopped
        self._sequencer.withdraw()
        async with self._latching:
            self._stopped_locally |= stopped  # again, as a release ahead in the queue may have undone it
            try:
                await asyncio.to_thread(latches.latch_stop, self._site.state_dir, stopped)
                self._stopped_locally, problem = stopped, None
            except StoreError as error:
                problem = (
                    f"{'Stopped, but only until the next start' if stopped else 'Not released'}. {error}"
                )
        self._recorder.record("stop" if stopped else "release", saved=problem is None)
        return {"error": problem} if problem else self._hindrances()

    async def _release_dispatch(self) -> Mapping[str, object]:
        problem = await self._restrictions.release_dispatch()
        return {"error": f"Not released. {problem}"} if problem else self._hindrances()

    def _hindrances(self) -> dict[str, object]:
        return {"local_stop": self._stopped_locally, "restrictions": self._restrictions.status()}

    async def _tag(self, device: str, reason: str) -> Mapping[str, object]:
        self._sequencer.withdraw()
        return await self._tags.hang(device, reason)

    def _note_uplink_fault(self, detail: str) -> None:
        self._recorder.record_thinned("uplink", "fault", detail=detail)

    async def _tell_status(self) -> Mapping[str, object]:
        local = {"site": self._site.id, "run": self._run, "pid": os.getpid(), "uplink_pid": self._uplink.pid}
        local["outstation_pid"] = self._outstation and self._outstation.pid
        return {**local, "gateway_key": bytes(self._key.verify_key), **self._status()}

    async def _tell_readings(self) -> Mapping[str, object]:
        drivers = self._loop.field.drivers
        return {
            "devices": {name: each.status() | {"points": each.details()} for name, each in drivers.items()}
        }

    def _status(self) -> dict[str, object]:
        loop, uplink, plans = self._loop, self._uplink, self._holdings.plans
        drivers, switchgear = loop.field.drivers, self._site.switchgear
        devices = {
            name: device_status(driver, loop.outcomes.get(name))
            for name, driver in drivers.items()
            if name not in switchgear
        }
        return {
            "mode": self._mode,
            **self._hindrances(),
            "dispatch": self._outstation and self._outstation.status(),
            "exiting": self._exiting,
            "observing": self._observes,
            "devices": {name: status for name, status in devices.items() if name in loop.outcomes},
            "meters": {name: status for name, status in devices.items() if name not in loop.outcomes},
            "switchgear": {
                name: switch_status(device, drivers[name], self._sequencer.switches.operations_today(name))
                for name, device in switchgear.items()
            },
            "tags": {name: tag._asdict() for name, tag in self._tags.hung.items()},
            "sequences": [progress_fields(progress) for progress in self._sequencer.sequences(plans)],
            "permits": [plan.permit.digest for plan in plans],
            "plans": [describe(plan) for plan in plans],
            "network": self._checker.network_status(),
            "unmet_limits": [finding.as_fields() for finding in loop.unmet_limits],
            "clock_trusted": self._clock.now_ms() is not None,
            "store_error": self._writer.problem,
            "link": {
                "connected": uplink.connected,
                "error": uplink.problem,
                "restarts": uplink.restarts,
                "dropped": uplink.dropped,
            },
            "cycles": loop.step_us.count,
            "late_cycles": loop.late_cycles,
            "step_us": loop.step_us.summary(),
            "poll_ms": loop.poll_ms.summary(),
        }
