"""The columns of pandapower's tables that bear on a balanced power flow, under pandapower's names."""

import cmath
import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from edge.site.section import Contradiction

Size = Annotated[float, Field(ge=1e-9, le=1e9)]
Amount = Annotated[float, Field(ge=0, le=1e9)]
Number = Annotated[float, Field(ge=-1e9, le=1e9)]


class Row(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False, defer_build=True)

    # Columns that would change the result, with the value at which they do not.
    UNMODELLED: ClassVar[dict[str, float]] = {}

    @model_validator(mode="after")
    def _all_modelled(self) -> Self:
        for column, neutral in self.UNMODELLED.items():
            if (self.model_extra or {}).get(column, neutral) != neutral:
                raise Contradiction(column, "is set, and that is not modelled; clear it")
        return self


class Bus(Row):
    vn_kv: Size


class Terminals(Row):
    """Where an element of any table is connected."""

    bus: int | None = None
    from_bus: int | None = None
    to_bus: int | None = None
    hv_bus: int | None = None
    mv_bus: int | None = None
    lv_bus: int | None = None

    @property
    def buses(self) -> list[str]:
        return [str(bus) for column in Terminals.model_fields if (bus := getattr(self, column)) is not None]

    @property
    def has_negative_power(self) -> bool:
        cells = (self.model_extra or {}).items()
        return any(column.startswith("p_") and isinstance(mw, int | float) and mw < 0 for column, mw in cells)


class ExternalGrid(Row):
    bus: int
    vm_pu: Size


class Power(Row):
    """A load, a static generator or a store."""

    UNMODELLED = dict.fromkeys(
        (f"const_{part}_percent" for part in ("z", "i", "z_p", "i_p", "z_q", "i_q")), 0
    )
    bus: int
    p_mw: Number
    q_mvar: Number
    scaling: Number = 1


class Shunt(Row):
    UNMODELLED: ClassVar = {"step_dependency_table": False}
    bus: int
    p_mw: Number
    q_mvar: Number
    vn_kv: Size | None = None
    step: Number = 1


class Switch(Row):
    UNMODELLED: ClassVar = {"z_ohm": 0}
    bus: int
    element: int
    et: Literal["b", "l", "t", "t3"]
    closed: bool


class Line(Row):
    from_bus: int
    to_bus: int
    length_km: Amount
    r_ohm_per_km: Amount
    x_ohm_per_km: Number
    c_nf_per_km: Amount
    g_us_per_km: Amount = 0
    max_i_ka: Amount = 0
    df: Size = 1
    parallel: Size = 1


class Transformer(Row):
    UNMODELLED: ClassVar = {
        "tap_dependency_table": False,
        "tap_dependent_impedance": False,
        "tap2_step_percent": 0,
        "leakage_resistance_ratio_hv": 0.5,
        "leakage_reactance_ratio_hv": 0.5,
    }
    hv_bus: int
    lv_bus: int
    sn_mva: Size
    vn_hv_kv: Size
    vn_lv_kv: Size
    vk_percent: Size
    vkr_percent: Amount
    pfe_kw: Amount
    i0_percent: Amount
    df: Size = 1
    parallel: Size = 1
    tap_side: str | None = None
    tap_pos: Number | None = None
    tap_neutral: Number | None = None
    tap_step_percent: Number = 0
    tap_step_degree: Number = 0
    tap_changer_type: Literal["Ratio", "Symmetrical", "Ideal"] | None = None
    tap_phase_shifter: bool | None = None  # before version 3, in place of the type

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.vkr_percent > self.vk_percent:
            raise Contradiction("vkr_percent", "is above vk_percent, of which it is a part; lower it")
        if not all(self.tapped_kv):
            raise Contradiction("tap_pos", "leaves a winding with no turns; correct it")
        return self

    @property
    def short_circuit_pu(self) -> complex:
        return complex(self.vkr_percent, math.sqrt(self.vk_percent**2 - self.vkr_percent**2)) / 100

    @property
    def no_load_pu(self) -> complex:
        iron_pu = self.pfe_kw / 1000 / self.sn_mva
        return complex(iron_pu, -math.sqrt(max((self.i0_percent / 100) ** 2 - iron_pu**2, 0)))

    @property
    def tapped_kv(self) -> tuple[float, float]:
        """A tap's shift of phase is left out: in a radial network it changes no magnitude."""
        changes_ratio = self.tap_changer_type in ("Ratio", "Symmetrical") or (
            self.tap_changer_type is None and self.tap_phase_shifter is False
        )
        steps = 0 if self.tap_pos is None or self.tap_neutral is None else self.tap_pos - self.tap_neutral
        boost = cmath.rect(steps * self.tap_step_percent / 100, math.radians(self.tap_step_degree))
        factors = {self.tap_side: abs(1 + boost)} if changes_ratio else {}
        return self.vn_hv_kv * factors.get("hv", 1), self.vn_lv_kv * factors.get("lv", 1)
