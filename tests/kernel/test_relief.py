"""Correction under a network's limits, by hand arithmetic. It may leave a little room unused."""

import math

import pytest
from pytest import approx

from edge.control.image import Kind, Policy, Rule
from edge.control.network.blame import judge_on_network
from edge.control.network.image import MAX_ROWS
from edge.control.network.levers import note_present
from edge.control.network.retreat import retreat
from edge.control.network.trial import solve_range, weigh
from tests.kernel.correcting import limits, moving, settled
from tests.kernel.rows import put, ruling, staged
from tests.kernel.street import BASE_A, FAR, OnStreet, line, street, voltage_pu
from tests.mutation.mirror import interpreted

SIDES = pytest.mark.parametrize("side", [1, -1])
MOST_KW = {1: 52.5, -1: -47.5}
WAITING_SLACK_KW = {1: 2.5, -1: 7.5}  # gains are taken in the high flow, and are too small for the low
SLOW = {"spec__ramp_kw_per_s": 5}
WIDE = {"min_voltage_pu": 0.5, "max_voltage_pu": 1.5}


def permit(side, least_kw, most_kw=100):
    return dict(
        zip(("demand__low_kw", "demand__high_kw"), sorted((side * least_kw, side * most_kw)), strict=True)
    )


def just_inside(found_kw, limit_kw, slack_kw=0.3):
    return abs(limit_kw) - slack_kw <= found_kw * math.copysign(1, limit_kw) <= abs(limit_kw)


def voltage_verdict(side, p_kw, **tolerance):
    rule = "OVERVOLTAGE" if side > 0 else "UNDERVOLTAGE"
    return rule, 1 + side * 0.05, approx(voltage_pu(p_kw), **tolerance or {"abs": 2e-3}), FAR


@SIDES
def test_a_request_that_passes_is_left_alone(side):
    site = OnStreet(("far", moving(0, side * 47))).run()
    assert (site.setpoints_kw, site.verdicts, site.net.clear, site.net.binding) == (
        [side * 47],
        [None],
        True,
        False,
    )


@SIDES
def test_a_request_is_cut_to_the_voltage_limit_and_let_go_when_it_passes_again(side):
    site = OnStreet(("far", moving(0, side * 70))).run()
    assert just_inside(site.setpoints_kw[0], MOST_KW[side], 8)  # a wide margin, as it has just moved
    assert just_inside(site.run(2).setpoints_kw[0], MOST_KW[side], 0.02)
    assert (site.verdicts, site.unmet, site.net.any_unmet) == ([voltage_verdict(side, side * 70)], [], False)
    put(site.devices[0], demand__p_kw=side * 30)
    assert (site.run(2).setpoints_kw, site.verdicts, site.net.binding) == ([side * 30], [None], False)
    assert (site.run().net.row_count, site.devices[0].demand.p_kw) == (0, side * 30)


@SIDES
def test_the_device_with_the_most_effect_is_cut_and_the_other_is_spared(side):
    site = OnStreet(("near", moving(0, side * 40)), ("far", moving(0, side * 60))).run(12)
    far_pu = 1 + side * 0.05
    current_pu = 0.03 * side
    for _ in range(9):  # the current in `second` for which `far` is at its limit
        near_pu = far_pu - 0.5 * current_pu
        current_pu = side * 0.05 - 0.5 * side * 0.04 / near_pu
    assert site.setpoints_kw[0] == side * 40
    assert just_inside(site.setpoints_kw[1], 1000 * far_pu * current_pu)
    assert [bool(verdict) for verdict in site.verdicts] == [False, True]


@SIDES
def test_a_current_limit_is_met_and_named_in_amperes(side):
    site = OnStreet(("far", moving(0, side * 30)), network=street({"max_current_a": 0.02 * BASE_A})).run(3)
    assert just_inside(site.setpoints_kw[0], side * 20 * (1 + side * 0.02), 0.05)
    asked_a = 0.03 / voltage_pu(side * 30) * BASE_A
    assert site.verdicts == [("CURRENT", approx(0.02 * BASE_A), approx(asked_a, rel=0.01), 0)]


@SIDES
def test_ramps_give_way_then_permits_and_a_permit_only_as_far_as_zero(side):
    def setpoints_kw(first, second):
        site = OnStreet(
            *(("far", moving(side * 40, side * 40, **fields)) for fields in (first, second))
        ).run()
        assert just_inside(sum(site.setpoints_kw), MOST_KW[side], 1.5)
        return [side * p_kw for p_kw in site.setpoints_kw]

    assert setpoints_kw(SLOW, {})[0] == 35
    assert setpoints_kw(SLOW, permit(side, 38))[1] == 38
    assert setpoints_kw(permit(side, 38), permit(side, 38))[0] == approx(side * MOST_KW[side] / 2, abs=1)


@SIDES
def test_a_limit_that_no_move_meets_is_approached_and_reported(side):
    lost = moving(side * 60, side * 60, power__fresh=False, belief__setpoints__low=0)
    site = OnStreet(("far", lost), ("far", moving(side * 9, side * 9, **permit(side, 5)))).run(2)
    assert (site.setpoints_kw, site.net.any_unmet) == ([side * 60, 0], True)
    assert site.unmet == [voltage_verdict(side, side * 60, abs=1e-5)]
    assert site.net.shortfall.rule == Rule.NONE


def test_a_source_that_is_out_of_range_moves_nothing():
    network = street(buses={"supply": {"kv": 1, "max_voltage_pu": 0.99}})
    site = OnStreet(("far", moving(0, 30)), network=network).run(2)
    assert (site.setpoints_kw, site.unmet) == ([30], [("OVERVOLTAGE", 0.99, 1, 0)])


@SIDES
def test_a_group_and_the_network_bind_together_and_each_is_blamed_for_its_own(side):
    group = limits(-10, 10, end=1)
    site = OnStreet(
        ("supply", moving(0, side * 40)), ("far", moving(0, side * 70, spec__node=1)), node=group
    ).run(6)
    assert site.setpoints_kw == approx([side * 10, MOST_KW[side]], abs=0.05)
    assert site.verdicts[0] == ("EXPORT_LIMIT" if side > 0 else "IMPORT_LIMIT", side * 10, side * 40, 0)
    assert site.verdicts[1][0].endswith("VOLTAGE")


@SIDES
def test_a_group_binds_by_itself_and_gives_way_to_the_network(side):
    site = OnStreet(("far", moving(0, side * 40)), node=limits(-10, 10)).run()
    assert (site.setpoints_kw, site.verdicts[0][1:3]) == ([side * 10], (side * 10, side * 40))
    site = OnStreet(("far", moving(0, side * 70)), node=limits(*sorted((side * 60, side * 99)))).run(3)
    assert just_inside(site.setpoints_kw[0], MOST_KW[side])
    assert site.nodes[0].excess_kw == approx(MOST_KW[side] - side * 60, abs=0.3)


def test_current_comes_before_voltage():
    network = street({"max_current_a": 0.01 * BASE_A}, buses={"far": {"kv": 1, "min_voltage_pu": 1.03}})
    site = OnStreet(("far", moving(0, 0)), network=network).run(4)
    assert 0 <= site.setpoints_kw[0] <= 10.1  # the voltage would need 30.9
    assert [each[0] for each in site.unmet] == ["UNDERVOLTAGE"]


def test_two_streets_are_each_held_to_their_own_limit():
    network = street(buses={"other": {"kv": 1}}, lines={"third": line("supply", "other")})
    site = OnStreet(("far", moving(0, 70)), ("other", moving(0, -100)), network=network).run(3)
    assert just_inside(site.setpoints_kw[0], 52.5)
    assert just_inside(site.setpoints_kw[1], -95)
    assert [(verdict[0], verdict[3]) for verdict in site.verdicts] == [
        ("OVERVOLTAGE", FAR),
        ("UNDERVOLTAGE", 3),
    ]


def test_a_request_that_the_network_could_not_carry_is_still_corrected():
    big = {"demand__low_kw": -900, "demand__hard_low_kw": -900}
    site = OnStreet(("far", moving(0, -900, **big))).run()
    assert -47.5 <= site.setpoints_kw[0] <= 0
    assert just_inside(site.run(6).setpoints_kw[0], -47.5)


def test_without_a_model_only_the_groups_are_held():
    site = OnStreet(("far", moving(0, 90)), node=limits(high_kw=80))
    put(site.net, modelled=False, binding=True)
    assert site.run().setpoints_kw == [80]


def test_with_more_broken_limits_than_rows_it_retreats_and_says_so():
    buses = [f"end{n}" for n in range(MAX_ROWS + 1)]
    network = street(buses={bus: {"kv": 1} for bus in buses})
    network["lines"] |= {f"to_{bus}": line("supply", bus) for bus in buses}
    site = OnStreet(*((bus, moving(0, -99)) for bus in buses), network=network).run()
    assert all(-95 <= p_kw <= 0 for p_kw in site.setpoints_kw)
    assert (site.net.shortfall.rule, site.net.any_unmet) == (Rule.NO_CORRECTION, True)


def test_a_rejection_keeps_its_verdict():
    kept = {"output__verdict__policy": Policy.REJECT, "output__verdict__rule": Rule.PERMIT_KW}
    assert OnStreet(("far", moving(70, 70, **kept))).run().verdicts[0][0] == "PERMIT_KW"


def test_a_staged_load_is_shed_by_whole_stages_and_stays_shed():
    site = OnStreet(("far", staged(**settled(-90), demand__p_kw=-90)))
    assert [site.run().setpoints_kw for _ in range(3)] == [[-30]] * 3
    assert (site.verdicts[0][0], site.devices[0].staging.forced) == ("UNDERVOLTAGE", True)


def inverter(p_kw, q_kvar, side=1, kvar=(-100, 100), **fields):
    low_kvar, high_kvar = sorted(side * end for end in kvar)
    circle = {"spec__max_kva": 100, "demand__low_kvar": low_kvar, "demand__high_kvar": high_kvar}
    return moving(0, p_kw, demand__q_kvar=side * q_kvar, **{"demand__commands_q": True} | circle | fields)


COIL = {"r_ohm_per_km": 1e-9, "x_ohm_per_km": 0.5}


@SIDES
@pytest.mark.parametrize("fields", [{}, {"kvar": (65, 100)}, {"demand__commands_q": False}], ids=str)
def test_reactive_power_is_corrected_like_active_power(side, fields):
    site = OnStreet(("far", inverter(0, 70, side, **fields)), network=street(COIL, COIL)).run(3)
    assert just_inside(site.setpoints_kvar[0], MOST_KW[side], 0.5)
    assert (site.setpoints_kw, site.verdicts) == ([approx(0, abs=1e-6)], [voltage_verdict(side, side * 70)])


@SIDES
@pytest.mark.parametrize(
    ("fields", "q_kvar"),
    [
        ({}, -60),
        ({"kvar": (-20, 100)}, -20),
        ({"demand__commands_q": False}, 0),
        ({"power__fresh": False}, 0),
    ],
    ids=["the circle", "the permit", "no permit", "lost"],
)
def test_how_far_reactive_power_may_go_to_relieve_a_limit(side, fields, q_kvar):
    limit = (
        {"max_voltage_pu": 0.9, "min_voltage_pu": 0.5}
        if side > 0
        else {"min_voltage_pu": 1.1, "max_voltage_pu": 1.5}
    )
    short = {"r_ohm_per_km": 1e-9, "x_ohm_per_km": 1e-4}
    held = inverter(80, 0, side, **fields | permit(1, 80, 80) | settled(80))
    network = street(short, short, buses={"far": {"kv": 1, **limit}})
    site = OnStreet(("far", held), network=network).run(2)
    assert site.setpoints_kvar == approx([side * q_kvar], abs=0.01)


@SIDES
def test_reactive_power_keeps_its_ramp(side):
    site = OnStreet(
        ("near", moving(0, 0)), ("far", inverter(0, 30, side, **SLOW)), network=street(COIL, COIL)
    )
    assert [site.run().setpoints_kvar for _ in range(2)] == [[0, side * 5], [0, side * 10]]


@SIDES
def test_a_device_waits_for_room_that_another_has_yet_to_leave(side):
    site = OnStreet(("far", moving(side * 40, 0)), ("far", moving(0, side * 40))).run()
    assert site.setpoints_kw[0] == 0
    assert just_inside(site.setpoints_kw[1], MOST_KW[side] - side * 40, WAITING_SLACK_KW[side])
    assert (site.verdicts[0], site.verdicts[1][0][-7:]) == (None, "VOLTAGE")
    assert site.run().setpoints_kw == [0, side * 40]


@SIDES
def test_reactive_power_waits_too(side):
    leaving = inverter(0, 0, output__q_kvar=side * 40)
    site = OnStreet(("far", leaving), ("far", inverter(0, 40, side)), network=street(COIL, COIL)).run()
    assert just_inside(site.setpoints_kvar[1], MOST_KW[side] - side * 40, WAITING_SLACK_KW[side])


@SIDES
def test_a_cap_stands_above_its_reach_only_as_far_as_the_network_could_bear(side):
    shaded = {"spec__kind": Kind.PV if side > 0 else Kind.LOAD, "belief__side": side, "belief__reach_kw": 20}
    site = OnStreet(("far", moving(side * 20, side * 100, **shaded))).run()
    assert just_inside(site.setpoints_kw[0], MOST_KW[side], 5 if side > 0 else 11)


@SIDES
def test_room_is_kept_for_a_devices_bias(side):
    biased = {"belief__over_kw" if side > 0 else "belief__under_kw": 5}
    assert just_inside(
        OnStreet(("far", moving(0, side * 70, **biased))).run(3).setpoints_kw[0], MOST_KW[side] - side * 5
    )


@SIDES
def test_room_is_kept_for_what_a_lost_device_was_sent(side):
    sent = dict(
        zip(
            ("belief__setpoints__low", "belief__setpoints__high"), (side * 10, side * 30)[::side], strict=True
        )
    )
    lost = moving(side * 10, side * 10, power__fresh=False, **sent)
    site = OnStreet(("far", lost), ("far", moving(0, side * 70))).run(3)
    assert just_inside(site.setpoints_kw[1], MOST_KW[side] - side * 30)
    put(site.devices[1], demand__p_kw=-side * 70)  # it may have tripped, too
    assert just_inside(site.run(3).setpoints_kw[1], MOST_KW[-side])


@SIDES
@pytest.mark.parametrize(("sent_kvar", "then_kvar"), [(30, 10), (10, 30)])
def test_a_lost_device_may_hold_any_kvar_that_it_was_sent_or_none(side, sent_kvar, then_kvar):
    site = OnStreet(("far", inverter(0, 0, output__q_kvar=side * sent_kvar)))
    put(site.cycle, now_s=2000)
    for _ in range(2):
        interpreted(note_present)(site.cycle, site.devices, site.net)
        put(site.devices[0], power__fresh=False, output__q_kvar=side * then_kvar)
    lever = site.net.levers[1]
    assert (lever.low, lever.high)[::side] == (0, side * 30)


def retreated(site, powers_kw, rule):
    for variable, lever, p_kw in zip(site.variables, site.net.levers, powers_kw, strict=False):
        put(variable, at=p_kw, path=[-999, 0, 0, 0, 0, 999])
        put(lever, low=p_kw, high=p_kw)
    interpreted(lambda net: solve_range(net, net.trial) and weigh(net))(site.net)
    reached = interpreted(retreat)(site.devices, site.variables, site.net, rule)
    return reached, list(site.variables["at"]), ruling(site.net.shortfall)


@SIDES
def test_a_retreat_takes_all_that_pushes_toward_zero_by_the_least_share_in_64ths(side):
    site = OnStreet(*[("far", moving(0, 0))] * 3)
    share = math.ceil(64 * (1 - (side * MOST_KW[side] + 10) / 128)) / 64
    at_kw = [side * 32 * (1 - share), side * 96 * (1 - share), -side * 10]
    found = retreated(site, [side * 32, side * 96, -side * 10], Rule.NO_CORRECTION)
    assert found == (True, at_kw, ("NO_CORRECTION", 0, share))


def test_a_retreat_from_a_collapse_ends_where_there_is_a_flow():
    reached, (p_kw,), (rule, _, share) = retreated(OnStreet(("far", moving(0, 0))), [-640], Rule.NO_FLOW)
    assert (reached, rule, p_kw) == (True, "NO_FLOW", -640 * (1 - share))
    assert -250 < p_kw < -200


@SIDES
def test_a_retreat_that_cannot_succeed_goes_all_the_way_for_current_before_voltage(side):
    limit = {"min_voltage_pu": 1.3} if side > 0 else {"max_voltage_pu": 0.7}
    network = street({"max_current_a": 0.02 * BASE_A}, buses={"far": {"kv": 1, **limit}}, **WIDE)
    site = OnStreet(("far", moving(0, 0)), network=network)
    assert retreated(site, [side * 22], Rule.NO_CORRECTION) == (False, [0], ("NO_CORRECTION", 0, 1))


def test_a_retreat_sheds_whole_stages():
    site = OnStreet(("far", staged()), ("near", staged()))
    assert retreated(site, [-90, 0], Rule.NO_CORRECTION)[:2] == (True, [-30, 0])
    assert list(site.devices["staging"]["forced"]) == [True, False]
    assert site.devices[0].demand.base_kw == -30


def blamed(*placed, network=None, **net):
    strict = {"demand__policy": Policy.REJECT}
    site = OnStreet(*((bus, strict | unit) for bus, unit in placed), network=network)
    interpreted(note_present)(site.cycle, site.devices, site.net)
    interpreted(judge_on_network)(site.devices, put(site.net, **net))
    return [ruling(device.output.verdict) for device in site.devices]


@SIDES
def test_a_broken_limit_is_blamed_on_the_strict_requests_that_push_against_it(side):
    def at_far(p_kw, **fields):
        return "far", moving(0, side * p_kw, **fields)

    verdict = voltage_verdict(side, side * 60, abs=1e-5)
    assert blamed(at_far(59.5), at_far(0.5), at_far(0)) == [verdict, verdict, None]
    assert blamed(at_far(70), at_far(-10)) == [verdict, None]
    assert blamed(
        at_far(40), at_far(10, demand__policy=Policy.CORRECT), at_far(10, demand__commands_p=False)
    ) == [verdict, None, None]
    assert blamed(at_far(50), at_far(90, demand__pooled=True, **permit(side, 10))) == [verdict, None]
    assert blamed(at_far(47), at_far(90, demand__pooled=True)) == [None, None]
    assert blamed(at_far(45, belief__over_kw=15, belief__under_kw=15)) == [verdict]
    assert blamed(at_far(60), at_far(-9, demand__pooled=True)) == [verdict, None]
    assert blamed(at_far(60, spec__free_kw=side * 100)) == [verdict]
    assert blamed(at_far(60), modelled=False) == [None]
    assert blamed(at_far(60, output__verdict__rule=Rule.PERMIT_KW))[0][0] == "PERMIT_KW"


def test_shedding_a_load_pushes_the_voltage_up_and_a_collapse_is_blamed_too():
    load = moving(0, -10, spec__kind=Kind.LOAD, spec__free_kw=-90, belief__side=-1)
    assert blamed(("far", moving(0, 70)), ("far", load)) == [voltage_verdict(1, 60, abs=1e-5)] * 2
    big = moving(0, -900, demand__low_kw=-900)
    assert blamed(("far", big), ("far", moving(0, 10))) == [("NO_FLOW", 0, 0), None]


@SIDES
def test_reactive_requests_are_blamed_as_far_as_they_are_permitted(side):
    units = inverter(0, 90, side, kvar=(0, 60)), inverter(0, 0.5, side), inverter(0, -5, side)
    units += (inverter(0, 4.5, side, demand__commands_q=False),)
    verdict = voltage_verdict(side, side * 60, abs=1e-5)
    assert blamed(*(("far", unit) for unit in units), network=street(COIL, COIL)) == [
        verdict,
        verdict,
        None,
        None,
    ]
