"""The real daemon under a stand-in for systemd's socket, and with what `[realtime]` asks for."""

import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from edge.daemon import realtime
from edge.site.realtime import Realtime
from tests.operating.support import SAFE_KW, edge, setpoints_kw, site_without_broker, wait_for

pytestmark = pytest.mark.lasts(40)


@pytest.fixture
def manager(monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")
        listener.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{listener.getsockname()[1:].decode()}")
        monkeypatch.setenv("WATCHDOG_USEC", "4000000")
        yield listener


def next_news(manager):
    """Other than feeding."""
    while (lines := manager.recv(256).decode().split("\n")) == ["WATCHDOG=1"]:
        pass
    return lines


def test_it_tells_of_being_ready_of_each_spell_of_cycles_of_a_restart_and_of_its_stop(manager, tmp_path):
    with site_without_broker(tmp_path) as rig:
        rig.daemon.start()
        assert next_news(manager) == ["READY=1", "WATCHDOG_USEC=4000000"]
        assert manager.recv(256) == manager.recv(256) == b"WATCHDOG=1"

        manager.setblocking(False)
        with suppress(BlockingIOError):
            while manager.recv(256):
                pass
        manager.settimeout(60)
        assert edge("restart", tmp_path).exit_code == 0
        assert next_news(manager) == ["WATCHDOG_USEC=9000000"]  # longer by the devices' timeout
        assert next_news(manager) == ["WATCHDOG_USEC=124000000"]
        assert next_news(manager) == ["READY=1", "WATCHDOG_USEC=4000000"]

        uplink_pid = wait_for(lambda: rig.daemon.status()["uplink_pid"], "the uplink")
        wait_for(lambda: rig.daemon.status()["link"]["error"], "the uplink to have begun")
        for pid in (uplink_pid, rig.daemon.process.pid):  # as systemd signals the whole group
            os.kill(pid, signal.SIGTERM)
        # Twice the curve of 3 s, a cycle and the timeout of 5 s; and 10 s.
        assert next_news(manager) == ["STOPPING=1", "EXTEND_TIMEOUT_USEC=26100000"]
        assert rig.daemon.process.wait() == 0
        assert setpoints_kw(rig.plant) == SAFE_KW
        assert "replaced" not in rig.daemon.log_path.read_text()


def test_a_manager_that_does_not_read_holds_nothing_up(manager, monkeypatch, tmp_path):
    monkeypatch.setenv("WATCHDOG_USEC", "1")
    queue_length = int(Path("/proc/sys/net/unix/max_dgram_qlen").read_text())
    with site_without_broker(tmp_path, cycle_s=0.005) as rig:
        rig.daemon.start()
        wait_for(lambda: rig.daemon.status()["cycles"] > queue_length + 20, "more cycles than feeds fit")
        assert rig.daemon.is_running


def locked_kb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmLck:")[2].split()[0])


def test_control_gets_what_is_allowed_and_its_uplink_none_of_it(tmp_path):
    *others, core = sorted(os.sched_getaffinity(0))
    with site_without_broker(tmp_path, realtime={"cpus": [core], "priority": 1, "lock_memory": True}) as rig:
        rig.daemon.start()
        for _ in ("as started", "as restarted"):
            uplink = wait_for(lambda: rig.daemon.status()["uplink_pid"], "the uplink")
            control, refused = rig.daemon.process.pid, " ".join(rig.daemon.status()["realtime_refused"])
            assert (os.sched_getaffinity(control), os.sched_getaffinity(uplink)) == (
                {core},
                {*others} or {core},
            )
            assert os.sched_getparam(control).sched_priority == int("priority" not in refused)
            assert (locked_kb(control) > 0) == ("lock_memory" not in refused)
            assert (os.sched_getscheduler(uplink), locked_kb(uplink)) == (os.SCHED_OTHER, 0)
            assert edge("restart", tmp_path).exit_code == 0


def test_what_is_not_allowed_is_a_warning(tmp_path):
    with site_without_broker(tmp_path, realtime={"cpus": [1023]}) as rig:
        rig.daemon.start()
        (refusal,) = rig.daemon.status()["realtime_refused"]
        assert refusal.startswith("realtime.cpus is not allowed here")
        assert refusal in rig.daemon.log_path.read_text()


def test_a_claim_is_undone():
    before = os.sched_getaffinity(0)
    with realtime.claimed(Realtime(cpus=[min(before)], priority=1)):
        assert os.sched_getaffinity(0) == {min(before)}
    assert (os.sched_getaffinity(0), os.sched_getparam(0).sched_priority) == (before, 0)
