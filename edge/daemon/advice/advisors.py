"""The control process's hold on the advisors: feeds them, asks them, and replaces their process."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from edge.advisors.history import DAY_STEPS
from edge.advisors.history_store import HalfHour
from edge.advisors.questions import Answer
from edge.authority.authority import Authority
from edge.authority.plan import Plan
from edge.control.checker import Checker
from edge.control.outcome import Outcome
from edge.daemon import child
from edge.daemon.advice import carry
from edge.daemon.advice.counsel import Counsel
from edge.daemon.advice.frames import TICK_S, Settings
from edge.daemon.advice.tally import Tally
from edge.daemon.clock import Clock
from edge.daemon.recorder import Recorder, plan_fields
from edge.protocol.codec import pack
from edge.protocol.refusals import Reason, Refusal
from edge.site import advisors as table
from edge.site.site import Site

_MODULE = "edge.daemon.advice.process"

# A subject, whether it was a repeat, any refusal, and further keys for the receipt.
Answered = Callable[[bytes, bool, Refusal | None, Mapping[str, object]], None]


class Advisors:
    def __init__(
        self,
        site: Site,
        settings: table.Advisors,
        authority: Authority,
        checker: Checker,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        self.counsel = Counsel(site, settings, checker, self._record_advice)
        self._site, self._settings, self._authority = site, settings, authority
        self._recorder, self._clock = recorder, clock
        self._tally, self._answer_shape = Tally(checker.tables), TypeAdapter(Answer)
        self._silence_s = child.STARTUP_S + (2 * len(settings.backends) + 1) * settings.deadline_s
        self._half_hours: deque[HalfHour] = deque(maxlen=DAY_STEPS)  # told again to each new process
        self._channel: child.Channel | None = None
        self._keyring = authority.keyring
        self._pid: int | None = None
        self._restarts, self._tick_is_answered = 0, asyncio.Event()
        self._state: Mapping[str, Any] = {}

    def status(self) -> dict[str, object]:
        now_ms = self._clock.now_ms()
        advice = [] if now_ms is None else self.counsel.status(now_ms)
        return {"pid": self._pid, "restarts": self._restarts, **self._state, "advice": advice}

    def resume(self, plans: Sequence[Plan]) -> None:
        if left := carry.pick_up(self._site.state_dir):
            self.counsel.resume(plans, left.pieces)
            self._tally.sums = left.sums

    def close(self) -> None:
        carry.leave(self._site.state_dir, carry.Carry(self.counsel.pieces(), self._tally.sums))

    def follow(self, plans: Sequence[Plan], outcomes: Mapping[str, Outcome], now_ms: int) -> None:
        """After a cycle's writes have left."""
        if half_hour := self._tally.follow(now_ms):
            self._half_hours.append(half_hour)
            self._send("history", [half_hour])
        for digest, question in self.counsel.follow(plans, outcomes, self._tally.base_kw, now_ms).items():
            self._send("ask", digest, asdict(question))

    def take_model_message(self, name: str, payload: bytes, is_repeat: bool) -> None:
        """Its receipt follows later, or never: the sender repeats. Raises a Refusal."""
        if table.MODEL not in self._settings.backends:
            raise no_models()
        if self._channel is None or self._channel.writer.transport.get_write_buffer_size():
            raise Refusal(Reason.BUSY, "The advisors are starting, or have yet to read the last message.")
        self._tell_keys()
        self._send("model", name, payload, is_repeat, self._clock.now_ms())

    async def run(self, answered: Answered) -> None:
        await child.keep_running(lambda: self._run_once(answered), self._note_lost)

    def _send(self, *frame: object) -> None:
        if self._channel:
            self._channel.offer(pack(frame))

    def _tell_keys(self) -> None:
        if self._keyring is not self._authority.keyring:
            self._keyring = self._authority.keyring
            self._send("trust", self._keyring.listing())

    def _take_state(self, state: Mapping[str, Any]) -> None:
        if _healthy_in(state) - _healthy_in(self._state):
            self.counsel.ask_again()
        self._state = state
        self._tick_is_answered.set()

    def _record_advice(self, plan: Plan, fields: Mapping[str, object]) -> None:
        self._recorder.record_routine("advice", **plan_fields(plan), **fields)

    def _note_lost(self, why: str) -> None:
        detail = f"the advisors' process was replaced: {why}"
        self._channel = self._pid = None
        self._restarts, self._state = self._restarts + 1, {"error": detail}
        self._recorder.record_thinned("advisors", "fault", detail=detail)

    async def _run_once(self, answered: Answered) -> None:
        site = self._site
        with ExitStack() as cleanup:
            self._pid, (channel,) = await child.spawn(_MODULE, 1, cleanup)
            self._channel, self._keyring = channel, self._authority.keyring
            chosen, keys = self._settings.model_dump(), self._keyring.listing()
            self._send(*Settings(site.id, str(site.state_dir), chosen, site.trust.approvals_needed, keys))
            self._send("history", list(self._half_hours))
            self.counsel.forget_questions()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._tick())
                tasks.create_task(self._listen(channel, answered))

    async def _tick(self) -> None:
        while True:
            self._tell_keys()
            self._tick_is_answered.clear()
            self._send("tick", self._clock.now_ms())
            await self._tick_is_answered.wait()  # or questions would queue behind slow back ends' health
            await asyncio.sleep(TICK_S)

    async def _listen(self, channel: child.Channel, answered: Answered) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._silence_s) as deadline:
                async for frame in channel.frames():
                    if frame[0] in ("alive", "answer"):  # the others come from a thread that gives no advice
                        deadline.reschedule(asyncio.get_running_loop().time() + self._silence_s)
                    match frame:
                        case ["alive", state]:
                            self._take_state(state)
                        case ["answer", proposal_digest, answer]:
                            self.counsel.hear(proposal_digest, self._answer_shape.validate_python(answer))
                        case ["receipt", subject, is_repeat, reason, detail, fields]:
                            answered(subject, is_repeat, reason and Refusal(Reason(reason), detail), fields)
                        case ["record", "model", fields]:
                            self._recorder.record("model", **fields)
                        case ["record", kind, fields]:
                            self._recorder.record_thinned("advisors", kind, **fields)
        raise child.Lost("it stopped answering")


def _healthy_in(state: Mapping[str, Any]) -> set[str]:
    return {name for name, backend in state.get("backends", {}).items() if backend["healthy"]}


def no_models() -> Refusal:
    return Refusal(Reason.UNSUPPORTED, f'The site file has no "{table.MODEL}" among [advisors] backends.')
