"""From a device's models to an ordinary register map, by the device's kind."""

from typing import NamedTuple

from edge.field.identity import WrongDevice
from edge.field.sunspec.draft import Draft
from edge.field.sunspec.equipment import Equipment, Source
from edge.field.sunspec.inverter import add_battery, add_pv, use_storage_power
from edge.field.sunspec.levers import FOR_KIND, REACTIVE, STORAGE_RATES, Lever, best_lever
from edge.field.sunspec.measurements import add_measurements
from edge.field.sunspec.models import Model
from edge.field.sunspec.writes import Writes
from edge.site.device import Device
from edge.site.profiles.modbus import FIRMWARE, ModbusProfile
from edge.site.profiles.profile import Fallback
from edge.site.profiles.sunspec import SunSpecProfile

REVERT_AFTER_S = 60.0  # unless the site file says otherwise
NO_LEVER = {
    "pv": "it cannot be controlled, as it has no power limit in SunSpec model 704 or 123",
    "battery": "it cannot be controlled, as it has no power setpoint in SunSpec model 704 or 124",
}

_IDENTITY = {"maker": "Mn", "model": "Md", FIRMWARE: "Vr", "serial": "SN"}


class Discovery(NamedTuple):
    profile: ModbusProfile
    shortfall: str | None = None  # a control that the site file counts on, and the device lacks


def map_registers(equipment: Equipment, device: Device) -> Discovery:
    """Raises WrongDevice."""
    draft = Draft()
    for name, point in _IDENTITY.items():
        draft.expect_same_text(Source(equipment.common, point), name)
    writes, shortfall = Writes(draft, equipment, device.revert_after_s or REVERT_AFTER_S), None
    if device.kind == "meter":
        _add_meter(draft, equipment, device)
    else:
        shortfall = _add_controls(writes, equipment, device, add_inverter(draft, equipment, device.kind))
    # Function 16 throughout, as some devices take no other.
    keys = {"name": device.profile.name, "write_function": 16, "points": draft.points}
    profile = ModbusProfile.model_validate(keys | writes.profile_keys())
    for name in draft.live_checks:  # a profile file cannot ask for this
        profile.registers[name].every_s = 0.0
    return Discovery(profile, shortfall)


def _add_meter(draft: Draft, equipment: Equipment, device: Device) -> None:
    assert isinstance(device.profile, SunSpecProfile)
    choice, meters, is_on_bus = device.profile.meter, equipment.meters, device.bus is not None
    if choice == "inverter":
        add_measurements(draft, _only_inverter(equipment), is_on_bus=is_on_bus)
        return
    if not meters:
        mend = 'check its unit, or to watch an inverter give it a profile with meter = "inverter"'
        raise WrongDevice(f"it has no SunSpec meter among its models ({_ids(equipment)}); {mend}")
    if choice is None and len(meters) > 1:
        mend = f"choose one in a profile, from meter = 1 to meter = {len(meters)}"
        raise WrongDevice(f"it has {len(meters)} SunSpec meters; {mend}")
    if choice and choice > len(meters):
        raise WrongDevice(f"it has no SunSpec meter {choice}, but only {len(meters)}; correct the profile")
    # The models leave the sign open. Most makers count import as positive.
    sign = 1 if equipment.is_made_by("SolarEdge") else -1
    add_measurements(draft, meters[(choice or 1) - 1], sign, is_on_bus)


def add_inverter(draft: Draft, equipment: Equipment, kind: str) -> Lever | None:
    """Returns what sets its power. `p_kw` is the power that this acts on. Raises WrongDevice."""
    inverter, lever = _only_inverter(equipment), best_lever(equipment, FOR_KIND[kind])
    add_measurements(draft, inverter)
    (add_pv if kind == "pv" else add_battery)(draft, equipment, inverter)
    if kind == "battery" and (lever is None or lever.function is STORAGE_RATES):
        use_storage_power(draft, equipment)
    return lever


def _add_controls(writes: Writes, equipment: Equipment, device: Device, lever: Lever | None) -> str | None:
    """Returns the shortfall."""
    if lever is None:
        return NO_LEVER[device.kind]
    writes.add("p_kw", lever)
    if device.kind == "battery":
        writes.add_heartbeat()
    if "q_kvar" in device.written_quantities:
        if (reactive := best_lever(equipment, REACTIVE)) is None:
            return "it has no reactive setpoint in SunSpec model 704 or 123; remove min_kvar and max_kvar"
        writes.add("q_kvar", reactive)
    if device.revert_after_s and lever.fallback is Fallback.KEEPS_SETPOINT:
        return f"its SunSpec model {lever.model.id} has no reversion timer; remove revert_after_s"
    return None


def _only_inverter(equipment: Equipment) -> Model:
    match equipment.inverters:
        case [inverter]:
            return inverter
        case []:
            mend = "check its unit and kind"
            raise WrongDevice(f"it has no SunSpec inverter among its models ({_ids(equipment)}); {mend}")
        case several:
            raise WrongDevice(f"it has {len(several)} SunSpec inverters; give each a unit id of its own")


def _ids(equipment: Equipment) -> str:
    return ", ".join(map(str, dict.fromkeys(model.id for model in equipment.models))) or "none"
