"""What a meter or an inverter measures on its AC side, in the gateway's names and signs."""

import math
from typing import NamedTuple

from edge.field.identity import WrongDevice
from edge.field.sunspec.draft import KILO, Draft
from edge.field.sunspec.equipment import METERS, Source
from edge.field.sunspec.models import Model

_ROOT_3 = math.sqrt(3)


class _Names(NamedTuple):
    """As one family of models spells them."""

    reactive: str
    exported: str
    imported: str
    currents: tuple[str, ...]
    phase_voltages: tuple[str, ...]
    line_voltages: tuple[str, ...]
    mean_phase_voltage: str
    mean_line_voltage: str


_CURRENTS, _PHASE_VOLTAGES = ("AphA", "AphB", "AphC"), ("PhVphA", "PhVphB", "PhVphC")
_LINE_VOLTAGES = ("PPVphAB", "PPVphBC", "PPVphCA")
_OF_METER = _Names("VAR", "TotWhExp", "TotWhImp", _CURRENTS, _PHASE_VOLTAGES, _LINE_VOLTAGES, "PhV", "PPV")
_OF_INVERTER = _Names("VAr", "WH", "", _CURRENTS, _PHASE_VOLTAGES, _LINE_VOLTAGES, "", "")
_OF_MODEL = {
    **dict.fromkeys(METERS, _OF_METER),
    **dict.fromkeys((202, 203, 204), _OF_METER._replace(line_voltages=("PhVphAB", "PhVphBC", "PhVphCA"))),
    701: _Names(
        "Var",
        "TotWhInj",
        "TotWhAbs",
        ("AL1", "AL2", "AL3"),
        ("VL1", "VL2", "VL3"),
        ("VL1L2", "VL2L3", "VL3L1"),
        "LNV",
        "LLV",
    ),
}


def add_measurements(draft: Draft, model: Model, sign: int = 1, is_on_bus: bool = False) -> None:
    """`sign` is that of the model's power when it flows into the grid. Raises WrongDevice."""
    names, phases = _OF_MODEL.get(model.id, _OF_INVERTER), _phase_count(model)
    if not draft.read(Source(model, "W"), "p_kw", scale=sign * KILO):
        raise WrongDevice(f"its SunSpec model {model.id} gives no power; write a profile for it")
    draft.read(Source(model, names.reactive), "q_kvar", scale=sign * KILO)
    _add_voltage(draft, model, names, phases, is_on_bus)
    _add_current(draft, model, names.currents[:phases])
    draft.read(Source(model, "Hz"), "frequency_hz")
    draft.read(Source(model, names.exported), "export_kwh", scale=KILO, counter=True)
    draft.read(Source(model, names.imported), "import_kwh", scale=KILO, counter=True)
    draft.expect_in_place(model, is_live=True)


def _phase_count(model: Model) -> int:
    """Split phase counts as two."""
    if model.id == 701:
        wiring = model.value("ACType")
        return int(wiring) + 1 if wiring is not None and wiring < 2 else 3
    return min(model.id % 10, 3)


def _add_voltage(draft: Draft, model: Model, names: _Names, phases: int, is_on_bus: bool) -> None:
    """Line to line. A single phase has only its own, unless it stands for a bus of the network model."""
    to_line = {1: _ROOT_3 if is_on_bus else 1.0, 2: 2.0, 3: _ROOT_3}[phases]
    ways = [((names.mean_phase_voltage,), to_line), (names.phase_voltages[:phases], to_line)]
    if phases > 1:
        ways[:0] = [((names.mean_line_voltage,), 1.0), (names.line_voltages[: 3 if phases == 3 else 1], 1.0)]
    live = [way for way in ways if all(model.value(name) for name in way[0])]
    given = [way for way in ways if all(model.value(name) is not None for name in way[0])]
    # A sleeping inverter gives none, but the phase voltages are mandatory.
    points, factor = (live or given or ways[-1:])[0]
    if keys := _read_all(draft, model, points):
        draft.work_out("voltage_v", add=keys, scale=factor / len(keys))


def _add_current(draft: Draft, model: Model, of_phases: tuple[str, ...]) -> None:
    """The largest phase's, as a limit holds for each. The models' own total is their sum."""
    given = tuple(name for name in of_phases if model.value(name) is not None)
    if not given and len(of_phases) == 1 and model.value("A") is not None:
        given = ("A",)
    if keys := _read_all(draft, model, given or of_phases):
        draft.work_out("current_a", largest=keys)


def _read_all(draft: Draft, model: Model, names: tuple[str, ...]) -> list[str]:
    keys = [key for name in names if (key := draft.read(Source(model, name)))]
    return keys if len(keys) == len(names) else []
