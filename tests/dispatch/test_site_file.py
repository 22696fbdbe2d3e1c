import sqlite3
import sys
from contextlib import closing

import pytest

from edge.site.restrictions import Restriction, RestrictionInput
from edge.site.site import load_site
from tests.dispatch.support import DISPATCH_TEXT
from tests.operating.support import edge_json
from tests.site.support import REMOVED, assert_refused, write_files

INPUT = {"device": "meter", "point": "soc_pct"}
REVERTING_PV = {"devices.pv.safe_kw": 30, "devices.pv.profile": "sunspec"}


def an_input(name="a", **keys):
    return {f"restrictions.{name}": INPUT | keys}


@pytest.mark.parametrize(
    ("changes", "complaint", "mend"),
    [
        ({"dispatch.listen": "0.0.0.0"}, "dispatch.allow_from is missing", "the centre's addresses"),
        ({"dispatch.listen": "gateway:2404"}, "dispatch.listen is not an address", '"0.0.0.0:2404"'),
        ({"dispatch.listen": 2404}, "dispatch.listen is not an address", '"0.0.0.0:2404"'),
        ({"dispatch.listen": "127.0.0.1:70000"}, "dispatch.listen is not an address", "a port"),
        ({"dispatch.allow_from": ["centre"]}, "dispatch.allow_from[0] is not an IPv4", '"192.0.2.7"'),
        ({"dispatch.common_address": 65535}, "dispatch.common_address is 65535", "at most 65534"),
        ({"dispatch": {}, "grid": REMOVED}, "dispatch restricts the power", "[grid]"),
        (an_input(max_export_kw=1) | {"grid": REMOVED}, "restrictions.a restricts the power", "[grid]"),
        (an_input(), "restrictions.a restricts nothing", "stop = true"),
        (an_input("dispatch", stop=True), "restrictions.dispatch is reserved", "another id"),
        (an_input(stop=True, device="metre"), 'restrictions.a.device names "metre"', "write meter"),
        (an_input(stop=True, point="soc"), 'restrictions.a.point names "soc"', "soc_pct"),
        (an_input(max_import_kw=-5), "restrictions.a.max_import_kw is not understood", "from 0 up"),
        (an_input(max_export_kw="60 %"), "restrictions.a.max_export_kw is not understood", '"value"'),
        (an_input(max_export_kw=5, scale=2), "restrictions.a.scale applies only", "remove it"),
        (an_input(max_export_kw="value", scale=0), "restrictions.a.scale is 0", "the kW in one unit"),
        (an_input(max_export_kw="value", when=1), "restrictions.a.when does not go", "its own table"),
        (an_input(max_export_kw="value", stop=True), "restrictions.a.stop does not go", "its own table"),
        (an_input(stop=True, if_lost="ignore"), "restrictions.a.if_lost is 'ignore'", "'hold'"),
    ],
)
def test_a_mistake_is_named_with_its_mend(tmp_path, changes, complaint, mend):
    path = write_files(tmp_path, changes)
    assert_refused(path, path, complaint, mend)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "c104", None)
    assert edge_json("check", write_files(tmp_path, an_input(stop=True)))["ok"]
    path = write_files(tmp_path, {"dispatch": {}})
    assert_refused(path, path, "dispatch needs the IEC 104 extra", 'pip install ".[iec104]"')


def test_it_listens_on_loopback_unless_told_otherwise(tmp_path):
    assert load_site(write_files(tmp_path, {"dispatch": {}})).dispatch.listen[1:] == ("127.0.0.1", 2404)
    path = write_files(tmp_path)
    path.write_text(path.read_text() + DISPATCH_TEXT)
    assert load_site(path).dispatch.listen[1:] == ("0.0.0.0", 2404)


@pytest.mark.parametrize(
    ("changes", "hands_back"),
    [
        ({}, True),
        ({"dispatch": {}}, False),
        (an_input(stop=True), False),
        ({"dispatch": {}, "devices.pv.hand_back": True}, True),
    ],
)
def test_a_site_that_can_be_restricted_keeps_its_devices(tmp_path, changes, hands_back):
    assert (
        load_site(write_files(tmp_path, {"grid": {"meter": "meter"}} | changes)).hands_back("pv")
        is hands_back
    )


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        (an_input(max_export_kw=29) | {"devices.battery.safe_kw": 30}, "batteries and loads could reach 30"),
        (an_input(max_export_kw=30) | {"devices.battery.safe_kw": 30}, None),
        (an_input(max_import_kw=39), "batteries and loads could reach 40"),
        (an_input(max_export_kw=29) | {"devices.pv.safe_kw": 30}, None),
        (
            an_input(max_export_kw=29) | REVERTING_PV,
            "pv may revert to safe_kw, and the devices could reach 30",
        ),
        (an_input(max_export_kw=30) | REVERTING_PV, None),
    ],
)
def test_check_warns_of_safe_values_that_could_pass_a_restriction(tmp_path, changes, warning):
    warnings = edge_json("check", write_files(tmp_path, changes))["warnings"]
    assert [warning in each for each in warnings if "A restriction" in each] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("keys", "value", "asked"),
    [
        ({"max_export_kw": 5}, 4, Restriction(5)),
        ({"max_export_kw": 5, "when": 2}, 4, Restriction()),
        ({"max_export_kw": 0, "max_import_kw": 7, "when": 2}, 2, Restriction(0, 7)),
        ({"max_export_kw": "value", "max_import_kw": "value"}, 0, Restriction(0, 0)),
        ({"max_import_kw": "value", "scale": -0.1}, -33, Restriction(None, 3.3)),
        ({"max_export_kw": "value"}, -1, None),
        ({"max_export_kw": "value", "scale": 1e300}, 1e300, Restriction(1e7)),
    ],
)
def test_what_a_reading_asks_for(keys, value, asked):
    assert RestrictionInput(**INPUT, **keys).at(value) == asked


def test_latches_from_before_restrictions_still_serve(tmp_path):
    path = write_files(tmp_path)
    (tmp_path / "state").mkdir()
    with closing(sqlite3.connect(tmp_path / "state" / "latches.db")) as database:
        database.executescript(
            """CREATE TABLE latches (stopped, run); INSERT INTO latches VALUES (1, 4);
            CREATE TABLE tags (device, reason, at_ms); PRAGMA user_version = 1;"""
        )
    assert edge_json("release", path, "--dispatch") == {"stopped": True, "daemon_running": False}
