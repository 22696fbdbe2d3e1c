"""Moves one device at a time and watches the readings, from inside the daemon.

It has only a plane's means, signed orders and revocations. It reads the control loop, and never drives it.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from edge.commissioning.moves import Course, Moves, courses, meters_over, pacing_s
from edge.commissioning.response import Hold, Response, response_of
from edge.commissioning.signers import Signers
from edge.control.image import Cause, Mode
from edge.daemon.clock import wall_ms
from edge.daemon.control_loop import ControlLoop
from edge.daemon.holdings import Holdings
from edge.daemon.switch_book import position_of
from edge.protocol.refusals import Refusal
from edge.site.site import Site

_SWINGS = (0, 0.5, 0, 1, 0)  # after the first full one
_PROBE_GROWTH = 10
_ABORT_MOVES = 3
_LEAST_SAMPLES = 8
_LEAST_WAIT_S = 10.0
_LONGEST_WAITS = 3  # for a device that is still on its way
_ARRIVED_OF_FIRST = 0.2
_AT_REST_OF_RATING = 0.02
_DISTURBED_OF_MOVE = 0.05
_ROUNDING_KW = 1e-6

log = logging.getLogger(__name__)


class CannotTell(Exception):
    """Says why not."""


class _NoRoom(CannotTell):
    """It may have some the other way."""


class _Abort(Exception):
    """Ends the whole test, so that the way back is a stop's, which no timer holds up."""


@dataclass
class Record:
    responses: dict[str, Response] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # why a device has no response
    grid_at_rest_kw: float | None = None


class Trial:
    def __init__(self, site: Site, moves: Moves, signers: Signers) -> None:
        self.record = Record(failures=dict.fromkeys(moves.sizes_kw, "the test ended first"))
        self._site, self._moves, self._signers = site, moves, signers
        self._loop: ControlLoop | None = None

    @property
    def unconfirmed(self) -> list[str]:
        """Once the daemon has ended: the devices that may not be at their safe values."""
        drivers = self._loop.field.drivers if self._loop else {}
        return [name for name, driver in drivers.items() if driver.owes_write]

    async def pilot(self, holdings: Holdings, loop: ControlLoop) -> None:
        self._loop, record = loop, self.record
        for name, size_kw in self._moves.sizes_kw.items():
            log.info("Testing %s...", name)
            orders = _Orders(holdings, self._signers)
            test = _DeviceTest(self._site, name, size_kw, self._moves.wait_s, loop, orders)
            try:
                record.responses[name] = await test.run()
                del record.failures[name]
            except (CannotTell, _Abort) as why:
                record.failures[name] = str(why)
                if isinstance(why, _Abort):
                    break
            finally:
                orders.withdraw()
            if self._site.grid and test.rest.times_s:
                record.grid_at_rest_kw = test.rest.level_kw(self._site.grid.meter)


class _Orders:
    """One at a time is in force. None outlasts the test, or the next daemon would resume it."""

    def __init__(self, holdings: Holdings, signers: Signers) -> None:
        self._holdings, self._signers = holdings, signers
        self._revocations: list[bytes] = []

    async def ask(self, name: str, p_kw: float, run_s: float) -> None:
        move = self._signers.sign(name, p_kw, run_s, wall_ms())
        self._revocations.append(move.revocation)
        try:
            await self._holdings.admit(move.order)
        except Refusal as refusal:
            raise _Abort(f"its order was refused: {refusal.detail.rstrip('.')}") from None
        self.withdraw(keep=1)

    def withdraw(self, keep: int = 0) -> None:
        while len(self._revocations) > keep:
            # It acts at once, and the store sees it to disk. Only a sender would need to hear of that.
            saved = asyncio.ensure_future(self._holdings.revoke(self._revocations.pop(0)))
            saved.cancel()


class _DeviceTest:
    def __init__(
        self, site: Site, name: str, size_kw: float, wait_s: float | None, loop: ControlLoop, orders: _Orders
    ) -> None:
        self._site, self._name, self._size_kw = site, name, size_kw
        self._loop, self._drivers, self._orders = loop, loop.field.drivers, orders
        self._device = device = site.devices[name]
        self._pacing_s = pacing_s(device)
        self._watched = [name, *self._meters()]
        meters_s = [site.devices[meter].settle_s for meter in self._watched[1:]]
        settle_s = device.settle_s + max(meters_s, default=0)
        self._wait_s = wait_s or max(_LEAST_WAIT_S, 2 * settle_s)
        self._least_hold_s = min(settle_s, self._wait_s)
        self.rest = Hold(device.safe_kw)
        self._noise_kw: dict[str, float] = {}
        self._rest_kw: dict[str, float] = {}
        self._others_kw: dict[str, float] = {}

    def _meters(self) -> list[str]:
        meters, grid = meters_over(self._site, self._name), self._site.grid
        positions = [(position_of(self._drivers[name]), each) for name, each in self._site.switchgear.items()]
        is_normal = all(
            found is not None and found.name.lower() == switch.normally
            for found, switch in positions
            if switch.buses
        )
        return [
            meter
            for meter in meters
            if (grid and meter == grid.meter)
            or (is_normal and self._drivers[meter].values["p_kw"] is not None)
        ]

    async def run(self) -> Response:
        """Raises CannotTell or _Abort."""
        await self._come_to_rest()
        reading_kw, soc_pct = self.rest.level_kw(self._name), self._drivers[self._name].values.get("soc_pct")
        why = CannotTell(f"it has no room to move from {reading_kw:.4g} kW; try when it runs harder")
        for index, course in enumerate(courses(self._device, self._size_kw, reading_kw, soc_pct)):
            if index:
                self._orders.withdraw()
                await self._come_to_rest()
            try:
                return await self._follow(course)
            except _NoRoom as error:
                why = error
        raise why

    async def _follow(self, course: Course) -> Response:
        base, least_kw = self.rest, self._noise_kw
        if course.base_kw != base.setpoint_kw:
            base = await self._hold(course.base_kw, await self._approach(course), least_kw)
        holds = [await self._probe(course, base)]
        answers_kw = {name: abs(holds[0].change_kw(name, base)) for name in self._watched}
        swing_kw = holds[0].setpoint_kw - course.base_kw
        is_still = answers_kw[self._name] <= least_kw[self._name]
        if is_still and max(answers_kw.values()) <= _ARRIVED_OF_FIRST * abs(swing_kw):
            raise _NoRoom(self._explain_stillness(holds[0].setpoint_kw))
        least_kw = {name: max(least_kw[name], _ARRIVED_OF_FIRST * answers_kw[name]) for name in self._watched}
        for share in _SWINGS:
            holds.append(await self._hold(course.base_kw + share * swing_kw, holds[-1], least_kw))
        return response_of(self._name, self.rest, holds)

    async def _approach(self, course: Course) -> Hold:
        """A cap set straight from a reading that is ten times too small would cut nine tenths."""
        hold = self.rest
        for cap_kw in course.approach_kw:
            before = hold
            await self._set(cap_kw, before)
            hold = await self._watch(cap_kw, lambda _hold: True)
            for name in self._watched:
                if abs(change_kw := hold.change_kw(name, before)) > self._size_kw / 3 + self._noise_kw[name]:
                    raise CannotTell(
                        f"{name} moved by {change_kw:+.4g} kW at a cap of {cap_kw:.4g} kW, which should not "
                        f"curtail a device that read {self._rest_kw[self._name]:.4g} kW; a scale in its "
                        "profile is wrong, or the site was not steady"
                    )
        return hold

    async def _probe(self, course: Course, base: Hold) -> Hold:
        """Swings ever wider until the answer is about as large as agreed, whatever the true scale."""
        hold, swing_kw = base, course.first_kw
        while True:
            hold = await self._hold(course.base_kw + swing_kw, hold, self._noise_kw)
            answer_kw = max(abs(hold.change_kw(name, base)) for name in self._watched)
            growth = min(
                course.swing_kw / swing_kw, _PROBE_GROWTH, self._size_kw / max(answer_kw, _ROUNDING_KW)
            )
            if answer_kw >= self._size_kw / 2 or growth < 1 + _ROUNDING_KW:
                return hold
            swing_kw *= growth

    def _explain_stillness(self, asked_kw: float) -> str:
        causes = {
            "battery": "it may be full, empty or in a mode of its own",
            "pv": "it may have no sun, or be slow to start",
            "load": "it may be in a mode of its own",
        }
        return self._drivers[self._name].write_error or (
            f"nothing moved within {self._wait_s:g} s of a setpoint of {asked_kw:.4g} kW; "
            f"{causes[self._device.kind]}, or [controls.p_kw] may have a wrong address, sign or scale"
        )

    async def _come_to_rest(self) -> None:
        """Until every device has had time to reach its safe value. Then it measures the noise."""
        self._rest_kw, self._others_kw, controlled = {}, {}, self._site.controlled
        if all(map(self._is_at_rest, controlled)):
            await self._pause(self._least_hold_s)  # or the end of a last move would count as noise
        else:
            await self._wait_until(
                lambda: all(self._is_set(name, device.safe_kw) for name, device in controlled.items()),
                self._site.longest_curve_s + self._pacing_s + self._wait_s,
            )
            await self._pause(self._wait_s)
        await self._wait_until(lambda: self._loop.outcomes[self._name].cause is Cause.NO_PLAN, self._wait_s)
        self._check_cause()
        self.rest = rest = await self._watch(self._device.safe_kw, lambda _hold: True)
        self._noise_kw = {name: rest.noise_kw(name) + _ROUNDING_KW for name in self._watched}
        self._rest_kw = {name: rest.level_kw(name) for name in self._watched}
        self._others_kw = {
            name: each.p_kw for name, each in self._loop.outcomes.items() if name != self._name
        }

    def _is_at_rest(self, name: str) -> bool:
        device, reading_kw = self._site.devices[name], self._drivers[name].values.get("p_kw") or 0.0
        is_within = abs(reading_kw) <= abs(device.safe_kw) + _AT_REST_OF_RATING * device.rating_kw
        return is_within and self._is_set(name, device.safe_kw)

    def _is_set(self, name: str, setpoint_kw: float) -> bool:
        return math.isclose(self._loop.outcomes[name].p_kw, setpoint_kw, abs_tol=_ROUNDING_KW)

    async def _set(self, setpoint_kw: float, before: Hold) -> None:
        """Returns once the checker has let it through. The order lasts for the longest hold."""
        name, wait_s = self._name, self._wait_s
        ramp_s = abs(setpoint_kw - before.setpoint_kw) / self._device.ramp_kw_per_s
        reach_s = self._pacing_s + ramp_s + wait_s
        await self._orders.ask(
            name, setpoint_kw, reach_s + (_LONGEST_WAITS + 1) * wait_s + self._slowest_samples_s
        )
        if not await self._wait_until(lambda: self._is_set(name, setpoint_kw), reach_s):
            raise self._held_back(setpoint_kw)

    async def _hold(self, setpoint_kw: float, before: Hold, least_kw: dict[str, float]) -> Hold:
        """Until each reading has moved by more than its `least_kw` and is steady, or the wait is over."""
        name, wait_s = self._name, self._wait_s
        await self._set(setpoint_kw, before)

        def is_done(hold: Hold) -> bool:
            if not self._is_set(name, setpoint_kw):
                raise self._held_back(setpoint_kw)
            moved = {each for each in self._watched if abs(hold.change_kw(each, before)) > least_kw[each]}
            steady = {each for each in moved if hold.is_steady(each, before, self._noise_kw[each])}
            waits = _LONGEST_WAITS if name in moved - steady else 1
            return len(steady) == len(self._watched) or hold.times_s[-1] >= waits * wait_s

        return await self._watch(setpoint_kw, is_done)

    @property
    def _slowest_samples_s(self) -> float:
        return _LEAST_SAMPLES * max(self._site.devices[name].stale_after_s for name in self._watched)

    def _held_back(self, setpoint_kw: float) -> CannotTell:
        self._check_cause()
        outcome = self._loop.outcomes[self._name]
        why = outcome.verdict or ("the order ran out" if outcome.mode is not Mode.PLAN else "no verdict")
        return _NoRoom(f"the checker allowed {outcome.p_kw:.4g} kW for {setpoint_kw:.4g} kW asked ({why})")

    def _check_cause(self) -> None:
        if (cause := self._loop.outcomes[self._name].cause) not in (Cause.NONE, Cause.NO_PLAN):
            raise CannotTell(
                f"the checker keeps it at its safe value: {cause.name.lower().replace('_', ' ')}"
            )

    async def _watch(self, setpoint_kw: float, is_done: Callable[[Hold], bool]) -> Hold:
        """A sample is taken each time that every watched device has been read anew."""
        hold = Hold(setpoint_kw)
        began_s = sampled_s = time.monotonic()
        while True:
            await self._next_cycle()
            now_s = time.monotonic()
            readings_kw = {
                name: value_kw
                for name in self._watched
                if (value_kw := self._drivers[name].values.get("p_kw")) is not None
                and self._drivers[name].read_at_s > sampled_s
            }
            for name in self._watched:
                if name not in readings_kw and now_s > sampled_s + self._site.devices[name].stale_after_s:
                    raise CannotTell(
                        f"{name} gave no power reading: {self._drivers[name].read_error or 'no value'}"
                    )
            if len(readings_kw) == len(self._watched):
                sampled_s = now_s
                hold.add(now_s - began_s, readings_kw)
                is_long_enough = len(hold.times_s) >= _LEAST_SAMPLES and now_s >= began_s + self._least_hold_s
                if is_long_enough and is_done(hold):
                    return hold

    async def _pause(self, for_s: float) -> None:
        await self._wait_until(lambda: False, for_s)

    async def _wait_until(self, condition: Callable[[], bool], patience_s: float) -> bool:
        deadline_s = time.monotonic() + patience_s
        while not condition():
            if time.monotonic() >= deadline_s:
                return False
            await self._next_cycle()
        return True

    async def _next_cycle(self) -> None:
        await asyncio.sleep(self._site.cycle_s)
        outcomes = self._loop.outcomes
        if outcomes[self._name].mode is Mode.STOP:
            raise _Abort("the test was stopped")
        for name, rest_kw in self._rest_kw.items():
            value_kw = self._drivers[name].values.get("p_kw")
            if (
                value_kw is not None
                and abs(value_kw - rest_kw) > _ABORT_MOVES * self._size_kw + self._noise_kw[name]
            ):
                raise _Abort(
                    f"the test was broken off, as {name} moved by {value_kw - rest_kw:+.4g} kW at a setpoint "
                    f"of {outcomes[self._name].p_kw:.4g} kW; a scale is wrong, or a large load switched"
                )
        for name, setpoint_kw in self._others_kw.items():
            if abs(outcomes[name].p_kw - setpoint_kw) > _DISTURBED_OF_MOVE * self._size_kw:
                raise _NoRoom(f"the checker moved {name} meanwhile")
