"""How far each sequence has got. A sequence that is done or halted stays so, for good."""

import sqlite3
from collections import deque
from concurrent.futures import Future

from edge.authority.plan import Plan
from edge.daemon.clock import Clock
from edge.daemon.recorder import MAX_QUOTED_CHARS, Recorder, plan_fields
from edge.protocol.messages import Step
from edge.store import switching
from edge.store.database import Statement
from edge.store.switching import Progress, Setback
from edge.store.writer import Writer

_LISTED_ENDINGS = 16
_DISK_PATIENCE_S = 3.0


class SequenceBook:
    def __init__(self, writer: Writer, recorder: Recorder, clock: Clock) -> None:
        self.running: Progress | None = None
        self.endings: deque[Progress] = deque(maxlen=_LISTED_ENDINGS)
        self.tried_ids: set[str] = set()
        self._writer, self._recorder, self._clock = writer, recorder, clock
        self.ended: dict[bytes, Progress] = {}
        self._unsaved: deque[tuple[Progress, Future[bool], float]] = deque()

    def restore(self, database: sqlite3.Connection) -> None:
        self.tried_ids = switching.load_tried_ids(database)
        for progress in switching.load_progress(database):
            if progress.state == "running":
                self.running = progress
            else:
                self.ended[progress.proposal_digest] = progress
                self.endings.append(progress)

    @property
    def closed(self) -> list[Progress]:
        """An ending that has yet to be told shows as running."""
        untold = (progress._replace(state="running", setback=None) for progress, _, _ in self._unsaved)
        return [*self.endings, *untold]

    def is_open(self, plan: Plan) -> bool:
        return bool(plan.steps) and plan.digest not in self.ended

    def has_begun(self, plan: Plan) -> bool:
        return self.running is not None and self.running.proposal_digest == plan.digest

    def progress(self, plan: Plan) -> Progress:
        """Of an open sequence."""
        if self.running and self.has_begun(plan):
            return self.running
        first, proposal_id = plan.steps[0], plan.proposal.id[:MAX_QUOTED_CHARS]
        created_at_ms, count = plan.proposal.created_at_ms, len(plan.steps)
        return Progress(
            plan.digest, proposal_id, "waiting", created_at_ms, count, 0, first.id, first.target, False
        )

    def claim(self, plan: Plan, step: Step, alongside: list[Statement]) -> Future[bool]:
        """Spends the step's id. Its command may go out only once the result is true."""
        self.tried_ids.add(step.id)
        progress = self.progress(plan)._replace(state="running", commanded=True)
        self.running = progress._replace(changed_at_ms=self._clock.stamp_ms())
        statements = switching.save_tried(step.id, plan.digest) + switching.save_progress(self.running)
        entry = self._recorder.entry("step", **_step_fields(plan, step), de_energises=step.de_energises)
        self._recorder.log("step", entry.fields)
        return self._writer.attempt(statements + alongside, entry)

    def confirm(self, plan: Plan, step: Step) -> None:
        progress = self.progress(plan)
        done = progress.steps_done + 1
        progress = progress._replace(steps_done=done, changed_at_ms=self._clock.stamp_ms())
        fields = _step_fields(plan, step) | {"steps_left": len(plan.steps) - done}
        if done == len(plan.steps):
            self._end(progress._replace(state="done"), "step_done", fields)
            return
        following = plan.steps[done]
        self.running = progress._replace(step_id=following.id, target=following.target, commanded=False)
        self._recorder.record_with(switching.save_progress(self.running), "step_done", **fields)

    def halt(self, progress: Progress, setback: Setback, commanded: bool) -> None:
        halted = progress._replace(
            state="halted", changed_at_ms=self._clock.stamp_ms(), commanded=commanded, setback=setback
        )
        self._end(halted, "halt", halt_fields(halted))

    def list_an_ending(self) -> None:
        """An ending is told once a restart cannot undo it, or once the disk has had its chance.

        One a cycle, so that each is reported before others can push it off the list.
        """
        if self._unsaved and (self._unsaved[0][1].done() or self._clock.monotonic_s() > self._unsaved[0][2]):
            self.endings.append(self._unsaved.popleft()[0])

    def _end(self, progress: Progress, kind: str, fields: dict[str, object]) -> None:
        self.ended[progress.proposal_digest] = progress
        if self.running and self.running.proposal_digest == progress.proposal_digest:
            self.running = None
        saved = self._recorder.record_with(switching.save_progress(progress), kind, **fields)
        self._unsaved.append((progress, saved, self._clock.monotonic_s() + _DISK_PATIENCE_S))


def progress_fields(progress: Progress) -> dict[str, object]:
    fields = progress._asdict()
    setback = fields.pop("setback")
    return fields | {
        key: value for key, value in (setback._asdict() if setback else {}).items() if value is not None
    }


def halt_fields(progress: Progress) -> dict[str, object]:
    fields = progress_fields(progress)
    del fields["state"]
    fields["halted_at_ms"] = fields.pop("changed_at_ms")
    return fields


def _step_fields(plan: Plan, step: Step) -> dict[str, object]:
    return {"step_id": step.id, "target": step.target, "to": step.to, **plan_fields(plan)}
