"""What `edge check` says of a valid network: its gaps, and its safe values."""

import pytest

from tests.operating.support import edge_json
from tests.site.support import FULL_PROFILE, HEAT, REMOVED, assert_refused, device, write_feeder

GIVING = "network is past a limit with the devices giving all that their safe values allow: "
TAKING = GIVING.replace("giving", "taking")


def load(min_kw, bus):
    return {"devices.load": device("load", 20, bus=bus, min_kw=min_kw)}


def network_warnings(tmp_path, changes):
    (tmp_path / "remote.toml").write_text(FULL_PROFILE.replace("points.local", "points.other"))
    for name, lacks in (("vt", "current_a"), ("ct", "voltage_v")):
        (tmp_path / f"{name}.toml").write_text(FULL_PROFILE.replace(lacks, "other"))
    changes = {"devices.vt.profile": "vt.toml"} | changes
    reversion, *warnings = edge_json("check", write_feeder(tmp_path, changes))["warnings"]
    assert reversion.startswith("No reversion timer")
    return warnings


@pytest.mark.parametrize(
    ("changes", "start"),
    [
        ({"bays.busbar": REMOVED}, "Nothing keeps people from d1 while live"),
        ({"devices.e1.voltage_meter": REMOVED}, "Without a voltage_meter, no step can close e1"),
        ({"devices.q1.profile": "remote.toml"}, "Local mode is not seen on q1:"),
        (
            {"devices.q1.normally": "open"},
            "With the switches in their normal positions, no source reaches pv.",
        ),
        ({"network.lines.cable.max_current_a": REMOVED}, "No current limit is held on cable"),
        (
            {"devices.meter.profile": "ct.toml", "devices.vt": REMOVED, "devices.e1": REMOVED},
            "No meter has both",
        ),
        ({"devices.meter.bus": REMOVED}, "The voltage_v of meter is ignored"),
        ({"devices.m": device("meter", 20, profile="vt.toml")}, "The voltage_v of m is ignored"),
        ({"devices.m": device("meter", 20, profile="ct.toml")}, "The current_a of m is ignored"),
        ({"devices.m": device("meter", 20, bus="c")}, "The current_a of m is ignored"),
        (
            {"network.loads.office.p_kw": -450, **load(-20, "lv")},
            "With its typical loads and every device at zero, t1 carries 114.",
        ),
    ],
)
def test_each_gap_has_its_warning(tmp_path, changes, start):
    (warning,) = network_warnings(tmp_path, changes)
    assert warning.startswith(start)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"devices.m": device("meter", 20, bus="c", branch="cable")},
        {
            "devices.m": device("meter", 20, bus="c"),
            "devices.q1.needs": [{"device": "m", "point": "current_a", "max": 5}],
        },
        {"devices.pv.safe_kw": 120, "network.buses.far.max_voltage_pu": 1.035},
        {**load(-360, "lv"), "network.heat.t1": HEAT | {"ambient_c": 20}},
    ],
)
def test_a_covered_site_with_sound_safe_values_has_no_warning(tmp_path, changes):
    assert network_warnings(tmp_path, changes) == []


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        (
            {"devices.pv.safe_kw": 120, "network.buses.far.max_voltage_pu": 1.02},
            GIVING + "bus far is at 1.03",
        ),
        (  # a load on the same bus may be off
            {"devices.pv.safe_kw": 120, "network.buses.far.max_voltage_pu": 1.02, **load(-120, "far")},
            GIVING + "bus far",
        ),
        ({"devices.pv.safe_kw": 100, **load(-190, "far")}, TAKING + "cable carries 10"),  # and the sun down
        ({**load(-150, "far"), "network.min_voltage_pu": 0.96}, TAKING + "bus far is at 0.95"),
        (load(-360, "lv"), TAKING + "t1 carries 106."),
        ({**load(-360, "lv"), "network.heat.t1": HEAT}, TAKING + "the hot spot of t1 reaches 125."),
        (load(-9000, "far"), TAKING + "the power flow has no solution"),
    ],
)
def test_safe_values_that_pass_a_network_limit_fail_the_site(tmp_path, changes, complaint):
    site_path = write_feeder(tmp_path, changes)
    assert_refused(site_path, site_path, complaint, "safe_kw")


def test_loads_in_watts_fail_the_site(tmp_path):
    site_path = write_feeder(tmp_path, {"network.loads.office.p_kw": -60_000})
    assert_refused(site_path, site_path, "network cannot carry even its typical loads", "check the units")
