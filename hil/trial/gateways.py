"""The gateway under trial: a daemon that the rig runs itself, or one that hooks reach on another host."""

import asyncio
import json
import signal
import subprocess
import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Protocol

from edge.daemon import admin
from hil.processes import EDGE, PYTHON_MODULE, Daemon, RigError
from hil.small_disk import SmallDisk, small_disk
from hil.trial import shifted_clock
from hil.trial.hooks import Hooks

_LOG_CHARS = 20_000
_EXIT_MARGIN_S = 30.0
_START_PATIENCE_S = 300.0


class DaemonFailed(Exception):
    """It is the gateway's fault, where a RigError is the rig's."""


class UnderTrial(Protocol):
    async def act(self, act: str, by_s: float = 0) -> None: ...
    async def status(self) -> dict[str, Any]: ...
    def check_alive(self) -> None: ...
    def log(self) -> str: ...


class LocalGateway:
    """It gets a clock or a disk of its own only if the timeline has `acts` that need one."""

    def __init__(self, site_path: Path, acts: Collection[str], curve_s: float, cleanup: ExitStack) -> None:
        self._curve_s, self._is_meant_to_run = curve_s, False
        self._shift_path, self._shift_ns = site_path.with_name("clock"), 0
        self._disk: SmallDisk | None = None
        launcher = [*EDGE]
        if "step_clock" in acts:
            self._shift_path.write_bytes(shifted_clock.SHIFT.pack(0))
            launcher = [*PYTHON_MODULE, shifted_clock.__name__, str(self._shift_path)]
        if "fill_disk" in acts:
            self._disk = cleanup.enter_context(small_disk(site_path.with_name("state")))
            launcher = [*self._disk.enter, *launcher]
        self._daemon = Daemon(site_path, edge=launcher, if_orphaned=signal.SIGTERM)  # a device may be real
        if self._disk:
            self._daemon.state_dir = self._disk.path
        cleanup.callback(self._daemon.kill)

    async def act(self, act: str, by_s: float = 0) -> None:
        if act == "step_clock":
            self._shift_ns += round(by_s * 1e9)
            with self._shift_path.open("r+b") as file:
                file.write(shifted_clock.SHIFT.pack(self._shift_ns))
        elif act in ("fill_disk", "free_disk"):
            if self._disk:
                await asyncio.to_thread(self._disk.fill if act == "fill_disk" else self._disk.free)
        else:
            try:
                await asyncio.to_thread(self._act_on_daemon, act)
            except (RigError, admin.NotRunning, TimeoutError) as error:
                raise DaemonFailed(str(error)) from error

    async def status(self) -> dict[str, Any]:
        return await asyncio.to_thread(self._daemon.status)

    def check_alive(self) -> None:
        if self._is_meant_to_run and not self._daemon.is_running:
            self._is_meant_to_run = False
            status = self._daemon.process.returncode if self._daemon.process else 0
            how = f"on {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
            raise DaemonFailed(f"The daemon ended by itself, {how}. The report has its log.")

    def log(self) -> str:
        with suppress(FileNotFoundError):
            return self._daemon.log_path.read_text(errors="replace")[-_LOG_CHARS:]
        return ""

    def _act_on_daemon(self, act: str) -> None:
        daemon = self._daemon
        if act in ("stop", "release"):
            admin.ask(daemon.state_dir, act)
            return
        self._is_meant_to_run = False
        if act == "start":
            daemon.kill()  # one that hangs still has the state folder's lock
            daemon.start()
            self._is_meant_to_run = True
            return
        if act == "terminate" and daemon.process:
            daemon.process.terminate()
            try:
                if status := daemon.process.wait(2 * self._curve_s + _EXIT_MARGIN_S):
                    raise DaemonFailed(f"The daemon ended on SIGTERM with status {status}.")
            except subprocess.TimeoutExpired as error:
                raise DaemonFailed(f"The daemon had not ended {error.timeout:g} s after SIGTERM.") from error
        daemon.kill()


class RemoteGateway:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks

    async def act(self, act: str, by_s: float = 0) -> None:
        await self._hooks.run(act, **({"step_s": f"{by_s:.15g}"} if act == "step_clock" else {}))
        deadline_s = time.monotonic() + _START_PATIENCE_S
        while act == "start" and "status" in self._hooks and not await self.status():
            if time.monotonic() > deadline_s:
                await self._hooks.run("status")  # for its complaint
                raise RigError("The status hook does not print what `edge status SITE --json` does.")
            await asyncio.sleep(0.5)

    async def status(self) -> dict[str, Any]:
        """Empty if there is no hook, or no daemon answers it."""
        with suppress(RigError, ValueError):
            if "status" in self._hooks and isinstance(
                told := json.loads(await self._hooks.run("status")), dict
            ):
                return told if "step_us" in told else {}
        return {}

    def check_alive(self) -> None:
        """It is asked when the trial ends."""

    def log(self) -> str:
        return ""
