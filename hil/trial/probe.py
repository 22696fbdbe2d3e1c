"""Takes down the truth at the plant's terminals."""

import math
from array import array
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from edge.protocol.messages import GRID
from edge.site.device import Device
from hil.feeder import Feeder
from hil.plant import Battery, Plant
from hil.switchgear import Switch
from hil.trial.real_devices import RealDevices
from hil.trial.result import Trace

TICK_S = 0.02

_Gauges = Iterator[tuple[str, Callable[[], float]]]
_REAL_POINTS = {"p_kw": "p_kw", "q_kvar": "q_kvar", "soc_pct": "soc_pct", "position": "closed"}
_REAL_GRID_POINTS = ("p_kw", "q_kvar", "frequency_hz")


class Probe:
    def __init__(self, plant: Plant, readers: Mapping[str, Device]) -> None:
        """`readers` has the real devices. Of those, only what can be read is a signal."""
        self.real: RealDevices | None = None
        self._plant, self._readers = plant, readers
        self._gauges = dict(self._of_devices()) | dict(self._of_the_site())
        self._times_s = array("d")
        self._samples = {name: array("d") for name in self._gauges}

    @property
    def signals(self) -> list[str]:
        return list(self._gauges)

    @property
    def last_s(self) -> float:
        return self._times_s[-1] if self._times_s else 0.0

    def sample(self, now_s: float) -> None:
        self._times_s.append(now_s)
        for name, gauge in self._gauges.items():
            self._samples[name].append(gauge())

    def trace(self) -> Trace:
        return Trace(np.array(self._times_s), {name: np.array(each) for name, each in self._samples.items()})

    def _of_devices(self) -> _Gauges:
        plant = self._plant
        for name, device in {**plant.units, **plant.switchgear}.items():
            if reader := self._readers.get(name):
                for point, quantity in _REAL_POINTS.items():
                    if point in reader.profile.points and (point != "soc_pct" or reader.kind == "battery"):
                        yield f"{name}.{quantity}", partial(self._read, name, point)
            elif isinstance(device, Switch):
                yield f"{name}.closed", partial(getattr, device, "closed")
                yield f"{name}.commands", partial(len, device.commands)
            else:
                for quantity in ("p_kw", "q_kvar", "setpoint_kw", *["soc_pct"] * isinstance(device, Battery)):
                    yield f"{name}.{quantity}", partial(getattr, device, quantity)

    def _of_the_site(self) -> _Gauges:
        plant = self._plant
        flows = dict(_of_the_feeder(plant.feeder)) if plant.feeder else {}
        if meter := self._readers.get(plant.grid_meter):
            for point in _REAL_GRID_POINTS:
                if point in meter.profile.points:
                    yield f"{GRID}.{point}", partial(self._read, plant.grid_meter, point)
        else:
            yield f"{GRID}.frequency_hz", lambda: plant.frequency_hz
            flows = {f"{GRID}.p_kw": lambda: plant.grid_kw, f"{GRID}.q_kvar": lambda: plant.grid_kvar} | flows
        for name, gauge in flows.items():
            yield name, partial(self._if_known, gauge) if self._readers else gauge

    def _read(self, name: str, point: str) -> float:
        return self.real.reading(name, point) if self.real else math.nan

    def _if_known(self, gauge: Callable[[], float]) -> float:
        return gauge() if self.real and self.real.is_flow_known else math.nan


def _of_the_feeder(feeder: Feeder) -> _Gauges:
    for bus in feeder.buses:
        yield f"{bus}.voltage_pu", partial(lambda bus: feeder.flow.voltage_pu(bus), bus)
    for branch in feeder.branches:
        yield f"{branch}.current_a", partial(lambda branch: feeder.flow.current_a(branch), branch)
    for name, oil in feeder.oil.items():
        yield f"{name}.top_oil_c", partial(getattr, oil, "top_c")
        yield f"{name}.hot_spot_c", partial(getattr, oil, "hot_spot_c")
