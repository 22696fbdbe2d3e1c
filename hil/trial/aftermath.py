"""Leaves a bench without its faults, and real equipment at its safe values, however the trial ended."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from edge.site.device import Device
from hil.processes import RigError
from hil.trial.central import answers_to
from hil.trial.director import Director
from hil.trial.events import ACCEPTED, UNDONE_BY
from hil.trial.gateways import DaemonFailed
from hil.trial.means import Means
from hil.trial.real_devices import RealDevices
from hil.trial.trial_site import TrialSite

_ANSWER_PATIENCE_S = 60.0  # a link that has been down may take half of that to come back
_SAFE_WITHIN_RATINGS = 0.05
_SAFE_MARGIN_S = 3.0


class Aftermath:
    """Each step is tried, whatever became of those before it."""

    def __init__(self, director: Director, means: Means, say: Callable[[str], None]) -> None:
        self.troubles: list[Exception] = []
        self._director, self._acts, self._means, self._say = director, director.acts, means, say

    async def undo_faults(self) -> None:
        acts = self._acts
        if acts.clock_shift_s and acts.is_hooked("step_clock"):
            with self._noting_trouble():
                await acts.do("step_clock", -acts.clock_shift_s)
        for act in UNDONE_BY.values():
            if act in acts.owed:
                with self._noting_trouble():
                    await (self._means.hooks.run(act, device="") if act == "restore" else acts.do(act))

    async def check_survival(self, first_run: int) -> None:
        """Devices hold their setpoints, so another host's death need not show at the plant."""
        farewell = self._means.central.send(self._director.office.greeting())
        await answers_to([farewell], _ANSWER_PATIENCE_S)
        if farewell.run is None:
            self.troubles.append(DaemonFailed("The gateway no longer answered at the end of the trial."))
        elif farewell.run - first_run != (starts := self._director.restarts):
            told = f"The daemon started {farewell.run - first_run} times during the trial, not {starts}."
            self.troubles.append(DaemonFailed(told) if farewell.run - first_run > starts else RigError(told))

    async def end_remote_daemon(self) -> None:
        acts, central = self._acts, self._means.central
        if acts.is_hooked("terminate"):
            if acts.is_daemon_up:
                with self._noting_trouble():
                    await acts.do("terminate")
        elif central.gateway_key:
            await answers_to([revocation := central.send(self._director.office.revocation(None))])
            outcome = "are revoked" if revocation.answer == ACCEPTED else "could not be revoked"
            self._say(f"The plans {outcome}. With no terminate hook, the daemon is yours to end.")

    async def make_safe(self, rigged: TrialSite, real: RealDevices | None) -> None:
        """Only a daemon runs the safe curves, so one that is dead is started again."""
        with self._noting_trouble():
            if not await self._means.gateway.status():
                await self._acts.do("start")
        with self._noting_trouble():
            await self._acts.do("terminate")
        site = rigged.site
        watched = {n: d for n, d in site.controlled.items() if n in rigged.real and not site.hands_back(n)}
        for name, device in watched.items():
            deadline_s = time.monotonic() + site.longest_curve_s + device.settle_s + _SAFE_MARGIN_S
            while real and not _is_safe(device, p_kw := real.reading(name, "p_kw")):
                if time.monotonic() > deadline_s:
                    told = (
                        f"{name} IS NOT SEEN AT ITS SAFE VALUE: it reads {p_kw:g} kW. Make it safe by hand."
                    )
                    self.troubles.append(RigError(told))
                    break
                await asyncio.sleep(0.1)

    @contextmanager
    def _noting_trouble(self) -> Iterator[None]:
        try:
            yield
        except (DaemonFailed, RigError, OSError) as error:
            self.troubles.append(RigError(f"The bench could not be put right: {error}"))


def _is_safe(device: Device, p_kw: float) -> bool:
    """PV's safe value is a cap, and a load's is to be left alone."""
    excess_kw = abs(p_kw - device.safe_kw) if device.kind == "battery" else p_kw - device.safe_kw
    return device.kind == "load" or excess_kw <= _SAFE_WITHIN_RATINGS * device.rating_kw
