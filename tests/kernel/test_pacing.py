"""Moves that are held back on a network, so that no order of arrival breaks a limit."""

import pytest
from pytest import approx

from edge.control.image import Cycle, Device, Rule
from edge.control.kernel import FALLS, RISES
from edge.control.nearest import Variable
from edge.control.network import pacing
from edge.control.network.image import MAX_ROWS, Lever, Limit
from edge.control.network.pacing import pace, start_from_here, start_reactive
from edge.control.network.trial import solve_range
from tests.kernel.correcting import moving
from tests.kernel.rows import put, row, ruling, table
from tests.kernel.street import OnStreet, bare, call, line, phasors, street
from tests.mutation.mirror import interpreted

SIDES = pytest.mark.parametrize("side", [1, -1])
MOST_KW = {1: 52.5, -1: 47.5}


class Paced(OnStreet):
    """A move is a bus, what the device is giving, and where it is to go."""

    def __init__(self, side, *moves, relieving=True, network=None):
        super().__init__(*((bus, moving(0, 0)) for bus, *_ in moves), network=network)
        for lever, variable, (_, from_kw, to_kw) in zip(self.net.levers, self.variables, moves, strict=False):
            put(lever, start=side * from_kw, present_low=side * from_kw, present_high=side * from_kw)
            variable.found = side * to_kw
            lever.low = lever.high = side * from_kw
        interpreted(solve_range)(self.net, self.net.present)
        self._side, self._relieving = side, relieving

    def pace(self):
        self.waiting = interpreted(pace)(self.cycle, self.devices, self.variables, self.net, self._relieving)
        self.found_kw = list(self._side * self.variables["found"])
        self.rules = [Rule(rule).name for rule in self.devices["output"]["verdict"]["rule"]]
        self.passed = (self.cycle.past_export, self.cycle.past_import)[:: self._side]
        return self


@SIDES
def test_rises_share_the_room_that_is_there_and_falls_go_at_once(side):
    site = Paced(
        side, ("far", 40, 0), ("far", 0, 0.5), ("far", 0, 15), ("far", 0, -9), ("supply", 0, 9)
    ).pace()
    assert (site.found_kw[0], site.found_kw[3:]) == (0, [-9, 9])
    assert MOST_KW[side] - 2 < 40 + sum(site.found_kw[1:3]) <= MOST_KW[side]
    assert site.found_kw[2] == approx(30 * site.found_kw[1])
    assert [rule != "NONE" for rule in site.rules] == [False, True, True, False, False]
    assert (site.waiting, site.passed) == (RISES if side > 0 else FALLS, (False, False))


@SIDES
@pytest.mark.parametrize(
    ("beyond_kw", "relieving", "is_passed"), [(4, True, True), (0.5, True, False), (4, False, False)]
)
def test_nothing_adds_to_a_limit_that_is_passed_and_a_clear_excess_is_noted(
    side, beyond_kw, relieving, is_passed
):
    site = Paced(side, ("far", MOST_KW[side] + beyond_kw, 0), ("far", 0, 0.5), relieving=relieving)
    put(site.devices[1], output__verdict__rule=Rule.PERMIT_KW)
    assert (site.pace().found_kw, site.passed) == ([0, 0], (is_passed, False))
    assert (site.waiting, site.rules) == (RISES if side > 0 else FALLS, ["NONE", "PERMIT_KW"])


@SIDES
def test_a_limit_that_no_move_adds_to_holds_nothing_back(side):
    site = Paced(side, ("far", 60, 0)).pace()
    assert (site.found_kw, site.waiting, site.passed) == ([0], 0, (False, False))


@pytest.mark.parametrize(("relieving", "p_kw"), [(True, 10), (False, 0)])
def test_a_limit_that_cannot_be_met_does_not_hold_up_relief(relieving, p_kw):
    site = Paced(1, ("far", 60, 60), ("far", 0, 10), relieving=relieving).pace()
    site.net.rows[0].unmet, site.variables[1].found = True, 10
    assert site.pace().found_kw == [60, p_kw]


def test_reactive_power_that_waits_starts_no_trade():
    site = Paced(1, ("far", 0, 60), network=street({"x_ohm_per_km": 1.5}))
    site.net.levers[0].reactive = True
    assert (site.pace().waiting, site.found_kw[0] < 53) == (0, True)


@pytest.mark.parametrize(("to_kw", "p_kw"), [(-400, -200), (-900, -225), (-9000, 0)])
def test_a_move_that_would_leave_no_flow_is_halved_and_in_the_end_dropped(to_kw, p_kw):
    site = Paced(
        1, ("far", 0, to_kw), ("far", 0, 5), ("far", 0, 0), network=street(min_voltage_pu=0.5)
    ).pace()
    assert site.found_kw == [p_kw, 5, 0]
    assert site.rules == ["NO_FLOW", "NONE", "NONE"]


def test_with_more_broken_limits_than_rows_nothing_moves():
    buses = [f"end{n}" for n in range(MAX_ROWS + 1)]
    network = street(
        buses={bus: {"kv": 1} for bus in buses}, lines={f"to_{bus}": line("supply", bus) for bus in buses}
    )
    site = Paced(1, *((bus, 0, -99) for bus in buses), ("far", 0, 5), network=network).pace()
    assert (site.found_kw, set(site.rules)) == ([0] * (MAX_ROWS + 2), {"UNDERVOLTAGE", "NO_CORRECTION"})


@pytest.mark.parametrize(("last_kvar", "start_kvar"), [(15, 15), (-9, 0), (99, 50)])
def test_a_move_starts_from_the_last_setpoint_as_far_as_that_may_stay(last_kvar, start_kvar):
    net, variables = (
        bare(levers=[{}, {}]),
        table(Variable, {"found": 3}, {"at": 25, "path": range(0, 60, 10)}),
    )
    call(start_reactive, table(Device, {"output__q_kvar": last_kvar}), variables, net)
    assert (list(net.levers[:2]["start"]), variables[1].goal, variables[1].found) == ([0, start_kvar], 25, 25)
    call(start_from_here, variables, net)
    assert list(net.levers[:2]["start"]) == [3, 25]


@pytest.mark.parametrize(
    ("start", "found", "move"),
    [
        (15, 30, 12),
        (25, 30, 5),
        (15, 0, -11),
        (5, 0, -5),
        (15, 17, 0),
        (15, 18 + 1e-7, 0),
        (15, 11 - 1e-7, 0),
    ],
)
def test_only_what_lies_beyond_the_setpoint_and_the_present_power_is_a_move(start, found, move):
    lever = row(Lever, start=start, present_low=10, present_high=20, under=1, over=2)
    assert call(pacing._move, lever, found) == move


def withheld(moves, *rows, relieving=True, wholly=False, present_pu=1):
    """A row is its gains and its excess in kW. It limits the bus of its own index to 1."""
    usual = {
        "limit": Limit.HIGH_VOLTAGE,
        "scale": 0.001,
        "share": 7,
        "verdict_on_the_way__rule": Rule.CURRENT,
    }
    net = bare(
        [gains for gains, _ in rows],
        rows=[usual | {"junction": n, "excess": kw / 1000} for n, (_, kw) in enumerate(rows)],
        stations=[{"max_bus": n, "max_pu": 1} for n in range(len(rows))],
        levers=[{"owner": n, "move": move} for n, move in enumerate(moves)],
        present__junctions=[phasors(present_pu)] * len(rows),
        present__converged=True,
    )
    cycle, devices = row(Cycle), table(Device, *[{}] * len(moves))
    any_waits = call(pacing._withhold_by_rows, cycle, devices, net, relieving, wholly)
    shares = list(net.levers[: len(moves)]["withheld"])
    assert any_waits == any(shares)
    buses = [each.output.verdict.node if each.output.verdict.rule else None for each in devices]
    return shares, buses, (cycle.past_export, cycle.past_import)


def share(excess_kw, of_kw):
    return approx((excess_kw * (1 + pacing._MARGIN_OF_EXCESS) + 1000 * pacing.FLOW_ERROR_PU) / of_kw)


def test_a_move_waits_by_the_largest_share_among_the_rows_that_it_adds_to():
    moves = 10, -20, 0.5, 30, 40, 50, 60
    rows = [({0: 1, 1: 1}, 1), ({1: -0.5, 0: 0.5}, 3), ({2: 1}, 9), ({3: 1}, 6), ({4: 1, 0: -1}, 20)]
    rows += [({5: 1}, 0), ({6: -1}, 9), ({3: 1}, 3), ({2: 1}, 0.1)]
    rows = [([gains.get(n, 0) for n in range(7)], excess_kw) for gains, excess_kw in rows]
    shares = [share(3, 15), share(3, 15), 1, share(6, 30), share(20, 40), 0, 0]
    assert withheld(moves, *rows)[:2] == (shares, [1, 1, 2, 3, 4, None, None])
    assert withheld(moves, *rows, wholly=True)[:2] == ([1] * 5 + [0, 0], [0, 1, 2, 3, 4, None, None])
    assert withheld(moves, *rows[5:7])[0] == [0] * 7
    assert withheld((10, 0), ([1, 1], 1))[0] == [share(1, 10), 0]


@SIDES
def test_a_limit_that_is_passed_already_is_noted_for_the_moves_that_add_to_it(side):
    moves, adding = (side * 0.5, -side * 9, -side * 9, 0), ([side, side, 0, side], 1)
    assert withheld(moves, adding, present_pu=1.003)[2][::side] == (True, False)
    assert withheld(moves, adding, present_pu=1.001)[2] == (False, False)
    assert withheld((side, -side), ([side, -side], 1), present_pu=1.003)[2] == (True, True)


@pytest.mark.parametrize(
    ("letters", "rows", "found_kw", "rules"),
    [
        ("p", 1, [16, 16, -16], []),
        ("n", 1, [16, 16, -16], []),
        ("bbp", 1, [4, 16, -16], []),
        ("bbbbp", 1, [1, 16, -16], []),
        ("bbbbb", 1, [0, 16, -16], []),
        ("fp", MAX_ROWS - 1, [0, 16, -16], []),
        ("f", MAX_ROWS, [0, 0, 0], ["NO_CORRECTION"] * 2),
        ("cccp", 1, [2, 2, -16], ["NO_FLOW"]),
        ("ccccp", 1, [0, 0, -16], ["NO_FLOW"]),
        ("bbbbc", 1, [0, 0, -16], ["NO_FLOW"]),
    ],
)
def test_after_four_rounds_what_still_breaks_a_limit_waits_wholly(
    monkeypatch, letters, rows, found_kw, rules
):
    """A letter is a flow: it passes, is broken by the first move or by none, fills the rows, or collapses."""
    seen = []

    def withhold_by_rows(cycle, devices, net, relieving, wholly):
        net.levers[0].withheld = 1 if wholly else 0.5
        return seen[-1] != "n"

    monkeypatch.setattr(pacing, "solve_range", lambda *_: seen.append(letters[len(seen)]) or seen[-1] != "c")
    monkeypatch.setattr(pacing, "weigh", lambda _: seen[-1] == "p")
    monkeypatch.setattr(pacing, "find_rows", lambda _: seen[-1] != "f")
    monkeypatch.setattr(pacing, "_withhold_by_rows", withhold_by_rows)
    net = put(bare(levers=[{"owner": n} for n in range(3)], trial__collapse_side=1), row_count=rows)
    devices = table(Device, {"output__verdict__rule": Rule.PERMIT_KW}, {}, {})
    variables = table(Variable, *({"found": kw} for kw in (16, 16, -16)))
    call(pace, None, devices, variables, net, True)
    assert (list(variables["found"]), "".join(seen)) == (found_kw, letters)
    verdicts = [ruling(device.output.verdict) for device in devices if device.output.verdict.rule]
    assert verdicts == [("PERMIT_KW", 0, 0, 0), *((rule, 0, 0) for rule in rules)]
