"""A sample of the yard's states against the graph search, quick enough for mutants, and what it omits."""

import math
import random

import pytest

from edge.control.image import Policy, Rule
from edge.control.kernel import NONE
from edge.control.outcome import Finding
from edge.control.switching.block import explain_flow
from edge.control.switching.image import Interlock
from edge.control.switching.interlocks import judge_operation
from edge.control.switching.tables import Request, Standing, SwitchingTables
from edge.control.switching.transfer import steps_that_end_loop
from edge.protocol.messages import Step
from edge.site.network import Switch
from tests.mutation.mirror import interpreted
from tests.switching.rules import Rules
from tests.switching.support import BETWEEN, NOW_S, Panel, Reply
from tests.switching.yard import BUSES, GEAR, NORMALLY_CLOSED, RING, on_paper, yard

OPENED = NORMALLY_CLOSED - {"breaker"}
ISOLATED = OPENED - {"da", "dl"}
EARTHED = ISOLATED | {"ex", "ey"}


class Interlocks(Panel):
    """Without the rest of the step."""

    def __init__(self, tables, closed=NORMALLY_CLOSED, unknown=()):
        self.site = on_paper(tables)
        self.tables = SwitchingTables(self.site)
        self.set(closed, unknown)

    def set(self, closed, unknown=()):
        super().set(closed)
        for name in unknown:
            self.replies[name].values["position"] = BETWEEN

    def judge(self, target, closes, de_energises=(), assumed=None):
        self.tables.ask(Request(target, closes, de_energises, 2**40), Standing(), self.replies, assumed)
        interpreted(judge_operation)(self.tables.arguments, NOW_S)
        return self.tables.block()


@pytest.mark.parametrize("seed", range(6))
def test_states_agree_with_the_graph_search_however_buses_and_ends_are_listed(seed):
    chance, infeeds = random.Random(seed), ("far",) * (seed % 2)
    tables = yard(devices__battery__bus=[*infeeds, "in"][0])
    tables["network"]["buses"] = {bus: {"kv": 0.4} for bus in chance.sample(BUSES, len(BUSES))}
    for device in tables["devices"].values():
        chance.shuffle(device.get("buses", []))
    panel, rules = Interlocks(tables), Rules(infeeds)
    for _ in range(14):
        closed = chance.choice([NORMALLY_CLOSED, ISOLATED, EARTHED - {"door"}]) ^ set(chance.sample(GEAR, 2))
        unknown = set(chance.sample(GEAR, chance.choice([0, 1])))
        closed -= unknown
        panel.set(closed, unknown)
        for target in GEAR:
            block = panel.judge(target, target not in closed, rules.de_energised(closed, target))
            assert (block is None) == rules.allows_despite(closed, unknown, target)
            if block and block.rule.name == "UNKNOWN_POSITION":
                assert block.element in unknown
            elif block:
                assert block.rule.name.lower() in rules.broken(closed, target)


SECOND_BAY = {"bays__other": {"buses": ["z"], "door": "gate"}, "devices__gate": {"kind": "door_lock"}}
OPEN_END = {
    "network__buses__end": {"kv": 0.4},
    "devices__tail": {"kind": "disconnector", "buses": ["A", "end"]},
}
# Changes to the yard, what is closed, what is unknown, the target, the buses that it names, and the verdict.
CASES = {
    "the target is in doubt": ({}, NORMALLY_CLOSED, ["door"], "door", [], ("unknown_position", "door")),
    "an earth beyond the breaker is": ({}, ISOLATED, ["ey"], "da", [], ("unknown_position", "ey")),
    "the door is": ({}, ISOLATED, ["door"], "da", [], ("unknown_position", "door")),
    "the door of an earthed bay is": ({}, EARTHED, ["door"], "ex", [], ("unknown_position", "door")),
    "the zone may end at a disconnector": ({}, ISOLATED, ["da"], "ey", [], ("unknown_position", "da")),
    "but not at a breaker": ({}, OPENED - {"dl"}, ["coupler"], "ey", [], ("not_isolated", "utility")),
    "or at one that is far away": (
        {},
        ISOLATED - {"ca", "cb"} | {"ey"},
        ["cb"],
        "breaker",
        [],
        ("closing_onto_earth", "ey"),
    ),
    "an earthed bay that is not isolated": ({}, EARTHED | {"db"}, [], "door", [], ("live", "utility")),
    "a boundary on a stub": ({"network__boundaries": ["x"]}, OPENED, [], "da", ["x"], ("under_load", "da")),
    "a bar that just ends": (OPEN_END, OPENED | {"tail"}, [], "tail", ["end"], ("under_load", "tail")),
    "or a stub that leads to one": (
        OPEN_END | {"devices__tail": {"kind": "disconnector", "buses": ["x", "end"]}},
        OPENED | {"tail"},
        [],
        "da",
        ["x", "end"],
        ("under_load", "da"),
    ),
    "a line is no bridge": (
        {"devices__bypass": {"kind": "disconnector", "buses": ["z", "far"], "normally": "open"}},
        NORMALLY_CLOSED,
        [],
        "bypass",
        [],
        ("under_load", "bypass"),
    ),
    "an earth beyond a line is not one that an open bay could lose": (
        {"bays__bay__buses": ["far"]},
        ISOLATED - {"door"} | {"ez", "ex"},
        [],
        "ex",
        [],
        None,
    ),
    "another bay need not be earthed": (SECOND_BAY, EARTHED | {"gate"}, [], "door", [], None),
    "a closed breaker is no earth": ({}, ISOLATED | {"breaker"}, [], "door", [], ("not_earthed", "x")),
    "a line carries no earth": (
        {"bays__bay__buses": ["far"]},
        ISOLATED | {"ez"},
        [],
        "door",
        [],
        ("not_earthed", "far"),
    ),
}


@pytest.mark.parametrize(
    ("changes", "closed", "unknown", "target", "named", "verdict"), CASES.values(), ids=CASES
)
def test_what_a_refusal_names(changes, closed, unknown, target, named, verdict):
    panel = Interlocks(yard(**changes), closed, unknown)
    assert panel.verdict(target, target not in closed, named) == verdict


def test_a_position_is_fresh_up_to_its_time_and_a_missing_one_is_unknown():
    panel = Interlocks(yard(devices__door__stale_after_s=2))
    panel.age("door", 0)
    assert panel.judge("door", closes=True).detail == "door is closed already"
    assert panel.judge("db", closes=False).detail == "db is open already"
    panel.replies["door"] = Reply({"position": None, "local": 0})
    assert panel.verdict("door", closes=True) == ("unknown_position", "door")


def test_dead_is_below_5_per_cent_and_a_refusal_keeps_no_figures_of_the_last():
    panel = Interlocks(yard(), ISOLATED)
    panel.replies["vy"].values["voltage_v"] = 20
    assert panel.judge("ey", closes=True)[3:] == (20, 20)
    assert all(map(math.isnan, panel.judge("ey", closes=False)[3:]))


def test_assumed_positions_rehearse_a_later_operation():
    panel = Interlocks(
        yard(devices__db__needs=[{"device": "coupler", "point": "local", "max": 0}]), OPENED - {"coupler"}
    )
    assert panel.verdict("dl", False, assumed={"breaker": True}) == ("under_load", "dl")
    assert panel.verdict("db", True, assumed={"coupler": True}) is None
    operation = panel.tables.arguments.operations[0]
    panel.judge("db", True, assumed={"door": True, "coupler": True, "da": False})
    assert panel.site.network.model.switches[operation.also_closed].name == "coupler"
    assert (panel.verdict("ex", True, assumed={"da": False}), operation.also_closed) == (None, NONE)


def test_a_need_with_no_value_names_its_only_bound():
    panel = Interlocks(yard(devices__db__needs=[{"device": "vx", "point": "voltage_v", "max": 9}]))
    panel.replies["vx"].values["voltage_v"] = None
    assert panel.judge("db", closes=True).detail.endswith("at most 9, and it has no fresh value")


@pytest.mark.parametrize(("count", "ending"), [(5, "4, and the step"), (6, "4 and 1 more, and the step")])
def test_at_most_eight_buses_are_listed(count, ending):
    changes = {f"network__buses__{n}": {"kv": 0.4} for n in range(count)}
    changes |= {
        f"network__switches__to_{n}": {"buses": ["far", str(n)], "closed": True} for n in range(count)
    }
    assert f"y, z, far, 0, 1, 2, 3, {ending}" in Interlocks(yard(**changes)).judge("breaker", False).detail


def test_there_is_no_answer_before_a_step_has_judged():
    panel = Interlocks(yard())
    assert panel.judge("db", closes=True) is None
    panel.tables.ask(Request("db", closes=True), Standing(), panel.replies)
    with pytest.raises(RuntimeError):
        panel.tables.block()


def test_each_step_judges_afresh():
    panel = Interlocks(yard())
    panel.tables.ask(Request("db", closes=True), Standing(tagged=True), panel.replies)
    gear = panel.tables.arguments
    interpreted(judge_operation)(gear, NOW_S)
    gear.parts["tagged"][:] = False
    interpreted(judge_operation)(gear, NOW_S)
    assert gear.operations[["cleared", "interlock", "element"]].tolist() == [(True, Interlock.NONE, NONE)]


def test_a_lines_end_need_not_be_named_but_must_go_dead_if_it_is():
    panel = Interlocks(yard())
    panel.site.network.model.stubs.update(far="z", p="A")
    panel.tables = SwitchingTables(panel.site)
    assert panel.verdict("breaker", False, ["y", "z"]) is None
    assert panel.verdict("breaker", False, ["y", "z", "p"]) == ("wrong_switch", "p")
    assert "de-energise y, z, and the step" in panel.judge("breaker", False, ["y"]).detail


def test_a_need_may_have_a_lower_bound_alone():
    panel = Interlocks(yard(devices__db__needs=[{"device": "vx", "point": "voltage_v", "min": 9}]))
    panel.replies["vx"].values["voltage_v"] = 400
    assert panel.judge("db", closes=True) is None


def test_a_switch_whose_profile_has_no_local_point_is_remote(tmp_path):
    profile = tmp_path / "plain.toml"
    profile.write_text(
        'name = "Plain"\n'
        'points.position = { address = 0, type = "u16" }\n'
        'controls.position = { address = 9, type = "u16", open = 1, closed = 2 }'
    )
    panel = Interlocks(yard(devices__db__profile=str(profile)))
    del panel.replies["db"].values["local"]
    assert panel.judge("db", closes=True) is None


def test_only_a_switch_needs_a_flow_and_a_door_does_not_keep_its_verdict():
    panel = Panel(yard(), ISOLATED - {"door"})
    flow = panel.checker.switching.arguments.operations[0].flow
    assert (panel.judge("coupler", False, ["q", "B"]), flow.rule) == (None, Rule.NO_MODEL)
    assert (panel.judge("door", closes=True), flow.rule) == (None, Rule.NONE)


@pytest.mark.parametrize("tie_is_closed", [False, True])
def test_a_door_may_lock_while_a_loop_is_closed_and_the_tie_is_no_way_round_itself(tie_is_closed):
    moves = {"tie": "closed", "door": "closed", "breaker": "open", "dl": "open"}
    steps = [
        Step(id=name, at_ms=0, until_ms=1000, target=name, to=to, de_energises=[], source=0)
        for name, to in moves.items()
    ]
    assert steps_that_end_loop(on_paper(yard(**RING)).network, {"tie": tie_is_closed}, steps, 0) == steps[1:3]


def test_a_link_that_is_out_of_service_isolates_nothing():
    panel = Interlocks(yard(), ISOLATED)
    assert panel.verdict("ey", closes=True) is None
    panel.site.network.model.open_links.append(Switch("old", ("A", "y"), False))
    panel.tables = SwitchingTables(panel.site)
    assert panel.verdict("ey", closes=True) == ("not_isolated", "utility")


@pytest.mark.parametrize(
    ("rule", "is_unended_tie", "start"),
    [
        (Rule.LOOP, True, "tie would close a loop, and no later step opens it in time"),
        (Rule.LOOP, False, "afterwards, ring: a loop is closed"),
        (Rule.NO_FLOW, True, "afterwards, ring: the power flow"),
    ],
)
def test_only_a_listed_ties_loop_is_put_down_to_its_sequence(rule, is_unended_tie, start):
    finding = Finding(rule, "ring", 0, 0, Policy.REJECT, None)
    assert explain_flow(finding, "tie", is_unended_tie).startswith(start)
