"""One stream of a light gateway's backlog, paced as docs/sync.md says."""

from collections.abc import Callable

from edge.protocol.codec import digest

_FIRST_REPEAT_MS, _LONGEST_REPEAT_MS = 5000, 1_800_000


class Stream:
    """`send(after, count)` publishes the entries that follow the first `after`, and returns the payload."""

    def __init__(self, send: Callable[[int, int], bytes], batch_size: int) -> None:
        self._send, self._batch_size = send, batch_size
        self._made = self._acknowledged = 0
        self._last_by_subject: dict[bytes, int] = {}
        self._send_at_ms, self._repeat_ms = 0, _FIRST_REPEAT_MS

    @property
    def waiting(self) -> int:
        return self._made - self._acknowledged

    def grow(self) -> None:
        self._made += 1

    def tend(self, now_ms: int) -> None:
        if self.waiting and now_ms >= self._send_at_ms:
            count = min(self.waiting, self._batch_size)
            self._last_by_subject[digest(self._send(self._acknowledged, count))] = self._acknowledged + count
            self._send_at_ms = now_ms + self._repeat_ms
            self._repeat_ms = min(2 * self._repeat_ms, _LONGEST_REPEAT_MS)

    def acknowledge(self, subject: bytes) -> None:
        if subject in self._last_by_subject:
            self._acknowledged = self._last_by_subject[subject]
            self._last_by_subject.clear()
            self.hurry()

    def hurry(self) -> None:
        self._send_at_ms, self._repeat_ms = 0, _FIRST_REPEAT_MS
