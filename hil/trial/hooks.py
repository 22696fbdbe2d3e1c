"""Runs the engineer's shell commands. Values reach them in the environment, so they stay text."""

import asyncio
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from hil.processes import RigError
from hil.trial.rig_file import Bench

_PATIENCE_S = 300.0


class Hooks:
    def __init__(self, bench: Bench, site_folder: Path) -> None:
        self._commands, self._folder = bench.table.hooks, bench.path.absolute().parent
        self._values = {"site": str(site_folder), "trial": site_folder.name}

    def __contains__(self, name: str) -> bool:
        return name in self._commands

    async def run(self, name: str, **values: str) -> str:
        """Returns what it printed. Raises RigError if it fails."""
        environment = {f"EDGE_{key.upper()}": value for key, value in (self._values | values).items()}
        # A pipe would stay open for as long as a daemon runs that the hook has started.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            shell = await asyncio.create_subprocess_shell(
                self._commands[name],
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                cwd=self._folder,
                env=os.environ | environment,
                start_new_session=True,
            )
            try:
                async with asyncio.timeout(_PATIENCE_S):
                    await shell.wait()
            except TimeoutError:
                raise RigError(f"The {name} hook had not ended after {_PATIENCE_S:g} s.") from None
            finally:
                if shell.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(shell.pid, signal.SIGKILL)
            output.seek(0)
            errors.seek(0)
            if shell.returncode:
                last_words = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise RigError(f"The {name} hook failed with status {shell.returncode}. {last_words}".strip())
            return output.read().decode(errors="replace")
