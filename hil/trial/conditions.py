"""The keys that describe the plant: at the start under `[plant]`, and later in a `set` event."""

import math
from typing import Annotated, Any

from pydantic import Field, PlainValidator, ValidationInfo

from edge.site.device import Percent
from edge.site.section import LARGEST_KW, ExistingFile, NotNegative, Positive, Power, Section
from hil.series import BadSeries, Series, read_series
from hil.switchgear import SWITCHGEAR_KINDS

_ON_A_BUS = {"online", "reply_s"}
_UNIT = _ON_A_BUS | {"dead_s", "lag_s", "report_s", "gain", "noise_kw", "frozen"}
_UNIT |= {"revert_after_s", "revert_kw"}
KEYS_OF_KIND = {
    "meter": _ON_A_BUS | {"delay_s", "noise_kw", "frozen"},
    "battery": _UNIT | {"soc_pct", "efficiency", "limit_kw"},
    "pv": _UNIT | {"sun_kw"},
    "load": _UNIT | {"demand_kw"},
    **dict.fromkeys(SWITCHGEAR_KINDS, _ON_A_BUS | {"travel_s", "closed", "stuck", "jams", "faulty", "local"}),
}
NETWORK_KEYS = {"load_scale", "source_pu"}

_Delay = Annotated[float, Field(ge=0, le=600)]


class _SeriesTable(Section):
    file: ExistingFile
    column: str | None = None
    step_s: Positive | None = None
    scale: float = 1.0
    from_s: NotNegative = 0.0
    speed: Positive = 1.0


class Playback:
    """A measured series, played from some way in, perhaps faster than it was taken."""

    def __init__(self, table: _SeriesTable, lowest: float) -> None:
        self._table, self._lowest = table, lowest
        self._series: Series = read_series(table.file, table.column, table.step_s)
        self.length_s = (self._series.duration_s - table.from_s) / table.speed

    def at(self, played_s: float) -> float:
        """A sensor's small negative readings at night are no negative sun."""
        table = self._table
        return max(table.scale * self._series.at(table.from_s + table.speed * played_s), self._lowest)

    def __str__(self) -> str:
        return self._table.file.name


def _number_or_series(lowest: float) -> PlainValidator:
    def parse(value: Any, info: ValidationInfo) -> float | Playback:
        if isinstance(value, dict):
            if unknown := sorted(value.keys() - _SeriesTable.model_fields.keys()):
                raise ValueError(
                    f"has the unknown key {unknown[0]}; use {', '.join(_SeriesTable.model_fields)}"
                )
            try:
                return Playback(_SeriesTable.model_validate(value, context=info.context), lowest)
            except BadSeries as error:
                raise ValueError(f"names a series that cannot be read: {str(error).rstrip('.')}") from error
        if type(value) in (int, float) and max(lowest, -LARGEST_KW) <= value <= LARGEST_KW:
            return float(value)
        number = "a number" if math.isinf(lowest) else f"a number of at least {lowest:g}"
        raise ValueError(f'is not understood; make it {number}, without quotes, or {{ file = "series.csv" }}')

    return PlainValidator(parse)


_Level = Annotated[float | Playback | None, _number_or_series(-math.inf)]
_Size = Annotated[float | Playback | None, _number_or_series(0.0)]


class SiteConditions(Section):
    base_load_kw: _Level = None
    frequency_hz: _Size = None
    ambient_c: _Level = None
    load_scale: _Size = None
    source_pu: _Size = None


class DeviceConditions(Section):
    online: bool | None = None
    reply_s: _Delay | None = None
    frozen: bool | None = None
    noise_kw: NotNegative | None = None
    delay_s: _Delay | None = None

    dead_s: _Delay | None = None
    lag_s: _Delay | None = None
    report_s: _Delay | None = None
    gain: Annotated[float, Field(ge=-100, le=100)] | None = None
    revert_after_s: Positive | None = None
    revert_kw: Power | None = None
    soc_pct: Percent | None = None
    efficiency: Annotated[float, Field(gt=0, le=1)] | None = None
    limit_kw: NotNegative | None = None
    sun_kw: _Size = None
    demand_kw: _Size = None

    travel_s: _Delay | None = None
    closed: bool | None = None
    stuck: bool | None = None
    jams: bool | None = None
    faulty: bool | None = None
    local: bool | None = None


class PlantTable(SiteConditions):
    seed: int = 0
    devices: dict[str, DeviceConditions] = Field(default_factory=dict)


Value = float | bool | Playback
_KEYS = (*SiteConditions.model_fields, *DeviceConditions.model_fields)


def given(table: SiteConditions | DeviceConditions) -> dict[str, Value]:
    return {key: getattr(table, key) for key in _KEYS if key in table.model_fields_set}
