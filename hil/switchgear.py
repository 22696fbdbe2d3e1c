"""A simulated breaker, disconnector, earthing switch or door lock. It has no interlock of its own."""

from dataclasses import dataclass, field
from typing import Literal

SWITCHGEAR_KINDS = ("breaker", "disconnector", "earthing_switch", "door_lock")
BETWEEN, OPEN, CLOSED, FAULTY = range(4)

End = Literal["open", "closed"]


@dataclass(kw_only=True)
class Switch:
    """`closed` is the truth at the contacts, and changes at the end of travel. Set it to move by hand."""

    closed: bool
    travel_s: float = 0.0
    stuck: bool = False  # it takes commands, and stays where it is
    jams: bool = False  # it leaves one end, and does not reach the other
    faulty: bool = False  # it shows both ends at once
    local: bool = False  # it takes commands, and ignores them
    online: bool = True
    reply_s: float = 0.0  # how long each answer on its bus takes
    commands: list[End] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._bound_for: End | None = None
        self._travelled_s = 0.0

    @property
    def position(self) -> int:
        if self.faulty:
            return FAULTY
        return BETWEEN if self._bound_for else CLOSED if self.closed else OPEN

    @property
    def readings(self) -> dict[str, float]:
        return {"position": self.position, "local": self.local}

    def command(self, to: End) -> None:
        self.commands.append(to)
        heading = self._bound_for or ("closed" if self.closed else "open")
        if to != heading and not (self.stuck or self.local):
            self._bound_for, self._travelled_s = to, 0.0

    def advance(self, step_s: float) -> None:
        if self._bound_for and not self.jams:
            self._travelled_s += step_s
            if self._travelled_s >= self.travel_s - 1e-9:
                self.closed, self._bound_for = self._bound_for == "closed", None
