"""The site's limits, each with a way to read the truth off the plant."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from hil.feeder import Feeder
from hil.simulation.sites import Setting, rating_kw

_VOLTAGE_BAND_PU = 0.07


class Bound(NamedTuple):
    """`excess` is how far past it the plant is, in tolerances. `side` is 1 if export passes it."""

    kind: str
    name: str
    side: int
    members: list[str]
    excess: Callable[[], float]
    limit_kw: float  # on the members' sum, with any base load; for a network, well inside the true limit
    is_metered: bool
    tolerance_kw: float = 0.0  # of a sum


def bounds_of(setting: Setting) -> list[Bound]:
    """By rank: of two that conflict, the earlier wins."""
    feeder = setting.plant.feeder
    return [*(_of_network(setting, feeder) if feeder else ()), *_of_sums(setting)]


def _of_sums(setting: Setting) -> Iterator[Bound]:
    plant = setting.plant

    def excess(name: str, members: list[str], side: int, limit_kw: float, tolerance_kw: float) -> float:
        sum_kw = plant.grid_kw if name == "grid" else sum(plant.units[each].p_kw for each in members)
        return (side * sum_kw - limit_kw) / tolerance_kw

    for name, table in {**setting.tables["groups"], "grid": setting.tables["grid"]}.items():
        members = list(setting.units) if name == "grid" else setting.members(name)
        tolerance_kw = 0.1 + 0.01 * sum(rating_kw(setting.units[each]) for each in members)
        for way, side in (("export", 1), ("import", -1)):
            if (limit_kw := table.get(f"max_{way}_kw")) is not None:
                reading = partial(excess, name, members, side, limit_kw, tolerance_kw)
                kind = "grid" if name == "grid" else "group"
                yield Bound(
                    kind,
                    f"the {way} limit of {name}",
                    side,
                    members,
                    reading,
                    limit_kw,
                    name == "grid",
                    tolerance_kw,
                )


def _of_network(setting: Setting, feeder: Feeder) -> Iterator[Bound]:
    cable, members = setting.tables["network"]["lines"]["cable"], list(setting.units)

    def over_current(side: int) -> float:
        share = feeder.flow.current_a("cable", "in") / cable["max_current_a"]
        return (share - 1) / 0.02 if side * feeder.flow.grid_kva.real > 0 else -math.inf

    def over_voltage(side: int) -> float:
        live_pu = [pu for pu in feeder.flow.voltages_pu.values() if pu > 0.1]
        return (max(side * (pu - 1) for pu in live_pu) - _VOLTAGE_BAND_PU) / 0.002

    by_current_kw = 0.4 * math.sqrt(3) * cable["max_current_a"]
    by_voltage_kw = _VOLTAGE_BAND_PU * 0.4**2 * 1000 / cable["r_ohm_per_km"]
    for side, voltage in ((1, "the highest voltage"), (-1, "the lowest voltage")):
        yield Bound(
            "current",
            "the cable's current",
            side,
            members,
            partial(over_current, side),
            0.6 * by_current_kw,
            True,
        )
        yield Bound("voltage", voltage, side, members, partial(over_voltage, side), 0.6 * by_voltage_kw, True)
