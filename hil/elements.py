"""The admittances of a site file's lines and transformers, and the warming of a transformer's oil."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hil.circuit import TwoPort

Table = Mapping[str, Any]

# From IEC 60076-7, by cooling: k11, and the oil's time constant.
_OIL_CONSTANTS = {"distribution": (1.0, 10_800), "ONAN": (0.5, 12_600), "ONAF": (0.5, 9000)}


def line(table: Table, nominal_hz: float) -> TwoPort:
    series = 1 / (complex(table["r_ohm_per_km"], table["x_ohm_per_km"]) * table["length_km"])
    charging = 2j * math.pi * nominal_hz * 1e-9 * table.get("c_nf_per_km", 0) * table["length_km"]
    own = series + charging / 2
    return TwoPort(
        tuple(table["buses"]), table.get("parallel", 1) * np.array([[own, -series], [-series, own]])
    )


def _rated_kv(table: Table, buses_kv: Mapping[str, float]) -> list[float]:
    return list(table.get("rated_kv") or (buses_kv[bus] for bus in table["buses"]))


def transformer(table: Table, buses_kv: Mapping[str, float]) -> TwoPort:
    """A star of two half leakages and the core, with its middle node eliminated."""
    windings_kv, rating_kva = _rated_kv(table, buses_kv), table["rating_kva"]
    windings_kv[table.get("tap_side") == "low"] *= (
        1 + table.get("tap", 0) * table.get("tap_step_pct", 0) / 100
    )
    half_pu = 2 / _phasor(table["impedance_pct"] / 100, table["load_loss_kw"] / rating_kva)
    core_pu = _phasor(table.get("no_load_current_pct", 0) / 100, table.get("no_load_loss_kw", 0) / rating_kva)
    star_pu = half_pu * np.eye(2) - half_pu**2 / (2 * half_pu + core_pu.conjugate())
    base_siemens = table.get("parallel", 1) * rating_kva / 1000 / np.outer(windings_kv, windings_kv)
    return TwoPort(tuple(table["buses"]), star_pu * base_siemens)


def _phasor(size: float, real: float) -> complex:
    return complex(real, math.sqrt(max(size**2 - real**2, 0)))


class Oil:
    """A transformer's top oil, by IEC 60076-7."""

    def __init__(self, heat: Table, table: Table, buses_kv: Mapping[str, float]) -> None:
        self.top_c = 0.0
        self._heat = heat
        rating_kva = table["rating_kva"] * table.get("parallel", 1)
        self._rated_a = rating_kva / math.sqrt(3) / _rated_kv(table, buses_kv)[1]
        k11, time_s = _OIL_CONSTANTS[heat["cooling"]]
        self._time_s = heat.get("k11", k11) * heat.get("oil_time_s", time_s)

    def warm(self, step_s: float, current_a: float, ambient_c: float) -> None:
        if math.isnan(current_a):
            return
        heat = self._heat
        losses_pu = (1 + heat["loss_ratio"] * (current_a / self._rated_a) ** 2) / (1 + heat["loss_ratio"])
        steady_c = ambient_c + heat["top_oil_rise_k"] * losses_pu ** heat.get("oil_exponent", 0.8)
        self.top_c = steady_c + (self.top_c - steady_c) * math.exp(-step_s / self._time_s)
