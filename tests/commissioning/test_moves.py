"""`edge commission` on a simulated site. The plant is always right, and the mistakes are in the files."""

import os
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from edge.commissioning.readiness import check_gateway
from edge.control.compiled import load_kernel
from edge.site.site import load_site
from hil.plant import Battery, Plant
from tests.commissioning.support import (
    DEVICES,
    EDGE,
    LINK,
    commission,
    commissioning,
    installed,
    inverter_profile,
    lines_of,
    make,
    plant_of,
    result_of,
)
from tests.operating.support import edge, edge_json, setpoints_kw, wait_for
from tests.rig import yard

pytestmark = pytest.mark.lasts(40)

PATIENT = ("--wait-s", 20)  # seldom waited out, where everything answers
BRIEF = ("--wait-s", 1)


@pytest.fixture(scope="module", autouse=True)
def _compiled_once_and_outside_the_time_limits():
    load_kernel(False)
    load_kernel(True)


def side_by_side(scenario):
    """These tests mostly wait, so all that are selected start with the first."""

    def test(started):
        started[scenario].result()

    test.scenario = scenario
    return test


@pytest.fixture(scope="module")
def started(request, tmp_path_factory):
    tests = [item.function for item in request.session.items if item.module is request.module]
    scenarios = [test.scenario for test in tests if hasattr(test, "scenario")]
    with ThreadPoolExecutor(len(scenarios)) as pool:
        yield {scenario: pool.submit(scenario, tmp_path_factory.mktemp("site")) for scenario in scenarios}


def judgements(result):
    devices = {name: (each["sign"], each["scale"]) for name, each in result["devices"].items()}
    return devices | {name: (each["reversed"], each["scale"]) for name, each in result["meters"].items()}


@side_by_side
def test_wrong_signs_and_scales_and_a_slow_battery_are_found_and_the_lines_mend_them(tmp_path):
    plant = plant_of("battery", "pv", dead_s=0.25)
    battery = inverter_profile(tmp_path / "battery.toml", reads=-0.001, writes=-0.0001)
    pv = inverter_profile(tmp_path / "pv.toml", reads=0.0001)
    with installed(tmp_path, plant, battery=battery, pv=pv, meter={"reversed": True}) as rig:
        found = commission(rig, *PATIENT)
        assert judgements(found) == {
            "battery": ("wrong", "wrong"),
            "pv": ("right", "wrong"),
            "meter": (True, "right"),
        }
        assert lines_of(found["mends"]) == {
            ("site.toml", "devices.meter", "reversed = false"),
            ("battery.toml", "controls.p_kw", "scale = 0.001"),
            ("battery.toml", "points.p_kw", "scale = 0.001"),
            ("pv.toml", "points.p_kw", "scale = 0.001"),
        }
        settle_s = found["devices"]["battery"]["settle_s"]
        assert settle_s > 0.25
        assert f"settle_s = {settle_s:g}" in [mend["line"] for mend in found["mends"]]
        # Ten times the 10 kW that was agreed would have been its whole rating.
        assert max(map(abs, plant.units["battery"].writes_kw)) == pytest.approx(10, rel=0.1)
        assert setpoints_kw(plant) == {"battery": 0, "pv": 0}

        make([mend for mend in found["mends"] if "settle_s" not in mend["line"]])
        plant.units["battery"].dead_s = 0
        again = commission(rig, *PATIENT)
        assert judgements(again) == {
            "battery": ("right", "right"),
            "pv": ("right", "right"),
            "meter": (False, "right"),
        }
        assert (lines_of(again["mends"]), again["alternatives"], again["grid_at_rest_kw"]) == (set(), [], -30)


@side_by_side
def test_a_battery_alone_cannot_tell_a_reversed_meter_from_its_own_signs_and_is_never_ramped_from(tmp_path):
    plant = plant_of("battery", setpoint_kw=-1)
    battery = inverter_profile(tmp_path / "battery.toml", reads=-0.001, writes=-0.001) | {"default_kw": 50}
    with installed(tmp_path, plant, battery=battery) as rig:
        found = commission(rig, *PATIENT)
    assert judgements(found) == {"battery": (None, "right"), "meter": (None, "right")}
    assert lines_of(found["mends"]) == set()
    importing, exporting = found["alternatives"]
    assert "really importing 30 kW" in importing["condition"]
    assert {line for *_, line in lines_of(importing["mends"])} == {"scale = 0.001"}
    assert lines_of(exporting["mends"]) == {("site.toml", "devices.meter", "reversed = true")}
    writes_kw = plant.units["battery"].writes_kw
    assert (writes_kw[0], min(writes_kw), writes_kw[-1]) == (0, -10, 0)


@side_by_side
def test_a_load_is_shed_a_little_and_shows_a_reversed_feeder_meter(tmp_path):
    tables = yard.site()
    devices = {name: LINK | keys for name, keys in tables["devices"].items() if name not in ("battery", "pv")}
    devices["load"] = DEVICES["load"] | {"bus": "a"}
    devices["at_a"]["reversed"] = True
    devices["at_b"] = LINK | {"kind": "meter", "bus": "b", "branch": "to_b", "reversed": True}
    plant = Plant(plant_of("load").units, feeder=yard.Feeder(tables["network"], devices))
    with installed(tmp_path, plant, tables | {"devices": devices}) as rig:
        found = commission(rig, *PATIENT)
    assert judgements(found) == {
        "load": ("right", "right"),
        "meter": (False, "right"),
        "at_a": (True, "right"),
    }
    assert lines_of(found["mends"]) == {("site.toml", "devices.at_a", "reversed = false")}
    assert max(plant.units["load"].writes_kw) == pytest.approx(-16, abs=0.01)  # 4 kW off the 20 that it draws
    assert plant.units["load"].setpoint_kw == -40
    assert [switch.position for switch in plant.switchgear.values()] == [2, 1, 1]


@side_by_side
def test_a_cap_is_lowered_in_steps_so_a_reading_that_is_too_small_sheds_no_more_than_the_move(tmp_path):
    plant = plant_of("load")
    load = inverter_profile(tmp_path / "load.toml", reads=0.0001) | {"max_kw": 0}
    with installed(tmp_path, plant, load=load) as rig:
        found = commission(rig, *PATIENT)
    assert judgements(found) == {"load": (None, None)}
    assert "should not curtail a device that read -2 kW" in found["devices"]["load"]["note"]
    # On a busy machine a cap may show a step late. Set straight from the reading, it would be -1.3 kW.
    assert -20 < max(plant.units["load"].writes_kw) < -12
    assert plant.units["load"].setpoint_kw == -40


@side_by_side
def test_a_stop_from_an_input_moves_nothing(tmp_path):
    plant = plant_of("battery")
    trip = {"device": "meter", "point": "p_kw", "when": -30, "stop": True}
    with installed(tmp_path, plant, {"restrictions": {"trip": trip}}) as rig:
        assert commission(rig, *PATIENT)["devices"]["battery"]["note"] == "the test was stopped"
    assert set(plant.units["battery"].writes_kw) == {0}


@side_by_side
def test_no_key_of_the_terminal_halts_it_and_closing_the_terminal_ends_it_in_good_order(tmp_path):
    plant, (ours, theirs) = plant_of("battery", "pv"), os.openpty()
    with installed(tmp_path, plant) as rig, os.fdopen(ours, "wb", 0) as keyboard:
        command = ["setsid", "--ctty", *EDGE, "commission", rig.site_path, "--yes"]
        process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=tmp_path)
        os.close(theirs)
        try:
            wait_for(lambda: any(plant.units["battery"].writes_kw.copy()), "the first move")
            keyboard.write(b"\x1c\x1a\x13")  # quit, suspend, and stop the output
            wait_for(lambda: any(plant.units["pv"].writes_kw.copy()), "the next device's move")
            keyboard.close()
            wait_for(lambda: process.poll() is not None, "its end")
        finally:
            process.kill()
            process.wait()
        assert setpoints_kw(plant) == {"battery": 0, "pv": 0}
        assert " exit " in edge("journal", "show", rig.site_path, "--last", 3).stdout


@side_by_side
def test_pv_short_of_sun_is_not_put_down_to_the_meter(tmp_path):
    plant = plant_of("pv")
    plant.units["pv"].sun_kw = 4
    with installed(tmp_path, plant) as rig:
        found = commission(rig, *BRIEF)
    assert (set(judgements(found).values()), lines_of(found["mends"])) == ({(None, None)}, set())
    assert ("less sun" in (note := found["devices"]["pv"]["note"]), "meter" in note) == (True, False)


@side_by_side
def test_a_device_that_is_lost_during_a_move_is_not_called_safe(tmp_path):
    plant = plant_of("battery")
    plant.meters["meter"].forced["p_kw"] = -30.5  # so the first move is held for the whole wait
    with installed(tmp_path, plant) as rig, commissioning(rig, "--wait-s", 120) as process:
        wait_for(lambda: plant.units["battery"].setpoint_kw, "the first move")
        plant.units["battery"].online = False
        process.terminate()
        output, errors = process.communicate()
    assert (process.returncode, "battery may not be at the safe value" in errors) == (1, True)
    assert "Left at the safe value" not in output


class _Busy(Plant):
    """Its load changes with each move. Drawn by time, it would now and then keep step by chance."""

    def advance(self, step_s):
        dice = random.Random(f"{self.units['battery'].setpoint_kw + 0.0:.3f}")
        self.base_load_kw = 30 + dice.uniform(-12, 12)
        super().advance(step_s)


@side_by_side
def test_a_busy_site_and_a_load_with_no_room_get_no_guess(tmp_path):
    plant = _Busy(plant_of("battery", "load").units)
    plant.units["load"].demand_kw = 10  # its minimum service
    with installed(tmp_path, plant, meter={"reversed": True}) as rig:
        found = commission(rig, *BRIEF)
    assert set(judgements(found).values()) == {(None, None)}
    assert "meter was not in step with the moves" in found["devices"]["battery"]["note"]
    assert "no room" in found["devices"]["load"]["note"]
    assert (lines_of(found["mends"]), found["alternatives"]) == (set(), [])
    assert set(plant.units["load"].writes_kw) == {-40}


@dataclass(kw_only=True)
class _Jumpy(Battery):
    """A dead band hides its scale from the small probes."""

    def _possible_kw(self, wanted_kw):
        return 0 if abs(wanted_kw) < 5 else 8 * wanted_kw


@side_by_side
def test_an_answer_far_beyond_the_move_ends_the_whole_test(tmp_path):
    plant = plant_of("battery", "pv")
    plant.units["battery"] = _Jumpy(capacity_kwh=2000)
    with installed(tmp_path, plant) as rig:
        found = commission(rig, *BRIEF)
    assert "broken off" in found["devices"]["battery"]["note"]
    assert judgements(found) == {"battery": (None, None), "pv": (None, None)}
    assert (plant.units["battery"].setpoint_kw, set(plant.units["pv"].writes_kw)) == (0, {0})


@side_by_side
def test_the_checker_keeps_a_move_inside_the_limits_so_the_battery_goes_the_other_way(tmp_path):
    plant = plant_of("battery")
    plant.base_load_kw = 0
    with installed(tmp_path, plant, {"grid": {"meter": "meter", "max_export_kw": 0}}) as rig:
        found = commission(rig, *BRIEF)
    assert judgements(found)["battery"] == ("right", "right")
    assert (min(plant.units["battery"].writes_kw), max(plant.units["battery"].writes_kw)) == (-10, 0)


@side_by_side
def test_a_setpoint_in_flash_is_tested_at_its_own_pace_with_few_writes(tmp_path):
    plant = plant_of("battery")
    battery = inverter_profile(tmp_path / "battery.toml", flash={"writes_per_day": 25}) | {
        "min_interval_s": 0.5
    }
    with installed(tmp_path, plant, battery=battery) as rig:
        assert judgements(commission(rig, *PATIENT))["battery"] == ("right", "right")
    assert list(plant.units["battery"].writes_kw) == [0, 2.5, 10, 0, 5, 0, 10, 0]


@pytest.mark.parametrize("by", ["Ctrl-C", "edge stop"])
def test_an_interruption_returns_to_the_safe_value_and_leaves_no_order(tmp_path, by):
    plant = plant_of("battery")
    plant.meters["meter"].forced["p_kw"] = -30.5  # so the first move is held for the whole wait
    with installed(tmp_path, plant) as rig, commissioning(rig, "--json", "--wait-s", 120) as process:
        wait_for(lambda: plant.units["battery"].setpoint_kw, "the first move")
        assert edge_json("read", rig.site_path)["meter"] == {"p_kw": -30.5}
        assert "`edge commission`" in edge("restart", rig.site_path).stderr
        if by == "Ctrl-C":
            process.send_signal(signal.SIGINT)
        else:
            edge("stop", rig.site_path)
        assert result_of(process)["devices"]["battery"]["note"] == "the test was stopped"
        assert plant.units["battery"].setpoint_kw == 0
        edge("release", rig.site_path)
        check_gateway(load_site(rig.site_path))  # raises if a plan is held
        journal = edge("journal", "show", rig.site_path).stdout
        assert all(word in journal for word in ("admission", "edge commission", "dispatcher", "revocation"))
