"""Each rule at its boundary, and what its refusal names."""

import pandapower
import pytest

from tests.switching.support import BETWEEN, FAULTY, NOW_S, Panel
from tests.switching.yard import BATTERY, NORMALLY_CLOSED, yard

FEEDER = ["y", "z", "far"]
OPENED = NORMALLY_CLOSED - {"breaker"}
ISOLATED = OPENED - {"da", "dl"}
EARTHED = ISOLATED | {"ex", "ey"}
UNLOCKED = EARTHED - {"door"}

CASES = {
    "a breaker under load": (NORMALLY_CLOSED, "breaker", FEEDER, None),
    "the wrong breaker": (NORMALLY_CLOSED, "coupler", FEEDER, ("wrong_switch", "B")),
    "a disconnector under load": (NORMALLY_CLOSED, "dl", ["z", "far"], ("under_load", "dl")),
    "a busbar transfer": (NORMALLY_CLOSED, "db", [], None),
    "a transfer with the coupler open": (NORMALLY_CLOSED - {"coupler"}, "db", [], ("under_load", "db")),
    "a stub up to the open breaker": (OPENED, "da", ["x"], None),
    "a stub that is not named": (OPENED, "da", [], ("wrong_switch", "x")),
    "earthing what is live": (OPENED, "ex", [], ("live", "utility")),
    "earthing behind a breaker alone": (OPENED, "ey", [], ("not_isolated", "utility")),
    "earthing what is isolated": (ISOLATED, "ey", [], None),
    "closing towards an earth beyond the breaker": (
        ISOLATED | {"ey"},
        "da",
        [],
        ("closing_onto_earth", "ey"),
    ),
    "unlocking a bay that is half earthed": (ISOLATED | {"ex"}, "door", [], ("not_earthed", "y")),
    "unlocking an earthed bay": (EARTHED, "door", [], None),
    "lifting the earth of an unlocked bay": (UNLOCKED, "ey", [], ("bay_unlocked", "door")),
    "energising an unlocked bay": (ISOLATED - {"door"}, "da", [], ("bay_unlocked", "door")),
    "locking a live bay": (NORMALLY_CLOSED - {"door"}, "door", [], None),
}


@pytest.fixture(scope="module")
def _panel():
    return Panel(yard())


@pytest.fixture
def panel(_panel):
    _panel.set(NORMALLY_CLOSED)
    return _panel


@pytest.mark.parametrize(("closed", "target", "named", "verdict"), CASES.values(), ids=CASES)
def test_the_five_preventions(panel, closed, target, named, verdict):
    panel.set(closed)
    assert panel.verdict(target, target not in closed, named) == verdict


def test_a_wrong_switch_is_told_what_it_would_have_done(panel):
    assert panel.judge("breaker", False, ["y", "z"]).detail == (
        "it would de-energise y, z, far, and the step does not name far"
    )
    assert panel.judge("db", True, ["x"]).detail == "it would de-energise no bus, and the step names x"


@pytest.mark.parametrize(
    ("changes", "source"),
    [
        ({"devices__store": {**BATTERY, "bus": "far"}}, "store"),
        ({"devices__roof": {"kind": "pv", "max_kw": 10, "bus": "far"}}, "roof"),
        ({"network__generators__diesel": {"bus": "far", "p_kw": 0}}, "diesel"),
        ({"network__boundaries": ["far"]}, "far"),
        ({"devices__pump": {"kind": "load", "min_kw": -10, "bus": "far"}}, None),
    ],
)
def test_whatever_could_feed_in_bars_earthing(changes, source):
    block = Panel(yard(**changes), ISOLATED).judge("ez", True)
    assert (block is None) if source is None else (block.rule.name == "LIVE" and source in block.element)


def test_an_open_switch_that_nobody_watches_is_no_isolation():
    panel = Panel(yard(network__switches__link={"buses": ["B", "far"], "closed": False}), ISOLATED)
    assert panel.verdict("ez", True) == ("not_isolated", "utility")
    panel.set(NORMALLY_CLOSED)
    assert panel.verdict("breaker", False, FEEDER) is None


@pytest.mark.parametrize(
    "changes",
    [
        {"network__shunts__bank": {"bus": "x", "q_kvar": 5}},
        {"network__loads__heater": {"bus": "x", "p_kw": -1}},
        {"devices__pump": {"kind": "load", "min_kw": -10, "bus": "x"}},
    ],
)
def test_a_stub_is_not_bare_if_anything_hangs_on_it(changes):
    assert Panel(yard(**changes), OPENED).verdict("da", False, ["x"]) == ("under_load", "da")


@pytest.mark.parametrize("kind", ["breaker", "disconnector"])
def test_a_stub_is_not_bare_if_a_closed_switch_leads_from_it_to_a_loose_end(kind):
    tables = yard(network__buses__out={"kv": 0.4}, devices__outgoing={"kind": kind, "buses": ["x", "out"]})
    assert Panel(tables, OPENED | {"outgoing"}).verdict("da", False, ["x", "out"]) == ("under_load", "da")
    assert Panel(tables, OPENED).verdict("da", False, ["x"]) is None


def test_a_step_need_not_name_the_end_of_a_file_s_line(tmp_path):
    net = pandapower.create_empty_network()
    pandapower.create_buses(net, 2, vn_kv=0.4)
    pandapower.create_ext_grid(net, 0)
    pandapower.create_line(net, 0, 1, 0.1, "NAYY 4x150 SE")
    pandapower.create_switch(net, 0, 0, "l")
    pandapower.to_json(net, tmp_path / "net.json")
    site = {"id": "depot", "grid": {"meter": "meter"}, "network": {"file": str(tmp_path / "net.json")}}
    site["devices"] = {"meter": {"kind": "meter"}, "q": {"kind": "breaker", "switch": 0}}
    panel = Panel(site, {"q"})
    assert panel.verdict("q", False, ["1"]) is None
    assert panel.verdict("q", False, []) == ("wrong_switch", "1")


@pytest.mark.parametrize(
    ("voltage_v", "rule"),
    [(19.9, None), (20.0, "voltage_present"), (-400.0, "voltage_present"), (None, "no_voltage_reading")],
)
def test_earthing_needs_no_voltage(panel, voltage_v, rule):
    panel.set(ISOLATED)
    panel.replies["vy"].values["voltage_v"] = voltage_v
    assert panel.verdict("ey", True) == (rule and (rule, "ey"))
    panel.set(EARTHED)
    panel.replies["vy"].values["voltage_v"] = voltage_v
    assert panel.verdict("ey", False) is None


def test_earthing_needs_a_meter_and_a_fresh_reading_of_it(panel):
    panel.set(ISOLATED)
    panel.age("vy", 0)
    assert panel.verdict("ey", True) is None
    panel.age("vy", 0.001)
    assert panel.verdict("ey", True) == ("no_voltage_reading", "ey")
    unmetered = Panel(yard(devices__ey={"kind": "earthing_switch", "bus": "y"}), ISOLATED)
    assert unmetered.verdict("ey", True) == ("no_voltage_reading", "ey")


@pytest.mark.parametrize(
    ("position", "words"), [(BETWEEN, "between positions"), (FAULTY, "faulty"), (None, "without a fresh")]
)
def test_a_position_in_doubt_is_named(panel, position, words):
    panel.replies["db"].values["position"] = position
    block = panel.judge("breaker", False, FEEDER)
    assert (block.rule.name, block.element) == ("UNKNOWN_POSITION", "db")
    assert words in block.detail


def test_a_tag_local_mode_a_spent_permit_or_nothing_to_do_blocks(panel):
    assert panel.verdict("breaker", False, FEEDER, tagged=True) == ("tagged", "breaker")
    assert panel.verdict("breaker", False, FEEDER, operations_left=0) == ("permit_operations", "breaker")
    assert panel.verdict("breaker", False, FEEDER, operations_left=2**40) is None
    assert panel.verdict("breaker", True) == ("already_there", "breaker")
    for local in (1.0, None):
        panel.replies["breaker"].values["local"] = local
        assert panel.verdict("breaker", False, FEEDER) == ("local_mode", "breaker")
    assert panel.verdict("db", True) is None


def test_the_site_s_own_conditions():
    needs = [
        {"to": "closed", "device": "coupler", "position": "closed"},
        {"to": "open", "device": "vz", "point": "current_a", "min": 1, "max": 10},
        {"device": "vx", "point": "voltage_v", "max": 440},
    ]
    panel = Panel(yard(devices__breaker__needs=needs), OPENED)
    assert panel.verdict("breaker", True) is None
    panel.set(OPENED - {"coupler"})
    assert panel.judge("breaker", True).detail == "the site needs coupler to be closed"

    panel.set(NORMALLY_CLOSED - {"coupler"})
    for current_a, complaint in (
        (None, "at least 1, and it has no fresh value"),
        (0.9, "at least 1, and it is 0.9"),
        (10.1, "at most 10, and it is 10.1"),
        (1, None),
        (10, None),
    ):
        panel.replies["vz"].values["current_a"] = current_a
        block = panel.judge("breaker", False, FEEDER)
        assert (block and block.detail) == (complaint and f"the site needs current_a of vz to be {complaint}")
    panel.age("vx", 0.001)
    assert panel.verdict("breaker", False, FEEDER) == ("site_condition", "vx")
    assert panel.verdict("coupler", True) is None


@pytest.mark.parametrize(
    ("key", "rule_to_open", "rule_to_close"),
    [
        ("min_on_s", "min_on_time", None),
        ("min_off_s", None, "min_off_time"),
        ("min_interval_s", "min_interval", "min_interval"),
    ],
)
def test_a_switch_rests_between_moves(key, rule_to_open, rule_to_close):
    panel = Panel(yard(**{f"devices__breaker__{key}": 60}))
    for closed, named, rule in ((NORMALLY_CLOSED, FEEDER, rule_to_open), (OPENED, [], rule_to_close)):
        panel.set(closed)
        move = "breaker", "breaker" not in closed, named
        assert panel.verdict(*move, changed_s=NOW_S - 59.9) == (rule and (rule, "breaker"))
        assert panel.verdict(*move, changed_s=NOW_S - 60) is None


def test_operations_a_day():
    panel = Panel(yard(devices__breaker__max_operations_per_day=3))
    assert panel.judge("breaker", False, FEEDER, operations_today=2) is None
    block = panel.judge("breaker", False, FEEDER, operations_today=3)
    assert (block.rule.name, block.limit, block.value) == ("OPERATIONS", 3, 4)
