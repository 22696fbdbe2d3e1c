"""A back-test as one SVG file: for each quantity, the last week's forecasts and every day's error."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, tzinfo
from html import escape

import numpy as np

from edge.advisors.forecast import HIGH, LOW, MIDDLE, Quantity
from edge.advisors.history import Floats
from edge.training.backtest import MODEL, RULE, Backtest
from edge.training.wording import FORECASTS, period_text, verdict

_WIDTH_PX, _LEFT_PX, _RIGHT_PX = 1100, 70, 1080
_LINE_PX, _CHART_PX, _PANEL_PX = 24, 150, 215
_DAYS_SHOWN = 7
_MOST_TICKS, _MOST_DATES = 5, 8
_MEASURED, _BAND = "measured", "band"
_LEGEND = {_MEASURED: "Measured", MODEL: FORECASTS[MODEL], _BAND: "Its 10-90 band", RULE: FORECASTS[RULE]}
_STYLE = f"""
text {{ font: 13px sans-serif; fill: #333 }}
.heading {{ font-size: 15px; font-weight: bold }}
.warning {{ fill: #b00020 }}
path {{ fill: none; stroke-linejoin: round; stroke-linecap: round }}
.grid {{ stroke: #e2e2e2 }}
.{_MEASURED} {{ stroke: #222 }}
.{MODEL} {{ stroke: #0072b2; stroke-width: 2 }}
.{_BAND} {{ fill: #0072b2; fill-opacity: 0.18 }}
.{RULE} {{ stroke: #d55e00; stroke-width: 1.4; stroke-dasharray: 4 3 }}
"""


@dataclass(frozen=True)
class _Chart:
    """Days run across it, and kW up."""

    top_px: float
    days: Sequence[date]
    ticks_kw: Floats

    def x_px(self, days: float) -> float:
        return _LEFT_PX + (_RIGHT_PX - _LEFT_PX) * days / len(self.days)

    def y_px(self, kw: float) -> float:
        return self.top_px + float(np.interp(kw, self.ticks_kw[[0, -1]], [_CHART_PX, 0]))

    def frame(self, title: str) -> Iterator[str]:
        yield _text(_LEFT_PX, self.top_px - 10, title)
        for kw in self.ticks_kw:
            yield _path("grid", f"M{_LEFT_PX},{self.y_px(kw):.1f}H{_RIGHT_PX}")
            yield _text(_LEFT_PX - 8, self.y_px(kw) + 4, f"{kw:g}", anchor="end")
        stride = math.ceil(len(self.days) / _MOST_DATES)
        for at in range(0, len(self.days), stride):
            yield _path("grid", f"M{self.x_px(at):.1f},{self.top_px}v{_CHART_PX + 5}")
            if 2 * (len(self.days) - at) >= stride:  # else the date would run off the edge
                yield _text(self.x_px(at) + 3, self.top_px + _CHART_PX + 18, str(self.days[at]))

    def line(self, style: str, values_kw: Floats) -> str:
        """Broken at each gap. A value between two gaps is a dot."""
        runs = " ".join(self._points(values_kw)).split("gap")
        return _path(style, "".join(f"M{run.strip()}h0" for run in runs if run.strip()))

    def band(self, low_kw: Floats, high_kw: Floats) -> str:
        return _path(_BAND, f"M{' '.join(self._points(low_kw) + self._points(high_kw)[::-1])}z")

    def _points(self, values_kw: Floats) -> list[str]:
        step_days = len(self.days) / values_kw.size
        return [
            "gap" if math.isnan(kw) else f"{self.x_px((at + 0.5) * step_days):.1f},{self.y_px(kw):.1f}"
            for at, kw in enumerate(values_kw.ravel())
        ]


def plot_svg(
    results: Mapping[Quantity, Backtest], days: Sequence[date], zone: tzinfo, warnings: Sequence[str]
) -> str:
    parts = [_text(_LEFT_PX, _LINE_PX, period_text(days, zone), "heading"), *_legend(2 * _LINE_PX)]
    y_px = 2 * _LINE_PX
    for warning in warnings:
        y_px += _LINE_PX
        parts.append(_text(_LEFT_PX, y_px, warning, "warning"))
    y_px += 2 * _LINE_PX
    for quantity, result in results.items():
        parts.append(_text(_LEFT_PX, y_px, verdict(quantity, result), "heading"))
        parts += _last_days(result, days, y_px + 36)
        parts += _daily_errors(result, days, y_px + 36 + _PANEL_PX)
        y_px += 2 * _PANEL_PX + _LINE_PX
    size = f'width="{_WIDTH_PX}" height="{y_px}" viewBox="0 0 {_WIDTH_PX} {y_px}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size}>',
            f'<title>Back-test</title><style>{_STYLE}</style><rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _legend(y_px: float) -> Iterator[str]:
    for at, (style, label) in enumerate(_LEGEND.items()):
        x_px = _LEFT_PX + 150 * at
        yield _path(style, f"M{x_px},{y_px - 10}h24v12h-24z" if style == _BAND else f"M{x_px},{y_px - 4}h24")
        yield _text(x_px + 30, y_px, label)


def _last_days(result: Backtest, days: Sequence[date], top_px: float) -> Iterator[str]:
    model_kw, rule_kw = (result.quantiles_kw[name][-_DAYS_SHOWN:] for name in (MODEL, RULE))
    measured_kw = result.measured_kw[-_DAYS_SHOWN:]
    chart = _Chart(top_px, days[-_DAYS_SHOWN:], _ticks_kw(model_kw, rule_kw[:, MIDDLE], measured_kw))
    yield from chart.frame("The last days, in kW")
    yield chart.band(model_kw[:, LOW], model_kw[:, HIGH])
    yield chart.line(_MEASURED, measured_kw)
    yield chart.line(RULE, rule_kw[:, MIDDLE])
    yield chart.line(MODEL, model_kw[:, MIDDLE])


def _daily_errors(result: Backtest, days: Sequence[date], top_px: float) -> Iterator[str]:
    errors_kw = {
        name: np.nanmean(abs(result.quantiles_kw[name][:, MIDDLE] - result.measured_kw), axis=1)
        for name in (RULE, MODEL)
    }
    chart = _Chart(top_px, days, _ticks_kw(*errors_kw.values()))
    means = " against ".join(f"{result.scores[name].mae_kw:.4g}" for name in (MODEL, RULE))
    yield from chart.frame(f"Mean absolute error of each day, in kW; over all, {means}")
    yield from (chart.line(name, each_kw) for name, each_kw in errors_kw.items())


def _ticks_kw(*series_kw: Floats) -> Floats:
    """Round numbers that enclose zero and every value."""
    values_kw = np.concatenate([[0.0], *(each.ravel() for each in series_kw)])
    low_kw, high_kw = np.nanmin(values_kw), np.nanmax(values_kw)
    if low_kw == high_kw:
        return np.array([0.0, 1.0])
    least_kw = (high_kw - low_kw) / _MOST_TICKS
    decade_kw = 10.0 ** math.floor(math.log10(least_kw))
    step_kw = next(each * decade_kw for each in (1, 2, 5, 10) if each * decade_kw >= least_kw)
    return np.arange(math.floor(low_kw / step_kw), math.ceil(high_kw / step_kw) + 1) * step_kw


def _path(style: str, outline: str) -> str:
    return f'<path class="{style}" d="{outline}"/>'


def _text(x_px: float, y_px: float, words: str, style: str = "", anchor: str = "start") -> str:
    return (
        f'<text x="{x_px:.1f}" y="{y_px:.1f}" class="{style}" text-anchor="{anchor}">{escape(words)}</text>'
    )
