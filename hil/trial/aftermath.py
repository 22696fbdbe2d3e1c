"""Leaves a bench without its faults, and real equipment at its safe values, however the trial ended."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
_SAFE_MARGIN_S, _EXIT_MARGIN_S = 3.0, 15.0
_POLL_S = 0.1
_STATUS_TRIES = 3  # a second daemon must not be started for one lost answer


class Aftermath:
    """Each step is tried, whatever became of those before it."""

    def __init__(
        self, director: Director, means: Means, rigged: TrialSite, is_remote: bool, say: Callable[[str], None]
    ) -> None:
        self._rigged, self._is_remote = rigged, is_remote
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

    async def end_daemon(self) -> None:
        """One that cannot be ended is left with no plan."""
        acts, central = self._acts, self._means.central
        if acts.is_hooked("terminate") or not self._is_remote:
            with self._noting_trouble():
                if acts.is_daemon_up:
                    await acts.do("terminate")
                    await self._wait_for_exit()
                return
        if central.gateway_key:
            await answers_to([revocation := central.send(self._director.office.revocation(None))])
            outcome = "are revoked" if revocation.answer == ACCEPTED else "could not be revoked"
            self._say(f"The plans {outcome}. The daemon is yours to end.")

    async def make_safe(self, real: RealDevices | None) -> None:
        """Only a daemon runs the safe curves, so one that is dead is started again."""
        with self._noting_trouble():
            if not any([await self._means.gateway.status() for _ in range(_STATUS_TRIES)]):
                await self._acts.do("start")
        self._acts.is_daemon_up = True
        await self.end_daemon()
        site, began_s = self._rigged.site, time.monotonic()
        for name, device in site.controlled.items():
            deadline_s = began_s + site.longest_curve_s + device.settle_s + _SAFE_MARGIN_S
            while real and name in self._rigged.real and (doubt := self._doubt(name, real)):
                if time.monotonic() > deadline_s:
                    self._note(
                        RigError(f"{name} IS NOT SEEN AT ITS SAFE VALUE: {doubt}. Make it safe by hand.")
                    )
                    break
                await asyncio.sleep(_POLL_S)

    async def _wait_for_exit(self) -> None:
        deadline_s = time.monotonic() + 2 * self._rigged.site.longest_curve_s + _EXIT_MARGIN_S
        while await self._means.gateway.status():
            if time.monotonic() > deadline_s:
                raise RigError("The terminate hook ended well, but the daemon still runs.")
            await asyncio.sleep(_POLL_S)

    def _doubt(self, name: str, real: RealDevices) -> str | None:
        """PV's safe value is a cap. A load at its own, and a device in its own mode, may do anything."""
        site, p_kw, q_kvar = self._rigged.site, real.reading(name, "p_kw"), real.reading(name, "q_kvar")
        device = site.devices[name]
        if math.isnan(p_kw):
            return "it cannot be read"
        has_own_mode = device.profile.protocol == "sunspec" or getattr(device.profile, "enable", None)
        if device.kind == "load" or (has_own_mode and site.hands_back(name)):
            return None
        tolerance_kw, excess_kw = _SAFE_WITHIN_RATINGS * device.rating_kw, p_kw - device.safe_kw
        if (abs(excess_kw) if device.kind == "battery" else excess_kw) > tolerance_kw:
            return f"it reads {p_kw:g} kW"
        is_reactive = "q_kvar" in device.written_quantities and abs(q_kvar) > tolerance_kw
        return f"it reads {q_kvar:g} kvar" if is_reactive else None

    def _note(self, trouble: Exception) -> None:
        """Said at once, since the reports may never be written."""
        self.troubles.append(trouble)
        self._say(str(trouble))

    @contextmanager
    def _noting_trouble(self) -> Iterator[None]:
        try:
            yield
        except (DaemonFailed, RigError, OSError) as error:
            self._note(RigError(f"The bench could not be put right: {error}"))
