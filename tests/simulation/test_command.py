import json
import os
import subprocess
import sys

import pytest

from edge.authority.authority import Authority
from hil.simulation.run import simulate
from tests.operating.support import edge

SEED = 10  # it has a network, and so the most that could differ between runs


def test_a_seed_repeats_exactly_in_other_processes_with_other_hashes():
    command = [
        sys.executable,
        "-m",
        "edge",
        "hil",
        "simulate",
        "--json",
        "--seed",
        f"{SEED}-{SEED + 1}",
        "--jobs",
        "2",
    ]
    finished = subprocess.run(
        command, env=os.environ | {"PYTHONHASHSEED": "4242"}, stdout=subprocess.PIPE, check=True
    )
    digests = json.loads(finished.stdout)["digests"]
    assert digests[str(SEED)] == simulate(SEED).digest != digests[str(SEED + 1)]


def test_a_failure_names_the_check_the_moment_the_events_and_the_command(monkeypatch):
    monkeypatch.setattr(Authority, "revoke", lambda _self, _ban: [])
    result = edge("hil", "simulate", "--seed", SEED)
    assert result.exit_code == 1
    assert f"FAILED  seed {SEED}, check `revoked`, at " in result.output
    assert " s  delivered: revocation of " in result.output
    assert f"To repeat it: edge hil simulate --seed {SEED}\n" in result.output


def test_an_exception_in_the_daemon_is_a_failure(monkeypatch):
    monkeypatch.setattr(Authority, "drop_finished", lambda _self, _now_ms: 1 / 0)
    failure = simulate(SEED).failure
    assert failure.check == "crash"
    assert "ZeroDivisionError" in failure.detail


@pytest.mark.parametrize("text", ["", "x", "-1", "5-4", "1-", "1.5", "1-99999999", "9" * 5000])
def test_bad_seeds_are_bad_input(text):
    result = edge("hil", "simulate", "--seed", text)
    assert result.exit_code == 2
    assert "--seed takes a whole number" in result.output


def test_the_oracle_shares_no_code_with_the_gateway():
    script = "import sys, hil.simulation.oracle.oracle; print('edge' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
