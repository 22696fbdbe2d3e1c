"""A balanced three-phase network, in physical units. Voltages are line to line."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple


class Source(NamedTuple):
    """Where the outside grid holds the voltage."""

    name: str
    bus: str
    voltage_pu: float


class Switch(NamedTuple):
    name: str
    buses: tuple[str, str]
    closed: bool


class Branch(NamedTuple):
    """A pi section, behind an ideal transformer at its first end."""

    name: str
    buses: tuple[str, str]
    series_ohm: complex
    shunt_siemens: complex  # at each end
    turns_ratio: float
    ratings_a: tuple[float, float]


class Heat(NamedTuple):
    """A transformer's thermal constants and limits, after IEC 60076-7."""

    rated_a: float  # at the second end
    oil_exponent: float
    winding_exponent: float
    k11: float
    k21: float
    k22: float
    oil_time_s: float
    winding_time_s: float
    top_oil_rise_k: float
    loss_ratio: float
    hot_spot_gradient_k: float
    ambient_c: float
    max_hot_spot_c: float
    max_top_oil_c: float
    look_ahead_s: float
    sensor: str | None


@dataclass
class Network:
    buses_kv: dict[str, float] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    switches: list[Switch] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    shunts_siemens: list[tuple[str, complex]] = field(default_factory=list)
    injections_kva: list[tuple[str, complex]] = field(default_factory=list)  # positive into the network
    injection_names: list[str] = field(default_factory=list)
    transformers: list[str] = field(default_factory=list)
    # In a file, a branch end that is switched or loose is a bus of its own. This gives the one it hangs from.
    stubs: dict[str, str] = field(default_factory=dict)
    # By name and bus: all that could make a bus live, but for the sources and the site's devices.
    infeeds: list[tuple[str, str]] = field(default_factory=list)
    # What a file has out of service. It carries no flow, but to the interlocks it isolates nothing.
    open_links: list[Switch] = field(default_factory=list)
    voltage_limits_pu: dict[str, tuple[float, float]] = field(default_factory=dict)
    heat: dict[str, Heat] = field(default_factory=dict)

    def inject(self, name: str, bus: str, power_kva: complex, *, feeds: bool) -> None:
        self.injection_names.append(name)
        self.injections_kva.append((bus, power_kva))
        if feeds:
            self.infeeds.append((name, bus))

    def own_ends(self, branch: Branch) -> tuple[str, str]:
        """The buses at its ends as the user names them, which a meter's `bus` is one of."""
        first, second = branch.buses
        return self.stubs.get(first, first), self.stubs.get(second, second)


def transformer(
    name: str,
    buses: tuple[str, str],
    *,
    rating_kva: float,
    rated_kv: tuple[float, float],
    tapped_kv: tuple[float, float],
    short_circuit_pu: complex,
    no_load_pu: complex,
    allowed_share: float,
) -> Branch:
    """The T model, with the magnetising branch between two equal leakages, as its exact pi equivalent."""
    base_ohm = 1000 * tapped_kv[1] ** 2 / rating_kva
    spread = 1 + short_circuit_pu * no_load_pu / 4
    high_a, low_a = (allowed_share * rating_kva / math.sqrt(3) / kv for kv in rated_kv)
    return Branch(
        name,
        buses,
        series_ohm=short_circuit_pu * spread * base_ohm,
        shunt_siemens=no_load_pu / 2 / spread / base_ohm,
        turns_ratio=tapped_kv[0] / tapped_kv[1],
        ratings_a=(high_a, low_a),
    )
