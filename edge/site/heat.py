"""One `[network.heat.<transformer>]` table: the thermal model of IEC 60076-7."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from edge.site.network import Heat
from edge.site.section import Contradiction, Section

_CONSTANTS = ("oil_exponent", "winding_exponent", "k11", "k21", "k22", "oil_time_s", "winding_time_s")
_CONSTANTS_BY_COOLING = {
    "distribution": (0.8, 1.6, 1.0, 1.0, 2.0, 180 * 60.0, 4 * 60.0),
    "ONAN": (0.8, 1.3, 0.5, 2.0, 2.0, 210 * 60.0, 10 * 60.0),
    "ONAF": (0.8, 1.3, 0.5, 2.0, 2.0, 150 * 60.0, 7 * 60.0),
}

Exponent = Annotated[float, Field(ge=0.5, le=2)]
Factor = Annotated[float, Field(ge=0.1, le=10)]
Rise = Annotated[float, Field(gt=0, le=150)]
Limit = Annotated[float, Field(gt=0, le=200)]


class HeatTable(Section):
    cooling: Literal["distribution", "ONAN", "ONAF"]
    top_oil_rise_k: Rise
    hot_spot_gradient_k: Rise
    loss_ratio: Annotated[float, Field(gt=0, le=1e4)]
    ambient_c: Annotated[float, Field(ge=-60, le=70)] = 40.0
    sensor: str | None = None
    max_hot_spot_c: Limit = 120.0
    max_top_oil_c: Limit = 105.0
    max_load_pct: Annotated[float, Field(ge=10, le=300)] = 150.0
    look_ahead_s: Annotated[float, Field(ge=1, le=86_400)] = 900.0

    oil_exponent: Exponent | None = None
    winding_exponent: Exponent | None = None
    k11: Factor | None = None
    k21: Annotated[float, Field(ge=1, le=10)] | None = None
    k22: Factor | None = None
    oil_time_s: Annotated[float, Field(ge=600, le=86_400)] | None = None
    winding_time_s: Annotated[float, Field(ge=30, le=7200)] | None = None

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        idle_c = (
            self.ambient_c + self.top_oil_rise_k / (1 + self.loss_ratio) ** self._constants()["oil_exponent"]
        )
        for key in ("max_hot_spot_c", "max_top_oil_c"):
            if getattr(self, key) <= idle_c:
                complaint = f"is passed with no load at all, at {idle_c:.0f} °C"
                raise Contradiction(key, f"{complaint}; give it as a temperature, not as a rise")
        return self

    def _constants(self) -> dict[str, float]:
        usual = zip(_CONSTANTS, _CONSTANTS_BY_COOLING[self.cooling], strict=True)
        return {key: getattr(self, key) or value for key, value in usual}

    def for_rating(self, rated_a: float) -> Heat:
        values = self.model_dump(include=set(Heat._fields))
        values.update(self._constants())
        return Heat(rated_a=rated_a, **values)
