"""One device, as the rest of the gateway sees it, whatever its protocol."""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from edge.field.counters import Counter
from edge.field.registers import Values
from edge.site.device import Device
from edge.site.profiles.profile import unit_of

_PLAUSIBLE_RATINGS = 1.5
_DIRECTED = ("p_kw", "q_kvar")


class Command(NamedTuple):
    p_kw: float
    q_kvar: float
    on_written: Callable[[], None]  # called once the device has confirmed a changed value
    is_fallback: bool = False  # it is on the safe curve
    is_corrected: bool = False  # a limit shaped it
    ends_curve: bool = False  # it is the safe value, which a restriction may have lowered


@dataclass
class Operation:
    """A switch's command. It is written once at most, whatever the answer, and never after `send_by_s`."""

    closes: bool
    send_by_s: float
    sent_at_s: float | None = None
    error: str | None = None


class Driver:
    """Its latest values, and the setpoint that it is owed or the operation that it is offered."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.values: dict[str, float | None] = dict.fromkeys(device.profile.readings)
        self.read_at_s = -math.inf
        self.read_error: str | None = None
        self.write_error: str | None = None
        self.is_asleep = False
        self.failed_requests = 0
        self._owed: Command | None = None
        self._offered: Operation | None = None
        self._counters: dict[str, Counter] = {}

    @property
    def owes_write(self) -> bool:
        return self._owed is not None

    def command(self, command: Command) -> None:
        """Replaces any setpoint that has not gone out yet."""
        self._owed = command

    def offer(self, operation: Operation) -> None:
        self._offered = operation

    def withdraw(self) -> None:
        self._offered = None

    def part(self, hands_back: bool) -> None:
        """After the last setpoint: the device is to return to its own mode, or else to stay as it is."""

    def status(self) -> dict[str, object]:
        age_s = time.monotonic() - self.read_at_s
        status: dict[str, object] = {
            "reading": self.values,
            "age_s": round(age_s, 2) if math.isfinite(age_s) else None,
            "read_error": self.read_error,
            "write_error": self.write_error,
            "failed_requests": self.failed_requests,
        }
        if self._counters:
            status["booked"] = {name: round(counter.booked, 6) for name, counter in self._counters.items()}
        return status

    def details(self) -> dict[str, dict[str, object]]:
        """For each point, what a person needs to judge its value: its `unit`, `words` and `text`."""
        return {name: {"unit": unit_of(name), "words": None, "text": None} for name in self.values}

    def _take_reading(
        self, values: Values, at_s: float, error: str | None = None, counters: Collection[str] = ()
    ) -> None:
        taken = dict(values)
        for name in counters:
            taken[name] = self._counters.setdefault(name, Counter()).take(taken[name], at_s)
        for name in _DIRECTED if self.device.reversed else ():
            if value := taken.get(name):
                taken[name] = -value
        device, power_kw = self.device, taken.get("p_kw")
        self.is_asleep = device.kind == "pv" and power_kw is None and error is None
        if power_kw and device.takes_setpoint and abs(power_kw) > _PLAUSIBLE_RATINGS * device.rating_kw:
            taken["p_kw"] = None
            mend = "check the rating, and the profile's type, word_order and scale"
            error = f"p_kw is implausible, far past the rating of {device.rating_kw:g} kW; {mend}"
        self.values, self.read_at_s, self.read_error = taken, at_s, error

    def _lose_reading(self, error: str) -> None:
        self.values, self.read_error, self.is_asleep = dict.fromkeys(self.values), error, False
