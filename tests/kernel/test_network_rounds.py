"""The parts of a correction one by one. Where the order of the rounds is tested, the flows are scripted."""

import math

import pytest
from pytest import approx

from edge.control.image import Cycle, Device, Node, Rule
from edge.control.kernel import NONE
from edge.control.nearest import Variable
from edge.control.network import relief
from edge.control.network.image import Lever, Limit
from tests.kernel.correcting import NOW_S, limits, moving, settled
from tests.kernel.rows import put, row, ruling, staged, table, unit
from tests.kernel.street import OnStreet, bare, call, wired

SIDES = pytest.mark.parametrize("side", [1, -1])
PATH = [0, 20, 40, 60, 80, 100]


def variable(**fields):
    return {"at": 50, "rest": 50, "weight": 100, "path": PATH, "straight_until": math.inf} | fields


@SIDES
@pytest.mark.parametrize(
    ("now_kw", "at_kw", "cap_kw", "passes", "clear"),
    [(0, 40, 40, True, True), (0, 40, 60, True, False), (60, 40, 40, True, False), (0, 60, 40, False, False)],
)
def test_an_answer_may_pass_although_the_way_to_it_is_not_clear(side, now_kw, at_kw, cap_kw, passes, clear):
    levers = [{"bus": 1, "present_low": side * now_kw, "present_high": side * now_kw}]
    levers += [{"bus": 1, "reactive": True}]
    net = wired((0, 1, {"series_pu": 1}), buses={1: {"min_pu": 0.95, "max_pu": 1.05}}, levers=levers)
    variables = table(Variable, {"at": side * at_kw}, {})
    devices = table(Device, {"demand__base_kw": side * cap_kw})
    assert (call(relief._passes, devices, variables, net), net.clear) == (passes, clear)


def held(was_binding, device=None, lever=None, **fields):
    net = bare(levers=[{"request": 53, "moved_by": 3} | (lever or {})], grip=0.25)
    variables = table(Variable, variable(**{"at": 44, "want": 90} | fields))
    call(relief._take_hold, table(Device, device or unit()), variables, net, was_binding)
    return variables[0], net.levers[0]


@pytest.mark.parametrize(("want", "asked"), [(90, 80), (70, 70), (10, 20)])
def test_a_variable_takes_a_grip_on_its_request(want, asked):
    found, lever = held(False, want=want, straight_until=200)
    assert (found.at, found.grip, found.straight_until, list(found.path)) == (44, 25, math.inf, PATH)
    fields = ["want", "asked", "moved_by", "straight_until", "stir", "request", "centre"]
    assert lever[fields].item() == (want, asked, NONE, 200, 3, 50, 50)


@pytest.mark.parametrize(
    ("last_side", "last_at", "shift"),
    [(-1, 45, -5), (-1, 49.5, -0.5), (-1, 5, -10), (1, 95, 10), (1, 45, 0), (0, 45, 0)],
)
def test_it_starts_from_the_last_answer_inside_the_ramp_less_a_leak(last_side, last_at, shift):
    lever = {"last_side": last_side, "last_at": last_at}
    assert held(True, lever=lever)[0].at == approx(50 + shift - shift * relief._LEAK_OF_GRIP / 4)
    assert held(True, staged(), lever)[0].at == 50


@pytest.mark.parametrize(("rest", "size"), [(10, 30), (-50, 50)])
def test_active_power_does_not_grow_into_the_reactive_powers_room(rest, size):
    found, _ = held(False, rest=rest, straight_until=30, path=[-99, -70, -20, 20, 70, 99])
    assert list(found.path) == [-size, -size, -20, 20, size, size]


class Rounds:
    """A letter is a flow: it passes, is broken, breaks only unmet rows, does so with the rows full, or
    collapses and is retreated from with (c) or without (x) success."""

    def __init__(self, monkeypatch, letters, solves_left):
        self._letters, self._solves_left, self.calls, self.retreats = iter(letters), solves_left, "", []
        for name in ("try_answer", "solve_range", "weigh", "find_rows", "forget_gains", "retreat"):
            monkeypatch.setattr(relief, name, getattr(self, name))
        monkeypatch.setattr(relief, "_solve_in_tiers", self.solve)
        self.net = bare(rows=[{"unmet": True, "tier_prices": [5, 6, 7, 8]}, {}], tier=2)
        call(relief._relieve, row(Cycle), [], None, [], self.net)

    def try_answer(self, *_):
        self._letter = next(self._letters)

    def solve_range(self, *_):
        return self._letter not in "cx"

    def weigh(self, _):
        return self._letter in "pc"

    def find_rows(self, net):
        net.rows[0].excess, net.rows[1].excess = 0.1, 0 if self._letter in "uf" else 0.1
        return self._letter != "f"

    def forget_gains(self, _):
        self.calls += "-"

    def retreat(self, *arguments):
        self.retreats.append(Rule(arguments[-1]).name)
        return self._letter == "c"

    def solve(self, *arguments):
        net = arguments[-1]
        assert net.rows[0].bound == math.inf  # the lines are drawn
        net.solves_left, self.calls = self._solves_left, self.calls + "s"


@pytest.mark.parametrize(
    ("letters", "solves_left", "calls", "retreats", "unmet"),
    [
        ("pp", 1, "s", [], False),
        ("bp", 1, "s", [], False),
        ("uu", 1, "s", [], True),
        ("bfp", 1, "ss", [], False),
        ("bcp", 1, "ss", ["NO_FLOW"], False),
        ("bx", 1, "s", ["NO_FLOW"], True),
        ("bbbbbbp", 1, "ss-s-s-s-s", [], False),
        ("bbbbbbb", 1, "ss-s-s-s-s-", ["NO_CORRECTION"], True),
        ("bb", 0, "s", ["NO_CORRECTION"], True),
    ],
)
def test_up_to_six_solves_are_each_checked_by_a_flow(
    monkeypatch, letters, solves_left, calls, retreats, unmet
):
    """In `calls`, an s is a solve, and a dash finds the gains again."""
    rounds = Rounds(monkeypatch, letters, solves_left)
    assert (rounds.calls, rounds.retreats, rounds.net.rows[0].unmet) == (calls, retreats, unmet)
    assert (rounds.net.tier, rounds.net.rows[0].price) == (0, 5)


@pytest.mark.parametrize(("attempt", "widening"), [(0, 1), (3, 10)])
def test_a_line_goes_through_the_trial_and_aims_further_inside_with_each_round(attempt, widening):
    gains = [[1, -0.5], [0.25, 1], [-1, 0], [0, 0], [0.5, 1], [1, 0.75]]
    excesses = [0.01, -0.02, 0, 0.01, 0.03, 0.01]
    rows = [
        {"scale": 0.002 * any(g), "excess": e, "reach": 300} for g, e in zip(gains, excesses, strict=True)
    ]
    net = bare(gains, rows=rows, levers=[{"stir": 2}, {"stir": 4}])
    call(relief._draw_lines, table(Variable, {"at": 10}, {"at": 30}), net, attempt)
    assert (net.rows[3].margin, net.rows[3].bound) == (0, math.inf)
    for at in (0, 1, 2, 4, 5):
        (one, other), excess_kw = gains[at], 500 * excesses[at]
        error_kw = 500 * relief.FLOW_ERROR_PU + relief._MARGIN_OF_EXCESS * abs(excess_kw)
        margin_kw = widening * (300 * relief._MARGIN_OF_RATINGS + error_kw)
        margin_kw += relief._MARGIN_OF_STIR * (2 * abs(one) + 4 * abs(other))
        assert net.rows[at].margin == approx(margin_kw)
        assert net.rows[at].bound == approx(10 * one + 30 * other - excess_kw - margin_kw)


@pytest.mark.parametrize("tier", [0, 1])
def test_prices_start_where_they_were_unless_the_boxes_alone_cannot_meet_the_row(tier):
    """The sum of these gains is at least 40 - 30 inside the ramps, or -60 + 20 with their signs turned."""
    voltage = relief._HIGHEST_PRICE if tier else 20 * 0.25
    current = voltage * (relief._CURRENT_BEFORE_VOLTAGE if tier else 1)
    starts = [(1, 10, 2), (1, 9, 2), (-1, -40, voltage), (0, -1, 2), (-1, -41, 2), (1, 9, 2)]
    rows = [{"scale": abs(way), "bound": bound, "price": price, "limit": 1} for way, bound, price in starts]
    rows[5]["limit"] = Limit.CURRENT
    net = bare([[way, -way / 2] for way, *_ in starts], rows=rows, tier=tier, grip=0.25)
    call(relief._start_prices, table(Variable, variable(), variable()), net)
    assert list(net.rows[:6]["price"]) == [2, voltage, 0, 0, voltage, current]
    assert list(net.rows[:6]["highest_price"]) == [voltage] * 3 + [0, voltage, current]


@pytest.mark.parametrize(
    ("tier", "at", "path"),
    [
        (0, 40, [0, 20, 20, 80, 80, 100]),
        (0, 10, [0, 10, 10, 80, 80, 100]),
        (0, 90, [0, 20, 20, 90, 90, 100]),
        (1, 40, [0, 0, 0, 100, 100, 100]),
        (2, 40, [0, 0, 0, 100, 100, 100]),
    ],
)
def test_the_next_tier_opens_the_next_box_and_rests_where_the_last_ended(tier, at, path):
    net = bare(rows=[{"tier_prices": [5, 6, 7, 8]}], tier=tier)
    variables = table(Variable, variable(at=at))
    call(relief._widen, variables, net)
    assert (list(variables[0].path), variables[0].rest, net.levers[0].centre) == (path, at, at)
    assert (net.tier, net.rows[0].price) == (tier + 1, 6 + tier)


FIXED = [-60] * 6
# The device, how far it may be shed, the tier, and its path before and afterwards.
REOPENED = {
    "for a later tier": (staged, -30, 1, FIXED, [-60] * 5 + [-30]),
    "at once in the tier that sheds": (staged, -30, 2, FIXED, [-60] * 3 + [-30] * 3),
    "and in the last": (staged, 0, 3, FIXED, [-60] * 3 + [0] * 3),
    "not a load that is lost": (staged, -math.inf, 2, FIXED, FIXED),
    "nor one that is not fixed": (staged, 0, 2, [-90] + [-60] * 5, [-90] + [-60] * 5),
    "nor a device with no stages": (unit, 0, 2, FIXED, FIXED),
}


@pytest.mark.parametrize(("make", "sheds_to_kw", "tier", "before", "after"), REOPENED.values(), ids=REOPENED)
def test_a_fixed_stage_is_opened_toward_shedding(make, sheds_to_kw, tier, before, after):
    devices = table(Device, make(demand__base_kw=-60, demand__sheds_to_kw=sheds_to_kw))
    variables = table(Variable, {"path": before})
    call(relief._reopen_stages, devices, variables, bare(tier=tier))
    assert list(variables[0].path) == after


def in_tiers(*bounds_kw, group_kw=-math.inf, **fields):
    """A device at 50 kW. It must stay under each bound; the last row is one that nothing moves."""
    rows = [{"scale": 1, "bound": bound, "margin": 0.125, "limit": 1} for bound in bounds_kw]
    net = bare(
        [[1]] * len(rows),
        rows=[*rows, {"bound": math.inf}],
        levers=[{"centre": 50, "moved_by": 5}],
        **{"grip": 0.25, "solves_left": 60} | fields,
    )
    variables, nodes = table(Variable, variable()), table(Node, limits(group_kw, end=1))
    call(relief._solve_in_tiers, row(Cycle), table(Device, unit()), nodes, variables, net)
    return variables[0].at, net


@pytest.mark.parametrize(
    ("bound_kw", "group_kw", "tier", "at_kw"),
    [
        (55, 0, 0, 50),
        (45, 0, 0, 45),
        (39.875, 0, 0, 40),
        (30, 0, 1, 30),
        (10, 0, 2, 10),
        (10, 25, 3, 10),
        (-5, -9, 3, 0),
    ],
)
def test_each_tier_gives_way_only_if_the_row_is_short_by_more_than_its_margin(
    bound_kw, group_kw, tier, at_kw
):
    found_kw, net = in_tiers(bound_kw, group_kw=group_kw)
    assert (found_kw, net.tier) == (approx(at_kw, abs=0.1), tier)
    assert net.rows[:2][["unmet", "was_priced"]].tolist() == [(bound_kw < 0, bound_kw < 50), (True, False)]
    assert net.rows[0].tier_prices[tier] == net.rows[0].price
    assert net.levers[0].moved_by == (0 if group_kw > bound_kw else 5)


def test_a_row_that_is_met_takes_one_solve():
    assert in_tiers(55)[1].solves_left == 59


def test_once_a_stage_is_rounded_the_others_take_back_the_room_that_it_leaves():
    """A load of 90 kW and a battery that charges at 10 kW must come down to 80 kW together."""
    rows = [{"scale": 1, "bound": 80, "margin": 0.125, "limit": 1}]
    net = bare([[-1, -1]], rows=rows, levers=[{"centre": -90}, {"centre": -10}], grip=0.25, solves_left=60)
    devices = table(Device, staged(demand__base_kw=-90), unit(staging__has_room=True))
    variables = table(Variable, *(variable(rest=kw, path=[kw] * 3 + [0] * 3) for kw in (-90, -10)))
    call(relief._solve_in_tiers, row(Cycle, any_staged=True), devices, [], variables, net)
    assert (list(variables["at"]), devices[1].staging.has_room) == ([-60, -10], True)


def test_a_load_waits_out_its_dwell_while_the_network_binds_elsewhere():
    curbed = staged(**settled(-30), demand__p_kw=-60, staging__curbed=True, staging__room_since_s=NOW_S)
    site = OnStreet(("supply", curbed), ("far", moving(0, 70)))
    put(site.net, binding=True)
    assert (site.run().setpoints_kw[0], site.verdicts[0][0]) == (-30, "STAGE_DWELL")


def test_a_load_that_waits_out_its_dwell_is_shed_further_with_no_retreat():
    curbed = staged(**settled(-60), demand__p_kw=-90, staging__curbed=True, staging__room_since_s=NOW_S)
    site = OnStreet(("far", curbed)).run()
    assert (site.setpoints_kw, site.net.any_unmet) == ([-30], False)


def test_out_of_time_no_tier_gives_way_and_no_row_is_given_up():
    assert not in_tiers(45, solves_left=1, tier=3)[1].rows[0].unmet
    rows = [{"scale": 1, "bound": 30, "limit": 1}, {"scale": 1, "bound": -45, "limit": 1, "was_priced": True}]
    net = bare([[1], [-1]], rows=rows, levers=[{"centre": 50}], grip=0.25, solves_left=1)
    call(relief._solve_in_tiers, row(Cycle), table(Device, unit()), [], table(Variable, variable()), net)
    assert (net.tier, net.rows[:2][["unmet", "was_priced"]].tolist()) == (0, [(False, True)] * 2)


def test_stages_are_rounded_one_at_a_time_and_have_no_room_to_come_back():
    loads = [
        ("far", staged(**settled(p_kw), demand__p_kw=p_kw, staging__has_room=True)) for p_kw in (-90, -60)
    ]
    site = OnStreet(*loads).run()
    assert sum(site.setpoints_kw) == -30
    assert not site.devices["staging"]["has_room"].any()


@pytest.mark.parametrize(
    ("at", "tier", "shortfall", "last_side", "excess_kw"),
    [(30, 2, "NONE", -1, 0), (30, 3, "NONE", -1, 5), (70, 0, "NO_FLOW", 1, 45), (50 + 1e-7, 0, "NONE", 0, 0)],
)
def test_letting_go_gives_back_what_was_borrowed(at, tier, shortfall, last_side, excess_kw):
    lever = {"request": 50, "want": 70, "straight_until": 99, "moved_by": 0}
    net = bare(levers=[lever], tier=tier, shortfall__rule=Rule[shortfall], grip=0.25)
    variables, devices = table(Variable, variable(at=at, rest=1, grip=25, moved_by=7)), table(Device, unit())
    nodes = table(Node, limits(high_kw=25, end=1, asked_kw=999))
    call(relief._let_go, devices, nodes, variables, net)
    assert variables[0][["want", "straight_until", "rest", "grip"]].item() == (70, 99, 50, 0)
    assert (net.levers[0].last_at, net.levers[0].last_side, nodes[0].excess_kw) == (at, last_side, excess_kw)
    by_group = at == 30
    assert variables[0].moved_by == (0 if by_group else NONE)
    assert (ruling(devices[0].output.verdict) == ("EXPORT_LIMIT", 25, 70, 0)) == by_group


def test_a_request_that_passes_forgets_the_last_correction():
    site = OnStreet(("far", moving(0, 30)))
    put(site.net.levers[0], last_side=-1, last_at=5)
    assert (site.run().setpoints_kw, site.net.levers[0].last_side, site.net.levers[0].request) == (
        [30],
        0,
        30,
    )


@SIDES
@pytest.mark.parametrize("pooled", [False, True])
def test_a_cut_sets_a_curb_that_outlasts_it_only_for_a_device_that_serves_a_grid_series(side, pooled):
    site = OnStreet(("far", moving(0, side * 70, demand__pooled=pooled))).run()
    lever = site.net.levers[0]
    assert (lever.last_side, lever.curb_side) == (-side, -side)
    put(site.devices[0], demand__p_kw=side * 30)
    for _ in range(2):  # the correction lets go, and then is not needed
        assert site.run().setpoints_kw == [side * 30]
        assert (lever.last_at, lever.last_side, lever.curb_side) == (side * 30, 0, -side * pooled)


def test_a_cut_on_the_other_side_turns_a_curb_round():
    lever = row(Lever, curb_side=-1)
    call(relief._note_answer, row(Device, demand__pooled=True), lever, -40, 1)
    assert (lever.last_at, lever.last_side, lever.curb_side) == (-40, 1, 1)
