"""The gateway's IEC 104 against another implementation."""

import math

import c104
import pytest

from edge.field.driver import Operation
from edge.field.iec104.survey import SurveyFailed, survey
from edge.site.bus import parse_device_url
from tests.field.support import PATIENT_S, in_event_loop
from tests.iec104.rtu import open_rtu, report
from tests.iec104.support import (
    BREAKER,
    PLANT,
    breaker,
    device,
    field_of,
    order,
    poll_until,
    pv,
    with_control,
)

ON, OFF = c104.Double.ON, c104.Double.OFF
KINDS = {
    "single": (("M_SP_NA_1", "M_SP_TB_1"), True, 1),
    "double": (("M_DP_NA_1", "M_DP_TB_1"), ON, 2),
    "step": (("M_ST_NA_1", "M_ST_TB_1"), c104.Int7(-9), -9),
    "bits": (("M_BO_NA_1", "M_BO_TB_1"), c104.Byte32(0x8000_0102), 0x8000_0102),
    "normalized": (("M_ME_NA_1", "M_ME_TD_1"), c104.NormalizedFloat(-0.25), -0.25),
    "scaled": (("M_ME_NB_1", "M_ME_TE_1"), c104.Int16(-1234), -1234),
    "float": (("M_ME_NC_1", "M_ME_TF_1"), 49.75, 49.75),
}


@pytest.fixture
def rtu():
    with open_rtu() as rtu:
        yield rtu


def add_bay(rtu, offset=0, station=1):
    position = rtu.add(1 + offset, "M_DP_TB_1", ON, station)
    rtu.add(2 + offset, "M_SP_NA_1", False, station)
    rtu.add_control(0x6001 + offset, "C_DC_NA_1", lambda value: report(position, value), station=station)


@in_event_loop
async def test_every_type_is_read_by_the_first_poll(rtu):
    points, expected = {}, {}
    for kind, (type_names, value, raw) in KINDS.items():
        for name in type_names:
            rtu.add(address := 70_000 + len(points), name, value)
            points[name], expected[name] = {"address": address, "type": kind, "scale": 2}, 2 * raw
    async with field_of(meter=device(rtu.port, {"points": points})) as field:
        await field.poll(patience_s=None)
        assert field.drivers["meter"].values == pytest.approx(expected, rel=1e-4)
        assert field.drivers["meter"].read_error is None


@in_event_loop
async def test_each_quality_bit_takes_the_value_away_until_it_clears(rtu):
    point = rtu.add(0x4001, "M_ME_TF_1", 5.0)
    bits = {"Invalid": "invalid", "NonTopical": "not topical", "Blocked": "blocked"}
    bits |= {"Substituted": "substituted", "Overflow": "overflow"}
    async with field_of(pv=pv(rtu.port)) as field:
        driver = field.drivers["pv"]
        for bit, word in bits.items():
            await poll_until(field, lambda: driver.values["p_kw"] == 5)
            assert driver.read_error is None
            report(point, quality=getattr(c104.Quality, bit))
            await poll_until(field, lambda: driver.values["p_kw"] is None)
            assert driver.read_error == f"p_kw (object 16385) is marked {word}"
            assert (driver.details()["p_kw"]["text"], driver.is_asleep) == (word, False)
            report(point)


@in_event_loop
async def test_bays_and_stations_share_one_connection_and_each_command_reaches_its_own(rtu):
    for offset, station in ((0, 1), (10, 1), (0, 300)):
        add_bay(rtu, offset, station)
    devices = {"q1": breaker(rtu.port), "q2": breaker(rtu.port, address_offset=10)}
    async with field_of(**devices, q3=breaker(rtu.port, unit=300)) as field:
        await field.poll(patience_s=None)

        def positions():
            return [driver.values["position"] for driver in field.drivers.values()]

        assert positions() == [2, 2, 2]
        field.offer("q2", Operation(False, math.inf))
        await poll_until(field, lambda: positions() == [2, 1, 2])
        field.offer("q3", Operation(False, math.inf))
        await poll_until(field, lambda: positions() == [2, 1, 1])
    assert rtu.commands == [(0x600B, OFF), (0x6001, OFF)]


@pytest.mark.parametrize(
    ("type_name", "keys", "value"),
    [
        ("C_SC_NA_1", {"type": "single"}, True),
        ("C_SC_TA_1", {"type": "single", "time_tag": True, "inverted": True}, False),
        ("C_DC_TA_1", {"time_tag": True, "pulse": "long"}, ON),
        ("C_DC_NA_1", {"select": False}, ON),
    ],
)
@in_event_loop
async def test_each_form_of_switch_command_is_understood(rtu, type_name, keys, value):
    rtu.add_control(0x6001, type_name, selects=keys.get("select", True))
    async with field_of(q=breaker(rtu.port, with_control(BREAKER, "position", **keys))) as field:
        field.offer("q", operation := Operation(True, math.inf))
        await poll_until(field, lambda: rtu.executed(0x6001) or operation.error)
    assert (rtu.executed(0x6001), operation.error) == ([value], None)


@pytest.mark.parametrize(
    ("type_name", "keys", "raw"),
    [
        ("C_SE_NC_1", {"scale": 1000}, 0.03756),
        ("C_SE_TC_1", {"time_tag": True}, 37.56),
        ("C_SE_NB_1", {"type": "scaled", "scale": -0.1}, -375),
        ("C_SE_NA_1", {"type": "normalized", "scale": 100}, 0.3756),
    ],
)
@in_event_loop
async def test_each_form_of_setpoint_is_understood(rtu, type_name, keys, raw):
    rtu.add_control(0x6201, type_name)
    async with field_of(pv=pv(rtu.port, with_control(PLANT, "p_kw", **keys))) as field:
        written = order(field, "pv", 37.56)
        await poll_until(field, lambda: written or field.drivers["pv"].write_error)
        assert field.drivers["pv"].write_error is None
    (value,) = rtu.executed(0x6201)
    assert float(int(value) if isinstance(value, c104.Int16) else value) == pytest.approx(raw, rel=1e-4)


@in_event_loop
async def test_a_refused_command_is_an_error(rtu):
    add_bay(rtu)
    rtu.refuses = True
    async with field_of(q=breaker(rtu.port)) as field:
        field.offer("q", operation := Operation(False, math.inf))
        await poll_until(field, lambda: operation.error)
    assert operation.error == "the station refused the command to object 24577"
    assert rtu.executed(0x6001) == [OFF]


@in_event_loop
async def test_a_station_that_wants_a_selection_refuses_a_command_without_one(rtu):
    add_bay(rtu)
    async with field_of(q=breaker(rtu.port, with_control(BREAKER, "position", select=False))) as field:
        field.offer("q", operation := Operation(False, math.inf))
        await poll_until(field, lambda: operation.error)
    assert (operation.error, rtu.commands) == ("the station refused the command to object 24577", [])


@in_event_loop
async def test_a_wrong_common_address_is_named_and_harms_no_neighbour(rtu):
    add_bay(rtu)
    async with field_of(right=breaker(rtu.port), wrong=breaker(rtu.port, unit=9)) as field:
        await field.poll(patience_s=None)
        assert field.drivers["right"].values == {"position": 2, "local": 0}
        assert "refused the interrogation of common address 9" in field.drivers["wrong"].read_error


@in_event_loop
async def test_a_survey_lists_every_station_and_sends_no_command(rtu):
    add_bay(rtu)
    rtu.add(0x4001, "M_ME_NC_1", 12.5, station=7).quality = c104.Quality.Invalid
    found = await survey(parse_device_url(f"iec104://127.0.0.1:{rtu.port}"), timeout_s=PATIENT_S)
    assert {station: list(reports.values()) for station, reports in found.stations.items()} == {
        1: [(1, "double", 2, ()), (2, "single", 0, ())],
        7: [(0x4001, "float", 12.5, ("invalid",))],
    }
    assert (found.is_complete, rtu.commands) == (True, [])


@in_event_loop
async def test_a_survey_of_a_station_that_is_not_there_says_so(rtu):
    add_bay(rtu)
    with pytest.raises(SurveyFailed, match="refused the interrogation of common address 9"):
        await survey(parse_device_url(f"iec104://127.0.0.1:{rtu.port}"), 9, PATIENT_S)
