"""Keeps the floor of time on disk, and asks the plane for the time when the gateway has none of its own."""

import math
from collections.abc import Callable, Mapping

from edge.daemon.clock import Clock
from edge.daemon.latching import Latching
from edge.daemon.recorder import Recorder
from edge.protocol.refusals import Reason, Refusal
from edge.protocol.upkeep import NONCE_BYTES, Time
from edge.store import trust
from edge.uplink.allowance import Recent

_SAVE_EVERY_S = 3600.0  # each commit of the store saves the floor too
_SAVED_JUMP_MS = 5000
_ANSWER_WITHIN_S = 10.0
_FIRST_WAIT_S, _LONGEST_WAIT_S = 2.0, 60.0
_REFRESH_S = 3600.0


class Timekeeper:
    def __init__(
        self,
        clock: Clock,
        latching: Latching,
        recorder: Recorder,
        send: Callable[[str, Mapping[str, object]], object],
        random_bytes: Callable[[int], bytes],
    ) -> None:
        self._random_bytes = random_bytes
        self._clock, self._latching, self._recorder, self._send = clock, latching, recorder, send
        self._saved, self._saved_s = clock.saved(), -math.inf
        self._recorded_source: str | None = "unknown"
        self._asked_s: Recent[bytes, float] = Recent(8)
        self._answered: bytes | None = None
        self._last_asked_s, self._wait_s = -math.inf, 0.0
        self._connection = 0

    def follow(self, connection: int) -> None:
        """Once a cycle. `connection` counts the links to the broker, and is 0 while there is none."""
        clock, now_s = self._clock, self._clock.monotonic_s()
        if step_ms := clock.take_step_ms():
            self._recorder.record_thinned("clock", "clock_step", step_ms=step_ms)
        if clock.source != self._recorded_source:
            self._recorded_source = clock.source
            self._recorder.record_thinned("source of time", "clock", source=clock.source)
            self._wait_s = _REFRESH_S if clock.source == "plane" else 0.0
        if now_s >= self._saved_s + _SAVE_EVERY_S or self._has_news(clock.saved()):
            self.save()
        if connection != self._connection:
            self._connection = connection
            self.hurry()
        if connection and clock.source != "system" and now_s >= self._last_asked_s + self._wait_s:
            nonce = self._random_bytes(NONCE_BYTES)
            self._asked_s[nonce] = self._last_asked_s = now_s
            longest_s = _REFRESH_S if clock.source else _LONGEST_WAIT_S
            self._wait_s = min(max(2 * self._wait_s, _FIRST_WAIT_S), longest_s)
            self._send("challenge", {"nonce": nonce, "floor_ms": clock.floor()[0]})

    def hurry(self) -> None:
        """There is a sign that the plane is there to answer."""
        if self._clock.source is None:
            self._wait_s = min(self._wait_s, _FIRST_WAIT_S)

    def hear(self, answer: Time) -> None:
        """Raises a Refusal."""
        if answer.nonce == self._answered:
            return
        delay_s = self._clock.monotonic_s() - self._asked_s.get(answer.nonce, -math.inf)
        if delay_s > _ANSWER_WITHIN_S:
            raise Refusal(Reason.EXPIRED, f"It answers no challenge of the last {_ANSWER_WITHIN_S:g} s.")
        # The latest that it can be, so a broker that holds the answer back prolongs no permit.
        if not self._clock.hear_plane(answer.now_ms + round(1000 * delay_s)):
            raise Refusal(Reason.SUPERSEDED, "It is below the floor of time, which only root keys can lower.")
        self._answered, self._wait_s = answer.nonce, _REFRESH_S
        self._asked_s.clear()

    def save(self) -> None:
        self._saved, self._saved_s = self._clock.saved(), self._clock.monotonic_s()
        self._latching.write(trust.latch_time, self._saved)

    def _has_news(self, time: trust.SavedTime) -> bool:
        saved = self._saved
        if time.lead_ms is None or saved.lead_ms is None:
            return time.lead_ms != saved.lead_ms
        return time.lead_ms > saved.lead_ms + _SAVED_JUMP_MS or time.doubted_from_ms != saved.doubted_from_ms
