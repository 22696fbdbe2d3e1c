"""What PV or a battery says beyond its AC measurements: faults, limits, charge and DC inputs."""

from collections.abc import Iterator, Mapping

from edge.field.identity import WrongDevice
from edge.field.sunspec.draft import DETAILS_EVERY_S, KILO, SETTINGS_EVERY_S, Draft
from edge.field.sunspec.equipment import Equipment, Source
from edge.field.sunspec.models import Model

# Not off, standby or disconnected: a setpoint of zero can cause those, and would then never be lifted.
_INVERTER_FAULT = "fault"
_ENTER_SERVICE_DISABLED = {(703, "ES"): ("disabled",)}
_BATTERY_STOPS = {
    (713, "Sta"): ("error",),
    (802, "State"): ("disconnected", "initializing", "suspending", "fault"),
    (802, "LocRemCtl"): ("local",),
}
_LIMITS = {
    "max_charge_kw": ((802, "AChaMax"), (702, "WChaRteMax"), (124, "WChaMax"), (802, "WChaRteMax")),
    "max_discharge_kw": ((802, "ADisChaMax"), (702, "WDisChaRteMax"), (802, "WDisChaRteMax")),
}


def add_pv(draft: Draft, equipment: Equipment, inverter: Model) -> None:
    _add_condition(draft, equipment, inverter, _ENTER_SERVICE_DISABLED)
    for factor in equipment.given((122, "WAval_SF")):
        draft.read(Source(factor.model, "WAval"), "available_kw", scale=KILO, every_s=SETTINGS_EVERY_S)
    for number, (_, power) in enumerate(_dc_inputs(equipment), start=1):
        draft.read(power, f"dc{number}_kw", scale=KILO, every_s=DETAILS_EVERY_S)


def add_battery(draft: Draft, equipment: Equipment, inverter: Model) -> None:
    """Raises WrongDevice."""
    charge = equipment.state_of_charge
    if charge is None or not draft.read(charge, "soc_pct"):
        mend = 'if it has no battery, make kind "pv"'
        raise WrongDevice(f"it gives no state of charge in SunSpec model 713, 124 or 802; {mend}")
    draft.expect_in_place(charge.model)
    _add_condition(draft, equipment, inverter, _ENTER_SERVICE_DISABLED | _BATTERY_STOPS)
    for name, places in _LIMITS.items():
        if limits := [key for source in equipment.given(*places) if (key := _read_limit(draft, source))]:
            draft.work_out(name, add=limits[:1], at_most=limits[1:])


def use_storage_power(draft: Draft, equipment: Equipment) -> None:
    """Model 124 sets the battery's own power, but a hybrid's AC power includes PV. Raises WrongDevice."""
    inputs = list(_dc_inputs(equipment))
    charging, discharging = (
        [key for label, power in inputs if label.startswith(start) and (key := draft.read(power))]
        for start in ("stcha", "stdischa")
    )
    bank = equipment.given((802, "W"))
    if not (inputs or bank):
        return
    for name in ("export_kwh", "import_kwh"):
        draft.points.pop(name, None)
    draft.points["ac_kw"] = draft.points.pop("p_kw")
    if charging and discharging:
        draft.work_out("p_kw", add=discharging, subtract=charging, scale=KILO)
    elif not (bank and draft.read(bank[0], "p_kw", scale=KILO)):
        mend = 'make kind "pv" to cap its output, or write a profile for it'
        raise WrongDevice(f"its SunSpec models do not tell the battery's power from the PV's; {mend}")


def _dc_inputs(equipment: Equipment) -> Iterator[tuple[str, Source]]:
    """Each one's label and power."""
    model, number = equipment.model(160), 1
    while model and model.point(f"module{number}.DCW"):
        label = model.text(f"module{number}.IDStr").casefold().replace(" ", "")
        yield label, Source(model, f"module{number}.DCW")
        number += 1


def _read_limit(draft: Draft, source: Source) -> str | None:
    """Returns a point in kW."""
    if source.name.startswith("W"):
        return draft.read(source, scale=KILO, every_s=SETTINGS_EVERY_S)
    voltage = Source(source.model, "V")
    if voltage.value is None or not ((volts := draft.read(voltage)) and (amperes := draft.read(source))):
        return None
    return draft.work_out(f"{amperes}_kw", multiply=[amperes, volts], scale=KILO)


def _add_condition(
    draft: Draft, equipment: Equipment, inverter: Model, stops: Mapping[tuple[int, str], tuple[str, ...]]
) -> None:
    state = Source(inverter, "InvSt" if inverter.id == 701 else "St")
    draft.read(state, "state")
    flags = [_read_flag(draft, state, (_INVERTER_FAULT,))]
    for place, states in stops.items():
        flags += [_read_flag(draft, source, states) for source in equipment.given(place)]
    if any(flags):
        draft.work_out("available", zero_if=list(filter(None, flags)))


def _read_flag(draft: Draft, source: Source, states: tuple[str, ...]) -> str | None:
    """1 in these states, and 0 in any other or in none: an inverter may give none at night."""
    point = source.model.point(source.name)
    codes = {code: 1.0 for code, name in point.enum.items() if name in states} if point else {}
    return draft.read(source, map=codes, otherwise=0.0, no_value=[])
