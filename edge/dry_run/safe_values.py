"""Whether the devices' safe values keep the network inside its limits, unwatched and for good."""

from edge.control.network.flow import NoSolution
from edge.dry_run.flows import model_of, nameplate_loadings_pct, solve_site
from edge.site.network import Heat
from edge.site.site import Site

Breaches = dict[tuple[str, str], str]  # by element and limit: a clause that says what is passed


class UnsafeValues(Exception):
    """The rest of a sentence about the site file, with the mend."""


def check_safe_values(site: Site) -> list[str]:
    """Returns what is past a limit with every device at zero: that is not the devices' doing.

    PV may give its whole safe cap or nothing, and a load draw everything or nothing. In a radial network
    the extremes of voltage and current come with all of them giving most, or all taking most.
    """
    try:
        given = _breaches(site, {})
    except NoSolution:
        mend = "check the units of its lines and loads"
        raise UnsafeValues(f"network cannot carry even its typical loads; {mend}") from None
    for idle_kind in ("load", "pv"):
        devices = site.controlled.items()
        powers_kva = {name: complex(device.safe_kw) for name, device in devices if device.kind != idle_kind}
        try:
            caused = [clause for key, clause in _breaches(site, powers_kva).items() if key not in given]
        except NoSolution:
            caused = ["the power flow has no solution"]
        if caused:
            way = "giving" if idle_kind == "load" else "taking"
            complaint = (
                f"is past a limit with the devices {way} all that their safe values allow: {caused[0]}"
            )
            mend = "their safe_kw" if idle_kind == "load" else "their safe_kw or a load's min_kw"
            raise UnsafeValues(f"network {complaint}; correct the limit or {mend}")
    return list(given.values())


def _breaches(site: Site, powers_kva: dict[str, complex]) -> Breaches:
    model, flow = model_of(site), solve_site(site, powers_kva)
    found: Breaches = {}
    for bus, voltage_pu in sorted(flow.voltages_pu.items(), key=lambda entry: -abs(entry[1] - 1)):
        low_pu, high_pu = model.voltage_limits_pu[bus]
        if voltage_pu < low_pu:
            found[bus, "low"] = f"bus {bus} is at {voltage_pu:.4f} pu, below {low_pu:g}"
        if voltage_pu > high_pu:
            found[bus, "high"] = f"bus {bus} is at {voltage_pu:.4f} pu, above {high_pu:g}"
    for name, loading_pct in nameplate_loadings_pct(site, flow).items():
        if flow.loadings_pct[name] > 100:
            found[name, "current"] = f"{name} carries {loading_pct:.1f} % of its rating"
        if heat := model.heat.get(name):
            found |= _overheating(name, heat, loading_pct / 100)
    return found


def _overheating(name: str, heat: Heat, load: float) -> Breaches:
    """In the steady state, as nothing says how long a safe value stands."""
    losses = (1 + heat.loss_ratio * load**2) / (1 + heat.loss_ratio)
    top_oil_c = heat.ambient_c + heat.top_oil_rise_k * losses**heat.oil_exponent
    hot_spot_c = top_oil_c + heat.hot_spot_gradient_k * load**heat.winding_exponent
    places = (("hot spot", hot_spot_c, heat.max_hot_spot_c), ("top oil", top_oil_c, heat.max_top_oil_c))
    return {
        (name, place): f"the {place} of {name} reaches {found_c:.1f} °C, above {limit_c:g}"
        for place, found_c, limit_c in places
        if found_c > limit_c
    }
