"""The simulated feeder is what the gateway is judged by, so it is itself held to pandapower."""

import math

import pandapower as pp
import pytest
from pytest import approx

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
def test_the_flow_is_pandapowers(tap_side, breaker, tie):
    site = yard.site(tap_side)
    plant = yard.plant(site)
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
