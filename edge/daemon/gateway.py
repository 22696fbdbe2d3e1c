"""The control process at work: its cycle, and the local commands that bear on it."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path

from edge.control.compiled import load_kernel
from edge.daemon import admin, restart, status
from edge.daemon.control_loop import ControlLoop, Setpoints
from edge.daemon.exit_request import Request
from edge.daemon.holdings import Holdings
from edge.daemon.latching import DISK_PATIENCE_S
from edge.daemon.parts import Parts
from edge.daemon.restrictions.outstation import Outstation
from edge.daemon.restrictions.survey import Survey
from edge.daemon.watch.lookout import Lookout
from edge.site.restrictions import Restriction
from edge.store import latches
from edge.store.database import StoreError

_LAST_STATUS_S = 0.1

log = logging.getLogger(__name__)


# Stands in for the uplink, as the only source of orders. The daemon exits when it returns.
Pilot = Callable[[Holdings, ControlLoop], Awaitable[None]]


class Gateway:
    def __init__(self, site_path: Path, parts: Parts, exit_request: Request) -> None:
        self._manager = parts.host.service_manager(parts.site)
        self._realtime_refused: list[str] = []
        self._site_path, self._parts, self._exit_request = site_path, parts, exit_request
        self._site, self._loop, self._recorder = parts.site, parts.loop, parts.recorder
        self._sequencer, self._restrictions = parts.sequencer, parts.restrictions
        self._observes, self._restarting, self._is_cycling = parts.loop.field.observes, False, False
        self._started_s = parts.clock.monotonic_s()
        self._latching = asyncio.Lock()
        self._provenance: asyncio.Task[dict[str, object]]
        parts.holdings.on_revoked = self._decide_at_once
        self._lookout: Lookout | None = None
        self._outstation: Outstation | None = None
        if dispatch := parts.site.dispatch:
            survey = Survey(parts.site, parts.checker, self._loop, self._restrictions, lambda: self._mode)
            self._outstation = Outstation(dispatch, survey, self._restrictions.obey, self._recorder)

    def note_refusals(self, refusals: list[str]) -> None:
        self._realtime_refused = refusals
        for refusal in refusals:
            log.warning("%s", refusal)

    async def run(self, handover: restart.Handover | None, pilot: Pilot | None) -> Setpoints | None:
        """Returns the setpoints to hold if it ends for a restart."""
        handlers: dict[str, admin.Handler] = {
            "status": self._tell_status,
            "readings": self._tell_readings,
            "flush": self._flush,
            "stop": lambda: self._latch(True),
            "release": lambda: self._latch(False),
            "release_dispatch": self._release_dispatch,
            "tag": self._tag,
            "untag": self._parts.tags.lift,
            "restart": self._refuse_restart if pilot else self._begin_restart,
        }
        parts = self._parts
        if self._site.console.enabled and parts.host.serves_console and not pilot:
            self._lookout = Lookout(parts, self._state)
        await self._cycle()
        self._is_cycling = True
        self._provenance = asyncio.create_task(parts.host.provenance())  # not before the first write
        async with parts.host.serve_commands(self._site.state_dir, handlers), asyncio.TaskGroup() as tasks:
            if handover:
                tasks.create_task(handover.dismiss_guard())
            orders = self._follow(pilot) if pilot else parts.uplink.run(parts.desk, self._note_uplink_fault)
            work = [orders, parts.forwarder.run(lambda: parts.uplink.connection, parts.host.backlog_poll_s)]
            work += [self._outstation.run()] if self._outstation else []
            work += [parts.advisors.run(parts.desk.take_advisors_answer)] if parts.advisors else []
            children = [tasks.create_task(each) for each in work]
            self._manager.ready()
            while not self._exiting and (not self._restarting or self._sequencer.is_mid_step):
                await self._cycle()
            self._is_cycling = False
            holding = await self._finish()
            for child in children:
                child.cancel()
        return self._loop.setpoints if holding else None

    async def _follow(self, pilot: Pilot) -> None:
        await pilot(self._parts.holdings, self._loop)
        self._exit_request.is_made = True

    async def _cycle(self) -> None:
        await self._loop.read()
        now_ms = self._parts.prepare_cycle()
        if not self._exiting and not self._observes:  # a step that is tried is spent, also if it is not sent
            plans = self._parts.holdings.plans
            self._sequencer.ask(plans, now_ms, self._stopped, may_begin=not self._restarting)
        self._loop.decide(now_ms, self._stopped)
        self._sequencer.act()
        await asyncio.sleep(0)  # the writes leave ahead of the bookkeeping
        self._parts.keep_books(now_ms)  # no reply has been read yet, so grounds precede their write
        self._report()

    def _decide_at_once(self) -> None:
        """A revocation does not wait for the next cycle. This step goes by the last readings."""
        self._sequencer.withdraw()
        if self._is_cycling:
            self._parts.holdings.update_checker()
            self._loop.decide(self._parts.clock.now_ms(), self._stopped)
            # Two turns on: after the revocation's own record, and before any reply to the writes.
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._recorder.note_cycle, self._loop)

    def _follow_and_report(self) -> None:
        now_ms = self._parts.clock.now_ms()
        self._restrictions.follow()
        self._sequencer.follow(now_ms)
        self._parts.keep_books(now_ms)
        self._report()

    def _report(self, at_once: bool = False) -> None:
        parts = self._parts
        self._manager.feed()
        if self._lookout:
            self._lookout.follow()
        parts.reporter.escalations(self._loop.outcomes)
        parts.reporter.halts(self._sequencer.halts)
        parts.reporter.status(
            status.gist(parts),
            lambda: status.for_plane(parts, self._state()),
            at_once,
        )

    async def _finish(self) -> bool:
        """Returns whether the setpoints are to be held. The curve of a stop is never frozen."""
        self._sequencer.withdraw()
        if self._exiting:
            self._manager.stopping()
        else:
            self._manager.finishing()
        if not self._exiting and not self._stopped:
            await self._loop.finish_writes(self._site.controlled)
        holding = not self._exiting and not self._stopped
        unconfirmed = []
        if not holding and not self._observes:
            unconfirmed = await self._loop.wind_down(self._follow_and_report)
            if self._exiting:
                await self._loop.part(may_hand_back=not (self._stopped or self._restrictions.status()))
        await self._restrictions.flush()
        await self._parts.captures.flush()
        self._parts.close_books()
        self._recorder.record("exit" if self._exiting else "restart", unconfirmed=unconfirmed)
        self._report(at_once=True)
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
        return self._parts.is_stopped_locally or self._restrictions.in_force.stop

    @property
    def _mode(self) -> str:
        return status.site_mode(self._loop, self._stopped or self._exiting)

    async def _refuse_restart(self) -> Mapping[str, object]:
        return {"error": "Not restarted. It is `edge commission` that runs."}

    async def _begin_restart(self) -> Mapping[str, object]:
        if self._observes:
            return {"error": "Not restarted. It only observes, so end it and start it again."}
        if problem := await restart.preflight(self._site_path, self._site):
            return {"error": f"Not restarted. {problem}"}
        self._restarting = True
        within_s = self._site.longest_curve_s + self._site.restart_hold_s
        return {"run": self._parts.disk.run, "started_s": self._started_s, "within_s": within_s}

    async def _latch(self, stopped: bool) -> Mapping[str, object]:
        """A stop holds at once, whatever the disk does. A release holds only once it is on disk."""
        self._parts.is_stopped_locally |= stopped
        self._sequencer.withdraw()
        async with self._latching:
            self._parts.is_stopped_locally |= (
                stopped  # again, as a release ahead in the queue may have undone it
            )
            try:
                await asyncio.to_thread(latches.latch_stop, self._site.state_dir, stopped)
                self._parts.is_stopped_locally, problem = stopped, None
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
        return {"local_stop": self._parts.is_stopped_locally, "restrictions": self._restrictions.status()}

    async def _tag(self, device: str, reason: str) -> Mapping[str, object]:
        self._sequencer.withdraw()
        return await self._parts.tags.hang(device, reason)

    def _note_uplink_fault(self, detail: str) -> None:
        self._recorder.record_thinned("uplink", "fault", detail=detail)

    async def _tell_status(self) -> Mapping[str, object]:
        parts, provenance = self._parts, await self._provenance
        return {
            "site": self._site.id,
            "run": parts.disk.run,
            "started_s": self._started_s,
            "pid": os.getpid(),
            "uplink_pid": parts.uplink.pid,
            "outstation_pid": self._outstation and self._outstation.pid,
            "console": parts.uplink.console if self._lookout else None,
            "gateway_key": bytes(parts.disk.key.verify_key),
            **parts.build,
            **provenance,
            "kernel": load_kernel(self._site.network is not None).origin,
            "realtime_refused": self._realtime_refused,
            **status.in_full(parts, self._state()),
        }

    async def _tell_readings(self) -> Mapping[str, object]:
        drivers = self._loop.field.drivers
        return {
            "devices": {name: each.status() | {"points": each.details()} for name, each in drivers.items()}
        }

    async def _flush(self) -> Mapping[str, object]:
        """For one who is about to read the store."""
        self._recorder.flush()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(self._parts.disk.writer.attempt()), DISK_PATIENCE_S)
        return {}

    def _state(self) -> dict[str, object]:
        return {
            "mode": self._mode,
            **self._hindrances(),
            "dispatch": self._outstation and self._outstation.status(),
            "exiting": self._exiting,
            "observing": self._observes,
        }
