"""The thread that takes models in and scores them. That takes seconds, for which advice must not wait."""

import logging
import os
import queue
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from edge.advisors import history_store, plugins
from edge.advisors.files import open_or_begin_anew
from edge.advisors.models import scoring
from edge.advisors.models.delivery import Delivery, Standing
from edge.advisors.models.library import Library, fields_of
from edge.advisors.models.shelf import FILE_NAME, Shelf, State, open_models
from edge.authority.keyring import Keyring
from edge.daemon.advice.frames import Settings
from edge.protocol.codec import digest
from edge.protocol.models import ModelRollback
from edge.protocol.refusals import Reason, Refusal
from edge.protocol.upkeep import ListedKey
from edge.site.advisors import MODEL
from edge.store.database import StoreError, explained

_MAX_WAITING = 8
_SHOWN_MODELS = 8
_SCORING_DELAY_MS = 60_000  # for the last half-hour to have been saved


class InCharge(NamedTuple):
    model: bytes
    serves: tuple[str, ...]


class Keeper:
    """Other threads read `in_charge` and `status`, which are replaced whole."""

    def __init__(self, settings: Settings, shadow_days: int, send: Callable[..., None]) -> None:
        self.in_charge: InCharge | None = None
        self.status: dict[str, object] = {}
        self._settings, self._shadow_days, self._send = settings, shadow_days, send
        self._path = Path(settings.state_dir, FILE_NAME)
        self._keyring = self._keyring_of(settings.keys)
        self._opened: tuple[Library, Delivery] | None = None
        self._cleanup, self._lack = ExitStack(), plugins.lack_of(MODEL)
        self._seated: object = None
        self._unsaved_rollbacks: set[bytes] = set()  # their models are not in charge meanwhile
        self._scored: int | None = None  # in which period
        self._frames: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        threading.Thread(target=self._run, daemon=True).start()

    def offer(self, frame: list[Any]) -> None:
        """Ticks and senders repeat, so only a change of keys has to be kept."""
        if frame[0] == "trust" or self._frames.qsize() < (_MAX_WAITING if frame[0] == "model" else 1):
            self._frames.put(frame)

    def _run(self) -> None:
        try:
            while True:
                self._take(self._frames.get())
        except ConnectionError:
            pass  # the control process has gone
        except Exception:
            logging.exception("The keeper of models failed")
        os._exit(1)

    def _take(self, frame: list[Any]) -> None:
        match frame:
            case ["trust", listing]:
                self._keyring = self._keyring_of(listing)
                self._close()  # opening it again checks the signers
            case ["tick", now_ms]:
                with suppress(Refusal), self._working() as (library, _):
                    self._score_if_due(library, now_ms)
            case ["model", name, payload, is_repeat, now_ms]:
                try:
                    answer: tuple[object, ...] = None, None, self._deliver(name, payload, now_ms)
                except Refusal as refusal:
                    answer = refusal.reason.value, refusal.detail, {}
                self._send("receipt", digest(payload), is_repeat, *answer)

    def _deliver(self, name: str, payload: bytes, now_ms: int | None) -> Standing:
        """Raises a Refusal."""
        is_rollback = name == ModelRollback.NAME
        barred = {self._keyring.verify_upkeep(ModelRollback, payload).body.digest} if is_rollback else set()
        self._unsaved_rollbacks |= barred
        with self._working() as (_, delivery):
            standing = delivery.take(name, payload, now_ms)
            self._unsaved_rollbacks -= barred
        return standing

    @contextmanager
    def _working(self) -> Iterator[tuple[Library, Delivery]]:
        """Raises a Refusal."""
        if lack := self._lack:
            self.status = {"error": (problem := f"The back end {MODEL} {lack}.")}
            raise Refusal(Reason.UNSUPPORTED, problem)
        try:
            self._opened = self._opened or self._open()
            try:
                yield self._opened
            finally:
                self._publish(self._opened[0].shelf)
        except (StoreError, sqlite3.Error) as error:
            problem = str(error if isinstance(error, StoreError) else explained(self._path, error))
            self._close()
            self.status = {"error": problem}
            raise Refusal(Reason.STORE_FAILED, problem) from error

    def _open(self) -> tuple[Library, Delivery]:
        database = open_or_begin_anew(open_models, self._path, self._note_fault)
        self._cleanup.callback(database.close)
        library = Library(database, partial(self._send, "record", "model"))
        delivery = Delivery(library, self._keyring, self._settings.approvals_needed)
        delivery.drop_unsigned()
        return library, delivery

    def _close(self) -> None:
        self._cleanup.close()
        self._opened = self.in_charge = self._seated = None

    def _score_if_due(self, library: Library, now_ms: int | None) -> None:
        if (
            now_ms is not None
            and (period := (now_ms - _SCORING_DELAY_MS) // scoring.EVERY_MS) != self._scored
        ):
            self._scored = period
            history = history_store.read_history(self._path.parent, now_ms)
            scoring.score_models(library, history, self._shadow_days)

    def _publish(self, shelf: Shelf) -> None:
        self.status = {"models": [fields_of(entry) for entry in shelf.entries()[:_SHOWN_MODELS]]}
        if (active := shelf.in_state(State.ACTIVE)) and active.digest in self._unsaved_rollbacks:
            self.status["error"] = "The active model's rollback has not been saved; send it again."
            active = None
        if (seated := active and (active.digest, active.serves)) != self._seated:
            self._seated = seated
            self.in_charge = (
                InCharge(shelf.file(active.digest), active.serves) if active and active.serves else None
            )

    def _note_fault(self, detail: str) -> None:
        self._send("record", "fault", {"detail": detail})

    def _keyring_of(self, listing: list[dict[str, object]]) -> Keyring:
        return Keyring(self._settings.site_id, map(ListedKey.model_validate, listing))
