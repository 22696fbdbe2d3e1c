"""One step, from its first check to the position that confirms it.

    check ── id to disk ── check again, each cycle until the link is free ── command ── position

It never waits: each method does what can be done in this cycle.
"""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from edge.authority.plan import Plan
from edge.control.switching.image import Position
from edge.control.switching.transfer import steps_that_end_loop
from edge.daemon.clearance import Clearance
from edge.daemon.clock import Clock
from edge.daemon.sequence_book import SequenceBook
from edge.daemon.switch_book import SwitchBook, position_of
from edge.field.driver import Operation
from edge.field.field import Field
from edge.protocol.messages import Step
from edge.site.site import Site
from edge.store.switching import Setback

# Time mends these, so they are waited out for as long as the step's window lasts.
_TIMERS = {"min_interval", "min_on_time", "min_off_time"}
# These rest on measurements, which lag the step before or miss a reply. They get the switch's travel time.
_READINGS = {"unknown_position", "no_voltage_reading", "voltage_present", "site_condition"}
_READINGS |= {"overvoltage", "undervoltage", "current", "hot_spot", "top_oil", "no_flow", "no_model"}
_READINGS |= {"export_limit", "import_limit"}
_SEND_PATIENCE_S = 10.0
_LATE_CYCLE_S = 0.25


class Means(NamedTuple):
    site: Site
    field: Field
    clearance: Clearance
    switches: SwitchBook
    sequences: SequenceBook
    clock: Clock


class Attempt:
    def __init__(self, means: Means, plan: Plan, index: int) -> None:
        self.plan, self.step = plan, plan.steps[index]
        self.is_sent = self.is_confirmed = False
        self.failure: Setback | None = None
        self.waits_for: Setback | None = None
        self._means, self._index, self._monotonic_s = means, index, means.clock.monotonic_s
        self._device, self._driver = (
            means.site.devices[self.step.target],
            means.field.drivers[self.step.target],
        )
        self._is_asked = False
        self._send_by_s = self._doubted_s = self._claimed_s = 0.0
        self._claim: Future[bool] | None = None
        self._offer: Operation | None = None
        self._loop_enders: Sequence[Step] = ()
        self._rehearsed = 0

    @property
    def is_claimed(self) -> bool:
        return self._claim is not None

    def withdraw(self) -> None:
        """Takes back a command that has not gone out. Afterwards `is_sent` cannot change unseen."""
        self._driver.withdraw()
        if self._offer and self._offer.sent_at_s is not None and not self.is_sent:
            self.is_sent = True
            self._means.switches.note_command(self.step.target)

    def follow(self) -> None:
        """Looks at the disk, or at the position once the command is out."""
        if self._offer and self._offer.sent_at_s is not None:
            self._follow_travel(self._offer.sent_at_s, self._offer.error)
        elif self._claim and self._claim.done() and not self._claim.result():
            self.failure = Setback("not_sent", "the step's id could not be written to the store")
        elif (
            self._claim and self._monotonic_s() > self._claimed_s + _SEND_PATIENCE_S + self._device.timeout_s
        ):
            hindrance = "the device, the permit or a check" if self._claim.done() else "the store"
            self.failure = self.waits_for or Setback(
                "not_sent", f"{hindrance} held the command up for too long"
            )

    def ask(self, plan: Plan, now_ms: int) -> None:
        """Before `step()`, in a cycle in which the step may run. `plan` has the latest permit."""
        self.plan, self._is_asked = plan, True
        left_s = (min(self.step.until_ms, plan.permit.body.expires_at_ms) - now_ms) / 1000
        self._send_by_s = self._monotonic_s() + min(self._means.site.cycle_s + _LATE_CYCLE_S, left_s)
        self._loop_enders = self._find_loop_enders(now_ms)
        if self._rehearsed < len(self._loop_enders):
            index = self._index + self._rehearsed + 1
            self._means.clearance.ask(plan, index, assumed=plan.steps[self._index : index])
        else:
            self._means.clearance.ask(plan, self._index, may_loop=bool(self._loop_enders))

    def act(self) -> None:
        """After `step()`, before anything else can run."""
        if not self._is_asked:
            self._rehearsed = 0
            return
        self._is_asked, refusal = False, self._means.clearance.answer()
        if self._rehearsed < len(self._loop_enders):
            self._take_rehearsal(refusal)
        elif refusal:
            self._take_refusal(refusal)
        elif self._claim is None:
            self.waits_for, self._claimed_s = None, self._monotonic_s()
            counted = self._means.switches.as_if_operated(self.step.target)
            self._claim = self._means.sequences.claim(self.plan, self.step, counted)
        elif self._claim.done() and self._claim.result():
            self.waits_for, self._offer = None, Operation(self.step.to == "closed", self._send_by_s)
            self._means.field.offer(self.step.target, self._offer)

    def _find_loop_enders(self, now_ms: int) -> Sequence[Step]:
        site, steps = self._means.site, self.plan.steps[self._index :]
        assert site.network is not None
        enders = steps_that_end_loop(site.network, self._means.switches.closed, steps, now_ms)
        last_due_ms = max([now_ms + round(1000 * self._device.travel_s), *(step.at_ms for step in enders)])
        return enders if self.plan.is_live(last_due_ms) else ()

    def _take_rehearsal(self, refusal: Setback | None) -> None:
        """A loop is not closed unless the steps that end it would pass, as things stand."""
        if refusal is None:
            self._rehearsed += 1
            return
        detail = f"the loop could not be ended by the step {self._loop_enders[self._rehearsed].id!r}"
        self._take_refusal(refusal._replace(detail=f"{detail}: {refusal.detail}"))

    def _take_refusal(self, refusal: Setback) -> None:
        now_s = self._monotonic_s()
        if self.waits_for is None or self.waits_for.rule in _TIMERS:
            self._doubted_s = now_s
        self.waits_for, self._rehearsed = refusal, 0
        may_pass = refusal.rule in _READINGS and now_s < self._doubted_s + self._device.travel_s
        if not may_pass and refusal.rule not in _TIMERS:
            self.failure = refusal

    def _follow_travel(self, sent_at_s: float, error: str | None) -> None:
        position, device, name = position_of(self._driver), self._device, self.step.target
        deadline_s = sent_at_s + device.travel_s
        was_read_since = self._driver.read_at_s > deadline_s and position is not None
        if position is Position[self.step.to.upper()]:
            self.is_confirmed = True
        elif was_read_since or self._monotonic_s() > deadline_s + device.stale_after_s:
            stayed = was_read_since and position in (Position.OPEN, Position.CLOSED)
            seen = (
                f"reports {position.name.lower()}"
                if was_read_since and position is not None
                else "gives no position"
            )
            detail = f"{name} {seen}, {device.travel_s:g} s after its command" + (
                f"; {error}" if error else ""
            )
            self.failure = Setback("failed" if stayed else "unknown_outcome", detail, element=name)
