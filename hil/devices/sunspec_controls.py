"""Model 704's functions that set power, each with its enable and its reversion timer."""

import math
from collections.abc import Set

from hil.devices.equipment import Equipment
from hil.devices.registers import Cell, Memory
from hil.devices.sunspec_models import Model
from hil.plant import Unit

_EXPONENTS = {"WMaxLimPct": -2, "WSet": 0, "VarSet": 0}
_MODES = {"WSet": "WATTS", "VarSet": "VARS"}  # the only ones that it obeys in


class _Function:
    def __init__(self, model: Model, name: str, worth: float, own_mode: float, memory: Memory) -> None:
        """`worth` is the kW or kvar in one of the setpoint's units."""
        self.name, self._own_mode, self._memory = name, own_mode, memory
        self._worth = worth * 10.0 ** _EXPONENTS[name]
        self._mode = model.code(f"{name}Mod", _MODES[name]) if name in _MODES else None
        endings = ["", "Ena", "Rvrt", "EnaRvrt", "RvrtTms", *(["Mod"] if name in _MODES else [])]
        self._points = {ending: model.points[name + ending] for ending in endings}
        self.cells = {cell for point in self._points.values() for cell in point.cells}
        self.setpoint_cells = set(self._points[""].cells)
        self.feeding_cells = self.setpoint_cells.union(
            *(self._points[each].cells for each in ("Ena", "RvrtTms"))
        )
        self.power_on()

    def power_on(self) -> None:
        self.lapses_at_s = math.inf
        self._memory.update(dict.fromkeys(self.cells, 0))
        for ending in ("", "Rvrt"):
            self._points[ending].store(self._memory, self._own_mode / self._worth if self._worth else 0)

    def _raw(self, ending: str) -> float:
        return self._points[ending].raw_in(self._memory)

    def _outcome(self, setpoint: str, enable: str) -> float | None:
        obeys = self._raw(enable) == 1 and (self._mode is None or self._raw("Mod") == self._mode)
        return self._raw(setpoint) * self._worth if obeys else None

    @property
    def value(self) -> float | None:
        """None while the device is in its own mode."""
        return self._outcome("", "Ena")

    @property
    def reverts_to(self) -> float:
        value = self._outcome("Rvrt", "EnaRvrt")
        return self._own_mode if value is None else value

    @property
    def timeout_s(self) -> float:
        return math.inf if self.value is None else self._raw("RvrtTms") or math.inf

    def lapse(self) -> None:
        self.lapses_at_s = math.inf
        for ending in ("", "Ena"):
            self._points[ending].store(self._memory, self._raw(f"{ending}Rvrt"))


class Controls:
    """A limit for PV or a setpoint for a battery, and a reactive setpoint."""

    def __init__(self, unit: Unit, equipment: Equipment, model: Model, memory: Memory) -> None:
        self._unit, self._equipment = unit, equipment
        is_limit = equipment.table.get("kind") == "pv"
        name, worth_kw = ("WMaxLimPct", equipment.rating_kw / 100) if is_limit else ("WSet", 0.001)
        self._active = _Function(model, name, worth_kw, equipment.own_mode_kw, memory)
        self._reactive = _Function(model, "VarSet", 0.001, 0.0, memory)
        self._functions = self._active, self._reactive
        self.cells = self._active.cells | self._reactive.cells
        self._power_cycles, self._is_in_control = unit.power_cycles, False

    def values(self) -> dict[str, float]:
        """Of the points that are only read."""
        values: dict[str, float] = {}
        for function in self._functions:
            left_s = max(function.lapses_at_s - self._equipment.now_s, 0.0)
            values[f"{function.name}RvrtRem"] = math.ceil(left_s) if math.isfinite(left_s) else 0
            values[f"{function.name}_SF"] = _EXPONENTS[function.name]
        return values

    def take(self, cells: Set[Cell]) -> None:
        unit, active = self._unit, self._active
        for function in self._functions:
            if cells & function.feeding_cells:
                function.lapses_at_s = self._equipment.now_s + function.timeout_s
        if cells & active.feeding_cells:
            unit.keep_alive()
        if cells & active.cells:
            unit.revert_after_s, unit.revert_kw = active.timeout_s, active.reverts_to
            if (p_kw := active.value) is None and self._is_in_control:
                unit.setpoint_kw = self._equipment.own_mode_kw
            elif p_kw is not None and (cells & active.setpoint_cells or not self._is_in_control):
                unit.command(p_kw)
            self._is_in_control = p_kw is not None
        if cells & self._reactive.cells:
            unit.setpoint_kvar = self._reactive.value or 0.0

    def tick(self) -> None:
        unit = self._unit
        if unit.power_cycles != self._power_cycles:
            self._power_cycles, self._is_in_control, unit.revert_after_s = unit.power_cycles, False, math.inf
            for function in self._functions:
                function.power_on()
        if unit.has_reverted and math.isfinite(self._active.lapses_at_s):
            self._active.lapse()
            self._is_in_control = self._active.value is not None
        if self._equipment.now_s >= self._reactive.lapses_at_s:
            self._reactive.lapse()
            unit.setpoint_kvar = self._reactive.value or 0.0
