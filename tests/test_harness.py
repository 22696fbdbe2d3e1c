"""What a parallel run relies on."""

import os
import socket
import subprocess
import sys

import pytest

from hil.processes import free_port

SKIPS = {
    "in a test": "def test_it(): pytest.skip()",
    "of a file": "pytest.skip(allow_module_level=True)",
}


@pytest.mark.parametrize("skip", SKIPS.values(), ids=SKIPS)
def test_a_skip_in_a_worker_fails_the_run_only_if_asked(pytestconfig, tmp_path, skip):
    (tmp_path / "test_passes.py").write_text("def test_it(): pass")
    (tmp_path / "test_skips.py").write_text(f"import pytest\n{skip}")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-n", "1", "--basetemp", "temp"]
    environment = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath), "PYTEST_ADDOPTS": ""}
    for flags, status in (([], 0), (["--fail-on-skip"], 1)):
        run = subprocess.run([*command, *flags], cwd=tmp_path, env=environment, capture_output=True)
        assert b"1 passed, 1 skipped" in run.stdout
        assert run.returncode == status


def test_a_free_port_is_held_for_its_server_and_refuses_connections_until_then():
    address = "127.0.0.1", free_port()
    for _ in range(2):
        with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
            stranger.bind(address)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)
        with socket.create_server(address):
            socket.create_connection(address).close()
