"""A transformer's temperatures, by IEC 60076-7 integrated here from the plant's true current."""

import math

import pytest
from pytest import approx

from edge.control.checker import Checker
from tests.control.sites import Trial
from tests.network.feeders import battery_at, transformer, unmet

RATED_KVA, CYCLE_S, LOOK_AHEAD_S = 1000, 10, 900
RATED_A = RATED_KVA / math.sqrt(3) / 0.4
WORKED_EXAMPLE = {"cooling": "ONAF", "top_oil_rise_k": 38.3, "hot_spot_gradient_k": 20.3, "loss_ratio": 1000}
HOT_DAY = {"cooling": "ONAF", "top_oil_rise_k": 52, "hot_spot_gradient_k": 26, "loss_ratio": 6}
HOT_DAY |= {"ambient_c": 30}


def substation(heat, others=None):
    network = {
        "buses": {"mv": {"kv": 20}, "lv": {"kv": 0.4}},
        "sources": {"utility": {"bus": "mv"}},
        "transformers": {"t1": transformer("mv", "lv", RATED_KVA, impedance_pct=0.5, load_loss_kw=0.1)},
        "loads": {"works": {"bus": "lv", "p_kw": -0.001}},
        "heat": {"t1": heat},
    }
    return Trial(network=network, others=others, cycle_s=CYCLE_S, battery=battery_at("lv", 2500))


def ask_for(site, load):
    site.plan({"battery": [-load * RATED_KVA]}, step_s=80_000)


def true_load(site):
    return site.feeder.flow.current_a("t1") / RATED_A


def believed(site):
    return site.checker.network_status()["transformers"]["t1"]


def restart(site, down_s, remembers=True):
    memory, setpoints = site.checker.memory(), site.checker.setpoints()
    site.checker = Checker(site.site)
    site.checker.resume_setpoints(setpoints)
    if remembers:
        site.checker.resume_memory(memory, down_s)
    site.checker.hold(site.authority.plans)


class Thermometer:
    """Euler steps of the standard's differential equations, for HOT_DAY, from a long time at no load."""

    def __init__(self, site):
        self.site, self.oil_c, self.winding_k, self.flow_k = site, self.steady_oil_c(0), 0, 0

    @staticmethod
    def steady_oil_c(load):
        return 30 + 52 * ((1 + 6 * load**2) / 7) ** 0.8

    def after(self, load):
        """One cycle at that load."""
        minutes = CYCLE_S / 60
        self.oil_c += (self.steady_oil_c(load) - self.oil_c) * minutes / (0.5 * 150)
        self.winding_k += (2 * 26 * load**1.3 - self.winding_k) * minutes / (2 * 7)
        self.flow_k += (26 * load**1.3 - self.flow_k) * minutes / (150 / 2)
        return load, self.oil_c, self.oil_c + self.winding_k - self.flow_k

    def run(self, minutes):
        """The loads, top oils and hot spots."""
        return zip(*self.site.run(60 * minutes, lambda: self.after(true_load(self.site))), strict=True)


def test_the_worked_example_from_the_site_file_to_the_status():
    site = substation(WORKED_EXAMPLE | {"ambient_c": 25.6, "max_hot_spot_c": 200, "max_load_pct": 250})
    site.checker.resume_memory({"heat/t1": [38.3, 0, 0, 0]}, 0)
    minute, errors_k = 0, []
    for until, load, hot_spot_c in [
        (190, 1.0, 83.8),
        (365, 0.6, 54.0),
        (500, 1.5, 127.0),
        (705, 0.3, 37.54),
        (730, 2.1, 138.6),
        (745, 0.0, 75.3),
    ]:
        site.feeder.powers_kva["works"] = -load * RATED_KVA
        site.run(60 * (until - minute))
        minute = until
        errors_k.append(abs(believed(site)["hot_spot_c"] - hot_spot_c))
    assert errors_k.pop(2) < 1.5
    assert max(errors_k) < 0.2


def test_a_short_overload_is_allowed_and_a_long_one_is_not():
    site = substation(HOT_DAY)
    ask_for(site, 1.4)
    loads, _, hot_spots_c = Thermometer(site).run(240)
    unchecked = Thermometer(site)
    too_hot = next(cycle for cycle in range(1000) if unchecked.after(1.4)[2] > 120)
    first_cut = next(cycle for cycle, load in enumerate(loads) if cycle and load < 1.399)
    assert 10 * 60 < first_cut * CYCLE_S == approx(too_hot * CYCLE_S - LOOK_AHEAD_S, abs=3 * CYCLE_S)
    assert 119 < max(hot_spots_c) < 120.1
    assert loads[-1] == approx(1.111, abs=5e-3)  # the load whose steady hot spot is 120 °C
    assert believed(site)["hot_spot_c"] == approx(hot_spots_c[-1], abs=0.2)
    assert site.verdict("battery")[:3] == ("HOT_SPOT", "t1", 120)


def test_the_top_oil_has_a_limit_of_its_own():
    site = substation(HOT_DAY | {"max_top_oil_c": 70})
    ask_for(site, 1.2)
    _, oils_c, _ = Thermometer(site).run(150)
    assert 69 < max(oils_c) < 70.1
    assert site.verdict("battery")[:3] == ("TOP_OIL", "t1", 70)


def test_however_cool_it_is_the_current_has_a_ceiling():
    site = substation(HOT_DAY | {"max_load_pct": 130})
    ask_for(site, 2)
    assert site.run(100, lambda: true_load(site))[-1] == approx(1.3, abs=2e-3)
    assert site.verdict("battery")[:2] == ("CURRENT", "t1")


def test_a_sensor_that_shows_hot_oil_outranks_the_model():
    site = substation(HOT_DAY | {"sensor": "probe"}, {"probe": {"kind": "meter"}})
    ask_for(site, 1.2)
    assert site.run(60, lambda: true_load(site))[-1] == approx(1.2, abs=1e-3)
    site.feeder.oil["t1"].top_c = 100
    assert site.run(60, lambda: true_load(site))[-1] < 0.9


@pytest.mark.parametrize(("remembers", "down_s"), [(True, 0), (True, None), (False, None)])
def test_a_hot_transformer_is_still_hot_after_a_restart(remembers, down_s):
    """Without its memory the checker takes the transformer for cool, which shows that the test can tell."""
    site = substation(HOT_DAY)
    thermometer = Thermometer(site)
    ask_for(site, 1.5)
    thermometer.run(90)
    ask_for(site, 0)
    thermometer.run(1)
    restart(site, down_s, remembers)
    ask_for(site, 1.5)
    _, _, hot_spots_c = thermometer.run(20)
    assert (max(hot_spots_c) < 120.1) == remembers


def test_oil_that_cools_worse_than_the_model_says_is_still_held_at_its_limit():
    """The fans have failed: the true rise is half as much again."""
    heat = HOT_DAY | {"sensor": "thermometer", "max_hot_spot_c": 180}
    site = substation(heat, others={"thermometer": {"kind": "meter"}})
    ask_for(site, 1.1)
    oil_c, oils_c = 95.0, []
    for _ in range(900):
        site.plant.meters["thermometer"].forced = {"top_oil_c": oil_c, "ambient_c": 30}
        site.run(CYCLE_S)
        steady_c = 30 + 1.5 * 52 * ((1 + 6 * true_load(site) ** 2) / 7) ** 0.8
        oil_c += (steady_c - oil_c) * CYCLE_S / (0.5 * 150 * 60)
        oils_c.append(oil_c)
    assert max(oils_c) < 105.3
    assert oils_c[-1] == approx(105, abs=0.2)


@pytest.mark.parametrize(("oil_c", "listed"), [(105, []), (105.5, [("TOP_OIL", "t1")])])
def test_oil_that_is_measured_over_its_limit_is_listed_as_unmet(oil_c, listed):
    site = substation(HOT_DAY | {"sensor": "thermometer"}, others={"thermometer": {"kind": "meter"}})
    site.plant.meters["thermometer"].forced = {"top_oil_c": oil_c, "ambient_c": 10}
    site.run(CYCLE_S)
    assert unmet(site) == listed


def test_a_sensor_that_answers_late_is_not_taken_for_failed_cooling():
    allowed_pct = []
    for silent_cycles in (0, 1):
        site = substation(HOT_DAY | {"sensor": "thermometer"}, others={"thermometer": {"kind": "meter"}})
        site.plant.meters["thermometer"].forced = {"top_oil_c": math.nan, "ambient_c": 30}
        site.run(silent_cycles * CYCLE_S)
        site.plant.meters["thermometer"].forced = {"top_oil_c": 95, "ambient_c": 30}
        site.run(CYCLE_S)
        allowed_pct.append(believed(site)["allowed_load_pct"])
    assert allowed_pct[1] == approx(allowed_pct[0], abs=0.1)
