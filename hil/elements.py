"""A site file's lines and transformers, as the pi sections that power-grid-model takes."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

Table = Mapping[str, Any]


class Section(NamedTuple):
    """An ideal ratio at the first bus, then a pi section on the second bus's side."""

    buses: tuple[str, str]
    series_ohm: complex
    shunt_siemens: complex  # of both ends together
    ratio_pu: float = 1.0


def line(table: Table, nominal_hz: float) -> Section:
    length_km, parallel = table["length_km"], table.get("parallel", 1)
    ohm_per_km = complex(table["r_ohm_per_km"], table["x_ohm_per_km"])
    charging_ns_per_km = 2 * math.pi * table.get("hz", nominal_hz) * table.get("c_nf_per_km", 0)
    siemens_per_km = complex(1e-6 * table.get("g_us_per_km", 0), 1e-9 * charging_ns_per_km)
    return Section(
        tuple(table["buses"]), ohm_per_km * length_km / parallel, siemens_per_km * length_km * parallel
    )


def transformer(table: Table, buses_kv: Mapping[str, float]) -> Section:
    """The pi that equals the T model. power-grid-model's own transformer puts the core at the terminals."""
    windings_kv, rating_kva = _rated_kv(table, buses_kv), table["rating_kva"]
    windings_kv[table.get("tap_side") == "low"] *= (
        1 + table.get("tap", 0) * table.get("tap_step_pct", 0) / 100
    )
    leakage_pu = _phasor(table["impedance_pct"] / 100, table["load_loss_kw"] / rating_kva)
    core_pu = _phasor(
        table.get("no_load_current_pct", 0) / 100, table.get("no_load_loss_kw", 0) / rating_kva
    ).conjugate()
    base_ohm = 1000 * windings_kv[1] ** 2 / rating_kva / table.get("parallel", 1)
    t_to_pi = 1 + leakage_pu * core_pu / 4
    high, low = table["buses"]
    ratio_pu = windings_kv[0] / buses_kv[high] / (windings_kv[1] / buses_kv[low])
    return Section((high, low), leakage_pu * t_to_pi * base_ohm, core_pu / t_to_pi / base_ohm, ratio_pu)


def rated_current_a(table: Table, buses_kv: Mapping[str, float]) -> float:
    """Of a transformer, on its low side."""
    rating_kva: float = table["rating_kva"] * table.get("parallel", 1)
    return rating_kva / math.sqrt(3) / _rated_kv(table, buses_kv)[1]


def _rated_kv(table: Table, buses_kv: Mapping[str, float]) -> list[float]:
    return list(table.get("rated_kv") or (buses_kv[bus] for bus in table["buses"]))


def _phasor(size: float, real: float) -> complex:
    return complex(real, math.sqrt(max(size**2 - real**2, 0)))
