"""The advisors' process. It has no authority and touches no device. On any error it ends, and is replaced."""

import logging
import os
import socket
import sqlite3
import sys
import threading
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from edge.advisors import adviser, history_store
from edge.advisors.dispatcher import Dispatcher
from edge.advisors.files import open_or_begin_anew
from edge.advisors.history import RECENT_STEPS
from edge.advisors.isolated import isolated_model, isolated_plugin
from edge.advisors.questions import Question
from edge.advisors.worker import Worker
from edge.daemon.advice.frames import Settings
from edge.daemon.advice.keeper import InCharge, Keeper
from edge.daemon.as_child import begin_as_child
from edge.daemon.frames import received_on
from edge.protocol.codec import pack
from edge.site.advisors import MODEL, Advisors
from edge.store.database import StoreError

_WORKERS_NICENESS = 19
_QUESTION = TypeAdapter(Question)


class _Process:
    def __init__(self, settings: Settings, channel: socket.socket) -> None:
        self._channel, self._sending = channel, threading.Lock()
        self._table = table = Advisors.model_validate(settings.table)
        self._history = self._open_history(Path(settings.state_dir))
        self._known_days: float | None = None
        self._dispatcher = Dispatcher(table.prefer)
        for name in table.backends:
            if name != MODEL:
                self._dispatcher.add(isolated_plugin(name, table.deadline_s))
        self._keeper = Keeper(settings, table.shadow_days, self._send) if MODEL in table.backends else None
        self._in_charge: InCharge | None = None

    def serve(self, from_control: Iterator[Any]) -> None:
        for frame in from_control:
            self._seat_model()
            match frame:
                case ["ask", proposal_digest, question]:
                    answer = adviser.answer(
                        _QUESTION.validate_python(question), self._history, self._dispatcher
                    )
                    self._send("answer", proposal_digest, asdict(answer))
                case ["history", half_hours]:
                    self._save(half_hours)
                case ["tick", now_ms]:
                    self._tick(now_ms)
            if self._keeper and frame[0] in ("tick", "model", "trust"):
                self._keeper.offer(frame)

    def _tick(self, now_ms: int | None) -> None:
        for failure in self._dispatcher.survey()[1]:
            self._note_fault(f"the back end {failure.backend}: {failure.detail}")
        if self._known_days is None and now_ms is not None:
            self._known_days = round(history_store.load(self._history, now_ms, RECENT_STEPS).known_days, 1)
        state = {"history_days": self._known_days, "backends": self._dispatcher.status()}
        self._send("alive", state | (self._keeper.status if self._keeper else {}))

    def _seat_model(self) -> None:
        if self._keeper and self._in_charge is not (in_charge := self._keeper.in_charge):
            self._in_charge = in_charge
            self._dispatcher.remove(MODEL)
            if in_charge:
                self._dispatcher.add(isolated_model(*in_charge, self._table.deadline_s))

    def _open_history(self, state_dir: Path) -> sqlite3.Connection:
        try:
            return open_or_begin_anew(
                history_store.open_history, state_dir / history_store.FILE_NAME, self._note_fault
            )
        except StoreError as error:
            self._note_fault(f"{error} Until the next start, the history is kept in memory.")
            return history_store.in_memory()

    def _save(self, half_hours: list[Any]) -> None:
        self._known_days = None
        try:
            history_store.save(self._history, half_hours)
        except sqlite3.Error as error:
            self._note_fault(f"{history_store.FILE_NAME} cannot be written ({error}).")

    def _note_fault(self, detail: str) -> None:
        self._send("record", "fault", {"detail": detail})

    def _send(self, *frame: object) -> None:
        with self._sending:
            self._channel.sendall(pack(frame))


def main() -> None:
    begin_as_child()
    Worker.niceness = _WORKERS_NICENESS
    channel = socket.socket(fileno=int(sys.argv[1]))
    from_control = received_on(channel)
    try:
        _Process(Settings(*next(from_control)), channel).serve(from_control)
    except (ConnectionError, StopIteration):
        pass  # the control process has gone
    except Exception:
        logging.exception("The advisors failed")
    os._exit(1)  # its workers go with it


if __name__ == "__main__":
    main()
