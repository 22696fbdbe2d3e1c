"""Each row: a change to a valid site file, how the sentence must begin, and the mend that it must give."""

import json

import pytest

from tests.operating.support import edge
from tests.site.support import APPROVER, PERMIT, REMOVED, assert_refused, write_files

BATTERY, PV, LOAD = "devices.battery", "devices.pv", "devices.load"
TLS = {"mqtt.url": "mqtts://127.0.0.1", "mqtt.ca_file": "site.toml", "mqtt.cert_file": "site.toml"}


def group(*members, **limits):
    return {"members": list(members), **(limits or {"max_export_kw": 50})}


# The sentence is about the key that was changed: (key, value, what is wrong, the mend).
ONE_KEY = [
    # Misspelt or missing
    ("cycle", 1, "is not a known key", "write cycle_s"),
    ("colour", 1, "is not a known key", "use one of advisors, bays, clock, console, cycle_s"),
    ("grid.max_export_kW", 1, "is not a known key", "write max_export_kw"),
    (f"{PV}.timeout", 1, "is not a known key", "write timeout_s"),
    ("id", REMOVED, "is missing", "add it"),
    ("grid.meter", REMOVED, "is missing", "add it"),
    (f"{BATTERY}.capacity_kwh", REMOVED, "is missing", "a battery needs it"),
    (f"{PV}.max_kw", REMOVED, "is missing", "a pv needs it"),
    (f"{LOAD}.min_kw", REMOVED, "is missing", "a load needs it"),
    # Wrong type or range
    ("id", 7, "is 7", "text in quotes"),
    ("cycle_s", "0,1", "is '0,1'", "a number, without quotes"),
    ("cycle_s", 100, "is 100", "at most 10"),
    ("state_dir", 1, "is not a path", "in quotes"),
    ("clock.has_rtc", "yes", "is 'yes'", "true or false"),
    ("grid", [{"meter": "meter"}], "is [{", "single square brackets"),
    ("grid.max_import_kw", -200, "is -200", "at least 0"),
    ("devices", {}, "is {}", "hold at least one entry"),
    (f"{PV}.max_kw", "150 kW", "is '150 kW'", "without quotes or a unit"),
    (f"{PV}.max_kw", True, "is true", "a number"),
    (f"{PV}.unit", 1.5, "is 1.5", "a whole number"),
    (f"{PV}.timeout_s", 0, "is 0", "more than 0"),
    (f"{PV}.kind", "solar", "is 'solar'", "'meter', 'battery', 'pv', 'load', 'breaker'"),
    (f"{PV}.default_kw", "max", "is not understood", 'or "free"'),
    (f"{PV}.default_kw", 10**400, "is not understood", "a number"),
    (f"{PV}.url", "127.0.0.1:502", "is not an address", '"modbus-tcp://HOST:502"'),
    (f"{PV}.url", "modbus-tcp://127.0.0.1:99999", "is not an address", "HOST:502"),
    (f"{PV}.safe_curve", [], "is []", "hold at least one entry"),
    (f"{LOAD}.stages_kw", -20, "is -20", "a list in square brackets"),
    (f"{LOAD}.stages_kw", [-20] * 9, "is [-20", "hold at most 8 entries"),
    # Missing files
    ("mqtt.ca_file", "ca.pem", "names ", "put the file there or correct the path"),
    (f"{PV}.profile", "profiles/sun.toml", "names ", "put the file there or correct the path"),
    (f"{PV}.profile", "simulated-invertor", "is neither a file nor", "write simulated-inverter"),
    (f"{PV}.profile", 3, "is not a path or a name", "in quotes"),
    # Contradictions
    ("id", "a/b", "is not a usable id", "without /, + or #"),
    ("mqtt.url", "mqtt://broker.invalid", "is plain MQTT to another host", "allow_plaintext = true"),
    ("mqtt.ca_file", "site.toml", "would go unused", "make the url mqtts://"),
    ("trust.max_hold_s", 10, "is below max_permit_s (900)", "raise it"),
    ("trust.approvals_needed", 2, "exceeds the ids with the role approver", "add keys"),
    ("trust.root_threshold", 2, "exceeds the ids with the role root", "add keys"),
    ("trust.keys", [APPROVER], 'has no key with role = "permit"', "add one"),
    ("trust.keys", [PERMIT], 'has no key with role = "approver"', "add one"),
    ("grid.meter", "metre", 'names "metre", which is not a meter', "write meter"),
    ("grid.meter", "pv", 'names "pv", which is not a meter', "meter"),
    ("grid.max_import_kw", 30, "is 30, but at their safe values the devices could reach 40", "the limit"),
    ("groups.grid", group("pv"), "is reserved", "choose another id"),
    ("groups.pv", group("battery"), "is also the id of a device", "choose another id"),
    ("groups.dc", {"members": ["pv"]}, "limits nothing", "add max_export_kw"),
    (f"{PV}.capacity_kwh", 5, "does not apply to a pv", "remove it"),
    (f"{PV}.min_kw", -5, "is not 0", "make it 0"),
    (f"{PV}.max_kw", -150, "is below 0", "negate it"),
    (f"{PV}.max_kw", 0, "is not above min_kw", "true rating"),
    (f"{PV}.max_kw", 400, "does not fit the profile's i16 register", "scale of [controls.p_kw]"),
    (f"{PV}.max_kva", 100, "is below the 150 kW rating", "raise it"),
    (f"{PV}.default_kw", 151, "has 151, which is outside the rating", "from 0 to 150"),
    (f"{PV}.stale_after_s", 0.6, "cannot outlast one lost reply", "at least 0.7"),
    (f"{PV}.safe_curve", [[1, 1], [2, 0]], "is incomplete", "start it at [0, 1.0]"),
    (f"{PV}.safe_curve", [[0, 1], [2, 0.5]], "is incomplete", "end it on share 0"),
    (f"{PV}.safe_curve", [[0, 1], [2, 0.5], [1, 0]], "turns back", "its times rise"),
    (f"{PV}.safe_curve", [[0, 0.5], [1, 0.8], [2, 0]], "turns back", "its shares fall"),
    (f"{BATTERY}.min_kw", 100, "is above 0", "negate it"),
    (f"{BATTERY}.min_soc_pct", 95, "is not below max_soc_pct (90)", "lower it"),
    (f"{BATTERY}.safe_kw", 101, "has 101, which is outside the rating", "from -100 to 100"),
    (f"{BATTERY}.default_kw", "free", 'is "free", which a battery cannot be', "give a number"),
    (f"{LOAD}.max_kw", 10, "is above 0", "0 or negative"),
    (f"{LOAD}.safe_kw", -10, "would shed the load with no permit", "make it -40"),
    (f"{LOAD}.stages_kw", [-50], "has -50, which is outside the rating", "from -40 to -10"),
]

# The sentence is about another key, or an entry of a list: (changes, how it begins, the mend).
ACROSS_KEYS = [
    ({f"{PV}.max_kw": REMOVED, f"{PV}.max_kv": 150}, f"{PV}.max_kv is not a known key", "write max_k"),
    ({"mqtt.url": REMOVED, "mqtt.uri": "mqtt://localhost"}, "mqtt.uri is not a known key", "write url"),
    ({"trust.keys": [APPROVER, PERMIT | {"rol": 1}]}, "trust.keys[1].rol is not a known key", "write role"),
    ({"trust.keys": [PERMIT | {"public_key": "bb"}]}, "trust.keys[0].public_key is not an Ed25519", "64 hex"),
    ({"trust.keys": [PERMIT | {"id": ""}]}, "trust.keys[0].id is ''", "at least one character"),
    (
        {"trust.keys": [PERMIT, PERMIT | {"id": "b"}]},
        "trust.keys[1].public_key is listed twice",
        "its own key",
    ),
    ({"trust.keys": [PERMIT, APPROVER | {"id": "plane"}]}, "trust.keys[1].id has two roles", "its own id"),
    (TLS, "mqtt.key_file is missing", "mutual TLS"),
    (TLS | {"mqtt.key_file": "site.toml"}, "is of no use as mqtt.ca_file", "PEM certificate"),
    ({"devices.meter": REMOVED}, 'grid.meter names "meter"', 'add a device with kind = "meter"'),
    ({f"{PV}.safe_kw": 130}, "grid.max_export_kw is 120, but", "their safe_kw"),
    ({f"{PV}.safe_kw": 60, "groups.dc": group("pv")}, "groups.dc.max_export_kw is 50, but", "their safe_kw"),
    ({"groups.dc": group("batery")}, 'groups.dc.members names "batery"', "write battery"),
    (
        {"groups.a": group("pv"), "groups.b": group("pv")},
        'groups.b.members names "pv", which is in a',
        "once",
    ),
    (
        {"groups.a": group("b"), "groups.b": group("a")},
        'groups.b.members puts "a" inside itself',
        "remove it",
    ),
    ({"groups.a\nb": group("pv")}, r"groups.a\nb is not a usable id", "printable"),
    ({f"{PV}.safe_curve": [0, 1]}, f"{PV}.safe_curve[0] is not a pair", "[seconds, share]"),
    ({f"{PV}.max_kvar": 50}, f"{PV}.profile has no [controls.q_kvar]", "add it there"),
    (
        {f"{LOAD}.stages_kw": [-20], f"{LOAD}.default_kw": -30},
        f"{LOAD}.default_kw falls between",
        "stages_kw",
    ),
    ({f"{PV}.url": "modbus-tcp://127.0.0.1:2"}, f"{PV} would write register 10 of {BATTERY}", "url or unit"),
    (
        {f"{PV}.url": "modbus-tcp://127.0.0.1:1", f"{PV}.timeout_s": 3, "devices.meter.stale_after_s": 1.5},
        "devices.meter.stale_after_s cannot outlast one lost reply",
        "at least 3.2",
    ),
]


@pytest.mark.parametrize(
    ("key", "value", "wrong", "mend"), ONE_KEY, ids=[f"{row[0]} {row[2]}" for row in ONE_KEY]
)
def test_one_wrong_key(tmp_path, key, value, wrong, mend):
    site_path = write_files(tmp_path, {key: value})
    assert_refused(site_path, site_path, f"{key} {wrong}", mend)


@pytest.mark.parametrize(("changes", "complaint", "mend"), ACROSS_KEYS, ids=[row[1] for row in ACROSS_KEYS])
def test_keys_that_do_not_go_together(tmp_path, changes, complaint, mend):
    site_path = write_files(tmp_path, changes)
    assert_refused(site_path, site_path, complaint, mend)


def test_json_carries_the_same_sentence(tmp_path):
    result = edge("check", write_files(tmp_path, {"cycle": 1}), "--json")
    assert result.exit_code == 2
    assert json.loads(result.stdout) == {"ok": False, "error": result.stderr.removeprefix("Error: ").strip()}
