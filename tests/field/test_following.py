"""What a battery does and says, against what it is told: over a real socket, through the real daemon."""

import asyncio
import re
from contextlib import asynccontextmanager

import pytest

from edge.control.compiled import load_kernel
from hil.processes import Daemon
from tests.field.server import open_server
from tests.field.support import in_event_loop, meter
from tests.operating.support import PATIENT_LINK, edge, refusing_port, wait_for
from tests.site.support import REMOVED, write_files

POWER, CHARGE, MAX_CHARGE, MAX_DISCHARGE, ALARMS, SETPOINT = 0, 1, 2, 3, 4, 10
WARNING_BIT, FAULT_BIT = 0x0001, 0x0100
PROFILE = f"""\
name = "Watts"
controls.p_kw = {{ address = {SETPOINT}, type = "i16", scale = 0.001 }}
[points]
p_kw = {{ address = {POWER}, type = "i16", scale = 0.001 }}
soc_pct = {{ address = {CHARGE}, type = "u16" }}
max_charge_kw = {{ address = {MAX_CHARGE}, type = "u16", scale = 0.001 }}
max_discharge_kw = {{ address = {MAX_DISCHARGE}, type = "u16", scale = 0.001 }}
_fault = {{ address = {ALARMS}, type = "u16", mask = {FAULT_BIT} }}
available = {{ zero_if = ["_fault"] }}
"""
BATTERY = {"kind": "battery", "min_kw": -5, "max_kw": 5, "capacity_kwh": 100, "ramp_kw_per_s": 100}


@pytest.fixture(autouse=True)
def _compiled_outside_the_time_limit():
    load_kernel(False)


@asynccontextmanager
async def battery_told(folder, p_kw):
    async with open_server() as server:
        server.words.update({(1, CHARGE): 50, (1, MAX_CHARGE): 5000, (1, MAX_DISCHARGE): 5000})
        with refusing_port() as port:
            tables = {"cycle_s": 0.05, "grid": REMOVED, "mqtt.url": f"mqtt://127.0.0.1:{port}"}
            tables["devices"] = {"battery": meter(server, **BATTERY, **PATIENT_LINK, default_kw=p_kw)}
            daemon = Daemon(write_files(folder, tables, PROFILE))
            try:
                await asyncio.to_thread(daemon.start)
                await setpoint_reaches(server, p_kw * 1000)
                yield server, daemon
            finally:
                await asyncio.to_thread(daemon.kill)


async def setpoint_reaches(server, watts):
    await asyncio.to_thread(wait_for, lambda: server.words[1, SETPOINT] == watts & 0xFFFF, f"{watts} W")


async def status_once(daemon, condition):
    def look():
        battery = daemon.status()["devices"]["battery"]
        return condition(battery) and battery

    return await asyncio.to_thread(wait_for, look, "the battery's status")


@in_event_loop
async def test_case_6_told_to_discharge_2_kw_the_battery_charges_3(tmp_path):
    async with battery_told(tmp_path, 2) as (server, daemon):
        server.words[1, POWER] = 2000
        await status_once(daemon, lambda battery: battery["following"])

        server.words[1, POWER] = -3000 & 0xFFFF
        battery = await status_once(daemon, lambda battery: not battery["following"])
        assert (battery["reading"]["p_kw"], battery["setpoint_kw"]) == (-3, 2)
        status = await asyncio.to_thread(edge, "status", tmp_path)
        assert re.search(r"battery +DEFAULT +2 kW +p_kw -3 .*not following", status.stdout)

        server.words[1, POWER] = 2000
        await status_once(daemon, lambda battery: battery["following"])
        assert max(watts for _, watts in server.writes()) == 2000  # it was never chased


@pytest.mark.parametrize(
    ("side", "own", "other"), [(1, MAX_DISCHARGE, MAX_CHARGE), (-1, MAX_CHARGE, MAX_DISCHARGE)]
)
@in_event_loop
async def test_live_limits_and_a_fault_bit_narrow_the_setpoint_on_the_wire(tmp_path, side, own, other):
    async with battery_told(tmp_path, side * 4) as (server, daemon):
        server.words.update({(1, own): 1500, (1, other): 0, (1, ALARMS): WARNING_BIT})
        await setpoint_reaches(server, side * 1500)
        verdict = (await status_once(daemon, lambda battery: "verdict" in battery))["verdict"]
        assert (verdict["rule"], verdict["limit"]) == ("live_limit", side * 1.5)

        server.words[1, own] = 9000
        await setpoint_reaches(server, side * 4000)

        server.words[1, ALARMS] = WARNING_BIT | FAULT_BIT
        await setpoint_reaches(server, 0)
        battery = await status_once(daemon, lambda battery: battery["mode"] == "SAFE")
        assert battery["cause"] == "unavailable"
