"""Devices taking turns on one bus. Order is judged, and least pauses, but never speed."""

import asyncio
import json
import math
import time
from itertools import groupby, pairwise

import pytest

from edge.control.compiled import load_kernel
from edge.field.driver import Command
from edge.field.field import open_field
from hil.processes import Daemon
from tests.field.buses import on_every_bus, open_bus
from tests.field.server import SILENCE, open_server
from tests.field.support import PATIENT_S, POWER, SETPOINT_KW, in_event_loop, meter, pv, site_of
from tests.field.test_outages import GRID, cycle_until, open_loop, power_kw
from tests.operating.support import edge, refusing_port, wait_for
from tests.site.support import write_files

METER, HEARTBEAT = 9, 12  # a unit, and a register
WATCHDOG_S, TIMEOUT_S = 2.5, 0.5
on_tcp_and_serial = pytest.mark.parametrize("scheme", ["modbus-tcp", "modbus-rtu"])


@pytest.fixture(scope="module", autouse=True)
def _compiled():
    load_kernel(False)


def profile_with(folder, name, *lines):
    """Returns its file's name."""
    (folder / f"{name}.toml").write_text(
        "\n".join(
            [
                f'name = "{name}"',
                f'points.p_kw = {{ address = {POWER}, type = "i16" }}',
                f'controls.p_kw = {{ address = {SETPOINT_KW}, type = "i16", read_back = false }}',
                *lines,
            ]
        )
    )
    return f"{name}.toml"


def command(field, p_kw, *names):
    field.write({name: Command(p_kw, 0, lambda: None) for name in names})


def until(condition):
    return asyncio.to_thread(wait_for, condition, "the requests")


def turns(server):
    return [(request.unit, "write" if request.written else "read") for request in server.requests]


@on_tcp_and_serial
@in_event_loop
async def test_case_10_two_units_and_edge_read_share_the_daemons_one_connection(scheme, tmp_path):
    async with open_bus(scheme, tmp_path) as server:
        server.max_connections = 1
        server.words.update({(1, POWER): 10, (2, POWER): 20})
        shared = {"profile": profile_with(tmp_path, "plain")}
        devices = {"roof": pv(server, **shared), "yard": pv(server, unit=2, max_kw=50, **shared)}
        with refusing_port() as port:
            changes = {"mqtt.url": f"mqtt://127.0.0.1:{port}", "grid": GRID, "devices": devices}
            site_path = write_files(
                tmp_path, changes | {"devices.meter": meter(server, unit=METER, **shared)}
            )
            daemon = Daemon(site_path)
            try:
                await asyncio.to_thread(daemon.start)
                await until(lambda: server.words[1, SETPOINT_KW] and server.words[2, SETPOINT_KW])
                result = await asyncio.to_thread(edge, "read", site_path, "--json")
            finally:
                await asyncio.to_thread(daemon.kill)
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout) == {"meter": {"p_kw": 0}, "roof": {"p_kw": 10}, "yard": {"p_kw": 20}}
    assert len(server.connections) == 1


@on_tcp_and_serial
@in_event_loop
async def test_case_11_three_unplugged_devices_back_off_and_starve_no_watchdog(scheme, tmp_path):
    """The watchdog runs on the bus's own time, in which only a timeout takes any."""
    unplugged, guarded, heard = {1, 2, 3}, 5, []

    def unplug(request):
        heard.append((request, time.monotonic()))
        return SILENCE if request.unit in unplugged else None

    def tries():
        return [at for at, (request, _) in enumerate(heard) if request.unit in unplugged]

    async with open_bus(scheme, tmp_path) as server:
        slow = profile_with(tmp_path, "slow", "reversion.timeout_s = 60")
        quick = profile_with(tmp_path, "quick", f"reversion.timeout_s = {WATCHDOG_S}")
        devices = {
            f"pv{unit}": pv(server, unit=unit, timeout_s=TIMEOUT_S, profile=slow) for unit in unplugged
        }
        devices |= {"pv4": pv(server, unit=4), "pv5": pv(server, unit=guarded, profile=quick)}
        async with open_loop(site_of(tmp_path, GRID, **devices, meter=meter(server, unit=METER))) as loop:
            await cycle_until(loop, lambda: all(server.words[unit, SETPOINT_KW] for unit in range(1, 6)))
            server.misbehave = unplug
            await cycle_until(loop, lambda: len(tries()) == 7)
            server.words[3, POWER], server.misbehave = 42, lambda request: None
            await cycle_until(loop, lambda: power_kw(loop, "pv3") == 42)

    unfed_s = 0
    for request, _ in heard:
        unfed_s += TIMEOUT_S * (request.unit in unplugged)
        assert unfed_s <= WATCHDOG_S / 3 + TIMEOUT_S
        if request.unit == guarded and request.written:
            unfed_s = 0
    assert {heard[at + 1][0].unit for at in tries()[:-1]} == {METER}
    # Each was tried again at once. From then on, the others have three quarters of the time.
    assert sorted(heard[at][0].unit for at in tries()[:6]) == [1, 1, 2, 2, 3, 3]
    assert heard[tries()[6]][1] - heard[tries()[5] - 1][1] >= 4 * TIMEOUT_S


@on_every_bus
@in_event_loop
async def test_case_12_the_longest_gap_that_a_device_asks_for_holds_for_its_whole_bus(scheme, tmp_path):
    arrivals_s = [-math.inf]

    def fail_if_hurried(request):
        arrivals_s.append(time.monotonic())
        return request.exception(4) if arrivals_s[-1] - arrivals_s[-2] < 0.025 else None

    async with open_bus(scheme, tmp_path) as server:
        server.misbehave = fail_if_hurried
        devices = {"a": pv(server, min_gap_s=0.005), "b": pv(server, unit=2, min_gap_s=0.025)}
        async with open_loop(site_of(tmp_path, GRID, meter=meter(server, unit=METER), **devices)) as loop:
            await cycle_until(loop, lambda: server.words[2, SETPOINT_KW] and len(arrivals_s) > 15)
            assert [driver.failed_requests for driver in loop.field.drivers.values()] == [0, 0, 0]


@in_event_loop
async def test_case_13_a_short_reply_is_no_reading_and_a_wrong_echo_no_confirmation(tmp_path):
    confirmed = []
    async with open_server() as server, open_field(site_of(tmp_path, roof=pv(server))) as field:
        driver, server.words[1, POWER] = field.drivers["roof"], 7
        await field.poll(patience_s=None)
        assert driver.values == {"p_kw": 7}
        server.misbehave = lambda request: (
            request.echo(request.address, 51) if request.written else request.registers()
        )
        field.write({"roof": Command(50, 0, lambda: confirmed.append(50))})
        await field.poll(patience_s=None)
        assert (driver.values, confirmed, driver.owes_write) == ({"p_kw": None}, [], True)
        assert "gave 0 registers, not 1" in driver.read_error
        assert "answered as another write" in driver.write_error


@in_event_loop
async def test_the_grid_meter_goes_first_then_writes_by_watchdog_then_the_other_reads(tmp_path):
    async with open_server() as server:
        devices = {
            "other": meter(server, unit=3),
            "a": pv(server, profile=profile_with(tmp_path, "slow", "reversion.timeout_s = 60")),
            "b": pv(server, unit=2, profile=profile_with(tmp_path, "quick", "reversion.timeout_s = 30")),
            "meter": meter(server, unit=METER),
        }
        async with open_field(site_of(tmp_path, GRID, **devices)) as field:
            command(field, 5, "a", "b")
            await field.poll(patience_s=None)
    assert turns(server) == [
        (METER, "read"),
        (2, "write"),
        (1, "write"),
        (3, "read"),
        (1, "read"),
        (2, "read"),
    ]


@in_event_loop
async def test_on_a_full_bus_the_meter_and_setpoints_cut_in_and_yet_every_device_is_read(tmp_path):
    units = range(1, 9)
    async with open_server() as server:
        plain = profile_with(tmp_path, "plain")
        devices = {"pv1": pv(server, min_gap_s=0.01, profile=plain)}
        devices |= {f"sub{unit}": meter(server, unit=unit) for unit in units[1:]}
        async with open_field(site_of(tmp_path, GRID, meter=meter(server, unit=METER), **devices)) as field:

            def begin_a_cycle(_request):
                field._endpoints[0].poll()
                command(field, len(server.requests) % 100, "pv1")

            server.misbehave = begin_a_cycle
            for _ in range(2):
                await field.poll(patience_s=None)
    seen = turns(server)
    assert all(seen.count((unit, "read")) >= 2 for unit in units)
    assert min(seen.count((METER, "read")), seen.count((1, "write"))) > 2


@in_event_loop
async def test_a_keep_alive_cuts_in_while_the_other_reads_have_their_turn(tmp_path):
    """The meter keeps the bus for a second, so the reads are owed as long."""
    units, loop = range(2, 6), asyncio.get_running_loop()

    def take_time(request):
        command(field, 5, "guarded")
        delay_s = 1 if request.unit == METER else 0.11 if request.unit in units else 0
        loop.call_later(delay_s, server.connections[0].write, server.answer(request))
        return SILENCE

    async with open_server() as server:
        beat = f'heartbeat = {{ address = {HEARTBEAT}, type = "u16", carries = "counter", every_s = 0.1 }}'
        devices = {f"sub{unit}": meter(server, unit=unit) for unit in units}
        devices["guarded"] = pv(server, profile=profile_with(tmp_path, "beating", beat))
        async with open_field(site_of(tmp_path, GRID, meter=meter(server, unit=METER), **devices)) as field:
            server.misbehave = take_time
            await field.poll(patience_s=None)
    order = [unit for unit, _ in groupby(request.unit for request in server.requests)]
    assert all(1 in pair for pair in pairwise(order))
    assert set(order) == {METER, 1, *units}


@in_event_loop
async def test_endpoints_are_polled_side_by_side(tmp_path):
    """Neither answers until both have been asked."""
    async with open_server() as first, open_server() as second:
        first.misbehave = second.misbehave = lambda request: SILENCE
        async with open_field(site_of(tmp_path, a=pv(first), b=pv(second))) as field:
            polling = asyncio.create_task(field.poll(patience_s=None))
            await until(lambda: first.requests and second.requests)
            for server, p_kw in ((first, 1), (second, 2)):
                server.connections[0].write(server.requests[0].registers(p_kw))
            await polling
            assert [driver.values["p_kw"] for driver in field.drivers.values()] == [1, 2]


@in_event_loop
async def test_the_grid_meter_is_asked_once_the_other_buses_have_answered(tmp_path):
    def answer_late(request):
        asyncio.get_running_loop().call_later(0.05, move_and_answer, request)
        return SILENCE

    def move_and_answer(request):
        grid.words[1, POWER] = 42
        roof.connections[0].write(roof.answer(request))

    async with (
        open_server() as grid,
        open_server() as roof,
        open_field(site_of(tmp_path, GRID, meter=meter(grid), pv=pv(roof))) as field,
    ):
        await field.poll(patience_s=None)
        roof.misbehave = answer_late
        await field.poll(PATIENT_S)
        assert field.drivers["meter"].values == {"p_kw": 42}

        roof.misbehave, grid.words[1, POWER] = lambda request: SILENCE, 43
        await field.poll(patience_s=0.2)
        await until(lambda: field.drivers["meter"].values == {"p_kw": 43})
