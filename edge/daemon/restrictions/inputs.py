"""The restrictions that devices' points set."""

import asyncio
import math
import time
from collections.abc import Mapping

from edge.daemon.clock import Clock
from edge.daemon.recorder import Recorder
from edge.daemon.restrictions.gauge import Gauge
from edge.daemon.restrictions.saved import resume
from edge.field.driver import Driver
from edge.site.restrictions import UNRESTRICTED, Restriction, RestrictionInput, has_two_contacts, tightest
from edge.site.site import Site
from edge.store import latches
from edge.store.database import StoreError
from edge.store.latches import Standing
from edge.uplink.allowance import Allowance

_BURST = 20
_PER_S = 1 / 60
_RETRY_S = 10.0
_NEITHER_ON_NOR_OFF = {0.0, 3.0}


class _Input:
    def __init__(self, table: RestrictionInput, driver: Driver, saved: Standing | None, clock: Clock) -> None:
        self.standing, self.is_lost = resume(table, saved, clock.stamp_ms()), False
        self.recorded = saved.restriction if saved else UNRESTRICTED, False
        self.allowance = Allowance(_BURST, _PER_S)
        unusable = _NEITHER_ON_NOR_OFF - {table.when} if has_two_contacts(driver.device, table.point) else ()
        self._table, self._gauge, self._clock = table, Gauge(driver, table.point, unusable), clock

    @property
    def state(self) -> tuple[Restriction, bool]:
        return self.standing.restriction, self.is_lost

    def follow(self) -> bool:
        """Returns whether anything changed."""
        before, table, value = self.state, self._table, self._gauge.read()
        asked = None if math.isnan(value) else table.at(value)
        self.is_lost = asked is None
        if asked is None:
            asked = self.standing.restriction if table.if_lost == "hold" else table.strictest
        if asked != self.standing.restriction:
            self.standing = self.standing._replace(restriction=asked, since_ms=self._clock.stamp_ms())
        return self.state != before


class Inputs:
    """A restless input is recorded and saved only now and then, but a tighter state is saved at once."""

    def __init__(
        self,
        site: Site,
        drivers: Mapping[str, Driver],
        saved: Mapping[str, Standing],
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        self._state_dir, self._recorder = site.state_dir, recorder
        self._inputs = {
            name: _Input(table, drivers[table.device], saved.get(name), clock)
            for name, table in site.restrictions.items()
        }
        self._saved = dict(saved)
        self._is_save_due = self._saved != self.standings
        self._saving: asyncio.Task[None] | None = None
        self._retry_at_s = -math.inf

    @property
    def standings(self) -> dict[str, Standing]:
        return {name: each.standing for name, each in self._inputs.items()}

    @property
    def lost(self) -> list[str]:
        return [name for name, each in self._inputs.items() if each.is_lost]

    def follow(self) -> bool:
        """Returns whether anything changed."""
        has_changed, now_s = False, time.monotonic()
        for name, each in self._inputs.items():
            has_changed |= each.follow()
            if each.state != each.recorded and each.allowance.take(now_s):
                self._record(name, each)
                self._is_save_due = True
        is_free = (self._saving is None or self._saving.done()) and now_s >= self._retry_at_s
        if is_free and (self._is_save_due or self._is_tighter_than_saved):
            self._saving = asyncio.create_task(self._save())
        return has_changed

    async def flush(self) -> None:
        for name, each in self._inputs.items():
            if each.state != each.recorded:
                self._record(name, each)
        if self._saving:
            await self._saving
        await self._save()

    @property
    def _is_tighter_than_saved(self) -> bool:
        return any(
            tightest([each.standing.restriction, saved.restriction]) != saved.restriction
            for name, saved in self._saved.items()
            if (each := self._inputs.get(name))
        )

    def _record(self, name: str, each: _Input) -> None:
        each.recorded = restriction, is_lost = each.state
        self._recorder.record("restriction", source=name, **restriction._asdict(), input_lost=is_lost)

    async def _save(self) -> None:
        standings, self._is_save_due = self.standings, False
        if standings == self._saved:
            return
        try:
            await asyncio.to_thread(latches.latch_inputs, self._state_dir, standings)
            self._saved = standings
        except StoreError as error:
            self._is_save_due, self._retry_at_s = True, time.monotonic() + _RETRY_S
            self._recorder.record_thinned("restrictions", "fault", detail=str(error))
