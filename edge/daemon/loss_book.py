"""After the store has had to begin anew, nothing from before may run: it might already have."""

from edge.authority.revocations import Ban
from edge.daemon.clock import Clock
from edge.daemon.latching import Latching, store_failed
from edge.daemon.recorder import Recorder
from edge.store import trust

_QUICKEST_START_MS = 500


class LossBook:
    def __init__(self, latching: Latching, recorder: Recorder, clock: Clock) -> None:
        self._latching, self._recorder, self._clock = latching, recorder, clock
        self._loss: trust.Loss | None = None
        self._found_s = 0.0

    @property
    def is_undated(self) -> bool:
        return self._loss is not None and self._loss.at_ms is None

    def status(self) -> dict[str, object] | None:
        return self._loss and {"detail": self._loss.detail, "at_ms": self._loss.at_ms}

    def restore(self) -> None:
        """Once the store is open."""
        self._loss, self._found_s = trust.load_loss(self._latching.state_dir), self._clock.monotonic_s()
        if self._loss and self.is_undated:
            self._recorder.record("store_lost", detail=self._loss.detail)

    def date(self, now_ms: int) -> Ban | None:
        """Returns the cutoff, the first time that there is a trusted clock to set it by."""
        if self._loss is None or not self.is_undated:
            return None
        at_ms = now_ms - round(1000 * (self._clock.monotonic_s() - self._found_s))
        ban = Ban("made_until_ms", max(at_ms, self._loss.dated_until_ms))
        self._loss = self._loss._replace(at_ms=at_ms)
        self._latching.write(trust.date_loss, at_ms, ban)  # if this fails, the next start sets a later one
        self._recorder.record("cutoff", made_until_ms=ban.subject)
        return ban

    async def foresee(self, made_at_ms: int, now_ms: int) -> None:
        """Before an admission. What is dated ahead could seem newer than a loss that follows it."""
        is_ahead = made_at_ms > now_ms + _QUICKEST_START_MS
        if is_ahead and (problem := await self._latching.write(trust.latch_date_ahead, made_at_ms)):
            raise store_failed(problem)
