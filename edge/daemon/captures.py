"""Keeps the inputs of `step()` around its verdicts. A thread writes them; the journal vouches for them."""

import asyncio
import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from concurrent.futures import Future
from queue import SimpleQueue

from edge.control.checker import Checker, Measurement
from edge.daemon.control_loop import ControlLoop
from edge.daemon.recorder import Recorder
from edge.replay.capture import Capture
from edge.replay.folder import Folder
from edge.replay.ration import Ration
from edge.replay.shelf import Saved, Shelf, Written
from edge.replay.tape import Tape
from edge.replay.windows import Windows
from edge.site.site import Site

_MAX_WAITING = 4
_HEAD_START_S = 0.005  # for the cycle's writes, which would wait while the thread has the interpreter
_FLUSH_PATIENCE_S = 3.0
_FLUSH_POLL_S = 0.005
_TALLY_EVERY_S = 3600.0  # a record costs the disk about as much as a small capture
_MAX_RECORDED_TRIGGERS = 8

log = logging.getLogger(__name__)


class Captures:
    def __init__(
        self, site: Site, checker: Checker, loop: ControlLoop, recorder: Recorder, max_bytes: int
    ) -> None:
        self._loop, self._recorder = loop, recorder
        self._tape, self._ration = Tape(site, checker), Ration()
        self._windows = Windows(self._tape, self._ration, loop.field.observes, self._hand_over)
        self._shelf = Shelf(Folder(site.state_dir), self._tape.setting, max_bytes)
        self._stock: Future[list[Written]] | None = None
        self._jobs: SimpleQueue[tuple[Capture, Future[Saved]]] = SimpleQueue()
        self._waiting: deque[Future[Saved]] = deque()
        self._saved = self._removed = self._lost = 0
        self._tallied: Counter[str] = Counter()
        self._tally_due_s: dict[str, float] = {}
        self._problem: str | None = None
        self._last_loss = ""
        self._now_s = time.monotonic()

    def start(self) -> None:
        self._stock = Future()
        # A daemon thread, so that a disk that hangs cannot hold up the exit.
        threading.Thread(target=self._write, args=[self._stock], name="captures", daemon=True).start()
        self._loop.witness = self

    def status(self) -> dict[str, object]:
        return {
            "files": len(self._shelf),
            "bytes": self._shelf.size_bytes,
            "saved": self._saved,
            "skipped": self._windows.skipped,
            "lost": self._lost,
            "removed": self._removed,
            "error": self._problem,
        }

    async def flush(self) -> None:
        """Ends the open capture, and waits a bounded time for the disk."""
        self._windows.close()
        deadline_s = time.monotonic() + _FLUSH_PATIENCE_S
        for future in filter(None, [self._stock, *self._waiting]):
            while not future.done() and time.monotonic() < deadline_s:  # noqa: ASYNC110
                await asyncio.sleep(_FLUSH_POLL_S)
        self._tally_due_s.clear()
        self._collect()

    def before_step(self) -> None:
        try:
            self._windows.before_step()
        except Exception as error:
            self._give_up(error)

    def after_step(
        self, measurements: Mapping[str, Measurement], now_s: float, now_ms: int | None, stopped: bool
    ) -> None:
        loop, self._now_s = self._loop, now_s
        if loop.witness is None:
            return
        try:
            self._collect()
            cycle = self._tape.after_step(measurements, now_s, now_ms, stopped, loop.unmet_limits)
            self._windows.add(cycle, loop.outcomes)
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        """Control matters more than its record."""
        log.exception("No more captures are taken in this run.")
        self._loop.witness, self._problem = None, f"Captures have ended: {error!r}"
        self._recorder.record("fault", detail=self._problem)

    def _hand_over(self, capture: Capture) -> None:
        if len(self._waiting) >= _MAX_WAITING:
            self._lose("The disk is too slow")
            return
        self._waiting.append(saved := Future[Saved]())
        self._jobs.put((capture, saved))

    def _write(self, stock: Future[list[Written]]) -> None:
        try:
            stock.set_result(self._shelf.take_stock())
        except OSError:
            stock.set_result([])  # the first capture will meet the same fault, and report it
        while True:
            capture, saved = self._jobs.get()
            time.sleep(_HEAD_START_S)
            try:
                saved.set_result(self._shelf.save(capture))
            except Exception as error:
                saved.set_exception(error)
            del capture, saved

    def _collect(self) -> None:
        if self._stock and self._stock.done():
            for topic, cost_bytes, modified_s in self._stock.result():  # or each start would renew the ration
                self._ration.charge(topic, cost_bytes, self._now_s - max(time.time() - modified_s, 0))
            self._stock = None
        while self._waiting and self._waiting[0].done():
            if error := (saved := self._waiting.popleft()).exception():
                self._lose(getattr(error, "strerror", None) or repr(error))
            else:
                self._note_saved(saved.result())
        if self._shelf.removed and not self._waiting:
            names = [self._shelf.removed.popleft() for _ in range(len(self._shelf.removed))]
            self._removed += len(names)
            self._note_dropped("cap", len(names), up_to=names[-1])
        self._tally("allowance", self._windows.skipped)
        self._tally("disk", self._lost)

    def _note_saved(self, saved: Saved) -> None:
        summary = saved.summary
        self._saved += 1
        self._problem = None if self._loop.witness else self._problem
        self._ration.charge(summary.topic, saved.cost_bytes, self._now_s)
        self._recorder.record(
            "capture",
            file=saved.name,
            sha256=saved.sha256,
            bytes=saved.size_bytes,
            **summary.model_dump(include={"from_ms", "to_ms", "cycles"}),
            triggers=summary.triggers[:_MAX_RECORDED_TRIGGERS],
            trigger_count=len(summary.triggers),
        )

    def _lose(self, problem: str) -> None:
        self._lost += 1
        self._problem = self._last_loss = problem

    def _tally(self, cause: str, total: int) -> None:
        if total > self._tallied[cause] and self._now_s >= self._tally_due_s.get(cause, -math.inf):
            detail = {"detail": self._last_loss} if cause == "disk" else {}
            self._note_dropped(cause, total - self._tallied[cause], **detail)
            self._tallied[cause], self._tally_due_s[cause] = total, self._now_s + _TALLY_EVERY_S

    def _note_dropped(self, cause: str, count: int, **fields: object) -> None:
        self._recorder.record_thinned(
            ("captures", cause), "captures_dropped", cause=cause, count=count, **fields
        )
