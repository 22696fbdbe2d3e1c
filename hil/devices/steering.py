"""How a unit takes the writes of its Modbus profile: taking over, setpoints, and its reversion timer."""

import math
from collections.abc import Iterable, Set

from hil.devices.equipment import Equipment
from hil.devices.gauges import Gauges
from hil.devices.placement import Table
from hil.devices.registers import Cell, Memory, Register
from hil.devices.setpoints import Scales, Setpoint
from hil.plant import Unit


class Steering:
    def __init__(
        self, unit: Unit, equipment: Equipment, gauges: Gauges, profile: Table, unit_id: int, memory: Memory
    ) -> None:
        def registers(entries: Iterable[Table]) -> list[Register]:
            return [Register(keys, profile, unit_id) for keys in entries]

        self._unit, self._own_mode_kw, self._memory = unit, equipment.own_mode_kw, memory
        self._reversion: Table = profile.get("reversion", {})
        active, reactive = (
            registers(_sequence(profile["controls"].get(name))) for name in ("p_kw", "q_kvar")
        )
        enable, self._release = (registers(profile.get(key, ())) for key in ("enable", "release"))
        self._arm, self._disarm = (registers(self._reversion.get(key, ())) for key in ("arm", "disarm"))
        beats = registers([profile["heartbeat"]] if "heartbeat" in profile else [])
        self._heartbeat = beats[0] if beats else None
        self.writes = [*active, *reactive, *enable, *self._release, *self._arm, *self._disarm, *beats]
        self._scales = Scales(equipment, gauges, self.writes)
        self._active = Setpoint(active, self._scales, memory, equipment.min_kw)
        self._reactive = Setpoint(reactive, self._scales, memory, 0.0)
        self.setpoint_cells = self._active.cells | self._reactive.cells
        self._gates = self._conditions([*enable, *active])
        self._reactive_gates = self._conditions(reactive)
        self._timeout, self._safe = self._carrier("timeout_s"), self._carrier("safe_kw")
        # What a device keeps in flash is its power-on value.
        self._is_stored = "flash" in profile["controls"]["p_kw"]
        self._power_on()

    def _conditions(self, writes: list[Register]) -> list[Register]:
        """The fixed values that must hold. Of several for one register, the last is what stays."""
        fixed = {write.cells[0]: write for write in writes if "value" in write.keys}
        return [write for write in fixed.values() if self.setpoint_cells.isdisjoint(write.cells)]

    def _carrier(self, what: str) -> Register | None:
        return next((write for write in self.writes if write.keys.get("carries") == what), None)

    def _power_on(self) -> None:
        self._power_cycles, self._last_beat = self._unit.power_cycles, math.nan
        self._has_lapsed = self._is_in_control = False
        self._memory.update({cell: 0 for write in self.writes for cell in write.cells})
        self._unset(self._conditions(self._arm))
        self._let_go(self._unit.setpoint_kw, self._unit.setpoint_kvar)
        if self._reversion:
            self._unit.revert_after_s = math.inf

    def _unset(self, conditions: list[Register]) -> None:
        for write in conditions:
            write.store(self._memory, 0 if write.keys["value"] else 1)

    def _let_go(self, p_kw: float, q_kvar: float) -> None:
        """Leaves the registers as those of a device that nobody has taken over."""
        self._active.show(p_kw)
        self._reactive.show(q_kvar)
        self._unset([*self._gates, *self._reactive_gates])
        modes = [write.cells for write in (*self._gates, *self._active.directions)]
        for write in self._release:
            if write.cells in modes and "value" in write.keys:
                write.store(self._memory, write.keys["value"])
        self._is_in_control = False

    def tick(self) -> None:
        unit = self._unit
        if unit.power_cycles != self._power_cycles:
            stored = self._active.read() if self._is_stored and self._is_in_control else None
            if stored is None:
                self._power_on()
            else:
                self._power_cycles, unit.setpoint_kw = unit.power_cycles, stored
                self._reactive.show(unit.setpoint_kvar)
        if unit.has_reverted and not self._has_lapsed:
            if self._reversion and not self._safe:
                self._let_go(unit.revert_kw, 0.0)
            else:
                self._active.show(unit.revert_kw)
                self._reactive.show(0.0)
        self._has_lapsed = unit.has_reverted

    def take(self, cells: Set[Cell]) -> bool:
        """These have just been written. Returns False for a setpoint that is no number."""
        unit, had_lapsed = self._unit, self._has_lapsed
        p_kw = self._active.read() if self._all_hold(self._gates) else None
        if p_kw is not None and not math.isfinite(p_kw):
            return False
        if self._feeds(cells):
            unit.keep_alive()
        if self._reversion:
            self._set_timer(is_obeying=p_kw is not None)
        self._has_lapsed = unit.has_reverted
        if p_kw is None:
            if self._is_in_control:
                unit.setpoint_kw, unit.setpoint_kvar = self._own_mode_kw, 0.0
            self._is_in_control = False
        elif not unit.has_reverted:
            # Enabling acts on whatever the registers hold, and so does a heartbeat that comes back.
            resumes = (bool(self._gates) and not self._is_in_control) or had_lapsed
            if resumes or cells & self._active.cells:
                unit.command(p_kw, keeps_alive=False)
                self._is_in_control = True
            if self._reactive.cells:
                self._take_reactive(cells, resumes)
        return True

    def _take_reactive(self, cells: Set[Cell], resumes: bool) -> None:
        gates = self._reactive_gates
        if resumes or cells & self._reactive.cells.union(*(gate.cells for gate in gates)):
            q_kvar = self._reactive.read() if self._all_hold(gates) else None
            self._unit.setpoint_kvar = q_kvar if q_kvar and math.isfinite(q_kvar) else 0.0

    def _all_hold(self, gates: list[Register]) -> bool:
        """Disarming may move an enabling register to another mode in which the device obeys."""
        return all(
            self._holds(gate) or any(each.cells == gate.cells and self._holds(each) for each in self._disarm)
            for gate in gates
        )

    def _holds(self, write: Register) -> bool:
        return "value" in write.keys and write.holds(self._memory, write.keys["value"])

    def _feeds(self, cells: Set[Cell]) -> bool:
        if self._heartbeat is None:
            return bool(cells & self.setpoint_cells)
        if cells.isdisjoint(self._heartbeat.cells):
            return False
        before, self._last_beat = self._last_beat, self._heartbeat.raw_in(self._memory)
        return self._heartbeat.keys.get("carries") != "counter" or self._last_beat != before

    def _set_timer(self, is_obeying: bool) -> None:
        timeout_s = self._value(self._timeout) if self._timeout else self._reversion["timeout_s"]
        is_armed = all(map(self._holds, self._conditions(self._arm)))
        is_disarmed = bool(self._disarm) and all(map(self._holds, self._disarm))
        if not (is_obeying and is_armed and timeout_s > 0) or is_disarmed:
            timeout_s = math.inf
        if timeout_s != self._unit.revert_after_s:
            self._unit.keep_alive()
        self._unit.revert_after_s = timeout_s
        self._unit.revert_kw = self._value(self._safe) if self._safe else self._own_mode_kw

    def _value(self, write: Register) -> float:
        return write.raw_in(self._memory) * self._scales.of(write)


def _sequence(control: Table | None) -> list[Table]:
    if control is None:
        return []
    itself = control if control.keys() & {"value", "by_sign"} else {"carries": "setpoint", **control}
    return [*control.get("before", ()), itself, *control.get("after", ())]
