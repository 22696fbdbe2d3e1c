"""Discovering a device while its neighbours on the bus are being controlled."""

import math
import time
from collections.abc import AsyncIterator

from edge.field.station import Station
from edge.field.sunspec.chain import read_chain
from edge.field.sunspec.equipment import USED_MODELS, Equipment
from edge.field.sunspec.mapping import Discovery, map_registers
from edge.field.sunspec.models import Model
from edge.site.device import Device

_TURN_S = 0.1


class Discoverer:
    """A chain takes seconds to read on a serial line. Only the first try may hold the bus so long."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._chain: AsyncIterator[Model] | None = None
        self._models: list[Model] = []
        self._turn_s = math.inf

    async def take_turn(self, station: Station) -> Discovery | None:
        """None if it needs another turn. Raises DeviceError, and then starts anew."""
        ends_s, self._turn_s = time.monotonic() + self._turn_s, _TURN_S
        chain, self._chain = self._chain, None
        if chain is None:
            chain, self._models = read_chain(station, USED_MODELS), []
        async for model in chain:
            self._models.append(model)
            if time.monotonic() >= ends_s:
                self._chain = chain
                return None
        return map_registers(Equipment(self._models), self._device)
