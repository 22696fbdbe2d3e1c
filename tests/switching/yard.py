"""A double-busbar bay with its coupler.

utility, in ─ cable ─ A ─ da ─┐
                              x ─ breaker ─ y ─ dl ─ z ─ feeder ─ far, works
             office,  B ─ db ─┘

A ─ ca ─ p ─ coupler ─ q ─ cb ─ B

`ex`, `ey` and `ez` earth x, y and z. The bay behind `door` holds x and y.
"""

import tempfile
from copy import deepcopy
from pathlib import Path

from edge.site.site import load_site
from hil.site_file import Signers, wire_up, write_site

BREAKERS = {"breaker": ("x", "y"), "coupler": ("p", "q")}
DISCONNECTORS = {"da": ("A", "x"), "db": ("B", "x"), "dl": ("y", "z"), "ca": ("A", "p"), "cb": ("q", "B")}
EARTHS = {"ex": "x", "ey": "y", "ez": "z"}
LINES = {"cable": ("in", "A"), "feeder": ("z", "far")}
BAY = ("x", "y")
BUSES = ("in", "A", "B", "p", "q", "x", "y", "z", "far")
GEAR = (*BREAKERS, *DISCONNECTORS, *EARTHS, "door")
NORMALLY_CLOSED = frozenset(GEAR) - {"db", *EARTHS}

_CABLE = {"length_km": 0.1, "r_ohm_per_km": 0.2, "x_ohm_per_km": 0.08, "max_current_a": 300}
BATTERY = {"kind": "battery", "min_kw": -50, "max_kw": 50, "capacity_kwh": 500}
# A second way to the end of the feeder: B ─ ring ─ t ─ tie ─ far.
RING = {
    "network__buses__t": {"kv": 0.4},
    "network__lines__ring": {"buses": ["B", "t"], **_CABLE},
    "network__ties": ["tie"],
    "devices__tie": {"kind": "breaker", "buses": ["t", "far"], "normally": "open"},
}


def yard(**changes):
    """A site's tables. `devices__da__min_on_s=5` sets that key."""
    devices = {"meter": {"kind": "meter"}, "battery": {**BATTERY, "bus": "in"}}
    for kind, switches in (("breaker", BREAKERS), ("disconnector", DISCONNECTORS)):
        for name, buses in switches.items():
            normally = "closed" if name in NORMALLY_CLOSED else "open"
            devices[name] = {"kind": kind, "buses": list(buses), "normally": normally}
    for name, bus in EARTHS.items():
        devices[name] = {"kind": "earthing_switch", "bus": bus, "voltage_meter": f"v{bus}"}
        devices[f"v{bus}"] = {"kind": "meter", "bus": bus}
    devices["door"] = {"kind": "door_lock"}
    site = {
        "id": "depot",
        "grid": {"meter": "meter"},
        "network": {
            "buses": {bus: {"kv": 0.4} for bus in BUSES},
            "sources": {"utility": {"bus": "in"}},
            "lines": {name: {"buses": list(buses), **_CABLE} for name, buses in LINES.items()},
            "loads": {"office": {"bus": "B", "p_kw": -20}, "works": {"bus": "far", "p_kw": -30}},
        },
        "bays": {"bay": {"buses": list(BAY), "door": "door"}},
        "devices": devices,
    }
    for path, value in changes.items():
        *route, key = path.split("__")
        table = site
        for name in route:
            table = table.setdefault(name, {})
        table[key] = deepcopy(value)
    return site


def on_paper(tables):
    """Nothing is run from it, so its addresses are never used."""
    ports = {name: port for port, name in enumerate(tables["devices"], 1)}
    with tempfile.TemporaryDirectory() as folder:
        write_site(Path(folder, "site.toml"), wire_up(tables, Signers(), "mqtt://127.0.0.1", ports))
        return load_site(Path(folder))
