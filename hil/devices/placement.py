"""What is to be served, and where."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Table = Mapping[str, Any]


class Placement(NamedTuple):
    name: str  # of the plant's unit, meter or switch
    table: Table  # the site file's [devices.NAME], as written
    profile: Table  # its profile, as written
    unit_id: int  # the Modbus unit id, or the IEC 104 common address


class Bus(NamedTuple):
    scheme: str  # "modbus-tcp", "modbus-rtu", "modbus-rtu-tcp" or "iec104"
    placements: Sequence[Placement]
    port: int = 0  # 0 is any free one
    serial_path: str | None = None  # for modbus-rtu: a real port, in place of a new pseudo-terminal
    serial_query: str = ""  # such as "baud=9600"


class Unservable(Exception):
    """One sentence: which device, why, and the mend."""


def names_on(bus: Bus) -> str:
    return ", ".join(placement.name for placement in bus.placements)
