"""The points of a Modbus profile, filled from the plant."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from hil.devices.equipment import Equipment, guess
from hil.devices.formulas import Formulas
from hil.devices.placement import Table
from hil.devices.registers import Cell, Register, raw_keys

_EXPONENTS = range(-3, 11)
_HEALTHY_STATES = ("ok", "on", "on grid", "normal", "producing", "running")


class Gauges:
    def __init__(self, equipment: Equipment, profile: Table, unit_id: int, firmware: str) -> None:
        self._equipment = equipment
        self._formulas = Formulas(profile["points"])
        self.registers = {
            name: Register(point, profile, unit_id, profile.get("table", "holding"))
            for name, point in profile["points"].items()
            if "address" in point
        }
        self.constants: dict[str, float] = {}
        self._texts: dict[str, str] = {}
        self._scaled_by: dict[str, list[str]] = {}
        for name, register in self.registers.items():
            if factor := register.keys.get("scale_factor"):
                self._scaled_by.setdefault(factor, []).append(name)
            if name == "firmware" and firmware:
                self._fix(name, firmware)
            elif expected := register.keys.get("expect"):
                self._fix(name, _example(expected[0]))
            elif register.type == "text":
                self._fix(name, "simulated")
            elif states := raw_keys(register.keys.get("enum", {})):
                healthy = [raw for raw, label in states.items() if str(label) in _HEALTHY_STATES]
                self._fix(name, (healthy or list(states))[0] * register.scale)

    def agree_with(self, neighbours: Sequence["Gauges"]) -> None:
        """Profiles that share an identity register must all find their device in it."""
        for name, register in self.registers.items():
            if "expect" not in register.keys or name == "firmware":
                continue
            expectations = [
                other.keys["expect"]
                for neighbour in neighbours
                for other in neighbour.registers.values()
                if other.cells == register.cells and "expect" in other.keys
            ]
            examples = [_example(each) for expected in expectations for each in expected]
            fitting = [each for each in examples if all(_fits(each, expected) for expected in expectations)]
            if fitting:
                self._fix(name, fitting[0])

    def _fix(self, name: str, value: str | float) -> None:
        if self.registers[name].type == "text":
            self._texts[name] = str(value)
        else:
            self.constants[name] = float(value)

    def values(self) -> dict[str, float]:
        values = self._formulas.work_back(self.constants | self._equipment.values())
        for name in self.registers.keys() - values.keys() - self._scaled_by.keys():
            values[name] = guess(name, values)
        for factor, names in self._scaled_by.items():
            if factor not in values:
                values[factor] = max(finest_exponent(self.registers[name], values[name]) for name in names)
        return values

    def shown(self) -> Mapping[Cell, int | None]:
        """None stands for the words of a point that has no value, and no pattern to say so."""
        values = self.values()
        shown: dict[Cell, int | None] = {}
        for name, register in self.registers.items():
            if name in self._texts:
                words: Sequence[int] | None = register.words_of_text(self._texts[name])
            else:
                words = register.words_of(values[name], values.get(register.keys.get("scale_factor", ""), 0))
            for at, cell in enumerate(register.cells):
                before = shown.get(cell, 0)  # masked points share a word
                shown[cell] = None if words is None or before is None else before | words[at]
        return shown


def finest_exponent(register: Register, value: float) -> int:
    size = abs(value / register.scale) if math.isfinite(value) else 0.0
    return next((each for each in _EXPONENTS if size / 10.0**each < register.highest - 1), _EXPONENTS[-1])


def _example(expected: Any) -> Any:
    return expected.replace("*", "").replace("?", "0") if isinstance(expected, str) else expected


def _fits(value: Any, expected: Sequence[Any]) -> bool:
    return any(fnmatchcase(str(value), each) if isinstance(each, str) else value == each for each in expected)
