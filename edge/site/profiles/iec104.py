"""The information objects of a device behind an IEC 60870-5-104 station."""

from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from edge.site.profiles.points import Formula, by_raw_value
from edge.site.profiles.profile import Profile, Quantity
from edge.site.reading import check_known
from edge.site.section import Contradiction, Section

LAST_OBJECT_ADDRESS = 0xFF_FFFF
NORMALIZED_STEP = 2.0**-15

ObjectType = Literal["single", "double", "step", "bits", "normalized", "scaled", "float"]
NumberType = Literal["normalized", "scaled", "float"]
Pulse = Literal["default", "short", "long", "persistent"]

MAX_POINTS = 2000
_TIMEOUT_S = 2.0  # an RTU checks its relays before it confirms
_STEPS = {"normalized": NORMALIZED_STEP, "float": 0.0}
_FULL_SCALES = {"normalized": 1.0, "scaled": 2.0**15, "float": 3.4e38}
# Raw 1 is a single point's "on", yet means open. It is a double point's "off", yet means yes.
_TYPE_WITHOUT_MAP = {"position": "double", "local": "single", "available": "single"}
_MAPS = {"single": "{ 0 = 1, 1 = 2 }", "double": "{ 1 = 0, 2 = 1 }"}


class _Object(Section):
    address: Annotated[int, Field(ge=1, le=LAST_OBJECT_ADDRESS)]


class _Scaled(_Object):
    type: ObjectType
    scale: float = 1.0

    @property
    def step(self) -> float:
        return abs(self.scale) * _STEPS.get(self.type, 1.0)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.scale == 0:
            raise Contradiction("scale", "is 0, which hides every value; give the worth of one raw unit")
        if self.type == "normalized" and "scale" not in self.model_fields_set:
            raise Contradiction(
                "scale", "is missing; a normalized value runs from -1 to 1, so give 1's worth"
            )
        return self


class Monitored(_Scaled):
    """value = raw * scale + offset"""

    offset: float = 0.0
    map: Annotated[dict[int, float], BeforeValidator(by_raw_value)] = Field(default_factory=dict)
    max_age_s: Annotated[float, Field(gt=0, le=86_400)] | None = None
    unit: str | None = None

    @model_validator(mode="after")
    def _mapped_or_scaled(self) -> Self:
        for key in sorted(self.model_fields_set & {"scale", "offset"}) if self.map else ():
            raise Contradiction(key, "does not apply beside map, which gives the values; remove it")
        return self


class Control(_Object):
    select: bool = True
    time_tag: bool = False


class Setpoint(Control, _Scaled):
    type: NumberType
    refresh_s: Annotated[float, Field(ge=0.1, le=3600)] = 10.0


class Switch(Control):
    """On closes, unless it is `inverted`."""

    type: Literal["single", "double"]
    inverted: bool = False
    pulse: Pulse = "default"


class Controls(Section):
    p_kw: Setpoint | None = None
    q_kvar: Setpoint | None = None
    position: Switch | None = None

    @model_validator(mode="after")
    def _apart(self) -> Self:
        if self.p_kw and self.q_kvar and self.p_kw.address == self.q_kvar.address:
            raise Contradiction("q_kvar.address", "is also the address of p_kw; give each its own")
        return self


def _monitored_or_formula(table: Any) -> Monitored | Formula:
    is_formula = isinstance(table, dict) and table and not table.keys() & {"address", "type"}
    return (Formula if is_formula else Monitored).model_validate(table)


class Iec104Profile(Profile):
    schemes = ("iec104",)

    points: Annotated[
        dict[str, Annotated[Monitored | Formula, PlainValidator(_monitored_or_formula)]],
        Field(max_length=MAX_POINTS),
    ]
    controls: Controls = Field(default_factory=Controls)

    @property
    def monitored(self) -> dict[str, Monitored]:
        return {name: point for name, point in self.points.items() if isinstance(point, Monitored)}

    @property
    def formulas(self) -> dict[str, Formula]:
        """Each comes after those that it uses."""
        formulas = {name: point for name, point in self.points.items() if isinstance(point, Formula)}
        order = TopologicalSorter({name: formula.inputs for name, formula in formulas.items()})
        return {name: formulas[name] for name in order.static_order() if name in formulas}

    def moved_by(self, offset: int) -> Self:
        """For one of several like bays. Raises Contradiction."""
        moved = self.model_copy(deep=True)
        for each in (*moved.monitored.values(), *(control for _, control in moved.controls if control)):
            each.address += offset
            if each.address > LAST_OBJECT_ADDRESS:
                raise Contradiction(
                    "address_offset", f"moves an address past {LAST_OBJECT_ADDRESS}; lower it"
                )
        return moved

    def resolution_kw(self, rating_kw: float) -> float:
        power = self.points["p_kw"]
        if isinstance(power, Monitored):
            read_kw = power.step
        else:
            terms = [] if power.multiply else [self.points[name] for name in (*power.add, *power.subtract)]
            read_kw = abs(power.scale) * sum(term.step for term in terms if isinstance(term, Monitored))
        return read_kw + (self.controls.p_kw.step if self.controls.p_kw else 0.0)

    def check_range(self, quantity: Quantity, key: str, value: float) -> None:
        control: Setpoint = getattr(self.controls, quantity)
        if abs(value / control.scale) > _FULL_SCALES[control.type]:
            mend = f"correct it, or the type or scale of [controls.{quantity}]"
            raise Contradiction(key, f"does not fit the profile's {control.type} setpoint; {mend}")

    def written_places(self, quantities: Collection[Quantity]) -> Iterator[str]:
        return (f"object {getattr(self.controls, quantity).address}" for quantity in quantities)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.defaults.min_gap_s is not None:
            raise Contradiction("defaults.min_gap_s", "is for Modbus; remove it")
        self.defaults.timeout_s = self.defaults.timeout_s or _TIMEOUT_S
        for name, point in self.points.items():
            if isinstance(point, Formula):
                for used in point.inputs:
                    check_known(f"points.{name}", used, self.points, "a point")
            elif not point.map and point.type != _TYPE_WITHOUT_MAP.get(name, point.type):
                example = f", such as {_MAPS[point.type]}" if point.type in _MAPS else ""
                complaint = f"is missing, and a {point.type} point's raw values are not those of {name}"
                raise Contradiction(f"points.{name}.map", f"{complaint}; add it{example}")
        try:
            _ = self.formulas
        except CycleError as error:
            key = f"points.{error.args[1][0]}"
            raise Contradiction(key, "is worked out from itself; break the circle") from None
        return self
