"""Each row: changes to a valid site with a network, how the sentence must begin, and its mend."""

import pytest

from tests.site.support import CABLE, HEAT, REMOVED, assert_refused, device, write_feeder, write_files

T1, CABLE_KEY, HEAT_KEY = "network.transformers.t1", "network.lines.cable", "network.heat.t1"
SPARE = {"network.buses.spare.kv": 0.4, "network.lines.spare": {"buses": ["lv", "spare"], **CABLE}}

# The sentence is about the key that was changed: (key, value, what is wrong, the mend).
ONE_KEY = [
    (f"{CABLE_KEY}.buses", ["c", "Farr"], 'names "Farr", which is not a bus', "write far"),
    (f"{CABLE_KEY}.buses", ["c", "mv"], "joins 0.4 kV to 20 kV", "put a transformer between"),
    (f"{CABLE_KEY}.buses", ["c", "c"], 'names "c" twice', "the bus at each end"),
    (f"{CABLE_KEY}.buses", "c", "is not a pair", '["one bus", "the other"]'),
    (f"{CABLE_KEY}.length", 1, "is not a known key", "write length_km"),
    (f"{CABLE_KEY}.length_km", 0, "is 0", "at least"),
    (f"{T1}.buses", ["lv", "mv"], "has the low-voltage bus first", "swap them"),
    (f"{T1}.rated_kv", [20, 0.23], "has 0.23 for a bus of 0.4 kV", "line to line"),
    (f"{T1}.load_loss_kw", 4600, "is 4600, more than impedance_pct (4) of rating_kva (400)", "not in W"),
    (f"{T1}.impedance_pct", 0.04, "is 0.04", "at least 0.5"),
    ("network.buses.mv.kv", 20_000, "is 20000", "at most 1200"),
    ("network.buses.mv.kv", REMOVED, "is missing", "add it"),
    ("network.sources", REMOVED, "is missing", "where the grid connects"),
    ("network.sources.utility.bus", "hv", 'names "hv"', "use one of a, b, c, far, lv, mv"),
    ("network.loads.office.p_kw", 60, "is above 0", "negate it"),
    ("network.loads.cable", {"bus": "lv", "p_kw": -1}, f"has the same id as {CABLE_KEY}", "another id"),
    (
        "network.switches.q1",
        {"buses": ["a", "b"], "closed": False},
        "has the same id as devices.q1",
        "another",
    ),
    ("network.min_voltage_pu", 1.08, "is not below max_voltage_pu", "lower it"),
    ("network.max_voltage_pu", 107, "is 107", "at most 1.5"),
    ("network.boundaries", ["fra"], 'names "fra"', "write far"),
    ("network.ties", ["e1"], 'names "e1", which is not a breaker or disconnector', "d1, d2, q1"),
    ("network.max_loop_s", 5, "would go unused", "list the ties"),
    ("network.file", "feeder.json", "names ", "put the file there"),
    ("network.heat", {"cable": HEAT}, 'names "cable", which is not a transformer', "use t1"),
    ("network", {}, "has no buses", "or a file"),
    ("devices.pv.bus", REMOVED, "is missing", "with a network a pv needs it"),
    ("devices.pv.bus", "fr", 'names "fr"', "write far"),
    ("devices.pv.droop_pct", 5, "needs the frequency", "add a [frequency] table"),
    ("devices.pv.replaces", "sgen 0", "names a row of a pandapower file", "add network.file"),
    ("devices.pv.travel_s", 5, "does not apply to a pv", "remove it"),
    ("devices.e1.buses", ["a", "b"], "does not apply to an earthing_switch", "remove it"),
    ("devices.e1.bus", REMOVED, "is missing", "an earthing_switch needs it"),
    ("devices.e1.voltage_meter", "q1", 'names "q1", which is not a meter', "meter, vt"),
    ("devices.e1.voltage_meter", "meter", 'names "meter", which does not measure the bus', 'bus = "b"'),
    ("devices.q1.buses", REMOVED, "is missing", "the two that it joins"),
    ("devices.q1.buses", ["a", "mv"], "joins 0.4 kV to 20 kV", "correct a bus"),
    ("devices.q1.profile", "inverter.toml", "has no [points.position]", "add it there"),
    ("devices.vt.branch", "cabel", 'names "cabel"', "write cable"),
    ("bays.feeder.buses", ["bb"], 'names "bb"', "write b"),
    ("bays.feeder.door", REMOVED, "is missing", "entry_not_covered = true"),
    ("bays.feeder.door", "q1", 'names "q1", which is not a door_lock', "door"),
    ("bays.feeder.entry_not_covered", True, "is true, but the bay has a door", "remove one"),
    ("trust.switching_approvals_needed", 2, "exceeds the ids with the role approver", "add keys"),
]

# (the condition, the rest of the key and what is wrong, the mend)
CONDITIONS = [
    ({"device": "dor", "position": "open"}, 'device names "dor"', "write door"),
    ({"device": "q1", "position": "open"}, "device names the switch itself", "another device"),
    ({"device": "pv", "position": "open"}, "position is asked of a pv", "use point"),
    ({"device": "pv"}, "position is missing", "a point with min or max"),
    ({"device": "pv", "point": "kw", "max": 1}, 'point names "kw", which is not a point of pv', "write p_kw"),
    ({"device": "pv", "point": "p_kw"}, "point has no bound", "add min or max"),
    ({"device": "pv", "point": "p_kw", "min": 2, "max": 1}, "min is above max", "lower it"),
    ({"device": "d1", "position": "open", "min": 0}, "min does not go with position", "of its own"),
    ({"device": "d1", "postion": "open"}, "postion is not a known key", "write position"),
]

ACROSS_KEYS = [
    *(({key: value}, f"{key} {wrong}", mend) for key, value, wrong, mend in ONE_KEY),
    *(
        ({"devices.q1.needs": [need]}, f"devices.q1.needs[0].{wrong}", mend)
        for need, wrong, mend in CONDITIONS
    ),
    (
        {**SPARE, "devices.tie": device("breaker", 20, buses=["spare", "far"])},
        "network has a standing loop, which spare closes with tie, cable, d2, q1, d1",
        'give one of tie, d2, q1, d1 normally = "open"',
    ),
    (
        {"network.lines.twin": {"buses": ["far", "c"], **CABLE}},
        "network has a standing loop, which twin closes with cable",
        "open it with a switch",
    ),
    (
        {"network.sources.second.bus": "lv"},
        "network has a standing loop, which t1 closes with second, utility",
        "open it",
    ),
    ({"network.sources.second.bus": "mv"}, "network has a standing loop, which second closes", "open it"),
    ({"network.lines": REMOVED}, 'devices.pv.bus names "far", which no source can reach', "add the line"),
    (
        {"network.buses.far.min_voltage_pu": 1.08},
        "network.buses.far allows no voltage",
        "below max_voltage_pu",
    ),
    ({"network.buses": {"a/b": {"kv": 1}}}, "network.buses.a/b is not a usable id", "without /"),
    (
        {"network.generators.roof": {"bus": "lv", "p_kw": -5}},
        "network.generators.roof.p_kw is below",
        "negate",
    ),
    (
        {"network.buses.lv.kv": 400},
        f'{T1}.buses has the low-voltage bus first, "mv" at 20 kV before "lv" at 400 kV',
        "in kV, not in V",
    ),
    (
        {f"{T1}.rating_kva": 0.4},
        f"{T1}.load_loss_kw is 4.6, more than impedance_pct (4) of rating_kva (0.4)",
        "not in MVA",
    ),
    (
        {"devices.q1.buses": REMOVED, "devices.q1.switch": 3},
        "devices.q1.switch names a row of a pandapower file, and the network has none",
        "add network.file, or give buses",
    ),
    (
        {"devices.tie": device("breaker", 20, buses=["c", "far"])},
        "network has a standing loop, which cable closes with tie",
        'give tie normally = "open"',
    ),
    ({f"{T1}.tap": 2}, f"{T1}.tap_step_pct is missing or 0", "give the step"),
    ({f"{T1}.tap": 19, f"{T1}.tap_step_pct": 2}, f"{T1}.tap moves the ratio", "from the neutral tap"),
    ({HEAT_KEY: HEAT | {"cooling": "OFAF"}}, f"{HEAT_KEY}.cooling is 'OFAF'", "'ONAN' or 'ONAF'"),
    ({HEAT_KEY: HEAT | {"oil_time_s": 180}}, f"{HEAT_KEY}.oil_time_s is 180", "at least 600"),
    ({HEAT_KEY: HEAT | {"max_top_oil_c": 50}}, f"{HEAT_KEY}.max_top_oil_c is passed with no load", "a rise"),
    ({HEAT_KEY: HEAT | {"sensor": "pv"}}, f'{HEAT_KEY}.sensor names "pv", which is not a meter', "vt"),
    ({HEAT_KEY: HEAT | {"sensor": "vt"}}, f'{HEAT_KEY}.sensor names "vt", whose profile has neither', "add"),
    ({"grid": REMOVED}, "network is tied to the grid meter", "add a [grid] table"),
    ({"frequency.nominal_hz": 60, "network.nominal_hz": 50}, "network.nominal_hz is not freq", "the same"),
    ({"devices.vt.branch": "cable"}, 'devices.vt.bus is "b", no end of cable', '"c" or "far"'),
    (
        {"devices.vt.branch": "t1", "devices.vt.profile": "inverter.toml"},
        "devices.vt.profile has no",
        "add it",
    ),
    ({"devices.vt.profile": "inverter.toml"}, 'devices.e1.voltage_meter names "vt", whose profile', "add it"),
    ({"devices.q1.switch": 3}, "devices.q1.buses is also given by switch", "remove one"),
    (
        {"devices.q1.url": "modbus-tcp://127.0.0.1:5"},
        "devices.q1 would write register 104 of devices.d1",
        "unit",
    ),
    ({"bays.feeder": REMOVED}, "devices.door guards no bay", 'door = "door"'),
    ({"bays.next": {"buses": ["c"], "door": "door"}}, "bays.next.door is the door of bays.feeder", "one bay"),
    (
        {f"network.buses.n{index}.kv": 1 for index in range(4091)},
        "network has 4,097 buses, and the limit is 4,096",
        "only the feeders",
    ),
]

WITHOUT_A_NETWORK = [
    ({"devices.pv.bus": "lv"}, "devices.pv.bus needs a network", "add a [network] table"),
    ({"devices.q1": device("breaker", 9, buses=["a", "b"])}, "devices.q1 is a breaker, whose", "[network]"),
    ({"bays.one": {"buses": ["a"], "entry_not_covered": True}}, "bays.one needs a network", "[network]"),
    ({"frequency": {}}, "devices.meter.profile has no [points.frequency_hz]", "add it there"),
    ({"frequency": {}, "grid": REMOVED}, "frequency is read from the grid meter", "add a [grid] table"),
    ({"max_moving": 0}, "max_moving is 0", "at least 1"),
    ({"devices.meter.min_on_s": 5}, "devices.meter.min_on_s does not apply to a meter", "remove it"),
]


@pytest.mark.parametrize(("changes", "complaint", "mend"), ACROSS_KEYS, ids=[row[1] for row in ACROSS_KEYS])
def test_with_a_network(tmp_path, changes, complaint, mend):
    site_path = write_feeder(tmp_path, changes)
    assert_refused(site_path, site_path, complaint, mend)


@pytest.mark.parametrize(("changes", "complaint", "mend"), WITHOUT_A_NETWORK)
def test_without_a_network(tmp_path, changes, complaint, mend):
    site_path = write_files(tmp_path, changes)
    assert_refused(site_path, site_path, complaint, mend)


@pytest.mark.parametrize(
    ("points", "meter", "complaint"),
    [
        ('points.voltage_v = { address = 0, type = "u16" }', "meter", "has no [points.p_kw], which the grid"),
        ("points = {}", "vt", "has no points"),
    ],
)
def test_a_meter_that_reads_too_little(tmp_path, points, meter, complaint):
    (tmp_path / "thin.toml").write_text(f'name = "Thin"\n{points}')
    site_path = write_feeder(tmp_path, {f"devices.{meter}.profile": "thin.toml"})
    assert_refused(site_path, site_path, f"devices.{meter}.profile {complaint}", "add")


def test_a_meter_on_a_branch_needs_its_power(tmp_path):
    (tmp_path / "clamp.toml").write_text('name = "Clamp"\npoints.current_a = { address = 0, type = "u16" }')
    clamp = device("meter", 20, profile="clamp.toml", bus="c", branch="cable")
    site_path = write_feeder(tmp_path, {"devices.clamp": clamp})
    complaint = "devices.clamp.profile has no [points.p_kw], which tells the direction of the current"
    assert_refused(site_path, site_path, complaint, "positive toward the grid")
