"""The functions of models 704, 123 and 124 that set power, and which of them a device has."""

from dataclasses import dataclass

from edge.field.registers import power_of_ten
from edge.field.sunspec.equipment import Equipment, Places, Source
from edge.field.sunspec.models import Model
from edge.site.profiles.profile import Fallback


@dataclass(frozen=True)
class Function:
    """Its points' names. One that the model does not have is empty."""

    model_id: int
    setpoint: str
    switch: str
    timer: str
    on: int = 1
    per_cent_of: Places = ()  # the first that is given; none for a setpoint in W or var
    settings: tuple[tuple[str, int], ...] = ()
    reverts_to: str = ""
    reverts_switch_to: str = ""


def _of_704(setpoint: str, stem: str, mode: int | None = None, per_cent_of: Places = ()) -> Function:
    return Function(
        704,
        setpoint,
        f"{stem}Ena",
        f"{stem}RvrtTms",
        per_cent_of=per_cent_of,
        settings=() if mode is None else ((f"{stem}Mod", mode),),
        reverts_to=f"{setpoint}Rvrt",
        reverts_switch_to=f"{stem}EnaRvrt",
    )


def _at_once(stem: str) -> tuple[tuple[str, int], ...]:
    """No random delay and no ramp: the checker has timed the move."""
    return (f"{stem}_WinTms", 0), (f"{stem}_RmpTms", 0)


def _reactive_of_123(setpoint: str, mode: int, per_cent_of: Places) -> Function:
    settings = (*_at_once("VArPct"), ("VArPct_Mod", mode))
    return Function(123, setpoint, "VArPct_Ena", "VArPct_RvrtTms", per_cent_of=per_cent_of, settings=settings)


MAX_W = ((702, "WMax"), (121, "WMax"), (702, "WMaxRtg"), (120, "WRtg"))
_BOTH_RATES = 0b11

LIMITS = (
    _of_704("WMaxLimPct", "WMaxLimPct", per_cent_of=MAX_W),
    Function(
        123,
        "WMaxLimPct",
        "WMaxLim_Ena",
        "WMaxLimPct_RvrtTms",
        per_cent_of=MAX_W,
        settings=_at_once("WMaxLimPct"),
    ),
)
STORAGE_RATES = Function(
    124,
    "OutWRte",
    "StorCtl_Mod",
    "InOutWRte_RvrtTms",
    on=_BOTH_RATES,
    per_cent_of=((124, "WChaMax"),),
    settings=(*_at_once("InOutWRte"), ("ChaGriSet", 1)),
)
SETPOINTS = (_of_704("WSet", "WSet", 1), _of_704("WSetPct", "WSet", 0, MAX_W), STORAGE_RATES)
REACTIVE = (
    _of_704("VarSet", "VarSet", 4),
    _of_704("VarSetPct", "VarSet", 0, MAX_W),
    _reactive_of_123("VArWMaxPct", 1, MAX_W),
    _reactive_of_123("VArMaxPct", 2, ((121, "VArMaxQ1"), (120, "VArRtgQ1"))),
)
FOR_KIND = {"pv": LIMITS, "battery": SETPOINTS}

_SAFEST_FIRST = (Fallback.SAFE_KW, Fallback.OWN_MODE, Fallback.KEEPS_SETPOINT)


@dataclass(frozen=True)
class Lever:
    """A function that the device has."""

    function: Function
    model: Model
    whole: Source | None  # what 100 % is

    def has(self, name: str) -> bool:
        return self.model.value(name) is not None

    @property
    def is_limit(self) -> bool:
        return self.function in LIMITS

    @property
    def fallback(self) -> Fallback:
        function = self.function
        if not self.has(function.timer):
            return Fallback.KEEPS_SETPOINT
        has_value = self.has(function.reverts_to) and self.has(function.reverts_switch_to)
        return Fallback.SAFE_KW if has_value else Fallback.OWN_MODE

    @property
    def is_usable(self) -> bool:
        function, point = self.function, self.model.point(self.function.setpoint)
        if not (point and self.model.is_as_defined and self.has(function.switch)):
            return False
        if self.is_limit:  # some take a limit that they do not show, and the site file has a rating
            return power_of_ten(self.model.exponent(point)) is not None
        if function is STORAGE_RATES and not self.has("InWRte"):
            return False
        return self.has(function.setpoint) and bool(self.whole or not function.per_cent_of)


def best_lever(equipment: Equipment, functions: tuple[Function, ...]) -> Lever | None:
    """The first of those that end safest if the gateway dies."""
    levers = [
        Lever(function, model, equipment.rating(*function.per_cent_of))
        for function in functions
        if (model := equipment.model(function.model_id))
    ]
    usable = [lever for lever in levers if lever.is_usable]
    return min(usable, key=lambda lever: _SAFEST_FIRST.index(lever.fallback), default=None)
