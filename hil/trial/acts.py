"""What is done to the gateway and its link, and what it would take to undo it."""

import asyncio
from collections.abc import Callable
from typing import Any

from hil.processes import RigError
from hil.trial.central import Delivery
from hil.trial.events import GATEWAY_ACTS, UNANSWERED, UNDONE_BY
from hil.trial.means import Means
from hil.trial.paperwork import Paper

_WATCH_S = 0.25
# After these, nothing is to be heard from the gateway until the other.
_SILENT_UNTIL = {
    "kill": "start",
    "terminate": "start",
    "cut_link": "mend_link",
    "kill_broker": "start_broker",
}


class Acts:
    def __init__(self, means: Means, greeting: Callable[[], Paper]) -> None:
        self.status: dict[str, Any] = {}  # of the daemon's longest run
        self.is_daemon_up = False
        self.owed: set[str] = set()  # the acts that would undo the standing faults
        self.clock_shift_s = 0.0
        self._means, self._greeting = means, greeting
        self._soundings: dict[str, tuple[str, Delivery]] = {}  # by the act that ends the silence

    def is_hooked(self, act: str) -> bool:
        return act in self._means.hooks

    async def do(self, act: str, by_s: float = 0) -> None:
        means = self._means
        if act in ("kill", "terminate"):
            await self.take_status()
        self._soundings.pop(act, None)
        # Owed from before it is tried, since one that fails may have done half of it.
        self.owed |= {UNDONE_BY[act]} if act in UNDONE_BY else set()
        self.is_daemon_up |= act == "start"
        if act in GATEWAY_ACTS:
            await means.gateway.act(act, by_s)
        elif self.is_hooked(act) or means.own_link is None:
            await means.hooks.run(act)
        elif act in ("cut_link", "mend_link"):
            means.own_link[1].set_cut(act == "cut_link")
        else:
            broker = means.own_link[0]
            await asyncio.to_thread(broker.kill if act == "kill_broker" else broker.start)
        self.owed.discard(act)
        self.clock_shift_s += by_s
        if act in _SILENT_UNTIL:
            self.is_daemon_up &= _SILENT_UNTIL[act] != "start"
            means.central.note_modes({})
            if self.is_hooked(act):
                self._soundings[_SILENT_UNTIL[act]] = act, means.central.send(self._greeting(), UNANSWERED)

    def check_silence(self) -> None:
        """A hook's exit status does not show that its fault has happened."""
        for ending, (act, sounding) in self._soundings.items():
            if sounding.answer != UNANSWERED:
                del self._soundings[ending]
                self.is_daemon_up = True
                raise RigError(f"The {act} hook ended well, but the gateway still answered after it.")

    async def take_status(self) -> None:
        status = await self._means.gateway.status()
        if status and status["cycles"] >= self.status.get("cycles", 0):
            self.status = status

    async def watch_while_unlinked(self) -> None:
        """No signed status comes then, and those are the modes that a reader most wants to see."""
        while True:
            await asyncio.sleep(_WATCH_S)
            if self.is_daemon_up and self.owed & {"mend_link", "start_broker"}:
                status = await self._means.gateway.status()
                if status and self.is_daemon_up:
                    self._means.central.note_modes(status["devices"])
