"""The process that holds the light gateways, seen from outside."""

from contextlib import suppress
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any, NamedTuple

from hil.fleet.testimony import Testimony
from hil.processes import PYTHON_MODULE, Program, RigError

CHANNEL = "swarm.sock"
PATIENCE_S = 120


class Progress(NamedTuple):
    holders: int  # gateways that hold a plan
    renewed: int  # plans that have had a second permit
    waiting: int  # records and reports with no acknowledgement


class Swarm(Program):
    def __init__(self, sites_folder: Path, broker_port: int) -> None:
        command = [*PYTHON_MODULE, "hil.fleet.swarm_process", str(sites_folder), str(broker_port)]
        super().__init__(command, sites_folder / "swarm.log")
        self._address = str(sites_folder / CHANNEL)
        self._channel: Connection | None = None

    def start(self) -> None:
        self._launch(self._connects, "the gateways", PATIENCE_S)

    def kill(self) -> None:
        super().kill()
        if self._channel:
            self._channel.close()

    def await_holders(self, counts: range) -> None:
        """Returns the moment that so many gateways hold a plan."""
        self._ask(counts, f"{counts[0]} to {counts[-1]} gateways to hold a plan")

    def progress(self) -> Progress:
        progress: Progress = self._ask("progress")
        return progress

    def testimonies(self) -> dict[str, Testimony]:
        """By site."""
        return dict(self._ask("testimonies"))

    def _connects(self) -> bool:
        with suppress(FileNotFoundError, ConnectionRefusedError):
            self._channel = Client(self._address)
        return self._channel is not None

    def _ask(self, question: object, what: str = "the gateways to answer") -> Any:
        assert self._channel
        try:
            self._channel.send(question)
            if self._channel.poll(PATIENCE_S):
                return self._channel.recv()
        except (EOFError, OSError) as error:
            raise RigError(f"The gateways failed: {self.last_words()}") from error
        raise RigError(f"Waited {PATIENCE_S} s in vain for {what}.")
