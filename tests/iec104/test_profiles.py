import re
import tomllib
from pathlib import Path

import pytest

from tests.iec104.support import PLANT, with_control, write_profile
from tests.operating.support import edge_json
from tests.site.support import REMOVED, assert_refused, write_feeder, write_files

POWER = PLANT["points"]["p_kw"]
PV = {"kind": "pv", "max_kw": 100, "profile": "rtu.toml", "url": "iec104://127.0.0.1"}


def site_with(folder, tables=PLANT, **devices):
    write_profile(folder / "rtu.toml", tables)
    return write_files(folder, {"grid": REMOVED, "devices": devices or {"pv": PV}})


def with_points(**points):
    return PLANT | {"points": PLANT["points"] | points}


@pytest.mark.parametrize(
    ("tables", "complaint", "mend"),
    [
        (with_points(p_kw=POWER | {"address": 0}), "points.p_kw.address is 0", "at least 1"),
        (with_points(p_kw=POWER | {"address": 2**24}), "points.p_kw.address is 16777216", "16777215"),
        (with_points(p_kw=POWER | {"type": "f32"}), "points.p_kw.type is 'f32'", "'float'"),
        (with_points(p_kw={"ioa": 5, "type": "float"}), "points.p_kw.ioa is not a known key", "address"),
        (with_points(p_kw={"type": "float"}), "points.p_kw.address is missing", "add it"),
        (with_points(p_kw=POWER | {"type": "normalized"}), "points.p_kw.scale is missing", "from -1 to 1"),
        (with_points(p_kw=POWER | {"scale": 0}), "points.p_kw.scale is 0", "one raw unit"),
        (with_points(x=POWER | {"scale": 2, "map": {"0": 1}}), "points.x.scale does not apply", "remove"),
        (with_points(position=POWER | {"type": "single"}), "points.position.map is missing", "0 = 1, 1 = 2"),
        (
            with_points(available=POWER | {"type": "double"}),
            "points.available.map is missing",
            "1 = 0, 2 = 1",
        ),
        (with_points(x={"add": ["p_kv"]}), 'points.x names "p_kv"', "p_kw"),
        (with_points(x={"add": ["x"]}), "points.x is worked out from itself", "circle"),
        (with_control(PLANT, "p_kw", type="single"), "controls.p_kw.type is 'single'", "'scaled'"),
        (
            with_control(PLANT, "q_kvar", address=0x6201, type="float"),
            "controls.q_kvar.address is also",
            "own",
        ),
        (PLANT | {"defaults": {"min_gap_s": 1}}, "defaults.min_gap_s is for Modbus", "remove"),
    ],
)
def test_a_mistake_in_a_profile_is_named(tmp_path, tables, complaint, mend):
    assert_refused(site_with(tmp_path, tables), tmp_path / "rtu.toml", complaint, mend)


@pytest.mark.parametrize(
    ("keys", "complaint", "mend"),
    [
        ({"unit": 0}, "unit is 0", "1 to 65534"),
        ({"unit": 65535}, "unit is 65535", "65534"),
        ({"url": "modbus-tcp://127.0.0.1"}, "url does not suit", "iec104://"),
        ({"min_gap_s": 0.1}, "min_gap_s is for Modbus", "min_interval_s"),
        ({"address_offset": 2**24}, "address_offset moves an address past", "lower"),
        ({"max_kvar": 5}, "profile has no [controls.q_kvar]", "add"),
        (
            {"profile": "inverter.toml", "url": "modbus-tcp://127.0.0.1", "address_offset": 1},
            "address_offset is for IEC 104",
            "remove",
        ),
    ],
)
def test_a_mistake_in_the_site_file_is_named(tmp_path, keys, complaint, mend):
    path = site_with(tmp_path, pv=PV | keys)
    assert_refused(path, path, f"devices.pv.{complaint}", mend)


@pytest.mark.parametrize("keys", [{"type": "scaled", "scale": 0.001}, {"type": "normalized", "scale": 99}])
def test_a_rating_must_fit_the_setpoint(tmp_path, keys):
    path = site_with(tmp_path, with_control(PLANT, "p_kw", **keys))
    assert_refused(path, path, "devices.pv.max_kw does not fit", "[controls.p_kw]")


def test_two_devices_may_not_command_one_object(tmp_path):
    path = site_with(tmp_path, a=PV, b=PV)
    assert_refused(path, path, "devices.b would write object 25089 of devices.a", "unit")
    path = site_with(tmp_path, a=PV, b=PV | {"address_offset": 1}, c=PV | {"unit": 65534})
    assert edge_json("check", path)["devices"] == ["a", "b", "c"]


def test_the_examples_on_the_page_are_valid(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "iec104.md").read_text()
    devices, bay, battery = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    (tmp_path / "bay.toml").write_text(bay)
    (tmp_path / "battery.toml").write_text(battery)
    link = {"profile": "battery.toml", "url": "iec104://192.0.2.21"}
    q1 = tomllib.loads(devices)["devices"]["q1"]
    changes = {"devices.q1": q1, **{f"devices.battery.{key}": value for key, value in link.items()}}
    assert "q1" in edge_json("check", write_feeder(tmp_path, changes))["devices"]
