"""Times `step()` in a loop, beside its peers, and works out the ratios."""

import platform
from typing import Any

from hil.bench.case import Case
from hil.bench.targets import at_least, at_most
from hil.reference import Reference, WithoutNetwork

_SCALE = 10
_WARM_UP_CYCLES = 20
_REWARM_CYCLES = 2
_TURNS = 10
_LEAST_PASS_GAIN, _LEAST_CORRECT_GAIN, _MOST_GROWTH = 15, 6, 12


def time_in_loop(cycles: int) -> dict[str, Any]:
    """The cases take turns, so that a change in the machine's load falls on both sides of each ratio."""
    few_cycles = -(-cycles // _SCALE)
    sites = {
        "reference": [Case(Reference(), breaks, cycles) for breaks in (False, True)],
        "ten_times": [
            Case(Reference(_SCALE), breaks, few_cycles, with_daqp=False) for breaks in (False, True)
        ],
        "without_network": [Case(WithoutNetwork(), breaks, cycles) for breaks in (False, True)],
    }
    for turn in range(_TURNS):
        for cases in sites.values():
            for case in cases:
                case.run(_REWARM_CYCLES if turn else _WARM_UP_CYCLES, counting=False)
                case.run((case.cycles + turn) // _TURNS, counting=True)
    result: dict[str, Any] = {"machine": f"{platform.machine()}, Python {platform.python_version()}"}
    result |= {name: _merged(*(case.figures() for case in cases)) for name, cases in sites.items()}
    return result | {"ratios": _ratios(result["reference"], result["ten_times"])}


def _merged(passing: dict[str, Any], correcting: dict[str, Any]) -> dict[str, Any]:
    """Where both cases have a figure, the plain name is the correcting one's."""
    own = ("power_grid_model_us", "voltage_excess_pu")
    return passing | correcting | {f"pass_{key}": passing[key] for key in own if key in passing}


def _ratios(reference: dict[str, Any], ten_times: dict[str, Any]) -> dict[str, Any]:
    """Of medians. One whose peer is not installed is left out."""
    ratios = {}
    for name, ours, peers, least in (
        ("pass_gain", "pass_us", ["pass_power_grid_model_us"], _LEAST_PASS_GAIN),
        ("correct_gain", "correct_us", ["power_grid_model_us", "daqp_us"], _LEAST_CORRECT_GAIN),
    ):
        if all(peer in reference for peer in peers):
            gain = sum(reference[peer]["p50"] for peer in peers) / reference[ours]["p50"]
            ratios[name] = at_least(gain, least)
    for name, ours in (("pass_growth", "pass_us"), ("correct_growth", "correct_us")):
        growth = ten_times[ours]["p50"] / reference[ours]["p50"]
        ratios[name] = at_most(growth, _MOST_GROWTH)
    return ratios
