"""What the readings say of a test move. No I/O."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean, pstdev
from typing import NamedTuple

_NOISE_DEVIATIONS = 3
_STEADY_OF_CHANGE = 0.03
_SETTLED_OF_CHANGE = 0.1
_AGREEMENT = 0.2
_STILL_GAIN = 0.1


@dataclass
class Hold:
    """The readings while one setpoint stood, timed from when the checker let it through."""

    setpoint_kw: float
    times_s: list[float] = field(default_factory=list)
    readings_kw: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def add(self, at_s: float, readings_kw: dict[str, float]) -> None:
        self.times_s.append(at_s)
        for name, value_kw in readings_kw.items():
            self.readings_kw[name].append(value_kw)

    def level_kw(self, name: str) -> float:
        return fmean(self._quarters(name)[1])

    def noise_kw(self, name: str) -> float:
        """For a hold in which nothing was asked to move."""
        return _NOISE_DEVIATIONS * pstdev(self.readings_kw[name])

    def change_kw(self, name: str, before: "Hold") -> float:
        return self.level_kw(name) - before.level_kw(name)

    def is_steady(self, name: str, before: "Hold", noise_kw: float) -> bool:
        """Whether it has stood still for the second half of the hold."""
        third, last = self._quarters(name)
        band_kw = _STEADY_OF_CHANGE * abs(self.change_kw(name, before)) + noise_kw / _NOISE_DEVIATIONS
        return abs(fmean(last) - fmean(third)) <= band_kw

    def settled_after_s(self, name: str, before: "Hold", noise_kw: float) -> float:
        level_kw = self.level_kw(name)
        band_kw = max(_SETTLED_OF_CHANGE * abs(self.change_kw(name, before)), 2 * noise_kw)
        is_off = [abs(value_kw - level_kw) > band_kw for value_kw in self.readings_kw[name]]
        last_off = max((index for index, off in enumerate(is_off) if off), default=-1)
        return self.times_s[min(last_off + 1, len(self.times_s) - 1)]

    def _quarters(self, name: str) -> tuple[list[float], list[float]]:
        values = self.readings_kw[name]
        count = max(len(values) // 4, 1)
        return values[-2 * count : -count] or values, values[-count:]


class Echo(NamedTuple):
    """How one reading answered the moves."""

    gain: float | None  # kW for each kW asked: 0 if it stood still, None if the moves disagree
    settle_s: float | None = None


class Response(NamedTuple):
    own: Echo
    meters: dict[str, Echo]
    largest_kw: float  # of its own readings, with its sign


def response_of(name: str, rest: Hold, holds: Sequence[Hold]) -> Response:
    echoes = {each: _echo(each, holds, rest.noise_kw(each)) for each in rest.readings_kw}
    return Response(echoes.pop(name), echoes, max((hold.level_kw(name) for hold in holds), key=abs))


def _echo(name: str, holds: Sequence[Hold], noise_kw: float) -> Echo:
    """The moves differ in size and direction. So a load that wanders, a device at a limit of its own, and
    an answer that comes a whole move late all give gains that disagree.
    """
    moves = list(pairwise(holds))
    gains = [
        after.change_kw(name, before) / (after.setpoint_kw - before.setpoint_kw) for before, after in moves
    ]
    gain = fmean(gains)
    is_above_noise = max(abs(after.change_kw(name, before)) for before, after in moves) > noise_kw
    if is_above_noise and all(math.isclose(each, gain, abs_tol=_AGREEMENT * abs(gain)) for each in gains):
        return Echo(gain, max(after.settled_after_s(name, before, noise_kw) for before, after in moves))
    return Echo(0.0 if max(map(abs, gains)) < _STILL_GAIN else None)
