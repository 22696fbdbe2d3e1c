"""Frames, and what becomes of readings when the link or the station falters."""

import asyncio
import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.field.driver import Operation
from edge.field.iec104 import endpoint, link, outstation
from edge.field.iec104.asdu import Malformed, interrogation, parse
from edge.field.iec104.survey import SurveyFailed, survey
from edge.site.bus import parse_device_url
from tests.field.support import BRIEF_S, PATIENT_S, in_event_loop
from tests.iec104.script import (
    CLOSED,
    CONFIRMED,
    ENDED,
    INTERROGATION,
    REFUSED,
    REMOTE,
    START,
    STARTED,
    TEN_KW,
    TEST,
    TESTED,
    one_device,
    open_script,
    with_cause,
)
from tests.iec104.support import PLANT, breaker, device, field_of, poll_until, pv
from tests.operating.support import refusing_port

RESTARTED = "46 01 04 00 0100 000000 00"
OPENED = "1f 01 03 00 0100 010000 01 e803 1e 0c 1a 0c 1a"  # with a time tag, unlike the interrogation's


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(endpoint, "_RECONNECT_AFTER_S", 0.01)
    monkeypatch.setattr(endpoint, "_INTERROGATE_AGAIN_S", 0.01)


async def values_after(peer, field, *asdus):
    peer.send(*asdus)
    await peer.settle()
    await field.poll(patience_s=None)
    return field.drivers["it"].values


@in_event_loop
async def test_a_whole_conversation_byte_for_byte(monkeypatch):
    monkeypatch.setattr(endpoint, "_LONGEST_QUIET_S", math.inf)
    async with (
        open_script() as script,
        field_of(q=breaker(script.port, unit=0x0102, stale_after_s=600)) as field,
    ):
        peer = await script.accept()
        await peer.expect_frame(START)
        peer.write(STARTED)
        await peer.expect_frame(TEST)
        peer.write(TESTED)
        await peer.expect_frame("68 0e 0000 0000  64 01 06 00 0201 000000 14")
        peer.write(
            "68 0e 0000 0200  64 01 07 00 0201 000000 14"
            "68 0e 0200 0200  03 01 14 00 0201 010000 02"
            "68 0e 0400 0200  01 01 14 00 0201 020000 00"
            "68 0e 0600 0200  64 01 0a 00 0201 000000 14"
        )
        await peer.expect_frame("68 04 0100 0800")
        await poll_until(field, lambda: field.drivers["q"].values == {"position": 2, "local": 0})

        field.offer("q", operation := Operation(False, math.inf))
        await peer.expect_frame("68 0e 0200 0800  2e 01 06 00 0201 016000 81")
        peer.write("68 0e 0800 0400  2e 01 07 00 0201 016000 81")
        await peer.expect_frame("68 04 0100 0a00")
        await peer.expect_frame("68 0e 0400 0a00  2e 01 06 00 0201 016000 01")
        for byte in bytes.fromhex(
            "68 0e 0a00 0600  2e 01 07 00 0201 016000 01"
            "68 15 0c00 0600  1f 01 0b 00 0201 010000 01 e803 1e 0c 1a 0c 1a"
        ):
            peer.write(f"{byte:02x}")
            await asyncio.sleep(0.001)
        await poll_until(field, lambda: field.drivers["q"].values["position"] == 1)
        assert (operation.error, field.drivers["q"].failed_requests) == (None, 0)


@pytest.mark.parametrize(
    ("asdu", "reports"),
    [
        ("01 83 14 00 0100 ffff00 01 00 81", [(65535, 1, ()), (65536, 0, ()), (65537, 1, ("invalid",))]),
        (
            "03 02 03 00 0100 010000 43 090000 32",
            [(1, 3, ("not topical",)), (9, 2, ("substituted", "blocked"))],
        ),
        ("04 01 03 00 0100 010000 01 e8031e", [(1, 1, ())]),
        ("05 01 03 00 0100 010000 ff 00", [(1, -1, ("moving",))]),
        ("05 01 03 00 0100 010000 05 80", [(1, 5, ("invalid",))]),
        ("09 01 01 00 0100 010000 0080 01", [(1, -1, ("overflow",))]),
        ("15 82 01 00 0100 010000 0040 01c0", [(1, 0.5, ()), (2, -16383 / 32768, ())]),
        ("0b 01 01 00 0100 010000 0cfe 00", [(1, -500, ())]),
        ("0d 01 01 00 0100 010000 0000c0bf 00", [(1, -1.5, ())]),
    ],
)
def test_objects_are_decoded(asdu, reports):
    assert [(each.address, each.raw, each.flaws) for each in parse(bytes.fromhex(asdu)).reports()] == reports


@given(st.integers(0, 40), st.sampled_from([0, 1, 2, 0x80, 0x81, 0x83]), st.binary(max_size=24))
def test_any_bytes_give_as_many_objects_as_they_count_or_none(type_id, count, rest):
    reports = []
    try:
        asdu = parse(bytes([type_id, count]) + rest)
        reports.extend(asdu.reports() if asdu.is_readable else ())
    except Malformed:
        assert reports == []
    else:
        assert len(reports) == (count & 0x7F) * asdu.is_readable


@in_event_loop
async def test_an_unchanged_value_stays_fresh_only_while_test_frames_are_answered():
    async with one_device(breaker, CLOSED, REMOTE, stale_after_s=BRIEF_S) as (_, peer, field, driver):
        first_s = driver.read_at_s
        await poll_until(field, lambda: driver.read_at_s > first_s + 0.4)
        assert driver.values["position"] == 2

        peer.answers_tests = False
        await peer.settle()
        silent_from_s = time.monotonic()
        await poll_until(field, lambda: driver.values["position"] is None)
        assert driver.read_at_s < silent_from_s
        assert driver.read_error.endswith("did not answer a test frame within 1 s")


@in_event_loop
async def test_after_a_reconnect_only_a_finished_interrogation_counts_and_not_the_backlog():
    async with one_device(breaker, CLOSED, REMOTE) as (script, peer, field, driver):
        peer.writer.close()
        peer = await script.accept()
        assert driver.read_error.endswith("closed the connection")
        await peer.start(OPENED, "01 01 03 00 0100 020000 00")
        await peer.expect(INTERROGATION, CONFIRMED)
        assert await values_after(peer, field, CLOSED) == {"position": None, "local": None}
        assert await values_after(peer, field, with_cause(INTERROGATION, ENDED)) == {
            "position": 2,
            "local": None,
        }
        assert driver.read_error == "local (object 2) is not reported by the station"


@in_event_loop
async def test_a_station_that_restarts_is_interrogated_again():
    async with one_device(breaker, CLOSED, REMOTE) as (_, peer, field, _):
        assert (await values_after(peer, field, RESTARTED))["position"] is None
        await peer.expect(INTERROGATION, CONFIRMED)
        assert (await values_after(peer, field, CLOSED, REMOTE))["position"] is None
        peer.send(RESTARTED)
        await peer.answer_interrogation(OPENED)
        assert await values_after(peer, field) == {"position": 1, "local": None}
        assert field.drivers["it"].failed_requests == 0


@in_event_loop
async def test_a_restart_drops_an_object_that_no_interrogation_gives_and_a_routine_one_keeps_it(monkeypatch):
    monkeypatch.setattr(endpoint, "_INTERROGATE_EVERY_S", 0.01)
    async with one_device(breaker, CLOSED, with_cause(REMOTE, 3)) as (_, peer, field, _):
        await peer.answer_interrogation(CLOSED)
        assert await values_after(peer, field) == {"position": 2, "local": 0}
        await peer.expect(INTERROGATION, CONFIRMED)
        peer.send(RESTARTED)
        await peer.answer_interrogation(CLOSED)
        assert await values_after(peer, field) == {"position": 2, "local": None}


@in_event_loop
async def test_a_refused_interrogation_is_soon_repeated_and_a_stray_termination_does_not_end_it(monkeypatch):
    monkeypatch.setattr(endpoint, "_INTERROGATE_EVERY_S", 3600)
    monkeypatch.setattr(endpoint, "_LONGEST_FIRST_ROUND_S", 3600)
    async with open_script() as script, field_of(it=pv(script.port)) as field:
        peer = await script.accept()
        await peer.start()
        await peer.expect(INTERROGATION, REFUSED)
        await peer.expect(INTERROGATION, ENDED, CONFIRMED)
        assert await values_after(peer, field, TEN_KW) == {"p_kw": None}
        assert await values_after(peer, field, with_cause(INTERROGATION, ENDED)) == {"p_kw": 10}


@in_event_loop
async def test_an_endless_backlog_and_an_endless_interrogation_do_not_hold_up_the_start(monkeypatch):
    monkeypatch.setattr(link, "_LONGEST_BACKLOG_S", 0.05)
    monkeypatch.setattr(endpoint, "_LONGEST_FIRST_ROUND_S", 0.2)
    monkeypatch.setattr(outstation, "_LONGEST_INTERROGATION_S", 3600)
    async with open_script() as script, field_of(it=pv(script.port, stale_after_s=600)) as field:
        peer = await script.accept()
        await peer.expect_frame(START)
        peer.write(STARTED)
        while (frame := await peer.read())[6:] != bytes.fromhex(INTERROGATION):
            if frame == bytes.fromhex(TEST):
                peer.send(with_cause(TEN_KW, 3))
                peer.write(TESTED)
        peer.received = 1
        peer.send(with_cause(INTERROGATION, CONFIRMED))
        await field.poll(patience_s=None)
        assert field.drivers["it"].values == {"p_kw": None}


@in_event_loop
async def test_the_shortest_stale_time_paces_the_test_frames_and_the_longest_ends_the_link(monkeypatch):
    monkeypatch.setattr(endpoint, "_LONGEST_QUIET_S", math.inf)
    async with open_script() as script:
        devices = {"it": pv(script.port, stale_after_s=0.05), "q": breaker(script.port, stale_after_s=600)}
        async with field_of(**devices) as field:
            peer = await script.bring_up(TEN_KW)
            settled_s = time.monotonic()
            await poll_until(field, lambda: field.drivers["it"].read_at_s > settled_s)
            peer.answers_tests = False
            await asyncio.sleep(0.2)
            await field.poll(patience_s=None)
            assert field.drivers["it"].read_error is None


@in_event_loop
async def test_a_routine_interrogation_may_fail_once_and_drops_what_the_station_has_lost(monkeypatch):
    monkeypatch.setattr(endpoint, "_INTERROGATE_EVERY_S", 0.01)
    async with one_device(breaker, CLOSED, REMOTE) as (_, peer, field, driver):
        await peer.expect(INTERROGATION, REFUSED)
        assert (await values_after(peer, field))["position"] == 2
        await peer.expect(INTERROGATION, REFUSED)
        assert (await values_after(peer, field))["position"] is None
        assert driver.read_error == "the station refused the interrogation of common address 1"
        await peer.answer_interrogation(CLOSED)
        assert await values_after(peer, field) == {"position": 2, "local": None}


@in_event_loop
async def test_an_interrogation_that_never_ends_gives_no_values(monkeypatch):
    monkeypatch.setattr(outstation, "_LONGEST_INTERROGATION_S", 0.05)
    async with open_script() as script, field_of(it=pv(script.port)) as field:
        peer = await script.accept()
        await peer.start()
        await peer.expect(INTERROGATION, CONFIRMED)
        peer.send(TEN_KW)
        await poll_until(field, lambda: "did not finish" in field.drivers["it"].read_error)
        assert field.drivers["it"].values == {"p_kw": None}


@in_event_loop
async def test_what_is_not_this_stations_live_data_changes_nothing():
    others = [
        with_cause(OPENED, 0x83),  # a test
        with_cause(OPENED, 0x43),  # negative
        "03 01 03 00 0200 010000 01",  # of another station
        "0f 01 25 00 0100 010000 01000000 00",  # a counter
        "2e 01 07 00 0100 010000 01",  # a confirmation of nothing
    ]
    async with one_device(breaker, CLOSED, REMOTE) as (_, peer, field, driver):
        assert (await values_after(peer, field, *others), driver.read_error) == (
            {"position": 2, "local": 0},
            None,
        )


@pytest.mark.parametrize(
    ("keys", "asdu", "complaint"),
    [
        ({}, "0d 01 03 00 0100 014000 0000c07f 00", "is not a finite number"),
        ({}, "0b 01 03 00 0100 014000 0a00 00", 'is of type "scaled", where the profile has "float"'),
        ({"type": "step"}, "05 01 03 00 0100 014000 85 00", "is marked moving"),
        ({"map": {"1": 5}}, TEN_KW, "is 10, which its map lacks"),
        ({"max_age_s": 0.05}, TEN_KW, "was last reported more than 0.05 s ago"),
    ],
)
@in_event_loop
async def test_a_point_without_a_value_says_why(keys, asdu, complaint):
    tables = {"points": {"p_kw": PLANT["points"]["p_kw"] | keys}}
    async with one_device(device, asdu, tables=tables) as (_, _, field, driver):
        await poll_until(field, lambda: driver.values["p_kw"] is None)
        assert driver.read_error == f"p_kw (object 16385) {complaint}"


@in_event_loop
async def test_points_are_mapped_scaled_and_worked_out():
    points = {
        "position": {"address": 2, "type": "single", "map": {"0": 1, "1": 2}},
        "_out": {"address": 0x4001, "type": "float", "scale": 3, "offset": 1},
        "_sum": {"add": ["_out", "position"]},
        "p_kw": {"subtract": ["_sum"]},
    }
    async with one_device(device, TEN_KW, REMOTE, tables={"points": points}) as (*_, driver):
        assert driver.values == {"position": 1, "p_kw": -32}


@pytest.mark.parametrize(
    ("frames", "complaint"),
    [
        ("00 01 0000 0003 01 83 02", "what is not IEC 104"),
        ("68 02 0000", "what is not IEC 104"),
        ("68 0e 0a00 0200  03 01 03 00 0100 010000 01", "a frame out of sequence"),
        ("68 0e 0600 0200  03 01 03 00 0100 010000 01", "a frame out of sequence"),
        ("68 0e 0800 0400  03 01 03 00 0100 010000 01", "an acknowledgement out of sequence"),
        ("68 04 0100 0400", "an acknowledgement out of sequence"),
        ("68 06 0800 0200  03 01", "data that is shorter than its header"),
        (
            "68 0e 0800 0200  03 02 03 00 0100 010000 01",
            "data of type 3 that does not hold the 2 objects it counts",
        ),
        ("68 04 23000000", "a control frame that was not asked for"),
    ],
)
@in_event_loop
async def test_a_broken_frame_ends_the_connection_and_a_new_one_recovers(frames, complaint):
    async with one_device(breaker, CLOSED, REMOTE) as (script, peer, field, driver):
        peer.write(frames)
        await poll_until(field, lambda: driver.read_error)
        assert driver.read_error == f"iec104://127.0.0.1:{script.port} sent {complaint}"
        assert driver.values == {"position": None, "local": None}
        assert await values_after(await script.bring_up(OPENED, REMOTE), field) == {"position": 1, "local": 0}


@in_event_loop
async def test_frame_numbers_wrap_round_and_a_burst_is_taken_in_pieces():
    async with one_device(breaker, CLOSED, REMOTE) as (script, peer, field, driver):
        peer.send(*[with_cause(REMOTE, 3)] * 33_000, OPENED)
        turns = 0
        while driver.values["position"] == 2:
            await field.poll(patience_s=None)
            await asyncio.sleep(0)
            turns += 1
        assert (driver.values["position"], len(script.peers)) == (1, 1)
        assert turns > 33_000 / 100
        field.offer("it", Operation(True, math.inf))
        await peer.expect("2e 01 06 00 0100 016000 82")


@in_event_loop
async def test_the_numbers_of_requests_wrap_round():
    async def send_all(port):
        async with link.open_link(parse_device_url(f"iec104://127.0.0.1:{port}"), PATIENT_S) as opened:
            for _ in range(33_000):
                await opened.until(lambda: opened.has_room, None)
                opened.send(interrogation(1))
            await opened.until(lambda: opened.has_room, None)

    async with open_script() as script, asyncio.TaskGroup() as tasks:
        tasks.create_task(send_all(script.port))
        peer = await script.accept()
        await peer.start()
        for _ in range(33_000 // 12):
            for _ in range(12):
                await peer.requests.get()
            peer.send(REMOTE)


@in_event_loop
async def test_no_more_than_twelve_requests_wait_for_their_acknowledgement():
    async with (
        open_script() as script,
        field_of(**{f"q{unit}": breaker(script.port, unit=unit) for unit in range(1, 15)}),
    ):
        peer = await script.accept()
        await peer.start()
        for _ in range(12):
            await peer.requests.get()
        await peer.expect_nothing()
        peer.write("68 04 0100 0200")
        await peer.expect("64 01 06 00 0d00 000000 14")
        await peer.expect_nothing()


@in_event_loop
async def test_a_request_that_is_never_acknowledged_ends_the_connection(monkeypatch):
    monkeypatch.setattr(link, "_ACKNOWLEDGED_WITHIN_S", 0.05)
    monkeypatch.setattr(endpoint, "_LONGEST_QUIET_S", 0.02)
    async with open_script() as script, field_of(it=breaker(script.port)) as field:
        peer = await script.accept()
        await peer.start()
        await field.poll(patience_s=None)
        assert "did not acknowledge a request" in field.drivers["it"].read_error
        await peer.listening
        assert isinstance(peer.reader.exception(), ConnectionError)  # a reset, so nothing is delivered late


@in_event_loop
async def test_an_endpoint_that_is_shut_or_mute_is_named():
    with refusing_port() as shut:
        async with open_script() as mute:
            devices = {"shut": breaker(shut), "mute": breaker(mute.port, timeout_s=BRIEF_S)}
            async with field_of(**devices) as field:
                await field.poll(patience_s=None)
        errors = [driver.read_error for driver in field.drivers.values()]
        assert errors == [
            f"cannot connect to iec104://127.0.0.1:{shut}: connection refused",
            f"iec104://127.0.0.1:{mute.port} did not start data transfer within 1 s",
        ]
        with pytest.raises(SurveyFailed, match="connection refused"):
            await survey(parse_device_url(f"iec104://127.0.0.1:{shut}"))


@in_event_loop
async def test_a_survey_names_the_types_that_it_cannot_read():
    async with open_script() as script:
        surveying = asyncio.create_task(survey(parse_device_url(f"iec104://127.0.0.1:{script.port}"), 1, 60))
        peer = await script.accept()
        await peer.start()
        await peer.answer_interrogation(REMOTE, "14 01 14 00 0100 050000 0100 0000 00", CLOSED)
        found = await surveying
    assert (list(found.stations[1]), found.unread_types, found.is_complete) == ([1, 2], {20}, True)


@in_event_loop
async def test_the_field_closes_in_the_very_moment_that_a_link_times_out(monkeypatch):
    monkeypatch.setattr(endpoint, "_LONGEST_QUIET_S", 0.02)
    async with one_device(breaker, CLOSED, REMOTE) as (script, peer, field, driver):
        monkeypatch.setattr(link, "_ACKNOWLEDGED_WITHIN_S", 0)
        field.offer("it", Operation(False, math.inf))
        while not driver.read_error:
            await asyncio.sleep(0)
            await field.poll(patience_s=None)
        await field.close()
        assert script.peers == [peer]
