"""Signs and sends what goes up. The gateway's key stays in the control process."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import count

import msgpack
from nacl.signing import SigningKey

from edge.control.image import Policy
from edge.control.outcome import Outcome
from edge.daemon.clock import Clock
from edge.daemon.recorder import plan_fields
from edge.daemon.sequence_book import halt_fields
from edge.daemon.supervisor import Supervisor
from edge.protocol.codec import encode
from edge.protocol.refusals import TRY_AGAIN, Refusal
from edge.protocol.signing import sign
from edge.store.switching import Progress

REPEAT_S = 10.0
_STATUS_AT_MOST_EVERY_S = 0.2
_HALT_REPEATED_FOR_MS = 60_000


class Reporter:
    def __init__(
        self,
        site_id: str,
        run: int,
        key: SigningKey,
        clock: Clock,
        uplink: Supervisor,
        first_seq: int = 1,
        repeat_s: float = REPEAT_S,
    ) -> None:
        self._site_id, self._run, self._key, self._clock, self._uplink = site_id, run, key, clock, uplink
        self._seq, self._repeat_s = count(first_seq), repeat_s
        self._reported: object = None
        self._reported_s = -math.inf
        self._escalated: dict[object, float] = {}
        self._halts_sent: dict[bytes, tuple[int, float]] = {}  # on which connection, and when

    def receipt(self, subject: bytes, refusal: Refusal | None, **further: object) -> None:
        fields = further | {"subject": subject, "result": "accepted"}
        if refusal:
            fields |= {"result": "refused", "reason": refusal.reason.value, "detail": refusal.detail}
        is_final = refusal is None or refusal.reason not in TRY_AGAIN
        self.send("receipt", fields, subject if is_final else None)

    def status(self, gist: object, status: Callable[[], Mapping[str, object]], at_once: bool = False) -> None:
        """Sends it on connecting, when its gist has changed, and every ten seconds."""
        gist, since_s = (gist, self._uplink.connections), self._clock.monotonic_s() - self._reported_s
        due_after_s = self._repeat_s if gist == self._reported else _STATUS_AT_MOST_EVERY_S
        if self._uplink.connected and (at_once or since_s >= due_after_s):
            self._reported, self._reported_s = gist, self._clock.monotonic_s()
            self.send("status", status())

    def escalations(self, outcomes: Mapping[str, Outcome]) -> None:
        """Each is sent at once, and every ten seconds for as long as it stands."""
        now_s = self._clock.monotonic_s()
        self._escalated = {
            key: at_s for key, at_s in self._escalated.items() if now_s < at_s + self._repeat_s
        }
        for name, outcome in outcomes.items():
            verdict = outcome.verdict
            stands = verdict is not None and verdict.action is Policy.ESCALATE and self._uplink.connected
            if verdict and stands and (name, verdict.identity) not in self._escalated:
                self._escalated[name, verdict.identity] = now_s
                self.send("escalation", {"device": name, **verdict.as_fields(), **plan_fields(verdict.plan)})

    def halts(self, halts: Iterable[Progress]) -> None:
        """Each is sent at once, every ten seconds for a minute, and again on each new connection."""
        if not self._uplink.connected:
            return
        before, self._halts_sent, now_s = self._halts_sent, {}, self._clock.monotonic_s()
        for halt in halts:
            connection, sent_s = before.get(halt.proposal_digest, (0, now_s))
            is_recent = self._clock.stamp_ms() < halt.changed_at_ms + _HALT_REPEATED_FOR_MS
            if connection != self._uplink.connections or (is_recent and now_s >= sent_s + self._repeat_s):
                connection, sent_s = self._uplink.connections, now_s
                self.send("halt", halt_fields(halt))
            self._halts_sent[halt.proposal_digest] = connection, sent_s

    def send(self, name: str, fields: Mapping[str, object], answered: bytes | None = None) -> bytes:
        """Returns the payload. It is lost if the link is down."""
        head = {
            "site": self._site_id,
            "run": self._run,
            "seq": next(self._seq),
            "at_ms": self._clock.stamp_ms(),
        }
        # The status goes 8,640 times a day, and seven digits are enough for it.
        body = msgpack.packb({**head, **fields}, use_single_float=name == "status")
        payload = encode(sign(name, body, self._key))
        self._uplink.publish(name, payload, answered)
        return payload
