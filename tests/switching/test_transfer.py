"""When a tie may close a loop."""

import pytest

from edge.control.switching.transfer import steps_that_end_loop
from edge.protocol.messages import Step
from tests.switching.yard import GEAR, NORMALLY_CLOSED, RING, on_paper, yard

TIE = ("tie", "closed", 0)
CASES = {
    "the feeder opens next": ([TIE, ("breaker", "open", 0), ("dl", "open", 0)], 1),
    "the coupler opens": ([TIE, ("coupler", "open", 0)], 1),
    "the tie opens again": ([TIE, ("tie", "open", 0)], 1),
    "a step off the loop comes first": ([TIE, ("ez", "open", 0), ("breaker", "open", 0)], 2),
    "just in time": ([TIE, ("breaker", "open", 59_999)], 1),
    "too late": ([TIE, ("breaker", "open", 60_000)], 0),
    "held up by the step before": ([TIE, ("ez", "open", 60_000), ("breaker", "open", 0)], 0),
    "nothing opens": ([TIE], 0),
    "only a switch off the loop opens": ([TIE, ("db", "open", 0)], 0),
    "another switch closes first": ([TIE, ("db", "closed", 0), ("breaker", "open", 0)], 0),
    "a switch that is no tie": ([("db", "closed", 0), ("da", "open", 0)], 0),
    "the tie opens": ([("tie", "open", 0), ("breaker", "open", 0)], 0),
}


def enders(site, moves, closed=NORMALLY_CLOSED, now_ms=0):
    steps = [
        Step(id=str(index), at_ms=at_ms, until_ms=100_000, target=name, to=to, de_energises=[], source=0)
        for index, (name, to, at_ms) in enumerate(moves)
    ]
    found = steps_that_end_loop(site.network, {name: name in closed for name in GEAR}, steps, now_ms)
    assert list(found) == steps[1 : len(found) + 1]
    return len(found)


@pytest.fixture(scope="module")
def ring():
    return on_paper(yard(**RING))


@pytest.mark.parametrize(("moves", "count"), CASES.values(), ids=CASES)
def test_the_sequence_must_open_the_loop_in_time(ring, moves, count):
    assert enders(ring, moves) == count


def test_an_opening_whose_window_has_closed_ends_nothing(ring):
    assert enders(ring, [TIE, ("breaker", "open", 0)], now_ms=100_000) == 0


def test_a_tie_onto_a_dead_feeder_makes_no_loop(ring):
    assert enders(ring, [TIE, ("dl", "open", 0)], NORMALLY_CLOSED - {"breaker"}) == 0


def test_a_way_through_two_sources_is_a_loop():
    site = yard(**RING, network__sources__other={"bus": "t"})
    del site["network"]["lines"]["ring"]
    assert enders(on_paper(site), [TIE, ("breaker", "open", 0)]) == 1
