"""Tying the model to its gauges, per unit: a source, then two lines of 0.5, and a device at the far end."""

import math

import numpy as np
import pytest
from pytest import approx

from edge.control.image import Cause, Cycle, Device
from edge.control.kernel import NONE
from edge.control.network import metering
from edge.control.network.image import Quantity
from edge.control.network.layout import lay_out
from edge.control.network.metering import spread_offsets, tie_to_meters
from tests.kernel.rows import put, row, table, unit
from tests.kernel.street import bare, call, voltage_pu, wired

SIDES = pytest.mark.parametrize("side", [1, -1])


def gauge(quantity, **fields):
    never = {"signal__at_s": -math.inf, "signal__usable_from_s": -math.inf, "stale_after_s": 5}
    usual = {"bus": NONE, "scale": 1, "low": -99, "high": 99, "modelled__span_s": 3}
    return {"quantity": quantity} | never | usual | fields


class Metered:
    """The first reading is the grid meter's. A switch before the second line can cut it off."""

    def __init__(self, *gauges, series_pu=0.5, second=None, **fields):
        line = {"series_pu": series_pu, "ratings_pu": 0.1}
        self.net = wired(
            (0, 1, line),
            (4, 2, line | (second or {})),
            buses={2: {"typical_pu": -0.02, "size_pu": 0.02}},
            switches=[{"first_bus": 1, "second_bus": 4, "closed": True}],
            levers=[{"bus": 2}, {"bus": 2, "reactive": True}],
            gauges=[gauge(Quantity.ACTIVE), *gauges],
            **fields,
        )
        self.net.buses[-1].junction = NONE
        self.devices = table(Device, unit())
        self.cycle = row(Cycle, now_s=100, elapsed_s=1, longest_settling_s=1, meter__fresh=True)

    def giving(self, low_kw, high_kw, kvar=(0, 0)):
        put(self.devices[0], belief__low_kw=low_kw, belief__high_kw=high_kw)
        put(self.net.sent_kvar[0], low=kvar[0], high=kvar[1], span_s=9, slot_ends_s=math.inf)
        return self

    def switched(self, closed):
        self.net.switches[0].closed = closed
        call(lay_out, self.net)
        return self

    def read(self, *readings, **cycle):
        """None is no new reading."""
        put(self.cycle, now_s=self.cycle.now_s + 1, **{"hindrance": Cause.NONE} | cycle)
        for each, reading in zip(self.net.gauges, readings, strict=False):
            put(each, **{} if reading is None else {"reading": reading, "at_s": self.cycle.now_s})
        call(tie_to_meters, self.cycle, self.devices, self.net)
        return self

    @property
    def exports_pu(self):
        """What the grid meter would show of each of the two flows: active, and reactive."""
        source = self.net.present.junctions[0]
        return list(-source.amps_re), list(source.amps_im)

    @property
    def unexplained_pu(self):
        return self.net.stations[2].base_pu + 0.02


@pytest.fixture
def flows(monkeypatch):
    solved, solve = [], metering.solve_range
    monkeypatch.setattr(metering, "solve_range", lambda *given: solved.append(1) or solve(*given))
    return solved


@pytest.mark.parametrize("reading_pu", [-0.04, 0.04])
def test_the_losses_take_a_few_flows_to_find_and_then_one_a_cycle(reading_pu, flows):
    site = Metered().read(reading_pu)
    assert len(flows) == 3
    for _ in range(3):
        flows.clear()
        site.read(reading_pu)
    assert site.unexplained_pu == approx(reading_pu * (1 + reading_pu) + 0.02, abs=4e-5)
    assert len(flows) == 1


def test_losses_that_are_small_beside_all_that_flows_take_no_second_flow(flows):
    """The load and the device draw 0.02 each. That loses 0.04² * 0.02, which is under a thousandth of it."""
    Metered(series_pu=0.01).giving(-20, -20).read(-0.04)
    assert len(flows) == 1


def test_losses_that_are_slow_to_settle_get_no_more_flows(flows):
    assert (Metered().read(-0.2).net.present.converged, len(flows)) == (True, metering._MAX_FLOWS)


@SIDES
@pytest.mark.parametrize(
    ("kw", "kvar"), [((10, 70), (0, 0)), ((0, 0), (-50, 10)), ((0, 0), (0, 70))], ids=str
)
@pytest.mark.parametrize("q_side", [1, -1])
def test_the_base_moves_only_until_the_nearer_of_the_two_flows_fits_the_grid_meter(side, q_side, kw, kvar):
    site = Metered(gauge(Quantity.REACTIVE), series_pu=0.2 + 0.2j).giving(*kw, kvar)
    active_pu, reactive_pu = np.array(site.read(side * 0.07, q_side * 0.08).exports_pu)
    assert (max(side * active_pu), max(q_side * reactive_pu)) == approx((0.07, 0.08), abs=2e-4)


@SIDES
def test_a_step_of_the_base_is_followed_at_once_with_its_own_losses(side):
    site = Metered(gauge(Quantity.REACTIVE), series_pu=0.2 + 0.3j).read(-0.02, 0).read(-0.02, 0)
    site.read(side * 0.06, side * 0.05)
    assert site.exports_pu == (approx([side * 0.06] * 2, abs=2e-4), approx([side * 0.05] * 2, abs=2e-4))


@SIDES
def test_a_late_grid_meter_moves_no_base_until_its_delay_is_over_or_the_base_is_new(side):
    def moved():
        site = Metered(gauge(Quantity.REACTIVE), series_pu=0.2 + 0.3j).giving(20, 20).read(0, 0)
        put(site.devices[0], output__q_kvar=side * 40)
        return site.giving(20 + side * 40, 20 + side * 40, (side * 40,) * 2)

    site = moved()
    for _ in range(3):
        assert site.read(0, 0).unexplained_pu == approx(0, abs=1e-6)
    for _ in range(8):
        site.read(0, 0)
    assert site.unexplained_pu == approx(-side * (0.04 + 0.04j), abs=2e-4)
    assert moved().read(0, 0, base_is_new=True).exports_pu[0] == approx([0, 0], abs=2e-4)


@SIDES
def test_a_prompt_grid_meter_moves_no_base_either(side):
    site = Metered(series_pu=1e-6).giving(20, 20).read(0).giving(20 + side * 40, 20 + side * 40)
    assert site.read(side * 0.04).unexplained_pu == approx(0, abs=1e-6)


def test_a_move_of_the_base_does_not_shift_what_a_voltage_meter_remembers():
    site = Metered(gauge(Quantity.VOLTAGE, bus=2), series_pu=0.2 + 0.3j, kvar_per_kw=0.5).giving(20, 20)
    assert site.read(0, 1).read(-0.05, 1).net.gauges[1].modelled.high == approx(1)


def test_without_a_reactive_gauge_the_rest_has_the_typical_ratio():
    site = Metered(gauge(Quantity.VOLTAGE, bus=1), kvar_per_kw=0.25).read(-0.04, 0.98)
    assert site.unexplained_pu == approx(-0.0184 * (1 + 0.25j), abs=1e-4)


def test_a_dead_devices_power_explains_nothing():
    site = Metered().switched(False).giving(30, 30).read(0.001)
    assert site.exports_pu[0] == approx([0.001] * 2, abs=1e-5)


def test_the_losses_are_counted_at_the_voltage_that_a_meter_shows_at_the_source():
    site = Metered(gauge(Quantity.REACTIVE), gauge(Quantity.VOLTAGE, bus=0), series_pu=0.5 + 0.25j)
    site.read(-0.06, -0.08, 1.25).read(-0.06, -0.08, None)
    losses_pu = (0.1 / 1.25) ** 2 * (1 + 0.5j)
    assert (site.net.losses_low_pu, site.net.losses_high_pu) == approx((losses_pu,) * 2, abs=2e-5)
    assert (site.net.buses[0].source_pu, site.net.junctions[0].idle_pu) == (1.25, 1.25)


def test_a_flow_that_collapses_has_no_losses_and_ties_no_other_meter():
    site = Metered(gauge(Quantity.VOLTAGE, bus=2)).read(-0.04, 0.96).read(-0.4, 0.6)
    assert (site.net.present.converged, site.net.losses_low_pu, site.net.losses_high_pu) == (False, 0, 0)
    assert site.net.gauges[1].offset == approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("net", "fresh", "modelled"),
    [
        ({"topology__loop_count": 1}, True, True),
        ({"topology__loop_count": 2}, True, False),
        ({"lost_contact": 0}, True, False),
        ({}, False, False),
    ],
    ids=str,
)
def test_a_model_needs_the_grid_meter_every_position_and_at_most_one_loop(net, fresh, modelled):
    site = Metered(rows=[{}])
    put(site.net, **net)
    site.read(-0.02, meter__fresh=fresh)
    assert (site.net.modelled, site.net.present.converged, site.net.row_count) == (modelled, modelled, 0)


def test_a_lost_gauge_hinders_unless_something_else_does_already():
    site = Metered(gauge(Quantity.VOLTAGE, bus=0))
    assert site.read(-0.02, 100).cycle.hindrance == Cause.METER_LOST
    assert site.read(-0.02, hindrance=Cause.NETWORK_LOOPED).cycle.hindrance == Cause.NETWORK_LOOPED
    assert site.net.junctions[0].idle_pu == 1


def offsets(each):
    return each.low_offset, each.offset, each.high_offset


@SIDES
def test_an_offset_grows_at_once_and_fades_by_the_time_that_the_loop_takes_to_answer(side):
    """The meter and the devices take 3 s and 1 s, so 4/5 is left after a second."""
    site = Metered(gauge(Quantity.VOLTAGE, bus=2, low_offset=-1, high_offset=1)).giving(20, 20)
    assert offsets(site.read(0, 1 + side * 0.05).net.gauges[1]) == approx([side * 0.05] * 3)
    for left in (0.8, 0.64):
        found = offsets(site.read(0, 1 + side * 0.01).net.gauges[1])[::side]
        assert found == approx([side * 0.01, side * 0.01, side * (0.01 + 0.04 * left)])


@SIDES
def test_an_offset_waits_for_a_new_reading_that_fits_no_recent_state_of_the_model(side):
    site = Metered(gauge(Quantity.VOLTAGE, bus=2)).giving(20, 20).read(0, 1)
    site.giving(20 + side * 30, 20 + side * 30)
    model_pu = voltage_pu(side * 30)
    for reading_pu in (model_pu - side * 0.001, 1, 1, None, None):
        assert site.read(None, reading_pu).net.gauges[1].offset == approx(0, abs=1e-9)
    assert site.read(None, 1).net.gauges[1].offset == approx(1 - model_pu, abs=1e-5)


def test_a_gauge_on_a_dead_bus_starts_afresh_once_that_is_live():
    site = Metered(gauge(Quantity.VOLTAGE, bus=2)).giving(20, 20).read(0, 1.03)
    probe = site.switched(False).read(0, 1.03).net.gauges[1]
    assert (probe.tied, probe.offset, probe.signal.is_new, probe.signal.at_s) == (False, 0, False, 102)
    site.switched(True).giving(40, 40).read(None, math.nan)
    assert (site.cycle.hindrance, probe.tied, site.net.stations[2].high_offset_pu) == (Cause.NONE, False, 0)
    site.giving(20, 20).read(None, 1.01)
    assert (site.net.stations[2].low_offset_pu, probe.offset) == approx((0.01, 0.01), abs=1e-5)
    assert site.read(None, 1.015).net.gauges[1].offset == approx(0.015, abs=1e-5)  # the 40 kW are forgotten
    assert not site.net.branches[:2]["offset_pu"].any()


def current_gauge(end, **fields):
    return gauge(Quantity.CURRENT, **{"bus": 1, "element": 1, "end": end} | fields)


@pytest.mark.parametrize(
    "readings_pu", [(0.03, -0.015), (-0.04, 0.005), (0.03, 0.05), (0.005, 0.015)], ids=str
)
def test_a_branch_takes_the_highest_offset_of_its_ends(readings_pu):
    """With a ratio of 0.5, the first end carries 0.02 and the second half of that."""
    site = Metered(current_gauge(0), current_gauge(1), series_pu=1e-6, second={"ratio": 0.5})
    site.net.branches[1].offset_pu = 7
    site.read(-0.02, *readings_pu)
    offset_pu = max(abs(readings_pu[0]) - 0.02, abs(readings_pu[1]) - 0.01)
    assert site.net.branches[1].offset_pu == approx(offset_pu, abs=1e-6)
    assert site.net.stations[2].far_limit_pu == approx(0.1 - offset_pu, abs=1e-6)


def power_gauge(end):
    return gauge(Quantity.BRANCH_POWER, bus=1, element=1, end=end)


WAYS = pytest.mark.parametrize(
    ("way", "second"), [(1, {}), (-1, {"first_bus": 2, "second_bus": 4})], ids=["forwards", "backwards"]
)


@WAYS
@pytest.mark.parametrize(("far", "model_pu", "volts_pu"), [(False, 0.059, 0.954), (True, 0.058, 0.908)])
def test_the_power_that_a_branchs_meter_shows_beyond_the_model_is_a_current_with_a_sign(
    way, second, far, model_pu, volts_pu
):
    """With a current of 0.06 - 0.08j, each line loses 0.001 and takes 0.046 off the voltage's real part."""
    gauges = gauge(Quantity.REACTIVE), power_gauge(end=far == (way > 0))
    site = Metered(*gauges, series_pu=0.1 + 0.5j, second=second)
    for _ in range(2):
        net = site.read(-0.06, -0.08, way * -0.02).net
        misplaced_pu = approx((-0.02 - model_pu) / volts_pu, abs=2e-4)
        assert (way * net.branches[1].misplaced_pu, net.stations[2].misplaced_pu) == (misplaced_pu,) * 2


@WAYS
@pytest.mark.parametrize(("reading_pu", "misplaced_pu"), [(0.05, 0.01), (0.03, 0), (0.005, -0.015)])
def test_only_power_outside_both_flows_is_misplaced(way, second, reading_pu, misplaced_pu):
    """The branch carries 0.02 to 0.04."""
    site = Metered(power_gauge(0), series_pu=1e-6, second=second).giving(-20, 0).read(-0.03, way * reading_pu)
    assert site.net.stations[2].misplaced_pu == approx(misplaced_pu, abs=1e-6)


@pytest.mark.parametrize("end", [0, 1])
def test_a_current_meter_adds_only_what_the_power_does_not_explain(end):
    """With a ratio of 0.5, a power is as much current at the first end, and half of that at the second."""
    site = Metered(power_gauge(end), current_gauge(end), series_pu=1e-6, second={"ratio": 0.5})
    branch = site.read(-0.02, -0.03, (0.03, 0.015)[end] + 0.005).net.branches[1]
    assert (branch.misplaced_pu, branch.offset_pu) == approx((-0.025, 0.005), abs=1e-6)


def test_what_was_misplaced_before_is_not_taken_for_the_models_own():
    site = Metered(power_gauge(0), series_pu=1e-6).read(-0.02, 0.05).read(-0.02, 0.08)
    assert site.net.branches[1].misplaced_pu == approx(0.08 - 0.02, abs=1e-6)


def test_nothing_is_misplaced_in_a_dead_branch():
    site = Metered(power_gauge(0)).read(-0.02, 0.05)
    assert site.switched(False).read(0, 0.05).net.branches[1].misplaced_pu == 0


def test_a_dead_branch_carries_nothing_and_limits_no_junction():
    site = Metered(current_gauge(0), second={"heat": 0}, heats=[HEAT]).switched(False)
    put(site.net.present.junctions[-1], amps_re=7)
    site.read(0, 0.01)
    assert (site.net.branches[1].offset_pu, site.net.heats[0].load) == (0.01, 0.25)
    assert site.net.stations[-1].near_limit_pu == 0


# It settles at once, at 50 K over the air for each unit of load. So it may carry 2 in air of 20 degrees.
HEAT = {"branch": 1, "rated_pu": 0.04, "most_load": 2.5, "allowed_load": 2.5, "k21": 1, "loss_ratio": 1}
HEAT |= {"hot_spot_gradient_k": 50, "winding_exponent": 1, "top_oil_rise_k": 1e-9, "oil_exponent": 1}
HEAT |= {"oil_s": 1e-3, "winding_s": 1e-3, "flow_s": 1e-3, "ambient_c": 20, "measured_oil_c": math.nan}
HEAT |= {"max_hot_spot_c": 120, "max_top_oil_c": 99}


def heated(*gauges, offset_pu=0, **heat):
    second = {"heat": 0, "ratio": 0.5, "offset_pu": offset_pu}
    return Metered(*gauges, series_pu=1e-6, second=second, heats=[HEAT | heat])


@pytest.mark.parametrize(("offset_pu", "load"), [(0, 0.5), (0.01, 0.75), (-0.03, 0)])
def test_heat_follows_the_most_that_the_second_end_may_carry_and_sets_its_limit(offset_pu, load):
    site = heated(offset_pu=offset_pu).giving(-20, 0).read(-0.03)
    assert (site.net.heats[0].load, site.net.heats[0].winding_k) == approx((load, 50 * load), abs=1e-4)
    assert site.net.stations[2].far_limit_pu == approx(0.08 - offset_pu)


@pytest.mark.parametrize(
    ("heat", "winding_k"), [({}, 75), ({"history_unknown": True}, 0), ({"unaccounted_s": 9}, 0)], ids=str
)
def test_with_no_flow_a_known_load_goes_on_and_a_guess_waits(heat, winding_k):
    assert heated(load=1.5, **heat).read(0, meter__fresh=False).net.heats[0].winding_k == approx(winding_k)


def test_sensors_give_the_air_and_the_oil_once_they_have_answered():
    site = heated(gauge(Quantity.AMBIENT), gauge(Quantity.TOP_OIL)).read(-0.02, math.nan, math.nan)
    assert (site.net.heats[0].ambient_c, site.net.heats[0].top_oil_c) == approx((20, 20))
    site.read(-0.02, -5, 60)
    assert (site.net.heats[0].ambient_c, site.net.heats[0].top_oil_c) == (-5, 60)


@SIDES
def test_a_bus_with_no_meter_takes_the_worst_of_the_nearest_meters_on_each_side(side):
    """0 - 2 - 3 - 4 - 5 - 6 - 7 with meters at 3 and 6, and 1 - 8 from a second source."""

    def probe(bus, *ends, **fields):
        low, high = sorted(side * end for end in ends)
        return gauge(Quantity.VOLTAGE, bus=bus, low_offset=low, high_offset=high, tied=True) | fields

    gauges = [probe(3, 2, 3), probe(6, 4, 8), probe(6, 5, 6), probe(4, -9, 9, tied=False), probe(9, -9, 9)]
    net = bare(
        junctions=[{"parent": parent} for parent in (NONE, NONE, 0, 2, 3, 4, 5, 6, 1)],
        buses=[{"junction": at} for at in (*range(9), NONE)],
        stations=[{"low_offset_pu": -7, "high_offset_pu": 7, "metered": True}] * 9,
        gauges=[*gauges, probe(5, -9, 9, quantity=Quantity.CURRENT)],
    )
    put(net.stations[9], low_offset_pu=-9, high_offset_pu=9)  # what is left from a larger tree
    put(net.stations[-1], low_offset_pu=7, high_offset_pu=7)
    call(spread_offsets, net)
    expected = (0, 3), (0, 0), (0, 3), (2, 3), (2, 8), (2, 8), (4, 8), (4, 8), (0, 0)
    found = net.stations[:9][["low_offset_pu", "high_offset_pu"]].tolist()
    assert found == [(side * low, side * high)[::side] for low, high in expected]
    assert net.stations[-1][["low_offset_pu", "high_offset_pu"]].item() == (7, 7)


def test_a_meter_at_the_very_end_counts_all_the_way_to_the_source():
    net = wired((0, 1, {}), (1, 2, {}), gauges=[gauge(Quantity.VOLTAGE, bus=2, high_offset=3, tied=True)])
    call(spread_offsets, net)
    assert list(net.stations[:3]["high_offset_pu"]) == [3] * 3
