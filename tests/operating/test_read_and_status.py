import json
import re
from pathlib import Path

from tests.operating.support import PLAN_KW, edge, edge_json, wait_for

MANUAL = Path(__file__).parents[2] / "docs" / "operating.md"


def test_read_gives_values_and_nulls_and_writes_nothing(idle_rig):
    assert edge_json("read", idle_rig.site_path) == {
        "meter": {"p_kw": 50},
        "battery": {"p_kw": 0, "soc_pct": 50, "q_kvar": 0},
        "pv": {"p_kw": 100, "soc_pct": None, "q_kvar": 0},
        "load": {"p_kw": -20, "soc_pct": None, "q_kvar": 0},
    }
    assert re.search(r"pv +p_kw +100 +kW .*\npv +soc_pct +none", edge("read", idle_rig.site_path).stdout)
    assert not any(unit.writes_kw for unit in idle_rig.plant.units.values())
    assert not idle_rig.daemon.state_dir.exists()


def test_read_names_a_dead_device_and_still_gives_the_others(idle_rig):
    idle_rig.plant.units["pv"].online = False
    result = edge("read", idle_rig.site_path, "--json")
    assert result.exit_code == 1
    assert "pv: the read at holding register 0 did not reach the unit" in result.stderr
    readings = json.loads(result.stdout)
    assert (readings["pv"]["p_kw"], readings["load"]["p_kw"]) == (None, -20)


def test_read_asks_a_running_daemon_in_place_of_the_devices(rig):
    # With the units wrong in the file, only the daemon can still reach the devices.
    rig.site_path.write_text(rig.site_path.read_text().replace("\nkind =", "\nunit = 9\nkind ="))
    assert rig.site_path.read_text().count("unit = 9") == 4
    readings = edge_json("read", rig.site_path)
    assert (readings["battery"]["p_kw"], readings["pv"]["soc_pct"]) == (PLAN_KW, None)


def test_status_tells_what_the_plant_is_doing(rig):
    wait_for(lambda: rig.daemon.status()["meters"]["meter"]["reading"]["p_kw"] == 110, "the meter")
    rig.daemon.wait_for_link()
    status = edge_json("status", rig.site_path)
    battery, pv = status["devices"]["battery"], status["devices"]["pv"]
    assert (status["site"], status["mode"], status["pid"]) == ("yard", "PLAN", rig.daemon.process.pid)
    assert (battery["mode"], battery["setpoint_kw"]) == ("PLAN", rig.plant.units["battery"].setpoint_kw)
    assert (pv["mode"], pv["cause"]) == ("DEFAULT", "no_plan")
    assert 0 < status["step_us"]["p50"] <= status["step_us"]["p99"] <= status["step_us"]["max"]
    assert status["gateway_key"] == (rig.daemon.state_dir / "gateway.pub").read_text().strip()

    text = edge("status", rig.site_path.parent).stdout
    assert text.startswith("Site yard: PLAN\nLink: up\n")
    assert re.search(r"battery +PLAN +60 kW +p_kw 60", text)


def test_the_manual_explains_every_status_field(rig):
    status = edge_json("status", rig.site_path)
    fields = {*status, *status["link"], *status["devices"]["battery"], *status["plans"][0]}
    assert fields - set(re.findall(r"`(\w+)`", MANUAL.read_text())) == set()
