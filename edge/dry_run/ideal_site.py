"""The real checker, in a closed loop with devices that follow at once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from edge.control.checker import Checker, Measurement
from edge.control.network.flow import NotRadial
from edge.control.switching.image import Position
from edge.dry_run.flows import model_of, solve_site
from edge.site.device import Device
from edge.site.site import Site

_CYCLE_S = 1e-6
_TICK_S = 3 * _CYCLE_S  # long enough for the checker to take each move as settled
_QUIET_CYCLES = 3
_MAX_CYCLES = 200
# Under a network limit, devices of about equal effect go on trading shares for hundreds of cycles.
_STILL_OF_RATING = 2e-4
# Summed over the devices. A smaller move leaves the losses as good as they were, and needs no new flow.
_SAME_FLOW_OF_RATINGS = 2e-3
_ECHOES_OF_THE_MODEL = ("q_kvar", "voltage_v", "current_a")


@dataclass(frozen=True)
class Assumptions:
    sun_pct: float = 100.0
    load_pct: float = 100.0  # of the network's typical loads
    base_kw: float = 0.0  # in their place, for a site with no network
    socs_pct: Mapping[str, float] = field(default_factory=dict)
    closed: Mapping[str, bool] = field(default_factory=dict)


class IdealSite:
    """Raises NoSolution whenever the network cannot carry what is on it."""

    def __init__(self, site: Site, assumptions: Assumptions) -> None:
        self.site = _idealised(site, assumptions.load_pct / 100)
        self.checker = Checker(self.site)
        self._devices, self._assumptions = self.site.controlled, assumptions
        self.now_s = 0.0
        self.socs_pct = {
            name: assumptions.socs_pct.get(name, _midway_pct(device))
            for name, device in self._devices.items()
            if device.kind == "battery"
        }
        self._pinned: set[str] = set()
        self.closed = {name: gear.normally == "closed" for name, gear in site.switchgear.items()}
        self.closed.update(assumptions.closed)
        self.grid_kw = 0.0
        self.powers_kva: dict[str, complex] = {}
        self._voltages_pu: dict[str, float] = {}
        self._setpoints = {name: (device.safe_kw, 0.0) for name, device in self._devices.items()}
        self._measurements: dict[str, Measurement] = {}
        self._flowed_kva: dict[str, complex] = {}
        self._same_flow_kva = _SAME_FLOW_OF_RATINGS * sum(
            device.rating_kw for device in self._devices.values()
        )
        self._rest_kw = assumptions.base_kw
        self._follow()

    def able_kw(self, name: str, setpoint_kw: float) -> float:
        """What a live device makes of a setpoint."""
        device = self._devices[name]
        sun_kw = device.max_kw * self._assumptions.sun_pct / 100
        return min(setpoint_kw, sun_kw) if device.kind == "pv" else setpoint_kw

    def is_live(self, name: str) -> bool:
        return self.site.network is None or self._devices[name].bus in self._voltages_pu

    def settle(self, now_ms: int, *, at_rest: bool = False) -> None:
        """`at_rest` says that only time has passed, so that a move would come sooner."""
        quiet = 1 if at_rest else 0
        for _ in range(_MAX_CYCLES):
            quiet = 0 if self.cycle(now_ms) else quiet + 1
            if quiet == _QUIET_CYCLES:
                return

    def cycle(self, now_ms: int) -> bool:
        """Returns whether a setpoint moved."""
        self.now_s += _TICK_S
        now_s, checker = self.now_s, self.checker
        measurements = {name: Measurement(now_s, *last[1:]) for name, last in self._measurements.items()}
        checker.freeze(measurements, now_s, now_ms, False)
        checker.step()
        before, self._setpoints = self._setpoints, self.checker.setpoints()
        if before == self._setpoints:
            return False
        self._follow()
        return any(
            math.dist(before[name], self._setpoints[name]) > _STILL_OF_RATING * device.rating_kw
            for name, device in self._devices.items()
        )

    def until_a_battery_stops_s(self) -> float:
        spans_s = [math.inf]
        for name, soc_pct in self.socs_pct.items():
            device = self._devices[name]
            if rate := _soc_pct_per_s(device, self._draining_kw(name)):
                spans_s.append(((device.max_soc_pct if rate > 0 else device.min_soc_pct) - soc_pct) / rate)
        return min(span_s for span_s in spans_s if span_s > 0)

    def pass_time(self, span_s: float, *, charges: bool = True) -> None:
        self.now_s += span_s
        for name in self.socs_pct if charges else ():
            self._set_charge(name, self.soc_pct_after(name, self._draining_kw(name), span_s))

    def soc_pct_after(self, name: str, p_kw: float, span_s: float) -> float:
        device, soc_pct = self._devices[name], self.socs_pct[name]
        low_pct, high_pct = min(device.min_soc_pct, soc_pct), max(device.max_soc_pct, soc_pct)
        return min(max(round(soc_pct + _soc_pct_per_s(device, p_kw) * span_s, 9), low_pct), high_pct)

    def pin_charge(self, name: str) -> None:
        """Midway, where it holds the battery back in neither direction."""
        self._pinned.add(name)
        self._set_charge(name, _midway_pct(self._devices[name]))

    def unpin_charge(self, name: str, soc_pct: float) -> None:
        self._pinned.remove(name)
        self._set_charge(name, soc_pct)

    def move(self, name: str, closes: bool) -> None:
        self.closed[name] = closes
        self._follow(switched=True)

    def points(self, name: str) -> dict[str, float]:
        return self._measurements[name]._asdict() | {"local": 0.0}

    def _draining_kw(self, name: str) -> float:
        return 0.0 if name in self._pinned else self.powers_kva[name].real

    def _set_charge(self, name: str, soc_pct: float) -> None:
        self.socs_pct[name] = soc_pct
        self._measurements[name] = self._measurements[name]._replace(soc_pct=soc_pct)

    def _follow(self, switched: bool = False) -> None:
        powers_kva = {
            name: complex(self.able_kw(name, p_kw), q_kvar)
            for name, (p_kw, q_kvar) in self._setpoints.items()
        }
        if self.site.network:
            moved_kva = sum(abs(kva - self._flowed_kva.get(name, 0)) for name, kva in powers_kva.items())
            if switched or moved_kva > self._same_flow_kva or not self._voltages_pu:
                self._solve_flow(powers_kva)
        self.powers_kva = {name: kva * self.is_live(name) for name, kva in powers_kva.items()}
        self.grid_kw = self._rest_kw + sum(self.powers_kva.values()).real
        self._measurements = {name: self._measure(name, device) for name, device in self.site.devices.items()}

    def _solve_flow(self, powers_kva: dict[str, complex]) -> None:
        try:
            flow = solve_site(self.site, powers_kva, self.closed)
        except NotRadial:
            if self._voltages_pu:
                return  # a tie's loop is brief, and the last flow stands for it
            raise
        model, live_pu = model_of(self.site), flow.voltages_pu
        given_kw = sum(kva.real for bus, kva in model.injections_kva if bus in live_pu)
        shunts_kw = sum(
            1000 * siemens.real * (live_pu.get(bus, 0) * model.buses_kv[bus]) ** 2
            for bus, siemens in model.shunts_siemens
        )
        self._voltages_pu, self._flowed_kva = live_pu, powers_kva
        self._rest_kw = given_kw - shunts_kw - flow.losses_kw

    def _measure(self, name: str, device: Device) -> Measurement:
        site = self.site
        if name in self.closed:
            return Measurement(position=float(Position.CLOSED if self.closed[name] else Position.OPEN))
        if name in self.powers_kva:
            kva = self.powers_kva[name]
            return Measurement(p_kw=kva.real, q_kvar=kva.imag, soc_pct=self.socs_pct.get(name, math.nan))
        measurement = Measurement()
        if site.network and device.bus is not None:
            voltage_kv = self._voltages_pu.get(device.bus, 0) * site.network.model.buses_kv[device.bus]
            measurement = Measurement(voltage_v=1000 * voltage_kv)
        if site.grid and name == site.grid.meter:
            nominal_hz = site.frequency.nominal_hz if site.frequency else math.nan
            return measurement._replace(p_kw=self.grid_kw, frequency_hz=nominal_hz)
        return measurement


def _midway_pct(battery: Device) -> float:
    return (battery.min_soc_pct + battery.max_soc_pct) / 2


def _soc_pct_per_s(battery: Device, p_kw: float) -> float:
    return -p_kw / 36 / battery.capacity_kwh


def _idealised(site: Site, load_share: float) -> Site:
    """A copy with no ramps or delays, and without the meters' points that would only repeat the model."""
    devices = {name: _ideal_device(device) for name, device in site.devices.items()}
    ideal = site.model_copy(update={"cycle_s": _CYCLE_S, "devices": devices})
    if site.network:
        model = site.network.model
        feeding = {name for name, _ in model.infeeds}
        injections_kva = [
            (bus, kva if name in feeding else kva * load_share)
            for name, (bus, kva) in zip(model.injection_names, model.injections_kva, strict=True)
        ]
        heat = {name: heat._replace(sensor=None) for name, heat in model.heat.items()}
        ideal.network = site.network.model_copy()
        ideal.network.model = replace(model, injections_kva=injections_kva, heat=heat)
    return ideal


def _ideal_device(device: Device) -> Device:
    hidden = _ECHOES_OF_THE_MODEL if device.kind == "meter" else ()
    points = {name: point for name, point in device.profile.points.items() if name not in hidden}
    changes: dict[str, object] = {
        "settle_s": 0.0,
        "branch": None,
        "profile": device.profile.model_copy(update={"points": points}),
    }
    if device.takes_setpoint:
        changes |= {"ramp_kw_per_s": 2 * device.rating_kw / _CYCLE_S, "safe_curve": [(0.0, 0.0)]}
    return device.model_copy(update=changes)
