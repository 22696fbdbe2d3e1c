"""The power flow as Python sees it: a network in, voltages and loadings by name out."""

from typing import NamedTuple

import numpy as np

from edge.control.compiled import load_flow
from edge.control.kernel import NONE
from edge.control.network import image
from edge.control.network.image import BASE_KVA
from edge.control.network.tables import NotRadial, base_a, fill_elements
from edge.control.parcel import wrap
from edge.control.records import Table, new_table
from edge.site.network import Network

__all__ = ["Flow", "NoSolution", "NotRadial", "solve_network"]


class NoSolution(Exception):
    pass


class Flow(NamedTuple):
    voltages_pu: dict[str, float]  # of the live buses
    loadings_pct: dict[str, float]  # of the live branches: the larger of each end's current over its rating
    losses_kw: float  # in the branches


def solve_network(network: Network) -> Flow:
    buses, switches = (
        new_table(image.Bus, len(network.buses_kv)),
        new_table(image.Switch, len(network.switches)),
    )
    topologies, branches = new_table(image.Topology, 1), new_table(image.Branch, len(network.branches))
    count = len(buses) + image.SPARE_JUNCTIONS
    junctions, flows = new_table(image.Junction, count), new_table(image.Phasors, count)
    fill_elements(network, buses, switches, branches)
    settled = np.zeros(1)
    load_flow().run(wrap((topologies, buses, switches, branches, junctions, flows, settled)))
    if (branch := topologies[0].loop_branch) != NONE:
        name = network.branches[branch].name
        raise NotRadial(f"{name} closes a loop, or joins two sources; open a switch on that path")
    if (bus := topologies[0].doubled_source) != NONE:
        raise NotRadial(f"bus {list(network.buses_kv)[bus]} has two sources; open a switch between them")
    if not settled[0]:
        raise NoSolution("The power flow does not converge: the network cannot carry these powers.")

    volts_pu, amps_pu = (
        (flows[f"{name}_re"] + 1j * flows[f"{name}_im"])[:, 0].tolist() for name in ("volts", "amps")
    )
    voltages = zip(network.buses_kv, buses["junction"].tolist(), strict=True)
    voltages_pu = {name: abs(volts_pu[at]) for name, at in voltages if at != NONE}
    loadings_pct, losses_kw = {}, 0.0
    for described, row in zip(network.branches, branches, strict=True):
        if row.junction != NONE:
            ends = _ends(row, buses, volts_pu, amps_pu)
            losses_kw += BASE_KVA * float(
                sum(voltage * current.conjugate() for voltage, current in ends).real
            )
            loadings_pct[described.name] = max(
                100 * float(abs(current)) * base_a(network, name) / rating_a
                for (_, current), name, rating_a in zip(
                    ends, described.buses, described.ratings_a, strict=True
                )
            )
    return Flow(voltages_pu, loadings_pct, losses_kw)


def _ends(
    branch: image.Branch, buses: Table[image.Bus], volts_pu: list[complex], amps_pu: list[complex]
) -> list[tuple[complex, complex]]:
    """The voltage at each end, and the current into it."""
    first, second = buses[branch.first_bus].junction, buses[branch.second_bus].junction
    first_pu, second_pu = volts_pu[first], volts_pu[second]
    series_pu = amps_pu[branch.junction] * (1 if branch.junction == second else -branch.ratio)
    return [
        (first_pu, (series_pu + branch.shunt_pu * first_pu / branch.ratio) / branch.ratio),
        (second_pu, branch.shunt_pu * second_pu - series_pu),
    ]
