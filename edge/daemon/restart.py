"""A restart that holds the setpoints, for a bounded time.

The daemon replaces itself with whatever is now installed, keeping its process id. First it forks a guard,
which has the old code and site in memory. If the successor dies, or has not run a cycle within
`restart_hold_s`, the guard runs the safe curve.
"""

import asyncio
import json
import logging
import os
import select
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from edge.control.checker import Checker
from edge.daemon.control_loop import Setpoints, make_safe
from edge.daemon.exit_request import SIGNALS, ExitRequest
from edge.daemon.realtime import keep_off_our_cpus
from edge.daemon.restrictions.saved import lack_of_meter, saved_restriction
from edge.daemon.state_dir import DAEMON_PATIENCE_S, InUse, take_lock
from edge.site.reading import BadFile
from edge.site.restrictions import Restriction
from edge.site.site import Site, load_site
from edge.uplink.tls import check_tls_files

_VARIABLE = "EDGE_HANDOVER"
_PREFLIGHT_S = 600.0

log = logging.getLogger(__name__)


class Handover(NamedTuple):
    """Passed from one version to the next, so fields may be added but never changed."""

    setpoints: Setpoints
    guard_pid: int
    guard_fd: int

    @classmethod
    def received(cls) -> "Handover | None":
        text = os.environ.pop(_VARIABLE, None)
        return None if text is None else cls(*json.loads(text)[: len(cls._fields)])

    async def dismiss_guard(self) -> None:
        with suppress(OSError):
            os.write(self.guard_fd, b".")
            os.close(self.guard_fd)
            await asyncio.to_thread(os.waitpid, self.guard_pid, 0)


def _footing(site: Site) -> list[str]:
    """What a successor must still have, or a device would be left on its last setpoint."""
    devices = [
        f"devices.{name} at {device.url} unit {device.unit}" for name, device in site.controlled.items()
    ]
    reactive = [
        f"a kvar range for devices.{name}"
        for name, device in site.controlled.items()
        if device.min_kvar < device.max_kvar
    ]
    written = [
        f"devices.{name} writing {place}"
        for name, device in site.controlled.items()
        for place in device.profile.written_places(device.written_quantities)
    ]
    return [f"state_dir at {site.state_dir}", *devices, *reactive, *written]


async def preflight(site_path: Path, site: Site) -> str | None:
    """Has the installed code load the site file and compile the kernel. Returns why it could not."""
    command = (sys.executable, "-P", "-m", __name__, str(site_path), *_footing(site))
    process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
    keep_off_our_cpus(process.pid)
    try:
        _, errors = await asyncio.wait_for(process.communicate(), _PREFLIGHT_S)
    except TimeoutError:
        return f"The installed code did not load within {_PREFLIGHT_S:g} s."
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
    return (last_line or "The installed code did not load.") if process.returncode else None


def hand_over(
    site_path: Path, site: Site, setpoints: Setpoints, restriction: Restriction, exit_request: ExitRequest
) -> NoReturn:
    """Call it with no other thread running, and the state folder unlocked."""
    read_fd, write_fd = os.pipe()
    daemon_pid, guard_pid = os.getpid(), os.fork()
    if guard_pid == 0:
        try:
            os.close(write_fd)
            _stand_guard(site, setpoints, restriction, read_fd, daemon_pid)
        finally:
            os._exit(0)
    exit_request.stop_deferring()  # the guard now answers for the safe curve
    os.set_inheritable(write_fd, True)
    environment = os.environ | {_VARIABLE: json.dumps(Handover(setpoints, guard_pid, write_fd))}
    os.execve(sys.executable, [sys.executable, "-P", "-m", "edge", "run", str(site_path)], environment)


def _stand_guard(
    site: Site, setpoints: Setpoints, restriction: Restriction, read_fd: int, daemon_pid: int
) -> None:
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # what ends the successor must not end its guard
    if select.select([read_fd], [], [], site.restart_hold_s)[0]:
        if os.read(read_fd, 1):
            return
    elif os.getppid() == daemon_pid:
        os.kill(daemon_pid, signal.SIGKILL)
    log.error("The restarted daemon did not take over; running the safe curve.")
    with suppress(InUse), take_lock(site.state_dir, DAEMON_PATIENCE_S):
        asyncio.run(make_safe(site, setpoints, restriction))


def _check_successor(site_path: Path, footing: list[str]) -> None:
    try:
        site = load_site(site_path)
        check_tls_files(site.mqtt)
    except BadFile as error:
        sys.exit(str(error))
    for lost in footing:
        if lost not in _footing(site):
            sys.exit(
                f"{site_path}: no longer has {lost}; for that change, end the daemon and start it again."
            )
    if problem := lack_of_meter(site, saved_restriction(site)):
        sys.exit(problem)
    Checker(site)  # compiles the kernel that this site needs


if __name__ == "__main__":
    _check_successor(Path(sys.argv[1]), sys.argv[2:])
