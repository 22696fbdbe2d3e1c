"""One scenario on one bench, from the greeting of the gateway to the verdict."""

import asyncio
import hashlib
import math
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from edge.daemon.provenance import machine
from edge.plane.orders import or_now
from hil.devices import Unservable
from hil.processes import RigError
from hil.trial import account
from hil.trial.aftermath import Aftermath
from hil.trial.central import answers_to
from hil.trial.director import Director
from hil.trial.events import UNANSWERED
from hil.trial.expectations import judge
from hil.trial.gateways import DaemonFailed
from hil.trial.means import Means, set_up
from hil.trial.moments import END, START
from hil.trial.obstacles import moves_real_equipment, obstacles
from hil.trial.probe import TICK_S, Probe
from hil.trial.real_devices import RealDevices
from hil.trial.rehearsal import rehearse
from hil.trial.result import Gateway, Mark, Result, Verdict, worst
from hil.trial.rig_file import Bench
from hil.trial.scenario import Scenario
from hil.trial.wording import describe

_GREETING_PATIENCE_S = 300.0  # the kernel may have to be compiled
_BY_HAND_PATIENCE_S = 900.0
_INTERRUPTED = "The trial was interrupted."


class Trial:
    """It runs once, and fills in `result`, which until then is NOT RUN."""

    def __init__(self, scenario: Scenario, bench: Bench, say: Callable[[str], None]) -> None:
        """Raises BadFile for whatever in the scenario could not work."""
        self.scenario, self._bench, self._say = scenario, bench, say
        self._moves_equipment = bool(moves_real_equipment(scenario, bench))
        self._task: asyncio.Task[None] | None = None  # while it may be cancelled
        self._is_interrupted, self._first_run = False, 0
        self.leaves_bench_in_doubt = False
        self._stage = rehearse(scenario)
        real = scenario.rigged.real
        self._readers = {name: bench.witnesses.get(name, scenario.site.devices[name]) for name in real}
        self._probe = Probe(self._stage.plant, self._readers)
        self._began_s = math.inf
        self._times_s: dict[str, float] = {}
        self._marks: list[Mark] = []
        self._tasks: list[asyncio.Task[None]] = []
        self.result = Result(
            name=scenario.name,
            title=scenario.title,
            about=scenario.about,
            scenario_text=scenario.text,
            scenario_digest=_digest(scenario.path),
            started_at_ms=or_now(None),
            verdict=Verdict.NOT_RUN,
            problem="The run did not get this far.",
            given_site=(scenario.site_path.name, _digest(scenario.site_path)),
            gateway=Gateway(is_remote=bench.is_remote),
            rig_machine=machine(),
        )

    def run(self) -> None:
        scenario, result = self.scenario, self.result
        unmeasured = set(Probe(self._stage.plant, {}).signals) - set(self._probe.signals)
        result.started_at_ms = or_now(None)
        result.problem = " ".join(obstacles(scenario, self._bench, unmeasured)) or None
        if result.problem is None:
            asyncio.run(self._run())

    def interrupt(self) -> None:
        """For a signal handler. With real equipment, the event in hand is seen through first."""
        self._is_interrupted = True
        if self._task:
            self._task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self._moves_equipment:
            self._say("Ending, once the event in hand is over and the equipment is safe.")
        elif task := self._task:
            self._task = None
            task.cancel()

    def _now_s(self) -> float:
        """Zero until the trial has begun."""
        return max(time.monotonic() - self._began_s, 0.0)

    async def _run(self) -> None:
        self._task, director = asyncio.current_task(), None
        troubles: list[Exception] = []
        async with AsyncExitStack() as cleanup:
            try:
                await self._start_plant(cleanup)
                means = await set_up(self.scenario, self._bench, self._stage, self._now_s, cleanup)
                director = Director(self.scenario, means, self._now_s)
                await self._greet(director, means)
                self._keep_up(director.acts.watch_while_unlinked(), cleanup)
                await self._follow_timeline(director, means)
            except (DaemonFailed, RigError, Unservable, OSError) as error:
                troubles.append(error)
            except asyncio.CancelledError:
                troubles.append(RigError(_INTERRUPTED))
            finally:  # also after a fault of the rig's own
                self._task = None
                if director:
                    try:
                        self._sum_up(director, means, is_whole=not troubles)
                    finally:
                        troubles += await self._put_right(director, means, is_whole=not troubles)
        result = self.result
        result.problem = " ".join(map(str, troubles)) or None
        own = (Verdict.FAIL if isinstance(each, DaemonFailed) else Verdict.NOT_RUN for each in troubles)
        result.verdict = worst([*own, *(check.verdict for check in result.checks)])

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
            self._say("Starting the daemon. A first start takes a minute or two, to compile.")
            await director.acts.do("start")
        greeting, deadline_s = means.central.send(director.office.greeting()), time.monotonic() + patience_s
        while not greeting.is_over.is_set():
            if time.monotonic() > deadline_s:
                why = (
                    means.central.problem and f" The rig has no link to the broker: {means.central.problem}."
                )
                raise RigError(f"No gateway answered in {patience_s:g} s.{why or ''}")
            await self._pause(director, means)
        director.acts.is_daemon_up, self._first_run = True, greeting.run or 0
        self._began_s, self._times_s[START] = time.monotonic(), 0.0

    async def _follow_timeline(self, director: Director, means: Means) -> None:
        async def wait_until(at_s: float) -> None:
            while self._now_s() < at_s or self._is_interrupted:
                await self._pause(director, means, max(at_s - self._now_s(), 0))
                director.renew_what_is_due()

        for event in self.scenario.timeline:
            await wait_until(event.at_s.time_s(self._times_s) if event.at_s else 0)
            is_fault = await director.perform(event)
            text = describe(event) + (" (by a hook)" if director.is_by_hook(event) else "")
            self._marks.append(mark := Mark(self._now_s(), text, is_fault))
            self._times_s |= {event.name: mark.at_s} if event.name else {}
            self._say(f"{mark.at_s:6.1f} s  {mark.text}")
        await wait_until(end_s := self.scenario.end.time_s(self._times_s))
        self._times_s[END] = max(end_s, self._marks[-1].at_s if self._marks else 0)
        while self._probe.last_s < self._times_s[END]:
            await self._pause(director, means)
        await answers_to(each for _, each in director.deliveries if each.expected != UNANSWERED)

    async def _pause(self, director: Director, means: Means, longest_s: float = TICK_S) -> None:
        if self._is_interrupted:
            raise RigError(_INTERRUPTED)
        means.gateway.check_alive()
        director.acts.check_silence()
        for task in self._tasks:
            if task.done():
                task.result()
        await asyncio.sleep(min(longest_s, TICK_S))

    async def _put_right(self, director: Director, means: Means, is_whole: bool) -> list[Exception]:
        acts, is_remote = director.acts, self._bench.is_remote
        aftermath = Aftermath(director, means, self.scenario.rigged, is_remote, self._say)
        await acts.take_status()
        self.result.gateway = account.gateway_of(acts.status, means.central.gateway_key, is_remote)
        if is_remote or self._bench.table.hooks or self._moves_equipment:
            await aftermath.undo_faults()
        if is_remote and is_whole and acts.is_daemon_up:
            await aftermath.check_survival(self._first_run)
        if self._moves_equipment:
            await aftermath.make_safe(self._probe.real)
            self.leaves_bench_in_doubt = bool(aftermath.troubles)
        elif is_remote:
            await aftermath.end_daemon()
        return aftermath.troubles

    def _sum_up(self, director: Director, means: Means, is_whole: bool) -> None:
        scenario, result, trace = self.scenario, self.result, self._probe.trace()
        end_s, times_s = self._probe.last_s, {END: math.inf} | self._times_s
        result.checks = [judge(expectation, trace, times_s) for expectation in scenario.expectations]
        result.checks += [account.receipt_check(*each, end_s, is_whole) for each in director.deliveries]
        result.duration_s = end_s
        result.trace, result.marks = trace, self._marks
        result.modes = {name: list(changes) for name, changes in means.central.modes.items()}
        result.asked = [band for plan in director.office.plans for band in plan.asked(end_s)]
        result.limits = list(account.limits_of(scenario.site))
        result.wiring = account.wiring_of(scenario.rigged, means.urls)
        result.broker = means.own_link[0].name if means.own_link else str(self._bench.table.broker)
        result.site_text = means.site_text
        result.site_digest = hashlib.sha256(means.site_text.encode()).hexdigest()
        result.log = means.gateway.log()


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
