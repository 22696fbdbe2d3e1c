"""Weighing a flow against the limits, by complex arithmetic on phasors that the test gives."""

import math

import numpy as np
import pytest
from pytest import approx

from edge.control.kernel import NONE
from edge.control.network.image import Limit, Row
from edge.control.network.trial import least_present_excess, solve_range, trial_passes, weigh
from tests.kernel.rows import put, row
from tests.kernel.street import bare, call, phasors, voltage_pu, wired

SUPPLY_PU = np.array([1.0 + 0.1j, 1.1 - 0.2j])
GAIN, NEAR_SHUNT_PU, FAR_SHUNT_PU = 0.8, 0.02 + 0.05j, 0.03 - 0.04j
FLOWS = {
    "the low flow is the larger": ([0.6 + 0.8j, 0.72 + 0.54j], [0.9 + 0.7j, 0.4 + 0.3j]),
    "the high flow is the larger": ([0.72 + 0.54j, 0.6 + 0.8j], [-0.4 - 0.3j, -0.9 - 0.7j]),
    "the parts disagree and pass zero": ([0.72 + 0.54j, 0.6 + 0.8j], [0.9 - 0.3j, -0.4 + 0.7j]),
}


def branch(volts, amps, limits_pu):
    """Its far end is at 0.9 in one flow and 1 in the other. Returns the record, and each end's currents."""
    station = {"min_pu": 0.95, "max_pu": 0.98, "low_offset_pu": -0.01, "high_offset_pu": 0.03}
    station |= {"near_shunt_pu": NEAR_SHUNT_PU, "far_shunt_pu": FAR_SHUNT_PU, "per_rating": 0.25}
    station |= {"near_limit_pu": limits_pu[0], "far_limit_pu": limits_pu[1]}
    net = bare(junctions=[{"parent": NONE}, {"gain": GAIN}], stations=[{"per_rating": 1}, station])
    volts, amps = np.array(volts), np.array(amps)
    ends = GAIN * amps + NEAR_SHUNT_PU * SUPPLY_PU, amps - FAR_SHUNT_PU * volts
    return net, [phasors(SUPPLY_PU), phasors(volts, amps)], ends


@pytest.mark.parametrize("limits_pu", [(0.1, 0.9), (0.9, 0.1)], ids=["near", "far"])
@pytest.mark.parametrize("flow", FLOWS.values(), ids=FLOWS)
def test_a_trial_is_weighed_at_its_worst_and_the_present_at_its_best(flow, limits_pu):
    net, junctions, ends = branch(*flow, limits_pu)
    assert not call(weigh, put(net, trial__junctions=junctions))
    most_pu = np.array([math.hypot(max(abs(end.real)), max(abs(end.imag))) for end in ends])
    assert net.stations[1].excess == approx([max(most_pu - limits_pu) / 4, 1.03 - 0.98, 0.95 - 0.89])
    assert net.stations[0].excess[Limit.CURRENT] == -math.inf

    def least(parts):
        return min(abs(parts)) * (parts.prod() > 0)

    def excesses():
        return [call(least_present_excess, net, row(Row, limit=limit, junction=1)) for limit in Limit]

    put(net, present__junctions=junctions)
    assert excesses() == [-math.inf] * 3
    put(net, present__converged=True)
    least_pu = np.array([math.hypot(least(end.real), least(end.imag)) for end in ends])
    assert excesses() == approx([max(least_pu - limits_pu) / 4, 0.89 - 0.98, 0.95 - 1.03])


@pytest.mark.parametrize(("name", "way"), [("min_pu", 1), ("max_pu", -1), ("far_limit_pu", -1)])
def test_a_limit_may_be_reached_but_not_passed(name, way):
    net = wired((0, 1, {"ratings_pu": 1}), (0, 2, {}), buses={1: {"min_pu": 1, "max_pu": 1}})
    put(net, trial__junctions=[phasors(1, 1)] * 3)
    assert call(weigh, net)
    assert list(net.stations[:3]["excess"][:, Limit.CURRENT]).count(-math.inf) == 2  # the source, the unrated
    net.stations[net.buses[1].junction][name] += way * 1e-9
    assert not call(weigh, net)


def test_the_two_flows_take_the_ends_of_each_live_levers_range():
    levers = [{"bus": 1, "low": -47.5, "high": 52.5}, {"bus": 2, "low": 99, "high": 99}]
    levers += [{"bus": 1, "low": -3, "high": 4, "reactive": True}]
    net = wired((0, 1, {"series_pu": 1}), buses={1: {"typical_pu": 0.002j}, 2: {}}, levers=levers)
    assert call(lambda net: solve_range(net, net.trial), net)
    flow = net.trial.junctions
    assert (flow[1].volts_re, flow[1].q_pu) == (approx([0.95, 1.05], abs=5e-5), approx([-0.001, 0.006]))
    assert (net.trial.converged, net.trial.collapse_side, flow["p_pu"][2:].any()) == (True, 0, False)


@pytest.mark.parametrize("end", ["low", "high"])
@pytest.mark.parametrize(("reactive", "power", "side"), [(False, -600, -1), (True, -600, -1), (True, 600, 1)])
def test_a_collapse_is_put_down_to_the_side_that_outweighs(reactive, power, side, end):
    levers = [{"bus": 1, "reactive": each, "low": -side * 5, "high": -side * 5} for each in (False, True)]
    levers[reactive][end] = power
    net = wired((0, 1, {"series_pu": 1}), levers=levers)
    assert not call(lambda net: solve_range(net, net.trial), net)
    assert (net.trial.converged, net.trial.collapse_side) == (False, side)


@pytest.mark.parametrize("p_kw", [-20, -47.49, -47.503, -60, -300])
def test_a_rough_flow_never_passes_what_an_exact_one_would_not(p_kw):
    """From a flat start, the rough flow of -47.503 kW stops just above 0.95."""
    levers = [{"bus": 1, "low": p_kw, "high": p_kw}]
    net = wired((0, 1, {"series_pu": 1}), buses={1: {"min_pu": 0.95}}, levers=levers)
    assert call(trial_passes, net) == (p_kw > -250 and voltage_pu(p_kw) >= 0.95)


def test_a_flow_that_is_only_roughly_settled_does_not_pass_near_a_limit():
    """Just short of collapse, the sweeps creep: they settle roughly in time, but not fully."""
    levers = [{"bus": 1, "low": -249.9, "high": -249.9}]
    net = wired((0, 1, {"series_pu": 1}), buses={0: {"min_pu": 0.999}}, levers=levers)
    assert not call(trial_passes, net)
