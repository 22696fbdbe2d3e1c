"""One `[devices.<id>]` table."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from edge.site.link import Link
from edge.site.profiles.controls import Control, RevertAfterS
from edge.site.profiles.modbus import ModbusProfile
from edge.site.profiles.profile import Quantity
from edge.site.section import LARGEST_KW, BusName, Contradiction, NotNegative, Positive, Power, pair_of
from edge.site.switchgear import SwitchKeys

MAX_CURVE_POINTS = 16
MAX_STAGES = 8
REFRESHES_PER_TIMEOUT = 3
_DEFAULT_RAMP_S = 10.0
_FLASH_INTERVAL_S = 60.0

_LINK_KEYS = set(Link.model_fields)
_TIMER_KEYS = _LINK_KEYS | {"min_interval_s", "min_on_s", "min_off_s", "max_operations_per_day"}
_POWER_KEYS = _TIMER_KEYS | {"min_kw", "max_kw", "default_kw", "safe_kw", "safe_curve", "ramp_kw_per_s"}
_POWER_KEYS |= {"bus", "replaces", "revert_after_s", "hand_back"}
_INVERTER_KEYS = _POWER_KEYS | {"min_kvar", "max_kvar", "max_kva", "droop_pct"}
_SWITCH_KEYS = _TIMER_KEYS | {"normally", "travel_s", "needs"}
_KEYS_OF_KIND = {
    "meter": _LINK_KEYS | {"bus", "branch", "reversed"},
    "battery": _INVERTER_KEYS | {"capacity_kwh", "min_soc_pct", "max_soc_pct"},
    "pv": _INVERTER_KEYS,
    "load": _POWER_KEYS | {"stages_kw", "shed_for_site_limits"},
    "breaker": _SWITCH_KEYS | {"buses", "switch"},
    "disconnector": _SWITCH_KEYS | {"buses", "switch"},
    "earthing_switch": _SWITCH_KEYS | {"bus", "voltage_meter"},
    "door_lock": _SWITCH_KEYS,
}
_NEEDED_BY_KIND = {
    "battery": ("min_kw", "max_kw", "capacity_kwh"),
    "pv": ("max_kw",),
    "load": ("min_kw",),
    "earthing_switch": ("bus",),
}

Percent = Annotated[float, Field(ge=0, le=100)]
Wait = Annotated[float, Field(ge=0, le=86_400)]
CurvePoint = Annotated[tuple[NotNegative, NotNegative], pair_of("[seconds, share]")]


def _default_kw(value: Any) -> Any:
    if value == "free" or (type(value) in (int, float) and abs(value) <= LARGEST_KW):
        return value
    raise ValueError('is not understood; make it a number, without quotes, or "free"')


def check_curve(curve: Sequence[Sequence[float]]) -> None:
    if curve[0][0] != 0 or curve[0][1] > 1 or curve[-1][1] != 0:
        raise Contradiction("safe_curve", "is incomplete; start it at [0, 1.0] and end it on share 0")
    for (before_s, before), (after_s, after) in pairwise(curve):
        if after_s <= before_s or after > before:
            raise Contradiction("safe_curve", "turns back; make its times rise and its shares fall")


class Device(SwitchKeys):
    bus: BusName | None = None
    branch: str | None = None
    reversed: bool = False
    replaces: str | None = None

    min_interval_s: Wait = 0.0
    min_on_s: Wait = 0.0
    min_off_s: Wait = 0.0
    max_operations_per_day: Annotated[int, Field(ge=1, le=10_000)] | None = None

    min_kw: Power = 0.0
    max_kw: Power = 0.0
    min_kvar: Annotated[Power, Field(le=0)] = 0.0
    max_kvar: Annotated[Power, Field(ge=0)] = 0.0
    max_kva: Positive | None = None
    ramp_kw_per_s: Positive = 0.0
    default_kw: Annotated[float | Literal["free"] | None, PlainValidator(_default_kw)] = None
    safe_kw: Power = 0.0
    safe_curve: list[CurvePoint] = Field([], min_length=1, max_length=MAX_CURVE_POINTS)
    revert_after_s: RevertAfterS | None = None
    hand_back: bool | None = None  # the site decides, if this is left out
    droop_pct: Annotated[float, Field(ge=0.5, le=20)] | None = None

    capacity_kwh: Positive = 0.0
    min_soc_pct: Percent = 10.0
    max_soc_pct: Percent = 90.0

    stages_kw: list[Power] = Field([], max_length=MAX_STAGES)
    shed_for_site_limits: bool = False

    @property
    def takes_setpoint(self) -> bool:
        return self.kind in ("battery", "pv", "load")

    @property
    def rating_kw(self) -> float:
        return max(-self.min_kw, self.max_kw)

    @property
    def resolution_kw(self) -> float:
        return self.profile.resolution_kw(self.rating_kw)

    @property
    def reverts_after_s(self) -> float:
        """Infinite if it has no reversion timer, or none that is known of."""
        reversion = self.profile.reversion if isinstance(self.profile, ModbusProfile) else None
        return self.revert_after_s or (reversion.timeout_s if reversion else math.inf)

    @property
    def free_kw(self) -> float:
        """The setpoint that curtails nothing. For a battery, idle."""
        return {"pv": self.max_kw, "load": self.min_kw}.get(self.kind, 0.0)

    @property
    def unplanned_kw(self) -> float:
        """Where it goes with no plan."""
        if self.default_kw is None:
            return self.safe_kw
        return self.free_kw if self.default_kw == "free" else self.default_kw

    @property
    def levels_kw(self) -> list[float]:
        """The only setpoints that a staged load takes, ascending. Empty for any other device."""
        return sorted({self.min_kw, *self.stages_kw, self.max_kw}) if self.stages_kw else []

    @property
    def written_quantities(self) -> list[Quantity]:
        used: dict[Quantity, bool] = {
            "p_kw": self.takes_setpoint,
            "q_kvar": self.min_kvar < self.max_kvar,
            "position": self.is_switchgear,
        }
        return [name for name, is_used in used.items() if is_used and getattr(self.profile.controls, name)]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self._check_keys()
        self._complete_link()
        if self.takes_setpoint:
            self._check_rating()
            self._fill_defaults()
            self._suit_control()
            self._check_setpoints()
            check_curve(self.safe_curve)
            self._check_profile()
        elif self.is_switchgear:
            self._complete_switchgear()
        elif self.branch is not None and "current_a" not in self.profile.points:
            raise self._lack("points.current_a")
        elif self.branch is not None and "p_kw" not in self.profile.points:
            complaint = "has no [points.p_kw], which tells the direction of the current in its branch"
            raise Contradiction("profile", f"{complaint}; add it there, positive toward the grid")
        elif not self.profile.points:
            raise Contradiction("profile", "has no points, so this meter would read nothing; add one there")
        return self

    def _check_keys(self) -> None:
        for key in sorted(self.model_fields_set - _KEYS_OF_KIND[self.kind]):
            raise Contradiction(key, f"does not apply to {self.a_kind}; remove it, or correct kind")
        for key in _NEEDED_BY_KIND.get(self.kind, ()):
            if key not in self.model_fields_set:
                raise Contradiction(key, f"is missing; {self.a_kind} needs it, so add it")

    def _check_rating(self) -> None:
        if self.kind == "pv" and self.min_kw != 0:
            raise Contradiction("min_kw", "is not 0, but PV can always give nothing; make it 0")
        if self.min_kw > 0:
            raise Contradiction("min_kw", "is above 0, but power taken from the grid is negative; negate it")
        if self.kind == "load" and self.max_kw > 0:
            raise Contradiction("max_kw", "is above 0, but a load only consumes; make it 0 or negative")
        if self.kind != "load" and self.max_kw < 0:
            raise Contradiction("max_kw", "is below 0, but power into the grid is positive; negate it")
        if self.min_kw >= self.max_kw:
            raise Contradiction("max_kw", f"is not above min_kw ({self.min_kw:g}); give the true rating")
        if self.max_kva is not None and self.max_kva < self.rating_kw:
            raise Contradiction("max_kva", f"is below the {self.rating_kw:g} kW rating; raise it")
        if self.min_soc_pct >= self.max_soc_pct:
            raise Contradiction("min_soc_pct", f"is not below max_soc_pct ({self.max_soc_pct:g}); lower it")

    def _fill_defaults(self) -> None:
        self.ramp_kw_per_s = self.ramp_kw_per_s or self.rating_kw / _DEFAULT_RAMP_S
        self.safe_curve = self.safe_curve or [(0.0, 1.0), (self.rating_kw / self.ramp_kw_per_s, 0.0)]
        if self.kind == "load" and "safe_kw" not in self.model_fields_set:
            self.safe_kw = self.min_kw

    def _check_setpoints(self) -> None:
        if self.kind == "battery" and self.default_kw == "free":
            raise Contradiction("default_kw", 'is "free", which a battery cannot be; give a number')
        setpoints_kw = [("safe_kw", self.safe_kw), ("default_kw", self.unplanned_kw)]
        for key, value_kw in (*setpoints_kw, *(("stages_kw", stage) for stage in self.stages_kw)):
            if not self.min_kw <= value_kw <= self.max_kw:
                mend = f"choose a value from {self.min_kw:g} to {self.max_kw:g}"
                raise Contradiction(key, f"has {value_kw:g}, which is outside the rating; {mend}")
        if self.kind == "load" and self.safe_kw != self.min_kw:
            raise Contradiction("safe_kw", f"would shed the load with no permit; make it {self.min_kw:g}")
        if self.stages_kw and self.unplanned_kw not in self.levels_kw:
            raise Contradiction("default_kw", "falls between two stages; choose one of stages_kw")

    def _check_profile(self) -> None:
        for point in ("p_kw", "soc_pct") if self.kind == "battery" else ("p_kw",):
            if point not in self.profile.points:
                raise self._lack(f"points.{point}")
        ranges: dict[Quantity, str] = {"p_kw": "kw", "q_kvar": "kvar"}
        for quantity, unit in ranges.items():
            for key in (f"min_{unit}", f"max_{unit}"):
                if getattr(self, key) and not getattr(self.profile.controls, quantity):
                    raise self._lack(f"controls.{quantity}")
                if getattr(self, key):
                    self.profile.check_range(quantity, key, getattr(self, key))
        if self.resolution_kw > 2 * self.rating_kw:
            mend = "make the scale of [controls.p_kw] the kW in one raw unit, such as 0.001 for watts"
            raise Contradiction("profile", f"sets power in steps larger than the rating; {mend}")
        has_timer = isinstance(self.profile, ModbusProfile) and self.profile.carries("timeout_s")
        if self.revert_after_s and not (has_timer or self.profile.protocol == "sunspec"):
            raise Contradiction("revert_after_s", "has no timer in the profile to set; remove it")
        if isinstance(self.profile, ModbusProfile):
            self.profile.check_fallback(self.safe_kw, self.revert_after_s)

    def _suit_control(self) -> None:
        control = self.profile.controls.p_kw
        if not isinstance(control, Control):
            return
        if control.flash and "min_interval_s" not in self.model_fields_set:
            self.min_interval_s = _FLASH_INTERVAL_S  # or one ramp would spend the day's writes
        if not control.carriers:
            self.stages_kw = self.stages_kw or [self.min_kw]
            if self.kind != "load" or self.levels_kw != [self.min_kw, 0]:
                mend = "use it for a load with max_kw = 0 and no stages_kw"
                raise Contradiction("profile", f"can only switch on and off; {mend}")
