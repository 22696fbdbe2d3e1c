"""A small site with every element that the feeder models, and a tie that can close a loop."""

from hil.feeder import Feeder
from hil.plant import Battery, Plant, Pv


def cable(near, far, length_km, **more):
    per_km = {"r_ohm_per_km": 0.3, "x_ohm_per_km": 0.12, "c_nf_per_km": 250}
    return {"buses": [near, far], "length_km": length_km, **per_km, **more}


def site(tap_side="high"):
    network = {
        "buses": {"hv": {"kv": 35}} | {bus: {"kv": 10} for bus in ("bar", "out", "a", "b", "c", "b_end")},
        "sources": {"utility": {"bus": "hv", "voltage_pu": 1.02}},
        "transformers": {
            "main": {
                "buses": ["hv", "bar"],
                "rating_kva": 2000,
                "rated_kv": [35, 10.5],
                "impedance_pct": 6.5,
                "load_loss_kw": 19,
                "no_load_loss_kw": 3,
                "no_load_current_pct": 0.9,
                "tap": 1,
                "tap_step_pct": 2.5 if tap_side == "high" else -2.5,
                "tap_side": tap_side,
            }
        },
        "heat": {
            "main": {
                "cooling": "ONAN",
                "top_oil_rise_k": 52,
                "hot_spot_gradient_k": 26,
                "loss_ratio": 6,
                "sensor": "thermometer",
            }
        },
        "lines": {
            "to_a": cable("out", "a", 3),
            "to_b": cable("bar", "b", 5, parallel=2),
            "a_to_b": cable("a", "b_end", 2),
        },
        "switches": {"link": {"buses": ["b", "c"], "closed": True}},
        "shunts": {"capacitor": {"bus": "b", "q_kvar": 150, "loss_kw": 1}},
        "loads": {
            "mill": {"bus": "a", "p_kw": -600, "q_kvar": -250},
            "pump": {"bus": "c", "p_kw": -300, "q_kvar": -90},
        },
        "generators": {"engine": {"bus": "b", "p_kw": 120}},
        "ties": ["tie"],
    }
    inverter = {"max_kw": 400, "min_kvar": -200, "max_kvar": 200}
    devices = {
        "meter": {"kind": "meter", "bus": "hv"},
        "at_a": {"kind": "meter", "bus": "a", "branch": "to_a"},
        "thermometer": {"kind": "meter"},
        "battery": {"kind": "battery", "bus": "a", "min_kw": -400, "capacity_kwh": 800, **inverter},
        "pv": {"kind": "pv", "bus": "c", **inverter},
        "breaker": {"kind": "breaker", "buses": ["bar", "out"]},
        "tie": {"kind": "breaker", "buses": ["b_end", "b"], "normally": "open"},
        "earth": {"kind": "earthing_switch", "bus": "a"},
    }
    return {"id": "yard", "grid": {"meter": "meter"}, "network": network, "devices": devices}


def plant(tables=None, is_bare=False, **battery):
    tables = tables or site()
    units = {
        "battery": Battery(setpoint_kw=250, setpoint_kvar=-80, **battery),
        "pv": Pv(sun_kw=330, setpoint_kw=400, setpoint_kvar=40),
    }
    return Plant(units, feeder=Feeder(tables["network"], tables["devices"], is_bare=is_bare))
