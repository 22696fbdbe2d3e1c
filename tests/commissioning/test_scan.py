import asyncio
import json
import signal
import tomllib
from collections import defaultdict
from subprocess import PIPE

import pytest

from edge.commissioning.scan.modbus import scan_modbus
from edge.site.bus import parse_device_url
from edge.site.profiles.catalogue import shipped
from edge.site.site import load_site
from tests.commissioning.support import EDGE
from tests.field.buses import on_every_bus, open_bus
from tests.field.server import SILENCE, open_server
from tests.field.support import PATIENT_S, in_event_loop
from tests.iec104.rtu import open_rtu
from tests.operating.support import edge, edge_json, refusing_port, wait_for
from tests.profiles.contract import load_contracts
from tests.profiles.stand_in import StandIn
from tests.site.support import REMOVED, write_files
from tests.sunspec import devices as sunspec

CONTRACTS = load_contracts()
PATIENT = ("--timeout-s", PATIENT_S)
NO_SUCH_UNIT = 11


def scan(*arguments):
    return asyncio.to_thread(edge, "scan", *arguments)


def site_with(folder, devices):
    return write_files(folder, {"grid": REMOVED, "devices": devices})


def pasted(folder, text):
    """After the rest of a site file, as a user would."""
    path = site_with(folder, REMOVED)
    path.write_text(path.read_text() + text)
    return path


def play(server, contract, reads_gaps=False):
    stand_in = StandIn(contract, (), reads_gaps)
    server.misbehave = lambda request: None if request.function == 43 else stand_in.answer(request)


@on_every_bus
@in_event_loop
async def test_a_sunspec_battery_gives_a_block_that_loads_and_reads(tmp_path, scheme):
    async with open_bus(scheme, tmp_path) as server:
        words = sunspec.chain(sunspec.der(), maker="Ac\n[me]\x1b")
        server.words.update({(1, sunspec.BASE + at): word for at, word in enumerate(words)})
        result = await scan(server.url, *PATIENT)
        assert r"# Unit 1: Ac\n[me]\x1b X[1], firmware 1.0" in result.stdout
        assert "reversion timer" in result.stdout
        block = {"kind": "battery", "profile": "sunspec", "url": server.url, "unit": 1}
        ratings = {"min_kw": -6, "max_kw": 7, "capacity_kwh": 20}
        assert tomllib.loads(result.stdout) == {"devices": {"battery": block | ratings}}
        path = pasted(tmp_path, f"{result.stdout}timeout_s = {PATIENT_S}\n")
        assert (await asyncio.to_thread(edge_json, "read", path))["battery"]["p_kw"] == -2.5
        assert {request.function for request in server.requests} <= {3, 4, 43}


@pytest.mark.parametrize("reads_gaps", [False, True], ids=["gaps refused", "junk in gaps"])
@in_event_loop
async def test_a_shipped_device_is_known_by_its_identity_registers_or_else_not_guessed(tmp_path, reads_gaps):
    async def scanned(contract):
        async with open_server() as server:
            play(server, contract, reads_gaps)
            (found,) = [
                each async for each in scan_modbus(parse_device_url(server.url), [contract.unit], PATIENT_S)
            ]
            assert server.writes() == []
            return found

    for name, found in zip(CONTRACTS, await asyncio.gather(*map(scanned, CONTRACTS.values())), strict=True):
        offered = {block.keys["profile"]: block.keys for block in found.blocks}
        assert {shipped()[each].maker for each in offered} <= {shipped()[name].maker}, name
        assert (name in offered) == bool(CONTRACTS[name].stranger), (name, found.notes)
        if offered:
            assert load_site(site_with(tmp_path, offered))


@in_event_loop
async def test_ratings_that_it_was_not_told_and_a_match_by_number_are_marked(tmp_path):
    async with open_server() as server:
        play(server, CONTRACTS["sungrow-sh-battery"])
        result = await scan(server.url, *PATIENT)
    assert "by a number alone, so check the nameplate" in result.stdout
    assert "capacity_kwh = 1  # CHANGE THIS" in result.stdout
    assert "battery" in edge_json("check", pasted(tmp_path, result.stdout))["devices"]


@in_event_loop
async def test_units_are_asked_on_request_and_function_43_names_a_profile(tmp_path):
    async with open_server() as server:
        server.identities[7] = ("Schneider Electric", "iEM3255", "1.3")
        server.identities[9] = ("Acme", "Gadget", "2")
        server.misbehave = lambda request: None if request.unit in (7, 9) else request.exception(NO_SUCH_UNIT)
        missed = await scan(server.url, *PATIENT)
        assert (missed.exit_code, "try other ids" in missed.stderr) == (1, True)
        assert {request.unit for request in server.requests} == {1}
        result = await scan(server.url, "--unit", "7-8, 9", *PATIENT)
    assert tomllib.loads(result.stdout)["devices"] == {
        "meter_7": {"kind": "meter", "profile": "schneider-iem3000-meter", "url": server.url, "unit": 7}
    }
    assert "# Unit 9: Acme Gadget, firmware 2\n# Could not tell" in result.stdout
    assert len(server.connections) == 2


@in_event_loop
async def test_a_device_that_fits_several_makers_gets_no_block():
    async with open_server() as server:
        server.words = defaultdict(lambda: 1)
        result = await scan(server.url, *PATIENT)
    assert (result.exit_code, tomllib.loads(result.stdout)) == (1, {})
    assert "several makers" in result.stdout


@in_event_loop
async def test_pv_that_is_pasted_runs_with_no_plan(tmp_path):
    async with open_server() as server:
        play(server, CONTRACTS["solaredge-se-pv"])
        result = await scan(server.url, *PATIENT)
    pv = load_site(pasted(tmp_path, result.stdout)).devices["pv"]
    assert pv.unplanned_kw == pv.max_kw


@in_event_loop
async def test_a_device_that_does_not_name_itself_gets_a_block_to_complete(tmp_path):
    async with open_server() as server:
        play(server, CONTRACTS["eastron-sdm630-meter"])
        result = await scan(server.url, *PATIENT)
        assert (result.exit_code, tomllib.loads(result.stdout)) == (1, {})
        block = result.stdout.partition("this block:")[2].replace("# ", "")
        path = pasted(tmp_path, block.replace('""', '"eastron-sdm630-meter"') + f"timeout_s = {PATIENT_S}")
        assert (await asyncio.to_thread(edge_json, "read", path))["meter"]["p_kw"] == -7.25


@in_event_loop
async def test_ctrl_c_keeps_what_was_found():
    async with open_server() as server:
        server.identities[1] = ("Schneider Electric", "iEM3255", "1.3")
        server.misbehave = lambda request: None if request.unit == 1 else SILENCE
        command = [*EDGE, "scan", server.url, "--unit", "1-247", "--timeout-s", "60"]
        process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE)
        try:
            await asyncio.to_thread(wait_for, lambda: 2 in [each.unit for each in server.requests], "unit 2")
        finally:
            process.send_signal(signal.SIGINT)
        output, errors = await process.communicate()
    assert (list(tomllib.loads(output.decode())["devices"]), errors) == (["meter"], b"Stopped at unit 2.\n")


@on_every_bus
@in_event_loop
async def test_silence_names_what_to_check_on_that_kind_of_bus(tmp_path, scheme):
    async with open_bus(scheme, tmp_path) as server:
        server.misbehave = lambda _: SILENCE
        errors = (await scan(server.url, "--timeout-s", 0.3)).stderr
    assert "unit 1 does not answer" in errors
    assert ("baud rate" in errors) == (scheme != "modbus-tcp")


def test_a_closed_port_is_named_once():
    with refusing_port() as port:
        for scheme in ("modbus-tcp", "iec104"):
            result = edge("scan", f"{scheme}://127.0.0.1:{port}", "--unit", 3)
            assert (result.exit_code, "cannot connect" in result.stderr) == (1, True)
            assert result.stderr.count(str(port)) == 1


def test_an_rtu_gives_a_profile_that_reads_and_is_never_replaced(tmp_path):
    with open_rtu() as rtu:
        rtu.add(100, "M_ME_NC_1", 12.5, station=5)
        rtu.add(200, "M_SP_NA_1", True, station=5)
        rtu.add_control(300, "C_SC_NA_1", station=5)
        arguments = ("scan", f"iec104://127.0.0.1:{rtu.port}", *PATIENT)

        def once_free(*arguments):
            wait_for(lambda: not rtu.server.has_open_connections, "the RTU's one connection")
            return edge(*arguments)

        assert (
            '# points.object_100 = { address = 100, type = "float" }  # was 12.5'
            in once_free(*arguments).stdout
        )
        path = pasted(tmp_path, once_free(*arguments, "--save", tmp_path / "profiles").stdout)
        assert once_free(*arguments, "--save", tmp_path / "profiles").exit_code == 2
        readings = json.loads(once_free("read", path, "--json").stdout)
        assert (readings, rtu.commands) == ({"station_5": {"object_100": 12.5, "object_200": 1}}, [])


@pytest.mark.parametrize(
    ("url", "arguments", "why"),
    [
        ("modbus-tcp://127.0.0.1:{port}/24", [], "is not an address"),
        ("127.0.0.1:{port}", [], "modbus-tcp://HOST"),
        ("modbus-tcp://127.0.0.1:{port}", ["--unit", "9-1"], "from 0 to 255"),
        ("modbus-tcp://127.0.0.1:{port}", ["--unit", "1-99999999"], "from 0 to 255"),
        ("modbus-tcp://127.0.0.1:{port}", ["--save", "here"], "is for IEC 104"),
        ("modbus-rtu-tcp://127.0.0.1:{port}", ["--unit", "0-3"], "every device at once"),
        ("iec104://127.0.0.1:{port}", ["--unit", "1,2"], "one common address"),
    ],
)
def test_bad_input(url, arguments, why):
    with refusing_port() as port:
        result = edge("scan", url.format(port=port), *arguments)
    assert (result.exit_code, why in result.stderr) == (2, True)
