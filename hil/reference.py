"""The site that `step()` is timed on: 64 devices in 8 nested groups, under a 96-step plan."""

import random
from typing import Any

from edge import plane
from edge.plane import Limit
from hil.plant import Battery, Load, Plant, Pv, Unit
from hil.site_file import Signers

SITE_ID = "reference"
DEVICE_COUNT = 64
STEP_COUNT = 96
_SEED = 64
# Three levels below the connection point. A pair is a run of devices; the share is of their summed rating.
_GROUPS: dict[str, tuple[list[str], range, float]] = {
    "bay_a": ([], range(8), 0.34),
    "bay_b": ([], range(8, 16), 0.40),
    "bay_c": ([], range(32, 40), 0.34),
    "bay_d": ([], range(40, 48), 0.40),
    "feeder_a": (["bay_a", "bay_b"], range(16, 24), 0.35),
    "feeder_b": (["bay_c", "bay_d"], range(48, 56), 0.35),
    "bus_a": (["feeder_a"], range(24, 32), 0.33),
    "bus_b": (["feeder_b"], range(56, 64), 0.35),
}
_GRID_SHARE = 0.30
_KINDS = ("battery", "pv", "battery", "battery", "pv", "battery", "load", "battery")


class Reference:
    def __init__(self, ramps_bind: bool = True) -> None:
        self._ramp_ratings_per_s = (
            2 if ramps_bind else 20
        )  # a fifth of the rating a cycle, or any move at all
        draw = random.Random(_SEED)
        self.kinds = {f"unit{index:02}": _KINDS[index % len(_KINDS)] for index in range(DEVICE_COUNT)}
        self.ratings_kw = {name: float(draw.randrange(50, 251, 10)) for name in self.kinds}

    def site(self) -> dict[str, Any]:
        names = list(self.kinds)
        groups: dict[str, Any] = {}
        sizes_kw: dict[str, float] = dict(self.ratings_kw)
        for name, (inner, own, share) in _GROUPS.items():
            members = [*inner, *(names[index] for index in own)]
            sizes_kw[name] = sum(sizes_kw[member] for member in members)
            groups[name] = {"members": members, **_limits(sizes_kw[name], share)}
        return {
            "id": SITE_ID,
            "grid": {"meter": "meter", **_limits(sum(self.ratings_kw.values()), _GRID_SHARE)},
            "groups": groups,
            "devices": {"meter": {"kind": "meter", "settle_s": 0.2}}
            | {name: self._device(name) for name in names},
        }

    def plant(self) -> Plant:
        units: dict[str, Unit] = {}
        for name, rating_kw in self.ratings_kw.items():
            makers = {
                "battery": Battery(capacity_kwh=1e4),
                "pv": Pv(sun_kw=rating_kw),
                "load": Load(demand_kw=rating_kw),
            }
            units[name] = makers[self.kinds[name]]
        return Plant(units, base_load_kw=100)

    def order(self, signers: Signers, breaks_limits: bool, step_s: float, now_ms: int | None = None) -> bytes:
        """Each step has fresh values: all small, or so large that group limits and the export limit bind."""
        draw = random.Random(_SEED)
        low, high = (0.3, 1.0) if breaks_limits else (0.05, 0.2)
        values: Any = {}
        for name, rating_kw in self.ratings_kw.items():
            size_kw = -rating_kw if self.kinds[name] == "load" else rating_kw
            values[name] = {"p_kw": [size_kw * draw.uniform(low, high) for _ in range(STEP_COUNT)]}
        proposal = plane.propose(SITE_ID, values, agent="bench", step_s=step_s, now_ms=now_ms)
        limits = {
            name: Limit(min_kw=-rating_kw, max_kw=rating_kw) for name, rating_kw in self.ratings_kw.items()
        }
        grant = plane.approve(proposal, limits, signers.approver, valid_s=86_400, now_ms=now_ms)
        return plane.permit(proposal, grant, signers.permit, run_s=900, hold_s=80_000, now_ms=now_ms)

    def _device(self, name: str) -> dict[str, Any]:
        kind, rating_kw = self.kinds[name], self.ratings_kw[name]
        device = {"kind": kind, "ramp_kw_per_s": self._ramp_ratings_per_s * rating_kw, "settle_s": 0.1}
        device |= {} if kind == "pv" else {"min_kw": -rating_kw}
        device |= {} if kind == "load" else {"max_kw": rating_kw}
        return device | ({"capacity_kwh": 1e4} if kind == "battery" else {})


def _limits(size_kw: float, export_share: float) -> dict[str, float]:
    return {"max_export_kw": round(export_share * size_kw), "max_import_kw": round(0.6 * size_kw)}
