"""JSON lines where things go wrong. `test_served` has those of a daemon that runs."""

import json
import os
import subprocess
import sys

from hil.processes import EDGE

BEGIN = "import logging, threading, warnings\nfrom edge.daemon.logs import log_to_stderr\nlog_to_stderr()\n"
FAIL = """
warnings.warn("a warning")
thread = threading.Thread(target=lambda: 1 / 0)
thread.start()
thread.join()
raise KeyError("two\\nlines")
"""
FLOOD = """
for number in range(100):
    logging.info("." * 9000)
print("flooded", flush=True)
input()
logging.info("the last")
"""


def start(script):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"EDGE_LOG_FORMAT": "json"}
    return subprocess.Popen([sys.executable, "-c", BEGIN + script], env=environment, **pipes)


def test_what_python_would_print_is_json_too():
    with start(FAIL) as process:
        lines = [json.loads(line) for line in process.communicate()[1].splitlines()]
    assert [line["level"] for line in lines] == ["warning", "error", "critical"]
    assert "ZeroDivisionError" in lines[1]["exception"]
    assert "KeyError" in lines[2]["exception"]


def test_a_full_pipe_tears_no_line_and_the_lost_ones_are_counted():
    with start(FLOOD) as process:
        process.stdout.readline()
        written = os.read(process.stderr.fileno(), 1 << 20)
        assert not written.endswith(b"\n"), "the pipe should have filled in the middle of a line"
        written += process.communicate(b"\n")[1]
    *kept, count, last = (json.loads(line)["message"] for line in written.splitlines())
    assert count.startswith(f"{100 - len(kept)} lines were dropped")
    assert last == "the last"


def test_a_bad_site_file_is_one_json_line(tmp_path):
    command = [*EDGE, "run", tmp_path / "absent.toml", "--log-format", "json"]
    result = subprocess.run(command, capture_output=True, check=False)
    assert result.returncode == 2
    assert "absent.toml: cannot be read" in json.loads(result.stderr)["message"]
