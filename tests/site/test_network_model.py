"""The model that a site file gives, against pandapower's own solution of the same network."""

import random

import networkx
import pandapower as pp
import pytest
from pytest import approx

from edge.site.network import Branch, Network, Source, Switch
from edge.site.radial import standing_loop
from edge.site.site import load_site
from tests.operating.support import edge, edge_json
from tests.site.support import CABLE, HEAT, REMOVED, assert_refused, device, write_feeder, write_files

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def assert_agrees(ours, net, bus_names, branch_names):
    pp.runpp(net, numba=False, tolerance_mva=1e-9)
    assert ours["vm_pu"] == approx(dict(zip(bus_names, net.res_bus.vm_pu, strict=True)), abs=1e-7)
    loadings_pct = [*net.res_line.loading_percent, *net.res_trafo.loading_percent]
    assert ours["loading_pct"] == approx(dict(zip(branch_names, loadings_pct, strict=True)), abs=1e-3)
    assert ours["losses_kw"] == approx(
        1000 * (net.res_line.pl_mw.sum() + net.res_trafo.pl_mw.sum()), abs=1e-3
    )


@pytest.mark.parametrize(
    ("hz_key", "hz", "side", "tap", "parallel"),
    [
        (None, 50, "high", -2, 1),
        ("network.nominal_hz", 60, "low", 1, 2),
        ("frequency.nominal_hz", 60, "high", 3, 1),
    ],
)
def test_a_typed_network_is_the_one_built_in_pandapower(tmp_path, hz_key, hz, side, tap, parallel):
    long_cable = {"length_km": 18, "r_ohm_per_km": 0.16, "x_ohm_per_km": 0.12, "c_nf_per_km": 270}
    nameplate = {"rated_kv": [20.5, 0.41], "no_load_loss_kw": 0.9, "no_load_current_pct": 0.8}
    taps = {"tap": tap, "tap_step_pct": 2.5, "tap_side": side, "parallel": parallel}
    changes = {
        **({hz_key: hz} if hz_key else {}),
        **{f"network.transformers.t1.{key}": value for key, value in (nameplate | taps).items()},
        "network.heat.t1": HEAT,
        "network.buses.station.kv": 20,
        "network.buses.shed.kv": 0.4,
        "network.sources.utility": {"bus": "station", "voltage_pu": 1.02},
        "network.lines.long": {
            "buses": ["mv", "station"],
            "max_current_a": 360,
            "parallel": parallel,
            **long_cable,
        },
        "network.switches.link": {"buses": ["far", "shed"], "closed": True},
        "network.switches.spare": {"buses": ["lv", "shed"], "closed": False},
        "network.shunts.bank": {"bus": "lv", "q_kvar": 50, "loss_kw": 0.4},
        "network.generators.roof": {"bus": "shed", "p_kw": 30, "q_kvar": -8},
    }
    ours = edge_json(
        "network", "solve", write_feeder(tmp_path, changes), "--kw", "pv=45", "--kw", "battery=-20"
    )

    net = pp.create_empty_network(f_hz=hz)
    mv, lv, a, b, c, far, station, shed = pp.create_buses(net, 8, [20, *[0.4] * 5, 20, 0.4])
    pp.create_ext_grid(net, station, 1.02)
    pp.create_line_from_parameters(net, c, far, 0.2, 0.208, 0.08, 0, 0.27)
    pp.create_line_from_parameters(net, mv, station, **long_cable, max_i_ka=0.36, parallel=parallel)
    tapped = {"tap_side": f"{side[0]}v", "tap_neutral": 0, "tap_pos": tap, "tap_step_percent": 2.5}
    pp.create_transformer_from_parameters(
        net, mv, lv, 0.4, 20.5, 0.41, 1.15, 4, 0.9, 0.8, tap_changer_type="Ratio", parallel=parallel, **tapped
    )
    pp.create_switches(net, [lv, a, b, far], [a, b, c, shed], "b")
    pp.create_shunt(net, lv, q_mvar=-0.05, p_mw=0.0004)
    pp.create_loads(net, [lv, lv], [0.06, 0.02], q_mvar=[0.015, 0])
    pp.create_sgens(net, [shed, far], [0.03, 0.045], q_mvar=[-0.008, 0])
    assert_agrees(ours, net, ["mv", "lv", "a", "b", "c", "far", "station", "shed"], ["cable", "long", "t1"])


@pytest.fixture(scope="module")
def small_json():
    net = pp.create_empty_network()
    pp.create_buses(net, 3, [20, 0.4, 0.4])
    pp.create_ext_grid(net, 0)
    pp.create_transformer(net, 0, 1, "0.4 MVA 20/0.4 kV")
    pp.create_lines(net, [1, 1], [2, 2], 0.2, "NAYY 4x150 SE")
    pp.create_switches(net, [1, 1], [0, 1], "l", closed=[True, False])
    pp.create_load(net, 2, 0.05)
    pp.create_sgen(net, 2, 0.03)
    pp.create_storage(net, 1, 0.01, 1)
    return pp.to_json(net)


@pytest.fixture
def write_with_file(tmp_path, small_json):
    (tmp_path / "net.json").write_text(small_json)
    base = {
        "network.file": "net.json",
        "devices.battery.bus": 1,
        "devices.pv.bus": 2,
        "devices.load.bus": "2",
        "devices.q1": device("breaker", 9, switch=0),
    }
    return lambda changes=(): write_files(tmp_path, base | dict(changes))


def test_a_device_takes_the_place_of_its_row_in_the_file(write_with_file, small_json):
    site_path = write_with_file({"devices.pv.replaces": "sgen 0"})
    net = pp.from_json_string(small_json)
    net.sgen.p_mw = 0.08
    ours = edge_json("network", "solve", site_path.parent, "--kw", "pv=80")
    assert_agrees(ours, net, "012", ["line 0", "line 1", "trafo 0"])
    assert load_site(site_path).network.model.infeeds == [("storage 0", "1")]
    (twice,) = (text for text in edge_json("check", site_path)["warnings"] if "twice" in text)
    assert "as battery and storage 0:" in twice


def test_tables_and_devices_add_to_a_file(write_with_file):
    changes = {
        "network.buses.1.max_voltage_pu": 1.1,
        "network.buses.barn.kv": 0.4,
        "network.lines.spur": {"buses": [2, "barn"], **CABLE},
        "network.boundaries": ["barn"],
        "devices.q2": device("breaker", 10, switch=1),
        "devices.ct": device("meter", 11, bus=1, branch="line 0"),
    }
    site = load_site(write_with_file(changes))
    model = site.network.model
    assert model.switches == [("q1", ("1", "beyond switch 0"), True), ("q2", ("1", "beyond switch 1"), False)]
    assert [gear.normally for gear in site.switchgear.values()] == ["closed", "open"]
    limits_pu = [model.voltage_limits_pu[bus] for bus in ("1", "beyond switch 0", "barn")]
    assert limits_pu == [(0.93, 1.1), (0.93, 1.1), (0.93, 1.07)]
    assert model.infeeds == [("storage 0", "1"), ("sgen 0", "2"), ("boundary barn", "barn")]


@pytest.mark.parametrize(
    ("changes", "complaint", "mend"),
    [
        ({"devices.pv.bus": 12}, 'devices.pv.bus names "12"', "use one of 0, 1, 2"),
        ({"devices.q1.switch": 7}, 'devices.q1.switch names "7"', "use one of 0, 1"),
        (
            {"devices.q2": device("breaker", 10, switch=0)},
            "devices.q2.switch is 0, as for devices.q1",
            "its own",
        ),
        ({"devices.q2": device("breaker", 10, switch=1, normally="closed")}, "network has a standing", "q2"),
        ({"devices.pv.replaces": "sgen0"}, 'devices.pv.replaces names "sgen0"', "write sgen 0"),
        (
            {"devices.pv.replaces": "storage 0"},
            "devices.pv.replaces names storage 0, which is at bus 1",
            "bus",
        ),
        (
            {"devices.load.replaces": "sgen 0"},
            "devices.load.replaces names sgen 0, which can feed",
            "correct",
        ),
        ({"network.buses.1.kv": 10}, "network.buses.1.kv is not the 0.4 kV", "remove it"),
        ({"network.buses.9.max_voltage_pu": 1.1}, "network.buses.9.kv is missing", "by its index"),
        ({"network.heat.trafo0": HEAT}, 'network.heat names "trafo0"', "write trafo 0"),
    ],
)
def test_mistakes_beside_a_file(write_with_file, changes, complaint, mend):
    site_path = write_with_file(changes)
    assert_refused(site_path, site_path, complaint, mend)


def test_heat_takes_the_constants_of_its_cooling_unless_given_its_own(tmp_path):
    table = HEAT | {"cooling": "ONAF", "k21": 1.5, "max_load_pct": 130}
    model = load_site(write_feeder(tmp_path, {"network.heat.t1": table})).network.model
    assert model.heat["t1"][:8] == approx((577.35, 0.8, 1.3, 0.5, 1.5, 2, 9000, 420), abs=0.01)
    assert model.branches[-1].ratings_a == approx((1.3 * 11.547, 1.3 * 577.35), rel=1e-4)


@pytest.mark.parametrize(
    ("changes", "deadband_hz"),
    [
        ({}, 0.2),
        ({"devices.pv.droop_pct": 5}, 0.036),
        ({"devices.pv.droop_pct": 5, "frequency.deadband_hz": 0.2}, 0.2),
    ],
)
def test_droop_narrows_the_default_deadband(tmp_path, changes, deadband_hz):
    assert load_site(write_feeder(tmp_path, {"frequency": {}} | changes)).frequency.deadband_hz == deadband_hz


def test_loops_agree_with_networkx():
    draw, found = random.Random(1), 0
    for _ in range(300):
        buses = list("abcdefgh")
        pairs = [tuple(draw.sample(buses, 2)) for _ in range(9)]
        switches = [Switch(f"s{at}", pair, draw.random() < 0.6) for at, pair in enumerate(pairs[:5])]
        branches = [Branch(f"b{at}", pair, 1, 0, 1, (1, 1)) for at, pair in enumerate(pairs[5:])]
        sources = [Source(f"g{at}", draw.choice(buses), 1) for at in range(draw.randint(1, 2))]
        loop = standing_loop(Network(dict.fromkeys(buses, 1), sources, switches, branches))

        edges = {element.name: element.buses for element in (*switches, *branches)}
        edges |= {source.name: ("grid", source.bus) for source in sources}
        closed = [switch.buses for switch in switches if switch.closed]
        others = [ends for name, ends in edges.items() if name[0] != "s"]
        # Each independent loop adds one to the size of the cycle space. Those of switches alone do not count.
        assert bool(loop) == (cycle_rank(closed + others) > cycle_rank(closed))
        assert {degree for _, degree in networkx.MultiGraph([edges[name] for name in loop]).degree} <= {2}
        found += bool(loop)
    assert 50 < found < 280


def cycle_rank(edges):
    graph = networkx.MultiGraph(edges)
    return len(edges) - len(graph) + networkx.number_connected_components(graph)


@pytest.mark.parametrize(
    ("changes", "options", "complaint"),
    [
        ({}, ["--kw", "pvv=5"], "--kw pvv=5 names no device that it applies to; write pv."),
        ({}, ["--kw", "pv=5kW"], "without a unit"),
        ({}, ["--kw", "5"], "write it as DEVICE=VALUE"),
        (
            {"network": REMOVED, "bays": REMOVED, "devices": {"meter": device("meter", 1)}},
            [],
            "network is missing",
        ),
    ],
)
def test_what_solve_refuses(tmp_path, changes, options, complaint):
    result = edge("network", "solve", write_feeder(tmp_path, changes), *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr
