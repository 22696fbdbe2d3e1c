"""Reads the real devices of a bench into the plant, so that simulated meters and the judge see them."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

from edge.field.field import Field
from edge.site.device import Device
from hil.plant import Plant, Unit
from hil.processes import RigError
from hil.switchgear import CLOSED, OPEN

_POLL_S = 0.1
_IS_CLOSED: dict[float, float] = {OPEN: 0.0, CLOSED: 1.0}


@dataclass(kw_only=True)
class RealUnit(Unit):
    """Its power is whatever was last read."""

    def advance(self, now_s: float, step_s: float) -> None:
        pass


class RealDevices:
    """It never writes. Each is read at its own address, or through the meter that stands witness for it."""

    def __init__(self, readers: Mapping[str, Device], plant: Plant) -> None:
        self._field, self._plant = Field(readers, observes=True), plant

    def reading(self, name: str, point: str) -> float:
        """NaN while it cannot be read."""
        driver = self._field.drivers[name]
        is_fresh = time.monotonic() <= driver.read_at_s + self._stale_after_s(name)
        value = driver.values.get(point)
        if not is_fresh or value is None:
            return math.nan
        return _IS_CLOSED.get(value, math.nan) if point == "position" else value

    @property
    def is_flow_known(self) -> bool:
        """Whether the plant has the present power of every real unit."""
        units = (name for name in self._field.drivers if name in self._plant.units)
        return not any(math.isnan(self.reading(name, "p_kw")) for name in units)

    async def connect(self) -> None:
        await self._field.poll(patience_s=None)
        for name, driver in self._field.drivers.items():
            if driver.read_error:
                raise RigError(f"The rig cannot read {name} at {driver.device.url}: {driver.read_error}.")
        self._pass_on()

    async def follow(self) -> None:
        while True:
            await asyncio.gather(self._field.poll(_POLL_S), asyncio.sleep(_POLL_S))
            self._pass_on()

    async def close(self) -> None:
        await self._field.close()

    def _stale_after_s(self, name: str) -> float:
        return 2 * (_POLL_S + self._field.drivers[name].device.timeout_s)

    def _pass_on(self) -> None:
        for name in self._field.drivers:
            if unit := self._plant.units.get(name):
                for point in ("p_kw", "q_kvar"):
                    if not math.isnan(value := self.reading(name, point)):
                        setattr(unit, point, value)
            elif (switch := self._plant.switchgear.get(name)) and not math.isnan(
                closed := self.reading(name, "position")
            ):
                switch.closed = bool(closed)
