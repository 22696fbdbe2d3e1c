"""Small networks, and what the plant's own flow says of them."""

from hil.plant import Battery, Pv
from tests.control.sites import battery, pv


def line(near, far, km, **keys):
    return {"buses": [near, far], "length_km": km, "r_ohm_per_km": 0.32, "x_ohm_per_km": 0.1, **keys}


def street(km=0.2, cable=None, **keys):
    """A 400 V cable from a stiff supply through `near` to `far`. 100 kW at `far` lift it by about 7 %."""
    return {
        "buses": {bus: {"kv": 0.4} for bus in ("supply", "near", "far")},
        "sources": {"utility": {"bus": "supply"}},
        "lines": {"first": line("supply", "near", km, **(cable or {})), "second": line("near", "far", km)},
        "min_voltage_pu": 0.95,
        "max_voltage_pu": 1.05,
        **keys,
    }


def battery_at(bus, rating_kw=100, physics=None, **keys):
    return battery(rating_kw, bus=bus, capacity_kwh=1e6, **keys), Battery(capacity_kwh=1e6, **(physics or {}))


def pv_at(bus, rating_kw=150, sun_kw=150, **keys):
    return pv(rating_kw, bus=bus, **keys), Pv(sun_kw=sun_kw)


def voltage_pu(site, bus):
    return site.feeder.flow.voltages_pu[bus]


def voltages_pu(site, bus, seconds):
    return site.run(seconds, lambda: voltage_pu(site, bus))


def unmet(site):
    return [(finding.rule.name, finding.element) for finding in site.checker.unmet_limits()]


def currents_a(site, branch, seconds):
    return site.run(seconds, lambda: site.feeder.flow.current_a(branch))


def cause(site, name):
    return site.outcomes[name].cause.name


def transformer(near, far, rating_kva=250, **keys):
    return {"buses": [near, far], "rating_kva": rating_kva, "impedance_pct": 4, "load_loss_kw": 3, **keys}


# How a battery answers, and the keys that own up to it.
MANNERS = {
    "at once": {},
    "on a ramp": {"ramp_kw_per_s": 40},
    "late": {"physics": {"dead_s": 0.4, "lag_s": 0.2, "report_s": 0.2}, "settle_s": 1.5},
}
