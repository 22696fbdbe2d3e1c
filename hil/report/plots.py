"""Lays out a panel for the template: its traces, and the orders, limits and checks that bear on them."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from hil.report.axes import WIDTHS_PX, Tick, TimeAxis, ValueAxis
from hil.report.drawing import Key, Label, Plot, Shape
from hil.report.panels import DEAD_PU, LEAST_CHANGE, Panel, described, quantity_of, subject_of
from hil.report.paths import ROWS_PER_PX, area_path, line_path
from hil.report.thinning import Columns, Thinner, envelope
from hil.report.words import amount, some
from hil.trial.result import Band, Check, Result, Verdict

COLUMNS = 900  # about one to a pixel on a desktop
_STRIP_COLUMNS = 300
_LABEL_HEIGHT_PX = 13
_DEAD_ROOM_PX = 16
_LEAST_BAND_PX = 8
_MOST_LIMITS = 6
_MOST_ASKED = 6


class Plotter:
    def __init__(self, result: Result, time: TimeAxis) -> None:
        self._result, self._time = result, time
        times_s = result.trace.times_s
        self._thinners = {each: Thinner(times_s, time.end_s, each) for each in (COLUMNS, _STRIP_COLUMNS)}

    def plot(self, panel: Panel, columns: int = COLUMNS) -> Plot:
        values, thin = self._result.trace.signals, self._thinners[columns].thin
        traces = {each: thin(values[each]) for line in panel.lines for each in line.signals if each in values}
        plot = _Layout(self._result, self._time, panel, traces, columns).finished()
        plot.members = [self.plot(member, _STRIP_COLUMNS) for member in panel.members]
        return plot


class _Layout:
    def __init__(
        self, result: Result, time: TimeAxis, panel: Panel, traces: dict[str, Columns], columns: int
    ) -> None:
        self._time, self._panel, self._traces = time, panel, traces
        self._signals = {each for line in panel.lines for each in line.signals}
        self._asked = [band for band in result.asked if band.signal in self._signals]
        self._checks = [
            (f"C{place}", check, check.band)
            for place, check in enumerate(result.checks, 1)
            if check.band and check.band.signal in self._signals
        ]
        self._limits = self._limits_to_draw(result)
        # A dead bus would squeeze the live ones into a line, unless it is what a check is about.
        self._sets_dead_apart = (
            panel.quantity == "voltage_pu"
            and not any(band.high < 0.5 for _, _, band in self._checks)
            and any((each.low <= DEAD_PU).any() for each in traces.values())
        )
        self._axis = self._fitted_axis()
        unit = described(panel.quantity).unit
        self._plot = Plot(panel, unit, columns, panel.height_px * ROWS_PER_PX, self._ticks())

    def finished(self) -> Plot:
        for name, check, band in self._checks:
            self._add_check(name, check, band)
        self._add_asked()
        self._add_lines()
        self._add_limits()
        self._plot.keys.sort(key=lambda key: not key.style.startswith(("line", "crowd")))
        return self._plot

    def _limits_to_draw(self, result: Result) -> dict[str, float]:
        """By label: those that bind every signal here, and those of a signal that is drawn by name."""
        bound: dict[tuple[str, float], list[str]] = {}
        for limit in result.limits:
            if limit.signal in self._signals and math.isfinite(limit.value):
                bound.setdefault((limit.name, limit.value), []).append(subject_of(limit.signal))
        subjects = set(map(subject_of, self._signals))
        named = {subject_of(line.signals[0]) for line in self._panel.lines if len(line.signals) == 1}
        limits = {}
        for (name, value), whose in bound.items():
            label = f"{name} {amount(value, described(self._panel.quantity).unit)}"
            if set(whose) == subjects:
                limits[label] = value
            elif named.intersection(whose) or len(bound) <= _MOST_LIMITS:
                limits[f"{label} ({some(sorted(whose, key=lambda each: each not in named), 3)})"] = value
        return limits

    def _fitted_axis(self) -> ValueAxis:
        quantity, height_px = self._panel.quantity, self._panel.height_px
        bands = [*self._asked, *(band for _, _, band in self._checks)]
        stated = [edge for band in bands for edge in (band.low, band.high)]
        stated += [check.worst[1] for _, check, _ in self._checks if check.worst]
        stated += {"closed": [0, 1], "commands": [0, 1]}.get(quantity, [])
        values = np.concatenate(
            [stated, *(side for each in self._traces.values() for side in (each.low, each.high))]
        )
        values = values[np.isfinite(values)]
        if self._sets_dead_apart:
            values = values[values > DEAD_PU]
        low, high = (float(values.min()), float(values.max())) if len(values) else (1.0, 1.0)
        least_span = LEAST_CHANGE.get(quantity, 0.001) * (1 if quantity in ("closed", "commands") else 4)
        # A limit far away would flatten the trace, so the key alone gives it.
        reach = math.inf if quantity == "voltage_pu" else max(high - low, least_span, abs(low), abs(high))
        near = [value for value in self._limits.values() if low - reach <= value <= high + reach]
        room_px = _DEAD_ROOM_PX if self._sets_dead_apart else 0
        axis = ValueAxis.around(min([low, *near]), max([high, *near]), least_span, height_px - room_px)
        return ValueAxis(axis.low - (axis.high - axis.low) * room_px / axis.height_px, axis.high, height_px)

    def _ticks(self) -> list[Tick]:
        if self._panel.quantity == "closed":
            return [Tick(self._axis.place_px(0), "open"), Tick(self._axis.place_px(1), "closed")]
        ticks = self._axis.ticks(least_step=1 if self._panel.quantity == "commands" else 0)
        if not self._sets_dead_apart:
            return ticks
        foot_px = self._axis.height_px
        return [*(tick for tick in ticks if tick.place <= foot_px - _DEAD_ROOM_PX), Tick(foot_px, "dead")]

    def _add_lines(self) -> None:
        colours = (f"line c{count}" for count in range(len(self._panel.lines)))
        for line in self._panel.lines:
            traces = [self._traces[each] for each in line.signals if each in self._traces]
            if not traces or np.isnan((whole := envelope(traces)).low).all():
                self._plot.notes.append(f"No samples of {some(line.signals)}.")
                continue
            if len(line.signals) > 1:
                style, path = "crowd", area_path(whole, self._axis)
            else:
                style, path = next(colours), line_path(traces[0], self._axis)
            style = f"{style.split()[0]} setpoint" if line.is_setpoint else style
            self._draw(style, [path], line.label)

    def _add_asked(self) -> None:
        if self._panel.members and len({band.signal for band in self._asked}) > _MOST_ASKED:
            self._plot.notes.append("What each was asked for is in its own plot.")
            return
        ranges = [band for band in self._asked if band.low != band.high]
        self._draw("asked-range", map(self._area, ranges), "Range asked for")
        self._draw("asked-edge", map(self._edges, ranges))
        style = "asked fine" if len({band.signal for band in self._asked}) > 1 else "asked"
        self._draw(style, (self._edges(band) for band in self._asked if band.low == band.high), "Asked for")

    def _add_limits(self) -> None:
        for label, value in self._limits.items():
            if self._axis.low <= value <= self._axis.high:
                self._draw("limit", [self._edges(Band("", 0, math.inf, value, value))], label)
            else:
                self._plot.keys.append(Key("absent", f"{label}, off the scale"))

    def _add_check(self, name: str, check: Check, band: Band) -> None:
        self._draw("band", [self._area(band)], "Required by a check")
        text = f"{name} setpoint" if quantity_of(band.signal) == "setpoint_kw" else name
        text += "" if check.verdict is Verdict.PASS else f" {check.verdict}"
        self._add_label(band, text, check.verdict.name.lower())
        if check.verdict is Verdict.FAIL and check.worst:
            at_s, value = check.worst
            has_value = math.isfinite(value)
            place_px = self._axis.place_px(value) if has_value else self._axis.height_px / 2
            self._plot.worst.append(Label(self._time.place_pct(at_s), place_px, name, ""))
            found = amount(value, self._plot.unit) if has_value else "no value"
            self._plot.keys.append(Key("worst", f"Worst of {name}: {found} at {self._time.label(at_s)}"))

    def _add_label(self, band: Band, text: str, style: str) -> None:
        """Just above the band's start, or on the nearest row that no other label has taken."""
        pct_per_letter = 100 * 7 / WIDTHS_PX["narrow"]
        place_pct = round(min(self._time.place_pct(band.from_s), 100 - pct_per_letter * (len(text) + 1)), 2)
        taken_px = [
            other.place_px
            for other in self._plot.labels
            if -len(text) < (place_pct - other.place_pct) / pct_per_letter < len(other.text)
        ]
        best_px = max(self._axis.place_px(band.high) - 6, _LABEL_HEIGHT_PX - 2)
        rows_px = (best_px + rows * _LABEL_HEIGHT_PX for rows in sorted(range(-14, 15), key=abs))
        free_px = (
            row_px
            for row_px in rows_px
            if _LABEL_HEIGHT_PX - 2 <= row_px <= self._axis.height_px
            and all(abs(row_px - each) >= _LABEL_HEIGHT_PX - 1 for each in taken_px)
        )
        self._plot.labels.append(Label(place_pct, round(next(free_px, best_px), 1), text, style))

    def _draw(self, style: str, paths: Iterable[str], label: str = "") -> None:
        if path := "".join(dict.fromkeys(paths)):
            self._plot.shapes.append(Shape(style, path))
            if label and Key(style, label) not in self._plot.keys:
                self._plot.keys.append(Key(style, label))

    def _area(self, band: Band) -> str:
        left, right = self._across(band)
        top, foot = self._row(band.high), self._row(band.low)
        if band.low == band.high:  # or the trace would cover it
            top, foot = (top + side * _LEAST_BAND_PX * ROWS_PER_PX // 2 for side in (-1, 1))
        return f"M{left} {top}H{right}V{foot}H{left}z"

    def _edges(self, band: Band) -> str:
        left, right = self._across(band)
        edges = dict.fromkeys(filter(math.isfinite, (band.low, band.high)))
        return "".join(f"M{left} {self._row(edge)}H{right}" for edge in edges)

    def _across(self, band: Band) -> Sequence[int]:
        columns = self._plot.columns
        left, right = (round(self._time.place_pct(at_s) * columns / 100) for at_s in (band.from_s, band.to_s))
        if right - left >= 2 or band.from_s > self._time.end_s:
            return left, right
        return left - 1, left + 2  # an instant must still be seen

    def _row(self, value: float) -> int:
        return round(self._axis.place_px(value) * ROWS_PER_PX)
