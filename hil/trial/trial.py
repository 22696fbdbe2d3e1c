"""One scenario on one bench, from the greeting of the gateway to the verdict."""

import asyncio
import hashlib
import math
import signal
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any

from edge.daemon.provenance import machine
from edge.plane.orders import or_now
from hil.devices import Unservable
from hil.processes import RigError
from hil.trial import account
from hil.trial.central import Delivery
from hil.trial.director import Director
from hil.trial.events import UNANSWERED
from hil.trial.expectations import judge
from hil.trial.gateways import DaemonFailed
from hil.trial.means import Means, set_up
from hil.trial.moments import END, START
from hil.trial.obstacles import obstacles
from hil.trial.probe import TICK_S, Probe
from hil.trial.real_devices import RealDevices
from hil.trial.rehearsal import rehearse
from hil.trial.result import Gateway, Mark, Result, Verdict, worst
from hil.trial.rig_file import Bench
from hil.trial.scenario import Scenario
from hil.trial.wording import describe

_GREETING_PATIENCE_S = 300.0  # the kernel may have to be compiled
_BY_HAND_PATIENCE_S = 900.0
_ANSWER_PATIENCE_S = 5.0


class Trial:
    """It runs once."""

    def __init__(self, scenario: Scenario, bench: Bench, say: Callable[[str], None]) -> None:
        """Raises BadFile for whatever in the scenario could not work."""
        self.scenario, self._bench, self._say = scenario, bench, say
        self.was_interrupted = self._is_ending = False
        self._stage = rehearse(scenario)
        real = scenario.rigged.real
        self._readers = {name: bench.witnesses.get(name, scenario.site.devices[name]) for name in real}
        self._probe = Probe(self._stage.plant, self._readers)
        self._began_s = math.inf
        self._times_s: dict[str, float] = {}
        self._marks: list[Mark] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._result = Result(
            name=scenario.name,
            title=scenario.title,
            about=scenario.about,
            scenario_text=scenario.text,
            scenario_digest=hashlib.sha256(scenario.path.read_bytes()).hexdigest(),
            started_at_ms=or_now(None),
            verdict=Verdict.NOT_RUN,
            gateway=Gateway(is_remote=bench.is_remote),
            rig_machine=machine(),
        )

    def skip(self, why: str) -> Result:
        self._result.problem = why
        return self._result

    def run(self) -> Result:
        if reasons := list(obstacles(self.scenario, self._bench, self._probe.signals)):
            return self.skip(" ".join(reasons))
        self._result.started_at_ms = or_now(None)
        asyncio.run(self._run())
        return self._result

    def _now_s(self) -> float:
        """Zero until the trial has begun."""
        return max(time.monotonic() - self._began_s, 0.0)

    async def _run(self) -> None:
        director, has_failed = None, False
        if task := asyncio.current_task():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self._interrupt, task)
        async with AsyncExitStack() as cleanup:
            try:
                await self._start_plant(cleanup)
                means = await set_up(self.scenario, self._bench, self._stage, self._now_s, cleanup)
                director = Director(self.scenario, means, self._now_s)
                cleanup.push_async_callback(self._put_right, director, means)
                await self._greet(director, means)
                self._keep_up(director.watch_while_unlinked(), cleanup)
                await self._follow_timeline(director, means)
            except (DaemonFailed, RigError, Unservable, OSError) as error:
                self._result.problem, has_failed = str(error), isinstance(error, DaemonFailed)
            except asyncio.CancelledError:
                self._result.problem = "The trial was interrupted."
            self._is_ending = True
            if director:
                await director.take_status()
                self._sum_up(director, means, has_failed)

    def _interrupt(self, task: asyncio.Task[None]) -> None:
        """The putting right is never cut short, since equipment may be on its safe curve."""
        if not (self.was_interrupted or self._is_ending):
            task.cancel()
        self.was_interrupted = True
        self._say("Ending, once the bench is put right.")

    async def _start_plant(self, cleanup: AsyncExitStack) -> None:
        if self._readers:
            real = self._probe.real = RealDevices(self._readers, self._stage.plant)
            cleanup.push_async_callback(real.close)
            await real.connect()
            self._keep_up(real.follow(), cleanup)
        self._keep_up(self._tick(), cleanup)

    def _keep_up(self, work: Coroutine[Any, Any, None], cleanup: AsyncExitStack) -> None:
        self._tasks.append(asyncio.create_task(work))
        cleanup.callback(self._tasks[-1].cancel)

    async def _tick(self) -> None:
        plant, ticked_s = self._stage.plant, time.monotonic()
        while True:
            await asyncio.sleep(ticked_s + TICK_S - time.monotonic())
            before_s, ticked_s = ticked_s, time.monotonic()
            self._stage.play(self._now_s())
            plant.advance(ticked_s - before_s)
            if ticked_s >= self._began_s:
                self._probe.sample(ticked_s - self._began_s)

    async def _greet(self, director: Director, means: Means) -> None:
        """The trial begins once a gateway has shown that it runs on this trial's site file."""
        patience_s = _GREETING_PATIENCE_S
        if self._bench.is_remote and "start" not in means.hooks:
            self._say(f"Copy {means.site_path.parent} to the gateway, and give the copy to `edge run` there.")
            patience_s = _BY_HAND_PATIENCE_S
        else:
            await means.gateway.act("start")
        greeting, deadline_s = means.central.send(director.office.greeting()), time.monotonic() + patience_s
        while not greeting.is_over.is_set():
            if time.monotonic() > deadline_s:
                why = (
                    means.central.problem and f" The rig has no link to the broker: {means.central.problem}."
                )
                raise RigError(f"No gateway answered in {patience_s:g} s.{why or ''}")
            await self._pause(means)
        self._began_s, self._times_s[START] = time.monotonic(), 0.0

    async def _follow_timeline(self, director: Director, means: Means) -> None:
        async def wait_until(at_s: float) -> None:
            while self._now_s() < at_s:
                await self._pause(means, at_s - self._now_s())
                director.renew_what_is_due()

        for event in self.scenario.timeline:
            await wait_until(event.at_s.time_s(self._times_s) if event.at_s else 0)
            is_fault = await director.perform(event)
            self._marks.append(mark := Mark(self._now_s(), describe(event), is_fault))
            self._times_s |= {event.name: mark.at_s} if event.name else {}
            self._say(f"{mark.at_s:6.1f} s  {mark.text}")
        await wait_until(end_s := self.scenario.end.time_s(self._times_s))
        self._times_s[END] = max(end_s, self._marks[-1].at_s if self._marks else 0)
        while self._probe.last_s < self._times_s[END]:
            await self._pause(means)
        await _answers_to([each for _, each in director.deliveries if each.expected != UNANSWERED])

    async def _pause(self, means: Means, longest_s: float = TICK_S) -> None:
        means.gateway.check_alive()
        for task in self._tasks:
            if task.done():
                task.result()
        await asyncio.sleep(min(longest_s, TICK_S))

    async def _put_right(self, director: Director, means: Means) -> None:
        """What outlives the trial is left without its faults, and real equipment at its safe values."""
        try:
            await director.undo_faults()
            if self._bench.is_remote and "terminate" not in means.hooks:
                if means.central.gateway_key:
                    await _answers_to([means.central.send(director.office.revocation(None))])
                    self._say("The plans are revoked. With no terminate hook, the daemon is yours to end.")
            elif self._bench.is_remote or self._readers:
                if not director.is_daemon_up and self._readers:
                    await means.gateway.act("start")
                if director.is_daemon_up or self._readers:
                    await means.gateway.act("terminate")
        except (DaemonFailed, RigError) as error:
            result = self._result
            result.problem = f"{result.problem or ''} The bench could not be put right: {error}".strip()
            result.verdict = worst([result.verdict, Verdict.NOT_RUN])

    def _sum_up(self, director: Director, means: Means, has_failed: bool) -> None:
        scenario, result, trace = self.scenario, self._result, self._probe.trace()
        end_s = result.duration_s = self._probe.last_s
        times_s, is_whole = {END: math.inf} | self._times_s, result.problem is None
        result.checks = [judge(expectation, trace, times_s) for expectation in scenario.expectations]
        result.checks += [account.receipt_check(*each, end_s, is_whole) for each in director.deliveries]
        own = Verdict.PASS if is_whole else Verdict.FAIL if has_failed else Verdict.NOT_RUN
        result.verdict = worst([own, *(check.verdict for check in result.checks)])

        result.trace, result.marks = trace, self._marks
        result.modes = {name: list(changes) for name, changes in means.central.modes.items()}
        result.asked = [band for plan in director.office.plans for band in plan.asked(end_s)]
        result.limits = list(account.limits_of(scenario.site))
        result.wiring = account.wiring_of(scenario.rigged, means.urls)
        result.gateway = account.gateway_of(director.status, means.central.gateway_key, self._bench.is_remote)
        result.broker = means.own_link[0].name if means.own_link else str(self._bench.table.broker)
        site_bytes = means.site_path.read_bytes()
        result.site_text, result.site_digest = site_bytes.decode(), hashlib.sha256(site_bytes).hexdigest()
        result.log = means.gateway.log()


async def _answers_to(deliveries: list[Delivery]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_ANSWER_PATIENCE_S):
            for delivery in deliveries:
                await delivery.is_over.wait()
