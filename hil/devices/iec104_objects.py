"""One device's information objects in a c104 station."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import c104

from hil.devices.equipment import Equipment, guess
from hil.devices.formulas import Formulas
from hil.devices.placement import Placement, Table, Unservable
from hil.devices.registers import raw_keys
from hil.switchgear import Switch

_MONITORED = {
    "single": c104.Type.M_SP_NA_1,
    "double": c104.Type.M_DP_NA_1,
    "step": c104.Type.M_ST_NA_1,
    "bits": c104.Type.M_BO_NA_1,
    "normalized": c104.Type.M_ME_NA_1,
    "scaled": c104.Type.M_ME_NB_1,
    "float": c104.Type.M_ME_NC_1,
}
_COMMANDS = {  # without a time tag, and with one
    "single": (c104.Type.C_SC_NA_1, c104.Type.C_SC_TA_1),
    "double": (c104.Type.C_DC_NA_1, c104.Type.C_DC_TA_1),
    "normalized": (c104.Type.C_SE_NA_1, c104.Type.C_SE_TA_1),
    "scaled": (c104.Type.C_SE_NB_1, c104.Type.C_SE_TB_1),
    "float": (c104.Type.C_SE_NC_1, c104.Type.C_SE_TC_1),
}
_RANGES = {
    "single": (0, 1),
    "double": (0, 3),
    "step": (-64, 63),
    "bits": (0, 2**32 - 1),
    "normalized": (-1, 1 - 2**-15),
    "scaled": (-(2**15), 2**15 - 1),
    "float": (-3.4e38, 3.4e38),
}
_DOUBLES = (c104.Double.INTERMEDIATE, c104.Double.OFF, c104.Double.ON, c104.Double.INDETERMINATE)
_INFORMATION: dict[str, Callable[[float, c104.Quality], c104.Information]] = {
    "single": lambda raw, quality: c104.SingleInfo(bool(raw), quality),
    "double": lambda raw, quality: c104.DoubleInfo(_DOUBLES[int(raw)], quality),
    "step": lambda raw, quality: c104.StepInfo(c104.Int7(int(raw)), False, quality),
    "bits": lambda raw, quality: c104.BinaryInfo(c104.Byte32(int(raw)), quality),
    "normalized": lambda raw, quality: c104.NormalizedInfo(c104.NormalizedFloat(float(raw)), quality),
    "scaled": lambda raw, quality: c104.ScaledInfo(c104.Int16(int(raw)), quality),
    "float": lambda raw, quality: c104.ShortInfo(float(raw), quality),
}
_SENDS_PER_AGE = 5


class Objects:
    def __init__(self, equipment: Equipment, placement: Placement, server: c104.Server) -> None:
        self.equipment, self._server, self._placement = equipment, server, placement
        station = server.get_station(placement.unit_id) or server.add_station(placement.unit_id)
        assert station is not None
        self._station, self._loop = station, asyncio.get_running_loop()
        profile = placement.profile
        self._formulas = Formulas(profile["points"])
        self._monitored = {
            name: (keys, self._add(keys, _MONITORED[keys["type"]]))
            for name, keys in profile["points"].items()
            if "address" in keys
        }
        for name, keys in profile.get("controls", {}).items():
            self._add_control(name, keys)
        self._shown: dict[str, tuple[float, c104.Quality]] = {}
        self._due_s: dict[str, float] = {}
        self._unsent: set[str] = set()
        self._power_cycles = equipment.unit.power_cycles if equipment.unit else 0

    def _add(self, keys: Table, kind: c104.Type, **options: Any) -> c104.Point:
        placement = self._placement
        address = keys["address"] + placement.table.get("address_offset", 0)
        is_free = self._station.get_point(address) is None
        if not is_free or (point := self._station.add_point(address, kind, **options)) is None:
            fault = f"needs object {address} of station {placement.unit_id}, which is taken"
            raise Unservable(f"{placement.name} {fault}; give it another unit or address_offset")
        return point

    def _add_control(self, name: str, keys: Table) -> None:
        # c104 calls this on a thread of its own, and insists on these names and annotations.
        def receive(
            point: c104.Point, previous_info: c104.Information, message: c104.IncomingMessage
        ) -> c104.ResponseState:
            is_order = message.cot == c104.Cot.ACTIVATION and not (message.is_test or message.is_negative)
            raw = _raw_command(keys["type"], message.info.value)
            if not (is_order and self.equipment.device.online and math.isfinite(raw)):
                return c104.ResponseState.FAILURE
            self._loop.call_soon_threadsafe(self._obey, name, keys, raw)
            return c104.ResponseState.SUCCESS

        mode = c104.CommandMode.SELECT_AND_EXECUTE if keys.get("select", True) else c104.CommandMode.DIRECT
        kind = _COMMANDS[keys["type"]][keys.get("time_tag", False)]
        self._add(keys, kind, command_mode=mode).on_receive(receive)

    def _obey(self, name: str, keys: Table, raw: float) -> None:
        device, unit = self.equipment.device, self.equipment.unit
        if name == "position" and isinstance(device, Switch):
            device.command("closed" if bool(raw) != keys.get("inverted", False) else "open")
        elif name == "p_kw" and unit:
            unit.command(raw * keys.get("scale", 1))
        elif name == "q_kvar" and unit:
            unit.setpoint_kvar = raw * keys.get("scale", 1)

    def tick(self) -> None:
        """Takes the plant's values, and notes those that have changed or are sent cyclically."""
        equipment, now_s = self.equipment, self._loop.time()
        equipment.count_energy()
        values = self._formulas.work_back(equipment.values())
        for name, (keys, point) in self._monitored.items():
            value = values.get(name, guess(name, values)) if equipment.device.online else math.nan
            shown = _raw_and_quality(keys, value)
            if shown != self._shown.get(name) or now_s >= self._due_s[name]:
                point.info = _INFORMATION[keys["type"]](*shown)
                self._shown[name] = shown
                self._due_s[name] = now_s + keys.get("max_age_s", math.inf) / _SENDS_PER_AGE
                self._unsent.add(name)

    def doubt(self) -> None:
        """What was last sent may not have gone out."""
        self._unsent.update(self._monitored)

    def send(self) -> int:
        """Returns the number of frames that it has queued, at the least."""
        by_type = defaultdict(list)
        while self._unsent:
            _, point = self._monitored[self._unsent.pop()]
            by_type[point.type].append(point)
        for points in by_type.values():
            self._server.transmit_batch(c104.Batch(c104.Cot.SPONTANEOUS, points))
        unit = self.equipment.unit
        if unit and unit.online and unit.power_cycles != self._power_cycles:
            self._power_cycles = unit.power_cycles
            self._station.signal_initialized(c104.Coi.LOCAL_POWER_ON)
        return len(by_type)


def _raw_command(kind: str, value: Any) -> float:
    """1 is on, and NaN is a double command that is neither on nor off."""
    if kind == "double":
        return {c104.Double.OFF: 0.0, c104.Double.ON: 1.0}.get(value, math.nan)
    return float(int(value) if kind == "scaled" else value)


def _raw_and_quality(keys: Table, value: float) -> tuple[float, c104.Quality]:
    if "map" in keys:
        raw: float = next(
            (raw for raw, meaning in raw_keys(keys["map"]).items() if meaning == value), math.nan
        )
    else:
        raw = (value - keys.get("offset", 0)) / keys.get("scale", 1)
    if not math.isfinite(raw):
        return 0, c104.Quality.Invalid
    if keys["type"] not in ("normalized", "float"):
        raw = round(raw)
    lowest, highest = _RANGES[keys["type"]]
    if lowest <= raw <= highest:
        return raw, c104.Quality()
    has_overflow_bit = keys["type"] not in ("single", "double")
    return min(max(raw, lowest), highest), c104.Quality.Overflow if has_overflow_bit else c104.Quality.Invalid
