"""A module of this package, in a process of its own. It prints a line of JSON when ready, and at its end."""

import json
import sys
from pathlib import Path
from typing import Any

from hil.processes import Program, RigError, wait_for


class Sidekick(Program):
    def __init__(self, module: str, folder: Path, *arguments: object) -> None:
        command = [sys.executable, "-P", "-m", f"hil.bench.{module}", *map(str, arguments)]
        super().__init__(command, folder / f"{module}.log")
        self._title = f"the {module.replace('_', ' ')}"

    def start(self) -> Any:
        """Returns its first line."""
        self._launch(lambda: "\n" in self.log_path.read_text(), self._title, timeout_s=30)
        try:
            return json.loads(self.log_path.read_text().partition("\n")[0])
        except ValueError as error:
            raise self._failure() from error

    def finish(self, terminates: bool = False) -> Any:
        """Returns its last line."""
        process = self.process
        assert process
        if terminates:
            process.terminate()
        wait_for(lambda: process.poll() is not None, f"{self._title} to end")
        if process.returncode:
            raise self._failure()
        return json.loads(self.last_words())

    def _failure(self) -> RigError:
        return RigError(f"{self._title.capitalize()} failed: {self.last_words()}")
