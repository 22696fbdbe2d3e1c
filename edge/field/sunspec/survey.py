"""What a SunSpec device is, for someone who has yet to write its table in the site file."""

from dataclasses import dataclass, field

from edge.field.identity import WrongDevice
from edge.field.station import Station
from edge.field.sunspec.chain import NotSunSpec, read_chain
from edge.field.sunspec.draft import Draft
from edge.field.sunspec.equipment import USED_MODELS, Equipment, Places
from edge.field.sunspec.levers import MAX_W
from edge.field.sunspec.mapping import NO_LEVER, add_inverter
from edge.site.profiles.profile import Fallback, Kind

_MAX_CHARGE_W = ((702, "WChaRteMax"), (702, "WChaRteMaxRtg"), (124, "WChaMax"), (120, "MaxChaRte"))
_MAX_DISCHARGE_W = (
    (702, "WDisChaRteMax"),
    (702, "WDisChaRteMaxRtg"),
    (124, "WChaMax"),
    (120, "MaxDisChaRte"),
)
_RATINGS: dict[Kind, dict[str, Places]] = {
    "pv": {"max_kw": MAX_W},
    "battery": {
        "min_kw": (*_MAX_CHARGE_W, (802, "WChaRteMax")),
        "max_kw": (*_MAX_DISCHARGE_W, (802, "WDisChaRteMax")),
        "capacity_kwh": ((713, "WHRtg"), (802, "WHRtg"), (120, "WHRtg")),
    },
}
_IF_THE_GATEWAY_DIES = {
    Fallback.SAFE_KW: "Its reversion timer ends at safe_kw.",
    Fallback.OWN_MODE: "Its reversion timer ends in the device's own mode, and not at safe_kw.",
    Fallback.KEEPS_SETPOINT: "It has no reversion timer: if the gateway dies, its setpoint stays.",
}


@dataclass
class Survey:
    maker: str
    model: str
    firmware: str
    serial: str
    models: list[int]
    kinds: list[Kind] = field(default_factory=list)  # the likeliest first
    ratings: dict[Kind, dict[str, float]] = field(default_factory=dict)  # by the site file's keys
    fallbacks: dict[Kind, Fallback] = field(default_factory=dict)  # for the kinds that can be controlled
    notes: list[str] = field(default_factory=list)


async def survey(station: Station) -> Survey | None:
    """None if the device answers, but is not SunSpec. It only reads. Raises DeviceError."""
    try:
        equipment = Equipment([model async for model in read_chain(station, USED_MODELS)])
    except NotSunSpec:
        return None
    maker, model, firmware, serial = map(equipment.common.text, ("Mn", "Md", "Vr", "SN"))
    found = Survey(maker, model, firmware, serial, [model.id for model in equipment.models])
    if equipment.inverters:
        _try_kind(found, equipment, "battery")
        _try_kind(found, equipment, "pv")
        # An inverter that could take a battery, and has none, may fill its storage models with zeros.
        charge = equipment.state_of_charge
        if not (charge and charge.value) and "capacity_kwh" not in found.ratings.get("battery", {}):
            found.kinds.reverse()
        found.kinds.sort(key=lambda kind: kind not in found.fallbacks)
    if meters := equipment.meters:
        found.kinds.append("meter")
        found.ratings["meter"] = {}
        if len(meters) > 1:
            found.notes.append(f"It has {len(meters)} meters: choose one with the key meter in a profile.")
    return found


def _try_kind(found: Survey, equipment: Equipment, kind: Kind) -> None:
    try:
        if kind == "battery" and equipment.state_of_charge is None:
            return
        lever = add_inverter(Draft(), equipment, kind)
        found.ratings[kind] = _ratings(equipment, kind)
    except WrongDevice as error:
        found.notes.append(f'It cannot be of kind "{kind}": {error}.')
        return
    found.kinds.append(kind)
    if lever is None:
        found.notes.append(f'As kind "{kind}", {NO_LEVER[kind]}.')
        return
    found.fallbacks[kind] = lever.fallback
    through = f"{lever.function.setpoint} of model {lever.model.id}"
    found.notes.append(
        f'As kind "{kind}", it is set through {through}. {_IF_THE_GATEWAY_DIES[lever.fallback]}'
    )


def _ratings(equipment: Equipment, kind: Kind) -> dict[str, float]:
    """A battery's own rates may be more than its inverter carries."""
    watts = {
        key: source.value or 0.0 for key, at in _RATINGS[kind].items() if (source := equipment.rating(*at))
    }
    if (most := equipment.rating(*MAX_W)) and most.value:
        watts |= {key: min(watts[key], most.value) for key in watts.keys() & {"min_kw", "max_kw"}}
    return {key: (-value if key == "min_kw" else value) / 1000 for key, value in watts.items()}
