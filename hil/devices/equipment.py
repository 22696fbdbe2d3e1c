"""A device of the plant, with all that it could be asked for, whatever its protocol."""

import math
import re

from hil.devices.placement import Placement, Unservable
from hil.plant import Load, Plant, Pv, Unit

_NOMINAL_V = 400.0
_FIRST_COUNT_KWH = 100.0  # a counter at 0 can mean that there is none
_ROOT_3 = math.sqrt(3)
_LINE_TO_LINE = re.compile(r"l\d\d_v$")


class Equipment:
    def __init__(self, plant: Plant, placement: Placement) -> None:
        self.name, self.table = placement.name, placement.table
        if self.name not in plant.devices:
            raise Unservable(f"{self.name} is not in the simulated plant; add it there, or correct the name")
        self.device = plant.devices[self.name]
        self.min_kw, self.max_kw = float(self.table.get("min_kw", 0)), float(self.table.get("max_kw", 0))
        self.rating_kw = max(-self.min_kw, self.max_kw)
        self._plant, self._counted_s = plant, plant.now_s
        self._given_kwh = self._taken_kwh = _FIRST_COUNT_KWH

    @property
    def unit(self) -> Unit | None:
        return self.device if isinstance(self.device, Unit) else None

    @property
    def now_s(self) -> float:
        return self._plant.now_s

    @property
    def own_mode_kw(self) -> float:
        """The setpoint of a device that nobody steers: PV and loads run free, and a battery rests."""
        return {"pv": self.max_kw, "load": self.min_kw}.get(self.table.get("kind", ""), 0.0)

    def count_energy(self) -> None:
        hours, self._counted_s = (self._plant.now_s - self._counted_s) / 3600, self._plant.now_s
        if hours and math.isfinite(p_kw := self.measured().get("p_kw", 0.0)):
            self._given_kwh += max(p_kw, 0.0) * hours
            self._taken_kwh += max(-p_kw, 0.0) * hours

    def measured(self) -> dict[str, float]:
        """What the plant gives, as this device is wired."""
        values = dict(self.device.readings)
        if self.table.get("reversed"):
            values |= {name: -values[name] for name in ("p_kw", "q_kvar") if name in values}
        return values

    def values(self) -> dict[str, float]:
        """What the plant gives, and a healthy value for each well-known point that it lacks."""
        measured = self.measured()
        voltage_v = measured.get("voltage_v", _NOMINAL_V)
        apparent_kva = math.hypot(measured.get("p_kw", 0.0), measured.get("q_kvar", 0.0))
        return {
            "p_kw": 0.0,
            "q_kvar": 0.0,
            "soc_pct": math.nan,
            "available": 1.0,
            "available_kw": self._available_kw(),
            "max_charge_kw": -self.min_kw,
            "max_discharge_kw": self.max_kw,
            "voltage_v": voltage_v,
            "current_a": 1000 * apparent_kva / (_ROOT_3 * voltage_v) if voltage_v else 0.0,
            "frequency_hz": self._plant.frequency_hz,
            "ambient_c": self._plant.ambient_c,
            "top_oil_c": self._plant.ambient_c,
            **dict.fromkeys(("export_kwh", "discharged_kwh", "yield_kwh"), self._given_kwh),
            **dict.fromkeys(("import_kwh", "charged_kwh"), self._taken_kwh),
        } | measured

    def _available_kw(self) -> float:
        if isinstance(self.device, Pv):
            return self.device.sun_kw
        return self.device.demand_kw if isinstance(self.device, Load) else self.max_kw


def guess(name: str, values: dict[str, float]) -> float:
    """For a point that means nothing to the plant, by the ending of its name."""
    if name.endswith("_v"):
        return values["voltage_v"] / (1 if _LINE_TO_LINE.search(name) else _ROOT_3)
    like = {"a": "current_a", "hz": "frequency_hz", "c": "ambient_c"}.get(name.rpartition("_")[2])
    return values[like] if like else 0.0
