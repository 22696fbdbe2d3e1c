"""Chooses what a trial's plots show, and which signals share one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hil.report.words import some
from hil.trial.result import Result
from hil.trial.signals import QUANTITIES, Quantity

DEAD_PU = 0.05
_GRID = "grid"
_MOST_LINES = 6  # that colours can tell apart
_MOST_DEVICE_PLOTS = 6
_MOST_PICKED = 3  # out of a crowd, to be drawn by name
_KINDS = {"battery": "Batteries", "pv": "PV", "load": "Loads"}

# A smaller change is noise: it earns no plot, and no plot is magnified to show it.
LEAST_CHANGE = {
    "p_kw": 1.0,
    "setpoint_kw": 1.0,
    "q_kvar": 1.0,
    "soc_pct": 0.5,
    "frequency_hz": 0.02,
    "voltage_pu": 0.005,
    "current_a": 1.0,
    "top_oil_c": 0.5,
    "hot_spot_c": 0.5,
    "closed": 0.5,
    "commands": 1.0,
}


class Line(NamedTuple):
    """One signal, or the range that several cover."""

    label: str
    signals: Sequence[str]
    is_setpoint: bool = False


@dataclass
class Panel:
    title: str
    quantity: str
    lines: list[Line]
    height_px: int = 120
    note: str = ""
    members: list["Panel"] = field(default_factory=list)  # of a crowd of devices, one by one


def subject_of(signal: str) -> str:
    return signal.rpartition(".")[0]


def quantity_of(signal: str) -> str:
    return signal.rpartition(".")[2]


def described(quantity: str) -> Quantity:
    return QUANTITIES.get(quantity, Quantity(quantity, ""))


def choose_panels(result: Result) -> list[Panel]:
    return _Chooser(result).panels() if len(result.trace.times_s) else []


class _Chooser:
    def __init__(self, result: Result) -> None:
        self._result, self._values = result, result.trace.signals
        checked = [check.band.signal for check in result.checks if check.band]
        self._checked, self._asked = set(checked), {band.signal for band in result.asked}
        self._signals = list(dict.fromkeys([*self._values, *checked]))

    def panels(self) -> list[Panel]:
        panels = self._power()
        for quantity in dict.fromkeys(["voltage_pu", *QUANTITIES, *map(quantity_of, self._signals)]):
            if quantity not in ("p_kw", "setpoint_kw"):
                panels += self._other(quantity)
        return panels

    def _power(self) -> list[Panel]:
        powers = (each for each in self._signals if quantity_of(each) in ("p_kw", "setpoint_kw"))
        names = list(dict.fromkeys(map(subject_of, powers)))
        panels = []
        if _GRID in names:
            names.remove(_GRID)
            panels.append(Panel("Power at the connection point", "p_kw", self._power_lines([_GRID]), 190))
        if len(names) <= _MOST_DEVICE_PLOTS:
            return panels + [self._device(name) for name in names]
        alone = [name for name in names if self._checked & {f"{name}.p_kw", f"{name}.setpoint_kw"}]
        panels += [self._device(name) for name in alone]
        kinds = {wire.device: wire.kind for wire in self._result.wiring}
        crowds: dict[str, list[str]] = {}
        for name in names:
            if name not in alone:
                crowds.setdefault(kinds.get(name, ""), []).append(name)
        for kind, crowd in crowds.items():
            if len(crowd) <= 2:
                panels += [self._device(name) for name in crowd]
            else:
                members = [Panel(name, "p_kw", self._power_lines([name]), 36) for name in crowd]
                title = f"{_KINDS.get(kind, kind or 'Other devices')}: active power"
                panels.append(Panel(title, "p_kw", self._power_lines(crowd), 140, some(crowd), members))
        return panels

    def _device(self, name: str) -> Panel:
        return Panel(f"{name}: active power", "p_kw", self._power_lines([name]))

    def _power_lines(self, names: Sequence[str]) -> list[Line]:
        lines = []
        for quantity, label in (("p_kw", "Measured"), ("setpoint_kw", "Setpoint")):
            if signals := [each for name in names if (each := f"{name}.{quantity}") in self._signals]:
                spread = f", range of {len(signals)}" if len(signals) > 1 else ""
                lines.append(Line(label + spread, signals, quantity == "setpoint_kw"))
        return lines

    def _other(self, quantity: str) -> list[Panel]:
        name = described(quantity).name
        signals = [each for each in self._signals if quantity_of(each) == quantity]
        # A band or an order is drawn with its own signal alone, or it would seem to bind the others.
        alone = [each for each in signals if each in self._checked]
        asked = [each for each in signals if each in self._asked and each not in alone]
        alone += asked if len(asked) <= _MOST_DEVICE_PLOTS else []
        rest = [each for each in signals if each not in alone and self._is_of_note(each)]
        if quantity == "closed":
            alone, rest = alone + rest, []
        height_px = {"closed": 50, "commands": 60}.get(quantity, 120)
        panels = [
            Panel(f"{subject_of(each)}: {name.lower()}", quantity, [Line("Measured", [each])], height_px)
            for each in alone
        ]
        if rest:
            named = rest if len(rest) <= _MOST_LINES else self._picked(quantity, rest)
            lines = [Line(subject_of(each), [each]) for each in named]
            crowd = [] if named is rest else [Line(f"Range of all {len(rest)}", rest)]
            panels.append(Panel(f"{name} elsewhere" if alone else name, quantity, crowd + lines, 140))
        return panels

    def _is_of_note(self, signal: str) -> bool:
        quantity = quantity_of(signal)
        if quantity == "voltage_pu" or signal in self._asked:
            return True
        low, high = self._extent(signal)
        return quantity != "commands" and high - low >= LEAST_CHANGE.get(quantity, math.ulp(0))

    def _extent(self, signal: str, above: float = -math.inf) -> tuple[float, float]:
        values = self._values[signal]
        has_value = np.isfinite(values) & (values > above)
        low = values.min(where=has_value, initial=math.inf)
        return float(low), float(values.max(where=has_value, initial=-math.inf))

    def _picked(self, quantity: str, signals: Sequence[str]) -> list[str]:
        """Those that came nearest to their ratings; else the one that went highest, and the lowest."""
        extents = {each: self._extent(each) for each in signals}
        loadings = [
            (extents[limit.signal][1] / limit.value, limit.signal)
            for limit in self._result.limits
            if limit.signal in extents and limit.value > 0
        ]
        if loadings and quantity in ("current_a", "top_oil_c", "hot_spot_c"):
            return list(dict.fromkeys(each for _, each in sorted(loadings, reverse=True)))[:_MOST_PICKED]
        picked = [max(signals, key=lambda each: extents[each][1])]
        if quantity == "voltage_pu":  # a dead bus must not hide the lowest of the live ones
            picked.append(min(signals, key=lambda each: self._extent(each, above=DEAD_PU)[0]))
        return list(dict.fromkeys([*picked, min(signals, key=lambda each: extents[each][0])]))
