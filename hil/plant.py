"""The physics of a simulated site. It shares no code with the gateway, and keeps no clock of its own."""

import math
from collections import deque
from dataclasses import dataclass, field
from random import Random
from typing import Generic, TypeVar

from hil.feeder import Feeder
from hil.switchgear import Switch

METER = "meter"

T = TypeVar("T")


class _Delay(Generic[T]):
    """Gives back what was put in, a fixed time later."""

    def __init__(self, value: T) -> None:
        self._value = value
        self._waiting: deque[tuple[float, T]] = deque()

    def pass_on(self, value: T, now_s: float, delay_s: float) -> T:
        self._waiting.append((now_s + delay_s, value))
        while self._waiting and self._waiting[0][0] <= now_s + 1e-9:
            self._value = self._waiting.popleft()[1]
        return self._value


@dataclass(kw_only=True)
class Unit:
    """A device that acts `dead_s` after a setpoint, with a first-order lag, and reports `report_s` late."""

    setpoint_kw: float = 0.0
    setpoint_kvar: float = 0.0
    dead_s: float = 0.0
    lag_s: float = 0.0
    report_s: float = 0.0
    gain: float = 1.0
    online: bool = True
    reply_s: float = 0.0  # how long each answer on its bus takes
    frozen: bool = False  # it goes on working, and keeps reporting its last power
    noise_kw: float = 0.0  # the standard deviation of its reading
    revert_after_s: float = math.inf  # left alone for so long, it takes `revert_kw` as its setpoint
    revert_kw: float = 0.0
    says: dict[str, float] = field(default_factory=dict)  # further points, or ones in place of the truth
    writes_kw: deque[float] = field(default_factory=lambda: deque(maxlen=10_000))

    def __post_init__(self) -> None:
        self.energised = True
        self.writes, self._left_alone_s = 0, 0.0
        self.power_cycles, self.has_reverted = 0, False
        self._at_power_on = self.setpoint_kw, self.setpoint_kvar
        self.p_kw = self.reported_kw = self._possible_kw(self.gain * self.setpoint_kw)
        self.q_kvar = self.reported_kvar = self.gain * self.setpoint_kvar
        self._orders = _Delay((self.setpoint_kw, self.setpoint_kvar))
        self._reports = _Delay((self.p_kw, self.q_kvar))

    @property
    def readings(self) -> dict[str, float]:
        return {"p_kw": self.reported_kw, "q_kvar": self.reported_kvar} | self.says

    def command(self, p_kw: float, keeps_alive: bool = True) -> None:
        self.setpoint_kw, self.writes = p_kw, self.writes + 1
        self.writes_kw.append(p_kw)
        if keeps_alive:
            self.keep_alive()

    def keep_alive(self) -> None:
        self._left_alone_s, self.has_reverted = 0.0, False

    def power_cycle(self) -> None:
        """It forgets what it was told, and has the setpoints that it was made with."""
        self.setpoint_kw, self.setpoint_kvar = self._at_power_on
        self.power_cycles += 1
        self.keep_alive()

    def advance(self, now_s: float, step_s: float) -> None:
        if self._left_alone_s >= self.revert_after_s:
            self.setpoint_kw, self.setpoint_kvar = self.revert_kw, 0.0
            self.has_reverted = True
        self._left_alone_s += step_s
        order_kw, order_kvar = self._orders.pass_on(
            (self.setpoint_kw, self.setpoint_kvar), now_s, self.dead_s
        )
        goal_kw, goal_kvar = self._possible_kw(self.gain * order_kw), self.gain * order_kvar
        remaining = math.exp(-step_s / self.lag_s) if self.lag_s else 0.0
        self.p_kw = self._possible_kw(goal_kw + remaining * (self.p_kw - goal_kw))
        self.q_kvar = goal_kvar + remaining * (self.q_kvar - goal_kvar)
        if not self.energised:
            self.p_kw = self.q_kvar = 0.0
        reported = self._reports.pass_on((self.p_kw, self.q_kvar), now_s, self.report_s)
        if not self.frozen:
            self.reported_kw, self.reported_kvar = reported

    def _possible_kw(self, wanted_kw: float) -> float:
        return wanted_kw


@dataclass(kw_only=True)
class Battery(Unit):
    capacity_kwh: float = 200.0
    soc_pct: float = 50.0
    efficiency: float = 1.0  # each way
    limit_kw: float = math.inf  # what its own management allows, unannounced

    @property
    def readings(self) -> dict[str, float]:
        return {"soc_pct": self.soc_pct} | super().readings

    def advance(self, now_s: float, step_s: float) -> None:
        super().advance(now_s, step_s)
        drawn_kw = self.p_kw / self.efficiency if self.p_kw > 0 else self.p_kw * self.efficiency
        self.soc_pct = min(max(self.soc_pct - drawn_kw * step_s / 36 / self.capacity_kwh, 0), 100)

    def _possible_kw(self, wanted_kw: float) -> float:
        charge_kw = self.limit_kw if self.soc_pct < 100 else 0
        return min(max(wanted_kw, -charge_kw), self.limit_kw if self.soc_pct > 0 else 0)


@dataclass(kw_only=True)
class Pv(Unit):
    sun_kw: float = 0.0

    def _possible_kw(self, wanted_kw: float) -> float:
        return min(max(wanted_kw, 0), self.sun_kw)


@dataclass(kw_only=True)
class Load(Unit):
    demand_kw: float = 0.0

    def _possible_kw(self, wanted_kw: float) -> float:
        return max(min(wanted_kw, 0), -self.demand_kw)


class Meter:
    """Shows the truth `delay_s` late, but for the points in `forced`. NaN is no value."""

    def __init__(self, truth: dict[str, float]) -> None:
        self.delay_s = self.reply_s = self.noise_kw = 0.0
        self.online, self.frozen = True, False
        self.forced: dict[str, float] = {}
        self._shown, self._delay = truth, _Delay(truth)

    @property
    def readings(self) -> dict[str, float]:
        return self._shown | self.forced

    def observe(self, truth: dict[str, float], now_s: float) -> None:
        delayed = self._delay.pass_on(truth, now_s, self.delay_s)
        if not self.frozen:
            self._shown = delayed


class Plant:
    """Units, and loads that nobody controls, behind the grid meter. Power is positive into the grid.

    A feeder brings the meters and switchgear of its device tables. The base load is then at the source.
    """

    def __init__(
        self,
        units: dict[str, Unit],
        base_load_kw: float = 0.0,
        meter_delay_s: float = 0.0,
        feeder: Feeder | None = None,
        grid_meter: str = METER,
    ) -> None:
        self.grid_meter = grid_meter
        self.units, self.base_load_kw, self.feeder = units, base_load_kw, feeder
        self.frequency_hz, self.ambient_c = 50.0, 20.0
        self.now_s, self.random = 0.0, Random(0)
        self.switchgear = feeder.switchgear if feeder else {}
        self._energise()
        self._solve(warming_s=math.inf)
        self.meters: dict[str, Meter] = {}
        for name in (grid_meter, *(feeder.meters if feeder else ())):
            self.add_meter(name)
        self.meters[grid_meter].delay_s = meter_delay_s

    def add_meter(self, name: str) -> None:
        self.meters[name] = Meter(self._truth(name))

    @property
    def devices(self) -> dict[str, Meter | Unit | Switch]:
        return {**self.meters, **self.units, **self.switchgear}

    @property
    def grid_kw(self) -> float:
        fed_kw = self.feeder.flow.grid_kva.real if self.feeder else sum(u.p_kw for u in self.units.values())
        return fed_kw - self.base_load_kw

    @property
    def grid_kvar(self) -> float:
        return self.feeder.flow.grid_kva.imag if self.feeder else sum(u.q_kvar for u in self.units.values())

    @property
    def meter_online(self) -> bool:
        return self.meters[self.grid_meter].online

    @meter_online.setter
    def meter_online(self, online: bool) -> None:
        self.meters[self.grid_meter].online = online

    def advance(self, step_s: float) -> None:
        self.now_s += step_s
        for switch in self.switchgear.values():
            switch.advance(step_s)
        self._energise()
        for unit in self.units.values():
            unit.advance(self.now_s, step_s)
            if unit.noise_kw and not unit.frozen:
                unit.reported_kw += self.random.gauss(0, unit.noise_kw)
        self._solve(warming_s=step_s)
        for name, meter in self.meters.items():
            seen = self._truth(name)
            if meter.noise_kw and "p_kw" in seen:
                seen["p_kw"] += self.random.gauss(0, meter.noise_kw)
            meter.observe(seen, self.now_s)

    def _energise(self) -> None:
        if self.feeder:
            dead = self.feeder.dead_devices()
            for name, unit in self.units.items():
                unit.energised = name not in dead

    def _solve(self, warming_s: float) -> None:
        if self.feeder:
            powers_kva = {name: complex(unit.p_kw, unit.q_kvar) for name, unit in self.units.items()}
            self.feeder.flow = self.feeder.solve(powers_kva)
            self.feeder.warm(warming_s, self.ambient_c)

    def _truth(self, meter: str) -> dict[str, float]:
        truth = {"frequency_hz": self.frequency_hz, "ambient_c": self.ambient_c}
        truth |= self.feeder.seen_by(meter) if self.feeder else {}
        return truth | ({"p_kw": self.grid_kw, "q_kvar": self.grid_kvar} if meter == self.grid_meter else {})
