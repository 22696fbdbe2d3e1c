"""A network in physical units as the kernel's records."""

import math

from edge.control.kernel import NONE
from edge.control.network import image
from edge.control.network.image import BASE_KVA
from edge.control.records import Table, fill
from edge.site.network import Network

# What the typical powers leave unexplained is shared by their sizes. With none, it is put beyond the sources.
_LEAST_SIZE_PU, _SOURCE_SIZE_PU = 1e-9, 1e-15
_LEAST_SERIES_PU = 1e-9


class NotRadial(Exception):
    """The rest of a sentence that names an element of the loop, and the mend."""


def base_a(network: Network, bus: str) -> float:
    return BASE_KVA / math.sqrt(3) / network.buses_kv[bus]


def fill_elements(
    network: Network, buses: Table[image.Bus], switches: Table[image.Switch], branches: Table[image.Branch]
) -> None:
    """The tables may be longer than the network needs."""
    index_of = {name: index for index, name in enumerate(network.buses_kv)}
    base_ohm = {name: 1000 * kv * kv / BASE_KVA for name, kv in network.buses_kv.items()}

    for name, bus in zip(index_of, buses, strict=False):
        bus.min_pu, bus.max_pu = network.voltage_limits_pu.get(name, (0.0, math.inf))
        bus.size_pu = _LEAST_SIZE_PU
    for source in network.sources:
        if buses[index_of[source.bus]].source_pu:
            raise NotRadial(f"bus {source.bus} has two sources; take {source.name} out of service")
        fill(buses[index_of[source.bus]], source_pu=source.voltage_pu, size_pu=_SOURCE_SIZE_PU)
    for name, siemens in network.shunts_siemens:
        buses[index_of[name]].shunt_pu += siemens * base_ohm[name]
    for name, power_kva in network.injections_kva:
        buses[index_of[name]].typical_pu += power_kva / BASE_KVA
        buses[index_of[name]].size_pu += abs(power_kva.real) / BASE_KVA

    for switch, switch_row in zip(network.switches, switches, strict=False):
        first, second = switch.buses
        fill(switch_row, first_bus=index_of[first], second_bus=index_of[second], closed=switch.closed)

    for branch, branch_row in zip(network.branches, branches, strict=False):
        first, second = branch.buses
        bases_a = base_a(network, first), base_a(network, second)
        fill(
            branch_row,
            first_bus=index_of[first],
            second_bus=index_of[second],
            ratio=branch.turns_ratio * network.buses_kv[second] / network.buses_kv[first],
            series_pu=branch.series_ohm / base_ohm[second] or _LEAST_SERIES_PU,
            shunt_pu=branch.shunt_siemens * base_ohm[second],
            base_a=bases_a,
            ratings_pu=(branch.ratings_a[0] / bases_a[0], branch.ratings_a[1] / bases_a[1]),
            heat=NONE,
        )
