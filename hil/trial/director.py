"""Makes each event of a timeline happen, by the rig's own means or by a hook."""

import json
from collections.abc import Callable

from hil.trial import events
from hil.trial.acts import Acts
from hil.trial.central import Delivery
from hil.trial.conditions import given
from hil.trial.means import Means
from hil.trial.obstacles import is_real
from hil.trial.paperwork import Office, Paper
from hil.trial.scenario import Scenario


class Director:
    def __init__(self, scenario: Scenario, means: Means, now_s: Callable[[], float]) -> None:
        self.office = Office(scenario.rigged)
        self.deliveries: list[tuple[events.Event, Delivery]] = []
        self.acts, self.restarts = Acts(means, self.office.greeting), 0
        self._scenario, self._means, self._now_s = scenario, means, now_s
        self._papers: dict[str | None, Paper] = {}
        self._renewals: dict[bytes, Delivery] = {}

    def is_by_hook(self, event: events.Event) -> bool:
        if isinstance(event, events.AtPlant):
            return is_real(event, self._scenario)
        return self.acts.is_hooked(event.do)

    async def perform(self, event: events.Event) -> bool:
        """Returns once it has taken effect, with whether it is a fault. A message need only have left."""
        if isinstance(event, events.AtPlant):
            await self._change_plant(event)
            return not isinstance(event, events.Restore)
        if isinstance(event, events.Sending):
            return self._post(event)
        await self.acts.do(event.do, event.by_s if isinstance(event, events.StepClock) else 0)
        self.restarts += event.do == "start"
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

    async def _change_plant(self, event: events.AtPlant) -> None:
        stage, values = self._means.stage, given(event) if isinstance(event, events.Set) else {}
        if is_real(event, self._scenario):
            self.acts.owed |= {"restore"} if values else set()
            changes = {"changes": json.dumps(values, default=str)} if values else {}
            await self._means.hooks.run(event.do, device=event.device or "", **changes)
        elif event.do == "restore" and event.device is None and "restore" in self.acts.owed:
            await self._means.hooks.run("restore", device="")
        if isinstance(event, events.Restore):
            stage.restore(event.device)
        elif is_real(event, self._scenario):
            return
        elif isinstance(event, events.PowerCycle):
            stage.plant.units[event.device].power_cycle()
        else:
            stage.set(event.device, values, self._now_s())

    def _post(self, event: events.Sending) -> bool:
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
