"""What the kernel is asked about a plan's step, and which of its answers about the flow count."""

import math
from types import SimpleNamespace

import pytest

from edge.control.image import Policy, Rule
from edge.control.outcome import Finding
from edge.control.switching.image import Position
from edge.control.switching.tables import Request, Standing, SwitchingTables
from edge.protocol.messages import Step
from tests.kernel.paper import BATTERY, paper_site
from tests.kernel.street import CLOSED, breaker, line, street

OUT, TIE = range(2)
REPLIES = dict.fromkeys(("out", "tie"), SimpleNamespace(read_at_s=100, values=CLOSED))


def step(target, to):
    return Step(id=f"{target} {to}", at_ms=0, until_ms=1, target=target, to=to, de_energises=[], source=0)


STEPS = [step("tie", "closed"), step("out", "open"), step("out", "closed"), step("out", "open")]


@pytest.fixture
def tables():
    buses = {bus: {"kv": 1} for bus in ("yard", "end")}
    network = street(buses=buses, lines={"spare": line("supply", "end")}, ties=["tie"])
    gear = {"out": breaker("far", "yard"), "tie": breaker("end", "far", normally="open")}
    return SwitchingTables(paper_site({"battery": BATTERY | {"bus": "far"}, **gear}, network=network))


def ask(tables, index, assumed=(), may_loop=False, permitted=9):
    """At 100 s. The target has moved five times today, last at 40 s."""
    plan = SimpleNamespace(steps=STEPS, operations_permitted=lambda _: permitted)
    tables.ask_for_step(plan, index, Standing(True, 40, 5), REPLIES, 100, may_loop, assumed)
    return tables.arguments.operations[0]


@pytest.mark.parametrize(
    ("index", "may_loop", "asked"),
    [(0, False, (TIE, True, False)), (0, True, (TIE, True, True)), (1, False, (OUT, False, True))],
)
def test_only_a_closing_needs_leave_to_loop(tables, index, may_loop, asked):
    assert ask(tables, index, may_loop=may_loop)[["part", "closes", "may_loop"]].item() == asked


@pytest.mark.parametrize(("permitted", "left"), [(2, 0), (3, 1)])
def test_the_targets_two_earlier_steps_count_against_the_permit(tables, permitted, left):
    assert ask(tables, 3, permitted=permitted).operations_left == left


@pytest.mark.parametrize(("count", "changed_s", "operations"), [(1, 40, 5), (2, 100, 6), (3, 100, 7)])
def test_a_rehearsal_takes_the_targets_assumed_moves_as_just_made(tables, count, changed_s, operations):
    ask(tables, count, STEPS[:count])
    standing = tables.arguments.parts[OUT][["tagged", "changed_s", "operations_today"]].item()
    assert standing == (True, changed_s, operations)


def test_a_rehearsal_takes_the_assumed_positions(tables):
    ask(tables, 2, STEPS[:2])
    assert tables.arguments.parts["position"][:2].tolist() == [
        (Position.OPEN, math.inf),
        (Position.CLOSED, math.inf),
    ]


@pytest.mark.parametrize(("count", "counts"), [(0, True), (1, True), (2, False)])
def test_the_flow_counts_with_one_assumed_step_at_most(tables, count, counts):
    operation = ask(tables, count, STEPS[:count])
    assert tables.flow_verdict() is None
    operation.flow.rule = Rule.CURRENT
    assert (tables.flow_verdict() is not None) == counts


def test_it_counts_for_a_request_that_is_no_step_of_a_plan(tables):
    tables.ask(Request("out", closes=False), Standing(), REPLIES)
    operation = tables.arguments.operations[0]
    operation.flow.rule = Rule.CURRENT
    assert (operation.asked, tables.flow_verdict().rule) == (True, Rule.CURRENT)
    tables.ask_nothing()
    assert not operation.asked


@pytest.mark.parametrize(
    ("index", "may_loop", "start"),
    [(0, False, "tie would close a loop, and no later"), (0, True, "afterwards"), (2, False, "afterwards")],
)
def test_a_loop_is_put_down_to_the_sequence_only_for_a_tie_without_leave(tables, index, may_loop, start):
    ask(tables, index, may_loop=may_loop)
    assert tables.explain_flow(Finding(Rule.LOOP, "spare", 0, 0, Policy.REJECT, None)).startswith(start)
