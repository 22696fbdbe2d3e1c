"""Turning a profile's writes into words on the wire."""

from collections.abc import Callable, Iterable
from functools import partial

from edge.field.modbus import DeviceError, Refused
from edge.field.readback import ReadBack
from edge.field.registers import Encoder, Values, power_of_ten
from edge.field.station import Station
from edge.site.device import Device
from edge.site.profiles.controls import RATING, Write
from edge.site.profiles.sunspec import RateWindow

Requests = list[tuple[Write, list[int]]]
Wording = Callable[[float], list[int]]  # raises DeviceError


def _always(words: list[int], _value: float) -> list[int]:
    return words


class Pen:
    def __init__(self, device: Device, timeout_s: float, values: Callable[[], Values]) -> None:
        """`values` gives the device's latest points, of which some scale a write."""
        self.read_back = ReadBack(device.settle_s)
        self._device, self._timeout_s, self._values = device, timeout_s, values
        self._scales: dict[str, float] = {}
        self._rounds_up = device.kind == "load"  # toward zero, a load would be shed further than was checked

    def prepare(self, writes: Iterable[Write], value: float = 0.0) -> Requests:
        """`value` is a setpoint, or a heartbeat's count. Raises DeviceError."""
        return [(write, self.wording(write)(value)) for write in writes]

    async def send(self, station: Station, requests: Requests) -> None:
        for write, words in requests:
            await station.write(write, words)
            self.read_back.note(write, words)

    async def look_at(self, station: Station, write: Write) -> list[int] | None:
        """What its register holds, if the device tells. Raises DeviceError."""
        try:
            return await station.read_back(write) if write.read_back else None
        except Refused:
            return None

    def wording(self, write: Write) -> Wording:
        """What can be settled ahead is, so keep the result for a write that is made often."""
        words = Encoder(write).words
        if write.value is not None:
            return partial(_always, words(write.value))
        if write.carries == "timeout_s":
            return partial(_always, words(self._timeout_s, away_from_zero=True))
        if sign := write.by_sign:
            return lambda value: words(
                sign.positive if value > 0 else sign.negative if value < 0 else sign.zero
            )
        if isinstance(write, RateWindow):
            return lambda value: words(scaled := self._scaled(write, value)) + words(-scaled)
        if write.carries == "setpoint" and not (write.percent_of or write.scale_factor):
            return partial(words, away_from_zero=self._rounds_up)
        return lambda value: words(self._scaled(write, value), self._rounds_up)

    def _scaled(self, write: Write, value: float) -> float:
        value = self._device.safe_kw if write.carries == "safe_kw" else write.part_of(value)
        if value and write.percent_of:
            value = 100 * max(-1.0, min(value / self._whole_kw(write.percent_of), 1.0))
        if value and write.scale_factor:
            value /= self._factor(write.scale_factor)
        return value

    def _whole_kw(self, name: str) -> float:
        whole_kw = self._device.rating_kw if name == RATING else self._values()[name]
        return self._last_known(name, whole_kw if whole_kw and whole_kw > 0 else None)

    def _factor(self, name: str) -> float:
        return self._last_known(name, power_of_ten(self._values()[name]))

    def _last_known(self, name: str, scale: float | None) -> float:
        """A device whose readings are lost must still get its safe value."""
        if scale is not None:
            self._scales[name] = scale
        if name not in self._scales:
            raise DeviceError(f"its setpoint cannot be scaled, as the point {name} has no value")
        return self._scales[name]
