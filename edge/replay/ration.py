"""How much captures may write in a day. Each topic has its own share, so noise in one starves no other."""

from edge.replay.capture import Topic, Trigger
from edge.uplink.allowance import Recent

DAY_S = 86_400.0
BYTES_A_DAY: dict[Topic, int] = {"correction": 10_000_000, "refusal": 7_000_000, "switching": 7_000_000}
_REMEMBERED_TRIGGERS = 4096


class Ration:
    """A bucket a topic. It holds half of the share and gains the other half in a day, so no day has more.

    A repeat of a trigger that was captured within a day leaves half of the bucket to what is new.
    """

    def __init__(self) -> None:
        self._sizes = {topic: share / 2 for topic, share in BYTES_A_DAY.items()}
        self._spent = dict.fromkeys(self._sizes, (0.0, 0.0))  # bytes, and when
        self._captured_s: Recent[Trigger, float] = Recent(_REMEMBERED_TRIGGERS)

    def allows(self, trigger: Trigger, now_s: float) -> bool:
        topic, captured_s = trigger.topic, self._captured_s.get(trigger)
        is_repeat = captured_s is not None and now_s - captured_s < DAY_S
        return self._owed_bytes(topic, now_s) < self._sizes[topic] * (0.5 if is_repeat else 1)

    def note_captured(self, trigger: Trigger, now_s: float) -> None:
        if trigger.kind != "switch_cleared":  # no operation is a mere repeat
            self._captured_s[trigger] = now_s

    def charge(self, topic: Topic, written_bytes: int, at_s: float) -> None:
        self._spent[topic] = self._owed_bytes(topic, at_s) + written_bytes, at_s

    def _owed_bytes(self, topic: Topic, now_s: float) -> float:
        owed_bytes, since_s = self._spent[topic]
        return max(owed_bytes - max(now_s - since_s, 0) * self._sizes[topic] / DAY_S, 0)
