"""From a signed order to an RTU's contacts, through the real daemon."""

from contextlib import ExitStack, closing

import c104
import pytest

from edge import plane
from hil.plant import Plant
from hil.processes import Broker, Daemon
from hil.rig import Rig
from hil.site_file import Signers, write_site
from tests.iec104.rtu import open_rtu, report
from tests.iec104.support import BREAKER, write_profile
from tests.operating.support import battery_order, edge_json, wait_for
from tests.switching.live import LiveYard
from tests.wire.sender import Sender

ON, OFF = c104.Double.ON, c104.Double.OFF
OFFSETS = {"d1": 0, "q1": 10}
LOAD_KW, MAX_EXPORT_KW = 20.0, 10
METER, POWER, CHARGE, SETPOINT, COMMAND = 0x4001, 0x4002, 0x4003, 0x6201, 0x6001
OPEN_BREAKER = plane.Step("q1", "open", ["feeder"])
PROFILES = {
    "switch": BREAKER,
    "meter": {"points": {"p_kw": {"address": METER, "type": "float"}}},
    "battery": {
        "points": {
            "p_kw": {"address": POWER, "type": "float"},
            "soc_pct": {"address": CHARGE, "type": "float"},
        },
        "controls": {"p_kw": {"address": SETPOINT, "type": "float"}},
    },
}


class Substation:
    """utility, battery ─ bar ─ d1 ─ stub ─ q1 ─ feeder, works"""

    def __init__(self, rtu):
        self.rtu, self.positions = rtu, {}
        self.meter, self.power = rtu.add(METER, "M_ME_TF_1", -LOAD_KW), rtu.add(POWER, "M_ME_TF_1", 0.0)
        rtu.add(CHARGE, "M_ME_NC_1", 50.0)
        rtu.add_control(SETPOINT, "C_SE_NC_1", lambda value: self.move(self.power, value))
        for name, offset in OFFSETS.items():
            point = self.positions[name] = rtu.add(1 + offset, "M_DP_TB_1", ON)
            rtu.add(2 + offset, "M_SP_NA_1", False)
            rtu.add_control(COMMAND + offset, "C_DC_NA_1", lambda value, point=point: self.move(point, value))

    def move(self, point, value):
        report(point, value)
        report(
            self.meter, self.power.value - LOAD_KW * all(each.value == ON for each in self.positions.values())
        )

    @property
    def operations(self):
        return [command for command in self.rtu.commands.copy() if command[0] != SETPOINT]


def site_tables(port, signers, broker_url):
    link = {"url": f"iec104://127.0.0.1:{port}", "timeout_s": 10, "stale_after_s": 60}
    battery = {"min_kw": -100, "max_kw": 100, "capacity_kwh": 500, "ramp_kw_per_s": 200, "settle_s": 0.2}
    switch = {"profile": "switch.toml", **link}
    return {
        "id": "depot",
        "cycle_s": 0.05,
        "mqtt": {"url": broker_url},
        "console": {"listen": "127.0.0.1:0"},
        "trust": {"keys": signers.trusted_keys()},
        "grid": {"meter": "meter", "max_export_kw": MAX_EXPORT_KW},
        "network": {
            "buses": {name: {"kv": 0.4} for name in ("bar", "stub", "feeder")},
            "sources": {"utility": {"bus": "bar"}},
            "loads": {"works": {"bus": "feeder", "p_kw": -LOAD_KW}},
        },
        "devices": {
            "meter": {"kind": "meter", "profile": "meter.toml", **link},
            "battery": {"kind": "battery", "profile": "battery.toml", "bus": "bar", **battery, **link},
            "d1": {"kind": "disconnector", "buses": ["bar", "stub"], "travel_s": 0.2, **switch},
            "q1": {
                "kind": "breaker",
                "buses": ["stub", "feeder"],
                "address_offset": 10,
                "travel_s": 60,
                **switch,
            },
        },
    }


@pytest.fixture(scope="module")
def _running(mosquitto, tmp_path_factory):
    folder, signers = tmp_path_factory.mktemp("substation"), Signers()
    with ExitStack() as cleanup:
        substation, broker = Substation(cleanup.enter_context(open_rtu())), Broker(folder)
        for name, tables in PROFILES.items():
            write_profile(folder / f"{name}.toml", tables)
        write_site(path := folder / "site.toml", site_tables(substation.rtu.port, signers, broker.url))
        daemon = Daemon(path)
        cleanup.callback(broker.kill)
        cleanup.callback(daemon.kill)
        broker.start()
        daemon.start()
        daemon.wait_for_link()
        sender = cleanup.enter_context(closing(Sender(broker.port, daemon.state_dir / "gateway.pub")))
        yield LiveYard(Rig("depot", path, Plant({}), signers, broker, daemon), sender), substation


@pytest.fixture
def running(_running):
    live, substation = _running
    for point in substation.positions.values():
        substation.move(point, ON)
    substation.rtu.commands.clear()
    wait_for(lambda: positions(live) == {"d1": 2, "q1": 2}, "both switches to show closed")
    return _running


def positions(live):
    return {name: each["reading"]["position"] for name, each in live.status()["switchgear"].items()}


def test_a_signed_order_opens_a_breaker_and_then_its_disconnector(running):
    live, substation = running
    live.assert_done(live.send(OPEN_BREAKER))
    live.send(plane.Step("d1", "open", ["stub"]))
    wait_for(lambda: positions(live) == {"d1": 1, "q1": 1}, "both switches to show open")
    assert substation.operations == [(COMMAND + 10, OFF), (COMMAND, OFF)]


def test_an_interlock_stops_it(running):
    live, substation = running
    live.assert_halted(live.send(plane.Step("d1", "open", ["stub", "feeder"])), rule="under_load")
    assert substation.operations == []


def test_a_neighbours_position_that_is_not_topical_stops_it_until_it_is_good_again(running):
    live, substation = running
    report(substation.positions["d1"], quality=c104.Quality.NonTopical)
    wait_for(lambda: positions(live)["d1"] is None, "the position to be lost")
    assert live.status()["switchgear"]["d1"]["read_error"] == "position (object 1) is marked not topical"
    sent = live.send(OPEN_BREAKER)
    live.wait_until(sent, rule="unknown_position", element="d1")
    live.pass_cycles()
    assert substation.operations == []
    report(substation.positions["d1"])
    live.assert_done(sent)


def test_edge_read_goes_through_the_daemons_connection(running):
    live, _ = running
    assert edge_json("read", live.rig.site_path)["q1"] == {"position": 2, "local": 0}


def test_a_setpoint_is_clamped_by_the_checker(running):
    live, substation = running
    assert live.sender.order(battery_order(live.rig, 80)) == "accepted"
    most_kw = LOAD_KW + MAX_EXPORT_KW
    wait_for(lambda: substation.power.value > most_kw - 2, "the battery to reach the export limit")
    live.pass_cycles(10)
    assert max(substation.rtu.executed(SETPOINT)) <= most_kw
    assert live.status()["devices"]["battery"]["verdict"]["rule"] == "export_limit"
