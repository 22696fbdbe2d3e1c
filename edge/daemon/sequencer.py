"""Runs plans' steps, one sequence and one step at a time.

Invariants:
- A command goes out only under a live permit, inside its window, with its id on disk, and cleared by the
  latest `step()`.
- An id that has been spent is never tried again, whatever became of it.
- A command that is out is followed to its outcome before anything else is said of its sequence.
"""

import sqlite3
from collections.abc import Container, Sequence

from edge.authority.plan import Plan
from edge.control.checker import Checker
from edge.daemon.attempt import Attempt, Means
from edge.daemon.clearance import Clearance
from edge.daemon.clock import Clock
from edge.daemon.recorder import Recorder
from edge.daemon.sequence_book import SequenceBook
from edge.daemon.switch_book import SwitchBook
from edge.field.field import Field
from edge.site.site import Site
from edge.store.switching import Progress, Setback
from edge.store.writer import Writer

_STOPPED = Setback("stopped", "the site was stopped locally")
_REVOKED = Setback("revoked", "the proposal was revoked")
_LAPSED = Setback("lapsed", "the plan is no longer held")
_INTERRUPTED = Setback("unknown_outcome", "the daemon ended before the step was confirmed")


class Sequencer:
    def __init__(
        self,
        site: Site,
        checker: Checker,
        field: Field,
        tagged: Container[str],
        writer: Writer,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        self.switches = SwitchBook(site, field.drivers, writer, recorder, clock)
        self._site, self._clock, self._book = site, clock, SequenceBook(writer, recorder, clock)
        clearance = Clearance(checker, field.drivers, self.switches, tagged, clock)
        self._means = Means(site, field, clearance, self.switches, self._book, clock)
        self._attempt: Attempt | None = None
        self._halt_next: Setback | None = None  # once the command that is out has its outcome
        self._quiet_until_s = 0.0

    def restore(self, database: sqlite3.Connection, plans: Sequence[Plan]) -> None:
        self.switches.restore(database, self._clock.now_ms())
        self._book.restore(database)
        if (progress := self._book.running) is None:
            return
        if progress.commanded:
            self._book.halt(progress, _INTERRUPTED._replace(element=progress.target), commanded=True)
            if device := self._site.switchgear.get(progress.target):
                self._quiet_until_s = self._clock.monotonic_s() + device.travel_s  # it may be about to move
        elif not any(map(self._book.has_begun, plans)):
            self._book.halt(progress, _LAPSED, commanded=False)

    @property
    def is_mid_step(self) -> bool:
        """Whether an exit now would halt a sequence. It does not stay so for long."""
        return self._attempt is not None and self._attempt.is_claimed

    @property
    def halts(self) -> list[Progress]:
        return [progress for progress in self._book.endings if progress.state == "halted"]

    def has_command_out(self, proposal_digest: bytes) -> bool:
        attempt = self._attempt
        return attempt is not None and attempt.is_sent and attempt.plan.digest == proposal_digest

    def ending_of(self, proposal_digest: bytes) -> Progress | None:
        return self._book.ended.get(proposal_digest)

    def sequences(self, plans: Sequence[Plan]) -> list[Progress]:
        """The last to have ended, then those still open."""
        attempt, book = self._attempt, self._book
        open_ = {plan.digest: book.progress(plan) for plan in plans if book.is_open(plan)}
        if attempt:
            open_[attempt.plan.digest] = book.progress(attempt.plan)._replace(setback=attempt.waits_for)
        return [*book.closed, *open_.values()]

    def follow(self, now_ms: int | None) -> None:
        """Takes in a cycle's readings. It starts nothing."""
        self.withdraw()
        self.switches.observe(now_ms)
        if self._attempt:
            self._attempt.follow()
            self._settle(self._attempt)
        self._book.list_an_ending()

    def ask(self, plans: Sequence[Plan], now_ms: int | None, stopped: bool, may_begin: bool) -> None:
        """After `follow` and before `step()`. Without `may_begin`, only a step on disk goes on."""
        due = []
        for plan in filter(self._book.is_open, plans):
            attempt = self._attempt_of(plan)
            if stopped and self._book.has_begun(plan):
                self._halt(plan, _STOPPED)
            elif attempt and attempt.is_sent:
                continue  # a command that went out in its window may be confirmed after it
            elif now_ms is not None and now_ms >= self._latest_start_ms(plan):
                self._miss_window(plan)
            elif now_ms is not None and not stopped and self._is_due(plan, now_ms):
                due.append(plan)
        if not self.is_mid_step and not any(map(self._attempt_of, due)):
            self._attempt = None
        if now_ms is None or not due or not (may_begin or self.is_mid_step):
            return
        if self._attempt is None and self._clock.monotonic_s() >= self._quiet_until_s:
            self._begin_step(min(due, key=lambda plan: plan.steps[0].at_ms))
        for plan in due:
            if attempt := self._attempt_of(plan):
                attempt.ask(plan, now_ms)

    def act(self) -> None:
        """Straight after `step()`."""
        if self._attempt:
            self._attempt.act()
            self._settle(self._attempt)

    def withdraw(self) -> None:
        """Voids the latest check: a command that has not gone out waits for the next."""
        if self._attempt:
            self._attempt.withdraw()

    def note_ended(self, plan: Plan, cause: str) -> None:
        """A sequence that has not begun may come back under a new permit, unless its time is over."""
        if not self._book.is_open(plan):
            return
        if cause == "finished":
            self._miss_window(plan)
        elif self._book.has_begun(plan):
            self._halt(plan, _REVOKED if cause == "revoked" else _LAPSED)

    def _latest_start_ms(self, plan: Plan) -> int:
        """A sequence is not begun once any of its windows has closed."""
        if self._book.has_begun(plan):
            return plan.steps[self._book.progress(plan).steps_done].until_ms
        return min(step.until_ms for step in plan.steps)

    def _is_due(self, plan: Plan, now_ms: int) -> bool:
        has_turn = self._book.running is None or self._book.has_begun(plan)
        step = plan.steps[self._book.progress(plan).steps_done]
        return has_turn and plan.is_live(now_ms) and now_ms >= step.at_ms

    def _begin_step(self, plan: Plan) -> None:
        index = self._book.progress(plan).steps_done
        for step in plan.steps[index:]:
            if step.id in self._book.tried_ids:
                self._halt(plan, Setback("id_used", f"a step with the id {step.id!r} has been tried before"))
                return
        self._attempt = Attempt(self._means, plan, index)

    def _attempt_of(self, plan: Plan) -> Attempt | None:
        return self._attempt if self._attempt and self._attempt.plan.digest == plan.digest else None

    def _miss_window(self, plan: Plan) -> None:
        attempt = self._attempt_of(plan)
        missed = Setback("window_missed", "a step's window closed before it could run")
        if attempt and attempt.waits_for:
            detail = f"{missed.detail}: {attempt.waits_for.detail}"
            missed = attempt.waits_for._replace(cause=missed.cause, detail=detail)
        self._halt(plan, missed)

    def _halt(self, plan: Plan, setback: Setback) -> None:
        if attempt := self._attempt_of(plan):
            attempt.withdraw()
            if attempt.is_sent:
                self._halt_next = self._halt_next or setback
                return
            self._let_go(attempt)
        self._book.halt(self._book.progress(plan), setback, commanded=False)

    def _settle(self, attempt: Attempt) -> None:
        plan, halt_next = attempt.plan, self._halt_next
        if attempt.failure:
            self._let_go(attempt)
            self._book.halt(self._book.progress(plan), attempt.failure, attempt.is_sent)
        elif attempt.is_confirmed:
            self._let_go(attempt)
            self._book.confirm(plan, attempt.step)
            if halt_next and self._book.is_open(plan):
                self._halt(plan, halt_next)

    def _let_go(self, attempt: Attempt) -> None:
        self._attempt = self._halt_next = None
        if attempt.is_claimed:
            self.switches.note_settled(attempt.step.target)
