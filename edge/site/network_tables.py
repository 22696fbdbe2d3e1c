"""The `[network]` table, and the tables of elements inside it."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from edge.site.heat import HeatTable
from edge.site.network import Network
from edge.site.section import BusName, BusPair, Contradiction, ExistingFile, Power, Section, pair_of

Kilovolts = Annotated[float, Field(ge=0.05, le=1200)]
Amount = Annotated[float, Field(ge=0, le=1e7)]
Size = Annotated[float, Field(ge=1e-6, le=1e7)]
Count = Annotated[int, Field(ge=1, le=100)]
PerUnit = Annotated[float, Field(ge=0.5, le=1.5)]
NominalHz = Annotated[float, Field(ge=10, le=500)]


class BusTable(Section):
    kv: Kilovolts | None = None  # a bus of the file has its own
    min_voltage_pu: PerUnit | None = None
    max_voltage_pu: PerUnit | None = None


class SourceTable(Section):
    bus: BusName
    voltage_pu: PerUnit = 1.0


class LineTable(Section):
    buses: BusPair
    length_km: Size
    r_ohm_per_km: Amount
    x_ohm_per_km: Amount
    c_nf_per_km: Amount = 0.0
    max_current_a: Size | None = None
    parallel: Count = 1


class TransformerTable(Section):
    buses: BusPair
    rating_kva: Size
    rated_kv: Annotated[tuple[Kilovolts, Kilovolts], pair_of("[high, low]")] | None = None
    impedance_pct: Annotated[float, Field(ge=0.5, le=50)]
    load_loss_kw: Amount
    no_load_loss_kw: Amount = 0.0
    no_load_current_pct: Annotated[float, Field(ge=0, le=20)] = 0.0
    tap: Annotated[int, Field(ge=-50, le=50)] = 0
    tap_step_pct: Annotated[float, Field(ge=-10, le=10)] = 0.0
    tap_side: Literal["high", "low"] = "high"
    parallel: Count = 1

    @model_validator(mode="after")
    def _possible(self) -> Self:
        for key in ("load_loss_kw", "no_load_loss_kw"):
            if 100 * (loss_kw := getattr(self, key)) / self.rating_kva > self.impedance_pct:
                most = f"impedance_pct ({self.impedance_pct:g}) of rating_kva ({self.rating_kva:g})"
                mend = "give the loss in kW, not in W, and the rating in kVA, not in MVA"
                raise Contradiction(key, f"is {loss_kw:g}, more than {most}; {mend}")
        if self.tap and not self.tap_step_pct:
            raise Contradiction("tap_step_pct", "is missing or 0, so tap would do nothing; give the step")
        if abs(self.tap * self.tap_step_pct) > 30:
            raise Contradiction("tap", "moves the ratio by more than 30 %; count it from the neutral tap")
        return self

    @property
    def short_circuit_pu(self) -> complex:
        resistance_pu = self.load_loss_kw / self.rating_kva
        return complex(resistance_pu, math.sqrt(max((self.impedance_pct / 100) ** 2 - resistance_pu**2, 0)))

    @property
    def no_load_pu(self) -> complex:
        iron_pu = self.no_load_loss_kw / self.rating_kva
        return complex(iron_pu, -math.sqrt(max((self.no_load_current_pct / 100) ** 2 - iron_pu**2, 0)))


class ShuntTable(Section):
    bus: BusName
    q_kvar: Power
    loss_kw: Amount = 0.0


class PowerTable(Section):
    """A load or a generator that the gateway does not control."""

    bus: BusName
    p_kw: Power
    q_kvar: Power = 0.0


class SwitchTable(Section):
    buses: BusPair
    closed: bool


class NetworkSection(Section):
    file: ExistingFile | None = None
    nominal_hz: NominalHz | None = None
    min_voltage_pu: PerUnit = 0.93
    max_voltage_pu: PerUnit = 1.07
    boundaries: list[BusName] = Field(default_factory=list)
    ties: list[str] = Field(default_factory=list)
    max_loop_s: Annotated[float, Field(gt=0, le=3600)] = 60.0

    buses: dict[str, BusTable] = Field(default_factory=dict)
    sources: dict[str, SourceTable] = Field(default_factory=dict)
    lines: dict[str, LineTable] = Field(default_factory=dict)
    transformers: dict[str, TransformerTable] = Field(default_factory=dict)
    shunts: dict[str, ShuntTable] = Field(default_factory=dict)
    loads: dict[str, PowerTable] = Field(default_factory=dict)
    generators: dict[str, PowerTable] = Field(default_factory=dict)
    switches: dict[str, SwitchTable] = Field(default_factory=dict)
    heat: dict[str, HeatTable] = Field(default_factory=dict)

    _model: Network = PrivateAttr()

    @property
    def model(self) -> Network:
        """The file, these tables and the site's switchgear as one network. The site sets it as it loads."""
        return self._model

    @model.setter
    def model(self, model: Network) -> None:
        self._model = model

    @model_validator(mode="after")
    def _signs_and_order(self) -> Self:
        if self.min_voltage_pu >= self.max_voltage_pu:
            complaint = f"is not below max_voltage_pu ({self.max_voltage_pu:g}); lower it"
            raise Contradiction("min_voltage_pu", complaint)
        for name, load in self.loads.items():
            if load.p_kw > 0:
                complaint = "is above 0, but power taken from the grid is negative; negate it, and q_kvar too"
                raise Contradiction(f"loads.{name}.p_kw", complaint)
        for name, generator in self.generators.items():
            if generator.p_kw < 0:
                complaint = "is below 0, but power into the grid is positive; negate it"
                raise Contradiction(f"generators.{name}.p_kw", complaint)
        return self
