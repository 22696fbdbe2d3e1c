"""Moves that are held back on a network, so that no order of arrival breaks a limit."""

import pytest

from edge.control.image import Rule
from edge.control.kernel import FALLS, RISES
from edge.control.network.image import MAX_ROWS
from edge.control.network.pacing import pace
from edge.control.network.trial import solve_range
from tests.kernel.correcting import moving
from tests.kernel.rows import put
from tests.kernel.street import OnStreet, line, street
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
    assert site.found_kw[2] == pytest.approx(30 * site.found_kw[1])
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
