"""Read, freeze, `step()`, write. It needs no store and no uplink, so a site can be made safe without them."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Protocol

from edge.control.checker import Checker, Measurement
from edge.control.image import Mode, Rule
from edge.control.outcome import Finding, Outcome
from edge.daemon.timings import Timings
from edge.field.driver import Command, Driver
from edge.field.field import Field, open_field
from edge.site.restrictions import Restriction
from edge.site.site import Site

Setpoints = Mapping[str, Sequence[float]]

_POLL_SHARE_OF_CYCLE = 0.5
_LAST_WRITE_PATIENCE_S = 3.0
_FALLBACK_MODES = (Mode.SAFE, Mode.STOP)
PACING_RULES = {Rule.MIN_INTERVAL, Rule.MIN_ON_TIME, Rule.MIN_OFF_TIME, Rule.OPERATIONS, Rule.MOVING}
_AT_S, _ASLEEP = map(Measurement._fields.index, ("at_s", "asleep"))
_PLACES = {point: place for place, point in enumerate(Measurement._fields)}
_UNMEASURED = Measurement()

log = logging.getLogger(__name__)


class Witness(Protocol):
    """Sees every `step()`. It neither waits nor raises."""

    def before_step(self) -> None: ...
    def after_step(
        self, measurements: Mapping[str, Measurement], now_s: float, now_ms: int | None, stopped: bool
    ) -> None: ...


class ControlLoop:
    def __init__(
        self, site: Site, checker: Checker, field: Field, monotonic_s: Callable[[], float] = time.monotonic
    ) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self.unmet_limits: list[Finding] = []
        self.step_us, self.poll_ms = Timings(), Timings()
        self.late_cycles = 0
        self.on_written: Callable[[str, Outcome], None] = lambda _name, _outcome: None
        self.witness: Witness | None = None
        self.field = field
        self._site, self._checker, self._monotonic_s = site, checker, monotonic_s
        self._due_s: float | None = None
        self._safe_column = checker.tables.devices["spec"]["safe_kw"]  # a view, which is slow to make

    @property
    def setpoints(self) -> Setpoints:
        return self._checker.setpoints()

    async def read(self) -> None:
        """Waits for the next cycle, and polls. The first time, every device gets its whole timeout."""
        cycle_s = self._site.cycle_s
        if self._due_s is None:
            await self.field.poll(patience_s=None)
            await self.field.poll(patience_s=None)  # readings may have gone stale behind a dead device
            self._due_s = self._monotonic_s()
            return
        self._due_s += cycle_s
        await asyncio.sleep(self._due_s - self._monotonic_s())
        started_s = self._monotonic_s()
        if started_s > self._due_s + cycle_s / 2:
            self.late_cycles += 1
            self._due_s = started_s  # missed cycles are not made up
        await self.field.poll(_POLL_SHARE_OF_CYCLE * cycle_s)
        self.poll_ms.add((self._monotonic_s() - started_s) * 1000)

    def decide(self, now_ms: int | None, stopped: bool) -> None:
        checker, witness = self._checker, self.witness
        if witness:
            witness.before_step()
        measurements = {name: _measurement(driver) for name, driver in self.field.drivers.items()}
        now_s = self._monotonic_s()
        checker.freeze(measurements, now_s, now_ms, stopped)
        step, read_ns = checker.step, time.perf_counter_ns
        started_ns = read_ns()
        step()
        step_ns = read_ns() - started_ns
        self.step_us.add(step_ns / 1000)
        self.outcomes, self.unmet_limits = checker.outcomes(), checker.unmet_limits()
        safe_kw = self._safe_kw()
        self.field.write(
            {
                name: Command(
                    outcome.p_kw,
                    outcome.q_kvar,
                    partial(self.on_written, name, outcome),
                    outcome.mode in _FALLBACK_MODES,
                    outcome.verdict is not None and outcome.verdict.rule not in PACING_RULES,
                    outcome.mode in _FALLBACK_MODES and outcome.p_kw == safe_kw[name],
                )
                for name, outcome in self.outcomes.items()
            }
        )
        if witness:
            witness.after_step(measurements, now_s, now_ms, stopped)

    async def wind_down(self, after_cycle: Callable[[], None] = lambda: None) -> list[str]:
        """Runs the safe curves to their end. Returns the devices that did not confirm the last setpoint."""
        curve_s, ends_s, latest_s, aims = self._site.longest_curve_s, math.inf, math.inf, None
        while True:
            await self.read()
            decided_s = self._monotonic_s()
            self.decide(None, stopped=True)
            if aims != (aims := self._safe_setpoints()):  # a change of restriction starts PV's curves anew
                latest_s = min(latest_s, self._monotonic_s() + 2 * curve_s)
                ends_s = min(latest_s, self._monotonic_s() + curve_s)
            after_cycle()
            if decided_s >= ends_s or self.setpoints == self._safe_setpoints():
                break
        if unconfirmed := await self.finish_writes(self._site.controlled):
            log.warning("No confirmation of the safe value came from %s.", ", ".join(unconfirmed))
        return unconfirmed

    def _safe_kw(self) -> dict[str, float]:
        """The checker's, which a restriction may have lowered."""
        return dict(zip(self._checker.tables.device_names, self._safe_column.tolist(), strict=True))

    def _safe_setpoints(self) -> Setpoints:
        return {name: (p_kw, 0.0) for name, p_kw in self._safe_kw().items()}

    async def part(self, may_hand_back: bool) -> None:
        """After `wind_down`. A device that is not handed back is to keep its safe value."""
        site = self._site
        reached = [name for name in site.controlled if not self.field.drivers[name].owes_write]
        self.field.part({name: may_hand_back and site.hands_back(name) for name in reached})
        if unparted := await self.finish_writes(reached):
            log.warning("The last writes to %s were not confirmed.", ", ".join(unparted))

    async def finish_writes(self, names: Collection[str]) -> list[str]:
        """Returns those of these devices that are still owed one."""
        deadline_s = self._monotonic_s() + _LAST_WRITE_PATIENCE_S + self._site.longest_timeout_s
        while True:
            owed = [name for name in names if self.field.drivers[name].owes_write]
            if not owed or self._monotonic_s() >= deadline_s:
                return owed
            self.field.write({})
            await asyncio.sleep(min(self._site.cycle_s, 0.1))


def _measurement(driver: Driver) -> Measurement:
    """A point that the profile lacks takes its default; one that has no value is NaN."""
    fields = list(_UNMEASURED)
    for point, value in driver.values.items():
        if point in _PLACES:
            fields[_PLACES[point]] = math.nan if value is None else value
    fields[_AT_S], fields[_ASLEEP] = driver.read_at_s, driver.is_asleep
    return Measurement._make(fields)


async def make_safe(site: Site, setpoints: Setpoints, restriction: Restriction) -> None:
    """For when the daemon cannot go on, and the devices may still be following it."""
    checker = Checker(site)
    checker.resume_setpoints(setpoints)
    checker.restrict(restriction.max_export_kw, restriction.max_import_kw)
    async with open_field(site) as field:
        loop = ControlLoop(site, checker, field)
        await loop.wind_down()
        await loop.part(may_hand_back=False)
