"""Whether one run of the daemon still lives."""

from collections.abc import Callable


class Life:
    """The world sees a process only by its input and output, so a kill between any two is a kill anywhere."""

    def __init__(self, on_death: Callable[[], None]) -> None:
        self.is_over = False
        self._on_death = on_death
        self._lit_by: str | None = None
        self._acts_left: int | None = None
        self._on_kill: Callable[[str], None] = lambda _act: None

    def doom(self, after: str, acts: int, on_kill: Callable[[str], None]) -> None:
        """It dies that many acts after the next of this kind; at 0, in place of it."""
        self._lit_by, self._acts_left, self._on_kill = after, acts, on_kill

    def spare(self) -> None:
        self._lit_by = self._acts_left = None

    def survives(self, act: str) -> bool:
        """To be asked before each input or output, which is left undone if not."""
        if self._acts_left is not None and self._lit_by in (act, None):
            self._lit_by, self._acts_left = None, self._acts_left - 1
            if self._acts_left < 0 and not self.is_over:
                self._on_kill(act)
                self.end()
        return not self.is_over

    def end(self) -> None:
        if not self.is_over:
            self.is_over = True
            self._on_death()
