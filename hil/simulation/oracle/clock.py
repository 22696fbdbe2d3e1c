"""How far the gateway's time may be from the truth, by the manual's account of its clock."""

from hil.simulation.world import World

_LONGEST_ANSWER_S = 10.0
_NEVER_BELIEVED_S = -86_400.0  # far below any floor that a run can have saved
_ROUNDING_MS = 2


class Doubt:
    def __init__(self, world: World) -> None:
        self.behind_s = self.ahead_s = 0.0
        self.may_be_untrusted = False
        self._world = world
        self._asked_s: dict[bytes, float] = {}

    @property
    def span_ms(self) -> tuple[int, int]:
        now_ms = self._world.now_ms
        return now_ms - round(1000 * self.behind_s) - _ROUNDING_MS, now_ms + round(
            1000 * self.ahead_s
        ) + _ROUNDING_MS

    @property
    def has_leapt(self) -> bool:
        return self.ahead_s > -_NEVER_BELIEVED_S

    def follow(self) -> None:
        """It follows a step forward at once, and never steps back."""
        world = self._world
        if world.is_up:
            self.ahead_s = max(self.ahead_s, world.clock_offset_s)
            if world.clock_offset_s > _NEVER_BELIEVED_S:
                self.behind_s = max(self.behind_s, -world.clock_offset_s)

    def follow_cycle(self) -> bool:
        """Returns whether that narrowed the doubt: a cycle has read a system clock that is right."""
        world = self._world
        is_right = world.clock_offset_s == 0 and world.is_clock_synchronised and not self.has_leapt
        if has_news := is_right and (self.may_be_untrusted or self.behind_s > 0):
            self.behind_s, self.may_be_untrusted = 0.0, False
        return has_news

    def see_start(self) -> None:
        """Trust that had yet to reach the disk is lost with the process, too."""
        self.may_be_untrusted = True
        self.follow()

    def see_reset(self) -> None:
        self.ahead_s, self.may_be_untrusted = min(self.ahead_s, 30.0), True
        self.follow()

    def hear_challenge(self, nonce: bytes) -> None:
        self._asked_s[nonce] = self._world.loop.now_s

    def see_answer(self, nonce: bytes) -> None:
        """The gateway adds the whole time since it asked."""
        if (delay_s := self._world.loop.now_s - self._asked_s[nonce]) <= _LONGEST_ANSWER_S:
            self.ahead_s = max(self.ahead_s, min(delay_s + 2 * self._world.disk_delay_s, _LONGEST_ANSWER_S))
