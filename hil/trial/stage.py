"""Builds a scenario's plant, and changes its conditions as the timeline says."""

import math
from collections.abc import Mapping
from random import Random

from edge.site.device import Device
from edge.site.section import Contradiction
from edge.site.site import Frequency
from hil.feeder import Feeder
from hil.plant import Battery, Load, Plant, Pv, Unit
from hil.trial.conditions import PlantTable, Playback, Value, given
from hil.trial.real_devices import RealUnit
from hil.trial.trial_site import TrialSite

_Key = tuple[str | None, str]  # a device, or None for the site; and one of its keys
_STATES = ("soc_pct", "closed")  # these move on by themselves, so there is nothing to restore
_EFFICIENCY = 0.96


class Stage:
    """Unless the scenario says otherwise, each device answers well within what its site file allows."""

    def __init__(self, rigged: TrialSite, table: PlantTable) -> None:
        """Raises a Contradiction for a network that cannot be simulated."""
        site = rigged.site
        units = {
            name: RealUnit() if name in rigged.real else _unit(device)
            for name, device in site.controlled.items()
        }
        plant = self.plant = Plant(units, feeder=_feeder(rigged), grid_meter=rigged.grid_meter)
        plant.random = Random(table.seed)
        nominal = site.frequency or site.network
        plant.frequency_hz = (nominal and nominal.nominal_hz) or plant.frequency_hz
        for name, device in site.devices.items():
            if device.kind == "meter":
                plant.add_meter(name)
                plant.meters[name].delay_s = device.settle_s / 2
            elif device.is_switchgear:
                plant.switchgear[name].travel_s = device.travel_s / 4

        self._playing: dict[_Key, tuple[Playback, float]] = {}
        self._replaced: dict[_Key, tuple[Value, float]] = {}
        self.set(None, given(table), 0)
        for name, conditions in table.devices.items():
            self.set(name, {} if name in rigged.real else given(conditions), 0)
        self._replaced.clear()
        self.play(0)
        plant.advance(0)
        if plant.feeder:  # as if these conditions had always held
            plant.feeder.warm(math.inf, plant.ambient_c)

    def set(self, device: str | None, values: Mapping[str, Value], now_s: float) -> None:
        for key, value in values.items():
            if key not in _STATES:
                before = self._playing.get((device, key)) or (self._get(device, key), 0)
                self._replaced.setdefault((device, key), before)
            self._begin((device, key), value, now_s)

    def restore(self, device: str | None) -> None:
        """To how the trial began. With no device, everything. A series goes on as if it had never stopped."""
        for key in [key for key in self._replaced if device in (None, key[0])]:
            self._begin(key, *self._replaced.pop(key))

    def play(self, now_s: float) -> None:
        for (device, key), (playback, began_s) in self._playing.items():
            self._put(device, key, playback.at(max(now_s - began_s, 0)))

    def _begin(self, key: _Key, value: Value, began_s: float) -> None:
        if isinstance(value, Playback):
            self._playing[key] = value, began_s
        else:
            self._playing.pop(key, None)
            self._put(*key, value)

    def _get(self, device: str | None, key: str) -> Value:
        if key == "source_pu" and (feeder := self.plant.feeder):
            return float(next(iter(feeder.sources_pu.values())))
        value: Value = getattr(self._owner(device, key), key)
        return value

    def _put(self, device: str | None, key: str, value: float) -> None:
        if key == "source_pu" and (feeder := self.plant.feeder):
            shift_pu = value - next(iter(feeder.sources_pu.values()))
            feeder.sources_pu = {name: held_pu + shift_pu for name, held_pu in feeder.sources_pu.items()}
        else:
            setattr(self._owner(device, key), key, value)

    def _owner(self, device: str | None, key: str) -> object:
        if device is not None:
            return self.plant.devices[device]
        return self.plant.feeder if key == "load_scale" else self.plant


def _unit(device: Device) -> Unit:
    unit: Unit
    if device.kind == "battery":
        unit = Battery(capacity_kwh=device.capacity_kwh, efficiency=_EFFICIENCY)
    elif device.kind == "pv":
        unit = Pv(sun_kw=device.max_kw, setpoint_kw=device.free_kw)
    else:
        unit = Load(demand_kw=-device.min_kw, setpoint_kw=device.free_kw)
    unit.dead_s, unit.lag_s = device.settle_s / 4, device.settle_s / 10
    unit.setpoint_kw = device.safe_kw  # as an earlier daemon would have left it; a power cycle frees it
    return unit


def _feeder(rigged: TrialSite) -> Feeder | None:
    if "network" not in rigged.tables:
        return None
    tables, frequency = rigged.tables, rigged.site.frequency or Frequency()
    try:
        return Feeder(tables["network"], tables["devices"], rigged.folder, frequency.nominal_hz)
    except ValueError as error:
        raise Contradiction(
            "site", f"has a network that cannot be simulated: {str(error).rstrip('.')}"
        ) from error
