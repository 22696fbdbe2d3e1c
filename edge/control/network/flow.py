"""The power flow as Python sees it: a network in, voltages and loadings by name out."""

import math
from typing import NamedTuple

from edge.control.compiled import compiled_flow
from edge.control.kernel import NONE
from edge.control.network import image
from edge.control.records import Table, fill, new_table
from edge.site.network import Network

_BASE_KVA = 1000.0


class NotRadial(Exception):
    """The rest of a sentence that names an element of the loop, and the mend."""


class NoSolution(Exception):
    pass


class Flow(NamedTuple):
    voltages_pu: dict[str, float]  # of the live buses
    loadings_pct: dict[str, float]  # of the live branches: the larger of each end's current over its rating
    losses_kw: float  # in the branches


def solve_network(network: Network) -> Flow:
    topologies, junctions = new_table(image.Topology, 1), new_table(image.Junction, len(network.buses_kv))
    buses, switches, branches = _tables(network)
    settled = compiled_flow()(topologies, buses, switches, branches, junctions)
    if (branch := topologies[0].loop_branch) != NONE:
        name = network.branches[branch].name
        raise NotRadial(f"{name} closes a loop, or joins two sources; open a switch on that path")
    if (bus := topologies[0].doubled_source) != NONE:
        raise NotRadial(f"bus {list(network.buses_kv)[bus]} has two sources; open a switch between them")
    if not settled:
        raise NoSolution("The power flow does not converge: the network cannot carry these powers.")

    voltages = zip(network.buses_kv, buses["junction"].tolist(), strict=True)
    voltages_pu = {name: float(abs(junctions[at].voltage_pu)) for name, at in voltages if at != NONE}
    loadings_pct, losses_kw = {}, 0.0
    for described, row in zip(network.branches, branches, strict=True):
        if row.junction != NONE:
            ends = _ends(row, buses, junctions)
            losses_kw += _BASE_KVA * float(
                sum(voltage * current.conjugate() for voltage, current in ends).real
            )
            loadings_pct[described.name] = max(
                100 * float(abs(current)) * _BASE_KVA / math.sqrt(3) / network.buses_kv[name] / rating_a
                for (_, current), name, rating_a in zip(
                    ends, described.buses, described.ratings_a, strict=True
                )
            )
    return Flow(voltages_pu, loadings_pct, losses_kw)


def _ends(
    branch: image.Branch, buses: Table[image.Bus], junctions: Table[image.Junction]
) -> list[tuple[complex, complex]]:
    """The voltage at each end, and the current into it."""
    first, second = buses[branch.first_bus].junction, buses[branch.second_bus].junction
    first_pu, second_pu = junctions[first].voltage_pu, junctions[second].voltage_pu
    series_pu = junctions[branch.junction].current_pu * (1 if branch.junction == second else -branch.ratio)
    return [
        (first_pu, (series_pu + branch.shunt_pu * first_pu / branch.ratio) / branch.ratio),
        (second_pu, branch.shunt_pu * second_pu - series_pu),
    ]


def _tables(network: Network) -> tuple[Table[image.Bus], Table[image.Switch], Table[image.Branch]]:
    index_of = {name: index for index, name in enumerate(network.buses_kv)}
    base_ohm = {name: 1000 * kv * kv / _BASE_KVA for name, kv in network.buses_kv.items()}

    buses = new_table(image.Bus, len(index_of))
    for source in network.sources:
        if buses[index_of[source.bus]].source_pu:
            raise NotRadial(f"bus {source.bus} has two sources; take {source.name} out of service")
        buses[index_of[source.bus]].source_pu = source.voltage_pu
    for name, siemens in network.shunts_siemens:
        buses[index_of[name]].shunt_pu += siemens * base_ohm[name]
    for name, power_kva in network.injections_kva:
        buses[index_of[name]].injection_pu += power_kva / _BASE_KVA

    switches = new_table(image.Switch, len(network.switches))
    for switch, switch_row in zip(network.switches, switches, strict=True):
        first, second = switch.buses
        fill(switch_row, first_bus=index_of[first], second_bus=index_of[second], closed=switch.closed)

    branches = new_table(image.Branch, len(network.branches))
    for branch, branch_row in zip(network.branches, branches, strict=True):
        first, second = branch.buses
        fill(
            branch_row,
            first_bus=index_of[first],
            second_bus=index_of[second],
            ratio=branch.turns_ratio * network.buses_kv[second] / network.buses_kv[first],
            series_pu=branch.series_ohm / base_ohm[second],
            shunt_pu=branch.shunt_siemens * base_ohm[second],
        )
    return buses, switches, branches
