"""The SunSpec chain of one unit id: an inverter, meters, or both."""

import math
from collections.abc import Mapping, Sequence, Set

from hil.devices.equipment import Equipment
from hil.devices.placement import Placement, Unservable
from hil.devices.registers import Cell, Memory
from hil.devices.station import Station
from hil.devices.sunspec_controls import Controls
from hil.devices.sunspec_models import Model
from hil.plant import Plant

_BASE = 40_000
_MARKER, _END = (0x5375, 0x6E53), (0xFFFF, 0)  # "SunS", and a model of no length
_COMMON, _METER, _MEASUREMENTS, _CAPACITY, _CONTROLS, _STORAGE = 1, 203, 701, 702, 704, 713
_MODELS = {
    "meter": (_METER,),
    "watched": (_MEASUREMENTS,),
    "pv": (_MEASUREMENTS, _CAPACITY, _CONTROLS),
    "battery": (_MEASUREMENTS, _CAPACITY, _CONTROLS, _STORAGE),
}
_KILO = 1000


def chain_of(plant: Plant, placements: Sequence[Placement], memory: Memory) -> list[Station]:
    """The placements share a unit id."""
    in_order = _in_order(placements)
    unit_id, address = in_order[0].unit_id, _BASE + len(_MARKER)
    frame: Memory = {}  # what any of them answers for
    models_of = []
    for placement in in_order:
        common = Model(_COMMON, unit_id, address)  # each device of a chain begins with one
        nameplate = {"Mn": "Simulated", "Md": _role(placement), "SN": placement.name}
        frame |= common.shown({**nameplate, "Vr": placement.table.get("firmware", "1.0"), "DA": unit_id})
        address = common.stop
        models = {}
        for model_id in _MODELS[_role(placement)]:
            models[model_id] = Model(model_id, unit_id, address)
            address = models[model_id].stop
        models_of.append(models)
    for start, words in ((_BASE, _MARKER), (address, _END)):
        frame |= {Cell(unit_id, "holding", start + at): word for at, word in enumerate(words)}
    return [
        _SunSpecStation(Equipment(plant, placement), frame, models, memory)
        for placement, models in zip(in_order, models_of, strict=True)
    ]


def _role(placement: Placement) -> str:
    kind: str = placement.table.get("kind", "meter")
    if kind not in ("meter", "pv", "battery"):
        raise Unservable(
            f"{placement.name} is a {kind}, which SunSpec has no model for; give it another profile"
        )
    return "watched" if kind == "meter" and placement.profile.get("meter") == "inverter" else kind


def _in_order(placements: Sequence[Placement]) -> list[Placement]:
    inverters = [each for each in placements if _role(each) != "meter"]
    meters = sorted((each for each in placements if _role(each) == "meter"), key=_meter_number)
    if len(inverters) > 1:
        names = " and ".join(each.name for each in inverters)
        raise Unservable(f"{names} are inverters in one SunSpec chain; give each its own unit")
    for number, meter in enumerate(meters, 1):
        if _meter_number(meter) != number:
            raise Unservable(
                f"{meter.name} is meter {number} of its chain; give its profile meter = {number}"
            )
    return inverters + meters


def _meter_number(placement: Placement) -> int:
    return int(placement.profile.get("meter", 1))


class _SunSpecStation(Station):
    def __init__(self, equipment: Equipment, frame: Memory, models: dict[int, Model], memory: Memory) -> None:
        super().__init__(equipment)
        self._frame, self._models = frame, models
        self.own_cells = {cell for model in models.values() for cell in model.cells}
        self.cells = self.own_cells | frame.keys()
        self._controls: Controls | None = None
        if equipment.unit and _CONTROLS in models:
            self._controls = Controls(equipment.unit, equipment, models[_CONTROLS], memory)
            self.writable = self._controls.cells

    def shown(self) -> Mapping[Cell, int | None]:
        shown, values = dict(self._frame), self.equipment.values()
        for model_id, model in self._models.items():
            shown |= model.shown(self._points_of(model_id, values))
        return shown

    def _points_of(self, model_id: int, values: dict[str, float]) -> Mapping[str, float]:
        if model_id == _METER:
            return _meter_points(values)
        if model_id == _MEASUREMENTS:
            return _inverter_points(values, self._models[model_id])
        if model_id == _CAPACITY:
            return self._capacity_points(values)
        if model_id == _STORAGE:
            rated_wh, soc_pct = _KILO * self.equipment.table.get("capacity_kwh", math.nan), values["soc_pct"]
            state = self._models[model_id].code("Sta", "OK")
            return {"WHRtg": rated_wh, "WHAvail": rated_wh * soc_pct / 100, "SoC": soc_pct, "Sta": state}
        return self._controls.values() if self._controls else {}

    def _capacity_points(self, values: dict[str, float]) -> dict[str, float]:
        equipment = self.equipment
        points_k = {
            "WMaxRtg": equipment.rating_kw,
            "WMax": equipment.rating_kw,
            "VarMaxInjRtg": equipment.table.get("max_kvar", 0),
            "VarMaxAbsRtg": -equipment.table.get("min_kvar", 0),
        }
        if _STORAGE in self._models:
            points_k |= {"WChaRteMaxRtg": -equipment.min_kw, "WChaRteMax": values["max_charge_kw"]}
            points_k |= {"WDisChaRteMaxRtg": equipment.max_kw, "WDisChaRteMax": values["max_discharge_kw"]}
        return {name: _KILO * value for name, value in points_k.items()}

    def take(self, cells: Set[Cell]) -> bool:
        if self._controls:
            self._controls.take(cells)
        return True

    def tick(self) -> None:
        super().tick()
        if self._controls:
            self._controls.tick()


def _meter_points(values: dict[str, float]) -> dict[str, float]:
    """Import is positive."""
    return {
        "W": -_KILO * values["p_kw"],
        "VAR": -_KILO * values["q_kvar"],
        "Hz": values["frequency_hz"],
        "A": 3 * values["current_a"],
        **dict.fromkeys(("AphA", "AphB", "AphC"), values["current_a"]),
        **dict.fromkeys(("PPV", "PhVphAB", "PhVphBC", "PhVphCA"), values["voltage_v"]),
        **dict.fromkeys(("PhV", "PhVphA", "PhVphB", "PhVphC"), values["voltage_v"] / math.sqrt(3)),
        "TotWhExp": _KILO * values["export_kwh"],
        "TotWhImp": _KILO * values["import_kwh"],
        "Evt": 0,
    }


def _inverter_points(values: dict[str, float], model: Model) -> dict[str, float]:
    symbols = {"ACType": "THREE_PHASE", "St": "ON", "ConnSt": "CONNECTED"}
    symbols["InvSt"] = "RUNNING" if values["available"] else "FAULT"
    return {
        **{name: model.code(name, symbol) for name, symbol in symbols.items()},
        "W": _KILO * values["p_kw"],
        "Var": _KILO * values["q_kvar"],
        "Hz": values["frequency_hz"],
        "A": 3 * values["current_a"],
        **dict.fromkeys(("AL1", "AL2", "AL3"), values["current_a"]),
        **dict.fromkeys(("LLV", "VL1L2", "VL2L3", "VL3L1"), values["voltage_v"]),
        **dict.fromkeys(("LNV", "VL1", "VL2", "VL3"), values["voltage_v"] / math.sqrt(3)),
        "TotWhInj": _KILO * values["export_kwh"],
        "TotWhAbs": _KILO * values["import_kwh"],
        "Alrm": 0,
    }
