"""power-grid-model on the reference site's network.

It gets the smallest model that will do: a closed breaker is part of its line, not a node and a link.
"""

import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from power_grid_model import PowerGridModel, initialize_array

from hil.bench.stopwatch import Stopwatch
from hil.feeder import Feeder
from hil.plant import Plant
from hil.processes import RigError

_AGREEMENT_PU = 1e-5
_BATCH_CASES = 500
_BATCH_RUNS = 3
_STIFF_SOURCE_VA = 1e20
_EARTHED_STAR = 1


def _components(site: Mapping[str, Any], buses: list[str], injection_buses: list[str]) -> dict[str, Any]:
    network = site["network"]
    node = {bus: index for index, bus in enumerate(buses)}
    node |= {far: node[near] for near, far in _breakers(site)}
    volts = {name: 1000 * bus["kv"] for name, bus in network["buses"].items()}

    def ends(table: Mapping[str, Any]) -> dict[str, int]:
        near, far = table["buses"]
        return {"from_node": node[near], "to_node": node[far], "from_status": 1, "to_status": 1}

    rows: dict[str, list[Mapping[str, float]]] = {
        "node": [{"u_rated": volts[bus]} for bus in buses],
        "source": [
            {"node": node[source["bus"]], "status": 1, "u_ref": 1, "sk": _STIFF_SOURCE_VA}
            for source in network["sources"].values()
        ],
        "line": [
            ends(line)
            | {"r1": line["r_ohm_per_km"] * line["length_km"], "x1": line["x_ohm_per_km"] * line["length_km"]}
            | {"c1": 0, "tan1": 0, "i_n": line["max_current_a"]}
            for line in network["lines"].values()
        ],
        "transformer": [
            ends(table) | _transformer(table, *(volts[bus] for bus in table["buses"]))
            for table in network["transformers"].values()
        ],
        "sym_gen": [
            {"node": node[bus], "status": 1, "type": 0, "p_specified": 0, "q_specified": 0}
            for bus in injection_buses
        ],
    }
    components, next_id = {}, 0
    for kind, table in rows.items():
        array = components[kind] = initialize_array("input", kind, len(table))
        array["id"], next_id = range(next_id, next_id + len(table)), next_id + len(table)
        for column in table[0]:
            array[column] = [row[column] for row in table]
    return components


def _breakers(site: Mapping[str, Any]) -> list[list[str]]:
    return [device["buses"] for device in site["devices"].values() if device["kind"] == "breaker"]


def _transformer(table: Mapping[str, Any], high_v: float, low_v: float) -> dict[str, float]:
    return {
        "u1": high_v,
        "u2": low_v,
        "sn": 1000 * table["rating_kva"],
        "uk": table["impedance_pct"] / 100,
        "pk": 1000 * table["load_loss_kw"],
        "i0": table["no_load_current_pct"] / 100,
        "p0": 1000 * table["no_load_loss_kw"],
        "winding_from": _EARTHED_STAR,
        "winding_to": _EARTHED_STAR,
        "clock": 0,
        "tap_side": 0,
        "tap_pos": table["tap"],
        "tap_min": -abs(table["tap"]),
        "tap_max": abs(table["tap"]),
        "tap_nom": 0,
        "tap_size": high_v * table["tap_step_pct"] / 100,
    }


class PowerFlowPeer:
    def __init__(self, site: Mapping[str, Any], plant: Plant, feeder: Feeder) -> None:
        terminals = {far for _, far in _breakers(site)}
        self._buses = [bus for bus in site["network"]["buses"] if bus not in terminals]
        injectors = [*(site["devices"][name] for name in plant.units), *site["network"]["loads"].values()]
        components = _components(site, self._buses, [table["bus"] for table in injectors])
        self._model, self._ids = PowerGridModel(components), components["sym_gen"]["id"]
        self._plant, self._feeder = plant, feeder
        self._updates: deque[Any] = deque(maxlen=_BATCH_CASES)
        self._difference_pu = 0.0

    def compare(self, stopwatch: Stopwatch) -> None:
        """Solves the plant as it stands. Only the solving is timed."""
        units_kva = [complex(unit.p_kw, unit.q_kvar) for unit in self._plant.units.values()]
        loads_kva = [self._feeder.load_scale * power_kva for power_kva in self._feeder.powers_kva.values()]
        powers_va = 1000 * np.array(units_kva + loads_kva)
        update = initialize_array("update", "sym_gen", len(self._ids))
        update["id"], update["p_specified"], update["q_specified"] = self._ids, powers_va.real, powers_va.imag
        self._updates.append(update)
        self._model.update(update_data={"sym_gen": update})
        self._check(stopwatch.time("power_grid_model_us", self._model.calculate_power_flow)["node"]["u_pu"])

    def figures(self) -> dict[str, float]:
        """The batch is of the latest cycles, in one call with default settings. Its best run counts."""
        batch, runs_us = {"sym_gen": np.stack(self._updates)}, []
        for _ in range(_BATCH_RUNS):
            started_ns = time.perf_counter_ns()
            result = self._model.calculate_power_flow(update_data=batch)
            runs_us.append((time.perf_counter_ns() - started_ns) / 1000)
            self._check(result["node"]["u_pu"][-1])
        return {
            "power_grid_model_batch_us": round(min(runs_us) / len(self._updates), 2),
            "power_grid_model_difference_pu": self._difference_pu,
        }

    def _check(self, theirs_pu: Any) -> None:
        truth_pu = self._feeder.flow.voltages_pu
        difference_pu = float(np.max(abs(theirs_pu - [truth_pu[bus] for bus in self._buses])))
        self._difference_pu = max(self._difference_pu, difference_pu)
        if not difference_pu <= _AGREEMENT_PU:
            raise RigError(f"power-grid-model's voltages differ from the plant's by {difference_pu:.1e} pu.")
