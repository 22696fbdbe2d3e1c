"""The point list that a dispatch centre sees, and what control and the outstation say to each other.

These are MessagePack arrays, over one socket pair.

control to outstation   the settings first, then
                        ["values", [[address, value], ...]], where NaN is no value
                        ["answer", serial, whether to confirm]
outstation to control   ["alive", connections], in reply to values
                        ["command", serial, address, value]
                        ["refused", detail]
                        ["failed", why], as its last words
"""

from enum import IntEnum
from typing import NamedTuple

from edge.site.section import LARGEST_KW

NO_RESTRICTION = -1.0
MODES = ("OBSERVING", "PLAN", "HOLD", "DEFAULT", "SAFE", "STOP")


class Settings(NamedTuple):
    host: str
    port: int
    allow_from: list[str]
    common_address: int
    select_before_operate: bool


class Measured(IntEnum):
    GRID_KW = 1
    GRID_KVAR = 2
    GRID_VOLTAGE_V = 3
    GRID_FREQUENCY_HZ = 4
    PV_KW = 5
    BATTERY_KW = 6
    LOAD_KW = 7
    SOC_PCT = 8
    MAX_EXPORT_KW = 11
    MAX_IMPORT_KW = 12
    DISPATCH_MAX_EXPORT_KW = 13
    DISPATCH_MAX_IMPORT_KW = 14


class Coded(IntEnum):
    MODE = 21


class Flag(IntEnum):
    STOPPED = 31
    DISPATCH_STOP = 32
    LIMIT_UNMET = 33


class Setpoint(IntEnum):
    MAX_EXPORT_KW = 101
    MAX_IMPORT_KW = 102


class Switch(IntEnum):
    STOP = 111
    LIFT_EXPORT = 112
    LIFT_IMPORT = 113


_LIMIT_OF: dict[int, str] = {
    Setpoint.MAX_EXPORT_KW: "max_export_kw",
    Setpoint.MAX_IMPORT_KW: "max_import_kw",
    Switch.LIFT_EXPORT: "max_export_kw",
    Switch.LIFT_IMPORT: "max_import_kw",
}


def changes_asked(address: int, value: float) -> dict[str, float | None]:
    """What a command means, as fields of a Restriction. Raises ValueError, with a sentence."""
    if address == Switch.STOP:
        return {"stop": bool(value)}
    if address in (Switch.LIFT_EXPORT, Switch.LIFT_IMPORT):
        if not value:
            raise ValueError("Only ON lifts a restriction, and OFF means nothing.")
        return {_LIMIT_OF[address]: None}
    if not 0 <= value <= LARGEST_KW:
        raise ValueError(f"A restriction is from 0 to {LARGEST_KW:,.0f} kW, and not {value:g}.")
    return {_LIMIT_OF[address]: round(abs(value), 3)}  # 30.1 comes as 30.100000381, and zero may be signed
