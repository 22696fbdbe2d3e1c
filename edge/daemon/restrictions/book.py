"""Every source's restriction, and the tightest of them, which the checker holds."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from edge.control.checker import Checker
from edge.daemon.clock import Clock
from edge.daemon.recorder import Recorder
from edge.daemon.restrictions.inputs import Inputs
from edge.field.field import Field
from edge.site.restrictions import DISPATCH, UNRESTRICTED, Restriction, tightest
from edge.site.site import Site
from edge.store import latches
from edge.store.database import StoreError
from edge.store.latches import Standing


class Restrictions:
    """The centre's holds at once, whatever the disk does. It is eased only once that is on disk.

    It stands also if the site file no longer has `[dispatch]`: only `release_dispatch` lifts it then.
    """

    def __init__(self, site: Site, checker: Checker, field: Field, recorder: Recorder, clock: Clock) -> None:
        self.in_force = UNRESTRICTED
        self.changes = 0
        self.on_stop: Callable[[], None] = lambda: None
        self._state_dir, self._checker, self._observes = site.state_dir, checker, field.observes
        self._recorder, self._clock = recorder, clock
        saved = latches.load_restrictions(site.state_dir)
        self._dispatch = saved.pop(DISPATCH, Standing(UNRESTRICTED, 0))
        self._saved_dispatch = self._dispatch.restriction
        self._inputs = Inputs(site, field.drivers, saved, recorder, clock)
        self._saving = asyncio.Lock()
        self._enforce()

    @property
    def of_dispatch(self) -> Restriction:
        return self._dispatch.restriction

    def status(self) -> dict[str, dict[str, object]]:
        """The sources that restrict, or that cannot be read."""
        lost = self._inputs.lost
        return {
            source: standing.as_fields() | {"input_lost": source in lost}
            for source, standing in self._standings.items()
            if standing.restriction != UNRESTRICTED or source in lost
        }

    def follow(self) -> None:
        """Between a cycle's readings and its step."""
        if self._inputs.follow():
            self._enforce()

    async def flush(self) -> None:
        await self._inputs.flush()

    async def obey(self, changes: Mapping[str, Any]) -> str | None:
        """The centre's command, as fields of a Restriction. Returns why it cannot be confirmed."""
        if self._observes:
            return "The daemon only observes, so it could not enforce it."
        before = self.of_dispatch
        is_repeat = before == before._replace(**changes) == self._saved_dispatch
        if is_repeat and not self._saving.locked():
            return None
        problem = await self._change(changes)
        if problem is None or self.of_dispatch != before:
            fields = self.of_dispatch._asdict()
            self._recorder.record("restriction", source=DISPATCH, **fields, saved=problem is None)
        return problem

    async def release_dispatch(self) -> str | None:
        """Returns why it still stands."""
        problem = await self._change(UNRESTRICTED._asdict())
        self._recorder.record("release_dispatch", saved=problem is None)
        return problem

    async def _change(self, changes: Mapping[str, Any]) -> str | None:
        self._tighten(changes)
        async with self._saving:
            self._tighten(changes)  # again, as a change ahead in the queue may have undone it
            wanted = Standing(self.of_dispatch._replace(**changes), self._clock.stamp_ms())
            try:
                await asyncio.to_thread(latches.latch_dispatch, self._state_dir, wanted)
            except StoreError as error:
                return str(error)
            self._saved_dispatch = wanted.restriction
            self._dispatch = wanted._replace(restriction=self.of_dispatch._replace(**changes))
            self._enforce()
        return None

    def _tighten(self, changes: Mapping[str, Any]) -> None:
        if (tighter := tightest([self.of_dispatch, Restriction(**changes)])) != self.of_dispatch:
            self._dispatch = Standing(tighter, self._clock.stamp_ms())
            self._enforce()

    @property
    def _standings(self) -> dict[str, Standing]:
        return {DISPATCH: self._dispatch} | self._inputs.standings

    def _enforce(self) -> None:
        was_stopped = self.in_force.stop
        self.in_force = tightest([standing.restriction for standing in self._standings.values()])
        self.changes += 1
        self._checker.restrict(self.in_force.max_export_kw, self.in_force.max_import_kw)
        if self.in_force.stop and not was_stopped:
            self.on_stop()
