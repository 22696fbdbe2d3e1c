"""What every profile has, whatever its protocol."""

from collections.abc import Collection, Iterator
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from edge.site.section import Contradiction, Section

Kind = Literal["meter", "battery", "pv", "load", "breaker", "disconnector", "earthing_switch", "door_lock"]
Quantity = Literal["p_kw", "q_kvar", "position"]

TimeoutS = Annotated[float, Field(gt=0, le=60)]
GapS = Annotated[float, Field(ge=0, le=5)]
SettleS = Annotated[float, Field(ge=0, le=600)]
UnitId = Annotated[int, Field(ge=0, le=0xFFFE)]

_UNITS = {
    "kw": "kW",
    "kvar": "kvar",
    "kva": "kVA",
    "kwh": "kWh",
    "kvarh": "kvarh",
    "v": "V",
    "a": "A",
    "hz": "Hz",
    "pct": "%",
    "c": "°C",
    "s": "s",
}


class Fallback(Enum):
    """What a device does by itself once the gateway has gone silent."""

    KEEPS_SETPOINT = auto()
    OWN_MODE = auto()
    SAFE_KW = auto()
    UNKNOWN = auto()  # until the device has been asked


class Defaults(Section):
    """For the keys that a site file leaves out."""

    unit: UnitId | None = None
    timeout_s: TimeoutS | None = None
    min_gap_s: GapS | None = None
    settle_s: SettleS | None = None


class Profile(Section):
    """Each protocol narrows `points` and `controls`. The controls have an attribute for each Quantity."""

    schemes: ClassVar[tuple[str, ...]] = ("modbus-tcp", "modbus-rtu", "modbus-rtu-tcp")

    name: str
    protocol: Literal["modbus", "sunspec", "iec104"] = "modbus"
    maker: str = ""
    models: list[str] = Field(default_factory=list)
    kinds: list[Kind] = Field(default_factory=list)
    sources: list[str] = Field(default_factory=list)
    tried_on_hardware: bool = False
    notes: str = ""
    defaults: Defaults = Field(default_factory=Defaults)
    points: dict[str, Any]
    controls: Any

    @property
    def fallback(self) -> Fallback:
        return Fallback.KEEPS_SETPOINT

    @property
    def readings(self) -> list[str]:
        """The points that the rest of the gateway sees: numbers that do not only serve other points."""
        points = self.points.items()
        return [name for name, point in points if is_shown(name) and getattr(point, "type", None) != "text"]

    def covers(self, maker: str, model: str) -> bool:
        return self.maker.casefold() == maker.strip().casefold() and matches_any(model, self.models)

    def resolution_kw(self, rating_kw: float) -> float:
        """One raw step of the power that is read, and one of the power that is written."""
        raise NotImplementedError

    def check_range(self, quantity: Quantity, key: str, value: float) -> None:
        """Raises Contradiction if the control cannot carry the value that the site file gives as `key`."""

    def written_places(self, quantities: Collection[Quantity]) -> Iterator[str]:
        """Such as "register 10". No two devices may write the same."""
        raise NotImplementedError


def matches_any(text: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(text.strip().casefold(), pattern.casefold()) for pattern in patterns)


def is_shown(point_name: str) -> bool:
    """The others only serve to work out these."""
    return not point_name.startswith("_")


def unit_of(point_name: str) -> str:
    _, underscore, ending = point_name.rpartition("_")
    return _UNITS.get(ending, "") if underscore else ""


def does_not_fit(quantity: Quantity, key: str, type_name: str) -> Contradiction:
    mend = f"correct it, or the type or scale of [controls.{quantity}]"
    return Contradiction(key, f"does not fit the profile's {type_name} register; {mend}")
