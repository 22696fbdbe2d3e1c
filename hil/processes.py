"""The programs that a rig starts, such as a broker and the daemon. Each is ended by its own process id."""

import ctypes
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from edge.daemon import admin
from edge.site.site import state_dir_of

PYTHON_MODULE = (sys.executable, "-P", "-m")
EDGE = (*PYTHON_MODULE, "edge")

_PR_SET_PDEATHSIG = 1
_FIRST_START_S = 300.0  # the kernel may have to be compiled, on a slow machine
_MAX_HELD_PORTS = 200  # each takes a file descriptor
_port_holders: list[socket.socket] = []

T = TypeVar("T")


class RigError(Exception):
    pass


def wait_for(condition: Callable[[], T | None], what: str, timeout_s: float = 15) -> T:
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline_s:
            raise RigError(f"Waited {timeout_s:g} s in vain for {what}.")
        time.sleep(0.02)
    return result


def free_port() -> int:
    """For a server that sets SO_REUSEADDR. Linux gives it to nobody else, even while that server is down."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _port_holders.append(holder)
    if len(_port_holders) > _MAX_HELD_PORTS:
        _port_holders.pop(0).close()
    return int(holder.getsockname()[1])


class Program:
    def __init__(self, command: Sequence[str], log_path: Path, if_orphaned: int = signal.SIGKILL) -> None:
        self.log_path = log_path
        self.process: subprocess.Popen[bytes] | None = None
        self._command, self._if_orphaned = command, if_orphaned

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def last_words(self) -> str:
        return self.log_path.read_text(errors="replace").strip().rpartition("\n")[2]

    def _launch(self, is_ready: Callable[[], object], what: str, timeout_s: float) -> None:
        prctl = ctypes.CDLL(None).prctl
        with self.log_path.open("ab") as log:
            process = self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, self._if_orphaned),  # even if the rig is killed
            )
        wait_for(lambda: process.poll() is not None or is_ready(), what, timeout_s)
        if process.poll() is not None:
            raise RigError(f"{what.capitalize()} ended at once: {self.last_words()}")


class Broker(Program):
    """Mosquitto if it is on PATH, else the embedded stand-in. It keeps its port across restarts."""

    def __init__(self, folder: Path, mosquitto_settings: str = "", port: int | None = None) -> None:
        self.port = port or free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        if mosquitto := shutil.which("mosquitto"):
            settings = folder / "mosquitto.conf"
            # Started as root, it would otherwise change user, and so outlive a rig that is killed.
            common = (
                f"user root\nlistener {self.port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"
            )
            settings.write_text(common + mosquitto_settings)
            self.name, command = "Mosquitto", [mosquitto, "-c", str(settings)]
        elif find_spec("amqtt"):
            self.name, command = "amqtt", [*PYTHON_MODULE, "hil.embedded_broker", str(self.port)]
        else:
            raise RigError('There is no MQTT broker: put Mosquitto on PATH, or run: pip install "amqtt<0.13"')
        super().__init__(command, folder / "broker.log")

    def start(self) -> None:
        self._launch(self._is_listening, "the broker", timeout_s=60)

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Daemon(Program):
    def __init__(
        self, site_path: Path, *flags: str, edge: Sequence[str] = EDGE, if_orphaned: int = signal.SIGKILL
    ) -> None:
        super().__init__(
            [*edge, "run", str(site_path), *flags], site_path.with_name("daemon.log"), if_orphaned
        )
        self.state_dir = state_dir_of(site_path)

    def start(self) -> None:
        self._launch(self.status, "the daemon", _FIRST_START_S)

    def kill(self) -> None:
        """Also waits for its uplink, which ends by itself."""
        uplink_pid = self.status().get("uplink_pid")
        super().kill()
        if uplink_pid:
            wait_for(lambda: not is_running(uplink_pid), "the uplink to end")

    def status(self) -> dict[str, Any]:
        """Empty while it is not running."""
        try:
            return admin.ask(self.state_dir, "status")
        except (admin.NotRunning, TimeoutError):
            return {}

    def wait_for_link(self) -> None:
        wait_for(lambda: self.status().get("link", {}).get("connected"), "the daemon to reach the broker", 45)


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
