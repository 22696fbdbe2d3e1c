"""A Modbus device with the registers that its profile lists."""

import re
from collections.abc import Mapping, Set

from hil.devices.equipment import Equipment
from hil.devices.gauges import Gauges
from hil.devices.placement import Placement, Table
from hil.devices.registers import Cell, Memory, Register
from hil.devices.station import Station
from hil.devices.steering import Steering
from hil.switchgear import End, Switch

_ENDS: tuple[End, End] = ("open", "closed")


class ProfiledStation(Station):
    def __init__(self, equipment: Equipment, placement: Placement, memory: Memory) -> None:
        super().__init__(equipment)
        firmware, unit_id = _firmware(placement), placement.unit_id
        profile = _revised(placement.profile, firmware)
        self.gauges = Gauges(equipment, profile, unit_id, firmware)
        self.longest_read_words = profile.get("max_read_words", self.longest_read_words)
        self._memory = memory
        self._steering: Steering | None = None
        self._position: Register | None = None
        writes: list[Register] = []
        if equipment.unit and "p_kw" in profile["controls"]:
            self._steering = Steering(equipment.unit, equipment, self.gauges, profile, unit_id, memory)
            writes = self._steering.writes
            self.own_cells |= self._steering.setpoint_cells
        elif isinstance(equipment.device, Switch) and "position" in profile["controls"]:
            self._position = Register(profile["controls"]["position"], profile, unit_id)
            self._position.store(memory, 0)
            writes = [self._position]
            self.own_cells.update(self._position.cells)
        self.writable = {cell for write in writes for cell in write.cells}
        self.only_function_16 = self.writable - {
            write.cells[0]
            for write in writes
            if len(write.cells) == 1 and write.keys.get("function", profile.get("write_function")) != 16
        }
        self.cells = self.writable.union(*(point.cells for point in self.gauges.registers.values()))
        if (power := self.gauges.registers.get("p_kw")) is not None:
            self.own_cells.update(power.cells)

    def shown(self) -> Mapping[Cell, int | None]:
        return self.gauges.shown()

    def take(self, cells: Set[Cell]) -> bool:
        if self._steering:
            return self._steering.take(cells)
        if (control := self._position) and isinstance(switch := self.equipment.device, Switch):
            ends = [end for end in _ENDS if control.holds(self._memory, control.keys[end])]
            for end in ends:
                switch.command(end)
            return bool(ends)
        return True

    def tick(self) -> None:
        super().tick()
        if self._steering:
            self._steering.tick()


def _version(firmware: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", firmware)]


def _firmware(placement: Placement) -> str:
    """The site file's, or else the newest if the device can tell its version. Empty if unknown."""
    profile = placement.profile
    known = [
        each["from_firmware"] for each in profile.get("revisions", ()) if "firmware" in profile["points"]
    ]
    return str(placement.table.get("firmware") or max(known, key=_version, default=""))


def _revised(profile: Table, firmware: str) -> Table:
    parts = {key: dict(profile.get(key, {})) for key in ("points", "controls")}
    for revision in sorted(profile.get("revisions", ()), key=lambda each: _version(each["from_firmware"])):
        if _version(revision["from_firmware"]) <= _version(firmware):
            for key, entries in parts.items():
                entries.update(revision.get(key, {}))
    return {**profile, **parts}
