"""The scales of a plot. Across, places are in per cent, so that it fits any width; down, in pixels."""

import math
from typing import NamedTuple

from hil.report.words import fixed, number
from hil.trial.result import Result

_CLOCK_STEPS_S = (60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600)
_LONGEST_IN_SECONDS_S = 300
_LEAST_RULED_PX = 100
_OVERHANG_PX = 16  # of a badge, past the end of the axis
# The narrowest plot that each of the two layouts of labels must fit.
WIDTHS_PX = {"wide": 600, "narrow": 270}


class Tick(NamedTuple):
    place: float
    label: str


class Badge(NamedTuple):
    """The number of an event, or the first and last of those too close to be told apart."""

    place_pct: float
    label: str
    is_fault: bool

    @property
    def width_px(self) -> int:
        return 9 + 7 * len(self.label)


class TimeAxis:
    def __init__(self, result: Result) -> None:
        self.marks = sorted(result.marks, key=lambda mark: mark.at_s)
        ends_s = [result.duration_s, *result.trace.times_s[-1:], *(mark.at_s for mark in self.marks)]
        self.end_s = float(max(ends_s)) or 1.0
        self.ticks = self._ticks()
        self.badges = {layout: self._badges(width_px) for layout, width_px in WIDTHS_PX.items()}

    def place_pct(self, at_s: float) -> float:
        return round(100 * min(max(at_s / self.end_s, 0.0), 1.0), 2)

    def label(self, at_s: float) -> str:
        """As on the axis, and to a hundredth of a second."""
        if self.end_s <= _LONGEST_IN_SECONDS_S or at_s < 0:
            return f"{at_s:.2f} s"
        minutes, centiseconds = divmod(round(at_s * 100), 6000)
        return f"{minutes // 60} h {minutes % 60:02} min {centiseconds / 100:05.2f} s"

    def _ticks(self) -> list[Tick]:
        least_s = self.end_s / 10
        if self.end_s <= _LONGEST_IN_SECONDS_S:
            step_s, unit_s, unit = _round_step(least_s), 1, "s"
        else:
            fitting_s = (each for each in _CLOCK_STEPS_S if each >= least_s)
            step_s = next(fitting_s, 3600 * _round_step(least_s / 3600))
            unit_s, unit = (3600, "h") if step_s >= 3600 else (60, "min")
        times_s = _multiples(step_s, 0, self.end_s)
        return [Tick(self.place_pct(at_s), f"{number(at_s / unit_s)} {unit}") for at_s in times_s]

    def _badges(self, width_px: int) -> list[Badge]:
        row: list[tuple[int, Badge]] = []  # each with its first event
        for last in range(len(self.marks)):
            first, badge = last, self._badge(last, last, width_px)
            while row and (badge.place_pct - row[-1][1].place_pct) * width_px / 100 <= row[-1][1].width_px:
                first, _ = row.pop()
                badge = self._badge(first, last, width_px)
            row.append((first, badge))
        return [badge for _, badge in row]

    def _badge(self, first: int, last: int, width_px: int) -> Badge:
        marks = self.marks[first : last + 1]
        label = str(first + 1) if first == last else f"{first + 1}\N{EN DASH}{last + 1}"
        badge = Badge(self.place_pct(marks[0].at_s), label, any(mark.is_fault for mark in marks))
        rightmost_pct = round(100 - 100 * (badge.width_px - _OVERHANG_PX) / width_px, 2)
        return badge._replace(place_pct=min(badge.place_pct, rightmost_pct))


class ValueAxis(NamedTuple):
    low: float
    high: float
    height_px: int

    @classmethod
    def around(cls, low: float, high: float, least_span: float, height_px: int) -> "ValueAxis":
        span = max(high - low, least_span, 1e-6 * abs(high))
        middle, half = (low + high) / 2, span / 2 * height_px / (height_px - min(24, height_px // 3))
        return cls(middle - half, middle + half, height_px)

    def place_px(self, value: float) -> float:
        share = (self.high - value) / (self.high - self.low)
        return round(self.height_px * min(max(share, 0.0), 1.0), 1)

    def ticks(self, least_step: float = 0.0) -> list[Tick]:
        is_strip = self.height_px < _LEAST_RULED_PX  # with room for its outermost ticks only
        steps = 6 if is_strip else self.height_px / 20
        step = _round_step(max((self.high - self.low) / steps, least_step))
        values = _multiples(step, self.low, self.high)
        if is_strip:
            del values[1:-1]
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        return [Tick(self.place_px(value), fixed(value, decimals)) for value in values]


def _round_step(least: float) -> float:
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least * (1 - 1e-9))


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [count * step for count in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
