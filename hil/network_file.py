"""Turns a pandapower file into a site file's tables, under the names that a site file gives its rows."""

import cmath
import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from hil.elements import Table

Tables = dict[str, dict[str, Table]]

BEYOND = "beyond "  # begins the name of the bus between a switch and its branch

_POWERS = {"load": ("loads", -1), "storage": ("generators", -1), "sgen": ("generators", 1)}
_MODELLED = {"bus", "ext_grid", "line", "trafo", "shunt", "switch", *_POWERS}
_SWITCHED = {"b": "bus", "l": "line", "t": "trafo", "t3": "trafo3w"}
_VOLTAGE_DEPENDENCE = {f"const_{part}_percent": 0 for part in ("z", "i", "z_p", "i_p", "z_q", "i_q")}
# Columns that are not simulated, each with the value at which it has no effect.
_NEUTRAL: dict[str, Table] = {
    "load": _VOLTAGE_DEPENDENCE,
    "switch": {"z_ohm": 0},
    "shunt": {"step_dependency_table": False},
    "trafo": {
        "tap_dependency_table": False,
        "tap_dependent_impedance": False,
        "tap2_step_percent": 0,
        "leakage_resistance_ratio_hv": 0.5,
        "leakage_reactance_ratio_hv": 0.5,
    },
}


def read_tables(path: Path) -> Tables:
    """Raises ValueError, with one sentence."""
    try:
        file = _File(json.loads(path.read_text(encoding="utf-8-sig"))["_object"])
        unsimulated = file.unsimulated()
        if not unsimulated:
            return file.tables()
    except OSError as error:
        raise ValueError(f"{path}: cannot be read ({error.strerror}); correct network.file.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        mend = "save it with pandapower.to_json"
        raise ValueError(f"{path}: is not a whole pandapower network; {mend}.") from error
    raise ValueError(f"{path}: the simulated feeder does not model {unsimulated[0]}; take it out.")


def _in_service(entry: Table) -> dict[int, Table]:
    """The rows of a data frame, without their empty cells."""
    frame = json.loads(entry["_object"])
    rows = {
        index: {key: cell for key, cell in zip(frame["columns"], cells, strict=True) if cell is not None}
        for index, cells in zip(frame["index"], frame["data"], strict=True)
    }
    return {index: row for index, row in rows.items() if row.get("in_service", True)}


class _File:
    def __init__(self, net: Table) -> None:
        self._hz = net["f_hz"]
        self._rows = {
            kind: _in_service(entry)
            for kind, entry in net.items()
            if isinstance(entry, dict) and entry.get("_class") == "DataFrame" and not kind.startswith("res_")
        }
        self._tables: Tables = defaultdict(dict)
        self._moved_ends: dict[tuple[str, int, int], str] = {}

    def unsimulated(self) -> list[str]:
        found = []
        for kind, rows in self._rows.items():
            for index, row in rows.items():
                if kind not in _MODELLED and "in_service" in row:
                    found.append(f"{kind} {index}")
                for key, neutral in _NEUTRAL.get(kind, {}).items():
                    if row.get(key, neutral) != neutral:
                        found.append(f"{key} of {kind} {index}")
        return found

    def tables(self) -> Tables:
        tables = self._tables
        tables["buses"] = {str(index): {"kv": bus["vn_kv"]} for index, bus in self._rows["bus"].items()}
        for name, bus, row in self._standing("ext_grid"):
            tables["sources"][name] = {"bus": bus, "voltage_pu": row["vm_pu"]}
        for kind, (key, sign) in _POWERS.items():
            for name, bus, row in self._standing(kind):
                scale = 1000 * sign * row.get("scaling", 1)
                tables[key][name] = {"bus": bus, "p_kw": scale * row["p_mw"], "q_kvar": scale * row["q_mvar"]}
        for name, bus, row in self._standing("shunt"):
            bus_kv = tables["buses"][bus]["kv"]
            scale = 1000 * row.get("step", 1) * (bus_kv / row.get("vn_kv", bus_kv)) ** 2
            tables["shunts"][name] = {
                "bus": bus,
                "loss_kw": scale * row["p_mw"],
                "q_kvar": -scale * row["q_mvar"],
            }
        for name, bus, row in self._standing("switch"):
            self._add_switch(name, bus, row)
        for index, row in self._rows["line"].items():
            self._add_line(index, row)
        for index, row in self._rows["trafo"].items():
            if len(ends := self._ends("trafo", index, row["hv_bus"], row["lv_bus"])) == 2:
                tables["transformers"][f"trafo {index}"] = {"buses": ends, **_transformer(row)}
        return dict(tables)

    def _standing(self, kind: str) -> list[tuple[str, str, Table]]:
        """The name, bus and row of each that is at a bus in service."""
        rows = self._rows[kind].items()
        return [(f"{kind} {at}", str(row["bus"]), row) for at, row in rows if row["bus"] in self._rows["bus"]]

    def _add_switch(self, name: str, bus: str, row: Table) -> None:
        kind, element = _SWITCHED[row["et"]], row["element"]
        if element not in self._rows.get(kind, {}):
            return
        beyond = str(element)
        if kind != "bus":  # the branch's end moves to a new bus, beyond any earlier switch there
            end, beyond = (kind, element, row["bus"]), BEYOND + name
            bus, self._moved_ends[end] = self._moved_ends.get(end, bus), beyond
            self._tables["buses"][beyond] = self._tables["buses"][bus]
        self._tables["switches"][name] = {"buses": [bus, beyond], "closed": row["closed"]}

    def _ends(self, kind: str, index: int, *buses: int) -> list[str]:
        return [
            self._moved_ends.get((kind, index, bus), str(bus)) for bus in buses if bus in self._rows["bus"]
        ]

    def _add_line(self, index: int, row: Table) -> None:
        ends = self._ends("line", index, row["from_bus"], row["to_bus"])
        if len(ends) == 1:  # it still draws its charging current
            ends.append(f"end of line {index}")
            self._tables["buses"][ends[1]] = self._tables["buses"][ends[0]]
        if ends:
            same = {key: row[key] for key in ("length_km", "r_ohm_per_km", "x_ohm_per_km", "c_nf_per_km")}
            same |= {key: row[key] for key in ("g_us_per_km", "parallel") if key in row}
            self._tables["lines"][f"line {index}"] = {"buses": ends, "hz": self._hz, **same}


def _transformer(row: Table) -> dict[str, Any]:
    """A shift of phase is left out, as it is from the site file's tables."""
    table = {
        "rating_kva": 1000 * row["sn_mva"],
        "rated_kv": [row["vn_hv_kv"], row["vn_lv_kv"]],
        "impedance_pct": row["vk_percent"],
        "load_loss_kw": 10 * row["vkr_percent"] * row["sn_mva"],
        "no_load_loss_kw": row["pfe_kw"],
        "no_load_current_pct": row["i0_percent"],
        "parallel": row.get("parallel", 1),
    }
    # Files from before pandapower 3 have a flag in place of the type.
    changer = row.get("tap_changer_type", "Ratio" if row.get("tap_phase_shifter") is False else None)
    if changer in ("Ratio", "Symmetrical") and row.keys() >= {"tap_side", "tap_pos", "tap_neutral"}:
        added_pu = (row["tap_pos"] - row["tap_neutral"]) * row.get("tap_step_percent", 0) / 100
        winding_pu = abs(1 + cmath.rect(added_pu, math.radians(row.get("tap_step_degree", 0))))
        side = {"hv": "high", "lv": "low"}[row["tap_side"]]
        table |= {"tap": 1, "tap_step_pct": 100 * (winding_pu - 1), "tap_side": side}
    return table
