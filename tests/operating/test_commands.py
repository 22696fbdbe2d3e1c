import socket

import pytest

from edge.cli import main
from edge.daemon import admin
from tests.operating.support import edge

SITE_COMMANDS = [
    "check",
    "read",
    "run",
    "status",
    "stop",
    "release",
    "restart",
    "journal verify",
    "journal show",
]
COMMANDS = [*main.list_commands(None), "journal verify", "journal show", "network solve"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_describes_the_command_and_offers_json_where_there_is_a_result(command):
    result = edge(*command.split(), "--help")
    usage, description, *_ = result.stdout.split("\n\n")
    assert result.exit_code == 0
    assert command in usage
    assert description.strip().endswith(".")
    assert ("--json" in result.stdout) == (
        command not in ("run", "journal", "network", "hil", "model", "plane")
    )


@pytest.mark.parametrize("command", SITE_COMMANDS)
def test_a_missing_site_file_is_bad_input(command, tmp_path):
    result = edge(*command.split(), tmp_path / "absent.toml")
    assert result.exit_code == 2
    assert "absent.toml: cannot be read" in result.stderr


@pytest.mark.parametrize("arguments", ["launch", "check", "check a --yaml", "journal show a --last 0"])
def test_a_wrong_command_line_is_bad_input(arguments):
    result = edge(*arguments.split())
    assert result.exit_code == 2
    assert "Usage:" in result.stderr


@pytest.mark.parametrize("command", ["status", "restart", "journal verify", "journal show"])
def test_asking_a_site_that_has_never_run_fails_and_says_how_to_start_it(command, idle_rig):
    result = edge(*command.split(), idle_rig.site_path)
    assert result.exit_code == 1
    assert "`edge run`" in result.stderr


def test_a_state_folder_that_cannot_be_made_is_bad_input(idle_rig):
    idle_rig.daemon.state_dir.write_text("a file in the way")
    result = edge("stop", idle_rig.site_path)
    assert result.exit_code == 2
    assert "is of no use as state_dir" in result.stderr


def test_a_daemon_that_hangs_is_not_mistaken_for_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as hung:
        hung.bind("control.sock")
        hung.listen()
        with pytest.raises(TimeoutError, match=r"did not answer in 0\.1 s; if it stays so, kill it"):
            admin.ask(tmp_path, "stop", timeout_s=0.1)
