"""The gateway sees the same plant through the shipped profiles, over Modbus and in virtual time."""

import json
import math
import subprocess
import sys

from pymodbus.client import ModbusTcpClient
from pytest import approx

from edge.site.site import load_site
from hil.processes import wait_for
from hil.rig import open_rig
from hil.virtual import VirtualSite
from tests.rig import yard


def prepared_plant():
    plant = yard.plant()
    plant.frequency_hz, plant.ambient_c = 49.87, -4.5
    plant.feeder.oil["main"].top_c = 61
    plant.meters["meter"].forced["voltage_v"] = math.nan
    plant.switchgear["tie"].local, plant.switchgear["earth"].online = True, False
    plant.advance(0.1)
    return plant


def truth(plant):
    flow = plant.feeder.flow
    return {
        "meter": {"p_kw": plant.grid_kw, "q_kvar": plant.grid_kvar, "frequency_hz": 49.87},
        "at_a": {
            "p_kw": 250 - 600,
            "voltage_v": 10_000 * flow.voltages_pu["a"],
            "current_a": flow.current_a("to_a"),
        },
        "thermometer": {"ambient_c": -4.5, "top_oil_c": 61},
        "battery": {"p_kw": 250, "q_kvar": -80, "soc_pct": 50},
        "pv": {"p_kw": 330, "q_kvar": 40},
        "breaker": {"position": 2},
        "tie": {"position": 1},
        "earth": {},
    }


def test_in_virtual_time():
    virtual = VirtualSite(yard.site(), prepared_plant())
    virtual.measure()
    for name, expected in truth(virtual.plant).items():
        read = virtual.measurements[name]._asdict()
        values = {point: value for point, value in read.items() if math.isfinite(value) and point != "at_s"}
        assert values == approx({"available": 1, "asleep": 0} | expected, abs=0.02)


def test_over_modbus(tmp_path):
    plant = prepared_plant()
    plant.units["battery"].capacity_kwh = 1e6
    with open_rig(tmp_path, yard.site(), plant) as rig:
        command = [sys.executable, "-m", "edge", "read", rig.site_path, "--json"]
        read = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
        assert (read["tie"].pop("local"), read["breaker"].pop("local")) == (1, 0)
        for name, expected in truth(plant).items():
            values = {point: value for point, value in read[name].items() if value is not None}
            assert values == approx(expected, abs=0.3 if name == "thermometer" else 0.01)

        breaker = load_site(rig.site_path).devices["breaker"]
        control = breaker.profile.controls.position
        with ModbusTcpClient(breaker.url.host, port=breaker.url.port) as client:
            assert client.write_register(control.address, 7).isError()
            assert not client.write_register(control.address, control.open).isError()
        wait_for(lambda: plant.units["battery"].p_kw == 0, "the section to go dead")
        assert plant.switchgear["breaker"].commands == ["open"]
