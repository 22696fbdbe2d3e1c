"""Draws a site: its file's tables, and the plant that they describe."""

from dataclasses import dataclass
from random import Random
from typing import Any

from nacl.signing import SigningKey

from hil.feeder import Feeder
from hil.plant import METER, Battery, Load, Plant, Pv, Unit
from hil.simulation.messages import SITE_ID, Fields

ROLES = {"ann": "approver", "bo": "approver", "plane": "permit", "root": "root"}
_CYCLES_S = {0.1: 3, 0.5: 4, 1.0: 14, 2.0: 4, 5.0: 5, 10.0: 70}  # with their weights
_SHORTEST_BEAT_S = 0.25
_OHM_KW_AT_LOWEST_VOLTAGE = 10  # a load times its cable's resistance, for 0.93 pu at 400 V
_MIDNIGHT_MS = 1_800_057_600_000


@dataclass
class Setting:
    tables: Fields
    plant: Plant
    keys: dict[str, SigningKey]  # those of `ROLES`, the gateway's, and a stranger's
    epoch_ms: int
    length_s: float  # of the time with faults
    pace: float  # how thickly orders and faults come

    def __post_init__(self) -> None:
        self.cycle_s: float = self.tables["cycle_s"]
        self.beat_s = max(self.cycle_s, _SHORTEST_BEAT_S)  # plans and faults are timed in these
        self.devices: dict[str, Fields] = self.tables["devices"]
        self.units = {name: self.devices[name] for name in self.plant.units}
        self.settle_s: float = max(unit["settle_s"] for unit in self.units.values())
        self.stale_s: float = self.devices[METER]["stale_after_s"]

    def members(self, group: str) -> list[str]:
        listed = self.tables["groups"][group]["members"]
        return [name for each in listed for name in ([each] if each in self.units else self.members(each))]


def rating_kw(unit: Fields) -> float:
    return float(max(-unit["min_kw"], unit["max_kw"]))


def draw_setting(dice: Random) -> Setting:
    [cycle_s] = dice.choices(list(_CYCLES_S), list(_CYCLES_S.values()))
    has_network = dice.random() < (0.12 if cycle_s == 10 else 0.4)
    is_long = cycle_s == 10 and not has_network
    length_s = max(cycle_s, _SHORTEST_BEAT_S) * (
        dice.uniform(2000, 8000) if is_long else dice.uniform(800, 1600)
    )
    kinds = [
        "battery",
        *dice.choices(["battery", "pv", "load"], [2, 3, 2], k=dice.randint(0, 2 if is_long else 4)),
    ]
    devices: dict[str, Fields] = {}
    units: dict[str, Unit] = {}
    for number, kind in enumerate(kinds, 1):
        devices[f"{kind}{number}"], units[f"{kind}{number}"] = _unit(dice, kind, cycle_s)
    total_kw = sum(map(rating_kw, devices.values()))
    keys = {name: SigningKey(dice.randbytes(32)) for name in (*ROLES, "gateway", "stranger")}
    tables: Fields = {
        "id": SITE_ID,
        "cycle_s": cycle_s,
        "mqtt": {"url": "mqtt://127.0.0.1"},
        "clock": {"has_rtc": dice.random() < 0.6},
        "trust": _trust(dice, keys, cycle_s),
        "sync": {"interval_s": 900, "send_every_s": 3600} if is_long else {},
        "deviation": {"after_s": max(120, 30 * cycle_s)},
        "grid": {"meter": METER, **_limits(dice, devices, 0.5)},
        "groups": _groups(dice, devices),
        "devices": devices,
    }
    if dice.random() < 0.3:
        tables["frequency"] = {}
        devices["battery1"] |= dice.choice([{}, {"droop_pct": 4}])
    meter_delay_s = dice.choice([0, 0, 0.99 * cycle_s])
    devices[METER] = {
        "kind": "meter",
        "profile": "simulated-grid-meter",
        "settle_s": meter_delay_s + cycle_s / 10,
    }
    feeder = _add_network(dice, tables, list(units), total_kw) if has_network else None
    has_quick_timeouts = dice.random() < 0.5
    for port, device in enumerate(devices.values(), 1):
        timeout_s = 0.5 if has_quick_timeouts else max(0.5, cycle_s)
        device |= {"timeout_s": timeout_s, "stale_after_s": 2 * (2 * cycle_s + timeout_s)}
        device["url"] = f"modbus-tcp://127.0.0.1:{port}"  # the site file needs one; it is never opened
    plant = Plant(units, 0.0 if feeder else dice.uniform(0, 0.3) * total_kw, meter_delay_s, feeder)
    plant.random = Random(dice.random())
    plant.meters[METER].noise_kw = dice.choice([0, 0.01, 0.01])
    for switch in plant.switchgear.values():
        switch.travel_s = dice.uniform(0, 2 * cycle_s)
    return Setting(
        tables,
        plant,
        keys,
        _MIDNIGHT_MS - round(1000 * dice.uniform(0, 2 * length_s)),
        length_s,
        0.4 if is_long else 1,
    )


def _trust(dice: Random, keys: dict[str, SigningKey], cycle_s: float) -> Fields:
    listed = [
        {"id": name, "role": role, "public_key": bytes(keys[name].verify_key).hex()}
        for name, role in ROLES.items()
    ]
    beat_s = max(cycle_s, _SHORTEST_BEAT_S)
    spans = {"max_permit_s": 600 * beat_s, "max_hold_s": 2000 * beat_s}
    return {"keys": listed, "approvals_needed": dice.randint(1, 2), "switching_approvals_needed": 2, **spans}


def _unit(dice: Random, kind: str, cycle_s: float) -> tuple[Fields, Unit]:
    size_kw = dice.choice([20, 50, 100])
    # The plant moves a cycle at a time, so any dead time costs a whole one.
    physics: dict[str, Any] = {
        "dead_s": dice.choice([0, 0, 0.99]) * cycle_s,
        "lag_s": dice.choice([0, 0.2, 0.5]) * cycle_s,
    }
    ramp_s = dice.choice([1, 4, 10]) * cycle_s
    table: Fields = {"kind": kind, "profile": "simulated-inverter", "ramp_kw_per_s": size_kw / ramp_s}
    table["settle_s"] = cycle_s * (2 if physics["dead_s"] else 1) + 5 * physics["lag_s"]
    if dice.random() < 0.3:
        table["safe_curve"] = [[0, dice.choice([1, 0.5])], [ramp_s / 2, 0.4], [ramp_s, 0]]
    if dice.random() < 0.08:
        table |= {"min_on_s": dice.choice([0, 8]) * cycle_s, "min_off_s": dice.choice([0, 8]) * cycle_s}
    if kind == "battery":
        capacity_kwh = size_kw * dice.choice([500, 4000, 20_000]) * cycle_s / 3600
        table |= {"min_kw": -size_kw, "max_kw": size_kw, "capacity_kwh": capacity_kwh}
        table |= dice.choice([{}, {}, {"default_kw": 0}, {"default_kw": -0.1 * size_kw}])
        table |= dice.choice(
            [{}, {}, {"min_kvar": -size_kw / 2, "max_kvar": size_kw / 2, "max_kva": 1.2 * size_kw}]
        )
        return table, Battery(
            capacity_kwh=capacity_kwh, soc_pct=dice.uniform(15, 85), efficiency=0.95, **physics
        )
    if kind == "pv":
        table |= {"min_kw": 0, "max_kw": size_kw} | dice.choice([{}, {"default_kw": "free"}])
        return table, Pv(sun_kw=dice.uniform(0, size_kw), **physics)
    table |= {"min_kw": -size_kw, "max_kw": dice.choice([0, -0.2 * size_kw])}
    table |= {"shed_for_site_limits": dice.random() < 0.4}
    table |= dice.choice([{}, {}, {"stages_kw": [-0.75 * size_kw, -0.5 * size_kw]}])
    return table, Load(demand_kw=dice.uniform(0.3, 1) * size_kw, setpoint_kw=-size_kw, **physics)


def _limits(dice: Random, units: dict[str, Fields], chance: float) -> Fields:
    """The safe values meet them, as the site file demands."""
    loads_kw = -sum(unit["min_kw"] for unit in units.values() if unit["kind"] == "load")
    charge_kw = -sum(unit["min_kw"] for unit in units.values() if unit["kind"] == "battery")
    export_kw = sum(max(unit["max_kw"], 0) for unit in units.values())
    limits = {
        "max_export_kw": round(dice.uniform(0, 0.8) * export_kw, 1),
        "max_import_kw": round(loads_kw + dice.uniform(0.2, 0.9) * charge_kw, 1),
    }
    return {key: limit_kw for key, limit_kw in limits.items() if dice.random() < chance}


def _groups(dice: Random, units: dict[str, Fields]) -> Fields:
    """The second, if any, holds the first."""
    groups: Fields = {}
    inner: list[str] = []
    names, taken = dice.sample(list(units), len(units)), 0
    for group in ("inner", "outer"):
        if taken < len(names) and dice.random() < 0.35:
            begun, taken = taken, dice.randint(taken + 1, len(names))
            limits = _limits(dice, {name: units[name] for name in names[:taken]}, 1)
            groups[group], inner = {"members": inner + names[begun:taken], **limits}, [group]
    return groups


def _add_network(dice: Random, tables: Fields, units: list[str], total_kw: float) -> Feeder:
    """in ─ cable ─ bar ─ breaker ─ stub ─ isolator ─ head ─ feeder ─ far, with earth and door at head."""
    devices, cycle_s = tables["devices"], tables["cycle_s"]
    loads_kw = sum(rating_kw(devices[name]) for name in units if devices[name]["kind"] == "load")
    charge_kw = sum(rating_kw(devices[name]) for name in units if devices[name]["kind"] == "battery")
    # It carries the loads, which the safe values leave on, and little of what the batteries can take.
    carried_kw = loads_kw + 0.15 * total_kw + dice.uniform(0.05, 0.35) * charge_kw
    length = dice.uniform(0.4, 1.6)  # over 1, the voltage binds before the current
    capacity_kw, ohm = max(length, 1) * carried_kw, min(length, 1) * _OHM_KW_AT_LOWEST_VOLTAGE / carried_kw
    per_km = {"length_km": 1, "r_ohm_per_km": ohm, "x_ohm_per_km": ohm / 3}
    tables["network"] = {
        "buses": {bus: {"kv": 0.4} for bus in ("in", "bar", "stub", "head", "far")},
        "sources": {"utility": {"bus": "in"}},
        "lines": {
            "cable": {"buses": ["in", "bar"], **per_km, "max_current_a": capacity_kw / 0.4 / 3**0.5},
            "feeder": {"buses": ["head", "far"], **per_km, "length_km": 0.1},
        },
        "loads": {
            "office": {"bus": "bar", "p_kw": -0.05 * total_kw},
            "works": {"bus": "far", "p_kw": -0.1 * total_kw},
        },
    }
    tables["bays"] = {"bay": {"buses": ["head"], "door": "door"}}
    for name in units:
        devices[name]["bus"] = "far" if dice.random() < 0.15 else "bar"
    gear = {"profile": "simulated-switch", "travel_s": 4 * cycle_s}
    devices[METER]["bus"] = "in"
    devices |= {
        "breaker": {"kind": "breaker", "buses": ["bar", "stub"], **gear},
        "isolator": {"kind": "disconnector", "buses": ["stub", "head"], **gear},
        "earth": {"kind": "earthing_switch", "bus": "head", "voltage_meter": "probe", **gear},
        "door": {"kind": "door_lock", **gear},
        "probe": {
            "kind": "meter",
            "profile": "simulated-feeder-meter",
            "bus": "head",
            "settle_s": cycle_s / 10,
        },
    }
    return Feeder(tables["network"], devices)
