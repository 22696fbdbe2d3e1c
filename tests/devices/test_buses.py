"""Each kind of Modbus bus, devices that share one, and their faults."""

import asyncio
import os
import socket
import struct
import termios
import time
from urllib.parse import urlsplit

import pytest
from pytest import approx

from hil.devices import Bus, Unservable, serve_buses
from tests.devices.bench import bench_of, client_of, device, gateway, placements_of, plant_of, served, until
from tests.field.buses import on_every_bus
from tests.field.support import in_event_loop

METER = device("simulated-meter", "meter")
BATTERY = device("simulated-inverter", "battery")


class Asker:
    """Sends reads without waiting for their replies."""

    def __init__(self, reader, writer):
        self._reader, self.writer = reader, writer

    def ask(self, number, unit, address, count=1, function=3):
        self.writer.write(struct.pack(">HHHBBHH", number, 0, 6, unit, function, address, count))

    async def answered(self):
        number, _, size = struct.unpack(">HHH", await self._reader.readexactly(6))
        await self._reader.readexactly(size)
        return number


async def asker_of(url):
    return Asker(*await asyncio.open_connection(urlsplit(url).hostname, urlsplit(url).port))


@on_every_bus
@in_event_loop
async def test_devices_share_a_bus(scheme):
    tables = {"grid": METER, "it": device("sungrow-sh-battery", "battery", unit=2)}
    tables |= {"roof": device("sunspec", "pv", unit=3), "q": device("simulated-switch", "breaker", unit=4)}
    async with bench_of(scheme, **tables) as bench:
        assert bench.url.startswith(f"{scheme}://")
        assert (await bench.set(-2), await bench.set(3, name="roof")) == approx((-2, 3))
        await bench.switch(True, "q")
        assert bench.plant.switchgear["q"].closed
        await bench.read_until(lambda values: values["p_kw"] == 1, "grid")


@on_every_bus
@in_event_loop
async def test_a_device_that_is_offline_is_silent_and_its_neighbour_is_not(scheme):
    async with bench_of(scheme, grid=METER, it=BATTERY | {"unit": 2}) as bench:
        driver, unit = bench.field.drivers["it"], bench.plant.units["it"]
        await bench.set(1)
        unit.online, driver.device.timeout_s = False, 0.1
        await until(lambda: driver.read_error, lambda: bench.cycle(2))
        assert "no valid answer" in driver.read_error
        assert (unit.setpoint_kw, await bench.read("grid")) == (1, {"p_kw": 1})
        unit.online, driver.device.timeout_s = True, 2
        assert await bench.set(2) == 2


@in_event_loop
async def test_a_hybrids_profiles_share_a_unit_id_and_fail_apart():
    tables = {kind: device(f"sungrow-sh-{kind}", kind) for kind in ("meter", "battery", "pv")}
    async with bench_of(**tables) as bench:
        assert (await bench.set(-2, name="battery"), await bench.set(3, name="pv")) == approx((-2, 3))
        assert [(await bench.read(name))["p_kw"] for name in tables] == approx([1, -2, 3])
        bench.plant.meter_online = False
        asker = await asker_of(bench.url)
        asker.ask(1, 1, 13009, 38, function=4)  # the meter's, over the battery's
        asker.ask(2, 1, 13000, 42, function=4)  # and the other way round
        assert await asker.answered() == 2
        asker.writer.close()


@in_event_loop
async def test_profiles_that_share_an_identity_register_all_find_their_device():
    tables = {"grid": device("sma-sunny-meter", "meter"), "it": device("sma-storage-battery", "battery")}
    async with bench_of(**tables) as bench:
        assert [(await bench.read(name))["device_class"] for name in tables] == [8007, 8007]


@in_event_loop
async def test_a_slow_device_answers_late_and_in_order_and_holds_up_no_other():
    async with served(grid=METER, it=BATTERY | {"unit": 2}) as (plant, url):
        asker, began_s = await asker_of(url), time.monotonic()
        plant.units["it"].reply_s = 0.5
        asker.ask(1, 2, 0)
        asker.ask(2, 1, 0)
        assert await asker.answered() == 2
        plant.units["it"].reply_s = 0
        asker.ask(3, 2, 0)
        assert [await asker.answered(), await asker.answered()] == [1, 3]
        assert time.monotonic() - began_s >= 0.5
        asker.writer.close()


@in_event_loop
async def test_what_a_device_would_refuse_is_refused():
    tables = {"grid": device("eastron-sdm630-meter", "meter"), "it": device("solaredge-se-pv", "pv", unit=2)}
    async with served(**tables, q=device("simulated-switch", "breaker", unit=3)) as (plant, url):
        async with client_of(url) as client:
            replies = [
                await client.read_input_registers(6, count=61),
                await client.read_holding_registers(6, count=2),
                await client.write_registers(40083, [1], device_id=2),
                await client.write_register(0xF001, 10, device_id=2),
                await client.write_register(10, 7, device_id=3),
                await client.read_exception_status(),
            ]
        assert [reply.exception_code for reply in replies] == [3, 2, 2, 1, 3, 1]
        assert (plant.units["it"].writes, plant.switchgear["q"].commands) == (0, [])


@in_event_loop
async def test_a_setpoint_that_is_no_number_is_refused():
    table = device("kostal-plenticore-battery", "battery", unit=1)
    async with served(it=table) as (plant, url), client_of(url) as client:
        await client.write_registers(1034, [0, 0x447A])
        assert (await client.write_registers(1034, [0, 0x7FC0])).exception_code == 3
        assert (await client.read_holding_registers(1034, count=2)).registers == [0, 0x447A]
        assert plant.units["it"].setpoint_kw == 1


@in_event_loop
async def test_a_serial_port_is_served_at_its_settings_and_noise_does_not_block_it():
    tables, (near, far) = {"grid": METER}, os.openpty()
    plant, path, received = plant_of(tables), os.ttyname(far), bytearray()
    bus = Bus("modbus-rtu", placements_of(tables), serial_path=path, serial_query="baud=19200")
    loop = asyncio.get_running_loop()
    try:
        async with serve_buses(plant, [bus]) as urls:
            assert urls == [f"modbus-rtu://{path}?baud=19200"]
            assert termios.tcgetattr(far)[4] == termios.B19200
            loop.add_reader(near, lambda: received.extend(os.read(near, 100)))
            os.write(near, bytes.fromhex("01 10 0000 0070 E0"))  # the start of a long write

            async def ask():
                await asyncio.sleep(0.3)
                if not received:
                    os.write(near, bytes.fromhex("01 03 0000 0002 C40B"))

            await until(lambda: received, ask)
            assert received[:9] == bytes.fromhex("01 03 04 0000 0000 FA33")
    finally:
        loop.remove_reader(near)
        os.close(near)
        os.close(far)


@pytest.mark.parametrize("profile", ["simulated-meter", "simulated-rtu-meter"])
@in_event_loop
async def test_only_the_host_is_bound_and_leaving_frees_the_port(profile):
    tables = {"it": device(profile, "meter")}
    plant, scheme = plant_of(tables), "iec104" if "rtu" in profile else "modbus-tcp"
    bus = Bus(scheme, placements_of(tables))
    async with serve_buses(plant, [bus], "127.0.0.2") as (url,), gateway(plant, url, tables) as bench:
        port = urlsplit(url).port
        assert (await bench.read())["p_kw"] == 0
        socket.create_server(("127.0.0.3", port)).close()  # which a listener on every address would prevent
        with pytest.raises(Unservable, match=rf"it cannot be served on 127\.0\.0\.2, port {port}"):
            async with serve_buses(plant, [bus._replace(port=port)], "127.0.0.2"):
                pass
    async with serve_buses(plant, [bus._replace(port=port)], "127.0.0.2") as urls:
        assert urls == [url]


SWITCH = device("simulated-rtu-switch", "breaker")


@pytest.mark.parametrize(
    ("scheme", "tables", "complaint"),
    [
        ("modbus-tcp", {"a": BATTERY, "b": BATTERY}, "a and b both need register 0 of unit 1"),
        ("modbus-tcp", {"q": SWITCH}, "q has a profile for iec104, which modbus-tcp does not carry"),
        ("iec104", {"a": BATTERY}, "a has a profile for modbus"),
        ("iec104", {"p": SWITCH, "q": SWITCH}, "q needs object 1 of station 1, which is taken"),
        ("dnp3", {"a": BATTERY}, "a cannot be served over dnp3"),
        ("modbus-tcp", {"a": device("sunspec", "load")}, "a is a load"),
        ("modbus-tcp", dict.fromkeys("ab", device("sunspec", "pv")), "a and b are inverters in one"),
        ("modbus-tcp", dict.fromkeys("ab", device("sunspec", "meter")), "give its profile meter = 2"),
    ],
)
@in_event_loop
async def test_what_cannot_be_served_is_named(scheme, tables, complaint):
    with pytest.raises(Unservable, match=complaint):
        async with served(scheme, **tables):
            pass


@in_event_loop
async def test_a_missing_device_or_serial_port_is_named(tmp_path):
    placements = placements_of({"a": BATTERY})
    for plant, complaint in ((plant_of({}), "a is not in the"), (plant_of({"a": BATTERY}), "check the path")):
        with pytest.raises(Unservable, match=complaint):
            async with serve_buses(plant, [Bus("modbus-rtu", placements, serial_path=str(tmp_path / "tty"))]):
                pass
