"""A dispatch centre and one running daemon."""

import os
import re
import signal

import pytest

from hil.processes import is_running
from tests.dispatch import centre as at
from tests.dispatch.centre import answer_to, open_centre
from tests.dispatch.support import (
    FREE_KW,
    MANUAL,
    damaged,
    records,
    site_with_dispatch,
    standing,
    wait_for_grid,
)
from tests.operating.support import SAFE_KW, edge, edge_json, wait_for, wait_for_setpoints


@pytest.fixture(scope="module")
def _shared_rig(tmp_path_factory):
    with site_with_dispatch(tmp_path_factory.mktemp("site"), allow_from=["127.0.0.1"]) as rig:
        rig.daemon.start()
        yield rig


@pytest.fixture
def rig(_shared_rig):
    edge_json("release", _shared_rig.site_path, "--dispatch")
    wait_for(lambda: _shared_rig.daemon.status()["dispatch"]["listening"], "the outstation")
    return _shared_rig


@pytest.fixture
def centre(rig):
    with open_centre(rig) as centre:
        yield centre


def test_an_interrogation_gives_the_plant_in_the_points_of_the_manual(rig, centre):
    centre.sees({at.GRID_KW: FREE_KW, at.GRID_KVAR: 0, at.FREQUENCY: 50, at.VOLTAGE: None, at.SOC: 50})
    centre.sees({at.PV_KW: 100, at.BATTERY_KW: 0, at.LOAD_KW: -20, at.MODE: 3})
    centre.sees({at.EXPORT: -1, at.IMPORT: -1, at.STOPPED: 0, at.OWN_STOP: 0, at.UNMET: 0})
    listed = re.findall(r"^\| (\d+) \| `(\w+)`", MANUAL.read_text(), re.MULTILINE)
    assert {(str(point.io_address), point.type.name) for point in centre.station.points} == set(listed)
    wait_for(lambda: "Dispatch: listening, 1 connected" in edge("status", rig.site_path).stdout, "the count")


def test_an_export_restriction_curtails_and_is_shown_and_recorded_once(rig, centre):
    for _ in range(3):
        assert centre.command(at.SET_EXPORT, 10.1)
    assert standing(rig) == {"dispatch": (10.1, None, False)}
    wait_for_grid(rig, 10.1)
    centre.sees({at.GRID_KW: 10.1, at.EXPORT: 10.1, at.OWN_EXPORT: 10.1, at.IMPORT: -1})
    text = edge("status", rig.site_path).stdout
    assert re.search(r"Restriction by dispatch, since .* UTC: export at most 10.1 kW\n", text)

    assert centre.command(at.LIFT_EXPORT, True)
    wait_for_grid(rig, FREE_KW)
    wait_for(lambda: records(rig, "restriction", max_export_kw=None), "the record of the lifting")
    assert len(records(rig, "restriction", source="dispatch", max_export_kw=10.1, saved=True)) == 1


def test_an_import_restriction_that_cannot_be_met_says_so(rig, centre):
    assert centre.command(at.SET_IMPORT, 5)
    assert centre.command(at.SET_EXPORT, 40)
    rig.plant.base_load_kw += 70
    try:
        centre.sees({at.IMPORT: 5, at.OWN_IMPORT: 5, at.UNMET: 1})
        assert centre.command(at.LIFT_IMPORT, True)
        centre.sees({at.IMPORT: -1, at.EXPORT: 40, at.UNMET: 0})
    finally:
        rig.plant.base_load_kw -= 70


def test_it_cannot_ease_the_site_s_own_limit(rig, centre):
    assert centre.command(at.SET_EXPORT, 500)
    rig.plant.units["pv"].sun_kw = 140
    try:
        centre.sees({at.GRID_KW: 60, at.PV_KW: 110, at.EXPORT: 500})
    finally:
        rig.plant.units["pv"].sun_kw = 100


def test_each_side_lifts_only_its_own_stop(rig, centre):
    assert centre.command(at.STOP, True)
    wait_for_setpoints(rig.plant, SAFE_KW)
    centre.sees({at.MODE: 5, at.STOPPED: 1, at.OWN_STOP: 1})
    assert "Still restricted by dispatch" in edge("release", rig.site_path).stdout
    assert edge_json("release", rig.site_path)["stopped"]
    assert rig.daemon.status()["mode"] == "STOP"

    edge_json("stop", rig.site_path)
    assert centre.command(at.STOP, False)
    centre.sees({at.MODE: 5, at.STOPPED: 1, at.OWN_STOP: 0})
    assert "The local stop still stands" in edge("release", rig.site_path, "--dispatch").stdout
    assert "Stopped locally" in edge("status", rig.site_path).stdout
    assert edge_json("release", rig.site_path) == {"stopped": False, "daemon_running": True}
    wait_for_grid(rig, FREE_KW)


# Type, count, cause, originator, common address, object address, and the value. 0x40 in a cause is negative.
@pytest.mark.parametrize(
    ("asdu", "cause"),
    [
        pytest.param("32 01 06 00 11 00 65 00 00 00 00 c0 7f 00", 0x47, id="NaN"),
        pytest.param("32 01 06 00 11 00 65 00 00 00 00 80 7f 00", 0x47, id="infinity"),
        pytest.param("32 01 06 00 11 00 65 00 00 00 00 80 bf 00", 0x47, id="-1 kW of export"),
        pytest.param("32 01 06 00 11 00 66 00 00 00 00 80 bf 00", 0x47, id="-1 kW of import"),
        pytest.param("2d 01 06 00 11 00 70 00 00 00", 0x47, id="OFF to a lifting"),
        pytest.param("2d 01 08 00 11 00 70 00 00 01", 0x47, id="a deactivation"),
        pytest.param("2d 01 86 00 11 00 70 00 00 01", 0xC7, id="a test"),
        pytest.param("2d 01 06 00 11 00 70 00 00 81", 0x47, id="a select"),
        pytest.param("2d 01 06 00 12 00 70 00 00 01", 0x47, id="another station"),
        pytest.param("2d 01 06 00 11 00 65 00 00 01", 0x47, id="another type"),
        pytest.param("2d 01 06 00 11 00 63 00 00 01", 0x47, id="an unknown address"),
        pytest.param("67 01 06 00 11 00 00 00 00 00 00 00 00 01 01 1a", 0x47, id="the time"),
    ],
)
def test_a_bad_command_gets_a_negative_confirmation_and_changes_nothing(rig, asdu, cause):
    twenty_kw = "00 11 00 65 00 00 00 00 a0 41 00"
    assert answer_to(rig.port, f"32 01 06 {twenty_kw}") == f"32 01 07 {twenty_kw}"
    assert answer_to(rig.port, asdu) == f"{asdu[:6]}{cause:02x}{asdu[8:]}"
    assert standing(rig) == {"dispatch": (20, None, False)}


def test_a_refused_value_is_recorded_and_never_shown_as_in_force(rig, centre):
    assert centre.command(at.SET_EXPORT, 20)
    assert not centre.command(at.SET_EXPORT, -7)
    centre.interrogate()
    centre.sees({at.EXPORT: 20, at.OWN_EXPORT: 20})
    detail = "Command 101: A restriction is from 0 to 10,000,000 kW, and not -7."
    wait_for(lambda: records(rig, "dispatch_refusal", detail=detail), "the record")


def test_an_address_that_is_not_allowed_is_hung_up_on(rig):
    assert answer_to(rig.port, "2d 01 06 00 11 00 6f 00 00 01", source="127.0.0.2") is None
    assert standing(rig) == {}
    detail = "A connection from 127.0.0.2, which is not in dispatch.allow_from."
    wait_for(lambda: records(rig, "dispatch_refusal", detail=detail), "the record")


def test_with_a_failing_disk_nothing_is_confirmed_and_only_the_tighter_holds(rig, centre):
    with damaged(rig.daemon.state_dir / "latches.db"):
        for address, value in (at.SET_EXPORT, 15), (at.SET_EXPORT, 15), (at.SET_EXPORT, 30):
            assert not centre.command(address, value)
        assert not centre.command(at.LIFT_EXPORT, True)
        assert "Not released" in edge("release", rig.site_path, "--dispatch").stderr
        wait_for_grid(rig, 15)
    assert centre.command(at.SET_EXPORT, 15)
    wait_for(lambda: records(rig, "restriction", max_export_kw=15, saved=True), "the repeat to be saved")


def test_values_are_not_topical_while_control_is_silent(rig, centre):
    centre.sees({at.GRID_KW: FREE_KW, at.MODE: 3})
    rig.daemon.process.send_signal(signal.SIGSTOP)
    try:
        centre.sees(dict.fromkeys(centre.monitored))
        point = centre.monitored[at.GRID_KW]
        assert (point.value, point.quality.value) == (FREE_KW, 0xC0)
    finally:
        rig.daemon.process.send_signal(signal.SIGCONT)


def test_an_outstation_that_dies_is_replaced_and_control_goes_on(rig):
    with open_centre(rig) as centre:
        assert centre.command(at.SET_EXPORT, 25)
    before = rig.daemon.status()
    os.kill(before["outstation_pid"], signal.SIGKILL)
    wait_for(lambda: rig.daemon.status()["outstation_pid"] != before["outstation_pid"], "its loss to be seen")
    assert not is_running(before["outstation_pid"])
    with open_centre(rig) as centre:
        centre.sees({at.GRID_KW: 25, at.OWN_EXPORT: 25})
    after = rig.daemon.status()
    assert (after["run"], after["dispatch"]["restarts"]) == (
        before["run"],
        before["dispatch"]["restarts"] + 1,
    )
