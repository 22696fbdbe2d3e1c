import os
import pty
import select
import subprocess
import sys
import termios

import pytest

FLOOD = """
import logging
from edge.daemon.logs import log_to_stderr
log_to_stderr()
for number in range(5000):
    logging.info("line %d %s", number, "." * 100)
print("flooded", flush=True)
input()
logging.info("the last")
"""


def flood(stderr):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", FLOOD], stderr=stderr, **pipes)


def has_got_through(process):
    if not select.select([process.stdout], [], [], 30)[0]:
        process.kill()
    return process.stdout.readline() == b"flooded\n"


def test_a_full_pipe_holds_nothing_up_and_the_lost_lines_are_counted():
    with flood(subprocess.PIPE) as process:
        assert has_got_through(process)
        kept = os.read(process.stderr.fileno(), 1 << 20).count(b"\n")
        count, last = process.communicate(b"\n")[1].decode().splitlines()
    assert count.startswith(f"{5000 - kept} lines were dropped")
    assert last.endswith("INFO the last")


@pytest.mark.parametrize("flow", [termios.TCOOFF, termios.TCOON], ids=["Ctrl-S", "unread"])
def test_a_stopped_terminal_holds_nothing_up(flow):
    outer, inner = pty.openpty()
    termios.tcflow(inner, flow)
    with flood(inner) as process:
        assert has_got_through(process)
        process.communicate(b"\n")
    os.close(outer)
    os.close(inner)
