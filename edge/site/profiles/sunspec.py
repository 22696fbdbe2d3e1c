"""What a SunSpec device is taken to offer, until it has been asked."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from edge.site.profiles.controls import Control
from edge.site.profiles.profile import Fallback, Kind, Profile, Quantity
from edge.site.section import Contradiction, Section

_STEP_OF_RATING = 0.01  # a limit in whole per cent
_KINDS: tuple[Kind, ...] = ("meter", "pv", "battery")
_POINTS = (
    *("p_kw", "q_kvar", "voltage_v", "current_a", "frequency_hz", "export_kwh", "import_kwh"),
    *("available", "available_kw", "soc_pct", "max_charge_kw", "max_discharge_kw"),
)


class Offers(Section):
    p_kw: bool = False
    q_kvar: bool = False
    position: bool = False


class RateWindow(Control):
    """Model 124's limit on discharging, and in the next register that on charging.

    A setpoint and its negative close the window on one power. They go in one request, as a device refuses
    a window whose ends have crossed.
    """

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + 2)


def _meter(value: Any) -> Any:
    if value == "inverter" or (type(value) is int and value >= 1):
        return value
    raise ValueError('is not understood; make it a number from 1, without quotes, or "inverter"')


class SunSpecProfile(Profile):
    meter: Annotated[int | Literal["inverter"] | None, PlainValidator(_meter)] = None
    points: dict[str, None] = Field(default_factory=dict)
    controls: Offers = Field(default_factory=Offers)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for key in sorted(self.model_fields_set & {"points", "controls"}):
            raise Contradiction(key, "does not apply, as a SunSpec device gives its own; remove it")
        possible = _KINDS[:1] if self.meter else _KINDS
        for kind in set(self.kinds).difference(possible):
            raise Contradiction("kinds", f'has "{kind}", which this profile cannot serve; remove it')
        self.kinds, self.points = self.kinds or list(possible), dict.fromkeys(_POINTS)
        self.controls = Offers(p_kw=not self.meter, q_kvar=not self.meter)
        return self

    @property
    def fallback(self) -> Fallback:
        return Fallback.UNKNOWN

    def resolution_kw(self, rating_kw: float) -> float:
        return _STEP_OF_RATING * rating_kw

    def written_places(self, quantities: Collection[Quantity]) -> Iterator[str]:
        if quantities:
            yield "the SunSpec controls"
