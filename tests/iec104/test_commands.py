"""Select before operate: what goes out, and what never does."""

import asyncio
import math
import time
from datetime import UTC, datetime, timedelta

import pytest

from edge.field.driver import Operation
from edge.field.iec104 import commands, endpoint
from tests.field.support import BRIEF_S, in_event_loop
from tests.iec104.script import (
    CANCELLED,
    CLOSED,
    CONFIRMED,
    ENDED,
    FAILED,
    REFUSED,
    REMOTE,
    TEN_KW,
    one_device,
    open_script,
    with_cause,
)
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

SELECT_OFF, OFF = "2e 01 06 00 0100 016000 81", "2e 01 06 00 0100 016000 01"
CANCEL_OFF = "2e 01 08 00 0100 016000 81"
FLOATS = {0: "00000000", 10: "00002041", 20: "0000a041", 30: "0000f041"}
DIRECT = with_control(PLANT, "p_kw", select=False)


@pytest.fixture(autouse=True)
def _quick_reconnect_and_long_rest(monkeypatch):
    monkeypatch.setattr(endpoint, "_RECONNECT_AFTER_S", 0.01)
    monkeypatch.setattr(commands, "_REST_AFTER_FAILURE_S", 600)


def setpoint(value, qualifier="00", address="016200"):
    return f"32 01 06 00 0100 {address} {FLOATS[value]} {qualifier}"


def offer(field, closes=False, send_by_s=math.inf):
    """As each cycle does."""
    field.drivers["it"].withdraw()
    field.offer("it", operation := Operation(closes, send_by_s))
    return operation


def a_breaker(**keys):
    return one_device(breaker, CLOSED, REMOTE, **keys)


@in_event_loop
async def test_the_execute_rests_on_the_offer_that_stands_when_the_selection_is_confirmed():
    async with a_breaker() as (_, peer, field, _):
        first = offer(field)
        await peer.expect(SELECT_OFF)
        latest = offer(field)
        await peer.expect_nothing()
        assert latest.sent_at_s is None
        peer.send(with_cause(SELECT_OFF, CONFIRMED))
        await peer.expect(OFF, CONFIRMED, ENDED)
        await peer.expect_nothing()
        assert (first.sent_at_s, latest.sent_at_s is not None, latest.error) == (None, True, None)


@pytest.mark.parametrize("change", ["withdrawn", "late", "the other way"])
@in_event_loop
async def test_a_selection_is_cancelled_if_its_offer_no_longer_stands(change):
    async with a_breaker() as (_, peer, field, driver):
        operation = offer(field)
        await peer.expect(SELECT_OFF)
        driver.withdraw()
        if change != "withdrawn":
            operation = (
                offer(field, closes=True) if change != "late" else offer(field, send_by_s=time.monotonic())
            )
        peer.send(with_cause(SELECT_OFF, CONFIRMED))
        await peer.expect(CANCEL_OFF, CANCELLED)
        if change == "the other way":
            await peer.expect("2e 01 06 00 0100 016000 82")
        await peer.expect_nothing()
        assert (operation.sent_at_s, operation.error) == (None, None)


@pytest.mark.parametrize("is_withdrawn", [False, True])
@in_event_loop
async def test_a_direct_command_waits_for_room_and_goes_only_if_its_offer_still_stands(is_withdrawn):
    async with open_script() as script:
        direct = breaker(script.port, with_control(BREAKER, "position", select=False))
        others = {f"q{unit}": breaker(script.port, unit=unit) for unit in range(2, 13)}
        async with field_of(it=direct, **others) as field:
            peer = await script.accept()
            await peer.start()
            for _ in range(12):
                await peer.requests.get()
            offer(field)
            await peer.expect_nothing()
            if is_withdrawn:
                field.drivers["it"].withdraw()
            peer.write("68 04 0100 1800")
            if not is_withdrawn:
                await peer.expect(OFF)
            await peer.expect_nothing()


@pytest.mark.parametrize(
    ("cause", "reason"),
    [(REFUSED, ""), (0x6F, ": it does not know the object address"), (0x2C, ": it does not know the type")],
)
@in_event_loop
async def test_a_refused_selection_spends_the_offer(cause, reason):
    async with a_breaker() as (_, peer, field, driver):
        operation = offer(field)
        await peer.expect(SELECT_OFF, cause)
        await peer.expect_nothing()
        assert operation.sent_at_s is not None
        assert (
            operation.error
            == driver.write_error
            == f"the station refused the selection of object 24577{reason}"
        )


@in_event_loop
async def test_a_confirmation_of_something_else_or_a_late_one_executes_nothing():
    async with a_breaker(timeout_s=BRIEF_S) as (_, peer, field, _):
        operation = offer(field)
        await peer.expect(SELECT_OFF)
        peer.send("2e 01 07 00 0100 016000 82", "2e 01 07 00 0100 026000 81", "2e 01 07 00 0200 016000 81")
        await peer.expect(CANCEL_OFF, CONFIRMED, CANCELLED)
        await peer.expect_nothing()
        assert operation.error == (
            "the station did not confirm the selection of object 24577 within 1 s, "
            "but something else at that address"
        )


@pytest.mark.parametrize(
    ("causes", "complaint"),
    [([REFUSED], "refused"), ([CONFIRMED, FAILED], "could not finish"), ([], "did not confirm")],
)
@in_event_loop
async def test_an_execute_is_not_repeated_whatever_the_answer(causes, complaint):
    async with a_breaker(**{} if causes else {"timeout_s": BRIEF_S}) as (_, peer, field, driver):
        operation = offer(field)
        await peer.expect(SELECT_OFF, CONFIRMED)
        await peer.expect(OFF)
        for cause in causes:
            peer.send(with_cause(OFF, cause))
            await peer.settle()
        await poll_until(field, lambda: operation.error)
        await peer.expect_nothing()
        assert operation.error.startswith(f"the station {complaint} the command to object 24577")
        assert driver.failed_requests == 1


@pytest.mark.parametrize("is_selected", [False, True])
@in_event_loop
async def test_a_command_does_not_come_back_on_the_next_connection(is_selected):
    async with a_breaker() as (script, peer, field, _):
        operation = offer(field)
        await peer.expect(SELECT_OFF, *[CONFIRMED] * is_selected)
        if is_selected:
            await peer.expect(OFF)
        peer.writer.close()
        await (await script.bring_up(CLOSED, REMOTE)).expect_nothing()
        assert operation.error.endswith("closed the connection")


@in_event_loop
async def test_a_pulse_and_a_time_tag_in_utc():
    tables = with_control(BREAKER, "position", type="single", pulse="long", time_tag=True)
    async with a_breaker(tables=tables) as (_, peer, field, _):
        before = datetime.now(UTC) - timedelta(milliseconds=1)
        offer(field, closes=True)
        request = await peer.requests.get()
        assert request[:10] == bytes.fromhex("3a 01 06 00 0100 016000 89")
        minute, hour, day, month, year = request[12:]
        tagged = datetime(2000 + year, month, day, hour, minute, tzinfo=UTC)
        tagged += timedelta(milliseconds=int.from_bytes(request[10:12], "little"))
        assert before <= tagged <= datetime.now(UTC)
        peer.send("3a 01 07 00 0100 016000 89 0000 00 00 01 01 00")  # by the station's own clock
        assert (await peer.requests.get())[:10] == bytes.fromhex("3a 01 06 00 0100 016000 09")


@in_event_loop
async def test_observing_sends_no_command():
    async with (
        open_script() as script,
        field_of(observes=True, it=breaker(script.port), pv=pv(script.port)) as field,
    ):
        peer = await script.bring_up(CLOSED, REMOTE, TEN_KW)
        offer(field)
        order(field, "pv", 20)
        await poll_until(field, lambda: field.drivers["pv"].values["p_kw"] == 10)
        await peer.expect_nothing()


@in_event_loop
async def test_a_setpoint_goes_on_change_and_only_the_latest_waits():
    async with one_device(pv, TEN_KW) as (_, peer, field, driver):
        written = order(field, "it", 10)
        await peer.expect(setpoint(10, "80"))
        order(field, "it", 20)
        order(field, "it", 30)
        peer.send(with_cause(setpoint(10, "80"), CONFIRMED))
        await peer.expect(setpoint(10))
        assert (written, driver.owes_write) == ([], True)
        peer.send(with_cause(setpoint(10), CONFIRMED))
        await peer.expect(setpoint(30, "80"), CONFIRMED)
        await peer.expect(setpoint(30), CONFIRMED)
        await peer.settle()
        unchanged = order(field, "it", 30)
        await peer.expect_nothing()
        assert (written, unchanged, driver.owes_write) == ([10], [], False)


@pytest.mark.parametrize("event", ["refresh", "reconnect", "restart"])
@in_event_loop
async def test_the_next_cycles_setpoint_goes_though_unchanged_after_a(event):
    tables = with_control(DIRECT, "p_kw", refresh_s=0.1) if event == "refresh" else DIRECT
    async with one_device(pv, TEN_KW, tables=tables) as (script, peer, field, _):
        order(field, "it", 20)
        await peer.expect(setpoint(20), CONFIRMED)
        await peer.settle()
        if event == "reconnect":
            peer.writer.close()
            peer = await script.bring_up(TEN_KW)
        elif event == "restart":
            peer.send("46 01 04 00 0100 000000 00")
            await peer.answer_interrogation(TEN_KW)
        else:
            await asyncio.sleep(0.1)
        await peer.expect_nothing()
        order(field, "it", 20)
        await peer.expect(setpoint(20))


@pytest.mark.parametrize("causes", [[REFUSED], [CONFIRMED, FAILED]])
@in_event_loop
async def test_a_refused_setpoint_is_an_error_and_rests_but_another_goes_at_once(causes):
    async with one_device(pv, TEN_KW, tables=DIRECT) as (_, peer, field, driver):
        order(field, "it", 20)
        await peer.expect(setpoint(20))
        for cause in causes:
            peer.send(with_cause(setpoint(20), cause))
            await peer.settle()
        await poll_until(field, lambda: driver.write_error)
        order(field, "it", 20)
        await peer.expect_nothing()
        assert (driver.write_error.endswith("the command to object 25089"), driver.owes_write) == (True, True)
        written = order(field, "it", 0)
        await peer.expect(setpoint(0), CONFIRMED)
        await poll_until(field, lambda: written)
        assert driver.write_error is None


@in_event_loop
async def test_a_failed_setpoint_is_sent_again_only_by_a_new_cycle(monkeypatch):
    monkeypatch.setattr(commands, "_REST_AFTER_FAILURE_S", 0)
    async with one_device(pv, TEN_KW, tables=DIRECT) as (_, peer, field, _):
        for _ in range(2):
            order(field, "it", 20)
            await peer.expect(setpoint(20), REFUSED)
            await peer.expect_nothing()


@in_event_loop
async def test_the_shrinking_one_of_p_and_q_goes_first_and_a_refused_q_does_not_hold_p_up():
    tables = with_control(DIRECT, "q_kvar", address=0x6202, type="float", select=False, refresh_s=3600)
    async with one_device(pv, TEN_KW, tables=tables, max_kvar=50) as (_, peer, field, _):
        order(field, "it", 10, 30)
        await peer.expect(setpoint(10), CONFIRMED)
        await peer.expect(setpoint(30, address="026200"), CONFIRMED)
        order(field, "it", 30, 10)
        await peer.expect(setpoint(10, address="026200"), CONFIRMED)
        await peer.expect(setpoint(30), CONFIRMED)
        order(field, "it", 30, 20)
        await peer.expect(setpoint(20, address="026200"), REFUSED)
        await peer.settle()
        order(field, "it", 0, 20)
        await peer.expect(setpoint(0), CONFIRMED)
        await peer.expect_nothing()


@pytest.mark.parametrize(
    ("keys", "control", "p_kw", "element"),
    [
        ({"kind": "pv", "max_kw": 100}, {"type": "scaled"}, 7.9, "31 01 06 00 0100 016200 0700 00"),
        ({"kind": "load", "min_kw": -100}, {"type": "scaled"}, -7.1, "31 01 06 00 0100 016200 f8ff 00"),
        (
            {"kind": "pv", "max_kw": 100},
            {"type": "normalized", "scale": 100},
            100,
            "30 01 06 00 0100 016200 ff7f 00",
        ),
    ],
    ids=["toward zero", "toward less shedding", "full scale"],
)
@in_event_loop
async def test_rounding(keys, control, p_kw, element):
    async with one_device(device, tables=with_control(DIRECT, "p_kw", **control), **keys) as (
        _,
        peer,
        field,
        _,
    ):
        order(field, "it", p_kw)
        await peer.expect(element)


@in_event_loop
async def test_one_selection_at_a_time_a_switch_first_and_setpoints_in_turn():
    async with open_script() as script:
        plants = {"a": pv(script.port, DIRECT), "b": pv(script.port, DIRECT, address_offset=1)}
        async with field_of(**plants, it=breaker(script.port)) as field:
            peer = await script.bring_up()
            order(field, "a", 10)
            await peer.expect(setpoint(10))
            order(field, "a", 20)
            order(field, "b", 30)
            offer(field)
            await peer.expect_nothing()
            peer.send(with_cause(setpoint(10), CONFIRMED))
            for request in (SELECT_OFF, OFF, setpoint(30, address="026200"), setpoint(20)):
                await peer.expect(request, CONFIRMED)
