"""From the responses to what is wrong. No I/O.

A move shows two gains: in the device's own reading, and at the grid meter. Three things may be wrong: the
device's control, its reading, and the meter. So the meter's factor is settled first, from all the devices
together, and the rest follows from it. Where several factors fit, each gives an explanation, and only what
all of them share is stated as found.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from statistics import fmean
from typing import Literal, NamedTuple

from edge.commissioning.response import Response
from edge.site.site import Site

_TOLERANCE = 1.25

Judgement = Literal["right", "wrong"] | None


class Part(NamedTuple):
    name: str
    table: Literal["controls", "points"]


class Explanation(NamedTuple):
    """A control's factor is the true power for each kW asked. A point's is what it reads for a true kW."""

    meter_sign: float
    meter_size: float
    factors: dict[Part, float]


def rounded(factor: float) -> float:
    """To a power of ten, if it is near one."""
    nearest = math.copysign(10 ** round(math.log10(abs(factor))), factor)
    return nearest if _is_near(factor, nearest) else factor


def is_unity(factor: float) -> bool:
    return _is_near(factor, 1)


def _is_near(one: float, other: float) -> bool:
    """In size."""
    return 1 / _TOLERANCE <= abs(one / other) <= _TOLERANCE


def _sign(value: float) -> float:
    return math.copysign(1, value)


class Diagnosis:
    def __init__(self, site: Site, responses: Mapping[str, Response]) -> None:
        self._site, self._responses = site, responses
        self._grid = grid = site.grid.meter if site.grid else ""
        self._own = {name: gain for name, each in responses.items() if (gain := each.own.gain)}
        self._metered = {
            name: gain for name, each in responses.items() if grid and (gain := each.meters[grid].gain)
        }
        self.explanations = [
            self._explain(*meter) for meter in product(self._meter_signs(), self._meter_sizes())
        ]

    def sign(self, name: str) -> Judgement:
        """Without the meter, a battery that follows could still have both its signs turned."""
        if name in self._own and name not in self._metered:
            is_right = self._own[name] > 0 and self._control_sign(name) != -1
            return self._unmetered(is_right, is_sure=self._control_sign(name) is not None)
        return self._judge(name, lambda factor: factor > 0)

    def scale(self, name: str) -> Judgement:
        if name in self._own and name not in self._metered:
            return self._unmetered(is_unity(self._own[name]), is_sure=False)
        return self._judge(name, is_unity)

    def _unmetered(self, is_right: bool, is_sure: bool) -> Judgement:
        return "wrong" if not is_right else "right" if is_sure or not self._grid else None

    def _judge(self, name: str, is_right: Callable[[float], bool]) -> Judgement:
        parts = [Part(name, "points")] + [Part(name, "controls")] * self._site.devices[name].takes_setpoint
        judgements: set[Judgement] = set()
        for explanation in self.explanations:
            known = [explanation.factors[part] for part in parts if part in explanation.factors]
            judgements.add(
                "wrong" if not all(map(is_right, known)) else "right" if len(known) == len(parts) else None
            )
        return judgements.pop() if len(judgements) == 1 else None

    def _control_sign(self, name: str) -> float | None:
        """PV only gives and a load only draws, which shows their readings' signs. A battery does both."""
        side = {"pv": 1, "load": -1}.get(self._site.devices[name].kind)
        if side is None or name not in self._own:
            return None
        return side * _sign(self._responses[name].largest_kw) * _sign(self._own[name])

    def _meter_signs(self) -> list[float]:
        metered = self._metered.items()
        proven = {_sign(gain) * sign for name, gain in metered if (sign := self._control_sign(name))}
        if proven:
            return sorted(proven, reverse=True)
        return [1] if all(gain > 0 for _, gain in metered) else [1, -1]

    def _meter_sizes(self) -> list[float]:
        metered = self._metered
        if not metered or any(
            is_unity(gain) or _is_near(gain, self._own.get(name, 1)) for name, gain in metered.items()
        ):
            return [1]
        # Devices with one profile share its mistakes, so they are one witness.
        following = [name for name in metered if name in self._own and is_unity(self._own[name])]
        size = abs(rounded(metered[(following or list(metered))[0]]))
        witnesses = {self._site.devices[name].profile.name for name in following}
        is_sure = len(witnesses) > 1 and all(_is_near(metered[name], size) for name in following)
        return [size] if is_sure else [1, size]

    def _explain(self, meter_sign: float, meter_size: float) -> Explanation:
        factors: dict[Part, float] = {}
        feeders: dict[str, list[float]] = {}
        for name, gain in self._metered.items():
            factors[Part(self._grid, "points")] = meter_sign * meter_size
            factors[Part(name, "controls")] = control = gain / (meter_sign * meter_size)
            if name in self._own:
                factors[Part(name, "points")] = self._own[name] / control
            for meter, echo in self._responses[name].meters.items():
                if echo.gain and meter != self._grid:
                    feeders.setdefault(meter, []).append(echo.gain / control)
        factors |= {Part(meter, "points"): fmean(seen) for meter, seen in feeders.items() if _agree(seen)}
        return Explanation(
            meter_sign, meter_size, {part: rounded(factor) for part, factor in factors.items()}
        )


def _agree(factors: Iterable[float]) -> bool:
    first, *rest = factors
    return all(other * first > 0 and _is_near(other, first) for other in rest)
