"""A mistake in a scenario or a rig file is named before anything starts."""

import pytest

from tests.operating.support import edge
from tests.trial.support import ORDER, REACHES_40, SITE, event, expect, scenario

pytestmark = pytest.mark.heavy

MISTAKES = {
    'timeline[1].do names "kil", which is not an event; write kill': event("kil"),
    "timeline[1].do is missing": "[[timeline]]\nat_s = 1\n",
    "timeline[1].at is not a known key; write at_s": event("kill", at=1),
    "timeline[1].at_s is not a time": event("kill", at_s="2 s"),
    'timeline[1].at_s names "plna", which is not the name of an event before it; write plan': event(
        "kill", at_s="plna + 1"
    ),
    "timeline[2].at_s is 1 s, before the event above it (2 s)": event("stop", at_s=2) + event("kill", at_s=1),
    "timeline[1].name is taken": event("kill", name="plan"),
    "timeline[1].name is not one word": event("kill", name="the-crash"),
    "timeline[1].do starts a daemon that is running": event("start"),
    "timeline[2].do needs a daemon that is running": event("kill") + event("stop"),
    "timeline[1].by_s is 0": event("step_clock", by_s=0),
    "timeline[1].do has nothing to undo; put a cut_link before it": event("mend_link"),
    "timeline[2].do repeats a fault that stands": event("fill_disk") * 2,
    "timeline[1].withhold keeps a message that nothing sends": event("revoke", name="r", withhold=True),
    'timeline[1].limits names "batery"': event("renew", order="plan", **{"limits.batery.max_kw": 1}),
    "timeline[1].ambient_c.from_s is past": event("set") + 'ambient_c = { file = "load.csv", from_s = 60 }\n',
    "expect[0].to_s is not a time": expect("grid.p_kw", max=1, to_s=10**400),
    "expect[0].signal names the grid meter": expect("meter.p_kw", max=1),
    "timeline[1].by_s is missing": event("step_clock"),
    "timeline[1] sets nothing": event("set", device="battery"),
    "timeline[1].sun_kw does not apply to a battery": event("set", device="battery", sun_kw=3),
    "timeline[1].online is a key of a device": event("set", online=False),
    "timeline[1].load_scale needs a site with a network": event("set", load_scale=2),
    'timeline[1].device names "batery"': event("restore", device="batery"),
    'timeline[1].message names "other"': event("send", message="other"),
    "timeline[1].answer is not an answer that a gateway gives; write revoked": event(
        "send", message="plan", answer="revoke"
    ),
    "timeline[1] orders nothing": event("order"),
    "timeline[1].step_s is missing": event("order", **{"values.battery.p_kw": [1, 2]}),
    "timeline[1].values.battery.p_kw[0] is not understood": event(
        "order", **{"values.battery.p_kw": ["4 kW"]}
    ),
    "timeline[1].values.battery.kw is not a known key; write p_kw": event(
        "order", **{"values.battery.kw": [1]}
    ),
    'timeline[1].values names "meter"': event("order", **{"values.meter.p_kw": [1]}),
    "timeline[1].name is missing; a message that is withheld": event("revoke", withhold=True),
    "timeline[1] cannot be put into a message: its minimum 5 is above its maximum 1": event(
        "renew", order="plan", **{"limits.battery.min_kw": 5, "limits.battery.max_kw": 1}
    ),
    "end_s is 4 s; make it later than the last event": event("kill", at_s=5),
    'expect[0].signal names "battery.power"': expect("battery.power", max=1),
    'expect[0].signal names "*.voltage_pu"': expect("*.voltage_pu", max=1),
    "expect[0] needs either near": expect("battery.p_kw"),
    "expect[0].within goes with near": expect("battery.p_kw", max=1, within=1),
    "expect[0].min is above max": expect("battery.p_kw", min=2, max=1),
    "expect[0].to_s is after end_s": expect("battery.p_kw", max=1, to_s=9),
    "expect[0].from_s is 3 s, not before to_s": expect("battery.p_kw", max=1, from_s=3, to_s=2),
    'plant.devices names "pv"': "[plant.devices.pv]\nsun_kw = 1\n",
    "plant.devices.meter.gain does not apply to a meter": "[plant.devices.meter]\ngain = 1\n",
    "plant.base_load_kw is not understood": '[plant]\nbase_load_kw = "40"\n',
    "plant.base_load_kw.file names": '[plant]\nbase_load_kw = { file = "nowhere.csv" }\n',
    "plant.base_load_kw has the unknown key sped": (
        '[plant]\nbase_load_kw = { file = "load.csv", sped = 2 }\n'
    ),
    "plant.base_load_kw.from_s is past the end": (
        '[plant]\nbase_load_kw = { file = "load.csv", from_s = 61 }\n'
    ),
    "plant.base_load_kw names a series that cannot be read": (
        '[plant]\nbase_load_kw = { file = "load.csv", column = "kvar" }\n'
    ),
}


def refusal(folder, *arguments, command="run"):
    result = edge("hil", command, *arguments, "--out", folder / "out")
    assert result.exit_code == 2, result.output
    assert not (folder / "out").exists()
    return result.output


@pytest.mark.parametrize("complaint", MISTAKES)
def test_a_mistake_in_a_scenario(tmp_path, complaint):
    (tmp_path / "load.csv").write_text("seconds,kw\n0,1\n60,2\n")
    path = scenario(tmp_path, ORDER, MISTAKES[complaint], REACHES_40)
    assert f"{path}: {complaint}" in refusal(tmp_path, path)


@pytest.mark.parametrize(
    ("site", "complaint"),
    [
        (SITE.replace("max_kw = 100", ""), "site.devices.battery.max_kw is missing"),
        (SITE.replace('kind = "battery"', ""), "site.devices.battery.kind is missing"),
        ("[site]\ndevices = 3\n", "site.devices is 3"),
        ('site = "nowhere.toml"\n', "nowhere.toml: cannot be read"),
        ("site = 3\n", "site is not understood"),
    ],
)
def test_a_mistake_in_its_site(tmp_path, site, complaint):
    assert complaint in refusal(tmp_path, scenario(tmp_path, ORDER, REACHES_40, site=site))


def test_a_scenario_that_expects_nothing_is_refused(tmp_path):
    assert "expect is missing" in refusal(tmp_path, scenario(tmp_path, ORDER))


def test_one_bad_scenario_stops_the_others_from_starting(tmp_path):
    output = refusal(tmp_path, "link-cut", scenario(tmp_path, REACHES_40, end_s=1e6))
    assert "at most 86400" in output
    assert "link-cut" not in output


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            'devices.batery.url = "modbus-tcp://192.0.2.1"',
            "devices.batery is in no scenario's site; write battery",
        ),
        ('devices.battery.url = "192.0.2.1"', "devices.battery.url is not an address"),
        (
            'devices.battery = { url = "modbus-tcp://192.0.2.1", profile = "acme" }',
            "devices.battery.profile is",
        ),
        (
            'devices.battery = { url = "modbus-tcp://192.0.2.1", witness = {} }',
            "devices.battery.witness.profile",
        ),
        ('hooks.reboot = "true"', 'hooks names "reboot"'),
        ('hooks.cut_link = " "', "hooks.cut_link is empty"),
        ('hooks.kill = "true"', "hooks.kill is for a gateway that the rig does not run itself"),
        ('broker = "mqtts://192.0.2.1"', "broker needs TLS"),
    ],
)
def test_a_mistake_in_a_rig_file(tmp_path, text, complaint):
    (rig := tmp_path / "rig.toml").write_text(text)
    assert f"{rig}: {complaint}" in refusal(tmp_path, "link-cut", "--rig", rig)


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "rig.local"])
def test_the_rig_listens_on_one_named_address(tmp_path, address):
    assert "--listen" in refusal(tmp_path, "link-cut", "--listen", address, command="serve")


def test_a_name_that_is_not_shipped(tmp_path):
    assert "write link-cut" in refusal(tmp_path, "linkcut")
