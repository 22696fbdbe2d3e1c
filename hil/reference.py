"""The sites that `step()` is timed on: 64 devices in 8 nested groups, under a 96-step plan."""

import random
from collections.abc import Mapping
from typing import Any

from edge import plane
from edge.plane import Limit
from hil import baran_wu
from hil.feeder import Feeder
from hil.plant import Battery, Load, Plant, Pv, Unit
from hil.site_file import Signers

SITE_ID = "reference"
STEP_COUNT = 96
_DEVICE_COUNT = 64
_SEED = 64
_KINDS = ("battery", "pv", "battery", "battery", "pv", "battery", "load", "battery")
_RAMP_RATINGS_PER_S = 2  # a fifth of the rating a cycle
_GRID_EXPORT_SHARE, _IMPORT_SHARE = 0.30, 0.60

# A group's inner groups, its own devices or buses, and the share of its summed rating that it may export.
_Groups = Mapping[str, tuple[list[str], range, float]]
_GROUPS_BY_DEVICE: _Groups = {
    "bay_a": ([], range(8), 0.34),
    "bay_b": ([], range(8, 16), 0.40),
    "bay_c": ([], range(32, 40), 0.34),
    "bay_d": ([], range(40, 48), 0.40),
    "feeder_a": (["bay_a", "bay_b"], range(16, 24), 0.35),
    "feeder_b": (["bay_c", "bay_d"], range(48, 56), 0.35),
    "bus_a": (["feeder_a"], range(24, 32), 0.33),
    "bus_b": (["feeder_b"], range(56, 64), 0.35),
}
# Each is all that lies at and beyond one bus. They leave so much room that the voltage limit still binds
# once they are met: were it otherwise, correction would have an easy time.
_GROUPS_BY_BUS: _Groups = {
    "from_13": ([], range(13, 19), 0.6),
    "from_7": (["from_13"], range(7, 13), 0.6),
    "from_30": ([], range(30, 34), 0.6),
    "from_26": (["from_30"], range(26, 30), 0.6),
    "from_6": (["from_7", "from_26"], range(6, 7), 0.55),
    "from_19": ([], range(19, 23), 0.6),
    "from_23": ([], range(23, 26), 0.6),
    "from_2": (["from_6", "from_19", "from_23"], range(2, 6), 0.5),
}
_FAR_END = 18
_LOAD_SHARE_OF_PEAK = 0.5  # midday, when there is most to export
_KVAR_SHARE = 0.4


class WithoutNetwork:
    """Groups and a connection point alone. Correction is then one QP, which a solver can check exactly."""

    _LEAST_LARGE_SHARE = 0.3

    def __init__(self, device_count: int = _DEVICE_COUNT) -> None:
        draw = random.Random(_SEED)
        ratings_kw = [float(draw.randrange(50, 251, 10)) for _ in range(_DEVICE_COUNT)]
        self.kinds = {f"unit{index:02}": _KINDS[index % len(_KINDS)] for index in range(device_count)}
        self.ratings_kw = {name: ratings_kw[index % _DEVICE_COUNT] for index, name in enumerate(self.kinds)}
        self.ratings_kvar: dict[str, float] = {}

    def site(self) -> dict[str, Any]:
        groups: dict[str, Any] = {}
        sizes_kw = dict(self.ratings_kw)
        for name, (members, share) in self._groups().items():
            sizes_kw[name] = sum(sizes_kw[member] for member in members)
            groups[name] = {"members": members, **_limits(sizes_kw[name], share)}
        return {
            "id": SITE_ID,
            "grid": {"meter": "meter", **_limits(sum(self.ratings_kw.values()), _GRID_EXPORT_SHARE)},
            "groups": groups,
            "devices": {"meter": {"kind": "meter", "settle_s": 0.2}}
            | {name: self._device(name) for name in self.kinds},
        }

    def plant(self) -> Plant:
        return Plant(self._units(), base_load_kw=100)

    def stir(self, plant: Plant, draw: random.Random) -> None:
        """Gives what nobody controls a new value."""
        plant.base_load_kw = draw.uniform(50, 150)

    def requests_kva(self, breaks_limits: bool) -> list[dict[str, complex]]:
        """By step. Each has fresh values: all small, or so large that limits bind."""
        draw = random.Random(_SEED)
        low, high = (self._LEAST_LARGE_SHARE, 1.0) if breaks_limits else (0.05, 0.2)
        steps: list[dict[str, complex]] = [{} for _ in range(STEP_COUNT)]
        for name, rating_kw in self.ratings_kw.items():
            size_kw = -rating_kw if self.kinds[name] == "load" else rating_kw
            for step in steps:
                step[name] = size_kw * draw.uniform(low, high)
        for name, rating_kvar in self.ratings_kvar.items():
            for step in steps:
                step[name] += 1j * rating_kvar * draw.uniform(-0.5, 0.5)
        return steps

    def order(self, signers: Signers, breaks_limits: bool, step_s: float, now_ms: int | None = None) -> bytes:
        steps = self.requests_kva(breaks_limits)
        values: Any = {name: {"p_kw": [step[name].real for step in steps]} for name in self.kinds}
        limits = {name: Limit(min_kw=-kw, max_kw=kw) for name, kw in self.ratings_kw.items()}
        for name, kvar in self.ratings_kvar.items():
            values[name]["q_kvar"] = [step[name].imag for step in steps]
            limits[name] = limits[name].model_copy(update={"min_kvar": -kvar, "max_kvar": kvar})
        proposal = plane.propose(SITE_ID, values, agent="bench", step_s=step_s, now_ms=now_ms)
        grant = plane.approve(proposal, limits, signers.approver, valid_s=86_400, now_ms=now_ms)
        return plane.permit(proposal, grant, signers.permit, run_s=900, hold_s=80_000, now_ms=now_ms)

    def _groups(self) -> dict[str, tuple[list[str], float]]:
        names = list(self.kinds)
        return {
            name: ([*inner, *(names[index] for index in own)], share)
            for name, (inner, own, share) in _GROUPS_BY_DEVICE.items()
        }

    def _device(self, name: str) -> dict[str, Any]:
        kind, rating_kw = self.kinds[name], self.ratings_kw[name]
        device = {"kind": kind, "ramp_kw_per_s": _RAMP_RATINGS_PER_S * rating_kw, "settle_s": 0.1}
        device |= {} if kind == "pv" else {"min_kw": -rating_kw}
        device |= {} if kind == "load" else {"max_kw": rating_kw}
        return device | ({"capacity_kwh": 1e4} if kind == "battery" else {})

    def _units(self) -> dict[str, Unit]:
        units: dict[str, Unit] = {}
        for name, rating_kw in self.ratings_kw.items():
            makers = {
                "battery": Battery(capacity_kwh=1e4),
                "pv": Pv(sun_kw=rating_kw),
                "load": Load(demand_kw=rating_kw),
            }
            units[name] = makers[self.kinds[name]]
        return units


class Reference(WithoutNetwork):
    """Baran-Wu feeders behind one transformer. Each has two devices at a bus, and a breaker in each line."""

    _LEAST_LARGE_SHARE = 0.5

    def __init__(self, feeder_count: int = 1) -> None:
        super().__init__(feeder_count * _DEVICE_COUNT)
        self._feeders = [f"f{number}" for number in range(feeder_count)]
        places = [_bus(feeder, span.far) for feeder in self._feeders for span in baran_wu.SPANS]
        self._buses = {name: places[index // 2] for index, name in enumerate(self.kinds)}
        batteries = [name for name, kind in self.kinds.items() if kind == "battery"]
        self.ratings_kvar = {name: _KVAR_SHARE * self.ratings_kw[name] for name in batteries[::4]}

    def site(self) -> dict[str, Any]:
        site = super().site()
        devices, network = site["devices"], self._substation()
        devices["meter"]["bus"] = "supply"
        site["network"] = network
        for feeder in self._feeders:
            devices[f"{feeder}_meter"] = {"kind": "meter", "bus": _bus(feeder, _FAR_END), "settle_s": 0.2}
            for span in baran_wu.SPANS:
                near, far = _bus(feeder, span.near), _bus(feeder, span.far)
                terminal = f"{far}_terminal"  # between the breaker and its line
                network["buses"] |= {terminal: {"kv": baran_wu.KV}, far: {"kv": baran_wu.KV}}
                devices[f"{far}_breaker"] = {"kind": "breaker", "buses": [near, terminal]}
                network["lines"][f"{far}_line"] = {
                    "buses": [terminal, far],
                    "length_km": 1,
                    "r_ohm_per_km": span.r_ohm,
                    "x_ohm_per_km": span.x_ohm,
                    "max_current_a": 300,
                }
                network["loads"][f"{far}_load"] = {
                    "bus": far,
                    "p_kw": -_LOAD_SHARE_OF_PEAK * span.p_kw,
                    "q_kvar": -_LOAD_SHARE_OF_PEAK * span.q_kvar,
                }
        return site

    def plant(self) -> Plant:
        site = self.site()
        return Plant(self._units(), feeder=Feeder(site["network"], site["devices"], is_bare=True))

    def stir(self, plant: Plant, draw: random.Random) -> None:
        assert plant.feeder
        plant.feeder.load_scale = draw.uniform(0.98, 1.02)

    def _substation(self) -> dict[str, Any]:
        """The next standard size above the peak load, tapped to hold the busbar near 1.03 pu."""
        rating_kva = 6300 * len(self._feeders)
        transformer = {
            "buses": ["supply", "busbar"],
            "rating_kva": rating_kva,
            "impedance_pct": 10.5,
            "load_loss_kw": 0.006 * rating_kva,
            "no_load_loss_kw": 0.001 * rating_kva,
            "no_load_current_pct": 0.5,
            "tap": -4,
            "tap_step_pct": 1.25,
        }
        heat = {"cooling": "ONAN", "top_oil_rise_k": 52, "hot_spot_gradient_k": 26, "loss_ratio": 6}
        return {
            "min_voltage_pu": 0.95,
            "max_voltage_pu": 1.05,
            "buses": {"supply": {"kv": 110}, "busbar": {"kv": baran_wu.KV}},
            "sources": {"utility": {"bus": "supply"}},
            "transformers": {"transformer": transformer},
            "heat": {"transformer": heat | {"ambient_c": 20}},
            "lines": {},
            "loads": {},
        }

    def _groups(self) -> dict[str, tuple[list[str], float]]:
        groups = {}
        for feeder in self._feeders:
            for name, (inner, numbers, share) in _GROUPS_BY_BUS.items():
                buses = {_bus(feeder, number) for number in numbers}
                own = [device for device, bus in self._buses.items() if bus in buses]
                groups[f"{feeder}_{name}"] = [*(f"{feeder}_{group}" for group in inner), *own], share
        return groups

    def _device(self, name: str) -> dict[str, Any]:
        device = super()._device(name) | {"bus": self._buses[name]}
        if kvar := self.ratings_kvar.get(name):
            device |= {"min_kvar": -kvar, "max_kvar": kvar, "max_kva": 1.1 * self.ratings_kw[name]}
        return device


def _bus(feeder: str, number: int) -> str:
    return "busbar" if number == 1 else f"{feeder}_{number}"


def _limits(size_kw: float, export_share: float) -> dict[str, float]:
    return {"max_export_kw": round(export_share * size_kw), "max_import_kw": round(_IMPORT_SHARE * size_kw)}
