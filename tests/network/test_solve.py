"""`edge network solve`, against pandapower's own Newton-Raphson on files that pandapower wrote."""

import json
import math
import random
import subprocess
import sys

import pandapower as pp
import pandapower.networks as public
import pytest
from click.testing import CliRunner
from pytest import approx

from edge.cli import main

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.lasts(30),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]

PUBLIC_NETWORKS = {
    "Baran-Wu": public.case33bw,
    "CIGRE MV with storage": lambda: public.create_cigre_network_mv(with_der="all"),
    "CIGRE LV": public.create_cigre_network_lv,
    "Oberrhein, load": public.mv_oberrhein,
    "Oberrhein, generation": lambda: public.mv_oberrhein("generation"),
    "Kerber suburb": public.kb_extrem_vorstadtnetz_1,
    "Dickert": lambda: public.create_dickert_lv_network("long", "C&OHL", "multiple", "bad"),
    "open ring": public.simple_mv_open_ring_net,
}


@pytest.fixture
def solve(tmp_path):
    def run(net, *options):
        path = tmp_path / "net.json"
        path.write_text(net if isinstance(net, str) else pp.to_json(net), encoding="utf-8")
        return CliRunner().invoke(main, ["network", "solve", str(path), *options])

    return run


def assert_agrees(net, result):
    assert result.exit_code == 0, result.output
    ours = json.loads(result.stdout)
    pp.runpp(net, numba=False, tolerance_mva=1e-9, calculate_voltage_angles=True)
    voltages_pu = {str(bus): None if math.isnan(pu) else pu for bus, pu in net.res_bus.vm_pu.items()}
    assert ours["vm_pu"] == approx(voltages_pu, abs=1e-7)
    for table in ("line", "trafo"):
        for index, loading_pct in net[f"res_{table}"].loading_percent.fillna(0).items():
            assert ours["loading_pct"].get(f"{table} {index}", 0) == approx(loading_pct, abs=1e-3)
    assert ours["losses_kw"] == approx(
        1000 * (net.res_line.pl_mw.sum() + net.res_trafo.pl_mw.sum()), abs=1e-3
    )


@pytest.mark.parametrize("name", PUBLIC_NETWORKS)
def test_public_networks(solve, name):
    net = PUBLIC_NETWORKS[name]()
    assert_agrees(net, solve(net, "--json"))


def test_baran_wu_gives_its_published_figures(solve):
    lines = [line.split() for line in solve(public.case33bw()).stdout.splitlines()]
    assert ["17", "0.91309", "pu"] in lines
    assert lines[-1] == ["Losses:", "202.68", "kW"]


def random_tree(draw):
    """Every modelled element, fed from either end, with switches and outages anywhere."""
    net = pp.create_empty_network(f_hz=draw.choice([50, 60]), sn_mva=draw.choice([1, 100]))
    labels = iter(draw.sample(range(1000), 30))
    root = pp.create_bus(net, draw.choice([20, 10]), index=next(labels))
    pp.create_ext_grid(net, root, vm_pu=draw.uniform(0.98, 1.05))

    def mostly():
        return draw.random() < 0.93

    for _ in range(14):
        near, kind = draw.choice(list(net.bus.index)), draw.choice("llltb")
        kv = net.bus.vn_kv[near]
        far = pp.create_bus(net, 30 - kv if kind == "t" else kv, index=next(labels), in_service=mostly())
        ends = draw.sample([near, far], 2)
        common = {"parallel": draw.choice([1, 2]), "df": 0.9, "in_service": mostly()}
        if kind == "b":
            pp.create_switch(net, *ends, et="b", closed=mostly())
        elif kind == "l":
            km = draw.uniform(0.1, 4)
            element = pp.create_line_from_parameters(
                net, *ends, km, 0.3, 0.2, 250, 0.3, g_us_per_km=2, **common
            )
        else:
            tap = {
                "tap_side": draw.choice(["hv", "lv"]),
                "tap_neutral": 1,
                "tap_pos": draw.randint(-2, 4),
                "tap_step_percent": 1.5,
                "tap_changer_type": draw.choice(["Ratio", "Symmetrical", "Ideal", None]),
            }
            tap["tap_step_degree"] = 0 if tap["tap_changer_type"] == "Ideal" else draw.choice([0, 60])
            ends.sort(key=lambda bus: -net.bus.vn_kv[bus])
            element = pp.create_transformer_from_parameters(
                net, *ends, 5, 20.5, 10, 0.8, 7, 9, 0.6, shift_degree=draw.choice([0, 150]), **tap, **common
            )
        if kind != "b":
            for end in draw.choices(ends, k=draw.randint(0, 2)):
                pp.create_switch(net, end, element, et=kind, closed=mostly())
        for create in draw.sample([pp.create_load, pp.create_sgen, pp.create_storage], 2):
            extra = {"max_e_mwh": 1} if create is pp.create_storage else {}
            create(
                net,
                far,
                draw.uniform(0, 0.2),
                q_mvar=draw.uniform(-0.1, 0.1),
                scaling=0.8,
                in_service=mostly(),
                **extra,
            )
        if not mostly():
            pp.create_shunt(net, far, q_mvar=-0.1, p_mw=0.002, vn_kv=21, step=2, max_step=2)
    return net


@pytest.mark.parametrize("seed", range(20))
def test_random_trees(solve, seed):
    net = random_tree(random.Random(seed))
    assert_agrees(net, solve(net, "--json"))


def small():
    net = pp.create_empty_network()
    pp.create_buses(net, 3, [20, 0.4, 0.4])
    pp.create_ext_grid(net, 0)
    pp.create_transformer(net, 0, 1, "0.4 MVA 20/0.4 kV", tap_pos=2)
    pp.create_line(net, 1, 2, 0.2, "NAYY 4x150 SE")
    pp.create_load(net, 2, 0.1)
    return net


def test_a_ring_of_closed_switches_is_one_bus(solve):
    net = small()
    ring = [2, *pp.create_buses(net, 3, 0.4)]
    for index, bus in enumerate(ring):
        pp.create_switch(net, bus, ring[index - 1], et="b")
    assert_agrees(net, solve(net, "--json"))


def test_the_tap_columns_of_pandapower_2_are_read(solve):
    old = small()
    old.trafo = old.trafo.drop(columns=["tap_changer_type"]).assign(tap_phase_shifter=False)
    assert_agrees(small(), solve(old, "--json"))


def add_a_source_behind_a_switch(net):
    bus = pp.create_bus(net, 20)
    pp.create_ext_grid(net, bus)
    pp.create_switch(net, 0, bus, et="b")


def setting(table, column, value):
    def change(net):
        net[table][column] = value

    return change


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda net: pp.create_line(net, 2, 1, 1, "NAYY 4x50 SE"), "line 0 closes a loop"),
        (lambda net: pp.create_switch(net, 1, 2, et="b"), "line 0 closes a loop"),
        (lambda net: pp.create_ext_grid(net, 2), "or joins two sources"),
        (lambda net: pp.create_ext_grid(net, 0), "bus 0 has two sources"),
        (
            add_a_source_behind_a_switch,
            "bus 3 has two sources",
        ),
        (lambda net: pp.create_gen(net, 2, 0.01), "gen 0 is not modelled"),
        (lambda net: pp.create_ward(net, 2, 0, 0, 0, 0), "ward 0 is not modelled"),
        (lambda net: pp.create_asymmetric_load(net, 2, 0.01), "asymmetric_load 0 is not modelled"),
        (
            lambda net: pp.create_switch(net, 2, pp.create_bus(net, 0.4), "b", z_ohm=0.1),
            "z_ohm of switch 0 is set",
        ),
        (lambda net: pp.create_switch(net, 0, 2, "b"), "switch 0 joins buses of different vn_kv"),
        (setting("load", "const_z_p_percent", 50), "const_z_p_percent of load 0 is set"),
        (setting("trafo", "tap_dependency_table", True), "tap_dependency_table of trafo 0 is set"),
        (setting("trafo", "vkr_percent", 9), "vkr_percent of trafo 0 is above"),
        (setting("ext_grid", "in_service", False), "no ext_grid in service"),
        (setting("line", "length_km", math.nan), "length_km of line 0 is empty"),
        (setting("line", "length_km", -1), "length_km of line 0 is -1"),
        (setting("line", "from_bus", 0), "line 0 joins buses of different vn_kv"),
        (lambda net: net.pop("load"), "has no load table"),
        (setting("bus", "in_service", "no"), "in_service of bus 0 is not true or false"),
        (lambda net: net.update(load=net.load.loc[[0, 0]]), "two rows of load have the same index"),
        (setting("load", "bus", 7), "load 0 names bus 7, which does not exist"),
    ],
)
def test_what_cannot_be_solved_truly_is_refused_by_name(solve, change, complaint):
    net = small()
    change(net)
    result = solve(net)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "net.json" in result.stderr
    assert complaint in result.stderr


def test_an_unmodelled_element_that_is_out_of_service_is_no_obstacle(solve):
    net = small()
    pp.create_gen(net, 2, 0.01, in_service=False)
    assert_agrees(net, solve(net, "--json"))


def test_a_load_that_the_network_cannot_carry_fails_the_check(solve):
    net = small()
    net.load.p_mw = 5.0
    result = solve(net, "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "does not converge" in result.stderr


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"_object": {}}', '{"_object": {"bus": {"_class": "DataFrame"}}}']
)
def test_another_kind_of_file_is_refused(solve, text):
    result = solve(text)
    assert result.exit_code == 2
    assert "pandapower.to_json" in result.stderr


def test_a_file_saved_by_a_windows_editor_gives_the_same(solve):
    text = pp.to_json(small())
    assert solve("\ufeff" + text.replace("\n", "\r\n")).stdout == solve(text).stdout != ""


def test_pandapower_is_not_needed_to_read_its_files(tmp_path):
    pp.to_json(small(), str(tmp_path / "net.json"))
    without = (
        "import sys; sys.modules.update(pandapower=None, pandas=None); from edge.cli import main; main()"
    )
    command = [sys.executable, "-c", without, "network", "solve", tmp_path / "net.json", "--json"]
    assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["vm_pu"]["0"] == 1
