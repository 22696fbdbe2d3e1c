"""What follows from the switches' positions, on records that the test fills."""

import pytest
from pytest import approx

from edge.control.image import Cause, Cycle, Device, Rule
from edge.control.kernel import NONE
from edge.control.network.layout import follow_switches, lay_out
from tests.kernel.rows import put, row, table
from tests.kernel.street import BETWEEN, CLOSED, FAULTY, OPEN, call, phasors, wired


def switch(first, second, closed=True, **fields):
    return {"first_bus": first, "second_bus": second, "closed": closed, **fields}


def test_a_junction_sums_its_buses_powers_and_keeps_their_tightest_limits():
    buses = {
        0: {"size_pu": 0, "typical_pu": 0.5},
        1: {"typical_pu": -0.1 + 0.2j, "size_pu": 0.1, "min_pu": 0.9, "max_pu": 1.2},
        2: {"typical_pu": -0.3, "size_pu": 0.3, "min_pu": 0.8, "max_pu": 1.1},
        3: {"size_pu": 0, "min_pu": 0.9, "max_pu": 1.1},
        4: {"size_pu": 0},
        5: {"typical_pu": 9, "size_pu": 9},
    }
    net = wired((0, 1, {}), buses=buses, switches=[switch(1, 2), switch(2, 3), switch(3, 4)])
    put(net.stations[1], low_offset_pu=7, high_offset_pu=7)
    stale = [phasors(7j, 7 + 7j)] * 3
    call(lay_out, put(net, present__junctions=stale, trial__junctions=stale))
    station = net.stations[1]
    assert (station.typical_pu, station.size_pu, net.typical_pu, net.size_pu) == approx(
        (-0.4 + 0.2j, 0.4, 0.1 + 0.2j, 0.4)
    )
    assert (station.min_pu, station.min_bus, station.max_pu, station.max_bus) == (0.9, 1, 1.1, 2)
    assert (station.low_offset_pu, station.high_offset_pu) == (0, 0)
    for flows in (net.present.junctions, net.trial.junctions):
        assert (flows[:2]["volts_re"].tolist(), flows[:2]["volts_im"].any()) == ([[1, 1]] * 2, False)
        assert [*flows[2].amps_re, *flows[2].amps_im] == [0] * 4  # the current across a loop's cut


@pytest.mark.parametrize(("buses", "way", "idle_pu"), [((0, 1), 1, 0.5), ((1, 0), -1, 2)])
@pytest.mark.parametrize(("heat", "second_pu"), [(NONE, 0.5), (0, 0.3), (1, 0.5)])
def test_a_branchs_ends_are_named_from_the_source(buses, way, idle_pu, heat, second_pu):
    branch = {"ratio": 2, "shunt_pu": 0.4j, "ratings_pu": [0.8, 0.5], "offset_pu": 0.1, "heat": heat}
    branch["misplaced_pu"] = 0.05
    heats = [{"rated_pu": 0.25, "allowed_load": load} for load in (1.2, 3)]
    net = wired((*buses, branch), buses={0: {"source_pu": 1.25}}, heats=heats)
    station = net.stations[1]
    assert (station.near_shunt_pu, station.far_shunt_pu)[::way] == (0.1j, 0.4j)
    assert (station.near_limit_pu, station.far_limit_pu)[::way] == approx((0.7, second_pu - 0.1))
    assert (station.misplaced_pu, net.stations[0].misplaced_pu) == (way * 0.05, 0)
    assert (station.per_rating, net.stations[0].per_rating) == (2, 0)
    assert list(net.trial.junctions[1].volts_re) == [1.25 * idle_pu] * 2


class Ring:
    """Lines lead from the source to buses 1 to 3. Switches join bus 1 to buses 2 to 4, and 4 to 5."""

    def __init__(self, ties=(0, 1)):
        pairs = (1, 2), (1, 3), (1, 4), (4, 5)
        self.net = wired(
            *((0, bus, {}) for bus in (1, 2, 3)),
            buses={5: {}},
            switches=[switch(*pair, False, is_tie=n in ties) for n, pair in enumerate(pairs)],
            contacts=[{"switch": n, "stale_after_s": 5, "travel_s": 10} for n in range(4)],
            levers=[{"bus": 1}, {"bus": 4}],
            max_loop_s=4,
        )
        self.devices = table(Device, {"dead": True}, {})

    def read(self, now_s, *positions, at_s=None):
        """What is not given is open, and None is silent."""
        for contact, position in zip(self.net.contacts, [*positions, *[OPEN] * 4][:4], strict=False):
            put(contact, **position | {"at_s": at_s or now_s} if position else {})
        cycle = self.cycle = row(Cycle, now_s=now_s, elapsed_s=2, switch_is_due=True)
        call(follow_switches, cycle, self.devices, put(self.net, row_count=3, shortfall__rule=Rule.NO_FLOW))
        assert (self.net.shortfall.rule, self.net.any_unmet) == (Rule.NONE, self.net.wrongly_looped)
        return Cause(cycle.hindrance)


def test_a_move_of_a_switch_and_nothing_else_drops_the_rows_and_changes_what_is_dead():
    ring, seen = Ring(), []
    for now_s, position in enumerate((OPEN, OPEN, CLOSED, CLOSED, BETWEEN, OPEN), 1):
        assert ring.read(now_s, OPEN, OPEN, position) == Cause.NONE
        seen.append((ring.net.row_count, *ring.devices["dead"]))
    assert seen == [(count, False, dead) for count, dead in ((0, 1), (3, 1), (0, 0), (3, 0), (3, 0), (0, 1))]


@pytest.mark.parametrize(("later", "known_until_s"), [(None, 15), (FAULTY, 15), (BETWEEN, 25)], ids=str)
def test_how_long_a_position_is_known(later, known_until_s):
    ring = Ring()
    ring.read(10)
    assert ring.read(known_until_s, OPEN, later) == Cause.NONE
    assert (ring.read(known_until_s + 0.1, OPEN, later), ring.net.lost_contact) == (Cause.POSITION_LOST, 1)
    assert (ring.read(30, OPEN, OPEN, OPEN, None), ring.net.lost_contact) == (Cause.NONE, NONE)  # 4 is dead


@pytest.mark.parametrize(
    ("now_s", "position", "is_due"),
    [(19.9, OPEN, True), (19.9, BETWEEN, True), (20, OPEN, False), (11, CLOSED, False)],
    ids=str,
)
def test_a_switch_is_due_until_it_has_moved_or_its_time_is_up(now_s, position, is_due):
    ring = Ring()
    ring.read(10)
    ring.net.contacts[2].due_to_move_until_s = 20
    ring.read(now_s, OPEN, OPEN, position)
    assert ring.cycle.switch_is_due == is_due


def test_a_position_from_the_future_is_not_believed():
    ring = Ring()
    ring.read(10)
    assert ring.read(16, CLOSED, at_s=17) == Cause.POSITION_LOST
    assert not ring.net.switches[0].closed


def test_one_loop_through_a_tie_is_right_for_its_time_and_no_other_is():
    ring = Ring()
    causes = [ring.read(now_s, each) for now_s, each in enumerate([CLOSED] * 3 + [OPEN] + [CLOSED] * 2, 1)]
    assert [cause == Cause.NETWORK_LOOPED for cause in causes] == [False, False, True, False, False, False]
    assert (list(ring.net.switches[:4]["closed"]), ring.net.looped_s) == ([True, False, False, False], 4)
    assert Ring().read(1, CLOSED, CLOSED) == Cause.NETWORK_LOOPED
    ring.net.topology.loop_count, ring.net.looped_s = 2, 0  # as when a second tie joins two sources
    assert ring.read(7, CLOSED) == Cause.NETWORK_LOOPED
    assert Ring(ties=[1]).read(1, CLOSED) == Cause.NETWORK_LOOPED
    assert Ring(ties=[]).read(1, OPEN, OPEN, CLOSED) == Cause.NONE
