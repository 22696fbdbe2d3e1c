"""Makes each event of a timeline happen, by the rig's own means or by a hook."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from hil.trial import events
from hil.trial.central import Delivery
from hil.trial.conditions import given
from hil.trial.means import Means
from hil.trial.obstacles import UNDONE_BY, is_real
from hil.trial.paperwork import Office, Paper
from hil.trial.scenario import Scenario

_WATCH_S = 0.25
_RELINKING = {"mend_link", "start_broker"}
_BLINDING = ("kill", "terminate", "cut_link", "kill_broker")


class Director:
    def __init__(self, scenario: Scenario, means: Means, now_s: Callable[[], float]) -> None:
        self.office = Office(scenario.rigged)
        self.deliveries: list[tuple[events.Event, Delivery]] = []
        self.status: dict[str, Any] = {}  # of the daemon's longest run
        self.is_daemon_up = True
        self._scenario, self._means, self._now_s = scenario, means, now_s
        self._papers: dict[str | None, Paper] = {}
        self._owed: list[str] = []  # acts that would undo the standing faults
        self._clock_shift_s = 0.0
        self._renewals: dict[bytes, Delivery] = {}

    async def perform(self, event: events.Event) -> bool:
        """Returns once it has taken effect, with whether it is a fault. A message need only have left."""
        if isinstance(event, events.AtPlant):
            await self._change_plant(event)
            return not isinstance(event, events.Restore)
        if isinstance(event, events.Delivery):
            return self._post(event)
        await self._act(event.do, event.by_s if isinstance(event, events.StepClock) else 0)
        return events.ACTS[event.do][1]

    def renew_what_is_due(self) -> None:
        """A permit with no `run_s` is renewed halfway through."""
        now_s = self._now_s()
        for plan in self.office.plans:
            if plan.terms.run_s is None and plan.held_until_s and now_s < plan.revoked_s:
                last = self._renewals.get(plan.proposal)
                issued_s = last.sent_s if last else plan.accepted_s
                if now_s > issued_s + self.office.run_s(plan) / 2:
                    if last:
                        last.is_over.set()
                    self._renewals[plan.proposal] = self._means.central.send(self.office.permit(plan, now_s))

    async def watch_while_unlinked(self) -> None:
        """No signed status comes then, and those are the modes that a reader most wants to see."""
        while True:
            await asyncio.sleep(_WATCH_S)
            if self.is_daemon_up and _RELINKING.intersection(self._owed):
                status = await self._means.gateway.status()
                if status and self.is_daemon_up:
                    self._means.central.note_modes(status["devices"])

    async def take_status(self) -> None:
        status = await self._means.gateway.status()
        if status and status["cycles"] >= self.status.get("cycles", 0):
            self.status = status

    async def undo_faults(self) -> None:
        """A bench outlives the trial, also one that broke off."""
        if self._clock_shift_s:
            await self._act("step_clock", -self._clock_shift_s)
        while self._owed:
            act = self._owed.pop()
            await (self._means.hooks.run(act, device="") if act == "restore" else self._act(act))

    async def _act(self, act: str, by_s: float = 0) -> None:
        means = self._means
        if act in ("kill", "terminate"):
            await self.take_status()
        self._note_owed(act)
        if act in events.GATEWAY_ACTS:
            await means.gateway.act(act, by_s)
        elif act in means.hooks or means.own_link is None:
            await means.hooks.run(act)
        else:
            broker, relay = means.own_link
            if act in ("cut_link", "mend_link"):
                relay.cut() if act == "cut_link" else relay.mend()
            elif act == "kill_broker" or not broker.is_running:
                await asyncio.to_thread(broker.kill if act == "kill_broker" else broker.start)
        self._clock_shift_s += by_s
        self.is_daemon_up = {"start": True, "kill": False, "terminate": False}.get(act, self.is_daemon_up)
        if act in _BLINDING:
            means.central.note_modes({})

    def _note_owed(self, act: str) -> None:
        undoing = UNDONE_BY.get(act)
        self._owed = [each for each in self._owed if each not in (act, undoing)] + (
            [undoing] if undoing else []
        )

    async def _change_plant(self, event: events.AtPlant) -> None:
        stage, values = self._means.stage, given(event) if isinstance(event, events.Set) else {}
        if is_real(event, self._scenario):
            self._note_owed("set")
            changes = {"changes": json.dumps(values, default=str)} if values else {}
            await self._means.hooks.run(event.do, device=event.device or "", **changes)
        elif event.do == "restore" and event.device is None and "restore" in self._owed:
            await self._means.hooks.run("restore", device="")
        if isinstance(event, events.Restore):
            stage.restore(event.device)
        elif is_real(event, self._scenario):
            return
        elif isinstance(event, events.PowerCycle):
            stage.plant.units[event.device].power_cycle()
        else:
            stage.set(event.device, values, self._now_s())

    def _post(self, event: events.Delivery) -> bool:
        """Sending by name is a fault, since the message is a repeat, or comes out of its turn."""
        if isinstance(event, events.Message):
            paper = self._papers[event.name] = self.office.draw_up(event, self._now_s())
            if event.withhold:
                return False
        else:
            assert isinstance(event, events.Send)
            paper = self._papers[event.message]
        times = event.times if isinstance(event, events.Send) else 1
        self.deliveries.append((event, self._means.central.send(paper, event.answer, times, event.retain)))
        return paper.is_forged or isinstance(event, events.Send)
