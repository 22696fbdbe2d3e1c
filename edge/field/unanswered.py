"""The requests that one RTU unit may still answer.

An RTU reply names only its unit, its function and its size. But a unit answers in order, and once at most.
So a reply is put down to the oldest open request that it fits, and closes the ones before that too.
It is data only if that leaves none open.
"""

from typing import NamedTuple

from edge.field.pdu import EXCEPTION_FLAG, reply_head

_LATEST_REPLY_TIMEOUTS = 10
_WATCH_TIMEOUTS = 0.1


class _Sent(NamedTuple):
    head: bytes
    at_s: float
    timeout_s: float

    def fits(self, reply: bytes) -> bool:
        return reply.startswith(self.head) or reply[0] == self.head[0] | EXCEPTION_FLAG

    def may_be_answered(self, now_s: float) -> bool:
        return now_s < self.at_s + _LATEST_REPLY_TIMEOUTS * self.timeout_s


class Unanswered:
    def __init__(self) -> None:
        self._open: list[_Sent] = []
        self._skipped: dict[_Sent, float] = {}  # closed without a reply, each with its watch_s

    def __bool__(self) -> bool:
        return bool(self._open)

    def forget_old(self, now_s: float) -> None:
        self._open = [sent for sent in self._open if sent.may_be_answered(now_s)]
        self._skipped = {sent: watch for sent, watch in self._skipped.items() if sent.may_be_answered(now_s)}

    def note_request(self, request: bytes, now_s: float, timeout_s: float) -> None:
        self._open.append(_Sent(reply_head(request), now_s, timeout_s))

    def note_reply(self, reply: bytes, now_s: float) -> bool:
        """Returns whether any request accounts for it."""
        for index, sent in enumerate(self._open):
            if sent.fits(reply):
                round_trip_s = now_s - self._open[-1].at_s
                for skipped in self._open[:index]:
                    self._skipped[skipped] = round_trip_s + _WATCH_TIMEOUTS * skipped.timeout_s
                del self._open[: index + 1]
                return True
        for sent in self._skipped:
            if sent.fits(reply):
                del self._skipped[sent]
                return True
        return False

    def has_lookalike(self, request: bytes) -> bool:
        """Whether the reply to an open request would pass for this one's."""
        return any(sent.head == reply_head(request) for sent in self._open)

    def watch_s(self, reply: bytes) -> float:
        """How long to listen for a second such reply, in case the unit has answered out of order."""
        return max((watch_s for sent, watch_s in self._skipped.items() if sent.fits(reply)), default=0.0)
