"""Lays out the bars that show each device's mode. Devices with one history share a bar."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from hil.report.axes import WIDTHS_PX, TimeAxis
from hil.trial.result import Result

MEANINGS = {
    "PLAN": "follows a signed plan",
    "HOLD": "follows a plan past its permit, as signed",
    "DEFAULT": "sent to its default",
    "SAFE": "sent to its safe value",
    "STOP": "stopped",
}
_LEAST_WIDTH_PCT = 0.3


class Span(NamedTuple):
    from_pct: float
    width_pct: float
    mode: str | None

    @property
    def style(self) -> str:
        if self.mode is None:
            return "unheard"
        return f"mode-{self.mode.lower()}" if self.mode in MEANINGS else "mode-other"

    @property
    def label(self) -> str:
        return "Unheard" if self.mode is None else self.mode

    @property
    def layouts(self) -> list[str]:
        """Those in which its label fits."""
        needs_px = 8 * len(self.label) + 4
        return [name for name, width_px in WIDTHS_PX.items() if self.width_pct * width_px / 100 >= needs_px]


class Bar(NamedTuple):
    devices: list[str]
    spans: Sequence[Span]


def mode_bars(result: Result, time: TimeAxis) -> list[Bar]:
    alike: dict[tuple[Span, ...], list[str]] = {}
    for device, changes in result.modes.items():
        alike.setdefault(_spans(changes, time), []).append(device)
    return [Bar(devices, spans) for spans, devices in alike.items()]


def mode_keys(bars: Sequence[Bar]) -> dict[str, str]:
    """The style of each mode that is shown, by its label."""
    styles = {span.mode: span.style for bar in bars for span in bar.spans}
    labels: dict[str | None, str] = {mode: f"{mode}: {meaning}" for mode, meaning in MEANINGS.items()}
    labels[None] = "Unheard: the gateway was down, or out of reach"
    return {labels.get(mode, str(mode)): styles[mode] for mode in [*labels, *styles] if mode in styles}


def _spans(changes: Sequence[tuple[float, str | None]], time: TimeAxis) -> tuple[Span, ...]:
    told = sorted(changes, key=lambda change: change[0])
    if not told or told[0][0] > 0:
        told.insert(0, (0.0, None))
    starts = [next(same) for _, same in groupby(told, key=lambda change: change[1])]
    ends_s = [at_s for at_s, _ in starts[1:]] + [time.end_s]
    spans: dict[Span, None] = {}
    for (from_s, mode), to_s in zip(starts, ends_s, strict=True):
        if to_s > 0:
            from_pct = min(round(time.place_pct(from_s), 1), 100 - _LEAST_WIDTH_PCT)
            width_pct = max(round(time.place_pct(to_s) - from_pct, 1), _LEAST_WIDTH_PCT)
            spans[Span(from_pct, width_pct, mode)] = None
    # The briefest are drawn last, so that no neighbour covers them.
    return tuple(sorted(spans, key=lambda span: -span.width_pct))
