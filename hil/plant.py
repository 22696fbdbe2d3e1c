"""The physics of a simulated site. It shares no code with the gateway, and keeps no clock of its own."""

import math
from collections import deque
from dataclasses import dataclass, field


class _Delay:
    """Gives back what was put in, a fixed time later."""

    def __init__(self, value: float) -> None:
        self._value = value
        self._waiting: deque[tuple[float, float]] = deque()

    def pass_on(self, value: float, now_s: float, delay_s: float) -> float:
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
    writes_kw: deque[float] = field(default_factory=lambda: deque(maxlen=10_000))

    def __post_init__(self) -> None:
        self.p_kw = self.reported_kw = self._possible_kw(self.gain * self.setpoint_kw)
        self._orders, self._reports = _Delay(self.setpoint_kw), _Delay(self.p_kw)

    def advance(self, now_s: float, step_s: float) -> None:
        goal_kw = self._possible_kw(self.gain * self._orders.pass_on(self.setpoint_kw, now_s, self.dead_s))
        remaining = math.exp(-step_s / self.lag_s) if self.lag_s else 0.0
        self.p_kw = self._possible_kw(goal_kw + remaining * (self.p_kw - goal_kw))
        self.reported_kw = self._reports.pass_on(self.p_kw, now_s, self.report_s)

    def _possible_kw(self, wanted_kw: float) -> float:
        return wanted_kw


@dataclass(kw_only=True)
class Battery(Unit):
    capacity_kwh: float = 200.0
    soc_pct: float = 50.0
    limit_kw: float = math.inf  # what its own management allows, unannounced

    def advance(self, now_s: float, step_s: float) -> None:
        super().advance(now_s, step_s)
        self.soc_pct = min(max(self.soc_pct - self.p_kw * step_s / 36 / self.capacity_kwh, 0), 100)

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


class Plant:
    """Units, and loads that nobody controls, behind one meter. Power is positive into the grid."""

    def __init__(self, units: dict[str, Unit], base_load_kw: float = 0.0, meter_delay_s: float = 0.0) -> None:
        self.units = units
        self.base_load_kw, self.meter_delay_s = base_load_kw, meter_delay_s
        self.meter_online = True
        self.now_s = 0.0
        self.meter_kw = self.grid_kw
        self._meter = _Delay(self.meter_kw)

    @property
    def grid_kw(self) -> float:
        return sum(unit.p_kw for unit in self.units.values()) - self.base_load_kw

    def advance(self, step_s: float) -> None:
        self.now_s += step_s
        for unit in self.units.values():
            unit.advance(self.now_s, step_s)
        self.meter_kw = self._meter.pass_on(self.grid_kw, self.now_s, self.meter_delay_s)
