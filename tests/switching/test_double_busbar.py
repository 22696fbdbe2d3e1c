"""Every state and operation of the yard, against an independent graph search."""

import math
import random
from collections import Counter
from itertools import compress, product

import pytest

from tests.switching.rules import Rules
from tests.switching.support import BETWEEN, FAULTY, Panel
from tests.switching.yard import BUSES, GEAR, yard

STATES = [frozenset(compress(GEAR, bits)) for bits in product((0, 1), repeat=len(GEAR))]
FEEDERS = {"a load beyond the bay": ({}, ()), "a battery too": ({"devices__battery__bus": "far"}, ("far",))}
TOPOLOGY_RULES = {"under_load", "closing_onto_earth", "bay_unlocked", "live", "not_isolated", "not_earthed"}


@pytest.fixture(scope="module", params=FEEDERS.values(), ids=FEEDERS)
def panel_and_rules(request):
    changes, infeeds = request.param
    return Panel(yard(**changes)), Rules(infeeds)


def test_every_operation_in_every_state(panel_and_rules):
    panel, rules = panel_and_rules
    seen, chance = Counter(), random.Random(1)
    for closed in STATES:
        panel.set(closed)
        for target in GEAR:
            broken, named = rules.broken(closed, target), rules.de_energised(closed, target)
            block = panel.judge(target, target not in closed, named)
            rule = block and block.rule.name.lower()
            assert rule in (broken or {None}), (sorted(closed), target)
            seen[rule] += 1
            if block is None and chance.random() < 0.2:
                slip = chance.choice(BUSES)
                block = panel.judge(target, target not in closed, named ^ {slip})
                assert (block.rule.name, block.element) == ("WRONG_SWITCH", slip), (sorted(closed), target)
    assert seen.keys() == {None, *TOPOLOGY_RULES}


def test_a_position_in_doubt_blocks_all_that_it_bears_on_and_nothing_else(panel_and_rules):
    panel, rules = panel_and_rules
    seen, chance = Counter(), random.Random(2)
    for closed in chance.sample(STATES, 600):
        unknown = set(chance.sample(GEAR, chance.choice((1, 1, 2, 3))))
        panel.set(closed)
        for name in sorted(unknown):
            if (doubt := chance.choice((BETWEEN, FAULTY, None, math.nan, 2.5, "stale"))) == "stale":
                panel.age(name, 0.001)
            else:
                panel.replies[name].values["position"] = doubt
        for target in GEAR:
            block = panel.judge(target, target not in closed, rules.de_energised(closed - unknown, target))
            case = sorted(closed), unknown, target, block
            assert (block is None) == rules.allows_despite(closed - unknown, unknown, target), case
            if block and block.rule.name == "UNKNOWN_POSITION":
                assert block.element in unknown, case
            elif block:
                assert rules.broken(closed - unknown, target), case
            seen[block is None] += 1
    assert min(seen[True], seen[False]) > 500
