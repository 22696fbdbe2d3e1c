"""The plane's end of the link: it repeats until it is answered, keeps the journal, and tells the time."""

from collections.abc import Callable

from hil.simulation.link import Link
from hil.simulation.messages import TRY_AGAIN, Message, Permit, digest, opened, pack, sign
from hil.simulation.oracle.records import Records
from hil.simulation.world import World

_FIRST_REPEAT_BEATS, _LONGEST_REPEAT_BEATS = 2, 30


class Plane:
    def __init__(self, world: World, link: Link, records: Records) -> None:
        self.unanswered: dict[bytes, Message] = {}
        self.on_refused: Callable[[Permit, str], None] = lambda _permit, _reason: None
        self._world, self._link, self._records = world, link, records
        link.to_plane = self._take

    def send(self, message: Message) -> None:
        self.unanswered[subject := digest(message.payload)] = message
        self._repeat(subject, _FIRST_REPEAT_BEATS)

    def ask_for_backlog(self) -> None:
        self._answer("ack", issued_at_ms=self._world.now_ms)

    def _repeat(self, subject: bytes, after_beats: int) -> None:
        if (message := self.unanswered.get(subject)) is None:
            return
        if isinstance(message.meaning, Permit) and self._world.now_ms >= message.meaning.expires_at_ms:
            del self.unanswered[subject]  # sent late, it would end the plan that is being held
            return
        self._link.send_down(message)
        next_beats = min(2 * after_beats, _LONGEST_REPEAT_BEATS)
        self._world.loop.call_later(
            after_beats * self._world.setting.beat_s, self._repeat, subject, next_beats
        )

    def _take(self, name: str, payload: bytes) -> None:
        if name == "receipt":
            body = opened(payload)
            self._take_receipt(body["subject"], body.get("reason"))
        elif name == "challenge":
            self._answer("time", nonce=opened(payload)["nonce"], now_ms=self._world.now_ms)
        elif name in ("journal", "telemetry", "report"):
            if name == "journal":
                self._records.take_batch(payload)
            self._answer("ack", issued_at_ms=self._world.now_ms, subject=digest(payload))

    def _take_receipt(self, subject: bytes, reason: str | None) -> None:
        if subject not in self.unanswered or reason in TRY_AGAIN - {"unknown_proposal"}:
            return
        meaning = self.unanswered.pop(subject).meaning
        if isinstance(meaning, Permit) and reason == "unknown_proposal":
            self.send(meaning.order(in_full=True))
        elif isinstance(meaning, Permit) and reason:
            self.on_refused(meaning, reason)

    def _answer(self, name: str, **fields: object) -> None:
        self._link.send_down(Message(name, pack(sign(name, fields, self._world.setting.keys["plane"]))))
