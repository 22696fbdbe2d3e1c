"""The simulated feeder is what the gateway is judged by, so it is itself held to pandapower."""

import math
import subprocess
import sys

import pandapower as pp
import pandapower.networks as public
import pytest
from pytest import approx

from hil.feeder import Feeder
from hil.solver import Solver
from hil.switchgear import BETWEEN, CLOSED, FAULTY, OPEN
from tests.rig import yard


def solved_by_pandapower(site, plant):
    network, net = site["network"], pp.create_empty_network()
    at = {name: pp.create_bus(net, bus["kv"], name=name) for name, bus in network["buses"].items()}
    pp.create_ext_grid(net, at["hv"], vm_pu=plant.feeder.sources_pu["utility"])
    main = network["transformers"]["main"]
    pp.create_transformer_from_parameters(
        *(net, at["hv"], at["bar"], 2, 35, 10.5),
        vk_percent=6.5,
        vkr_percent=0.95,
        pfe_kw=3,
        i0_percent=0.9,
        tap_pos=1,
        tap_neutral=0,
        tap_step_percent=main["tap_step_pct"],
        tap_side={"high": "hv", "low": "lv"}[main["tap_side"]],
        tap_changer_type="Ratio",
    )
    for line in network["lines"].values():
        ends = [at[bus] for bus in line["buses"]]
        parallel = line.get("parallel", 1)
        pp.create_line_from_parameters(net, *ends, line["length_km"], 0.3, 0.12, 250, 1, parallel=parallel)
    pp.create_switch(net, at["b"], at["c"], "b")
    for name in ("breaker", "tie"):
        ends = [at[bus] for bus in site["devices"][name]["buses"]]
        pp.create_switch(net, *ends, "b", closed=plant.switchgear[name].closed)
    pp.create_shunt(net, at["b"], q_mvar=-0.15, p_mw=0.001)
    pp.create_loads(net, [at["a"], at["c"]], [0.6, 0.3], [0.25, 0.09], scaling=plant.feeder.load_scale)
    pp.create_sgens(net, [at["b"], at["a"], at["c"]], [0.12, 0.25, 0.33], [0, -0.08, 0.04])
    pp.runpp(net, tolerance_mva=1e-10, numba=False)
    return net


@pytest.mark.parametrize(
    ("tap_side", "breaker", "tie"),
    [("high", True, False), ("low", False, True), ("high", True, True), ("high", False, False)],
    ids=["radial", "fed from the other side", "a loop", "a dead section"],
)
@pytest.mark.parametrize("is_bare", [False, True], ids=["power-grid-model", "bare"])
def test_the_flow_is_pandapowers(tap_side, breaker, tie, is_bare):
    site = yard.site(tap_side)
    plant = yard.plant(site, is_bare)
    plant.switchgear["breaker"].closed, plant.switchgear["tie"].closed = breaker, tie
    plant.feeder.load_scale, plant.feeder.sources_pu["utility"] = 1.4, 0.99
    plant.advance(0.1)
    net, flow = solved_by_pandapower(site, plant), plant.feeder.flow

    assert flow.voltages_pu == approx(
        dict(zip(net.bus.name, net.res_bus.vm_pu.fillna(0), strict=True)), abs=1e-8
    )
    for index, (name, line) in enumerate(site["network"]["lines"].items()):
        theirs_ka = net.res_line.loc[index, ["i_from_ka", "i_to_ka"]].fillna(0)
        assert [flow.current_a(name, bus) for bus in line["buses"]] == approx(
            list(1000 * theirs_ka), abs=1e-4
        )
    assert flow.current_a("main") == approx(1000 * net.res_trafo.i_lv_ka[0])
    assert [plant.grid_kw, plant.grid_kvar] == approx(list(-1000 * net.res_ext_grid.loc[0]), abs=1e-3)


def test_a_collapse_leaves_the_meters_without_a_value_until_it_is_over():
    plant = yard.plant()
    before = plant.meters["at_a"].readings
    plant.feeder.load_scale = 100
    plant.advance(0.1)
    assert math.isnan(plant.meters["meter"].readings["p_kw"])
    plant.feeder.load_scale = 1
    plant.advance(0.1)
    assert plant.meters["at_a"].readings == approx(before)
    assert math.isfinite(plant.feeder.oil["main"].top_c)


def test_reactive_power_follows_as_late_as_active_power():
    plant = yard.plant(dead_s=0.3, lag_s=0.2, report_s=0.2)
    battery = plant.units["battery"]
    battery.setpoint_kw, battery.setpoint_kvar = 350, 20
    moves_kw = []
    for _ in range(30):
        plant.advance(0.1)
        moves_kw.append(battery.reported_kw - 250)
        assert battery.reported_kvar + 80 == approx(moves_kw[-1])
    assert (moves_kw[4], moves_kw[-1]) == approx((0, 100), abs=0.01)


def test_a_breaker_travels_and_then_its_section_is_dead():
    plant = yard.plant()
    breaker, meter, battery = plant.switchgear["breaker"], plant.meters["at_a"], plant.units["battery"]
    breaker.travel_s, meter.delay_s = 0.2, 0.1
    breaker.command("open")
    seen = []
    for _ in range(3):
        plant.advance(0.1)
        seen.append((breaker.position, battery.p_kw, battery.q_kvar, meter.readings["voltage_v"] > 0))
    assert seen == [(BETWEEN, 250, -80, True), (OPEN, 0, 0, True), (OPEN, 0, 0, False)]


@pytest.mark.parametrize(
    ("fault", "position", "closed"),
    [("stuck", CLOSED, True), ("local", CLOSED, True), ("jams", BETWEEN, True), ("faulty", FAULTY, False)],
)
def test_a_switch_with_a_fault(fault, position, closed):
    plant = yard.plant()
    breaker = plant.switchgear["breaker"]
    setattr(breaker, fault, True)
    breaker.command("open")
    plant.advance(60)
    assert (breaker.position, breaker.closed, breaker.commands) == (position, closed, ["open"])


def test_the_oil_settles_at_its_rated_rise_under_rated_current():
    oil = yard.plant().feeder.oil["main"]
    oil.top_c = 30
    oil.warm(0.5 * 210 * 60, 2000 / math.sqrt(3) / 10.5, ambient_c=30)
    assert oil.top_c == approx(30 + 52 * (1 - 1 / math.e))


# Worked from the standard's step response, for 1.5 times rated current from cold at 20 °C:
#   top oil  = 20 + 52 * ((1 + 6 * 1.5**2) / 7)**x * (1 - exp(-t / (k11 * to)))
#   gradient = 26 * 1.5**y * (k21 * (1 - exp(-t / (k22 * tw))) - (k21 - 1) * (1 - exp(-t * k22 / to)))
@pytest.mark.parametrize(
    ("heat", "top_c", "hot_spot_c"),
    [
        ({"cooling": "distribution"}, 34.29, 82.87),
        ({"cooling": "ONAN"}, 43.14, 100.63),
        ({"cooling": "ONAF"}, 50.7, 113.93),
        ({"oil_exponent": 1, "k21": 1.3, "k22": 1, "oil_time_s": 5400}, 72.41, 123.07),
    ],
)
@pytest.mark.parametrize("steps", [1, 1800])
def test_the_heat_after_half_an_hour_of_overload(heat, top_c, hot_spot_c, steps):
    site = yard.site()
    site["network"]["heat"]["main"] |= heat
    oil = Feeder(site["network"], site["devices"]).oil["main"]
    oil.top_c = 20
    for _ in range(steps):
        oil.warm(1800 / steps, 1.5 * 2000 / math.sqrt(3) / 10.5, ambient_c=20)
    assert (oil.top_c, oil.hot_spot_c) == approx((top_c, hot_spot_c), abs=0.01)


def test_a_plant_starts_with_its_hot_spot_settled():
    feeder = yard.plant().feeder
    load_pu = feeder.flow.current_a("main") / (2000 / math.sqrt(3) / 10.5)
    assert feeder.oil["main"].hot_spot_c - feeder.oil["main"].top_c == approx(26 * load_pu**1.3)


def test_a_flow_outlasts_later_solves_and_is_reused_only_while_nothing_changes():
    feeder = yard.plant().feeder
    first = feeder.solve({"pv": 100})
    seen = first.voltages_pu, first.currents_a
    assert (list(seen[0]), list(seen[1])) == (feeder.buses, feeder.branches)
    assert feeder.solve({"pv": 100}) is first
    feeder.powers_kva["engine"] += 50
    assert feeder.solve({"pv": 100}).grid_kva.real == approx(first.grid_kva.real + 50, abs=1)
    assert math.isnan(feeder.solve({"pv": math.nan}).voltage_v("a"))
    assert (first.voltages_pu, first.currents_a) == seen


def test_a_source_at_no_voltage_leaves_the_site_dead():
    plant = yard.plant()
    plant.feeder.sources_pu["utility"] = 0
    plant.advance(0.1)
    assert (plant.grid_kw, plant.units["pv"].p_kw, plant.feeder.flow.voltage_v("a")) == (0, 0, 0)


def test_the_solvers_public_calls_give_the_same_flow_as_its_inner_ones(monkeypatch):
    def fail(_):
        raise AttributeError

    with monkeypatch.context() as patch:
        patch.setattr(Solver, "_calculate_publicly", fail)  # they are ten times as slow
        inner = yard.plant().feeder.flow
    monkeypatch.setattr(Solver, "_bind", fail)
    outer = yard.plant().feeder.flow
    assert (outer.grid_kva, outer.currents_a) == (inner.grid_kva, inner.currents_a)


def test_only_a_feeder_needs_the_extra():
    script = """
import sys
sys.modules["power_grid_model"] = None
import hil.demo
from hil.feeder import Feeder, MissingExtra
from hil.plant import Plant
from hil.reference import Reference
Plant({}).advance(1)
Reference().plant().advance(1)
try:
    Feeder({"buses": {"a": {"kv": 1}}, "sources": {"grid": {"bus": "a"}}}, {})
except MissingExtra as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ".[hil]" in result.stdout


def from_file(net, folder, devices=None, **tables):
    pp.to_json(net, str(folder / "net.json"))
    return Feeder({"file": "net.json", **tables}, devices or {}, folder=folder)


def assert_agrees(net, flow):
    pp.runpp(net, numba=False, tolerance_mva=1e-9)
    voltages_pu, currents_a = flow.voltages_pu, flow.currents_a
    for bus, theirs_pu in net.res_bus.vm_pu.fillna(0).items():
        assert voltages_pu.get(str(bus), 0) == approx(theirs_pu, abs=1e-8)
    for kind, column in (("line", "i_to_ka"), ("trafo", "i_lv_ka")):
        for index, theirs_ka in net[f"res_{kind}"][column].fillna(0).items():
            assert currents_a.get(f"{kind} {index}", 0) == approx(1000 * theirs_ka, abs=1e-3)
    assert [flow.grid_kva.real, flow.grid_kva.imag] == approx(list(-1000 * net.res_ext_grid.sum()), abs=1e-3)


def oddities():
    net = pp.create_empty_network(f_hz=60)
    pp.create_buses(net, 2, 110)
    pp.create_buses(net, 6, 20)
    pp.create_ext_grid(net, 0, 1.02)
    pp.create_ext_grid(net, 1, 1.01)
    pp.create_transformer(net, 0, 2, "25 MVA 110/20 kV", tap_pos=-2, parallel=2)
    pp.create_transformer(net, 1, 3, "40 MVA 110/20 kV", tap_pos=3)
    net.trafo["shift_degree"] = 0.0
    net.trafo.loc[1, "tap_side"] = "lv"
    for near, far in ((2, 3), (2, 4), (2, 4), (4, 5), (4, 6), (3, 7), (3, 4)):
        pp.create_line(net, near, far, 4, "NA2XS2Y 1x185 RM/25 12/20 kV")
    net.line["g_us_per_km"] = 2.0
    pp.create_switch(net, 4, 5, "b")  # it bridges a line
    pp.create_switch(net, 7, 5, "l", closed=False)
    net.bus.loc[6, "in_service"] = net.line.loc[6, "in_service"] = False
    for bus in (0, 5, 6, 7):
        pp.create_load(net, bus, 2, 0.5, scaling=0.8)
        pp.create_shunt(net, bus, -0.3, 0.01, step=2, max_step=2, vn_kv=1.05 * net.bus.vn_kv[bus])
    pp.create_storage(net, 3, 0.4, 1, q_mvar=0.1)
    return net


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("make", [oddities, public.create_cigre_network_lv, public.simple_mv_open_ring_net])
def test_a_pandapower_file_gives_pandapowers_flow(make, tmp_path):
    net = make()
    assert_agrees(net, from_file(net, tmp_path).flow)


def test_devices_and_tables_join_a_file_by_its_names(tmp_path):
    net = public.create_cigre_network_mv(with_der="pv_wind")
    tie = net.switch.index[~net.switch.closed][0]
    cut = pp.create_switch(net, 1, 0, "l")
    devices = {
        "wind": {"kind": "pv", "replaces": "sgen 8"},
        "tie": {"kind": "breaker", "switch": tie},
        "head": {"kind": "breaker", "switch": cut},
        "at_head": {"kind": "meter", "bus": 1, "branch": "line 0"},
    }
    heat = {"trafo 0": yard.site()["network"]["heat"]["main"]}
    loads = {"pump": {"bus": 5, "p_kw": -80}}
    feeder = from_file(net, tmp_path, devices, buses={"5": {"min_voltage_pu": 0.9}}, heat=heat, loads=loads)
    assert f"beyond switch {tie}" in feeder.buses
    assert not feeder.switchgear["tie"].closed

    pp.create_load(net, 5, 0.08)
    net.sgen.loc[8, "p_mw"], net.switch.loc[tie, "closed"] = 0.7, True
    feeder.switchgear["tie"].closed = True
    feeder.flow = feeder.solve({"wind": 700})
    assert_agrees(net, feeder.flow)
    assert feeder.seen_by("at_head")["p_kw"] == approx(-1000 * net.res_line.p_from_mw[0])
    feeder.warm(math.inf, 20)
    load_pu = net.res_trafo.i_lv_ka[0] / (25 / math.sqrt(3) / 20)
    assert feeder.oil["trafo 0"].top_c == approx(20 + 52 * ((1 + 6 * load_pu**2) / 7) ** 0.8)
    feeder.switchgear["head"].closed = False
    assert feeder.dead_devices() == {"wind"}


def test_a_line_without_impedance_carries_its_load():
    site = yard.site()
    site["network"]["lines"]["to_a"] |= {"r_ohm_per_km": 0, "x_ohm_per_km": 0}
    flow = Feeder(site["network"], site["devices"]).flow
    assert flow.voltage_v("a") == approx(flow.voltage_v("out"))
    assert flow.power_into_kw("to_a", "out") == approx(600, abs=0.1)


def test_what_a_file_has_and_the_feeder_lacks_is_refused(tmp_path):
    net = oddities()
    with pytest.raises(ValueError, match=r"devices\.pv names sgen 3"):
        from_file(net, tmp_path, {"pv": {"kind": "pv", "replaces": "sgen 3"}})
    net.load.loc[1, "const_z_p_percent"] = 50
    with pytest.raises(ValueError, match="does not model const_z_p_percent of load 1"):
        from_file(net, tmp_path)
    net = oddities()
    pp.create_gen(net, 4, 1)
    with pytest.raises(ValueError, match="does not model gen 0"):
        from_file(net, tmp_path)
    (tmp_path / "net.json").write_text("[]")
    with pytest.raises(ValueError, match="not a whole pandapower network"):
        Feeder({"file": "net.json"}, {}, folder=tmp_path)
    with pytest.raises(ValueError, match="give the simulated feeder its folder"):
        Feeder({"file": "net.json"}, {})
