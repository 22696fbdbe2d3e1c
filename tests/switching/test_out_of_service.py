"""What a pandapower file has out of service: 0 (grid) -d- 1 -line- 2, with an earthing switch at 2."""

import pandapower as pp
import pytest

from edge.control.switching.interlocks import judge_operation
from edge.control.switching.tables import Request, Standing, SwitchingTables
from edge.site.site import load_site
from tests.mutation.mirror import interpreted
from tests.operating.support import edge_json
from tests.site.support import REMOVED, device, write_files
from tests.switching.support import CLOSED, NOW_S, OPEN, Reply

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

CABLE, TRAFO, OUT = (0.1, "NAYY 4x150 SE"), "0.4 MVA 20/0.4 kV", {"in_service": False}


@pytest.fixture
def net():
    net = pp.create_empty_network()
    pp.create_buses(net, 3, 0.4)
    pp.create_ext_grid(net, 0)
    pp.create_switch(net, 0, 1, "b")
    pp.create_line(net, 1, 2, *CABLE)
    return net


def write(folder, net, changes=()):
    pp.to_json(net, str(folder / "net.json"))
    base = {
        "network.file": "net.json",
        "devices.battery.bus": 0,
        "devices.pv.bus": 0,
        "devices.load": REMOVED,
        "devices.d": device("disconnector", 5, switch=0),
        "devices.e": device("earthing_switch", 6, bus=2, voltage_meter="vt"),
        "devices.vt": device("meter", 7, bus=2),
    }
    return write_files(folder, base | dict(changes))


def judge(site_path, request, closed=()):
    site = load_site(site_path)
    replies = {
        name: Reply({"position": CLOSED if name in closed else OPEN, "local": 0.0, "voltage_v": 0.0})
        for name in site.devices
    }
    tables = SwitchingTables(site)
    tables.ask(request, Standing(), replies)
    interpreted(judge_operation)(tables.arguments, NOW_S)
    return tables.block()


def earthing(site_path, closed=()):
    block = judge(site_path, Request("e", True), closed)
    return block and (block.rule.name.lower(), block.element)


def supplied(net, kv):
    bus = pp.create_bus(net, kv)
    pp.create_ext_grid(net, bus)
    return bus


def add_three_windings(net):
    pp.create_transformer3w(
        net, pp.create_bus(net, 110), supplied(net, 20), 2, "63/25/38 MVA 110/20/10 kV", **OUT
    )


PLANT = {
    "gen": lambda net: pp.create_gen(net, 2, 0.1, **OUT),
    "sgen": lambda net: pp.create_sgen(net, 2, 0, **OUT),
    "storage": lambda net: pp.create_storage(net, 2, 0.1, 1, **OUT),
    "ext_grid": lambda net: pp.create_ext_grid(net, 2, **OUT),
    "ward": lambda net: pp.create_ward(net, 2, 0, 0, 0, 0, **OUT),
    "load": lambda net: pp.create_load(net, 2, -0.1, **OUT),
    "asymmetric_load": lambda net: pp.create_asymmetric_load(net, 2, p_b_mw=-0.1, **OUT),
}
LINKS = {
    "line": lambda net: pp.create_line(net, 2, 0, *CABLE, **OUT),
    "line with an open switch": lambda net: pp.create_switch(
        net, 2, pp.create_line(net, 0, 2, *CABLE, **OUT), "l", closed=False
    ),
    "trafo": lambda net: pp.create_transformer(net, supplied(net, 20), 2, TRAFO, **OUT),
    "trafo3w": add_three_windings,
    "impedance": lambda net: pp.create_impedance(net, 0, 2, 0.1, 0.1, 1, **OUT),
}
WAYS_OUT = {
    "line": lambda net: pp.create_line(net, pp.create_bus(net, 0.4, **OUT), 2, *CABLE),
    "line out of service": lambda net: pp.create_line(net, 2, pp.create_bus(net, 0.4, **OUT), *CABLE, **OUT),
    "trafo": lambda net: pp.create_transformer(net, pp.create_bus(net, 20, **OUT), 2, TRAFO),
    "open switch": lambda net: pp.create_switch(net, 2, pp.create_bus(net, 0.4, **OUT), "b", closed=False),
}


@pytest.mark.parametrize("table", PLANT)
def test_plant_that_can_feed_is_a_source(tmp_path, net, table):
    PLANT[table](net)
    assert earthing(write(tmp_path, net)) == ("live", f"{table} {net[table].index[-1]} (out of service)")


@pytest.mark.parametrize("add", LINKS.values(), ids=LINKS)
def test_a_branch_isolates_nothing(tmp_path, net, add):
    add(net)
    rule, source = earthing(write(tmp_path, net))
    assert (rule, source.startswith("ext_grid")) == ("not_isolated", True)


@pytest.mark.parametrize("add", WAYS_OUT.values(), ids=WAYS_OUT)
def test_a_way_to_a_bus_out_of_service_is_a_boundary(tmp_path, net, add):
    add(net)
    assert earthing(write(tmp_path, net)) == ("live", "bus 3 (out of service)")


@pytest.mark.parametrize(("way", "kind"), [("line", "l"), ("trafo", "t")])
def test_a_watched_disconnector_isolates_from_such_a_boundary(tmp_path, net, way, kind):
    pp.create_switch(net, 2, WAYS_OUT[way](net), kind)
    site_path = write(tmp_path, net, {"devices.far": device("disconnector", 8, switch=1)})
    assert earthing(site_path) is None
    assert earthing(site_path, closed={"far"}) == ("live", "bus 3 (out of service)")


def test_nothing_is_closed_onto_an_earth_across_buses_out_of_service(tmp_path, net):
    spur, (near, far) = pp.create_bus(net, 0.4), pp.create_buses(net, 2, 0.4, **OUT)
    pp.create_lines(net, [spur, near, far], [near, far, 2], *CABLE)
    site_path = write(tmp_path, net, {"devices.q": device("breaker", 8, buses=[0, int(spur)])})
    assert judge(site_path, Request("q", True)) is None
    assert judge(site_path, Request("q", True), closed={"e"}).rule.name == "CLOSING_ONTO_EARTH"


def test_what_cannot_feed_the_section_is_no_obstacle(tmp_path, net):
    pp.create_load(net, 2, 0.1, **OUT)
    pp.create_shunt(net, 2, -0.1, **OUT)
    pp.create_line(net, 2, pp.create_bus(net, 0.4), *CABLE, **OUT)
    pp.create_gen(net, pp.create_bus(net, 0.4, **OUT), 0.1, **OUT)
    pp.create_sgen(net, 0, 0.1, **OUT)
    site_path = write(tmp_path, net)
    assert earthing(site_path) is None
    assert not any("counted twice" in warning for warning in edge_json("check", site_path)["warnings"])


def test_a_refusal_lists_only_the_buses_that_a_step_must_name(tmp_path, net):
    pp.create_switch(net, 1, 0, "l")
    site_path = write(tmp_path, net, {"devices.d.kind": "breaker"})
    block = judge(site_path, Request("d", False), closed={"d"})
    assert block.detail == "it would de-energise 1, 2, and the step does not name 1"
