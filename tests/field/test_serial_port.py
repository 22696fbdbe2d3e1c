"""Opening a serial port, losing it, and its timing."""

import asyncio
import errno
import os
import termios
import time
from itertools import pairwise

import pytest

from edge.field.modbus import NoAnswer
from tests.field.buses import link_to
from tests.field.server import SILENCE, open_serial_server
from tests.field.support import PATIENT_S, in_event_loop


def read(link, timeout_s=PATIENT_S, count=1):
    return link.read(1, timeout_s, "holding", range(count))


@in_event_loop
async def test_the_port_gets_the_urls_line_settings(tmp_path):
    async with open_serial_server(tmp_path / "tty"):
        with link_to(f"modbus-rtu://{tmp_path}/tty?baud=19200&stop_bits=2") as link:
            await read(link)
            port = os.open(tmp_path / "tty", os.O_RDONLY | os.O_NOCTTY)
            _, _, flags, _, _, speed, _ = termios.tcgetattr(port)
            os.close(port)
    assert speed == termios.B19200
    assert flags & (termios.CSIZE | termios.CSTOPB | termios.PARENB) == termios.CS8 | termios.CSTOPB


@in_event_loop
async def test_a_request_waits_for_three_and_a_half_characters_of_silence(tmp_path):
    arrivals_s = []
    async with open_serial_server(tmp_path / "tty", baud=1200) as server:
        server.misbehave = lambda request: arrivals_s.append(time.monotonic())
        with link_to(server.url) as link:
            for _ in range(3):
                await read(link)
    assert min(later - earlier for earlier, later in pairwise(arrivals_s)) >= 3.5 * 10 / 1200


@in_event_loop
async def test_a_long_reply_on_a_slow_line_may_end_after_the_timeout(tmp_path):
    def answer_slowly(request):
        reply = server.answer(request)
        asyncio.get_running_loop().call_later(0.8, server.connections[0].write, reply[10:])
        return reply[:10]

    async with open_serial_server(tmp_path / "tty", baud=300) as server:
        server.misbehave_once(answer_slowly)
        with link_to(server.url) as link:
            assert await read(link, timeout_s=0.3, count=10) == [0] * 10


@in_event_loop
async def test_nothing_is_sent_into_a_line_that_is_never_quiet(tmp_path):
    async def babble():
        while True:
            server.connections[0].write(b"\x55")
            await asyncio.sleep(0)

    async with open_serial_server(tmp_path / "tty", baud=300) as server:
        with link_to(server.url, min_gap_s=0.5) as link:
            babbling = asyncio.create_task(babble())
            with pytest.raises(NoAnswer, match="never quiet"):
                await read(link, timeout_s=0.1)
            babbling.cancel()
        assert not server.requests


@in_event_loop
async def test_an_adapter_that_is_pulled_out_is_named_and_used_again_when_it_returns(tmp_path):
    path, asked = tmp_path / "tty", asyncio.Event()
    with link_to(f"modbus-rtu://{path}") as link:
        async with open_serial_server(path) as server:
            server.misbehave = lambda request: asked.set() or SILENCE
            reading = asyncio.create_task(read(link, timeout_s=5))
            await asked.wait()
        with pytest.raises(NoAnswer, match="the connection was lost"):
            await reading
        with pytest.raises(NoAnswer, match=f"cannot open {path}: there is no such port"):
            await read(link)
        async with open_serial_server(path) as server:
            server.words[1, 0] = 7
            assert await read(link) == [7]


@in_event_loop
async def test_a_port_has_one_user_at_a_time(tmp_path):
    async with open_serial_server(tmp_path / "tty") as server:
        with link_to(server.url) as first, link_to(server.url) as second:
            await read(first)
            with pytest.raises(NoAnswer, match="another program has it open"):
                await read(second)
            first.close()
            assert await read(second) == [0]


@in_event_loop
async def test_a_file_that_is_no_port_is_named_and_left_alone(tmp_path):
    (path := tmp_path / "notes").write_text("kept")
    with link_to(f"modbus-rtu://{path}") as link, pytest.raises(NoAnswer, match="it is no serial port"):
        await read(link)
    assert path.read_text() == "kept"


@in_event_loop
async def test_a_port_without_permission_names_the_group(tmp_path, monkeypatch):
    def deny(*_arguments):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "open", deny)  # a file's mode would not stop root
    with link_to(f"modbus-rtu://{tmp_path}/tty") as link, pytest.raises(NoAnswer, match="dialout"):
        await read(link)
